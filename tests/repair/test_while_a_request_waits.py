"""A requested reboot can wait days for a window or a job. The node's other faults do not wait with it."""

import pytest

from sandbox.simulation.clock import DAY, MINUTE
from tests.repair.test_dark_after_a_failed_step import fleet
from tests.repair.test_kept_closed import UPGRADE, is_open

ON_SUNDAYS = {"windows": [{"schedule": "0 2 * * sun", "duration": "4h"}]}


@pytest.mark.parametrize("step", ["Reboot", "Recycle"])
def test_a_plugin_is_restarted_and_the_node_takes_jobs_until_its_window(step):
    world, node = fleet(remediation=ON_SUNDAYS)
    request = world.ask(node, step)
    world.run(MINUTE)
    node.breaks("dark", "restart")
    world.run(10 * MINUTE)
    assert (node.works, is_open(node), request.phase) == (True, True, "Waiting")


def test_a_plugin_is_restarted_beside_a_job_and_the_reboot_follows_the_job():
    world, node = fleet()
    job, request = world.place(node, gpus=2), world.ask(node, "Reboot")
    world.run(MINUTE)
    node.breaks("dark", "restart")
    world.run(10 * MINUTE)
    assert (node.works, world.done()) == (True, ["Cordon", "RestartPlugin"])
    node.finish(job)
    world.run(10 * MINUTE)
    assert (request.phase, is_open(node)) == ("Succeeded", True)


def test_a_restart_that_does_not_help_is_made_once():
    world, node = fleet(remediation=ON_SUNDAYS)
    world.ask(node, "Reboot")
    node.breaks("dark")
    world.run(30 * MINUTE)
    assert (sorted(world.done()), is_open(node)) == (["Cordon", "RestartPlugin"], False)


def test_a_broken_node_that_stays_open_says_why():
    world, node = fleet(remediation=ON_SUNDAYS)
    world.ask(node, "Reboot")
    world.machines[1].breaks("lost")
    world.run(8 * MINUTE)
    node.breaks("double bit error")
    world.run(5 * MINUTE)
    assert is_open(node) and "TooManyUnhealthy" in node.message


@pytest.mark.parametrize(("remediation", "cordons"), [({}, 1), (ON_SUNDAYS, 0)])
def test_a_kubelets_restart_brings_no_nodes_turn_forward(remediation, cordons):
    world, _ = fleet(remediation=remediation)
    for node in world.machines:
        world.place(node, gpus=2)
        world.ask(node, "Reboot", batch="kernel")
    world.run(2 * MINUTE)
    for node in world.machines:
        node.restart_kubelet(20)
        world.run(2 * MINUTE)
    assert world.done() == ["Cordon"] * cordons


@pytest.mark.parametrize(("before", "is_reopened"), [(1, True), (2, False)])
def test_damage_still_counts_against_the_machine(before, is_reopened):
    world, node = fleet(remediation={"steps": ["Cordon", "Reboot"]})
    node.kubelet.xid_code = 79
    for _ in range(before):
        node.breaks("xid", "reboot")
        world.run(8 * MINUTE)
        world.later(2 * DAY)
    job, request = world.place(node, gpus=2), world.ask(node, "Reboot")
    world.run(MINUTE)
    node.breaks("xid", "reboot")
    world.run(3 * MINUTE)
    node.finish(job)
    world.run(8 * MINUTE)
    assert (request.phase, is_open(node)) == ("Succeeded", is_reopened)


@pytest.mark.parametrize("step", ["SelfTest", "Recycle"])
def test_a_hung_job_is_evicted_whatever_request_waits_for_it(step):
    world, node = fleet()
    world.place(node, gpus=8)
    earlier = world.ask(node, step)
    world.run(MINUTE)
    later = world.ask(node, "Reboot", evictAfter="2m")
    world.run(10 * MINUTE)
    assert (earlier.phase, later.phase) == ("Cancelled", "Succeeded")


def test_a_node_that_is_not_ready_for_some_minutes_waits_for_its_turn():
    world, _ = fleet()
    for node in world.machines:
        world.place(node, gpus=2)
        world.ask(node, "Reboot", batch="kernel")
    world.run(2 * MINUTE)
    for is_ready in (False, True):
        for node in world.machines[2:]:
            node.set_ready(is_ready)
        world.run(3 * MINUTE)
    assert world.done() == ["Cordon"]


