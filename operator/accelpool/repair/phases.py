"""A repair's state machine: one function for each phase. docs/repair.md draws it.

Each function ends or leaves its phase if that is due. Otherwise it asks needs.py what the node needs next, and the
action that this returns carries the phase that it leads to.
"""

from collections.abc import Callable
from dataclasses import replace

from accelpool.api import names
from accelpool.api.phases import Phase
from accelpool.api.reasons import Guard, Reason, State, Step
from accelpool.api.text import clock, rfc3339, sentences
from accelpool.facts.attempt import TRIES, Attempt, Result
from accelpool.facts.record import Fault, RepairRecord
from accelpool.health.memory import is_held_against
from accelpool.repair import endings, requests, strikes
from accelpool.repair.advice import unhold_command
from accelpool.repair.attempts import fault_of, provider_block
from accelpool.repair.context import NodeRepair
from accelpool.repair.decision import Cancel, Decision, Take, Write, blocked, uncordoned
from accelpool.repair.needs import is_still_needed, next_move, while_restarting, why_unwanted
from accelpool.safety.rules import hands_off


def _enter(repair: NodeRepair, phase: Phase, saying: Decision | None = None) -> Decision:
    return replace(saying or Decision(), action=Write(repair.record.entering(phase, repair.now)), starts=False)


def _rest(repair: NodeRepair, record: RepairRecord | None = None) -> Decision:
    return Decision(Write((record or repair.record).at_rest(repair.node, repair.now)))


def _current(repair: NodeRepair) -> Attempt:
    assert repair.record.current  # A record that lacks it does not load.
    return repair.record.current


def _may_return(repair: NodeRepair) -> bool:
    has_given_way = requests.has_given_way(repair.record, repair.node, repair.cluster)
    return repair.is_fit and not (repair.is_wanted_down or has_given_way)


def _has_recovered(repair: NodeRepair) -> bool:
    return _may_return(repair) and repair.now >= repair.grace_ends


def _end(repair: NodeRepair) -> Decision:
    """Closes the repair, and lifts our cordon unless the node is on hold."""
    before, verdict = repair.record, repair.verdict
    record = strikes.closed(before, repair).ended(repair.now)
    lifts_cordon = before.has_our_cordon and not before.hold
    return Decision(uncordoned(record, verdict.message) if lifts_cordon else Write(record))


def _wait_for(attempt: Attempt, repair: NodeRepair) -> Decision:
    """A Job that has not begun is cancelled if its step is no longer wanted."""
    note = f"{attempt.step} is under way, and has until {clock(attempt.deadline)}"
    if repair.verdict.reason is Reason.TESTING and (repair.now > attempt.deadline or repair.verdict.pool.brake):
        note = f"{attempt.step} has been made, and a test must now pass"
    elif attempt.step.disruptive and endings.is_back(attempt, repair):
        note = f"{attempt.step} has been made, and the node must now stay sound for a few minutes"
    waiting = Decision(note=note, step=attempt.step, doing=attempt.step)
    why = why_unwanted(repair, attempt) if attempt.is_queued else None
    return replace(waiting, action=Cancel(attempt, why)) if why else waiting


# Phases at rest.


def _idle(repair: NodeRepair) -> Decision:
    record = repair.record
    if record.began and _has_recovered(repair):
        return _end(repair)
    is_old = names.REPAIR_ANNOTATION in repair.node.annotations and repair.now >= (record.forget or 0)
    if is_old and not record.open_request:
        return Decision(Write(None))
    return requests.undone(repair) or next_move(repair)


def _end_repair_of_fault(repair: NodeRepair) -> Decision | None:
    """For a fault that has gone while a requested reboot waits. The cordon is then only the request's.

    Otherwise the reboot would be taken for the cure, and the node would count toward maxUnhealthy until then.
    """
    record, verdict = repair.record, repair.verdict
    has_no_fault = repair.is_fit or (verdict.reason is Reason.TESTING and not is_held_against(verdict.memory))
    is_over = has_no_fault and repair.now >= repair.grace_ends and not repair.is_kept_as_offender
    if not (record.cause and repair.is_wanted_down and is_over):
        return None
    return Decision(Write(strikes.closed(record, repair).but(cause=None, fault=None, by_request=True)))


