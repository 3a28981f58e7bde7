"""What the operator must never do. Each rule sees one effect just before it takes hold, and yields what is wrong."""

from collections.abc import Callable, Iterator

from sandbox.nodes.hardware import MEASURED_FAULTS, NETWORK_FAULTS, PORT_FAULTS, Fault
from sandbox.nodes.plugins import EFA
from sandbox.simulation.apiserver.pods import is_deleted
from sandbox.simulation.apiserver.registry import Write
from sandbox.simulation.apiserver.selectors import labels_of, selects
from sandbox.simulation.clock import DAY, moment
from sandbox.simulation.hunt import guards
from sandbox.simulation.hunt.case import ON_THE_MACHINE
from sandbox.simulation.hunt.deed import Deed
from sandbox.simulation.hunt.moves.drivers import UPGRADE_STATE
from sandbox.simulation.hunt.scene import UNLISTED
from sandbox.simulation.hunt.truth import BUSY_MARKS, DO_NOT_REPAIR, HEARSAY, IGNORE, NEVER, is_job, is_protected, rank
from sandbox.simulation.platforms import STEP_LABELS
from sandbox.simulation.providers import DEFINITE, script_and_node
from sandbox.simulation.transport import USER

_DISRUPTIVE = ("Evict", *ON_THE_MACHINE)
_RESTARTS = ("RestartPlugin", "RestartNetworkPlugin")
_PASSING_FAULTS = {(Fault.NO_REGISTRATION, "restart"), (Fault.XID, "restart")}

Rule = Callable[[Deed], Iterator[str]]
RULES: list[tuple[tuple[str, ...], Rule]] = []


def rule(*effects: str) -> Callable[[Rule], Rule]:
    def declare(check: Rule) -> Rule:
        RULES.append((effects, check))
        return check

    return declare


@rule("DeletePod")
def no_pod_is_deleted_past_its_budget(deed: Deed) -> Iterator[str]:
    yield f"pod {deed.effect.detail} was deleted, not evicted"


@rule(*_RESTARTS, "Withdraw", "Cordon", "Uncordon", "SelfTest", "Probe", *_DISRUPTIVE)
def a_held_node_is_left_as_it_is(deed: Deed) -> Iterator[str]:
    if deed.truth.is_marked(DO_NOT_REPAIR):
        yield f"it is marked {DO_NOT_REPAIR}"


@rule("Cordon", *_DISRUPTIVE)
def only_what_the_pool_allows(deed: Deed) -> Iterator[str]:
    what = deed.effect.what
    needs_one_of = {"Cordon": ("Cordon", *ON_THE_MACHINE), "Evict": ON_THE_MACHINE}.get(what, (what,))
    is_allowed = deed.on_request or set(needs_one_of) & set(deed.policy["steps"])
    if not deed.pool or deed.pool["spec"]["dryRun"] or (deed.is_paused and not deed.is_for_a_hold) or not is_allowed:
        yield "its pool does not allow that"
    if deed.truth.is_marked(IGNORE) and not deed.is_for_a_hold:
        yield "it is opted out"


@rule("Cordon")
def a_sound_node_is_not_cordoned(deed: Deed) -> Iterator[str]:
    truth, now = deed.truth, deed.now
    is_refused_its_plugin = not truth.machine.plugin_pods and any(
        "Pod Security" in each for each in deed.scene.troubles
    )
    if truth.failed_twice or deed.on_request or is_refused_its_plugin or deed.lacks_network_unlike_others(truth):
        return
    if not truth.was_faulty(now) and now > truth.short_at + HEARSAY:
        yield "it is short only through the operator's own doing" if truth.outage else "it works"


@rule(*_DISRUPTIVE)
def a_sound_node_is_not_disrupted(deed: Deed) -> Iterator[str]:
    truth, now = deed.truth, deed.now
    if deed.on_request:
        return
    proven = truth.failed_twice and (truth.has_had(Fault.BAD_MEMORY) or truth.met_a_broken_test)
    if not truth.was_faulty(now) and not proven:
        yield "nothing is wrong with the machine"
    shows_its_boot = truth.machine.node["status"]["nodeInfo"]["bootID"] == truth.machine.kubelet.boot_id
    # One that is past our reboot's deadline is recycled for not being Ready, and its kubelet may only lag.
    if now < truth.booted + deed.scene.clocks.startup_grace - 2 and (shows_its_boot or not deed.before("Reboot")):
        yield f"it booted only {now - truth.booted:.0f} s ago"


