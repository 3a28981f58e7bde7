"""The limits that hold across a pool."""

import pytest

from sandbox.nodes.registration import BOTTLEROCKET_NVIDIA
from sandbox.simulation.clock import DAY, HOUR, MINUTE
from sandbox.simulation.machine import TAKES
from sandbox.simulation.pool import DEADLINE, GRACE, RESTART_DEADLINE, STARTUP_GRACE
from tests.simulation.scenarios import DRAIN, REPAIR, SOON, Repairs


def test_eight_busy_nodes_short_at_once_cost_no_cordon():
    world = Repairs(healthy=2, drain={"policy": "Evict"})
    for _ in range(8):
        world.place(world.add(fault="xid"), gpus=1)
    world.visit(HOUR)
    assert world.done() == []
    assert world.guards() == ["TooManyUnhealthy"] * 8


@pytest.mark.parametrize(("limit", "cordons"), [("20%", 2), ("11%", 2), (3, 3), (0, 0), ("100%", 8)])
def test_nodes_that_fail_one_by_one_are_cordoned_up_to_max_unhealthy(limit, cordons):
    world = Repairs(healthy=10, steps=["Cordon"], maxUnhealthy=limit)
    for node in world.machines[: cordons + 1][:8]:
        node.breaks("xid")
        world.run(GRACE + SOON)
    assert world.done() == ["Cordon"] * cordons


def test_a_node_under_repair_counts_even_while_it_has_no_verdict():
    world = Repairs(steps=["Cordon"], maxUnhealthy=1)
    first = world.add(fault="lost")
    world.run(GRACE + SOON)
    first.set_ready(False)
    second = world.add(fault="lost")
    world.run(GRACE + SOON)
    assert world.guard(second) == "TooManyUnhealthy"


def test_above_max_unhealthy_idle_nodes_with_a_healthy_peer_are_cordoned_only_in_their_turn():
    world = Repairs(healthy=4, steps=["Cordon", "Recycle"], maxUnhealthy=0)
    for _ in range(4):
        world.add(fault="lost")
    for _ in range(GRACE + 4 * (TAKES + DRAIN)):
        world.run(1)
        assert sum(bool(node.cordoned_by) for node in world.machines) <= 1
    assert world.done() == ["Cordon", "Recycle"] * 4


@pytest.mark.parametrize("differs", [{"instance_type": "p4d.24xlarge"}, {"os_image": BOTTLEROCKET_NVIDIA}])
def test_a_healthy_node_of_another_type_or_image_is_no_peer(differs):
    world = Repairs(steps=["Recycle"], maxUnhealthy=0)
    world.add(fault="lost", **differs)
    world.visit(HOUR)
    assert (world.done(), world.guards()) == ([], ["TooManyUnhealthy"])


@pytest.mark.parametrize("instance_type", ["p5.48xlarge", "unlisted"])
@pytest.mark.parametrize("apart", [0, 10])
def test_a_wrong_expected_count_reboots_and_recycles_nothing(instance_type, apart):
    """Nodes that joined some seconds apart leave their startup grace one by one."""
    world = Repairs(healthy=0, steps=["Cordon", "Reboot", "Recycle"])
    world.pool.edit(nodeSelector={"matchLabels": {"gpu": "yes"}}, expected={"devices": 16})
    for number in range(10):
        world.add(age=number * apart, instance_type=instance_type, labels={"gpu": "yes"})
    world.run(STARTUP_GRACE + GRACE + DRAIN)
    assert world.pool.status["nodes"]["degraded"] == 10
    assert set(world.done()) <= {"Cordon"}
    assert len(world.done()) <= 2


def test_the_only_node_of_a_pool_is_repaired_without_a_healthy_peer():
    world = Repairs(healthy=0, steps=["Recycle"])
    world.add(fault="dark", os_image=BOTTLEROCKET_NVIDIA, home="karpenter")
    world.run(GRACE + DRAIN)
    assert world.done() == ["Cordon", "Recycle"]


@pytest.mark.parametrize("step", ["Reboot", "Recycle"])
@pytest.mark.parametrize("limit", [0, 1, 2])
def test_at_most_max_concurrent_are_drained_and_in_flight(step, limit):
    world = Repairs(steps=[step], maxUnhealthy=3, maxConcurrent=limit, maxFailedReplacements=9)
    for _ in range(3):
        world.place(world.add(fault="lost", cured_by="reboot"))
    world.run(GRACE + TAKES)
    assert world.done().count(step) == world.done().count("Evict") == limit
    assert world.guards() == ["ConcurrencyLimit"] * (3 - limit)
    world.run(2 * (TAKES + DRAIN))
    assert world.done().count(step) == (3 if limit else 0)


@pytest.mark.parametrize("lost", ["record", "ledger"])
def test_a_reboot_keeps_its_slot_when_one_of_its_two_records_is_lost(lost):
    world = Repairs(steps=["Reboot"])
    nodes = [world.add(fault="lost", survives_reboot=False) for _ in range(2)]
    world.run(GRACE + DRAIN)
    first, second = sorted(nodes, key=lambda node: node.up)
    if lost == "record":
        first.annotate(REPAIR, None)
    else:
        world.delete_ledger()
    world.run(DEADLINE / 2)
    assert world.guard(second) == "ConcurrencyLimit"


