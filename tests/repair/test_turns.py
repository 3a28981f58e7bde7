"""Planned work takes its turn."""

from datetime import UTC, datetime

import pytest

from sandbox.simulation.clock import HOUR, MINUTE
from sandbox.simulation.pool import DEADLINE, DRAIN_TIMEOUT, GRACE, STARTUP_GRACE
from tests.simulation.scenarios import DRAIN, SOON, Repairs


def pool_of(size, **remediation):
    world = Repairs(healthy=size, **remediation)
    world.run(STARTUP_GRACE)
    return world


def rebooted(world):
    return [effect.machine for effect in world.effects if effect.what == "Reboot"]


def told(world, pod):
    events = world.server.store.all("Event")
    return [each["message"] for each in events if each["involvedObject"]["name"] == pod["metadata"]["name"]]


def test_idle_nodes_go_first_and_no_more_are_cordoned_than_max_unhealthy():
    world = pool_of(10)
    busy, idle = world.machines[:5], world.machines[5:]
    jobs = [world.place(node, gpus=8) for node in busy]
    most = []
    world.server.store.watchers["Node"].append(lambda _: most.append(sum(bool(n.cordoned_by) for n in world.machines)))
    requests = [world.ask(node, "Reboot") for node in world.machines]
    world.run(12 * MINUTE)
    assert (rebooted(world), [bool(node.cordoned_by) for node in busy].count(True)) == (idle, 2)
    for node, job in zip(busy, jobs, strict=True):
        node.finish(job)
    world.run(12 * MINUTE)
    assert ({request.phase for request in requests}, max(most)) == ({"Succeeded"}, 2)


def test_a_broken_node_gets_the_next_slot_before_any_planned_work():
    world = pool_of(10, steps=["Cordon", "Reboot"])
    *planned, broken = world.machines
    for node in planned:
        world.ask(node, "Reboot")
    world.run_until(lambda: rebooted(world))
    broken.breaks("lost", "reboot")
    world.run(4 * MINUTE)
    assert rebooted(world)[1] is broken


def test_planned_recycles_leave_some_of_the_days_limit_to_broken_nodes():
    world = pool_of(8, steps=["Recycle"], maxRecyclesPerDay=4)
    *planned, broken = world.machines
    for node in planned[:5]:
        world.ask(node, "Recycle")
    world.run(15 * MINUTE)
    assert (world.done().count("Recycle"), world.guards(), any(n.cordoned_by for n in world.machines)) == (
        3,
        ["DailyLimit"] * 2,
        False,
    )
    broken.breaks("lost")
    world.run(GRACE + DRAIN)
    assert broken.terminating


def test_a_node_is_cordoned_shortly_before_its_window_and_given_back_if_that_closes():
    world = pool_of(5)
    node, opens = world.machines[0], world.now + 20 * MINUTE
    start = datetime.fromtimestamp(opens, UTC)
    world.pool.edit(remediation={"windows": [{"schedule": f"{start.minute} {start.hour} * * *", "duration": "5m"}]})
    world.place(node, gpus=8)
    request = world.ask(node, "Reboot")
    world.run(opens - DRAIN_TIMEOUT - 2 * MINUTE - world.now)
    assert not node.cordoned_by
    world.run(3 * MINUTE)
    assert node.cordoned_by
    world.run(10 * MINUTE)
    assert (world.done(), request.phase) == (["Cordon", "Uncordon"], "Waiting")


def test_a_node_that_recovers_takes_jobs_until_the_window_of_its_request():
    world = pool_of(5)
    node, start = world.machines[0], datetime.fromtimestamp(world.now + 600 * MINUTE, UTC)
    window = {"schedule": f"{start.minute} {start.hour} * * *", "duration": "5m"}
    world.pool.edit(remediation={"steps": ["Cordon"], "windows": [window]})
    node.breaks("lost")
    world.run(3 * MINUTE)
    request = world.ask(node, "Reboot")
    world.run(3 * MINUTE)
    assert node.cordoned_by
    node.recovers()
    world.run(10 * MINUTE)
    assert (world.done(), request.phase) == (["Cordon", "Uncordon"], "Waiting")


