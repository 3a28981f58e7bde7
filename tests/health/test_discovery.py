"""Neither labels that go for a while nor a new plugin pod mend a lost device."""

import pytest

from sandbox.simulation.clock import MINUTE
from tests.health.gpu_operator import gpu_operator, slice_by
from tests.repair.test_kept_closed import is_open
from tests.simulation.scenarios import Shipped, close_worlds  # noqa: F401

COUNT = "nvidia.com/gpu.count"
LABELS = (COUNT, "nvidia.com/gpu.product", "nvidia.com/gpu.replicas")
FLEETS = [{"size": 3, "rack": True}, {"size": 5, "rack": True}, {"size": 5, "replicas": 4}]


def short_of_a_gpu(fleet):
    world = gpu_operator(**fleet)
    node = world.nodes[0]
    node.breaks("lost", "reboot")
    node.label(COUNT, "7")
    world.run(10 * MINUTE)
    assert not is_open(node)
    return world, node


def take_the_labels(node):
    before = {key: node.labels[key] for key in LABELS}
    for key in LABELS:
        node.label(key, None)
    return before


@pytest.mark.parametrize("fleet", FLEETS, ids=str)
@pytest.mark.parametrize("is_accepted", [False, True])
def test_a_restart_of_feature_discovery_changes_nothing(fleet, is_accepted):
    world, node = short_of_a_gpu(fleet)
    if is_accepted:
        world.ask(node, "Accept")
        world.run(5 * MINUTE)
    before, labels = (world.done(), node.reason), take_the_labels(node)
    world.run(3 * MINUTE)
    for key, value in labels.items():
        node.label(key, value)
    world.run(10 * MINUTE)
    assert (world.done(), node.reason) == before
    assert is_open(node) is is_accepted


@pytest.mark.parametrize("fleet", FLEETS, ids=str)
def test_a_node_that_is_mended_comes_back_though_the_labels_never_do(fleet):
    world, node = short_of_a_gpu(fleet)
    take_the_labels(node)
    node.reboot()
    world.run(15 * MINUTE)
    assert is_open(node)
    assert "discovered" not in node.annotations.get("accelpool.io/observed", "")


@pytest.mark.parametrize("strategy", ["single", "mixed"])
def test_our_own_restart_does_not_pass_a_lost_gpu_off_as_a_new_mig_layout(strategy):
    world = Shipped(0, plugin={"nvidia": {"migStrategy": strategy}})
    node = world.add(instance_type="onprem", home="rack", labels={"nvidia.com/gpu.present": "true"})
    world.run(12 * MINUTE)
    node.breaks("lost", "reboot")
    world.run(10 * MINUTE)
    assert (world.done(), node.reason) == (["RestartPlugin", "Cordon"], "DevicesMissing")
    node.reboot()
    world.run(15 * MINUTE)
    assert is_open(node)


@pytest.mark.parametrize(("labelled", "replicas"), [(2, 4), (4, 2), (4, 3)])
def test_a_stale_label_of_replicas_hides_no_lost_gpu(labelled, replicas):
    world, node = short_of_a_gpu({"size": 5, "replicas": labelled})
    slice_by(world, replicas)
    for each in world.nodes:
        pod = each.plugin_pods[0]["metadata"]
        world.api.delete("Pod", pod["name"], pod["namespace"])
    world.run(15 * MINUTE)
    assert [is_open(each) for each in world.nodes] == [False, True, True, True, True]
    assert f"{7 * replicas} of {8 * replicas}" in node.message
    assert "1 GPU cannot be seen" in node.message
