"""A failed self-test closes a node at once, unless it may only have found the fault that someone has accepted."""

import pytest

from sandbox.simulation.clock import DAY, MINUTE
from tests.repair.test_dark_after_a_failed_step import fleet
from tests.repair.test_kept_closed import is_open
from tests.simulation.scenarios import EVERY_STEP


def accepted_with(fault, when):
    world, node = fleet(health={"selfTest": {"when": when}}, remediation={"steps": EVERY_STEP})
    node.breaks(fault)
    world.run(8 * MINUTE)
    world.ask(node, "Accept")
    world.run(3 * MINUTE)
    return world, node


@pytest.mark.parametrize("occasion", ["AfterRepair", "Idle", "a request"])
def test_an_accepted_narrow_link_costs_no_reboot(occasion):
    world, node = accepted_with("narrow link", [] if occasion == "a request" else [occasion])
    if occasion == "a request":
        world.ask(node, "SelfTest")
    world.later(DAY, 10 * MINUTE)
    assert "SelfTest" in world.done(node) and "Reboot" not in world.done(node)
    assert (node.reason, is_open(node)) == ("Accepted", True)


def test_an_accepted_port_excuses_no_bad_memory():
    world, node = accepted_with("port down", ["Idle"])
    node.breaks("bad memory")
    world.later(DAY, 3 * MINUTE)
    assert not is_open(node)


def test_the_test_counts_again_once_the_accepted_fault_has_gone():
    world, node = accepted_with("narrow link", ["AfterRepair", "Idle"])
    node.recovers()
    world.run(5 * MINUTE)
    assert node.reason == "AllAdvertised"
    node.breaks("bad memory")
    world.later(DAY, 3 * MINUTE)
    assert not is_open(node)


def test_a_new_node_that_has_failed_twice_waits_for_no_grace():
    world, _ = fleet(health={"selfTest": {"when": ["Join", "Idle"]}})
    node = world.add(age=0, fault="bad memory")
    world.run(MINUTE)
    assert (node.reason, is_open(node)) == ("SelfTestFailed", False)
