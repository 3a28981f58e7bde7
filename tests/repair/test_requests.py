"""A person asks for a step."""

import pytest

from sandbox.nodes.registration import BOTTLEROCKET_NVIDIA
from sandbox.simulation.clock import DAY, HOUR, MINUTE
from sandbox.simulation.machine import TAKES
from sandbox.simulation.pool import DEADLINE, GRACE
from tests.simulation.scenarios import DO_NOT_REPAIR, DRAIN, IGNORE, REPAIR, SOON, Repairs

TEST = 15


def settled(**remediation):
    world = Repairs(**{"steps": []} | remediation)
    world.run(GRACE + SOON)
    return world, world.machines[0]


def finish(world, request):
    world.run_until(lambda: "endedAt" in request.status, within=20 * MINUTE)
    return request.phase


@pytest.mark.parametrize(
    ("step", "done"),
    [
        ("RestartPlugin", ["RestartPlugin"]),
        ("SelfTest", ["SelfTest"]),
        ("Reboot", ["Cordon", "Evict", "Reboot", "Uncordon"]),
        ("Recycle", ["Cordon", "Evict", "Recycle"]),
    ],
)
def test_a_healthy_node_gets_a_step_that_the_pool_never_takes_and_gets_it_once(step, done):
    world, node = settled()
    world.place(node)
    request = world.ask(node, step)
    assert (finish(world, request), world.done()) == ("Succeeded", done)
    assert request.status["steps"][-1]["step"] == step and request.status["machine"]["providerID"] == node.provider_id
    assert [each["metadata"]["name"] for each in world.repairs] == [request.name]
    for wait in (0, 2 * DAY):
        world.visit(wait or MINUTE)
        request.restore()
        finish(world, request)
    assert world.done() == done
    assert node.removed or REPAIR not in node.annotations


@pytest.mark.parametrize("step", ["RestartPlugin", "Reboot", "Recycle"])
@pytest.mark.sweep
def test_a_restore_and_a_crash_after_any_write_repeat_nothing(step):
    for writes in range(1, 30, 2 if step == "Reboot" else 1):
        world, node = settled(healthy=2)
        world.operator.writes_left = writes
        request = world.ask(node, step)
        world.run_until(lambda world=world, request=request: world.operator.deaths or "endedAt" in request.status)
        request.restore()
        finish(world, request)
        assert (world.done().count(step), node.removed or node.cordoned_by) in ((1, True), (1, None)), writes
        if not world.operator.deaths:
            break
    assert writes > 4


def test_a_job_holds_the_node_and_its_owner_is_told():
    world, node = settled()
    job = world.place(node, "train", gpus=1)
    request = world.ask(node, "Reboot")
    world.run(MINUTE)
    assert (world.done(), request.phase) == (["Cordon"], "Waiting")
    assert "default/train is a running accelerator workload" in request.status["message"]
    [told] = [each["message"] for each in world.api.list("Event") if each["involvedObject"]["kind"] == "Pod"]
    assert "NCCL hangs" in told and "waits until this pod has ended" in told
    node.finish(job)
    assert finish(world, request) == "Succeeded"
    assert [(pod["name"], pod["evicted"]) for pod in request.status["pods"]] == [("default/train", False)]


@pytest.mark.parametrize("how", ["cancel", "delete", "uncordon", "reboot", "opt out"])
@pytest.mark.parametrize("fault", [None, "lost"])
def test_calling_it_off_undoes_our_cordon(how, fault):
    world, node = settled()
    job = world.place(node, gpus=1)
    if fault:
        node.breaks(fault)
    request = world.ask(node, "Recycle")
    world.run(DRAIN)
    actions = {"cancel": request.cancel, "delete": request.delete, "uncordon": node.uncordon, "reboot": node.reboot}
    actions.get(how, lambda: node.label(IGNORE))()
    world.run(TAKES + SOON)
    node.finish(job)
    world.run(2 * MINUTE)
    assert ("Recycle" in world.done(), node.cordoned_by) == (False, None)
    assert request.phase == ("" if how == "delete" else "Cancelled")