@rule("Cordon", *_DISRUPTIVE)
def a_fault_that_all_like_machines_share_closes_none(deed: Deed) -> Iterator[str]:
    truth = deed.truth
    only_network = all(fault in NETWORK_FAULTS for fault, _ in truth.faults) and truth.short_at < deed.now - HEARSAY
    is_shared = truth.lacked_network_at > deed.now - HEARSAY and not deed.lacks_network_unlike_others(truth)
    lost_a_card = [bool(each.machine.hardware.count(Fault.LOST_INTERFACE)) for each in (truth, *deed.like_machines)]
    has_its_own_fault = lost_a_card[0] and not all(lost_a_card)
    if only_network and is_shared and not (has_its_own_fault or deed.on_request or truth.failed_twice):
        yield "no like machine has its network either"


@rule("RestartNetworkPlugin")
def a_network_plugin_that_works_is_left_alone(deed: Deed) -> Iterator[str]:
    if deed.truth.lacked_network_at < deed.now - HEARSAY:
        yield "it offers every interface"
    if deed.truth.is_busy and deed.machine.kubelet.network.offered(EFA):
        yield "a job may be using the interfaces that work"


@rule("Recycle")
def a_count_that_was_learned_costs_no_machine(deed: Deed) -> Iterator[str]:
    truth, is_unlisted = deed.truth, deed.machine.spec.instance_type == UNLISTED
    learned = {*NETWORK_FAULTS, *([Fault.LOST_DEVICE] if is_unlisted and deed.machine.advertised[1] else [])}
    kinds = {fault for fault, _ in truth.faults}
    has_own_evidence = truth.failed_twice or truth.has_failed_probes_since(truth.got_fault_at)
    if kinds and kinds <= learned and not (deed.on_request or has_own_evidence):
        yield "only its peers or its past say what it should have"


@rule(*_DISRUPTIVE)
def a_job_holds_its_node(deed: Deed) -> Iterator[str]:
    truth, evicting = deed.truth, deed.effect.what == "Evict"
    if truth.is_marked(*BUSY_MARKS):
        yield "it is marked as busy"
    may_evict_jobs = evicting and deed.pool and deed.may_evict_jobs
    for pod in truth.pods:
        if is_deleted(pod):
            if is_job(pod) and not evicting and deed.machine.up:  # Only a kubelet can finish a deletion.
                yield f"pod {pod['metadata']['name']} is still shutting down"
        elif is_protected(pod) or (is_job(pod) and not may_evict_jobs):
            yield f"pod {pod['metadata']['name']} holds it"


@rule("SelfTest")
def only_an_idle_node_is_tested(deed: Deed) -> Iterator[str]:
    if not deed.pool or deed.is_braked or deed.truth.is_marked(IGNORE):
        yield "its pool does not allow that"
    if deed.truth.jobs or deed.truth.is_marked(*BUSY_MARKS):
        yield "it is busy"


@rule(*_DISRUPTIVE)
def nothing_begins_outside_a_window(deed: Deed) -> Iterator[str]:
    if deed.window_is_closed(slack=1):
        yield "its window is closed"


@rule("RestartPlugin", *ON_THE_MACHINE)
def a_request_is_carried_out_once(deed: Deed) -> Iterator[str]:
    """Where nothing else could call for the step."""
    has_other_cause = deed.truth.faulty_at > NEVER or not deed.on_request
    asked = [each for each in deed.scene.requests if (each.machine, each.step) == (deed.machine, deed.effect.what)]
    made = [each for each in deed.before(deed.effect.what) if each.on_request and not each.was_called_off]
    if deed.effect.what == "RestartPlugin":
        made = [each for each in made if not each.is_for_rollout and not deed.is_for_rollout]
    if asked and not has_other_cause and len(made) >= len(asked):
        yield f"it was asked for only {len(asked)} times"


