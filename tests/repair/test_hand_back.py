"""A monitor's word from before someone finished their work on a node costs it no reboot."""

import pytest

from sandbox.simulation.clock import MINUTE
from tests.repair.test_dark_after_a_failed_step import EVERYTHING, fleet
from tests.repair.test_kept_closed import is_open


def take(world, node, how):
    """Returns what gives the node back."""
    if how == "hold":
        return world.ask(node, "Hold").cancel
    node.cordon()
    return node.uncordon


@pytest.mark.parametrize("how", ["cordon", "hold"])
@pytest.mark.parametrize("is_mended", [True, False])
def test_a_figure_is_read_again_first(how, is_mended):
    world, node = fleet(**EVERYTHING)
    give_back = take(world, node, how)
    world.run(30)
    node.breaks("port gone", "reboot")
    world.run(8 * MINUTE + 40)
    if is_mended:
        node.recovers()
    world.run(2)
    give_back()
    world.run(10)
    assert not is_open(node)
    world.run(12 * MINUTE)
    assert ("Reboot" not in world.done(), is_open(node)) == (is_mended, True)


def test_a_detector_gets_time_to_take_its_report_back():
    world, node = fleet(**EVERYTHING)
    node.cordon()
    world.run(30)
    node.set_condition("GPUMissing", "True", "GPUMissing", "Expected to see 8 GPUs but found 0")
    world.run(8 * MINUTE)
    node.uncordon()
    world.run(4 * MINUTE)
    node.set_condition("GPUMissing", "False", "Fine")
    world.run(12 * MINUTE)
    assert ("Reboot" in world.done(), is_open(node)) == (False, True)
