"""A test may have to wait, for a job or a pause. That must not idle a node for a trifle, or fail a step."""

import pytest

from sandbox.simulation.clock import DAY, MINUTE
from tests.repair.test_bad_roll import roll
from tests.repair.test_dark_after_a_failed_step import fleet
from tests.repair.test_kept_closed import is_open


def busy():
    world, node = fleet(health={"selfTest": {"when": ["AfterRepair"]}})
    return world, node, world.place(node, gpus=1)


@pytest.mark.parametrize("when", ["before", "during"])
def test_a_kubelet_restart_keeps_no_node_closed_after_a_hold(when):
    world, node, _ = busy()
    if when == "before":
        node.restart_kubelet(20)
        world.run(5 * MINUTE)
    hold = world.ask(node, "Hold")
    world.run(MINUTE)
    if when == "during":
        node.restart_kubelet(20)
    world.run(5 * MINUTE)
    hold.cancel()
    world.run(3 * MINUTE)
    assert is_open(node)


def test_nor_does_a_fault_that_a_restart_has_cured_and_the_test_still_comes():
    world, node, job = busy()
    node.breaks("dark", "restart")
    world.run(8 * MINUTE)
    assert world.done() == ["RestartPlugin"]
    hold = world.ask(node, "Hold")
    world.run(3 * MINUTE)
    hold.cancel()
    world.run(3 * MINUTE)
    assert is_open(node)
    node.finish(job)
    world.run(3 * MINUTE)
    assert "SelfTest" in world.done(node)


def test_a_mended_port_waits_for_no_test_of_the_gpus():
    world, node, _ = busy()
    node.breaks("port down")
    world.run_until(lambda: not is_open(node))
    node.restart_kubelet(5)
    world.run(3 * MINUTE)
    node.recovers()
    world.run(5 * MINUTE)
    assert is_open(node)


def test_an_accepted_failure_keeps_no_busy_node_closed_after_a_hold():
    world, node = fleet(health={"selfTest": {"when": ["Idle"]}})
    node.breaks("bad memory")
    world.later(DAY, 3 * MINUTE)
    world.ask(node, "Accept")
    world.run(3 * MINUTE)
    world.later(DAY, 3 * MINUTE)
    assert node.reason == "Accepted"
    world.place(node, gpus=1)
    hold = world.ask(node, "Hold")
    world.run(3 * MINUTE)
    hold.cancel()
    world.run(3 * MINUTE)
    assert is_open(node)


@pytest.mark.parametrize("by", ["a pause", "an outage"])
def test_a_roll_goes_on_after_its_test_was_held_up(by):
    world, first = fleet(health={"selfTest": {"when": ["AfterRepair"]}})
    requests = roll(world)
    world.run_until(lambda: first.rebooting)
    if by == "a pause":
        world.pool.pause("a change freeze")
        world.run(45 * MINUTE)
        world.pool.pause(None)
    else:
        world.skip(45 * MINUTE)
    world.run(20 * MINUTE)
    assert [each.phase for each in requests] == ["Succeeded"] * 5


def test_a_restart_has_worked_although_the_test_waits_for_a_job():
    world, node, _ = busy()
    hold = world.ask(node, "Hold")
    node.breaks("dark", "restart")
    world.run(5 * MINUTE)
    hold.cancel()
    world.run(20 * MINUTE)
    assert (node.reason, world.done()[-1]) == ("Testing", "RestartPlugin")
    assert "did not help" not in node.message
