"""A plugin that runs as a host service shows itself only on other nodes with the same machine image."""

import pytest

from sandbox.simulation.clock import MINUTE
from sandbox.simulation.world import World

TEAM_A = {"matchLabels": {"team": "a"}}


@pytest.mark.parametrize("peers_team", ["a", "served-externally", "in-no-pool"])
def test_a_new_node_is_given_time_to_start_the_host_plugin_that_a_peer_has(peers_team):
    with World() as world:
        world.add_pool(nodeSelector=TEAM_A)
        external = {"matchLabels": {"team": "served-externally"}}
        world.add_pool("other", nodeSelector=external, plugin={"mode": "External"})
        world.add(host_plugin=True, labels={"team": peers_team})
        world.run(MINUTE)

        slow = world.add(age=0, host_plugin=True, registers_after=40, labels={"team": "a"})
        other_image = world.add(age=0, os_image="Ubuntu 24.04", labels={"team": "a"})
        world.run(30)
        assert (len(slow.plugin_pods), len(other_image.plugin_pods)) == (0, 1)
        world.run(10 * MINUTE)
        assert (slow.reason, len(slow.plugin_pods)) == ("AllAdvertised", 0)


def test_a_peer_that_our_plugin_serves_delays_nobody():
    with World() as world:
        world.add_pool()
        world.add()
        world.run(MINUTE)
        new = world.add(age=0)
        world.run(10)
        assert new.reason == "AllAdvertised"
