"""With the shipped clocks: an admin replaces the driver, and the plugin crashes meanwhile."""

import math

import pytest

from sandbox.nodes.pods import PodRun
from sandbox.simulation.clock import HOUR, MINUTE
from tests.simulation.scenarios import EVERY_STEP, Shipped


@pytest.fixture
def world(monkeypatch):
    """Its kubelets wait as real ones do before they restart a container: 10 s, doubling up to five minutes."""
    start = PodRun._start

    def with_back_off(run, now):
        start(run, now)
        if run._crashes and run._start_at < math.inf:
            run._start_at = now + min(10 * 2 ** (run._crashes - 1), 300)

    monkeypatch.setattr(PodRun, "_start", with_back_off)
    world = Shipped(3, remediation={"steps": EVERY_STEP})
    world.run(10 * MINUTE)
    return world


def take_out(world, node, by):
    """Returns how to give it back."""
    if by == "hold":
        return world.ask(node, "Hold").cancel
    node.cordon()
    return node.uncordon


@pytest.mark.parametrize("by", ["cordon", "hold"])
@pytest.mark.parametrize("fault", ["no driver", "driver mismatch"])
def test_a_node_that_is_given_back_while_its_plugin_backs_off_gets_no_step(world, by, fault):
    node = world.nodes[0]
    give_back = take_out(world, node, by)
    world.run(10)
    node.breaks(fault)
    world.run(6 * MINUTE)
    node.recovers()
    give_back()
    world.run(MINUTE)
    assert (node.reason, "yet to start its plugin again" in node.message) == ("Starting", True)
    world.run(7 * MINUTE)
    assert (node.reason, node.cordoned_by) == ("AllAdvertised", None)
    assert world.done() == (["Cordon", "Uncordon"] if by == "hold" else [])


def test_a_node_that_is_given_back_with_its_driver_still_broken_is_repaired(world):
    node = world.nodes[0]
    node.cordon()
    node.breaks("driver mismatch", "reboot")
    world.run(6 * MINUTE)
    node.uncordon()
    world.run(12 * MINUTE)
    assert world.done() == ["Cordon", "Reboot", "Uncordon"]


@pytest.mark.parametrize(("first", "then"), [("driver mismatch", "Reboot"), ("lost", "Recycle")])
def test_a_reboot_for_the_driver_is_not_held_against_the_hardware(world, first, then):
    node = world.nodes[0]
    node.breaks(first, "reboot")
    world.run(20 * MINUTE)
    world.later(5 * HOUR)
    node.breaks("lost", "reboot")
    world.run(15 * MINUTE)
    assert [step for step in world.done() if step in ("Reboot", "Recycle")] == ["Reboot", then]