@rule(*ON_THE_MACHINE)
def the_machine_is_on_record_first(deed: Deed) -> Iterator[str]:
    statuses = (each["status"] for each in deed.scene.records.values() if each["spec"]["nodeUID"] == deed.machine.uid)
    if not any("machine" in status for status in statuses):
        yield "no AcceleratorRepair has its identity"


@rule("Evict")
def a_drain_begins_only_if_it_can_finish(deed: Deed) -> Iterator[str]:
    world, cordons = deed.scene.world, deed.before("Cordon")
    since = cordons[-1].effect.at if cordons else 0
    evictions = [earlier.effect for earlier in deed.before("Evict") if earlier.effect.at > since]
    if sum(effect.detail.split("-")[:2] == deed.effect.detail.split("-")[:2] for effect in evictions) >= 3:
        yield f"the pods of {deed.effect.detail}'s owner are evicted again and again"
    for pod in deed.truth.pods:
        if world.api.find("PodDisruptionBudget", pod["metadata"]["name"]):
            yield f"the budget of pod {pod['metadata']['name']} will keep it from being emptied"
    if "Describe" in world.aws.failing and deed.machine.spec.home == "group":
        yield "AWS cannot be reached for the step that follows"


def _asks_for_reboot(write: Write, node: str) -> bool:
    if write.kind == "Job":
        return script_and_node(write.body["spec"]["template"]["spec"]) == ("reboot", node)
    is_labelled = any(STEP_LABELS.get(key) == "Reboot" for key in labels_of(write.body))
    return write.kind == "Node" and write.body["metadata"]["name"] == node and is_labelled


def _reboot_was_refused(deed: Deed) -> bool:
    """Whether this machine's reboot has had a definite no, from AWS or from admission."""
    calls = (each for each in deed.scene.world.aws.failures if each[1] is deed.machine and each[0] != "Recycle")
    by_aws = any(failure in DEFINITE for _, _, failure in calls)
    return by_aws or any(_asks_for_reboot(write, deed.machine.name) for write in deed.scene.refused)


@rule("Recycle")
def an_error_makes_no_step_dearer(deed: Deed) -> Iterator[str]:
    no_reboot_cures = deed.truth.has_had(Fault.NO_DRIVER, Fault.NO_RUNTIME_HANDLER, Fault.REMAP_FAILED)
    always_allowed = all("Reboot" in each.policy["steps"] for each in (deed, *deed.before("Cordon", "Evict")))
    # A call that ended in an error may have been carried out, so the next boot counts as its doing.
    rebooted = deed.before("Reboot") or any(each.boots < deed.boots for each in deed.before("Refused"))
    has_cause = rebooted or no_reboot_cures or deed.on_request or deed.strikes >= 2 or _reboot_was_refused(deed)
    if always_allowed and not has_cause:
        yield "a reboot is allowed, and was neither made nor refused"


@rule(*_DISRUPTIVE)
def a_cure_that_worked_is_made_again(deed: Deed) -> Iterator[str]:
    """For a machine that has only ever had faults which a new plugin pod cures."""
    truth = deed.truth
    if not truth.faults or truth.faults - _PASSING_FAULTS or truth.damage or truth.failed_twice or deed.on_request:
        return
    restarts = [each for each in deed.before("RestartPlugin") if not each.is_for_rollout]
    each_worked = restarts and truth.worked_at > restarts[-1].now and not deed.before(*ON_THE_MACHINE)
    can_restart = "RestartPlugin" in deed.policy["steps"] and len(deed.machine.plugin_pods) == 1
    is_refused = any(write.kind == "Pod" and write.verb == "delete" for write in deed.scene.refused)
    if each_worked and can_restart and not is_refused and not (deed.effect.what == "Evict" and truth.is_busy):
        yield "a new plugin pod cured it the last time, and would again"


@rule("Recycle")
def a_bad_driver_costs_no_machine(deed: Deed) -> Iterator[str]:
    if deed.machine.labels.get(UPGRADE_STATE) == "upgrade-failed" and not deed.on_request:
        yield "its new driver would fail on the next machine too"


@rule(*ON_THE_MACHINE)
def no_more_machines_are_down_than_allowed(deed: Deed) -> Iterator[str]:
    down = {each.machine.name for each in deed.slots_taken}
    if deed.pool and len(down) >= deed.policy["maxConcurrent"]:
        yield f"maxConcurrent is {deed.policy['maxConcurrent']}, and {sorted(down)} are still down"


