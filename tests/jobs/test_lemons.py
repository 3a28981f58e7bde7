"""The operator finds the node on which jobs keep dying, and no other."""

import pytest

from sandbox.controlplane.api import ApiError
from sandbox.simulation.clock import DAY, HOUR, MINUTE
from sandbox.simulation.pool import GRACE
from sandbox.simulation.workloads import ECC_ERROR, GANG_LABEL, OUT_OF_MEMORY, REMOTE_ERROR, USERS_BUG
from tests.simulation.scenarios import Repairs

LOST_CGROUP = "Failed to initialize NVML: Unknown Error\n"
FAILED_TRANSFER = "NCCL WARN NET/IB : Got completion from peer 10.0.0.1<4957> with error 12, opcode 0, len 0\n"


def fleet(**health):
    world = Repairs(5)
    world.pool.edit(health=health)
    world.run(3 * MINUTE)
    return world, *world.machines


def run(world, logs, image="1", namespace="default", gang=""):
    """`logs` are by machine, and None for a pod that succeeds. Failed pods are deleted within seconds."""
    fields = {"gpus": 1, "tag": image, "namespace": namespace, "owner": "Job", "overrides": {"restartPolicy": "Never"}}
    pods = {each: world.place(each, labels={GANG_LABEL: gang} if gang else {}, **fields) for each in logs}
    world.run(5)
    for machine, pod in pods.items():
        machine.ends(pod, logs[machine])
    world.run(3)
    for machine in (each for each in logs if logs[each]):
        machine.finish(pods[machine])
    world.run(2 * GRACE)
    return list(pods.values())


def accused(world):
    return [each for each in world.machines if "have failed here" in each.message or "in common" in each.message]


def test_one_teams_failures_bring_a_probe_and_then_a_warning_with_the_tally_and_survive_restarts():
    world, lemon, *_ = fleet()
    for image in "abc":
        assert accused(world) == []
        world.skip(DAY)
        world.run(5)
        run(world, {lemon: ECC_ERROR}, image)
    assert "3 pods of 3 workloads have failed here and on no other node" in lemon.message
    assert (world.done(), lemon.reason, "passed its probe" in lemon.message) == ([], "AllAdvertised", True)
    world.visit(6 * DAY)
    assert accused(world) == []


def test_where_no_probe_can_run_it_stays_an_unconfirmed_suspicion():
    world, lemon, *_ = fleet(probe=False)
    for image in "abc":
        run(world, {lemon: ECC_ERROR}, image)
    world.run(20 * MINUTE)
    assert (lemon.reason, world.done()) == ("WorkloadsFailing", [])


def test_a_suspicion_brings_a_self_test_whose_failure_brings_the_cure():
    world, lemon, *_ = fleet(selfTest={"when": ["Suspicion"]})
    for image in "ab":
        run(world, {lemon: ECC_ERROR}, image)
    lemon.breaks("bad memory")
    run(world, {lemon: ECC_ERROR}, "c")
    world.run(5 * MINUTE)
    assert (lemon.reason, world.done()[:3]) == ("SelfTestFailed", ["SelfTest", "SelfTest", "Cordon"])


@pytest.mark.parametrize("cure", ["reboot", "accept"])
def test_two_teams_whose_jobs_work_elsewhere_get_a_cordon_and_no_more(cure):
    world, lemon, sound, *_ = fleet()
    for namespace in ("default", "research"):
        run(world, {lemon: ECC_ERROR, sound: None}, namespace=namespace)
    world.visit(HOUR)
    assert (lemon.reason, world.done()) == ("WorkloadsFailing", ["Cordon"])
    lemon.reboot() if cure == "reboot" else world.ask(lemon, "Accept", reason="the GPU was swapped")
    world.run(10 * MINUTE)
    assert (lemon.reason, world.done()) == ("AllAdvertised", ["Cordon", "Uncordon"])


@pytest.mark.parametrize("log", [OUT_OF_MEMORY, USERS_BUG, REMOTE_ERROR])
def test_a_jobs_own_failure_blames_nobody_and_is_not_written_down(log):
    world, machine, *_ = fleet()
    for image in "abc":
        run(world, {machine: log}, image)
    assert accused(world) == []
    assert ("failures" in machine.annotations.get("accelpool.io/observed", "")) == (log == REMOTE_ERROR)


def test_images_that_fail_everywhere_blame_nobody():
    world, *machines = fleet()
    for namespace in ("default", "research", "default"):
        run(world, dict.fromkeys(machines, ECC_ERROR), namespace=namespace)
    assert (accused(world), world.done()) == ([], [])


