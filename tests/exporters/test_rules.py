"""Which figures are faults, in one look."""

import csv
import itertools
from pathlib import Path

import pytest
import yaml

from accelpool.vendors.exporters import exporter_in
from accelpool.vendors.nvidia.metrics import EXPORTER
from sandbox.nodes.exporters import DCGM, NODE_EXPORTER
from sandbox.nodes.hardware import PORT_FAULTS, Fault
from tests.exporters.saved import NODES, check, figures, ports, reasons, save, with_value
from tests.objects import CHIPS, GPU, NOON, accelpool, node, pool

MEASURED, FABRIC = "DeviceFaultMeasured", "FabricDegraded"


def fleet(odd, exporter=DCGM):
    return {name: figures(name, exporter=exporter) for name in NODES} | {"a": odd}


def gpu(field, value, number=3):
    return with_value(figures(), f'DCGM_FI_DEV_{field}{{gpu="{number}"', value)


@pytest.mark.parametrize(
    ("fault", "remedies", "words"),
    [
        (
            Fault.REMAP_FAILED,
            ["Recycle"],
            "000000000003, 00000000:86:00.0) has a memory row that could not be remapped",
        ),
        (Fault.DOUBLE_BIT_ERROR, ["Reboot", "Recycle"], "double-bit"),
        (Fault.NARROW_LINK, ["Reboot"], "x4, where like nodes have x16"),
        (Fault.SILENT_GPU, ["Reboot"], "GPU 3 has gone silent"),
        (Fault.PORT_DOWN, [], "port mlx5_2/1 is down"),
        (Fault.PORT_SLOW, [], "runs at 100 Gb/s, where like nodes' ports run at 400"),
        (Fault.PORT_GONE, ["Reboot"], "port mlx5_2/1 is gone"),
    ],
)
def test_each_fault_is_named_with_its_device_and_its_cure(tmp_path, fault, remedies, words):
    exporter, reason = (NODE_EXPORTER, FABRIC) if fault in PORT_FAULTS else (DCGM, MEASURED)
    report = check(save(tmp_path, fleet(figures("a", fault, exporter=exporter), exporter), exporter=exporter))
    assert (reasons(report), report["nodes"]["a"]["remedies"]) == ({"a": reason}, remedies)
    assert words in report["nodes"]["a"]["message"]


@pytest.mark.parametrize(("tag", "is_for_gpus"), [("v1.4.0", True), ("nic-v1.0.0", False)])
def test_amds_exporter_for_network_cards_is_not_taken_for_that_of_its_gpus(tag, is_for_gpus):
    assert bool(exporter_in("metrics-exporter-container", f"rocm/device-metrics-exporter:{tag}")) == is_for_gpus


def test_the_new_names_count_and_the_pod_that_holds_the_gpu_is_named(tmp_path):
    text = (
        gpu("XID_ERRORS", 79).replace("XID_ERRORS", "XID_ERROR").replace("Hostname=", 'namespace="ml",pod="llm-0",h=')
    )
    assert "held by pod ml/llm-0) has had Xid 79" in check(save(tmp_path, fleet(text)))["nodes"]["a"]["message"]


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        (figures(tag="old"), ""),
        (gpu("XID_ERRORS", 31), ""),
        (gpu("ROW_REMAP_FAILURE", "NaN"), ""),
        (gpu("PCIE_LINK_WIDTH", 0x7FFFFFF0), ""),
        (gpu("UNCORRECTABLE_REMAPPED_ROWS", 400), ""),
        (gpu("GPU_TEMP", 96), "runs hot"),
        (figures("a", Fault.POWER_BRAKE), "a fault if it lasts for 5 minutes"),
        (figures(tag="lying"), "same damage at once"),
        (figures(tag="blank"), "none of its figures has a value"),
        (figures(tag="garbage"), "not Prometheus text"),
        (figures() + 'DCGM_FI_DEV_GPU_TEMP{gpu="0 1\n', "not Prometheus text"),
        ("", ""),
        (None, ""),
    ],
    ids=itertools.count(),
)
def test_what_is_no_fault_is_at_most_a_warning(tmp_path, text, warning):
    report = check(save(tmp_path, fleet(text)))
    assert reasons(report) == {}
    assert warning in " ".join(report["nodes"]["a"]["warnings"]) if warning else not report["nodes"]["a"]["warnings"]


@pytest.mark.parametrize("fault", [Fault.NARROW_LINK, Fault.SILENT_GPU, Fault.REMAP_FAILED])
def test_what_all_peers_share_is_no_fault(tmp_path, fault):
    assert reasons(check(save(tmp_path, {name: figures(name, fault) for name in NODES}))) == {}


@pytest.mark.parametrize(
    ("resource", "link", "verdicts"),
    [
        ("nvidia.com/sriov_rdma", 5, {}),
        ("nvidia.com/sriov_rdma", 2, {"a": FABRIC}),
        ("example.com/a", 5, {"a": FABRIC}),
    ],
    ids=["unused functions", "a bad cable", "a virtual machine's own ports"],
)
def test_a_virtual_function_that_no_pod_uses_is_no_port_that_is_down(tmp_path, resource, link, verdicts):
    nodes = [node(resources={GPU: 8, resource: 4}, name=name) for name in NODES]
    scrapes = dict.fromkeys(NODES, ports()) | {"a": ports(state=1, link=link)}
    assert reasons(check(save(tmp_path, scrapes, exporter=NODE_EXPORTER, nodes=nodes))) == verdicts


