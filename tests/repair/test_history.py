"""The records of repairs, machines that keep coming back, and what a job's owner is told."""

import json

import pytest

from accelpool.act import history
from accelpool.facts.repair import parse_repair
from sandbox.simulation.apiserver import policies
from sandbox.simulation.clock import DAY, MINUTE
from sandbox.simulation.machine import TAKES
from sandbox.simulation.pool import GRACE, STARTUP_GRACE
from tests.simulation.scenarios import DRAIN, SOON, Repairs

KIND = "AcceleratorRepair"


def steps(record):
    return [(step["step"], step["outcome"]) for step in record["status"]["steps"]]


def test_one_record_follows_a_repair_from_its_first_step_until_the_node_is_gone():
    world = Repairs(drain={"policy": "Evict"})
    node = world.machines[0]
    world.place(node, "train", gpus=1)
    world.run(STARTUP_GRACE)
    at_the_call = []
    world.on_effect.append(lambda effect: effect.what == "Recycle" and at_the_call.extend(world.repairs))
    broke = world.now
    node.breaks("xid")
    world.run_until(lambda: node.removed)
    world.run(SOON)

    [record], [before] = world.repairs, at_the_call
    status = record["status"]
    assert (status["phase"], status["pool"], status["reason"]) == ("Succeeded", "gpu", "DevicesUnhealthy")
    assert steps(record) == [
        ("Cordon", "Started"),
        ("RestartPlugin", "Failed"),
        ("Reboot", "Failed"),
        ("Recycle", "Cured"),
    ]
    assert [(pod["name"], pod["evicted"]) for pod in status["pods"]] == [("default/train", True)]
    assert before["status"]["machine"]["providerID"] == node.provider_id
    assert any("GPU-" in line for line in before["status"]["evidence"])
    cordoned = next(effect.at for effect in world.effects if effect.what == "Cordon")
    assert status["lostDeviceSeconds"] == pytest.approx(world.now - broke + 7 * (world.now - cordoned), abs=100)


def test_a_repair_that_ends_and_a_relapse_are_two_records():
    world = Repairs()
    node = world.machines[0]
    world.run(STARTUP_GRACE)
    node.breaks("xid", "restart")
    world.run(2 * GRACE)
    [first] = world.repairs
    assert (first["status"]["phase"], steps(first)) == ("Succeeded", [("RestartPlugin", "Cured")])
    world.api.delete(KIND, first["metadata"]["name"])
    node.kubelet.xid_code = 79
    node.breaks("xid", "reboot")
    world.run(2 * GRACE + DRAIN + TAKES + 2 * GRACE)
    [second] = world.repairs
    assert (second["status"]["phase"], steps(second)) == ("Succeeded", [("Cordon", "Lifted"), ("Reboot", "Cured")])
    assert second["status"]["step"] == "Reboot"


@pytest.mark.parametrize("end", ["uncordon", "pool", "node"])
def test_a_record_outlives_what_ends_its_repair(end):
    world = Repairs(steps=["Cordon"])
    node = world.add(fault="lost")
    world.run(2 * GRACE)
    assert [each["status"]["phase"] for each in world.repairs] == ["Waiting"]
    {"uncordon": node.uncordon, "pool": world.pool.delete, "node": node.remove}[end]()
    world.run(2 * GRACE)
    assert [each["status"]["phase"] for each in world.repairs] == ["Cancelled"]


def test_when_no_record_can_be_written_the_pool_says_so_and_the_log_has_the_facts():
    world = Repairs(steps=["Recycle"])
    world.server.admission.append(refusal := policies.refuse(KIND, "create"))
    node = world.add(fault="xid")
    world.run_until(lambda: "Recycle" in world.done())
    world.run(SOON)
    assert world.pool.condition("RepairReady")["reason"] == "RecordsNotWritten"
    facts = json.loads(next(line for line in world.operator.log if ": Evidence: " in line).partition("Evidence: ")[2])
    assert facts["machine"]["providerID"] == node.provider_id and "GPU-" in str(facts["evidence"])
    world.server.admission.remove(refusal)
    world.run(TAKES + MINUTE)
    assert world.pool.condition("RepairReady")["status"] == "True"


def test_records_go_after_the_retention_and_past_the_most_that_are_kept(monkeypatch):
    world = Repairs(steps=["RestartPlugin"])
    monkeypatch.setattr(history, "MOST_CLOSED", 2)
    for node in world.machines[:3]:
        node.breaks("xid", "restart")
        world.run(GRACE + 2 * SOON)
        world.visit(2 * DAY, times=1)
    assert [each["spec"]["node"] for each in world.repairs] == ["node-02", "node-03"]
    world.visit(87 * DAY, times=1)
    assert [each["spec"]["node"] for each in world.repairs] == ["node-03"]


def test_a_quiet_operator_shows_no_backlog_between_two_looks_for_old_records():
    world = Repairs()
    world.run(5 * MINUTE)
    assert [queue.name for queue in world.operator.engine.queues if len(queue)] == []


def test_a_jobs_owner_is_told_when_a_reboot_is_called_off():
    world = Repairs()
    node = world.machines[0]
    world.place(node, "train", gpus=1)
    world.run(STARTUP_GRACE)
    request = world.ask(node, "Reboot")
    world.run_until(lambda: node.cordoned_by)
    world.run(SOON)
    world.api.patch(KIND, request.name, {"spec": {"request": {"cancel": True}}})
    world.run(2 * GRACE)
    told = [each["reason"] for each in world.server.store.all("Event") if each["involvedObject"]["name"] == "train"]
    assert (told, node.cordoned_by) == (["NodeRepairRequested", "NodeRepairCancelled"], None)


@pytest.mark.parametrize("fault", [None, "lost"])
def test_but_not_when_a_more_pressing_one_takes_its_place(fault):
    world = Repairs(steps=["Cordon"])
    node = world.machines[0]
    world.place(node, "train", gpus=1)
    world.run(STARTUP_GRACE)
    world.ask(node, "Reboot")
    world.run_until(lambda: node.cordoned_by)
    if fault:
        node.breaks(fault)
    world.run(2 * GRACE)
    world.ask(node, "Reboot", evictAfter="1h")
    world.run(2 * GRACE)
    told = [each["message"] for each in world.server.store.all("Event") if each["involvedObject"]["name"] == "train"]
    assert "may be evicted" in told[-1]
    assert not any("No reboot or eviction is planned" in each for each in told)


def test_a_closed_record_that_is_restored_without_its_status_reads_as_ended():
    metadata = {"name": "old", "creationTimestamp": "2026-01-01T00:00:00Z", "labels": {"accelpool.io/closed": "1"}}
    repair = parse_repair({"metadata": metadata, "spec": {"node": "a", "nodeUID": "1"}})
    assert (repair.ended, repair.status.phase) == (repair.created, "Cancelled")
