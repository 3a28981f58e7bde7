"""dcgm-exporter and node_exporter: their DaemonSets, and what their pods say of a machine.

A word in the image's tag makes one faulty: `garbage` answers with a web page, `blank` gives DCGM's number for "no
value", `lying` says that every GPU is damaged, `accusing` says so of one, `old` lacks the fields that are off by
default, and `hangs` never answers.
"""

import zlib
from collections.abc import Iterator
from random import Random

from sandbox.controlplane.api import Json
from sandbox.nodes.hardware import Fault, Hardware

DCGM, NODE_EXPORTER = "dcgm-exporter", "node-exporter"
PORTS = {DCGM: 9400, NODE_EXPORTER: 9100}
NAMESPACE = "kube-system"
FAULTY_GPU, FAULTY_PORT = 3, "mlx5_2"
_NO_VALUE = 0x7FFFFFFFFFFFFFF0
_POWER_CAP, _SLOWDOWNS = 0x4, {Fault.POWER_BRAKE: 0x88, Fault.OVERHEATING: 0x48}
_INFINIBAND_PORTS = 8


def daemonset(name: str, tag: str = "1", *, host_access: bool = True, namespace: str = NAMESPACE) -> Json:
    """Without host access, it is one that any tenant could make."""
    container = {"name": name, "image": f"registry.example/{name}:{tag}"}
    ports = [{"name": "metrics", "containerPort": PORTS[name]}]
    pod: Json = {"tolerations": [{"operator": "Exists"}], "containers": [container | {"ports": ports}]}
    if host_access:
        pod["containers"][0]["volumeMounts"] = [{"name": "sys", "mountPath": "/host/sys"}]
        pod["volumes"] = [{"name": "sys", "hostPath": {"path": "/sys"}}]
    labels = {"app": name}
    spec = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}
    return {
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "metadata": {"name": name, "namespace": namespace},
        "spec": spec,
    }


def exporter_of(pod: Json) -> str | None:
    name = pod["spec"]["containers"][0]["name"]
    return str(name) if name in PORTS else None


def tag_of(pod: Json) -> str:
    return str(pod["spec"]["containers"][0]["image"].rpartition(":")[2])


def _of_gpu(gpu: int, hardware: Hardware, tag: str, random: Random) -> dict[str, int]:
    """A sound GPU has a past, and runs into its power cap."""

    def has(fault: Fault) -> bool:
        return gpu == FAULTY_GPU % hardware.devices and hardware.count(fault) > 0

    is_accused = tag == "lying" or (tag == "accusing" and gpu == 0)
    usual = random.choice((0, 1, _POWER_CAP))
    fields = {
        "GPU_TEMP": random.randint(55, 68) + 20 * has(Fault.OVERHEATING),
        "MEMORY_TEMP": random.randint(35, 85),
        "POWER_USAGE": random.randint(70, 700),
        "GPU_UTIL": 100,
        "XID_ERRORS": 13 * (gpu == 1),
        "PCIE_REPLAY_COUNTER": 17 * gpu,
        "UNCORRECTABLE_REMAPPED_ROWS": gpu % 3,
        "ROW_REMAP_FAILURE": int(has(Fault.REMAP_FAILED) or is_accused),
    }
    if tag != "old":
        fields |= {
            "ROW_REMAP_PENDING": 0,
            "ECC_DBE_VOL_TOTAL": int(has(Fault.DOUBLE_BIT_ERROR)),
            "CLOCKS_EVENT_REASONS": next((bits for fault, bits in _SLOWDOWNS.items() if has(fault)), usual),
            "PCIE_LINK_GEN": 5,
            "PCIE_LINK_WIDTH": 4 if has(Fault.NARROW_LINK) else 16,
        }
    if has(Fault.SILENT_GPU):
        return {}
    return dict.fromkeys(fields, _NO_VALUE) if tag == "blank" else fields


def _dcgm(node: str, hardware: Hardware, tag: str, random: Random) -> Iterator[str]:
    gpus = [_of_gpu(gpu, hardware, tag, random) for gpu in range(hardware.visible)]
    for field in dict.fromkeys(field for fields in gpus for field in fields):
        yield f"# TYPE DCGM_FI_DEV_{field} gauge"
        for gpu, fields in ((gpu, fields) for gpu, fields in enumerate(gpus) if fields):
            uuid = f"GPU-{zlib.crc32(node.encode()):08x}-0000-4000-8000-{gpu:012x}"
            labels = f'gpu="{gpu}",UUID="{uuid}",pci_bus_id="00000000:{0x53 + 17 * gpu:02X}:00.0",device="nvidia{gpu}"'
            if tag != "old":
                labels += f',DCGM_FI_DEV_SERIAL="16524{gpu:08}",DCGM_FI_DEV_VBIOS_VERSION="96.00.74.00.01"'
            labels += ',DCGM_FI_DRIVER_VERSION="570.133.20"'
            yield f'DCGM_FI_DEV_{field}{{{labels},modelName="NVIDIA H100 80GB HBM3",Hostname="{node}"}} {fields[field]}'


def _ports(hardware: Hardware) -> Iterator[str]:
    """The last port of every machine has no cable."""
    yield "# TYPE node_infiniband_state_id gauge"
    for number in range(_INFINIBAND_PORTS + 1):
        name = f"mlx5_{number}"
        down, slow, gone = (
            name == FAULTY_PORT and hardware.count(Fault[f"PORT_{how}"]) for how in ("DOWN", "SLOW", "GONE")
        )
        figures = {
            "state_id": 1 if down or number == _INFINIBAND_PORTS else 4,
            "rate_bytes_per_second": 12.5e9 if slow else 50e9,
            "link_downed_total": 255 * (number == 1),
            "symbol_error_total": 900 * number,
        }
        if not gone:
            yield from (
                f'node_infiniband_{key}{{device="{name}",port="1"}} {value:g}' for key, value in figures.items()
            )
    yield 'node_scrape_collector_success{collector="infiniband"} 1'


def scrape(exporter: str, tag: str, node: str, hardware: Hardware, random: Random) -> str:
    if tag == "garbage":
        return "<html><body>It works!</body></html>\n"
    lines = _dcgm(node, hardware, tag, random) if exporter == DCGM else _ports(hardware)
    return "".join(f"{line}\n" for line in lines)
