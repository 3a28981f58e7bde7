"""A reboot that someone asked for, hours or days ago, says nothing about today's fault or today's boot."""

import pytest

from sandbox.simulation.clock import DAY, HOUR, MINUTE
from tests.repair.test_dark_after_a_failed_step import fleet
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