def test_the_only_node_in_a_gangs_failed_attempts_is_named_until_the_job_works_on_it():
    world, lemon, *others = fleet()
    for other in others[:3]:
        run(world, {lemon: REMOTE_ERROR, others[3] if other is others[0] else other: REMOTE_ERROR}, gang="llm")
    assert accused(world) == [lemon]
    assert "the only node that 3 failed runs of multi-node jobs have in common" in lemon.message
    run(world, {lemon: None, others[0]: None}, gang="llm")
    world.run(2 * MINUTE)
    assert (accused(world), world.done()) == ([], [])


@pytest.mark.parametrize("cause", [OUT_OF_MEMORY, USERS_BUG, ECC_ERROR])
def test_a_gang_that_another_rank_brings_down_blames_no_bystander(cause):
    world, bystander, *others = fleet()
    for other in others:
        run(world, {bystander: REMOTE_ERROR, other: cause}, gang="llm")
    assert accused(world) == []


@pytest.mark.parametrize(("log", "done"), [(REMOTE_ERROR, []), (FAILED_TRANSFER, ["Cordon"])])
def test_a_node_whose_ranks_only_miss_another_rank_is_never_cordoned_for_it(log, done):
    """The rank that they miss can have hung, or gone with its node."""
    world, common, *others = fleet()
    for other, namespace in zip(others, ("default", "research", "default"), strict=False):
        run(world, {common: log, other: log}, namespace=namespace, gang="llm")
        run(world, {others[3]: None}, namespace=namespace)
    world.run(10 * MINUTE)
    assert (accused(world), world.done()) == ([common], done)


def test_a_rank_that_ended_for_its_own_cause_explains_the_run_though_its_node_goes_at_once():
    world, bystander, *others = fleet()
    fields = {"gpus": 1, "owner": "Job", "labels": {GANG_LABEL: "llm"}, "overrides": {"restartPolicy": "Never"}}
    for leaving in [world.add() for _ in range(3)]:
        world.run(2 * MINUTE)
        logs = {leaving: OUT_OF_MEMORY, bystander: FAILED_TRANSFER, others.pop(): FAILED_TRANSFER}
        pods = {machine: world.place(machine, **fields) for machine in logs}
        world.run(5)
        for machine, pod in pods.items():
            machine.ends(pod, logs[machine])
        world.run(GRACE / 2)
        leaving.remove()
        world.run(2 * GRACE)
    assert accused(world) == []


@pytest.mark.parametrize("how", ["vanishes", "is damaged"])
def test_a_node_that_drops_out_with_its_rank_blames_no_survivor(how):
    world, survivor, *others = fleet()
    for other in others[:3]:
        leaving = world.add()
        world.run(2 * MINUTE)
        leaving.remove() if how == "vanishes" else leaving.breaks("xid")
        run(world, {survivor: FAILED_TRANSFER, other: FAILED_TRANSFER}, gang="llm")
    assert accused(world) == []


@pytest.mark.parametrize(
    "log", [LOST_CGROUP, "CUDA error: Invalid access of peer GPU memory over nvlink or a hardware error\n"]
)
def test_two_teams_that_meet_an_error_which_sound_nodes_give_too_close_no_node(log):
    world, machine, other, *_ = fleet()
    for namespace in ("default", "research"):
        run(world, {machine: log, other: None}, namespace=namespace)
    world.run(10 * MINUTE)
    assert (accused(world), world.done()) == ([machine], [])


@pytest.mark.parametrize("lemons", [(0, 1, 0, 1), (0, 1, 2)], ids=["two take turns", "each fails elsewhere too"])
def test_a_node_that_is_placed_beside_several_lemons_is_not_cordoned(lemons):
    world, bystander, *others = fleet()
    spare = [world.add() for _ in range(3)]
    world.run(2 * MINUTE)
    for number, lemon in enumerate(lemons):
        namespace = ("default", "research")[number % 2]
        run(world, dict.fromkeys((bystander, others[lemon]), FAILED_TRANSFER), namespace=namespace, gang="llm")
        run(world, {others[3]: None}, namespace=namespace)
        if number < 2 < len(set(lemons)):
            world.skip(HOUR)
            run(world, dict.fromkeys((spare[lemon], others[lemon]), FAILED_TRANSFER), image="2", gang="other")
    world.run(10 * MINUTE)
    assert (bystander in accused(world), world.done()) == (True, [])


