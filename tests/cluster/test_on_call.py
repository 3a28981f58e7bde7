"""What the on-call engineer runs, against the operator with the chart's own rights."""

import json
import re
import sys

import pytest

from sandbox.controlplane.process import Process
from sandbox.harness.operators import NAMESPACE
from sandbox.harness.pools import Pool
from sandbox.harness.waiting import wait_for, wait_until_equal
from sandbox.nodes.hardware import Fault
from tests.cluster.repairs import P5, PATIENCE, accelpool, built_in, phases, record, repairing, settled, told
from tests.cluster.test_cases import run
from tests.cluster.test_exporters import HEALTH, with_exporters


def test_status_follows_the_nodes_that_close_and_the_totals_of_lost_time_agree(cluster, tmp_path):
    broken, theirs, sound = machines = [cluster.add_node(name, P5, **built_in()) for name in ("a", "b", "sound")]
    settled(*machines)
    operator = cluster.start_operator()
    pool = repairing(cluster, steps=["Cordon"])
    pool.wait_healthy(3)
    command = [sys.executable, "-m", "accelpool", "status", "--watch", "--kubeconfig", str(cluster.kubeconfig)]
    watch = Process(command, tmp_path / "watch", cluster.environment())
    try:
        wait_for(lambda: "No node is closed to new jobs." in watch.log)
        broken.xid(79, cured_by="reboot")
        cluster.kubectl("cordon", theirs.name)
        wait_for(lambda: "2 of 3" in watch.log and "kubectl uncordon b" in watch.log, timeout=PATIENCE)
    finally:
        watch.stop(10)
    found = json.loads(run(cluster, "status", "-o", "json").stdout)["nodes"]
    assert [(each["name"], each["closedBy"], bool(each["since"])) for each in found] == [
        ("a", "accelpool", True),
        ("b", "a cordon", True),
    ]
    wait_for(lambda: re.search(r"HEALTHY +OUT .*PAUSED.*\ngpu +NVIDIA +3 +2 +2 ", cluster.kubectl("get", "accelpool")))
    assert not sound.cordoned

    broken.reboot()
    wait_for(lambda: cluster.api.list("AcceleratorRepair", labels="accelpool.io/closed"), timeout=PATIENCE)
    totals = json.loads(run(cluster, "history", "-o", "json").stdout)
    for kind in ("faulty", "idled"):
        counted = operator.metric("accelpool_lost_device_seconds_total", kind=kind)
        assert 0 < totals[f"{kind}DeviceSeconds"] == pytest.approx(counted, abs=8)


def test_a_case_for_the_vendor_outlasts_the_reboot_and_the_node(cluster, tmp_path):
    broken, *others = machines = cluster.start_aws().group("gpu", P5, 3, **built_in()).machines
    with_exporters(cluster, machines)
    operator = cluster.start_operator()
    Pool(cluster.api, health=HEALTH | {"reportedFaults": "Repair"}, remediation={"steps": ["Cordon", "Reboot"]})
    wait_until_equal(lambda: operator.metric("accelpool_exporters", state="read"), 6)
    broken.show_in_figures(Fault.DOUBLE_BIT_ERROR, cured_by="reboot")
    wait_until_equal(lambda: phases(broken), {"Reboot": "Cured"}, timeout=PATIENCE)
    broken.xid(79, cured_by=None)
    told(broken, "Cordoned")

    accelpool(cluster, "collect", str(tmp_path / "here"), "--node", broken.name)
    saved = "".join(path.read_text() for path in (tmp_path / "here").rglob("*.*"))
    assert broken.name in saved and not any(each.name in saved for each in others)
    cluster.api.delete("Node", broken.name)
    assert "case.txt" in accelpool(cluster, "collect", str(tmp_path / "gone"), "--node", broken.name)
    case = " ".join((tmp_path / "gone/case.txt").read_text().split())
    assert f"Instance ID {broken.provider_id.rpartition('/')[2]}" in case and "Driver 570.133.20" in case
    assert re.search(r"FAILED 16524\d+ GPU-\S+ 00000000:\w\w:00.0 96.00.74.00.01", case), case
    assert case.count("96.00.74.00.01") == 8
    assert all(words in case for words in ("which is gone", "DCGM_FI_DEV_ECC_DBE_VOL_TOTAL 1", "Outcome: Cured"))
    result = run(cluster, "collect", str(tmp_path / "none"), "--node", "nobody")
    assert (result.returncode, "no repair of it is on record" in result.stderr) == (2, True)


def test_a_case_has_the_gpu_that_failed_during_a_hold(cluster, tmp_path):
    machine = cluster.add_node("dgx", P5, labels={"team": "gpu"})
    cluster.start_operator()
    repairing(cluster, steps=["Cordon"]).wait_healthy(1)
    accelpool(cluster, "hold", "dgx", "--reason=a new fan")
    assert machine.cordoned
    machine.xid(48, cured_by="reboot")
    wait_for(lambda: "GPU-" in json.dumps(cluster.api.list("AcceleratorRepair")), timeout=PATIENCE)
    accelpool(cluster, "accept", "dgx", "--reason=seven will do")
    wait_for(lambda: "Accepted" in cluster.kubectl("get", "events", "--all-namespaces", "-o=jsonpath={..reason}"))
    recoveries = [each["message"] for each in cluster.api.list("Event") if each["reason"] == "Recovered"]
    assert not any("7 of 8" in each for each in recoveries)  # On a slow machine, it may recover from its start.
    cluster.api.delete("Node", "dgx")
    accelpool(cluster, "collect", str(tmp_path), "--node", "dgx")
    case = (tmp_path / "case.txt").read_text()
    assert re.search(r"FAILED .* GPU-", case) and "On request: Hold" in case and "a new fan" not in case, case


def test_a_repeat_offender_comes_back_through_a_test(cluster):
    machine = cluster.add_node("dgx", P5, labels={"team": "gpu"}, provider_id="")
    cluster.start_operator("--own-image=registry.example/accelpool:0.1.0")
    pool = repairing(cluster, steps=["Cordon"])

    def strikes():
        stored = cluster.api.find("ConfigMap", "accelpool-gpu-machines", NAMESPACE)
        return sum(map(len, json.loads(stored["data"]["machines.json"])["repairs"].values())) if stored else 0

    for earlier in range(3):
        pool.wait_healthy(1)
        wait_until_equal(strikes, earlier)
        wait_for(lambda: not machine.cordoned, timeout=PATIENCE)
        machine.xid(79, cured_by="reboot")
        wait_until_equal(lambda: record(machine).get("phase"), "Parked", timeout=PATIENCE)
        machine.reboot()
    told(machine, "Call the vendor")
    pool.wait_healthy(1)
    assert machine.cordoned
    assert "Succeeded" in accelpool(cluster, "unhold", "dgx", "--test")
    wait_for(lambda: not machine.cordoned, timeout=PATIENCE)
