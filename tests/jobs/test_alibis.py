"""With the shipped defaults: which failure of a workload clears a node, and which accuses it."""

import pytest

from sandbox.simulation.clock import DAY, HOUR, MINUTE
from sandbox.simulation.workloads import ECC_ERROR, GANG_LABEL, REMOTE_ERROR
from tests.jobs.test_lemons import run
from tests.repair.test_kept_closed import is_open
from tests.repair.test_not_reopened import cloud
from tests.simulation.scenarios import Shipped

TEAMS = ("default", "research")


def kills_both_teams_jobs(world, node):
    for team in TEAMS:
        run(world, {node: ECC_ERROR, world.nodes[-1]: None}, namespace=team)
    world.run(5 * MINUTE)


def test_a_node_stays_cleared_when_the_other_node_on_which_its_jobs_failed_is_scaled_down():
    world = Shipped()
    node, other = world.nodes[:2]
    for team in TEAMS:
        run(world, {node: ECC_ERROR, other: ECC_ERROR, world.nodes[-1]: None}, namespace=team)
    world.run(10 * MINUTE)
    other.remove()
    world.later(HOUR)
    assert world.done() == []


def test_a_lemon_that_waits_for_the_vendor_is_no_alibi_for_the_next():
    world = Shipped(10)
    kills_both_teams_jobs(world, world.nodes[0])
    world.later(5 * DAY)
    kills_both_teams_jobs(world, world.nodes[1])
    assert world.cordoned == [each.name for each in world.nodes[:2]]


def test_a_leader_is_not_blamed_for_its_worker_on_a_node_that_was_closed_an_hour_before():
    world, leader = cloud(10)
    worker, good = world.nodes[1:3]
    pods = []
    for team in TEAMS:
        fields = {"gpus": 4, "namespace": team, "owner": "Job", "overrides": {"restartPolicy": "Never"}}
        world.place(good, **fields)
        pods += [(each, world.place(each, labels={GANG_LABEL: team}, **fields)) for each in (worker, leader)]
    worker.breaks("remap failed")
    world.run(3 * MINUTE)
    world.later(HOUR)
    for each, pod in pods:
        each.ends(pod, ECC_ERROR)
        world.run(3)
    world.run(20 * MINUTE)
    assert world.cordoned == [worker.name]


def crashes(world, node, pod, log):
    """The container exits, and the kubelet starts it again in the same pod."""
    running = node.kubelet.pods[pod["metadata"]["uid"]]
    with node.kubelet.acting():
        running.log = running.previous_log = log
        running._state = running._terminated("Error", 1)
    node.kubelet.sync_now()
    world.run(2)
    with node.kubelet.acting():
        running._wait("CrashLoopBackOff", "back-off 20s restarting failed container")
        running._recorded.discard("BackOff")
        running._warn("BackOff", f"Back-off restarting failed container main in pod {running.name}")
    node.kubelet.sync_now()
    world.run(20)
    with node.kubelet.acting():
        running._restarts += 1
        running._start_at = world.loop.time()
    node.kubelet.sync_now()
    world.run(2 * MINUTE)


@pytest.mark.parametrize("has_crashed_before", [False, True])
def test_a_pods_earlier_crash_hides_no_ecc_error(has_crashed_before):
    world = Shipped()
    node, good = world.nodes[:2]
    pods = []
    for team in TEAMS:
        fields = {"gpus": 4, "namespace": team, "owner": "Job", "overrides": {"restartPolicy": "OnFailure"}}
        world.place(good, **fields)
        pods.append(world.place(node, **fields))
    world.run(12 * MINUTE)
    if has_crashed_before:
        crashes(world, node, pods[0], REMOTE_ERROR)
    world.later(2 * DAY)
    for pod in pods:
        crashes(world, node, pod, ECC_ERROR)
    world.run(5 * MINUTE)
    assert not is_open(node)
