"""With the shipped defaults: what befalls the jobs of a node that waits for them to end, as under an upgrade."""

import pytest

from sandbox.nodes import exporters
from sandbox.simulation.clock import DAY, MINUTE
from sandbox.simulation.workloads import ECC_ERROR
from tests.repair.test_kept_closed import UPGRADE, fleet, is_open

NVLINK = "RuntimeError: CUDA error: uncorrectable NVLink error detected during the execution\n"
MISMATCH = "Failed to initialize NVML: Driver/library version mismatch\n"


def two_teams():
    """Each has a job on the node, and the same image on another."""
    world, node = fleet()
    fields = {"gpus": 4, "owner": "Job", "overrides": {"restartPolicy": "Never"}}
    for team in ("default", "research"):
        world.place(world.nodes[1], namespace=team, **fields)
    pods = [world.place(node, namespace=team, **fields) for team in ("default", "research")]
    world.run(6 * MINUTE)
    return world, node, pods


def begin_upgrade(world, node):
    node.cordon()
    node.label(UPGRADE, "wait-for-jobs-required")
    world.run(2 * MINUTE)


def end_upgrade(world, node):
    node.label(UPGRADE, "pod-restart-required")
    for pod in [*node.plugin_pods, *filter(exporters.exporter_of, node.pods)]:
        node.finish(pod)
    world.run(3 * MINUTE)
    node.uncordon()
    node.label(UPGRADE, "upgrade-done")
    world.run(15 * MINUTE)


@pytest.mark.parametrize(
    ("log", "is_a_lemon"), [(ECC_ERROR, True), (NVLINK, True), (MISMATCH, False)], ids=["ECC", "NVLink", "mismatch"]
)
def test_only_an_error_of_hardware_during_an_upgrade_is_held_against_the_node(log, is_a_lemon):
    world, node, pods = two_teams()
    begin_upgrade(world, node)
    for pod in pods:
        node.ends(pod, log)
        world.run(20 * MINUTE)
    end_upgrade(world, node)
    assert world.done() == ["Cordon"] * is_a_lemon


def test_jobs_that_a_proven_fault_killed_during_an_upgrade_make_no_lemon():
    world, node, pods = two_teams()
    begin_upgrade(world, node)
    node.breaks("double bit error")
    for pod in pods:
        node.ends(pod, ECC_ERROR)
    world.run(4 * MINUTE)
    assert "double-bit" in node.message
    node.recovers()  # The GPU is reset as the driver is loaded anew.
    end_upgrade(world, node)
    assert is_open(node)


@pytest.mark.parametrize("fault", [None, "double bit error"])
def test_jobs_that_die_while_another_repairer_has_the_node_count_unless_a_proven_fault_killed_them(fault):
    world, node, pods = two_teams()
    node.label("dgxc.nvidia.com/nvsentinel-state", "draining")
    world.run(2 * MINUTE)
    if fault:
        node.breaks(fault)
    for pod in pods:
        node.ends(pod, ECC_ERROR)
    world.run(MINUTE)
    for pod in pods:
        node.finish(pod)
    world.run(4 * MINUTE)
    node.recovers()  # It resets the GPU, with no boot.
    world.run(3 * MINUTE)
    node.label("dgxc.nvidia.com/nvsentinel-state", None)
    world.run(15 * MINUTE)
    assert (node.reason, is_open(node)) == (("AllAdvertised", True) if fault else ("WorkloadsFailing", False))


def test_an_idle_week_on_hold_clears_no_lemon():
    world, node, pods = two_teams()
    hold = world.ask(node, "Hold")
    for pod in pods:
        node.ends(pod, ECC_ERROR)
        world.run(10 * MINUTE)
    world.later(8 * DAY)
    hold.cancel()
    world.run(10 * MINUTE)
    assert (node.reason, is_open(node)) == ("WorkloadsFailing", False)


@pytest.mark.parametrize("closed_by", ["an upgrade", "a hold"])
@pytest.mark.parametrize("hot_nodes", [1, 3], ids=["a dead fan", "a hot room"])
def test_a_slowdown_is_held_against_it_unless_like_nodes_have_it_too(closed_by, hot_nodes):
    world, node = fleet()
    jobs = {each: world.place(each, gpus=8) for each in world.nodes[:hot_nodes]}
    hold = world.ask(node, "Hold") if closed_by == "a hold" else begin_upgrade(world, node)
    for each in jobs:
        each.breaks("overheating")
    world.run(15 * MINUTE)
    for each, job in jobs.items():
        each.finish(job)
        each.recovers()
        world.run(2 * MINUTE)
    hold.cancel() if hold else end_upgrade(world, node)
    world.run(10 * MINUTE)
    assert is_open(node) == (hot_nodes > 1)
