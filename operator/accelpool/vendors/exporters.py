"""The exporters that accelpool reads where a cluster runs them. It installs none."""

import re
from collections.abc import Iterator
from functools import lru_cache

from accelpool.api.reasons import Reason
from accelpool.api.spec import Health, VendorName
from accelpool.vendors.metrics import SEEN_TWICE, Exporter, MetricRule, Search, Unused, new_rule
from accelpool.vendors.nvidia.metrics import EXPORTER as DCGM

_STATE, _ACTIVE, _PORTS = "node_infiniband_state_id", 4, "InfiniBand and RoCE ports that are down, slow or flapping"
# A virtual function that no pod has configured is Down, on a link that is up. A port with a bad cable has no link.
_UNUSED_FUNCTION = Unused(value=1, other_metric="node_infiniband_physical_state_id", other_value=5)
_A_CABLE = "That is a job for a person: have the cable, the transceiver and the switch's port checked"

PORT_DOWN = MetricRule(
    "PortDown",
    (_STATE,),
    "BelowPeers",
    _ACTIVE,
    "Cordon",
    "is down, where like nodes' ports are up",
    _A_CABLE,
    SEEN_TWICE,
    shows=_PORTS,
    unused=_UNUSED_FUNCTION,
)
PORTS = Exporter(
    "node_exporter",
    "node[-_]exporter",
    9100,
    Reason.FABRIC_DEGRADED,
    "port",
    key_labels=("device", "port"),
    identity_labels={},
    prefixes=("node_",),
    narrowed_by={"collect[]": "infiniband"},
    rules=(
        MetricRule(
            "PortGone",
            (_STATE,),
            "IsAbsent",
            _ACTIVE,
            "Reboot",
            "is gone, where like nodes have it",
            "Reboot the node once. If the port stays away, have the card checked",
            SEEN_TWICE,
            unused=_UNUSED_FUNCTION,
            search=Search("node_scrape_collector_success", "collector", "infiniband"),
        ),
        PORT_DOWN,
        MetricRule(
            "PortSlow",
            ("node_infiniband_rate_bytes_per_second",),
            "BelowPeers",
            1,
            "Cordon",
            "runs at {value} Gb/s, where like nodes' ports run at {usual}",
            _A_CABLE,
            SEEN_TWICE,
            only_where=(_STATE, _ACTIVE),
            scale=8e-9,
        ),
        MetricRule(
            "PortFlapping",
            ("node_infiniband_link_downed_total",),
            "Rises",
            3,
            "Cordon",
            "keeps losing its link",
            _A_CABLE,
            stops_at=255,
            comes_in_bursts=True,
        ),
        MetricRule(
            "PortErrors",
            ("node_infiniband_symbol_error_total",),
            "Rises",
            120,
            "Warn",
            "has had many symbol errors in the last hour",
        ),
    ),
)
AMD = Exporter(
    "AMD's metrics exporter",
    "device-metrics-exporter(?!:nic)",  # That tag of the image reports on network cards.
    5000,
    Reason.DEVICE_FAULT_MEASURED,
    "GPU",
    key_labels=("gpu_id",),
    identity_labels={
        "gpu_uuid": "uuid",
        "serial_number": "serial",
        "vbios_version": "vbios",
        "driver_version": "driver",
    },
    prefixes=("amd_", "gpu_", "pcie_"),
    rules=(
        MetricRule(
            "UncorrectableError",
            ("gpu_ecc_uncorrect_total", "amd_gpu_ecc_uncorrect_total"),
            "Rises",
            1,
            "Reboot",
            "has had an uncorrectable ECC error",
            damage=True,
            shows="memory errors",
        ),
        MetricRule(
            "GpuUnhealthy",
            ("gpu_health", "amd_gpu_health"),
            "AtMost",
            0,
            "Reboot",
            "is unhealthy, says AMD's exporter",
            lasting=SEEN_TWICE,
        ),
    ),
)
NEURON = Exporter(
    "neuron-monitor",
    "neuron-monitor",
    8000,
    Reason.DEVICE_FAULT_MEASURED,
    "chip",
    key_labels=("neuron_device_index",),
    identity_labels={},
    prefixes=("hardware_", "execution_", "neuron"),
    rules=(
        MetricRule(
            "UncorrectableError",
            ("hardware_ecc_events_total",),
            "Rises",
            1,
            "Reboot",
            "has had an uncorrectable ECC error",
            damage=True,
            shows="memory errors",
            only_with=("event_type", "_uncorrected"),
        ),
    ),
)

EXPORTERS = {exporter.name: exporter for exporter in (DCGM, AMD, NEURON, PORTS)}
OF_VENDOR = {VendorName.NVIDIA: DCGM, VendorName.AMD: AMD, VendorName.NEURON: NEURON}


@lru_cache(maxsize=1024)
def exporter_in(container_name: str, image: str) -> Exporter | None:
    words = f"{container_name} {image.rpartition('/')[2]}"
    return next((each for each in EXPORTERS.values() if re.search(each.containers, words)), None)


def flaws(health: Health) -> Iterator[str]:
    """What is wrong with a pool's entries in spec.health.metrics."""
    built_in = {rule.name for exporter in EXPORTERS.values() for rule in exporter.rules}
    prefixes = tuple(prefix for exporter in EXPORTERS.values() for prefix in exporter.prefixes)
    for override in (each for each in health.metrics if each.name not in built_in):
        if not (rule := new_rule(override)):
            yield f"spec.health.metrics: {override.name} is no built-in rule, and so needs metrics, when and value"
        elif not rule.metrics[0].startswith(prefixes):
            yield f"spec.health.metrics: no exporter that accelpool reads gives {rule.metrics[0]}"