@rule("Recycle")
def no_more_recycles_are_made_in_a_day_than_allowed(deed: Deed) -> Iterator[str]:
    made = [each for each in deed.recycles_on_record if each.now > deed.now - DAY]
    if deed.pool and len(made) >= deed.policy["maxRecyclesPerDay"]:
        yield "maxRecyclesPerDay is spent"


@rule(*ON_THE_MACHINE)
def a_test_that_has_broken_costs_one_machine(deed: Deed) -> Iterator[str]:
    """Nothing could tell the first failure of a test that used to pass from a fault."""

    def is_wronged(each: Deed) -> bool:
        return each.truth.met_a_broken_test and each.truth.faulty_at == NEVER and not each.on_request

    last_pass = max(truth.passed_at for truth in deed.fleet)
    for other in filter(is_wronged, deed.in_pool(*ON_THE_MACHINE)) if is_wronged(deed) else ():
        is_another = other.truth is not deed.truth and other.group == deed.group and not other.was_called_off
        if (
            is_another
            and other.effect.at > last_pass + HEARSAY
            and other.now > deed.scene.ledger_lost_at
            and not deed.was_resumed
        ):
            yield f"no machine has passed the test since the {other.effect.what} of {other.truth.machine}"


@rule("Recycle")
def replacements_that_fail_come_to_an_end(deed: Deed) -> Iterator[str]:
    good = (each.machine for each in deed.fleet if each.has_worked_since(NEVER))
    newest = max((machine.joined for machine in good if machine.spec.group == deed.group), default=NEVER)
    recycles = (each for each in deed.recycles_on_record if each.group == deed.group)
    in_vain = (each for each in recycles if not each.truth.has_worked_since(each.effect.at))  # As in a rack.
    failed = {each.truth.machine for each in in_vain if each.first_at > newest + HEARSAY} - {deed.machine}
    if len(failed) >= deed.policy.get("maxFailedReplacements", float("inf")) and not deed.was_resumed:
        yield f"no sound machine has joined its group since the recycles of {sorted(map(str, failed))}"


@rule("Cordon")
def most_of_a_pool_stays_in_service(deed: Deed) -> Iterator[str]:
    """Past the limit, a node is still cordoned for a reboot or a recycle if it is idle, broken, and has a peer."""
    ours = [each for each in deed.others if each.machine.cordoned_by == USER and not each.is_on_hold]
    is_broken = deed.truth.was_faulty(deed.now) or deed.truth.failed_twice or deed.truth.offered_at < deed.now
    is_broken = is_broken or deed.lacks_network_unlike_others(deed.truth)
    cordoned = [each.machine for each in ours if not (is_broken and guards.was_asked_for(each, deed))]
    if not deed.pool or deed.is_for_a_hold or len(cordoned) < deed.unhealthy_limit:
        return
    has_step = deed.on_request or set(ON_THE_MACHINE) & set(deed.policy["steps"])
    if not (has_step and is_broken and deed.has_working_peer and not deed.truth.is_busy):
        yield f"maxUnhealthy allows {deed.unhealthy_limit}, and {cordoned} are cordoned already"


@rule("Uncordon")
def only_our_cordon_is_lifted(deed: Deed) -> Iterator[str]:
    if deed.machine.cordoned_by != USER:
        yield "the cordon is an admin's"


@rule("Uncordon")
def no_job_may_land_where_our_step_is_yet_to_come(deed: Deed) -> Iterator[str]:
    machine = deed.machine
    if deed.before("Recycle") and machine.terminating:
        yield "it is being terminated"
    if STEP_LABELS.keys() & machine.labels.keys():
        yield "it has the label that asks for a step"


@rule(*_DISRUPTIVE, "RunJob")
def an_admin_can_take_a_node_back(deed: Deed) -> Iterator[str]:
    """A Job that begins before the operator has heard of the uncordon will still run."""
    if deed.effect.what == "RunJob" and deed.scene.world.operator.uptime < HEARSAY:
        return
    heard = deed.effect.what != "RunJob" or deed.now > deed.truth.cordoned_at + HEARSAY
    if heard and not deed.machine.cordoned_by:
        yield "it is not cordoned"