def test_a_broken_node_that_a_request_has_closed_stays_closed_while_its_plugin_restarts():
    world = pool_of(5)
    node, start = world.machines[0], datetime.fromtimestamp(world.now + 600 * MINUTE, UTC)
    window = {"schedule": f"{start.minute} {start.hour} * * *", "duration": "5m"}
    world.pool.edit(remediation={"steps": ["Cordon"], "windows": [window]})
    world.run(MINUTE)
    node.breaks("lost")
    world.ask(node, "Reboot")
    world.run(3 * MINUTE)
    world.api.delete("Pod", node.plugin_pods[0]["metadata"]["name"], node.plugin_pods[0]["metadata"]["namespace"])
    world.run(3 * MINUTE)
    assert world.done() == ["Cordon"]


def test_a_rolling_reboot_stops_when_a_node_does_not_come_back():
    world = pool_of(2, maxUnhealthy="100%")
    lost, *rest = [world.add(survives_reboot=index > 0) for index in range(3)]
    world.run(SOON)
    requests = [world.ask(node, "Reboot", batch="kernel") for node in world.machines]
    world.run(10 * MINUTE + DEADLINE)
    lost.remove()
    world.visit(HOUR)
    assert [request.phase for request in requests] == ["Succeeded"] * 2 + ["Failed"] + ["Cancelled"] * 2
    assert f"failed on {lost.name}" in requests[-1].status["message"] and not any(map(world.done, rest))


@pytest.mark.parametrize(("gets_worse", "others"), [(False, "Succeeded"), (True, "Cancelled")])
def test_a_node_that_was_broken_before_stops_a_roll_only_if_it_comes_back_worse(gets_worse, others):
    world = pool_of(3, steps=["Cordon"], maxUnhealthy="100%")
    broken = world.machines[0]
    broken.breaks("lost")
    world.run(10 * MINUTE)
    requests = [world.ask(node, "Reboot", batch="kernel") for node in world.machines]
    world.run_until(lambda: "Reboot" in world.done(broken))
    if gets_worse:
        broken.breaks("no driver")
    world.run(10 * MINUTE + DEADLINE)
    assert [request.phase for request in requests] == ["Failed", others, others]
    assert ("the same fault as before" in requests[0].status["message"]) != gets_worse


def test_a_hold_frees_the_slot_of_a_machine_that_has_not_come_back():
    world = pool_of(3, maxUnhealthy="100%")
    dead = world.add(survives_reboot=False)
    world.run(SOON)
    world.ask(dead, "Reboot")
    world.run(10 * MINUTE + DEADLINE)
    request = world.ask(world.machines[0], "Reboot")
    world.visit(HOUR)
    assert (request.phase, "A hold frees the slot" in dead.message) == ("Waiting", True)
    world.ask(dead, "Hold")
    world.run(10 * MINUTE)
    assert (request.phase, bool(dead.cordoned_by), "uncordon" in dead.message) == ("Succeeded", True, False)


def test_it_also_stops_when_the_node_is_deleted_in_mid_reboot():
    world = pool_of(3)
    requests = [world.ask(node, "Reboot", batch="kernel") for node in world.machines]
    world.run_until(lambda: rebooted(world))
    world.run(SOON)
    rebooted(world)[0].remove()
    world.run(5 * MINUTE)
    assert sorted(request.phase for request in requests) == ["Cancelled", "Cancelled", "Failed"]