@pytest.mark.parametrize(
    "label", [(UPGRADE, "wait-for-jobs-required"), ("dgxc.nvidia.com/nvsentinel-state", "quarantined")]
)
def test_a_cancelled_request_leaves_its_cordon_while_another_tool_is_at_work(label):
    world, node = fleet()
    world.place(node, gpus=2)
    request = world.ask(node, "Reboot")
    world.run(MINUTE)
    node.label(*label)
    world.run(MINUTE)
    request.cancel()
    world.run(3 * MINUTE)
    assert not is_open(node)
    node.label(label[0], None)
    world.run(3 * MINUTE)
    assert is_open(node)


@pytest.mark.parametrize("fault", ["dark", "xid"])
def test_the_requested_reboot_makes_no_strike_of_a_fault_that_a_restart_cures(fault):
    world, node = fleet(remediation={"steps": ["RestartPlugin", "Cordon", "Reboot", "Recycle"]})
    for _ in range(2):
        job = world.place(node, gpus=2)
        world.ask(node, "Reboot")
        world.run(MINUTE)
        node.breaks(fault, "restart")
        world.run(6 * MINUTE)
        node.finish(job)
        world.run(6 * MINUTE)
        world.later(2 * DAY)
    node.kubelet.xid_code = 79
    node.breaks("xid", "reboot")
    world.run(8 * MINUTE)
    assert "Recycle" not in world.done() and is_open(node)


def test_a_node_that_a_restart_has_cured_keeps_no_broken_one_open():
    world, node = fleet(health={"selfTest": {"when": ["AfterRepair"]}})
    world.place(node, gpus=2)
    world.ask(node, "Reboot")
    world.run(MINUTE)
    node.breaks("dark", "restart")
    world.run(8 * MINUTE)
    world.machines[1].breaks("double bit error")
    world.run(3 * MINUTE)
    assert not is_open(world.machines[1])


@pytest.mark.parametrize("fault", ["lost", "port down"])
@pytest.mark.parametrize("meanwhile", ["hold", "pause"])
def test_a_reboot_by_hand_that_cancels_the_request_reopens_no_broken_node(meanwhile, fault):
    world, node = fleet()
    job, request = world.place(node, gpus=2), world.ask(node, "Reboot", batch="kernel")
    world.run(2 * MINUTE)
    hold = world.ask(node, "Hold") if meanwhile == "hold" else world.pool.pause("to think")
    node.breaks(fault)
    world.run(6 * MINUTE)
    node.reboot()
    world.run(MINUTE)
    node.finish(job)
    world.run(4 * MINUTE)
    if meanwhile == "hold":
        hold.cancel()
    world.run(15 * MINUTE)
    assert request.phase == "Cancelled" and "Uncordon" not in world.done()


def test_a_cancelled_request_leaves_the_cordon_of_a_node_that_owes_a_test():
    world, node = fleet(health={"selfTest": {"when": ["AfterRepair"]}})
    job = world.place(node, gpus=2)
    node.breaks("lost")
    world.run(5 * MINUTE)
    request = world.ask(node, "Reboot")
    world.run(2 * MINUTE)
    node.recovers()
    world.run(5 * MINUTE)
    request.cancel()
    world.run(5 * MINUTE)
    assert (request.phase, is_open(node)) == ("Cancelled", False)
    node.finish(job)
    world.run(5 * MINUTE)
    assert (world.done()[-2:], is_open(node)) == (["SelfTest", "Uncordon"], True)


def test_an_owed_test_is_started_once_when_the_job_ends():
    world, node = fleet(health={"selfTest": {"when": ["AfterRepair"]}}, remediation=ON_SUNDAYS)
    job = world.place(node, gpus=2)
    world.ask(node, "Reboot")
    world.run(MINUTE)
    node.breaks("dark", "restart")
    world.run(10 * MINUTE)
    node.finish(job)
    world.run(8 * MINUTE)
    assert world.done().count("SelfTest") == 1


@pytest.mark.parametrize("asked", ["Hold", "Reboot", "a roll"])
def test_a_person_who_lifts_their_own_cordon_overrules_nothing(asked):
    world, node = fleet(remediation={} if asked == "Reboot" else ON_SUNDAYS)
    node.cordon()
    node.breaks("port down")
    world.run(5 * MINUTE)
    request = world.ask(node, "Reboot", batch="kernel") if asked == "a roll" else world.ask(node, asked)
    world.run((22 if asked == "Reboot" else 2) * MINUTE)
    if asked == "Hold":
        request.cancel()
        world.run(MINUTE)
    node.uncordon()
    world.run(MINUTE)
    assert node.cordoned_by == "accelpool"
