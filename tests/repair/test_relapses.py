"""A reboot is held only against the same kind of fault, and only for a day after its repair."""

import pytest

from sandbox.simulation.clock import DAY, HOUR, MINUTE
from tests.repair.test_dark_after_a_failed_step import EVERYTHING, fleet
from tests.repair.test_kept_closed import is_open


def cured_by_a_reboot(fault):
    world, node = fleet(**EVERYTHING)
    node.breaks(fault, "reboot")
    world.run(12 * MINUTE)
    assert is_open(node)
    assert world.done().count("Reboot") == 1
    return world, node


def restart_its_plugin(world, node):
    world.later(20 * HOUR, MINUTE)
    node.breaks("dark", "restart")
    world.run(5 * MINUTE)


def hold_it(world, node):
    hold = world.ask(node, "Hold")
    world.run(MINUTE)
    world.later(6 * DAY, MINUTE)
    hold.cancel()
    world.run(3 * MINUTE)


@pytest.mark.parametrize("renew_its_record", [restart_its_plugin, hold_it])
def test_a_reboot_is_forgotten_after_a_day_whatever_has_happened_since(renew_its_record):
    world, node = cured_by_a_reboot("lost")
    renew_its_record(world, node)
    world.later(10 * HOUR)
    node.breaks("lost", "reboot")
    world.run(15 * MINUTE)
    assert "Recycle" not in world.done()
    assert is_open(node)


def test_within_the_day_the_same_kind_gets_the_next_step():
    world, node = cured_by_a_reboot("lost")
    restart_its_plugin(world, node)
    node.breaks("lost", "reboot")
    world.run(15 * MINUTE)
    assert world.done().count("Reboot") == 1
    assert "Recycle" in world.done()


@pytest.mark.parametrize(
    ("first", "second"),
    [("lost", "driver mismatch"), ("double bit error", "narrow link"), ("driver mismatch", "narrow link")],
)
def test_a_fault_with_no_step_after_its_reboot_gets_that_reboot(first, second):
    world, node = cured_by_a_reboot(first)
    world.later(10 * HOUR, 11 * MINUTE)
    node.breaks(second, "reboot")
    world.run(30 * MINUTE)
    assert world.done().count("Reboot") == 2
    assert is_open(node)


@pytest.mark.parametrize("fault", ["driver mismatch", "narrow link"])
def test_but_not_twice_in_a_day(fault):
    world, node = fleet(**EVERYTHING)
    for _ in range(2):
        node.breaks(fault, "reboot")
        world.run(30 * MINUTE)
    assert world.done().count("Reboot") == 1
    assert not is_open(node)
