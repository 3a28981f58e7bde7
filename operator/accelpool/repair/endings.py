"""How a step that was started ends: it cures the node, it does not help, or it never happens."""

from accelpool.api.phases import Phase
from accelpool.api.reasons import Reason, State
from accelpool.api.repair import RepairPhase
from accelpool.api.text import clock
from accelpool.facts.attempt import Attempt, Call, Failure, Result, job_name
from accelpool.health.ports import ports_up
from accelpool.repair import strikes
from accelpool.repair.attempts import fault_of
from accelpool.repair.context import NodeRepair
from accelpool.repair.decision import Outcome, Write


def has_begun(attempt: Attempt, repair: NodeRepair) -> bool:
    """Whether the node shows that the step has been carried out, or has begun."""
    node, verdict = repair.node, repair.verdict
    if not attempt.step.disruptive:
        supplies = (verdict.supply, *(each.supply for each in verdict.shortfalls))
        return all(plugin.pod.uid != attempt.subject for each in supplies for plugin in each.serving)
    went_down = not node.ready and node.started >= attempt.at
    return attempt.has_booted(node) or went_down or verdict.reason is Reason.NODE_LEAVING


def _is_late(attempt: Attempt, repair: NodeRepair) -> bool:
    """A self-test that is under way may finish, with its second try. One that has failed since ends the wait."""
    verdict, test = repair.verdict, repair.verdict.memory.test
    if verdict.reason is Reason.TESTING:
        return repair.now > max(attempt.deadline, verdict.since) + 2 * verdict.pool.spec.health.self_test.timeout
    has_failed_since = test and verdict.reason is Reason.SELF_TEST_FAILED and test.at > attempt.tried
    return repair.now > attempt.deadline or bool(
        has_failed_since and has_begun(attempt, repair) and not repair.pending_call
    )


def with_more_time(attempt: Attempt, repair: NodeRepair) -> Write | None:
    """A pause holds back the test that must show the cure. That is no failure of the step, so it gets more time."""
    if not (repair.verdict.pool.brake and repair.verdict.reason is Reason.TESTING and repair.now > attempt.deadline):
        return None
    deadline = round(repair.now + repair.policy.deadline(attempt.step), 3)
    return Write(repair.record.with_attempt(attempt.but(deadline=deadline)))


def _is_well(attempt: Attempt, repair: NodeRepair) -> bool:
    """A fault that is not the node's own counts only against the restart that was made for it."""
    was_for_it = (
        not (attempt.step.disruptive or attempt.requested) and attempt.network == repair.verdict.network_at_fault
    )
    return repair.verdict.state in (State.HEALTHY, State.UNKNOWN) or (repair.is_spared and not was_for_it)


def _is_left_with_what_it_cannot_cure(attempt: Attempt, repair: NodeRepair) -> bool:
    """Whether a step has brought its devices back on a node that also waits for, say, a new cable."""
    verdict, made_for = repair.verdict, repair.record.fault
    is_another = bool(attempt.dark) or (made_for is not None and made_for.reason != verdict.reason)
    is_whole = not verdict.count.short and not verdict.shortfalls
    return repair.is_broken and is_another and is_whole and attempt.step not in verdict.cause.remedies


def _has_only_older_reports(repair: NodeRepair) -> bool:
    before, left = repair.record.fault, fault_of(repair.verdict)
    return bool(before and left and left.reports and set(left.reports) <= set(before.reports or ()))


def _has_helped(attempt: Attempt, repair: NodeRepair) -> bool:
    """Whether the fault that the step was made for has gone, whatever else is wrong with the node."""
    verdict = repair.verdict
    if _is_well(attempt, repair):
        return True
    if attempt.step.disruptive:  # A fault that is new since the boot may be the reboot's doing.
        return _has_only_older_reports(repair) and _is_left_with_what_it_cannot_cure(attempt, repair)
    if verdict.reason is Reason.TESTING:  # A self-test can wait days for a job, and is no test of the plugin.
        return not (verdict.memory.probe and verdict.memory.probe.confirmed)
    if attempt.requested:
        return False
    if verdict.network_at_fault not in (None, attempt.network):  # The fault is now another plugin's.
        return all(each.count.resource != attempt.network for each in verdict.shortfalls)
    return _is_left_with_what_it_cannot_cure(attempt, repair)


def _cured(attempt: Attempt, repair: NodeRepair) -> Write:
    step, record = attempt.step, repair.record.with_attempt(attempt.but(result=Result.CURED, call=None))
    outcome = Outcome(step, "Cured", "StepSucceeded", f"{step} worked: {repair.verdict.message}", warning=False)
    if step.replaces_machine:
        record = record.but(repeat_offender=None)
    if not record.cordon:
        return Write(strikes.closed(record, repair).ended(repair.now), outcome=outcome)
    return Write(record.entering(Phase.HELD if record.hold else Phase.RECOVERING, repair.now), outcome=outcome)