def _cordoned(repair: NodeRepair) -> Decision:
    if settled := requests.undone(repair) or _end_repair_of_fault(repair):
        return settled
    if _may_return(repair) and not repair.is_kept_as_offender:
        return _enter(repair, Phase.RECOVERING)
    decision = next_move(repair)
    return _enter(repair, Phase.PARKED, decision) if decision.parks and not decision.action else decision


def _parked(repair: NodeRepair) -> Decision:
    decision = next_move(repair)
    has_step_ahead = repair.verdict.state is State.DEGRADED and decision.step is not None
    can_move_on = not decision.parks and (has_step_ahead or repair.is_wanted_down or _may_return(repair))
    is_not_to_blame = repair.is_spared and not repair.is_kept_as_offender
    return _enter(repair, Phase.CORDONED) if (can_move_on or is_not_to_blame) and not decision.action else decision


def _recovering(repair: NodeRepair) -> Decision:
    if repair.is_broken or repair.is_wanted_down or repair.is_kept_as_offender:
        return _enter(repair, Phase.CORDONED)
    # A node is spared by what other nodes show, which leaves its own verdict as old as it was.
    may_be_a_blip = repair.is_spared and repair.now < (repair.record.since or 0) + repair.grace
    must_wait = may_be_a_blip or repair.verdict.awaits_figures or hands_off(repair.node)
    is_over = _has_recovered(repair) and not must_wait
    return _end(repair) if is_over else next_move(repair)


def _held(repair: NodeRepair) -> Decision:
    if repair.record.began and _has_recovered(repair) and not repair.is_kept_as_offender:
        return _end(repair)
    decision, hold = next_move(repair), repair.record.hold
    overdue = f"It was due back at {rfc3339(hold.until)}" if hold and hold.until and repair.now > hold.until else ""
    asked, way_out = repair.record.open_request, f"To end that, run {unhold_command(repair.verdict)}"
    note = sentences(f"On hold {hold}", overdue, f"A {asked.step} has been asked for" if asked else way_out)
    return decision if decision.action or decision.note else Decision(note=note.removesuffix("."))


def _has_a_later_fault(repair: NodeRepair) -> bool:
    was, fault = repair.record.fault, fault_of(repair.verdict)
    if not fault or not was:
        return bool(fault)
    is_another = fault.reason != was.reason or fault.lost > was.lost
    has_new_report = not set(fault.reports or ()) <= set(was.reports or ())
    return has_new_report or bool(fault.fatal and not was.fatal) or (is_another and repair.now >= repair.grace_ends)


def _fault_to_remember(repair: NodeRepair) -> Fault | None:
    """What is left of the fault that was overridden. Whatever has gone counts as a new fault if it returns."""
    was, fault = repair.record.fault, fault_of(repair.verdict)
    if not was or repair.verdict.reason.sound:
        return None
    if fault and not was.reason:
        return fault
    return was.but(lost=fault.lost) if fault and fault.reason == was.reason and fault.lost < was.lost else was


def _overridden(repair: NodeRepair) -> Decision:
    if call := repair.pending_call:
        return _wait_for(call, repair)
    if _has_recovered(repair):
        return _end(repair)
    if (fault := _fault_to_remember(repair)) != repair.record.fault:
        return Decision(Write(repair.record.but(fault=fault)))
    if _has_a_later_fault(repair):
        return Decision(Write(strikes.closed(repair.record, repair).ended(repair.now).but(attempts=())))
    name = repair.node.name
    commands = f"accelpool repair {name} --step STEP, or accelpool accept {name} --reason TEXT"
    closed = f" The taint {names.UNSAFE_TAINT} keeps jobs off it." * (names.UNSAFE_TAINT in repair.node.own_taints)
    waiting = Decision(note=f"Someone uncordoned it, so this fault gets no step.{closed} Run {commands}", parks=True)
    return requests.take_up(repair) or (waiting if repair.verdict.state is State.DEGRADED else Decision())


# Phases in which a step is under way.


def _restarting(repair: NodeRepair) -> Decision:
    attempt = _current(repair)
    if attempt.result is Result.INTENDED and not endings.has_begun(attempt, repair):
        return while_restarting(repair, _intended(attempt, repair))
    ending = endings.with_more_time(attempt, repair) or endings.of_restart(attempt, repair)
    return Decision(ending) if ending else while_restarting(repair, _wait_for(attempt, repair))


