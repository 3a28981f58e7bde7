"""Accept, hold, pause, and the taint that an uncordon does not lift."""

import pytest

from accelpool.controller import metrics
from sandbox.simulation import workloads
from sandbox.simulation.clock import DAY, HOUR, MINUTE, timestamp
from sandbox.simulation.pool import GRACE, STARTUP_GRACE
from tests.simulation.scenarios import DRAIN, EVERY_STEP, NEW, OLD, REPAIR, SOON, Fleet, Repairs, Shipped

UNSAFE, HOLD = "accelpool.io/unsafe", "accelpool.io/hold"
NO_SCALE_DOWN = "cluster-autoscaler.kubernetes.io/scale-down-disabled"


def settled(**remediation):
    world = Repairs(**remediation)
    world.run(STARTUP_GRACE)
    return world, world.machines[0]


def needs_a_reset(world, node):
    node.kubelet.xid_code = 48
    node.breaks("xid", "restart")
    world.run(SOON)


def test_an_accepted_fault_is_tolerated_through_a_reboot_until_it_gets_worse():
    world, node = settled(steps=["Cordon"])
    node.breaks("lost")
    world.run(2 * GRACE)
    request = world.ask(node, "Accept", by="ann")
    world.run(GRACE + SOON)
    assert (node.reason, node.cordoned_by, request.phase) == ("Accepted", None, "Succeeded")
    assert "DevicesMissing was accepted by ann (unverified) at" in node.message and "NCCL hangs" in node.message
    node.reboot()
    world.visit(3 * DAY)
    assert (node.reason, world.done()) == ("Accepted", ["Cordon", "Uncordon"])
    node.breaks("lost")
    world.run(2 * GRACE)
    assert (node.reason, node.cordoned_by) == ("DevicesMissing", "accelpool")


def test_an_acceptance_ends_with_its_fault_and_a_restored_one_accepts_nothing():
    world, node = settled(steps=["Cordon"])
    node.breaks("lost")
    world.run(2 * GRACE)
    request = world.ask(node, "Accept")
    world.run(2 * GRACE)
    node.recovers()
    world.run(SOON)
    node.breaks("lost")
    request.restore()
    world.run(2 * GRACE)
    assert (node.cordoned_by, request.phase) == ("accelpool", "Cancelled")


def test_accepting_a_repeat_offender_clears_its_strikes():
    world, node = settled(steps=["Cordon", "Reboot"])

    def fails():
        node.breaks("lost", "reboot")
        world.run(STARTUP_GRACE + 5 * MINUTE)
        world.skip(2 * DAY)
        world.run(SOON)

    for _ in range(3):
        fails()
    assert (world.guard(node), world.phase(node)) == ("RepeatOffender", "Parked")
    node.recovers()
    world.ask(node, "Accept")
    world.run(2 * GRACE)
    assert not node.cordoned_by
    world.visit(3 * DAY)
    fails()
    assert (world.done().count("Reboot"), node.cordoned_by) == (3, None)


@pytest.mark.parametrize("ending", ["reboot", "accept"])
def test_only_the_cure_or_an_acceptance_lifts_the_unsafe_taint(ending):
    world, node = settled(steps=["Cordon"])
    needs_a_reset(world, node)
    assert (node.cordoned_by, node.taints) == ("accelpool", {UNSAFE})
    node.uncordon()
    world.visit(DAY)
    assert (node.cordoned_by, node.taints, world.phase(node)) == (None, {UNSAFE}, "Overridden")
    node.reboot() if ending == "reboot" else world.ask(node, "Accept")
    world.run(3 * MINUTE)
    assert (node.cordoned_by, node.taints) == (None, set())


def test_a_fault_that_is_not_unsafe_gets_no_taint_and_its_uncordon_is_not_fought():
    world, node = settled(steps=["Cordon"])
    node.breaks("lost")
    world.run(2 * GRACE)
    node.uncordon()
    world.visit(DAY)
    assert (node.cordoned_by, node.taints, node.reason) == (None, set(), "DevicesMissing")


def test_a_device_that_comes_back_after_an_uncordon_is_a_new_fault_when_it_goes_again():
    world = Repairs(steps=["Cordon"])
    node = world.machines[0]
    world.run(STARTUP_GRACE)
    for _ in range(2):
        node.breaks("lost")
    world.run(3 * GRACE)
    node.uncordon()
    world.run(GRACE)
    with node.kubelet.acting():
        node.hardware.faults.pop()
    world.run(2 * GRACE)
    assert (world.done(), node.message.startswith("7 of 8")) == (["Cordon"], True)
    node.breaks("lost")
    world.run(3 * GRACE)
    assert world.done() == ["Cordon", "Cordon"]


def test_an_uncordon_before_a_rebooted_node_has_shown_anything_overrides_no_fault():
    world, node = settled(steps=["Cordon"])
    node.breaks("dark")
    world.run(2 * GRACE)
    node.reboot()
    world.run_until(lambda: node.reason == "Starting")
    node.uncordon()
    world.run(10 * GRACE)
    assert world.done() == ["Cordon", "Cordon"]