def test_a_lie_that_shows_on_the_large_machines_is_not_believed_of_the_small_ones(tmp_path):
    sizes = dict.fromkeys("abcdef", 8) | dict.fromkeys("ghij", 2)
    nodes = [node("", {GPU: size}, name=name) for name, size in sizes.items()]
    scrapes = {name: figures(name, tag="lying", gpus=size) for name, size in sizes.items()}
    assert MEASURED not in reasons(check(save(tmp_path, scrapes, nodes=nodes))).values()


def test_a_smaller_machine_has_no_silent_gpus(tmp_path):
    sizes = dict.fromkeys(NODES, 8) | {"a": 4}
    nodes = [node("", {GPU: size}, name=name) for name, size in sizes.items()]
    report = check(save(tmp_path, {name: figures(name, gpus=size) for name, size in sizes.items()}, nodes=nodes))
    assert reasons(report) == {"a": "ExpectedCountUnknown"}


def test_a_smaller_machine_has_no_silent_gpus_where_the_others_counts_differ(tmp_path):
    sizes = dict.fromkeys(NODES, 8) | {"a": 4}
    offered = sizes | {list(NODES)[-1]: 16}
    nodes = [node("", {GPU: number}, name=name) for name, number in offered.items()]
    report = check(save(tmp_path, {name: figures(name, gpus=size) for name, size in sizes.items()}, nodes=nodes))
    assert reasons(report)["a"] == "ExpectedCountUnknown"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_scrape_that_windows_has_saved_reads_the_same(tmp_path, encoding):
    text = figures("a", Fault.REMAP_FAILED).replace("\n", "\r\n").encode(encoding)
    assert reasons(check(save(tmp_path, fleet(text)))) == {"a": MEASURED}


@pytest.mark.parametrize(
    ("rule", "is_fault"),
    [
        ({"name": "GpuHot", "value": 85, "action": "Cordon"}, True),
        ({"name": "GpuHot", "value": 87, "action": "Cordon"}, False),
        (
            {"name": "Own", "metrics": ["DCGM_FI_DEV_GPU_TEMP"], "when": "AtLeast", "value": 86, "action": "Reboot"},
            True,
        ),
    ],
)
def test_a_pool_changes_and_adds_rules(tmp_path, rule, is_fault):
    report = check(save(tmp_path, fleet(gpu("GPU_TEMP", 86)), pool(health={"metrics": [rule]})))
    assert reasons(report) == ({"a": MEASURED} if is_fault else {})


def test_a_pool_turns_a_rule_off_and_is_told_of_one_that_is_incomplete(tmp_path):
    rules = [{"name": "RowRemapFailed", "action": "Ignore"}, {"name": "GpuHott", "value": 80}]
    report = check(save(tmp_path, fleet(figures("a", Fault.REMAP_FAILED)), pool(health={"metrics": rules})))
    assert reasons(report) == {}
    assert "GpuHott is no built-in rule" in report["warnings"][0]


def test_amds_exporter_is_read(tmp_path):
    text = "".join(f'amd_gpu_health{{gpu_id="{n}",serial_number="S{n}"}} {int(n != 5)}\n' for n in range(8))
    nodes = [node("Standard_ND96isr_MI300X_v5", {"amd.com/gpu": 8})]
    report = check(save(tmp_path, {"a": text}, exporter="device-metrics-exporter", nodes=nodes))
    assert "GPU 5 (S5) is unhealthy" in report["nodes"]["a"]["message"]


def test_neurons_lifetime_counter_is_no_fault(tmp_path):
    text = 'hardware_ecc_events_total{event_type="mem_ecc_uncorrected",neuron_device_index="0"} 3.0\n'
    report = check(save(tmp_path, {"a": text}, exporter="neuron-monitor", nodes=[node("inf2.xlarge", {CHIPS: 1})]))
    assert (reasons(report), "neuron-monitor" in str(report["blindSpots"])) == ({}, False)


def test_check_ends_with_what_the_cluster_would_not_show(tmp_path):
    save(tmp_path, {name: figures(name, tag="old") for name in NODES})
    said = " ".join(accelpool("check", "-f", tmp_path, "--now", NOON).stdout.split()).partition("Not checked: ")[2]
    assert said.startswith("memory errors, narrow PCIe links, power brakes and slowdowns (run dcgm-exporter with")


def test_the_recommended_fields_feed_every_rule():
    values = yaml.safe_load((Path(__file__).parents[2] / EXPORTER.fields_file).read_text())
    rows = list(csv.reader(line for line in values["customMetrics"].splitlines() if not line.startswith("#")))
    assert {len(row) for row in rows} == {3}
    assert {rule.metrics[0] for rule in EXPORTER.rules if rule.metrics} <= {row[0] for row in rows}
    assert {rule.idle[0].metric for rule in EXPORTER.rules if rule.idle} <= {row[0] for row in rows}
    assert values["dcgmExporter"]["config"]["data"] == values["customMetrics"]