def _intended(attempt: Attempt, repair: NodeRepair) -> Decision:
    """For a step that is on record, and may never have been made: the operator died, or has yet to get an answer."""
    if repair.now > attempt.deadline:
        refused = repair.record.with_attempt(attempt.but(result=Result.REFUSED))
        is_worth_keeping = attempt.failures or attempt.can_land(repair.node, repair.now)
        return _rest(repair, refused if is_worth_keeping else repair.record.without(attempt.step))
    return _again(attempt, repair) or _wait_for(attempt, repair)


def _again(attempt: Attempt, repair: NodeRepair) -> Decision | None:
    """The next try at the same step, or what that waits for. None if the node needs something else, or nothing."""
    if not is_still_needed(repair, attempt):
        return None
    decision = next_move(repair)
    is_retry = isinstance(decision.action, Take) and decision.action.attempt.step is attempt.step
    return decision if is_retry or (decision.step is attempt.step and not decision.action) else None


def _draining(repair: NodeRepair) -> Decision:
    """A drain that pods hold up keeps its slot until drain.timeout, so that one node is emptied at a time."""
    decision, drain = next_move(repair), repair.record.draining
    is_wanted = repair.is_wanted_down or not (repair.is_fit or repair.record.by_request)
    has_time = drain is not None and repair.now < drain.until
    if decision.has_slot or (is_wanted and has_time and not decision.parks) or decision.starts:
        return decision
    return _rest(repair)


def _calling(repair: NodeRepair) -> Decision:
    attempt = _current(repair)
    if endings.has_begun(attempt, repair):
        return Decision(Write(repair.record.with_attempt(attempt.started()).entering(Phase.AWAITING, repair.now)))
    return _intended(attempt, repair)


def _backoff(repair: NodeRepair) -> Decision:
    """A node that was emptied keeps its slot while the provider fails, or every node in turn would be emptied."""
    attempt = _current(repair)
    if attempt.call and endings.has_begun(attempt, repair):
        return _calling(repair)
    retry = _again(attempt, repair)
    if repair.pending_call and repair.now <= attempt.deadline:
        return retry or blocked(attempt.step, provider_block(attempt))
    is_worth_a_slot = repair.record.draining or (attempt.failures or 0) < TRIES
    return retry if retry and retry.has_slot and is_worth_a_slot and not repair.pending_call else _rest(repair)


def _awaiting(repair: NodeRepair) -> Decision:
    attempt = _current(repair)
    ending = endings.with_more_time(attempt, repair) or endings.of_disruption(attempt, repair)
    return Decision(ending) if ending else _wait_for(attempt, repair)


def _overdue(repair: NodeRepair) -> Decision:
    """Waits until the call lands or lapses. Meanwhile only another reboot or recycle may start."""
    attempt = _current(repair)
    if attempt.has_booted(repair.node) and attempt.call and not repair.pending_call:
        late = attempt.started().but(deadline=round(repair.now + repair.policy.deadline(attempt.step), 3))
        return Decision(Write(repair.record.with_attempt(late).entering(Phase.AWAITING, repair.now)))
    if not (call := repair.pending_call):
        return _rest(repair)
    decision, overdue = (
        next_move(repair),
        blocked(call.step, (Guard.PROVIDER_FAILED, endings.why_overdue(call, repair))),
    )
    is_restart = isinstance(decision.action, Take) and decision.step is Step.RESTART_PLUGIN
    goes_on = (decision.starts or decision.has_slot) and not is_restart
    return decision if goes_on else overdue


PHASES: dict[Phase, Callable[[NodeRepair], Decision]] = {
    Phase.IDLE: _idle,
    Phase.RESTARTING: _restarting,
    Phase.CORDONED: _cordoned,
    Phase.DRAINING: _draining,
    Phase.CALLING: _calling,
    Phase.BACKOFF: _backoff,
    Phase.AWAITING: _awaiting,
    Phase.OVERDUE: _overdue,
    Phase.RECOVERING: _recovering,
    Phase.OVERRIDDEN: _overridden,
    Phase.PARKED: _parked,
    Phase.HELD: _held,
}