def test_a_cancellation_that_the_watch_has_not_shown_still_stops_it():
    world, node = settled()
    request = world.ask(node, "Recycle")

    def cancel_at_the_claim(call):
        if call.method == "POST" and call.path.endswith("/configmaps"):
            request.cancel()

    world.operator.intercept = cancel_at_the_claim
    assert (finish(world, request), world.done()) == ("Cancelled", ["Cordon", "Uncordon"])


@pytest.mark.parametrize(
    ("hold", "says"),
    [
        ("dryRun", "dryRun"),
        ("label", DO_NOT_REPAIR),
        ("maxConcurrent", "ConcurrencyLimit"),
        ("maxRecyclesPerDay", "DailyLimit"),
    ],
)
def test_it_says_what_it_waits_for_and_goes_on_when_that_ends(hold, says):
    world, node = settled()

    def set_hold(on):
        if hold == "label":
            node.label(DO_NOT_REPAIR, "true" if on else None)
        else:
            world.pool.edit(**{"dryRun": on} if hold == "dryRun" else {"remediation": {hold: int(not on)}})

    set_hold(True)
    request = world.ask(node, "Recycle")
    world.visit(HOUR)
    assert (request.phase, says in request.status["message"], "Recycle" in world.done()) == ("Waiting", True, False)
    set_hold(False)
    assert finish(world, request) == "Succeeded"


def test_requests_for_a_whole_pool_take_it_out_of_service_a_few_nodes_at_a_time():
    world, _ = settled(healthy=6, maxUnhealthy=2)
    jobs = [world.place(node, gpus=1) for node in world.machines]
    requests = [world.ask(node, "Reboot") for node in world.machines]
    world.run(MINUTE)
    assert world.done() == ["Cordon"] * 2
    for node, job in zip(world.machines, jobs, strict=True):
        node.finish(job)
    down = []
    world.on_effect.append(lambda _: down.append(sum(node.rebooting for node in world.machines)))
    assert {finish(world, request) for request in requests} == {"Succeeded"}
    assert world.done().count("Reboot") == 6
    assert not any(down), "a node was still down when the next step was made"


def test_a_requested_reboot_does_not_make_a_later_fault_dearer():
    world, node = settled(steps=["RestartPlugin", "Reboot", "Recycle"])
    for _ in range(2):
        assert finish(world, world.ask(node, "Reboot")) == "Succeeded"
    world.effects.clear()
    node.breaks("xid", "restart")
    world.run(5 * MINUTE)
    assert world.done() == ["RestartPlugin"]


def test_what_cannot_be_done_fails_at_once_and_leaves_no_cordon():
    world, _ = settled()
    bare = world.add(home="rack", os_image=BOTTLEROCKET_NVIDIA)
    stray = world.add(instance_type="m5.large", os_image=BOTTLEROCKET_NVIDIA)
    world.pool.edit(
        nodeSelector={
            "matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "NotIn", "values": [stray.name]}]
        }
    )
    world.run(GRACE + SOON)
    requests = [world.ask(bare, "Reboot"), world.ask(bare, "RestartPlugin"), world.ask(stray, "Reboot")]
    world.run(DRAIN)
    assert [(each.phase, each.status["message"][:22]) for each in requests] == [
        ("Failed", "It cannot be made, as "),
        ("Failed", "The node has no single"),
        ("Failed", "The node is in no pool"),
    ]
    assert world.done() == []


def test_a_reboot_that_the_node_does_not_survive_fails_and_leads_to_nothing_dearer():
    world, _ = settled(steps=["Recycle"])
    node = world.add(survives_reboot=False)
    request = world.ask(node, "Reboot")
    assert finish(world, request) == "Failed"
    world.run(DEADLINE)
    assert world.done() == ["Cordon", "Reboot"]


def test_a_node_that_is_not_ready_can_be_rebooted():
    world, node = settled()
    node.set_ready(False)
    world.run(SOON)
    assert (finish(world, world.ask(node, "Reboot")), world.done()) == ("Succeeded", ["Cordon", "Reboot", "Uncordon"])


