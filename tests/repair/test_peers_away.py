"""A node that is closed for a network interface stays closed while its peers are down or gone."""

import pytest

from sandbox.simulation.clock import MINUTE
from tests.repair.test_dark_after_a_failed_step import fleet
from tests.repair.test_kept_closed import is_open


def closed_for(fault):
    world, node = fleet(efa=True, remediation={"maxUnhealthy": 2})
    node.breaks(fault)
    world.run(12 * MINUTE)
    assert not is_open(node)
    return world, node


@pytest.mark.parametrize("fault", ["lost interface", "dark network"])
def test_while_they_reboot(fault):
    world, node = closed_for(fault)
    for peer in world.machines[1:]:
        peer.takes = 8 * MINUTE
        peer.reboot()
    world.run(12 * MINUTE)
    assert "Uncordon" not in world.done(node)


def test_when_only_another_broken_node_is_left():
    world, _ = closed_for("lost interface")
    world.machines[1].breaks("lost interface")
    world.run(12 * MINUTE)
    for peer in world.machines[2:]:
        peer.remove()
    world.run(8 * MINUTE)
    assert "Uncordon" not in world.done()


def test_it_is_reopened_once_they_have_all_fallen_short_too():
    world, _ = closed_for("dark network")
    for peer in world.machines[1:]:
        peer.breaks("dark network")
    world.run(15 * MINUTE)
    assert all(map(is_open, world.machines))
