"""The records of repairs, machines that keep coming back, and what a job's owner is told."""

import json

import pytest

from accelpool.act import history
from sandbox.simulation.apiserver import policies
from sandbox.simulation.clock import DAY, HOUR, MINUTE
from sandbox.simulation.machine import TAKES
from sandbox.simulation.pool import GRACE, RESTART_DEADLINE, STARTUP_GRACE
from tests.simulation.scenarios import DRAIN, EVERY_STEP, SOON, Repairs

KIND = "AcceleratorRepair"


def steps(record):
    return [(step["step"], step["outcome"]) for step in record["status"]["steps"]]


def fail_and_recover(world, node):
    node.breaks("xid", "restart")
    world.run(GRACE + 2 * SOON)
    world.visit(2 * DAY, times=1)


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
    rebooted = next(effect.at for effect in world.effects if effect.what == "Reboot")
    assert status["lostDeviceSeconds"] == pytest.approx(world.now - broke + 7 * (world.now - rebooted), abs=60)


def test_a_repair_that_ends_and_a_relapse_are_two_records_and_deleting_them_resets_nothing():
    world = Repairs()
    node = world.machines[0]
    world.run(STARTUP_GRACE)
    node.breaks("xid", "restart")
    world.run(2 * GRACE)
    [first] = world.repairs
    assert (first["status"]["phase"], steps(first)) == ("Succeeded", [("RestartPlugin", "Cured")])
    world.api.delete(KIND, first["metadata"]["name"])
    node.breaks("xid", "restart")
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
        fail_and_recover(world, node)
    assert [each["spec"]["node"] for each in world.repairs] == ["node-02", "node-03"]
    world.visit(87 * DAY, times=1)
    assert [each["spec"]["node"] for each in world.repairs] == ["node-03"]


def test_a_quiet_operator_shows_no_backlog_between_two_looks_for_old_records():
    world = Repairs()
    world.run(5 * MINUTE)
    assert [queue.name for queue in world.operator.engine.queues if len(queue)] == []


@pytest.mark.parametrize(("allowed", "third"), [(EVERY_STEP, ["Cordon", "Recycle"]), (EVERY_STEP[:3], ["Cordon"])])
def test_a_third_repair_in_30_days_is_a_recycle_or_a_cordon_that_only_a_person_lifts(allowed, third):
    world = Repairs(steps=allowed)
    node = world.machines[0]
    world.run(SOON)
    for _ in range(2):
        fail_and_recover(world, node)
    for record in world.repairs:
        world.api.delete(KIND, record["metadata"]["name"])
    node.breaks("xid", "restart")
    world.run(GRACE + DRAIN)
    assert world.done() == ["RestartPlugin", "RestartPlugin", *third] and "RepeatOffender" in str(world.operator.log)
    if "Recycle" not in third:
        node.recovers()
        world.visit(2 * DAY)
        assert (node.cordoned_by, world.guard(node)) == ("accelpool", "RepeatOffender")
        node.uncordon()
        world.run(2 * GRACE)
        assert (node.cordoned_by, world.guard(node)) == (None, None)


def test_a_machine_is_known_under_another_name_and_is_forgiven_after_30_days():
    world = Repairs(steps=["RestartPlugin", "Cordon"])
    first, other = world.machines[:2]
    for node in (first, other, first, other):
        fail_and_recover(world, node)
    first.remove()
    again = world.add("renamed")
    world.api.patch("Node", again.name, {"spec": {"providerID": first.provider_id}})
    again.breaks("xid", "restart")
    world.run(GRACE + 2 * SOON)
    assert world.done(again) == ["Cordon"]
    world.visit(30 * DAY, times=1)
    fail_and_recover(world, other)
    assert world.done(other) == ["RestartPlugin"] * 3


def test_a_fault_that_most_of_the_pool_shares_makes_no_repeat_offenders():
    world = Repairs(steps=["RestartPlugin", "Cordon"])
    for _ in range(3):
        for node in world.machines:
            node.breaks("dark", "restart")
        world.run(GRACE + RESTART_DEADLINE)
        world.visit(2 * DAY, times=1)
    assert world.done() == ["RestartPlugin"] * 12


@pytest.mark.parametrize(
    ("remediation", "fate"),
    [
        ({"steps": []}, "will not evict this pod, nor reboot"),
        ({}, "A Reboot of the node waits until it has ended"),
        ({"drain": {"policy": "Evict"}, "maxConcurrent": 0}, "may be evicted for a Reboot"),
    ],
)
def test_the_pods_that_hold_a_degraded_node_get_one_event_each(remediation, fate):
    world = Repairs(**remediation)
    node = world.machines[0]
    world.place(node, "web")
    for name in ("a", "b"):
        world.place(node, name, gpus=1, namespace="team")
    node.breaks("lost")
    world.visit(HOUR)
    told = [each for each in world.api.list("Event") if each["involvedObject"]["kind"] == "Pod"]
    assert [(each["metadata"]["namespace"], each["reason"]) for each in told] == [("team", "NodeDegraded")] * 2
    assert "7 of 8" in told[0]["message"] and fate in told[0]["message"]


@pytest.mark.parametrize("how", ["opted out", "in no pool"])
def test_one_fault_is_one_repair_however_often_the_node_is_let_go(how):
    world = Repairs()
    node = world.machines[0]
    world.pool.edit(nodeSelector={"matchExpressions": [{"key": "out", "operator": "DoesNotExist"}]})
    world.run(SOON)
    job, label = world.place(node, gpus=1), "accelpool.io/ignore" if how == "opted out" else "out"
    node.breaks("xid", "restart")
    for _ in range(2):
        world.run_until(lambda: node.cordoned_by)
        world.run(SOON)
        node.label(label)
        world.run_until(lambda: not node.cordoned_by)
        node.label(label, None)
    node.finish(job)
    world.run(STARTUP_GRACE + 2 * GRACE)
    assert world.done() == ["Cordon", "Uncordon"] * 2 + ["RestartPlugin"]