def recycles(world):
    return world.done().count("Recycle")


def bad_image():
    world = Repairs(steps=["Recycle"])
    world.successor = {"fault": "dark"}
    world.add(fault="dark")
    world.visit(HOUR, times=3)
    assert recycles(world) == 2
    return world


def test_a_bad_image_spends_max_failed_replacements_however_long_it_lasts():
    world = bad_image()
    assert world.guards() == ["ReplacementsFailing"]
    world.visit(3 * DAY, times=9)
    assert (world.done().count("Recycle"), world.guards()) == (2, ["ReplacementsFailing"])


def test_failed_replacements_outlast_a_pool_that_is_deleted_and_applied_again_days_later():
    world = bad_image()
    world.visit(3 * DAY, times=1)
    spec = world.pool.body["spec"]
    world.pool.delete()
    world.run(MINUTE)
    world.add_pool(plugin=spec["plugin"], remediation=spec["remediation"])
    world.run(20 * MINUTE)
    assert (world.done().count("Recycle"), world.guards()) == (2, ["ReplacementsFailing"])


@pytest.mark.parametrize(("group", "total"), [("gpu", 4), ("other", 2)])
def test_a_new_healthy_node_clears_only_its_own_group(group, total):
    world = bad_image()
    world.add(age=0, group=group)
    world.visit(2 * HOUR, times=4)
    assert recycles(world) == total


def test_one_groups_failures_do_not_hold_back_another():
    world = bad_image()
    other = world.add(fault="dark", group="other")
    world.run(GRACE + DRAIN)
    assert world.done(other) == ["Cordon", "Recycle"]


def test_resume_clears_failed_replacements_once():
    world = bad_image()
    world.pool.resume()
    world.visit(4 * HOUR, times=4)
    assert (recycles(world), world.guards()) == (4, ["ReplacementsFailing"])


def test_a_replacement_that_came_with_the_cordon_counts_as_a_success():
    world = Repairs(steps=["Recycle"], maxFailedReplacements=1)
    world.successor = None
    for _ in range(3):
        node = world.add(fault="lost")
        world.run_until(lambda node=node: node.cordoned_by)
        world.run(2)
        world.add(age=0)
        world.run(DRAIN + TAKES)
    assert recycles(world) == 3


def test_a_node_that_joined_before_the_cordon_is_no_replacement():
    world = Repairs(steps=["RestartPlugin", "Recycle"], maxFailedReplacements=1)
    world.successor = {"fault": "dark"}
    world.add(fault="lost")
    world.run_until(world.done)
    world.run(2)
    world.add(age=0)
    world.run(30 * MINUTE)
    assert (recycles(world), world.guards()) == (1, ["ReplacementsFailing"])


def test_the_daily_limit_outlasts_resume_and_ends_after_a_day():
    world = Repairs(steps=["Recycle"], maxRecyclesPerDay=2, maxUnhealthy=3, maxConcurrent=3, maxFailedReplacements=9)
    for _ in range(3):
        world.add(fault="lost")
    world.run(2 * MINUTE)
    world.pool.resume()
    world.visit(DAY - 2 * MINUTE)
    assert (recycles(world), world.guards()) == (2, ["DailyLimit"])
    world.run(2 * MINUTE)
    assert (recycles(world), len(world.entries)) == (3, 1)


def test_reboots_are_not_held_back_by_the_limits_on_recycles():
    world = Repairs(steps=["Reboot"], maxRecyclesPerDay=0, maxFailedReplacements=0)
    world.add(fault="lost")
    world.run(GRACE + DRAIN)
    assert world.done() == ["Cordon", "Reboot"]


@pytest.mark.parametrize("text", ["", "{", '{"v": 2}'])
def test_an_unreadable_ledger_stops_reboots_and_recycles(text):
    world = Repairs()
    world.write_ledger(text)
    world.place(world.add(fault="lost"))
    world.run(2 * GRACE + RESTART_DEADLINE + DRAIN)
    assert (world.done(), world.guards(), world.ledger) == (["RestartPlugin", "Cordon"], ["RecordUnreadable"], text)


def test_a_whole_replacement_counts_as_a_success_while_another_repairer_has_it():
    world = bad_image()
    world.add(age=0, labels={"dgxc.nvidia.com/nvsentinel-state": "draining"})
    world.visit(2 * HOUR, times=4)
    assert recycles(world) == 4


def test_a_node_that_has_recovered_in_another_repairers_hands_keeps_no_broken_node_open():
    world = Repairs(steps=["RestartPlugin", "Cordon"], maxUnhealthy=1)
    theirs, broken = world.machines[:2]
    for each in (theirs, broken):
        each.breaks("lost")
    world.run(5 * MINUTE)
    theirs.label("dgxc.nvidia.com/nvsentinel-state", "remediating")
    world.run(MINUTE)
    assert world.guard(broken) == "TooManyUnhealthy"
    theirs.recovers()
    world.run(5 * MINUTE)
    assert (theirs.cordoned_by, broken.cordoned_by) == (None, "accelpool")
