"""A test waits for an idle node. So one that is owed for a trifle must not keep a busy node closed."""

import pytest

from sandbox.simulation.clock import MINUTE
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
