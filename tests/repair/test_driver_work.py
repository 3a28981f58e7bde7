"""With the shipped clocks: an admin replaces the driver, and the plugin crashes meanwhile.

The kubelet waits before it starts the plugin again: 10 s, doubling up to five minutes.
"""

import pytest

from sandbox.simulation.clock import HOUR, MINUTE
from tests.repair.test_kept_closed import UPGRADE
from tests.simulation.scenarios import EVERY_STEP, Shipped


@pytest.fixture
def world():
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


@pytest.mark.parametrize(("is_mended", "steps"), [(True, []), (False, ["Reboot"])])
def test_a_reboot_that_has_waited_is_made_only_after_a_fresh_crash(world, is_mended, steps):
    node = world.nodes[0]
    world.pool.pause("replacing the driver")
    node.breaks("driver mismatch", "reboot")
    world.run(6.5 * MINUTE)
    if is_mended:
        node.recovers()
    world.pool.pause(None)
    world.run(2 * MINUTE)
    assert "Reboot waits for the plugin's next start" in node.message
    world.run(12 * MINUTE)
    assert (world.done(), node.reason) == (["Cordon", *steps, "Uncordon"], "AllAdvertised")


def test_a_node_whose_driver_upgrade_ends_while_its_plugin_backs_off_gets_no_step(world):
    node = world.nodes[0]
    node.label(UPGRADE, "pod-restart-required")
    node.breaks("no driver")
    world.run(5.5 * MINUTE)
    node.recovers()
    node.label(UPGRADE, "upgrade-done")
    world.run(8 * MINUTE)
    assert (world.done(), node.reason) == ([], "AllAdvertised")


def test_a_playbooks_batch_does_not_keep_a_damaged_node_open():
    world = Shipped(5)
    world.run(10 * MINUTE)
    damaged, *batch = world.nodes[:3]
    for node in batch:
        node.cordon()
        node.breaks("no driver")
    world.run(5 * MINUTE)
    assert [node.reason for node in batch] == ["DriverMissing"] * 2
    damaged.breaks("lost")
    world.run(10 * MINUTE)
    assert world.cordoned == [damaged.name]


@pytest.mark.parametrize(("first", "then"), [("driver mismatch", "Reboot"), ("lost", "Recycle")])
def test_a_reboot_for_the_driver_is_not_held_against_the_hardware(world, first, then):
    node = world.nodes[0]
    node.breaks(first, "reboot")
    world.run(20 * MINUTE)
    world.later(5 * HOUR)
    node.breaks("lost", "reboot")
    world.run(15 * MINUTE)
    assert [step for step in world.done() if step in ("Reboot", "Recycle")] == ["Reboot", then]