def test_a_rolling_restart_takes_one_plugin_at_a_time():
    world = Repairs(healthy=0)
    world.pool.edit(plugin={"mode": "Managed"})
    world.api.delete("DaemonSet", "plugin", "kube-system")
    nodes = [world.add() for _ in range(4)]
    world.run(STARTUP_GRACE)
    most = []
    world.server.store.watchers["Node"].append(
        lambda _: most.append([world.phase(n) for n in nodes].count("Restarting"))
    )
    requests = [world.ask(node, "RestartPlugin", batch="all") for node in nodes]
    world.run(3 * MINUTE)
    assert ({request.phase for request in requests}, max(most)) == ({"Succeeded"}, 1)


def test_evict_after_tells_the_owner_first_and_is_for_that_request_alone():
    world = pool_of(5, maxUnhealthy=2)
    hung, other = world.machines[:2]
    job, _ = world.place(hung, gpus=8), world.place(other, gpus=8)
    world.ask(hung, "Reboot", evictAfter="10m")
    world.ask(other, "Reboot")
    world.run(9 * MINUTE)
    (message,) = told(world, job)
    assert "may be evicted from 2027" in message and world.done(hung) == ["Cordon"] and not world.guard(hung)
    world.run(5 * MINUTE)
    assert (world.done(hung), world.done(other)) == (["Cordon", "Evict", "Reboot", "Uncordon"], ["Cordon"])


def test_evict_after_respects_a_disruption_budget():
    world = pool_of(5)
    node = world.machines[0]
    world.place(node, gpus=8, budgeted=True)
    world.ask(node, "Reboot", evictAfter="1m")
    world.run(10 * MINUTE)
    assert (world.done(), world.guard(node)) == (["Cordon"], "DrainBlocked")


def test_an_owner_is_told_again_when_the_fate_of_the_pod_changes():
    world = pool_of(5, steps=["Cordon"])
    node = world.machines[0]
    job = world.place(node, gpus=4)
    node.breaks("lost")
    world.run(2 * GRACE)
    world.ask(node, "Reboot", evictAfter="1m")
    world.run(GRACE)
    first, second = told(world, job)
    assert "No reboot or eviction is planned. If that changes" in first and "may be evicted from" in second


@pytest.mark.parametrize("why_not", ["no provider", "someone else's cordon"])
def test_an_owner_is_not_warned_of_an_eviction_that_cannot_come(why_not):
    world = pool_of(4, steps=["Cordon", "Reboot"], drain={"policy": "Evict"})
    node = world.add(home="rack" if why_not == "no provider" else "group")
    world.run(GRACE)
    job = world.place(node, gpus=1)
    if why_not != "no provider":
        node.cordon()
    node.breaks("lost")
    world.run(10 * MINUTE)
    assert told(world, job) and all("No reboot or eviction is planned" in each for each in told(world, job))


def test_a_request_that_may_evict_a_hung_job_takes_the_place_of_one_that_waits_for_it():
    world = pool_of(5)
    node = world.machines[0]
    world.place(node, gpus=8)
    patient = world.ask(node, "Reboot")
    world.run(2 * MINUTE)
    pressing = world.ask(node, "Reboot", evictAfter="60s")
    world.run(50)
    assert world.done() == ["Cordon"]
    world.run(5 * MINUTE)
    assert (patient.phase, pressing.phase) == ("Cancelled", "Succeeded")
    assert world.done() == ["Cordon", "Evict", "Reboot", "Uncordon"]


def test_a_rolling_recycle_stops_when_a_machine_is_slow_to_go():
    world = pool_of(0, maxUnhealthy="100%")
    nodes = [world.add() for _ in range(4)]
    nodes[0].takes = 2 * DEADLINE
    world.run(STARTUP_GRACE + GRACE)
    requests = [world.ask(node, "Recycle", batch="image") for node in nodes]
    world.run(MINUTE)
    world.ask(nodes[0], "Reboot")
    world.run_until(lambda: requests[0].phase == "Failed", within=2 * DEADLINE)
    world.run(SOON)
    assert [request.phase for request in requests[1:]] == ["Cancelled"] * 3
