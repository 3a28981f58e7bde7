"""Which step a node takes, and when it takes none."""

import re

import pytest

from sandbox.controlplane.api import ApiError
from sandbox.nodes import exporters
from sandbox.nodes.registration import BOTTLEROCKET_NVIDIA
from sandbox.simulation.clock import DAY, HOUR, MINUTE
from sandbox.simulation.machine import TAKES
from sandbox.simulation.pool import DEADLINE, GRACE, RESTART_DEADLINE, STARTUP_GRACE
from tests.simulation.scenarios import (
    DO_NOT_REPAIR,
    DRAIN,
    EVERY_STEP,
    IGNORE,
    KURED_REBOOTING,
    REPAIR,
    SILENT,
    SOON,
    Fleet,
    Repairs,
)

LADDER_TIME = GRACE + RESTART_DEADLINE + DEADLINE + 2 * DRAIN
"""Enough for a node to take every step."""


def test_a_healthy_pool_gets_no_step_and_no_record():
    world = Repairs()
    world.run(2 * GRACE)
    assert world.done() == []
    assert [(node.reason, REPAIR in node.annotations) for node in world.machines] == [("AllAdvertised", False)] * 4


@pytest.mark.parametrize(
    ("cured_by", "steps"),
    [
        ("restart", ["RestartPlugin"]),
        ("reboot", ["RestartPlugin", "Cordon", "Reboot", "Uncordon"]),
        (None, ["RestartPlugin", "Cordon", "Reboot", "Recycle"]),
    ],
)
def test_steps_go_from_cheapest_to_dearest_and_stop_at_the_cure(cured_by, steps):
    world = Repairs()
    node = world.add(fault="xid", cured_by=cured_by)
    world.run(LADDER_TIME + TAKES)
    assert world.done(node) == world.done() == steps


def test_the_first_step_waits_for_the_whole_grace():
    world = Repairs()
    node = world.add(fault="xid")
    world.run(GRACE)
    assert world.done() == []
    assert re.search("No step is taken before 08:00:3[01] UTC", node.message)
    world.run(SOON)
    assert world.done() == ["RestartPlugin"]


def test_a_shortfall_that_comes_and_goes_within_the_grace_costs_nothing():
    world = Repairs()
    node = world.add()
    for _ in range(5):
        node.breaks("dark")
        world.run(GRACE - SOON)
        node.recovers()
        world.run(SOON)
    assert world.done() == []


def test_a_new_node_has_its_startup_grace():
    world = Repairs()
    world.add(age=0, fault="dark")
    world.run(STARTUP_GRACE)
    assert world.done() == []
    world.run(SOON)
    assert world.done() == ["RestartPlugin"]


HOLDS = {
    "do-not-repair label": lambda world, node: node.label(DO_NOT_REPAIR),
    "do-not-repair annotation": lambda world, node: node.annotate(DO_NOT_REPAIR),
    "kured": lambda world, node: (node.annotate(KURED_REBOOTING, "now"), node.uncordon(), node.cordon()),
    "medik8s": lambda world, node: node.set_taints("medik8s.io/remediation"),
    "Karpenter's reboot": lambda world, node: node.set_taints("karpenter.sh/rebooting"),
    "a pause": lambda world, node: world.pool.pause("a change freeze"),
    "leaving": lambda world, node: node.set_taints("ToBeDeletedByClusterAutoscaler"),
    "driver upgrade": lambda world, node: node.label("nvidia.com/gpu-driver-upgrade-state", "drain-required"),
    "dryRun": lambda world, node: world.pool.edit(dryRun=True),
    "no steps": lambda world, node: world.pool.edit(remediation={"steps": []}),
}
LADDER = ["RestartPlugin", "Cordon", "Evict", "Reboot", "Recycle"]


def part_way(taken):
    """A node that has had so many of the ladder's actions. The waits for a deadline pass with the operator down."""
    world = Repairs(healthy=1)
    node = world.add(fault="lost")
    world.place(node)
    while len(world.done()) < taken:
        if world.done()[-1:] in (["RestartPlugin"], ["Reboot"]):
            world.skip(DEADLINE)
        before = len(world.done())
        world.run_until(lambda before=before: len(world.done()) > before)
    return world, node