def _failed(attempt: Attempt, repair: NodeRepair) -> Write:
    said = why_overdue(attempt, repair) if repair.pending_call else repair.verdict.finding
    outcome = Outcome(attempt.step, "Failed", "StepFailed", f"{attempt.step} did not help: {said}.")
    dark = attempt.dark if attempt.dark == repair.verdict.dark_resource else ""
    left = repair.verdict.cause.remedies if repair.is_broken and not repair.pending_call else None
    record = repair.record.with_attempt(attempt.but(result=Result.FAILED, dark=dark, left=left))
    return Write(record.at_rest(repair.node, repair.now), outcome=outcome)


def _never_happened(attempt: Attempt, repair: NodeRepair) -> Write:
    """A reboot that was accepted and never made is the provider's failure, and shows nothing about the node."""
    error = "it accepted the reboot, but the node has not booted since"
    # The next try is a new attempt, so that the provider does not take it for this one.
    record = repair.record.with_attempt(
        attempt.after(Failure.TRANSIENT, error, repair.now).but(at=round(repair.now, 3))
    )
    message = f"{attempt.step} through {attempt.provider} failed: {error}"
    if attempt.requested and record.open_request:
        record = record.with_request_ended(RepairPhase.FAILED, message)
    outcome = Outcome(attempt.step, "Refused", "ProviderFailed", message)
    return Write(record.at_rest(repair.node, repair.now), outcome=outcome)


def job_has_run(repair: NodeRepair) -> Write | None:
    """What a Job has set off can take any time to land, so its call no longer ends at the deadline."""
    node, attempt = repair.node, repair.record.current
    if not attempt or not attempt.is_queued or attempt.has_booted(node):
        return None
    name = job_name(attempt.step, node.uid, attempt.at)
    has_run = any(job.succeeded and job.name == name for job in repair.cluster.step_jobs.of(node.name))
    return Write(repair.record.with_attempt(attempt.but(is_queued=None, call=Call.ACCEPTED))) if has_run else None


def of_restart(attempt: Attempt, repair: NodeRepair) -> Write | None:
    is_late = _is_late(attempt, repair)
    # A count stands for some seconds after its plugin has gone, so the new pod must be running too.
    # A network's plugin is seen only while its resource is short.
    is_running = attempt.network or any(each.running_since for each in repair.verdict.supply.serving)
    has_new_plugin = is_running and has_begun(attempt, repair)
    is_over = has_new_plugin or (is_late and (has_begun(attempt, repair) or not attempt.requested))
    if is_over and _has_helped(attempt, repair):
        return _cured(attempt, repair)
    return _failed(attempt, repair) if is_late else None


def is_back(attempt: Attempt, repair: NodeRepair) -> bool:
    """Whether the node has booted, and so far looks as if the step had helped."""
    return attempt.has_booted(repair.node) and not repair.pending_call and _has_helped(attempt, repair)


def fewer_ports(attempt: Attempt, repair: NodeRepair) -> str | None:
    """Says so if the node has fewer ports up than before a step that was asked for.

    It can be Healthy even so, for want of peers, or because its exporter may be at fault. A roll must still stop.
    """
    entries = (each for each in repair.guards.ledger.entries if each.is_for(repair.node.uid, attempt.step, attempt.at))
    had, has = max((each.ports or 0 for each in entries), default=0), ports_up(repair.node, repair.cluster)
    return f"has {has} of its {had} InfiniBand or RoCE ports up" if has is not None and has < had else None


def _may_yet_show_a_fault(attempt: Attempt, repair: NodeRepair) -> bool:
    """The count comes back first. A new kernel that breaks a port or hangs the driver shows only minutes later.

    The wait for figures has a bound of its own, which runs from the boot, however long that took.
    """
    is_in_doubt = repair.now < repair.grace_ends or repair.verdict.inquiry is not None or fewer_ports(attempt, repair)
    return repair.verdict.awaits_figures or (bool(is_in_doubt) and not _is_late(attempt, repair))


def of_disruption(attempt: Attempt, repair: NodeRepair) -> Write | None:
    """A step that was asked for ends only once the node has proved sound, as the next node of a roll waits for that."""
    if is_back(attempt, repair):
        return None if attempt.requested and _may_yet_show_a_fault(attempt, repair) else _cured(attempt, repair)
    if not _is_late(attempt, repair):
        return None
    is_untouched = not attempt.step.replaces_machine and repair.node.ready and not has_begun(attempt, repair)
    return _never_happened(attempt, repair) if is_untouched else _failed(attempt, repair)


def why_overdue(call: Attempt, repair: NodeRepair) -> str:
    if call.label and call.label_is_on(repair.node):
        return (
            f"it still has the label {'='.join(call.label)}, and stays cordoned until the platform or you remove that, "
            "with any taint and annotation that the platform has added"
        )
    unseen = "the node is still here" if call.step.replaces_machine else "the node has not booted since"
    late = f"{call.provider} had until {clock(call.deadline)} to {call.step.lower()} it, but {unseen}"
    kept = "It keeps its cordon and its slot until it has booted or gone, or you uncordon it. A hold frees the slot"
    return late if repair.record.gives_up_an_overdue_slot else f"{late}. {kept}"
