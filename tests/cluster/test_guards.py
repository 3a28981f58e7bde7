"""A bad image, a typo or a fleet-wide fault must not burn through the fleet."""

from sandbox.cluster import Cluster
from sandbox.harness.pools import Pool
from sandbox.harness.waiting import stays, wait_for, wait_until_equal
from sandbox.nodes.machine import Machine
from tests.cluster.repairs import (
    P5,
    PATIENCE,
    accelpool,
    built_in,
    events,
    ledger,
    repairing,
    settled,
    told,
    undisturbed,
    unlike,
)

HELD = "Recycle is held back (ReplacementsFailing)"


def test_a_bad_image_spends_two_instances_across_restarts_and_a_new_pool_until_resumed(cluster: Cluster) -> None:
    nodes = cluster.start_karpenter().node_pool("gpu", "g5.xlarge", 1, **built_in())
    settled(*nodes.machines)
    nodes.options["fault"] = Machine.lose_host_plugin
    nodes.launch()
    policy = {"steps": ["Cordon", "Recycle"], "maxFailedReplacements": 2}
    operator = cluster.start_operator(identity="only")
    pool = repairing(cluster, **policy)

    def holds_after(spent: int) -> None:
        wait_for(lambda: len(nodes.launched) >= spent + 2, timeout=PATIENCE)
        told(nodes.launched[spent + 1], HELD)
        stays(lambda: len(nodes.terminated) == spent and len(cluster.audit.writes("nodeclaims")) == spent, 2)

    wait_for(lambda: nodes.terminated, timeout=PATIENCE)
    operator.kill()
    operator = cluster.start_operator(identity="only")
    holds_after(2)
    assert "accelpool resume gpu" in pool.wait_condition("RemediationBlocked", "True", "ReplacementsFailing")

    pool.delete()
    wait_for(lambda: not nodes.launched[-1].cordoned and not nodes.launched[-1].condition())
    operator.kill()
    pool = repairing(cluster, **policy)
    cluster.start_operator(identity="only")
    holds_after(2)

    accelpool(cluster, "resume", "gpu")
    holds_after(4)
    assert nodes.launched[0] in nodes.machines


def test_a_wrong_expected_count_on_a_pool_of_ten_reboots_and_recycles_nothing(cluster: Cluster) -> None:
    """The catalog can contradict the count for one of these types. For the other, only the guard stands."""
    aws, karpenter = cluster.start_aws(), cluster.start_karpenter()
    types = {"listed": P5, "unlisted": "p99.48xlarge"}
    fleets = [karpenter.node_pool(name, kind, 10, devices=8, **built_in(name)) for name, kind in types.items()]
    machines = [machine for fleet in fleets for machine in fleet.machines]
    settled(*machines)
    operator = cluster.start_operator()
    for name in types:
        Pool(
            cluster.api,
            name,
            nodeSelector={"matchLabels": {"team": name}},
            expected={"devices": 16},
            remediation={"steps": ["RestartPlugin", "Cordon", "Reboot", "Recycle"]},
        )

    def held() -> float:
        return operator.metric("accelpool_blocked_nodes", guard="TooManyUnhealthy")

    wait_until_equal(held, 20, timeout=PATIENCE)
    stays(lambda: not aws.calls and not cluster.audit.writes("nodeclaims"), 3)
    assert not any(machine.cordoned for machine in machines)


def test_of_eight_busy_nodes_that_fall_short_no_more_than_max_unhealthy_are_cordoned(cluster: Cluster) -> None:
    karpenter = cluster.start_karpenter()
    fleets = [karpenter.node_pool(name, P5, 10, **built_in(name)) for name in ("together", "in-turn")]
    together, in_turn = (fleet.machines[:8] for fleet in fleets)
    settled(*fleets[0].machines, *fleets[1].machines)
    jobs = [cluster.workloads.bare_pod(machine, devices=1) for machine in (*together, *in_turn)]
    for machine in (*together, *in_turn[:2]):
        machine.xid()
    operator = cluster.start_operator()
    for fleet in fleets:
        repairing(cluster, fleet.name, steps=["Cordon", "Recycle"], maxUnhealthy="20%")

    wait_for(lambda: in_turn[0].cordoned and in_turn[1].cordoned, timeout=PATIENCE)
    for machine in in_turn[2:]:
        machine.xid()
    for machine in (*together, *in_turn[2:]):
        told(machine, "(TooManyUnhealthy)")
    assert [machine for machine in (*together, *in_turn) if machine.cordoned] == in_turn[:2]
    assert all(undisturbed(cluster, job) for job in jobs)
    wait_for(lambda: operator.metric("accelpool_blocks_total", pool="together", guard="TooManyUnhealthy") >= 8)


def test_recycles_go_one_at_a_time_until_the_days_limit(cluster: Cluster) -> None:
    karpenter = cluster.start_karpenter()
    nodes = karpenter.node_pool("gpu", P5, 3, fault=Machine.lose_device, **built_in())
    nodes.replace, karpenter.paused = None, True
    unlike(cluster, *nodes.machines)
    operator = cluster.start_operator()
    pool = repairing(cluster, steps=["Recycle"], maxConcurrent=1, maxRecyclesPerDay=2)

    wait_for(lambda: cluster.audit.writes("nodeclaims"), timeout=PATIENCE)
    wait_until_equal(lambda: operator.metric("accelpool_blocked_nodes", guard="ConcurrencyLimit"), 2)
    pool.wait_condition("Remediating", "True", "Recycle")
    stays(lambda: len(cluster.audit.writes("nodeclaims")) == len(ledger(cluster)) == 1, 2)

    karpenter.paused = False
    wait_for(lambda: len(nodes.terminated) == 2, timeout=PATIENCE)
    pool.wait_condition("RemediationBlocked", "True", "DailyLimit")
    (left,) = nodes.machines
    wait_for(lambda: "DailyLimit" in events(cluster, left))
    assert (len(cluster.audit.writes("nodeclaims")), left.cordoned) == (2, True)


def test_a_roll_recycles_no_more_sound_machines_until_their_replacements_have_stayed_sound(cluster: Cluster) -> None:
    nodes = cluster.start_karpenter().node_pool("gpu", "g5.xlarge", 2, **built_in())
    first, second = nodes.machines
    settled(first, second)
    cluster.start_operator()
    pool = repairing(cluster, startup="10m", steps=[], maxFailedReplacements=1, maxUnhealthy="100%")
    pool.wait_healthy(2)

    accelpool(cluster, "repair", first.name, "--step=Recycle", "--reason=a new image")
    wait_for(lambda: len(nodes.launched) == 3 and nodes.launched[2].condition(), timeout=PATIENCE)
    pool.wait_healthy(2)
    accelpool(cluster, "repair", second.name, "--step=Recycle", "--reason=a new image")
    told(second, "waits until a new node of its group has proved sound")
    stays(lambda: not second.cordoned and len(nodes.terminated) == 1, 2)

    pool.edit(health={"startupGrace": "3s"})
    wait_for(lambda: len(nodes.terminated) == 2, timeout=PATIENCE)
