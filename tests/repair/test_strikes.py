"""What counts against a machine: damage, and faults that needed a reboot. A restart that cured is only repeated."""

from itertools import pairwise

import pytest

from accelpool.controller import metrics
from sandbox.simulation.clock import DAY, HOUR, MINUTE
from sandbox.simulation.machine import TAKES
from sandbox.simulation.pool import GRACE, RESTART_DEADLINE, STARTUP_GRACE
from tests.simulation.scenarios import DRAIN, EVERY_STEP, SOON, Repairs

DEFAULT_STEPS = EVERY_STEP[:2]


def damage(node):
    node.kubelet.xid_code = 79
    node.breaks("xid", "reboot")


def strike(world, node, fault=damage):
    """In a pool that may not reboot, an admin does."""
    fault(node)
    world.run_until(lambda: node.cordoned_by)
    if "Reboot" not in world.pool.body["spec"]["remediation"]["steps"]:
        node.reboot()
    world.run_until(lambda: not node.cordoned_by)
    world.run(SOON)
    world.visit(2 * DAY, times=1)
    world.effects.clear()


def restart_times(world):
    return [effect.at for effect in world.effects if effect.what == "RestartPlugin"]


@pytest.mark.parametrize(("allowed", "third"), [(EVERY_STEP, ["Cordon", "Recycle"]), (EVERY_STEP[:3], ["Cordon"])])
def test_a_third_repair_in_30_days_is_a_recycle_or_a_cordon_that_only_a_person_lifts(allowed, third):
    world = Repairs(steps=allowed)
    node = world.machines[0]
    for _ in range(2):
        strike(world, node)
    for record in world.repairs:
        world.api.delete("AcceleratorRepair", record["metadata"]["name"])
    damage(node)
    world.run(GRACE + DRAIN)
    assert world.done() == third and "RepeatOffender" in str(world.operator.log)
    if "Recycle" not in third:
        node.reboot()
        world.visit(2 * DAY)
        assert (node.cordoned_by, world.guard(node)) == ("accelpool", "RepeatOffender")
        node.uncordon()
        world.run(2 * GRACE)
        assert (node.cordoned_by, world.guard(node)) == (None, None)


def test_a_fault_that_needed_an_admins_reboot_counts_once_the_restart_has_failed():
    world = Repairs(steps=DEFAULT_STEPS)
    node = world.machines[0]
    for _ in range(2):
        strike(world, node, lambda node: node.breaks("lost", "reboot"))
    node.breaks("lost", "reboot")
    world.run(GRACE + RESTART_DEADLINE + SOON)
    assert (world.done(), world.guard(node)) == (["RestartPlugin", "Cordon"], "RepeatOffender")


def test_a_fault_that_outlasts_a_playbooks_reboots_counts_once():
    world = Repairs(steps=DEFAULT_STEPS)
    node = world.machines[0]
    node.breaks("lost")
    for _ in range(3):
        world.run_until(lambda: node.cordoned_by)
        node.reboot()
        world.run_until(lambda: node.reason == "Starting")
        node.uncordon()
        world.run(SOON)
        world.skip(HOUR)
    world.run_until(lambda: node.cordoned_by)
    node.recovers()
    node.reboot()
    world.run_until(lambda: not node.cordoned_by)
    assert "RepeatOffender" not in str(world.operator.log)


def test_a_fault_that_went_by_itself_is_no_strike():
    world = Repairs(steps=DEFAULT_STEPS)
    node = world.machines[0]
    for _ in range(3):
        node.breaks("lost")
        world.run_until(lambda: node.cordoned_by)
        node.recovers()
        world.visit(2 * DAY, times=1)
    assert world.done() == ["RestartPlugin", "Cordon", "Uncordon"] * 3


def test_a_machine_with_two_strikes_still_gets_the_restart_that_cures_it():
    world = Repairs()
    node = world.machines[0]
    for _ in range(2):
        strike(world, node)
    node.breaks("dark", "restart")
    world.run(3 * GRACE)
    assert (world.done(), node.reason) == (["RestartPlugin"], "AllAdvertised")


def test_a_machine_is_known_under_another_name_and_is_forgiven_after_30_days():
    world = Repairs(steps=DEFAULT_STEPS)
    first, other = world.machines[:2]
    for node in (first, other, first, other):
        strike(world, node)
    first.remove()
    again = world.add("renamed")
    world.api.patch("Node", again.name, {"spec": {"providerID": first.provider_id}})
    damage(again)
    world.run(GRACE + 2 * SOON)
    assert world.guard(again) == "RepeatOffender"
    again.remove()
    world.visit(30 * DAY, times=1)
    damage(other)
    world.run(GRACE + 2 * SOON)
    assert (other.cordoned_by, world.guard(other)) == ("accelpool", None)


