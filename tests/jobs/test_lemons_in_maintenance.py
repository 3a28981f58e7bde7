"""With the shipped defaults: jobs that die on a node which waits for them to end, under an upgrade or a hold."""

import pytest

from sandbox.nodes import exporters
from sandbox.simulation.clock import DAY, MINUTE
from sandbox.simulation.workloads import ECC_ERROR
from tests.repair.test_kept_closed import UPGRADE, fleet, is_open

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


@pytest.mark.parametrize(("log", "is_a_lemon"), [(ECC_ERROR, True), (MISMATCH, False)], ids=["damage", "mismatch"])
def test_only_damage_during_an_upgrade_is_held_against_the_node(log, is_a_lemon):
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