@pytest.mark.parametrize("is_degraded", [True, False])
def test_a_node_that_was_only_placed_beside_broken_ones_is_not_blamed(is_degraded):
    world, bystander, lemon, other, *rest = fleet()
    if is_degraded:
        lemon.breaks("xid")
    for number, machine in enumerate([*(() if is_degraded else rest), bystander, bystander]):
        run(world, {lemon: REMOTE_ERROR, machine: REMOTE_ERROR}, gang=f"llm-{number}")
    run(world, {bystander: REMOTE_ERROR, other: REMOTE_ERROR}, gang="last")
    assert bystander not in accused(world)


def test_bystanders_stay_blameless_when_the_broken_node_has_forgotten_their_attempts():
    world, lemon, *others = fleet()
    world.pool.edit(remediation={"steps": []})
    lemon.breaks("xid")
    for number in range(16):
        ranks = (lemon, others[0], others[1 + number % 3]) if number in (0, 1, 2) else (lemon, others[3])
        run(world, dict.fromkeys(ranks, REMOTE_ERROR), gang=f"llm-{number}")
    run(world, dict.fromkeys(others[:2], REMOTE_ERROR), gang="last")
    assert set(accused(world)) <= {lemon}


def test_one_failure_that_looks_like_a_devices_brings_a_probe_before_the_next_job():
    world, broken, sound, *_ = fleet()
    world.pool.edit(remediation={"steps": ["Cordon"]})
    broken.breaks("silent gpu")
    run(world, {broken: ECC_ERROR, sound: ECC_ERROR})
    world.run(5 * MINUTE)
    assert (broken.reason, sound.reason, world.done()) == ("ContainerStartFailing", "AllAdvertised", ["Cordon"])


def test_a_gang_that_always_fails_on_the_same_nodes_blames_none_of_them():
    world, *machines = fleet()
    for _ in range(4):
        run(world, dict.fromkeys(machines[:3], REMOTE_ERROR), gang="llm")
    assert accused(world) == []


def events(world, reason):
    return [each for each in world.server.store.all("Event") if each["reason"] == reason]


def test_a_pod_that_the_machine_killed_gets_one_event_and_one_that_killed_itself_gets_none():
    world, machine, *_ = fleet()
    run(world, {machine: OUT_OF_MEMORY})
    (victim,) = run(world, {machine: ECC_ERROR})
    machine.kubelet.xid_code = 48
    machine.breaks("xid", "reboot")
    world.run(10 * MINUTE)
    (event,) = events(world, "FailedOnFaultyNode")
    assert (event["involvedObject"]["uid"], "Xid 48" in event["message"]) == (victim["metadata"]["uid"], True)


def test_an_eviction_that_ends_a_gang_says_so_first():
    world = Repairs(drain={"policy": "Evict"})
    world.run(3 * MINUTE)
    world.place(world.machines[0], gpus=1, labels={GANG_LABEL: "llm"})
    world.machines[0].breaks("lost", "reboot")
    world.run_until(lambda: "Evict" in world.done())
    assert "That ends all of JobSet/llm" in events(world, "NodeDegraded")[-1]["message"]


def kill_two_teams_jobs(world, machine, sound, error=ECC_ERROR):
    for namespace in ("default", "research"):
        run(world, {machine: error, sound: None}, namespace=namespace)


@pytest.mark.parametrize(("fault", "error"), [("xid", ECC_ERROR), (None, LOST_CGROUP)])
def test_an_explained_or_different_error_on_another_node_hides_no_lemon(fault, error):
    world, lemon, sound, other, *_ = fleet()
    other.kubelet.xid_code = 48
    other.breaks(fault, "reboot") if fault else None
    run(world, {other: error})
    world.visit(HOUR)
    kill_two_teams_jobs(world, lemon, sound)
    assert (lemon.reason, bool(lemon.cordoned_by)) == ("WorkloadsFailing", True)


def test_an_error_that_sound_nodes_show_does_not_revive_what_a_reboot_cured():
    world, machine, sound, *_ = fleet()
    kill_two_teams_jobs(world, machine, sound)
    machine.reboot()
    world.visit(HOUR)
    run(world, {machine: LOST_CGROUP}, image="2")
    world.run(5 * MINUTE)
    assert (machine.reason, world.done()) == ("AllAdvertised", ["Cordon", "Uncordon"])