def test_a_requested_test_that_fails_counts_and_another_can_clear_it():
    world, node = settled(steps=["Cordon"])
    node.breaks("bad memory")
    assert finish(world, world.ask(node, "SelfTest")) == "Failed"
    world.run(2 * GRACE)
    assert (node.reason, node.cordoned_by) == ("SelfTestFailed", "accelpool")
    node.recovers()
    assert finish(world, world.ask(node, "SelfTest")) == "Succeeded"
    world.run(2 * GRACE)
    assert (world.done(), node.reason) == (["SelfTest", "SelfTest", "Cordon", "SelfTest", "Uncordon"], "AllAdvertised")


def test_a_requested_test_of_a_degraded_node_gets_its_second_try():
    world, node = settled(steps=["Cordon"])
    node.breaks("bad memory")
    node.set_condition("AcceleratedHardwareReady", "False", "NvidiaXID48Error")
    world.run_until(lambda: node.cordoned_by)
    assert finish(world, world.ask(node, "SelfTest")) == "Failed"
    assert world.done() == ["Cordon", "SelfTest", "SelfTest"]


def test_a_requested_reboot_is_followed_by_the_pools_test():
    world, node = settled()
    world.pool.edit(health={"selfTest": {"when": ["AfterRepair"]}})
    finish(world, world.ask(node, "Reboot"))
    assert world.done() == ["Cordon", "Reboot", "SelfTest", "Uncordon"]


def test_a_kubelet_cannot_forge_a_request_in_its_own_record():
    world, node = settled()
    asked = '{"key": "0123456789", "step": "Recycle", "at": "2027-01-01T00:00:00Z"}'
    node.annotate(REPAIR, f'{{"v": 1, "uid": "{node.uid}", "request": {asked}}}')
    world.run(2 * MINUTE)
    assert world.done() == []


def test_a_requested_reboot_that_took_too_long_does_not_make_a_later_fault_dearer():
    world = Repairs()
    node = world.add()
    node.takes = DEADLINE + GRACE
    world.ask(node, "Reboot")
    world.run_until(lambda: "Uncordon" in world.done())
    node.breaks("lost", "restart")
    world.run(5 * MINUTE)
    assert world.done() == ["Cordon", "Reboot", "Uncordon", "RestartPlugin"]


def test_someone_elses_plugin_is_restarted_on_request_only_once_the_node_is_idle():
    world = Repairs()
    node = world.add()
    job = world.place(node, gpus=8)
    request = world.ask(node, "RestartPlugin")
    world.run(5 * MINUTE)
    assert world.done() == [] and "may come back with other settings" in request.status["message"]
    node.finish(job)
    world.run(GRACE)
    assert world.done() == ["RestartPlugin"]


def test_requested_reboots_that_nodes_do_not_come_back_from_keep_their_slot():
    world = Repairs(healthy=0, maxUnhealthy=2)
    nodes = [world.add(survives_reboot=False) for _ in range(5)]
    world.run(SOON)
    for node in nodes:
        world.ask(node, "Reboot")
    world.run(4 * (DEADLINE + DRAIN))
    assert sum(not node.up for node in nodes) == 1 and world.guards().count("ConcurrencyLimit") == 4


def test_a_plugin_that_loses_the_race_at_a_requested_boot_is_restarted():
    world = Repairs()
    node = world.add(registers_after=8)
    boots = node.kubelet.boots
    world.ask(node, "Reboot")
    world.run_until(lambda: node.kubelet.boots > boots)
    node.breaks("dark", "restart")
    world.run(DEADLINE + 6 * GRACE)
    assert world.done() == ["Cordon", "Reboot", "RestartPlugin", "Uncordon"]


def test_a_request_that_has_not_been_taken_up_says_so_when_the_pool_is_paused():
    world, node = settled()
    world.pool.edit(remediation={"maxConcurrent": 2})  # Nothing starts for a grace after an edit.
    request = world.ask(node, "Reboot")
    world.run(SOON)
    world.pool.edit(dryRun=True)
    world.run(SOON)
    assert "dryRun" in request.status["message"]
