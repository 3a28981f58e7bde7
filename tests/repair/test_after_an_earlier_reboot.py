"""A reboot that someone asked for, hours or days ago, says nothing about today's fault or today's boot."""

import pytest

from sandbox.simulation.clock import DAY, HOUR, MINUTE
from tests.repair.test_dark_after_a_failed_step import EVERYTHING, fleet
from tests.repair.test_kept_closed import is_open


def rebooted_ten_hours_ago():
    world, node = fleet()
    world.ask(node, "Reboot", reason="new kernel")
    world.run(12 * MINUTE)
    world.later(10 * HOUR, 2 * MINUTE)
    return world, node


def run_a_playbook(world, node):
    node.cordon()
    node.reboot()
    world.run(2 * MINUTE)
    assert node.reason == "Starting"
    node.uncordon()
    world.run(20 * MINUTE)


@pytest.mark.parametrize("fault", ["lost", "narrow link"])
def test_a_playbooks_uncordon_in_its_own_boot_overrides_no_fault_that_our_reboot_did_not_cure(fault):
    world, node = fleet()
    node.breaks(fault)
    world.run(7 * MINUTE)
    world.ask(node, "Reboot")
    world.run(23 * MINUTE)
    world.later(3 * DAY, 3 * MINUTE)
    run_a_playbook(world, node)
    assert not is_open(node)


def test_nor_one_that_came_after_a_routine_reboot():
    world, node = rebooted_ten_hours_ago()
    node.breaks("lost")
    world.run(7 * MINUTE)
    run_a_playbook(world, node)
    assert not is_open(node)


def test_a_first_fault_after_a_routine_reboot_is_told_to_try_a_reboot():
    world, node = rebooted_ten_hours_ago()
    node.breaks("lost", "reboot")
    world.run(7 * MINUTE)
    assert "--step Reboot" in node.message
    assert "--step Recycle" not in node.message


@pytest.mark.parametrize(
    ("first", "then"), [("port down", "lost"), ("power brake", "double bit error"), ("port down", "driver mismatch")]
)
def test_a_roll_over_a_node_that_waits_for_a_person_does_not_spend_the_reboot_of_a_later_fault(first, then):
    world, node = fleet(**EVERYTHING)
    node.breaks(first)
    world.run(10 * MINUTE)
    world.ask(node, "Reboot", batch="kernel")
    world.run(22 * MINUTE)
    world.later(3 * HOUR)
    node.breaks(then, "reboot")
    world.run(12 * MINUTE)
    assert [step for step in world.done() if step in ("Reboot", "Recycle")] == ["Reboot", "Reboot"]


@pytest.mark.parametrize(("away_for", "is_mended"), [(25, True), (5, True), (25, False)])
@pytest.mark.parametrize("how", ["hold", "pause", "label"])
def test_a_node_that_is_given_back_while_it_is_down_after_our_reboot_gets_time_to_boot(how, away_for, is_mended):
    world, node = fleet(**EVERYTHING)
    node.takes = DAY
    node.breaks("lost")
    world.run_until(lambda: "Reboot" in world.done())
    world.run(13 * MINUTE)
    hold = how == "hold" and world.ask(node, "Hold")
    world.pool.pause("a card is swapped" if how == "pause" else None)
    node.label("accelpool.io/do-not-repair", "true" if how == "label" else None)
    node.takes = (away_for + 5) * MINUTE if is_mended else DAY
    node.reboot()
    node.recovers()
    world.run(away_for * MINUTE)
    if hold:
        hold.cancel()
    world.pool.pause(None)
    node.label("accelpool.io/do-not-repair", None)
    world.run(12 * MINUTE)
    assert ("Recycle" in world.done()) is not is_mended


@pytest.mark.parametrize("first", ["narrow link", "lost interface"])
@pytest.mark.parametrize(("then", "cure"), [("double bit error", "Reboot"), ("xid", "RestartPlugin")])
def test_a_node_that_waits_for_a_technician_gets_the_cheapest_cure_of_a_later_fault(first, then, cure):
    world, node = fleet(efa=first == "lost interface", **EVERYTHING)
    node.breaks(first)
    world.run(35 * MINUTE)
    world.later(4 * DAY)
    assert "Reboot" in world.done()
    world.effects.clear()
    node.kubelet.xid_code = 94
    node.breaks(then, "reboot" if cure == "Reboot" else "restart")
    world.run(30 * MINUTE)
    assert world.done() == [cure]