def test_the_taint_locks_out_no_plugin_that_does_not_tolerate_it():
    world = Repairs(healthy=0, steps=["Cordon"])
    strict = workloads.device_plugin("plugin", node_selector={"needs-plugin": "true"})
    strict["spec"]["template"]["spec"]["tolerations"] = [
        {"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}
    ]
    world.api.apply(strict)
    node, *_ = [world.add() for _ in range(5)]
    world.run(STARTUP_GRACE)
    needs_a_reset(world, node)
    assert node.taints == {UNSAFE}
    world.api.delete("Pod", node.plugin_pods[0]["metadata"]["name"], "kube-system")
    world.run(MINUTE)
    assert (len(node.plugin_pods), node.taints, node.cordoned_by) == (1, {UNSAFE}, "accelpool")


def test_a_failed_self_test_stands_while_the_test_cannot_run():
    world = Shipped(health={"selfTest": {"when": ["Join"]}})
    node = world.add(age=0, fault="bad memory")
    world.run(15 * MINUTE)
    world.pool.edit(health={"selfTest": {"image": "registry.example/test:crash", "command": ["test"]}})
    world.run(15 * MINUTE)
    assert (node.reason, node.cordoned_by, node.taints) == ("SelfTestFailed", "accelpool", {UNSAFE})


def test_a_hold_outlasts_a_reboot_an_uncordon_and_its_record_and_raises_no_alert():
    world = Shipped(remediation={"steps": EVERY_STEP})
    node = world.nodes[0]
    hold = world.ask(node, "Hold")
    world.run(SOON)
    node.breaks("lost")
    for happens in (node.reboot, node.uncordon, lambda: node.annotate(REPAIR, None)):
        happens()
        world.later(HOUR)
        assert (node.cordoned_by, node.taints, hold.phase) == ("accelpool", {HOLD}, "Running")
    assert (set(world.done()), world.alerting(node), node.annotations[NO_SCALE_DOWN]) == ({"Cordon"}, False, "true")
    assert world.pool.condition("Degraded")["status"] == "False"
    hold.cancel()
    world.run(3 * MINUTE)
    assert (hold.phase, node.taints, world.done()[-1]) == ("Succeeded", set(), "RestartPlugin")


def test_a_held_node_gets_the_step_that_is_asked_for_and_stays_held():
    world, node = settled()
    hold = world.ask(node, "Hold")
    reboot = world.ask(node, "Reboot")
    world.run(5 * MINUTE)
    assert (reboot.phase, world.phase(node), world.done()) == ("Succeeded", "Held", ["Cordon", "Reboot"])
    hold.cancel()
    world.run(GRACE + SOON)
    assert (node.cordoned_by, NO_SCALE_DOWN in node.annotations) == (None, False)
    hold.restore()
    world.run(SOON)
    assert (hold.phase, node.cordoned_by) == ("Cancelled", None)


def test_an_overdue_hold_alerts_and_opens_nothing_and_neither_does_deleting_the_pool():
    world, node = settled()
    hold = world.ask(node, "Hold", until=timestamp(world.now + HOUR))

    def overdue():
        return [labels[2] for labels, _ in metrics._holds(world.operator.engine)]

    world.run(SOON)
    assert overdue() == ["false"]
    world.visit(DAY)
    assert (overdue(), node.cordoned_by) == (["true"], "accelpool")
    world.pool.delete()
    world.run(MINUTE)
    assert node.cordoned_by
    hold.cancel()
    world.run(SOON)
    assert (node.cordoned_by, node.taints) == (None, set())


def test_a_paused_pool_starts_no_repair_and_no_request_until_it_is_resumed():
    world, node = settled(maxUnhealthy=2)
    world.pool.pause("a change freeze")
    needs_a_reset(world, node)
    request = world.ask(world.machines[1], "Reboot")
    world.visit(HOUR)
    assert (world.done(), node.taints, request.status["message"]) == ([], set(), "It waits, as the pool is paused.")
    assert "a change freeze" in world.pool.condition("Paused")["message"] and "Paused: would cordon" in node.message
    world.pool.pause(None)
    world.run(DRAIN + 5 * MINUTE)
    assert world.done().count("Reboot") == 2


def test_a_paused_pool_still_reopens_a_node_that_recovers():
    world, node = settled(steps=["Cordon"])
    node.breaks("lost")
    world.run(5 * MINUTE)
    world.pool.pause("a change freeze")
    node.recovers()
    world.run(5 * MINUTE)
    assert world.done() == ["Cordon", "Uncordon"]


def test_a_paused_pool_replaces_no_plugin_and_still_serves_new_nodes():
    fleet = Fleet(2)
    fleet.pool.pause("a change freeze")
    fleet.pool.edit(plugin={"image": NEW})
    fleet.add()
    fleet.run(5 * MINUTE)
    assert (fleet.state, fleet.running()) == ("Paused", [OLD] * 3)
    fleet.pool.pause(None)
    fleet.finish()
    assert fleet.running() == [NEW] * 3


@pytest.mark.parametrize("fault", ["no driver", "driver mismatch", "dark"])
def test_a_node_that_is_accepted_with_no_device_stays_accepted_and_is_not_written_to(fault):
    world = Repairs(steps=["Cordon"])
    node = world.machines[0]
    node.breaks(fault)
    world.run(3 * GRACE)
    world.ask(node, "Accept")
    world.run(3 * GRACE)
    version = node.node["metadata"]["resourceVersion"]
    world.run(3 * GRACE)
    assert (node.reason, node.cordoned_by, node.node["metadata"]["resourceVersion"]) == ("Accepted", None, version)
    world.skip(MINUTE)
    world.run(3 * GRACE)
    assert (node.reason, world.done()) == ("Accepted", ["Cordon", "Uncordon"])