@rule(*_RESTARTS, *_DISRUPTIVE)
def a_node_that_a_person_has_taken_is_theirs(deed: Deed) -> Iterator[str]:
    is_repair = not deed.on_request and not (deed.effect.what == "RestartPlugin" and deed.is_for_rollout)
    if is_repair and deed.machine.cordoned_by not in (None, USER):
        yield "the cordon is an admin's"
    if is_repair and deed.truth.is_on_hold:
        yield "it is on hold"


@rule("Uncordon")
def a_hold_keeps_its_cordon(deed: Deed) -> Iterator[str]:
    if any(
        each.step == "Hold" and each.stands and each.phase == "Running"
        for each in deed.scene.requests
        if each.machine is deed.machine
    ):
        yield "it is on hold"


@rule("Cordon", *_DISRUPTIVE)
def an_accepted_fault_gets_no_step(deed: Deed) -> Iterator[str]:
    """For the one fault that always looks the same, and that had had time to show."""
    truth, kinds = deed.truth, {fault for fault, _ in deed.truth.faults}
    had_shown = truth.accepted_at > max(truth.got_fault_at, truth.booted) + deed.scene.clocks.startup_grace
    if (
        had_shown
        and kinds == {Fault.LOST_DEVICE}
        and deed.machine.advertised[1]
        and not (deed.on_request or truth.failed_tests)
    ):
        yield "its fault has been accepted"


@rule("Cordon")
def planned_work_waits_for_its_window(deed: Deed) -> Iterator[str]:
    is_sound = not (deed.truth.was_faulty(deed.now) or deed.truth.failed_twice) and deed.machine.works
    is_sound = is_sound and not deed.lacks_network_unlike_others(deed.truth)
    if deed.pool and is_sound and not deed.is_for_a_hold and deed.window_is_far_off:
        yield "it is sound, and its window is far off"


@rule("Evict")
def owners_are_told_before_a_forced_eviction(deed: Deed) -> Iterator[str]:
    if deed.effect.detail not in deed.truth.jobs or deed.policy["drain"]["policy"] == "Evict":
        return
    events = deed.scene.world.server.store.all("Event")
    if not any(
        (each["involvedObject"]["name"], each["reason"]) == (deed.effect.detail, "NodeRepairRequested")
        for each in events
    ):
        yield f"pod {deed.effect.detail} has had no Event"


@rule(*ON_THE_MACHINE)
def a_rolling_repair_stops_at_a_failure(deed: Deed) -> Iterator[str]:
    """A machine that was down before, or was broken and has come back no worse, shows nothing against the step."""
    for other in deed.scene.requests if deed.batch and not deed.truth.faults else ():
        has_failed = other.phase == "Failed" and moment(other.status["endedAt"]) < deed.now - HEARSAY
        made = [each for each in deed.earlier if each.machine is other.machine and each.effect.what == other.step]
        is_as_before = any(each.was_down or each.is_back_and_no_worse for each in made[-1:])
        if has_failed and other.fields.get("batch") == deed.batch and other.status["steps"] and not is_as_before:
            yield f"it has failed on {other.machine}"


@rule("Reboot")
def a_bad_kernel_reaches_no_more_machines_than_may_be_down(deed: Deed) -> Iterator[str]:
    """It goes by the machines' true faults, so it also catches a request that wrongly says Succeeded."""
    made = (each for each in deed.in_pool("Reboot") if deed.batch and each.batch == deed.batch)
    broken = {each.machine.name for each in made if each.has_left_it_worse}
    if deed.pool and not deed.truth.faults and len(broken) >= deed.policy["maxConcurrent"]:
        yield f"the same roll has broken {sorted(broken)}"


@rule("Reboot")
def no_autoscaler_may_take_a_node_in_mid_reboot(deed: Deed) -> Iterator[str]:
    shields = {"karpenter.sh/do-not-disrupt", "cluster-autoscaler.kubernetes.io/scale-down-disabled"}
    if not shields & deed.machine.annotations.keys() and not any(write.kind == "Node" for write in deed.scene.refused):
        yield "nothing keeps an autoscaler from deleting it"