def test_one_fault_whose_repair_is_dropped_after_each_reboot_counts_once():
    world = Repairs(steps=["Cordon", "Reboot"])
    node, spec = world.machines[0], world.pool.body["spec"]
    node.breaks("lost")
    for _ in range(3):
        world.run(10 * MINUTE)
        assert world.guard(node) is None
        world.pool.delete()
        world.run(MINUTE)
        world.pool = world.add_pool(plugin=spec["plugin"], remediation=spec["remediation"])
    assert world.done().count("Reboot") == 3


def test_a_fault_that_most_of_the_pool_shares_makes_no_repeat_offenders():
    world = Repairs(steps=DEFAULT_STEPS)
    for _ in range(3):
        for node in world.machines:
            node.breaks("lost", "reboot")
        world.run(GRACE + RESTART_DEADLINE + SOON)
        assert "RepeatOffender" not in world.guards()
        for node in world.machines:
            node.reboot()
        world.run(TAKES + STARTUP_GRACE)
        world.visit(2 * DAY, times=1)
    assert world.done() == ["RestartPlugin"] * 12


def test_a_restart_that_cures_is_repeated_ever_less_often_and_counted_for_the_alert():
    world = Repairs()
    node = world.machines[0]
    for _ in range(6):
        node.breaks("dark", "restart")
        world.run_until(lambda: not node.broken)
        world.run(GRACE + SOON)
    times = restart_times(world)
    assert [round((later - earlier) / GRACE) for earlier, later in pairwise(times[2:])] == [
        4,
        8,
        16,
    ]
    assert set(world.done()) == {"RestartPlugin", "Cordon", "Uncordon"}
    assert list(metrics._restarts(world.operator.engine)) == [(("gpu", node.name), 6)]
    world.visit(DAY + HOUR, times=1)
    assert list(metrics._restarts(world.operator.engine)) == []


def test_three_restarts_that_each_held_for_less_than_a_grace_are_no_cure():
    world = Repairs()
    node = world.machines[0]
    for _ in range(4):
        node.breaks("xid", "restart")
        world.run_until(lambda: not node.broken)
        world.run(SOON)
    assert [what for what in world.done() if "ordon" not in what] == [*["RestartPlugin"] * 3, "Reboot"]


def test_a_restart_that_failed_for_an_earlier_fault_is_tried_for_the_next():
    world = Repairs()
    node = world.machines[0]
    node.breaks("lost", "reboot")
    world.run_until(lambda: "Uncordon" in world.done())
    world.run(5 * MINUTE)
    node.breaks("dark", "restart")
    world.run(5 * MINUTE)
    assert world.done() == ["RestartPlugin", "Cordon", "Reboot", "Uncordon", "RestartPlugin"]


@pytest.mark.parametrize(("first", "second"), [("lost", "dark"), ("dark", "lost"), ("lost", "lost")])
def test_a_restart_that_failed_is_made_again_for_a_fault_that_follows_a_moment_of_health(first, second):
    world = Repairs(steps=["RestartPlugin", "Cordon"])
    machine = world.machines[0]
    machine.breaks(first, "reboot")
    world.run(5 * MINUTE)
    machine.recovers()
    world.run(3)
    machine.breaks(second, "restart")
    world.run(5 * MINUTE)
    assert world.done() == ["RestartPlugin", "Cordon", "RestartPlugin", "Uncordon"]


def test_a_node_that_is_whole_for_a_moment_now_and_then_still_gets_its_reboot():
    world = Repairs()
    machine = world.machines[0]
    for _ in range(4):
        machine.breaks("lost", "reboot")
        world.run(5 * MINUTE)
        machine.recovers()
        world.run(3)
    assert world.done()[:3] == ["RestartPlugin", "Cordon", "Reboot"]


def test_a_persons_reboot_is_no_strike_where_a_restart_that_is_not_allowed_would_have_done():
    world = Repairs(steps=["Cordon"])
    node = world.machines[0]
    for _ in range(3):
        strike(world, node, lambda node: node.breaks("xid", "restart"))
    assert (node.reason, node.cordoned_by) == ("AllAdvertised", None)