@pytest.mark.parametrize("hold", HOLDS)
@pytest.mark.parametrize("taken", range(len(LADDER)))
def test_a_hold_stops_whichever_action_is_next(hold, taken):
    world, node = part_way(taken)
    HOLDS[hold](world, node)
    world.run(DRAIN)
    world.visit(2 * HOUR, times=1)
    assert world.done() == LADDER[:taken]


@pytest.mark.parametrize("taken", range(len(LADDER)))
def test_no_action_follows_within_a_grace_of_a_change_to_the_spec(taken):
    world, _ = part_way(taken)
    for limit in range({1: RESTART_DEADLINE, 4: DEADLINE}.get(taken, 0) // (GRACE - SOON) + 3):
        world.pool.edit(remediation={"maxRecyclesPerDay": 30 + limit})
        world.run(GRACE - SOON)
    assert world.done() == LADDER[:taken]
    world.run(DRAIN)
    assert world.done()[taken] == LADDER[taken]


def test_a_node_that_is_not_ready_or_opted_out_is_left_alone():
    world = Repairs()
    world.add(fault="dark").set_ready(False)
    world.add(fault="dark", labels={IGNORE: "true"})
    world.visit(DAY)
    assert world.done() == []


def test_nothing_starts_while_a_nodes_pods_are_unread():
    def refuse(request):
        if "spec.nodeName" in request.query.get("fieldSelector", "") and request.path.endswith("/pods"):
            raise ApiError(500, "etcd is slow")

    world = Repairs()
    world.add(fault="xid")
    world.operator.intercept = refuse
    world.run(4 * GRACE)
    assert world.done() == []
    world.operator.intercept = lambda request: None
    world.run(GRACE + SOON)
    assert world.done() == ["RestartPlugin"]


@pytest.mark.parametrize(
    ("enabled", "taken"),
    [
        (["RestartPlugin"], ["RestartPlugin"]),
        (["Cordon"], ["Cordon"]),
        (["Reboot"], ["Cordon", "Reboot"]),
        (["Recycle", "RestartPlugin"], ["RestartPlugin", "Cordon", "Recycle"]),
    ],
)
def test_only_enabled_steps_are_taken(enabled, taken):
    world = Repairs(steps=enabled)
    world.add(fault="lost")
    world.visit(2 * HOUR, times=4)
    assert world.done() == taken


def test_a_cause_that_no_step_cures_is_only_cordoned():
    world = Repairs()
    node = world.add(fault="no driver", os_image="Bottlerocket OS 1.51.0 (aws-k8s-1.34)")
    world.visit(2 * HOUR, times=3)
    assert (node.reason, world.done()) == ("DriverMissing", ["Cordon"])


def test_a_built_in_plugin_has_no_pod_to_restart():
    world = Repairs()
    world.add(fault="dark", cured_by="reboot", os_image=BOTTLEROCKET_NVIDIA)
    world.run(3 * MINUTE)
    assert world.done() == ["Cordon", "Reboot", "Uncordon"]


def test_a_busy_node_with_some_devices_keeps_its_plugin_until_idle():
    world = Repairs()
    node = world.add(fault="xid", cured_by="restart")
    job = world.place(node, gpus=4)
    world.visit(DAY)
    assert world.done() == ["Cordon"]
    node.finish(job)
    world.run(3 * GRACE)
    assert world.done() == ["Cordon", "RestartPlugin", "Uncordon"]


def test_a_busy_node_with_no_devices_has_its_plugin_restarted_at_once():
    world = Repairs()
    node = world.add()
    world.place(node, gpus=4)
    node.breaks("dark", "restart")
    world.run(GRACE + SOON)
    assert world.done() == ["RestartPlugin"]
    world.run(RESTART_DEADLINE + SOON)
    assert world.done() == ["RestartPlugin"]


def test_a_rollout_suspends_the_restart_without_hastening_a_reboot_and_spares_the_node_on_trial():
    fleet = Fleet(6)
    on_trial, sick = fleet.machines[0], fleet.machines[-1]
    fleet.pool.edit(remediation={"steps": ["RestartPlugin", "Cordon", "Reboot"], "deadlines": {"restartPlugin": "1h"}})
    fleet.roll_out(SILENT)
    sick.breaks("xid")
    fleet.run(5 * MINUTE)
    assert (fleet.done(sick), fleet.done(on_trial)) == (["Cordon"], ["RestartPlugin"])


@pytest.mark.parametrize(("after", "then"), [(DAY - HOUR, "Recycle"), (DAY + HOUR, "Reboot")])
def test_a_relapse_within_a_day_repeats_the_restart_but_not_the_reboot(after, then):
    world = Repairs()
    node = world.add(fault="lost", cured_by="reboot")
    world.run_until(lambda: "Uncordon" in world.done())
    world.visit(after, times=1)
    assert (REPAIR in node.annotations) == (after < DAY)
    node.breaks("lost", "reboot")
    world.run(GRACE + RESTART_DEADLINE + DRAIN)
    assert world.done() == ["RestartPlugin", "Cordon", "Reboot", "Uncordon", "RestartPlugin", "Cordon", then]


def test_attempts_are_remembered_for_as_long_as_the_cordon_lasts():
    world = Repairs(steps=["RestartPlugin", "Cordon"])
    node = world.add(fault="lost")
    world.run_until(lambda: node.cordoned_by)
    world.visit(5 * DAY, times=3)
    assert world.done() == ["RestartPlugin", "Cordon"]
    assert "Add Reboot or Recycle to spec.remediation.steps to go further" in node.message


def test_a_step_has_until_its_deadline():
    world, _ = part_way(LADDER.index("Recycle"))
    world.run(DEADLINE - 2)
    assert [problem["step"] for problem in world.pool.status["problems"]] == ["Reboot"]
    assert world.done()[-1] == "Reboot"
    world.run(2 + SOON)
    assert world.done()[-1] == "Recycle"


def test_a_node_that_never_comes_back_from_our_reboot_is_recycled():
    world = Repairs()
    world.add(fault="lost", survives_reboot=False)
    world.run(LADDER_TIME)
    assert world.done() == ["RestartPlugin", "Cordon", "Reboot", "Recycle"]


def test_without_recycle_a_node_that_never_comes_back_is_reported():
    world = Repairs(steps=["Reboot"])
    node = world.add(fault="lost", survives_reboot=False)
    world.visit(HOUR)
    assert world.guard(node) == "ProviderFailed"
    assert "has not booted since. It keeps its cordon and its slot" in node.message


def test_a_node_that_goes_down_long_after_our_reboot_is_not_taken_for_lost():
    world = Repairs(steps=["Reboot"])
    node = world.add(fault="lost")
    world.run(GRACE + DRAIN + DEADLINE)
    world.visit(HOUR)
    node.set_ready(False)
    world.pool.edit(remediation={"steps": ["Reboot", "Recycle"]})
    world.visit(HOUR)
    assert world.done() == ["Cordon", "Reboot"]


def test_a_record_of_a_reboot_that_the_ledger_lacks_recycles_nothing():
    world = Repairs(steps=["Reboot", "Recycle"])
    world.add(fault="lost", survives_reboot=False)
    world.run_until(lambda: "Reboot" in world.done())
    world.delete_ledger()
    world.visit(HOUR)
    assert "Recycle" not in world.done()


@pytest.mark.parametrize(("home", "ready"), [("group", True), ("group", False), ("karpenter", True)])
def test_a_recycled_node_that_stays_is_reported_and_not_recycled_again(home, ready):
    world = Repairs(steps=["Recycle"])
    node = world.add(fault="lost", home=home)
    node.takes = DAY
    world.run_until(lambda: node.terminating)
    node.set_ready(ready)
    world.visit(HOUR)
    assert world.guard(node) == "ProviderFailed"
    assert "the node is still here" in node.message
    assert world.done() == ["Cordon", "Recycle"]


def test_a_node_that_recovers_after_its_recycle_began_stays_cordoned_past_the_deadline():
    world = Repairs(steps=["Recycle"])
    node = world.add(fault="lost")
    node.takes = DAY
    world.run_until(lambda: node.terminating)
    node.recovers()
    world.run(DEADLINE - 2)
    assert node.cordoned_by
    world.run(2 + SOON)
    assert (node.cordoned_by, world.phases(node)) == ("accelpool", {"Recycle": "Failed"})
    assert "the node is still here" in node.message


@pytest.mark.parametrize(
    ("steps", "gpus", "note"),
    [
        (["RestartPlugin"], 0, "would restart the plugin (delete pod kube-system/plugin-"),
        (["Cordon"], 0, "would cordon it. Then: Add RestartPlugin or Reboot or Recycle to spec"),
        (["Reboot"], 0, "would cordon it. Then: Drain and Reboot it through EC2"),
        (["Recycle"], 1, "would cordon it. Then: Once idle, drain and Recycle it through AutoScalingGroup"),
    ],
)
def test_dry_run_says_what_it_would_do_and_starts_nothing(steps, gpus, note):
    world = Repairs(steps=steps)
    world.pool.edit(dryRun=True)
    node = world.add(fault="xid")
    world.place(node, gpus=gpus)
    world.run(3 * GRACE)
    assert f"dryRun: {note}" in world.pool.status["problems"][0]["message"]
    assert (REPAIR in node.annotations, world.ledger, world.done()) == (False, None, [])


def test_the_story_gives_the_steps_so_far_and_does_not_change_with_time():
    world = Repairs(steps=["RestartPlugin", "Cordon"])
    node = world.add(fault="xid")
    world.run(GRACE + RESTART_DEADLINE + GRACE)
    told = node.message
    world.visit(HOUR)
    assert node.message == told
    assert re.search(
        r"Restarted the plugin at 08:00:3\d UTC, which did not help\. Cordoned at 08:01:3\d UTC\. "
        r"Add Reboot or Recycle to spec\.remediation\.steps to go further, "
        r"or run accelpool repair node-05 --step Reboot --reason TEXT\.$",
        told,
    )


def test_a_relapse_gets_a_cheaper_step_that_was_never_tried_and_says_which_it_passes_over():
    world = Repairs(steps=["Cordon", "Reboot"])
    node = world.add(fault="lost", cured_by="reboot")
    world.run_until(lambda: "Uncordon" in world.done())
    world.pool.edit(remediation={"steps": EVERY_STEP})
    node.breaks("lost")
    world.run_until(lambda: "Recycle" in world.done())
    assert world.done() == ["Cordon", "Reboot", "Uncordon", "RestartPlugin", "Cordon", "Recycle"]
    world.run(1)
    assert any("Reboot is passed over, as the node has relapsed" in line for line in world.operator.log)


def test_a_nodes_first_step_passes_the_gate_at_the_first_try():
    world = Repairs()
    world.add(fault="lost")
    world.run_until(lambda: world.done() == ["RestartPlugin"])
    assert sum(": Evidence: " in line for line in world.operator.log) == 1


def test_a_node_that_stays_down_after_a_reboot_for_a_narrow_link_says_why_it_is_not_replaced():
    world = Repairs(0)
    world.pool.edit(health={"reportedFaults": "Repair"})
    for exporter in exporters.PORTS:
        world.api.create(exporters.daemonset(exporter))
    node, *_ = (world.add() for _ in range(5))
    world.run(3 * MINUTE)
    node.breaks("narrow link")
    world.run_until(lambda: "Reboot" in world.done())
    world.run(2)
    world.run_until(lambda: node.up)
    world.run(5)
    node.set_ready(False)
    world.run(15 * MINUTE)
    assert "Recycle" not in world.done() and "its fault is no ground for a new machine" in node.message