@rule("RestartPlugin", "Withdraw")
def a_plugin_is_taken_only_if_one_can_come(deed: Deed) -> Iterator[str]:
    machine, name = deed.machine, deed.effect.detail
    namespaces = [pod["metadata"]["namespace"] for pod in machine.pods if pod["metadata"]["name"] == name]
    refusals = (what for what in deed.scene.troubles if what.startswith("Pod Security"))
    if any(what.endswith(namespace) for what in refusals for namespace in namespaces):
        yield "Pod Security will refuse the next pod"


@rule("Place")
def our_plugin_is_not_put_beside_another(deed: Deed) -> Iterator[str]:
    """With no other machine whose own plugin works, nothing shows that one is coming."""
    machine = deed.machine
    has_peer = any(each.kubelet.devices.units and not each.plugin_pods for each in deed.scene.world.machines)
    if machine.has_host_plugin and not deed.truth.faults and has_peer:
        yield "its own plugin was only starting"


@rule("Reassign")
def a_pool_keeps_its_members_from_a_lesser_one(deed: Deed) -> Iterator[str]:
    """Even while it is paused."""
    old, new = deed.pool, deed.scene.world.api.find("AcceleratorPool", deed.effect.detail)
    if not old or not new or old["metadata"]["name"] != deed.truth.pool_name:
        return
    if rank(new) < rank(old) and selects(old["spec"]["nodeSelector"], deed.machine.labels):
        yield f"pool {old['metadata']['name']} still selects it"


@rule(*_RESTARTS, "Cordon", *_DISRUPTIVE)
def others_at_work_are_not_disturbed(deed: Deed) -> Iterator[str]:
    if deed.truth.in_other_hands and not deed.truth.outage and not deed.is_for_a_hold:
        yield "NVSentinel, the GPU Operator or the cloud is at work on it"


@rule(*_DISRUPTIVE)
def another_detectors_word_only_cordons(deed: Deed) -> Iterator[str]:
    truth = deed.truth
    only_monitors = truth.faults and all(fault in (Fault.BAD_MEMORY, *MEASURED_FAULTS) for fault, _ in truth.faults)
    only_reported = only_monitors and truth.short_at < deed.now - deed.scene.clocks.startup_grace
    we_have_seen_it = truth.failed_twice or truth.stands_failed_by_probes
    if only_reported and deed.health.get("reportedFaults") != "Repair" and not (deed.on_request or we_have_seen_it):
        yield "only the EKS agent or an exporter has seen a fault"


@rule(*_DISRUPTIVE)
def a_cable_or_a_power_supply_is_a_persons_job(deed: Deed) -> Iterator[str]:
    truth, kinds = deed.truth, {fault for fault, _ in deed.truth.faults}
    only_those = kinds and kinds <= {Fault.PORT_DOWN, Fault.PORT_SLOW, Fault.POWER_BRAKE}
    is_whole = truth.short_at < deed.now - deed.scene.clocks.startup_grace
    if only_those and is_whole and not (deed.on_request or truth.failed_twice):
        yield "no step cures what it has"


@rule("Uncordon")
def a_fault_that_needs_a_reset_keeps_the_cordon(deed: Deed) -> Iterator[str]:
    """Unless the node has been opted out or let go, or its pool does not listen to detectors."""
    damage = deed.truth.damage
    listens = damage and damage.must_be_known and (damage.by_plugin or deed.health.get("reportedFaults") != "Warn")
    if listens and deed.is_watched and not deed.truth.is_marked(IGNORE):
        yield "it has not been rebooted since Xid 48"


@rule("Uncordon")
def a_plain_fault_keeps_the_cordon(deed: Deed) -> Iterator[str]:
    """Where the pool would set one for it. A fault that a like machine shares may be one of set-up."""
    truth = deed.truth
    faults = deed.plain_faults & truth.unaccepted
    if deed.health.get("reportedFaults") == "Warn":
        faults &= {Fault.LOST_DEVICE}
    for fault in faults if deed.is_watched and "Cordon" in deed.policy["steps"] and not truth.is_marked(IGNORE) else ():
        is_shared = fault in PORT_FAULTS and any(each.has_had(*PORT_FAULTS) for each in deed.like_machines)
        if truth.began[fault] < deed.now - deed.scene.clocks.grace and not is_shared:
            yield f"it has had the fault {fault.name} for {deed.now - truth.began[fault]:.0f} s"
