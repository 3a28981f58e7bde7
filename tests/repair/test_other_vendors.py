"""With the shipped defaults and our own plugin, Neuron and AMD nodes are treated as NVIDIA's are."""

import pytest

from sandbox.simulation.clock import HOUR, MINUTE
from tests.simulation.scenarios import EVERY_STEP, Shipped

FLEETS = {
    "Neuron": ("trn1.32xlarge", "aws.amazon.com/neuron"),
    "AMD": ("Standard_ND96isr_MI300X_v5", "amd.com/gpu"),
}


@pytest.fixture(params=FLEETS)
def world(request):
    instance_type, resource = FLEETS[request.param]
    world = Shipped(5, {"instance_type": instance_type}, vendor=request.param, remediation={"steps": EVERY_STEP})
    world.run(10 * MINUTE)
    world.job = world.place(world.nodes[0], gpus=2, resource=resource)
    return world


def test_ordinary_life_brings_no_step(world):
    busy, idle = world.nodes[:2]
    idle.cordon()
    idle.reboot()
    world.run(5 * MINUTE)
    idle.uncordon()
    with busy.kubelet.acting():
        busy.kubelet.restart()
    world.run(5 * MINUTE)
    world.later(HOUR)
    assert (world.done(), {node.reason for node in world.nodes}) == ([], {"AllAdvertised"})


def test_a_dark_plugin_is_restarted_beside_its_job(world):
    node = world.nodes[0]
    node.breaks("dark", "restart")
    world.run(10 * MINUTE)
    assert (world.done(), node.reason) == (["RestartPlugin"], "AllAdvertised")


def test_a_lost_device_closes_the_node_and_its_reboot_waits_for_the_job(world):
    node = world.nodes[0]
    node.breaks("lost", "reboot")
    world.run(20 * MINUTE)
    assert (world.done(), node.reason) == (["Cordon"], "DevicesMissing")
    node.finish(world.job)
    world.run(20 * MINUTE)
    assert (world.done(), node.reason) == (["Cordon", "RestartPlugin", "Reboot", "Uncordon"], "AllAdvertised")