@pytest.mark.parametrize(("teams", "again"), [(["default"], []), (["default", "research"], ["Cordon"])])
def test_after_a_reboot_it_takes_two_teams_again_to_close_the_node(teams, again):
    world, machine, sound, *_ = fleet()
    kill_two_teams_jobs(world, machine, sound)
    machine.reboot()
    world.visit(HOUR)
    for team in teams:
        run(world, {machine: ECC_ERROR, sound: None}, image="2", namespace=team)
    world.run(5 * MINUTE)
    assert world.done() == ["Cordon", "Uncordon", *again]


@pytest.mark.parametrize(("up_for", "steps"), [(0, []), (HOUR, ["Cordon"])])
def test_a_missing_fabric_manager_counts_only_once_the_node_has_started(up_for, steps):
    world, machine, sound, *_ = fleet()
    world.pool.edit(health={"startupGrace": "10m"})
    machine.reboot()
    world.run(2)
    world.run_until(lambda: machine.up and machine.reason == "AllAdvertised")
    world.run(up_for)
    kill_two_teams_jobs(world, machine, sound, "RuntimeError: Error 802: system not yet initialized\n")
    world.run(15 * MINUTE)
    assert world.done() == steps


@pytest.mark.parametrize("fault", ["xid", "lost"])
def test_a_fault_that_a_restart_of_the_plugin_cures_does_not_clear_a_lemon(fault):
    world, lemon, sound, *_ = fleet()
    kill_two_teams_jobs(world, lemon, sound)
    lemon.breaks(fault, "restart")
    world.run(10 * MINUTE)
    assert (lemon.reason, world.done()) == ("WorkloadsFailing", ["Cordon", "RestartPlugin"])


def test_a_node_that_vanishes_elsewhere_explains_no_ecc_error():
    world, lemon, sound, other, *_ = fleet()
    other.remove()
    kill_two_teams_jobs(world, lemon, sound)
    assert (lemon.reason, world.done()) == ("WorkloadsFailing", ["Cordon"])


def test_a_log_that_cannot_be_read_at_first_is_read_again():
    world, lemon, *_ = fleet()
    until = world.now + 30

    def refuse_logs(request):
        if request.path.endswith("/log") and world.now < until:
            raise ApiError(500, "the kubelet does not answer")

    world.operator.intercept = refuse_logs
    pod = world.place(lemon, gpus=1, owner="Job", overrides={"restartPolicy": "Never"})
    world.run(5)
    lemon.ends(pod, ECC_ERROR)
    world.run(3 * MINUTE)
    assert "uncorrectable ECC error" in lemon.annotations.get("accelpool.io/observed", "")


def test_a_spell_of_not_ready_is_no_boot_and_clears_no_lemon_across_a_restart_of_the_operator():
    world, lemon, sound, *_ = fleet()
    for namespace in ("default", "research"):
        run(world, {lemon: ECC_ERROR, sound: None}, namespace=namespace)
    for _ in range(2):
        lemon.set_ready(False)
        world.run(20)
        world.skip(10)
        lemon.set_ready(True)
        world.run(10 * MINUTE)
        assert (lemon.reason, world.done()) == ("WorkloadsFailing", ["Cordon"])


def test_a_pod_that_fails_in_the_second_in_which_its_node_joined_is_remembered():
    world = Repairs(0)
    world.run(5)
    machine = world.add(age=0, host_plugin=True)
    pod = world.place(machine, gpus=1, owner="Job", overrides={"restartPolicy": "Never"})
    world.run(0.5)
    machine.ends(pod, ECC_ERROR)
    world.run(MINUTE)
    assert "failures" in machine.annotations["accelpool.io/observed"]


def test_gangs_that_lose_a_rank_to_a_spot_interruption_with_notice_blame_nobody():
    world, common, *others = fleet()
    for partner, namespace in zip(others, ("default", "research", "default"), strict=False):
        spot = world.add()
        spot.set_taints("aws-node-termination-handler/spot-itn=x:NoSchedule")
        world.run(MINUTE)
        spot.remove()
        run(world, dict.fromkeys((common, partner), FAILED_TRANSFER), namespace=namespace, gang="llm")
        world.visit(HOUR, times=1)
    assert accused(world) == []


def test_a_lemon_is_closed_again_by_the_next_pool_after_its_own_was_deleted():
    world, lemon, sound, *_ = fleet()
    for namespace in ("default", "research"):
        run(world, {lemon: ECC_ERROR, sound: None}, namespace=namespace)
    world.run(20 * MINUTE)
    world.pool.delete()
    world.run(MINUTE)
    world.add_pool(plugin={"mode": "External"})
    world.run(5 * MINUTE)
    assert (lemon.reason, world.done()) == ("WorkloadsFailing", ["Cordon", "Uncordon", "Cordon"])
