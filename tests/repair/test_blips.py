"""A kubelet or a plugin that restarts on a cordoned node lets no step through, there or on a peer."""

import pytest

from sandbox.simulation.clock import MINUTE
from tests.repair.test_dark_after_a_failed_step import EVERYTHING, fleet
from tests.simulation.scenarios import EVERY_STEP, Shipped, close_worlds  # noqa: F401

GAPS = [40, 5 * MINUTE]


def restart_its_kubelet_thrice(world, node, gap):
    for _ in range(3):
        node.restart_kubelet(10)
        world.run(gap)
    world.run(5 * MINUTE)


@pytest.mark.parametrize("gap", GAPS)
@pytest.mark.parametrize("fault", ["remap failed", "narrow link"])
def test_a_fault_that_is_only_cordoned_stays_so(fault, gap):
    world, node = fleet(remediation={"steps": EVERY_STEP, "drain": {"policy": "Evict"}})
    world.place(node, gpus=8)
    node.breaks(fault)
    world.run(6 * MINUTE)
    restart_its_kubelet_thrice(world, node, gap)
    assert world.done() == ["Cordon"]


@pytest.mark.parametrize("gap", GAPS)
def test_so_does_a_node_that_fails_a_test_which_none_has_passed(gap):
    world = Shipped(0, remediation={"steps": EVERY_STEP}, health={"selfTest": {"when": ["Idle"]}})
    node = world.add(fault="bad memory")
    world.run(25 * MINUTE)
    restart_its_kubelet_thrice(world, node, gap)
    assert world.done() == ["SelfTest", "SelfTest", "Cordon"]


def restart_the_kubelet(world, node):
    restart_its_kubelet_thrice(world, node, 40)


def delete_the_plugin(world, node):
    node.kubelet.timings.registration = 10
    pod = node.plugin_pods[0]["metadata"]
    world.api.delete("Pod", pod["name"], pod["namespace"])


def go_not_ready(world, node):
    node.set_ready(False)
    world.run(MINUTE)
    node.set_ready(True)


@pytest.mark.parametrize("blip", [restart_the_kubelet, delete_the_plugin, go_not_ready])
def test_a_fault_that_two_nodes_share_stays_shared(blip):
    world = Shipped(11, **EVERYTHING)
    world.run(11 * MINUTE)
    for node in world.nodes[:2]:
        node.breaks("broken hook")
        for _ in range(3):
            job = world.place(node, gpus=1)
            world.run(20)
            node.finish(job)
    world.run(50 * MINUTE)
    assert "A new machine is unlikely to help" in world.nodes[1].message
    blip(world, world.nodes[0])
    world.run(20 * MINUTE)
    assert "Recycle" not in world.done()
