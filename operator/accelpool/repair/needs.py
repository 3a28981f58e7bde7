"""What a node needs next: to take up a request, that request's step, or the pool's own step for its fault."""

from dataclasses import replace

from accelpool.api.reasons import CURES, Guard, Reason, State, Step
from accelpool.api.repair import SELF_TEST
from accelpool.api.text import clock
from accelpool.facts.attempt import Attempt, Result
from accelpool.facts.repair import Repair
from accelpool.repair import requests
from accelpool.repair.advice import is_beyond_the_pool
from accelpool.repair.attempts import opened
from accelpool.repair.context import NodeRepair
from accelpool.repair.cordon import cordon_while
from accelpool.repair.decision import Decision, Take, Write, blocked
from accelpool.repair.ladder import lasting_remedies
from accelpool.repair.restarts import last_restart
from accelpool.repair.steps import kept_as_offender, next_step, requested_step
from accelpool.repair.strikes import is_repeat_offender
from accelpool.safety.rules import hands_off
from accelpool.safety.workload import marked_busy, why_busy, why_known_busy, workloads

_PODS_NOT_READ = "its pods have not been read"
_IN_ROLLOUT = Decision(note="The plugin's rollout is replacing its pod")


def is_still_needed(repair: NodeRepair, attempt: Attempt) -> bool:
    if attempt.requested:
        return requests.being_served(repair.record, repair.node, repair.cluster) is not None
    return repair.verdict.state is State.DEGRADED or _lost_in_reboot(repair) is not None


def why_unwanted(repair: NodeRepair, attempt: Attempt) -> str | None:
    """Why a step that the provider has only queued should no longer be made."""
    verdict, node = repair.verdict, repair.node
    has_no_fault = verdict.state is State.IGNORED if attempt.requested else repair.is_fit
    is_theirs = repair.record.is_in_a_persons_hands(node)
    reasons = {
        "someone uncordoned the node": not node.unschedulable,
        "the request no longer stands": attempt.requested and not is_still_needed(repair, attempt),
        "a person has taken the node out of service": not attempt.requested and is_theirs,
        f"the node is {verdict.state}": verdict.in_other_hands or has_no_fault,
        "the pool no longer allows it": not attempt.requested and attempt.step not in repair.policy.steps,
        "the node has booted meanwhile": attempt.step.replaces_machine and attempt.has_booted(node),
        "the window has closed": repair.guards.window(),
    }
    known = repair.cluster.knows_pods_on(node.name) and node.ready
    held = verdict.pool.brake or hands_off(node) or (why_busy(node, repair.cluster) if known else marked_busy(node))
    return next((why for why, holds in reasons.items() if holds), held or None)


def _lost_in_reboot(repair: NodeRepair) -> Attempt | None:
    """A reboot of ours, which the ledger confirms, that the node has not come back from."""
    node, reboot = repair.node, repair.record.attempt(Step.REBOOT)
    if repair.verdict.reason is not Reason.NODE_NOT_READY or not repair.record.cordon:
        return None
    if not reboot or reboot.result is not Result.FAILED:
        return None
    handed_back = (reboot.hand_back and reboot.hand_back.at) or 0
    if repair.now < max(repair.verdict.since, handed_back) + repair.verdict.pool.spec.health.startup_grace:
        return None  # It has only just gone down or been given back, so someone else may be booting it.
    # A machine that never booted again was marked as down by the control plane, whose clock can be trusted.
    went_down = min(node.started, node.ready_changed) if node.boot_id == reboot.subject else node.started
    entries = (entry for entry in repair.guards.ledger.entries if (entry.uid, entry.step) == (node.uid, Step.REBOOT))
    return reboot if any(went_down <= entry.deadline and not entry.unconfirmed for entry in entries) else None


def _with_no_fault(repair: NodeRepair) -> Decision:
    verdict, cordon = repair.verdict, repair.record.cordon
    if verdict.reason is Reason.STARTING and repair.node.name in repair.context.install.swapping:
        return _IN_ROLLOUT
    if not cordon or repair.record.hold:
        return Decision()
    if repair.is_kept_as_offender:
        return kept_as_offender(repair.node)
    note = ""
    if held := hands_off(repair.node):
        note = f"It stays cordoned, as {held}"
    elif verdict.reason is Reason.TESTING:
        busy = why_known_busy(repair.node, repair.cluster)
        note = f"The self-test waits, as {busy}" if busy else ""
    elif verdict.awaits_figures:
        note = "It stays cordoned for a few minutes, as an exporter has yet to show sound figures"
    elif verdict.reason.sound and cordon.ours:
        note = f"Uncordoning at {clock(repair.grace_ends)}"
    return Decision(note=note, step=Step.CORDON)


def _is_damaged(repair: NodeRepair) -> bool:
    """By the machine's own word, or by a test that like machines pass."""
    verdict = repair.verdict
    has_failed = verdict.reason is Reason.SELF_TEST_FAILED and not repair.guards.roster.test_is_unproven(verdict)
    return verdict.fatal or has_failed


def _closed_if_damaged(repair: NodeRepair, waiting: Decision) -> Decision:
    """Damage closes the node to new jobs at once, whatever its cure must wait for."""
    if not _is_damaged(repair) or repair.record.cordon:
        return waiting
    # Someone may reboot it within the grace, and it would then look sound before its strikes had been counted.
    return cordon_while(replace(repair, marks_as_offender=is_repeat_offender(repair)), waiting)


def _left_alone(repair: NodeRepair) -> Decision | None:
    node = repair.node
    if repair.record.hold:
        return Decision()
    if held := hands_off(node) or (repair.verdict.in_other_hands and repair.verdict.cause.evidence):
        return Decision(note=f"No step is taken, as {held}")
    if not repair.policy.steps:
        why = repair.cluster.installation.limit or "spec.remediation.steps is empty"
        return Decision(note=f"This is only reported, as {why}", parks=True)
    if repair.record.is_in_a_persons_hands(node):
        why = f"someone else has cordoned it. Uncordon it, or run accelpool repair {node.name} --step STEP"
        return replace(blocked(None, (Guard.CORDONED_BY_OTHER, why), "Its repair"), parks=True)
    if node.name not in repair.context.install.swapping:
        return None
    if repair.verdict.supply.awaits_idle and (busy := why_busy(node, repair.cluster)):
        note = f"The plugin's rollout will replace its pod once the node is idle: {busy}"
        return _closed_if_damaged(repair, Decision(note=note))
    return _closed_if_damaged(repair, _IN_ROLLOUT)


def while_restarting(repair: NodeRepair, waiting: Decision) -> Decision:
    may_close = repair.verdict.state is State.DEGRADED and not waiting.action and not _left_alone(repair)
    return _closed_if_damaged(repair, waiting) if may_close else waiting


def _has_had_its_restart(repair: NodeRepair) -> bool:
    last = last_restart(repair)
    return last is not None and last.result is Result.FAILED and last.tried >= repair.verdict.since


def _during_grace(repair: NodeRepair) -> str:
    if is_beyond_the_pool(repair.verdict, repair.guards.roster):
        return "Nothing follows by itself, as spec.remediation.steps allows no step that cures this"
    which = "other step" if _is_damaged(repair) and Step.CORDON in repair.policy.steps else "step"
    return f"No {which} is taken before {clock(repair.grace_ends)}"


def _for_fault(repair: NodeRepair, among: tuple[Step, ...] = CURES) -> Decision:
    verdict, lost = repair.verdict, _lost_in_reboot(repair)
    if not lost and verdict.state is not State.DEGRADED:
        return _with_no_fault(repair)
    if alone := _left_alone(repair):
        return alone
    if repair.is_spared and _has_had_its_restart(repair):
        return Decision()
    remedies = ((Step.RECYCLE,) if lost.then_recycle else ()) if lost else lasting_remedies(repair)
    if remedies is None:
        return _closed_if_damaged(repair, Decision(note=_during_grace(repair)))
    if (pods := workloads(repair.node.name, repair.cluster)) is None:
        guard = Guard.INSPECTION_FAILED if repair.node.name in repair.cluster.inspections else None
        return _closed_if_damaged(repair, Decision(note="No step is taken until its pods have been read", guard=guard))
    return next_step(repair, tuple(step for step in remedies if step in among), pods)


def _why_request_waits(repair: NodeRepair) -> str:
    if repair.verdict.in_other_hands:
        return repair.verdict.cause.evidence
    if repair.node.name in repair.context.install.swapping:
        return "the plugin's rollout is replacing its pod"
    return hands_off(repair.node) or ("" if repair.cluster.knows_pods_on(repair.node.name) else _PODS_NOT_READ)


def _request_step(repair: NodeRepair, request: Repair) -> Decision:
    name, step = repair.node.name, Step(request.step)
    if not (why := _why_request_waits(repair)):
        return requested_step(replace(repair, request=request), step, workloads(name, repair.cluster) or [])
    # This node may be idle, and so come first. The busy nodes after it in this plan must not take its turn.
    repair.guards.idle_node_waits |= why == _PODS_NOT_READ and name not in repair.cluster.inspections
    return Decision(note=f"{step} waits: {why}", step=step)


def _restart_meanwhile(repair: NodeRepair) -> Decision | None:
    """The pool's own restart of the plugin, if that is its next step and can be made now."""
    own = _for_fault(repair, among=(Step.RESTART_PLUGIN,))
    return own if isinstance(own.action, Take) else None


def _begin_repair_of_fault(repair: NodeRepair) -> Decision | None:
    """For a node that broke after a request had cordoned it. Only the pool's own repair can count as a strike."""
    record = repair.record
    has_new_fault = record.cordon and not record.cause and repair.is_surely_broken
    may_cordon = Step.CORDON in repair.policy.steps and not repair.verdict.pool.brake
    if not (has_new_fault and may_cordon) or _left_alone(repair):
        return None
    return Decision(Write(opened(replace(repair, marks_as_offender=is_repeat_offender(repair)), record.phase)))


def _while_request_waits(repair: NodeRepair, waiting: Decision) -> Decision:
    """A reboot or a recycle can wait for days. A broken node is still cordoned, and still gets its plugin restarted.

    If the request is for a restart, the pool's other steps go on too.
    """
    must_wait_long = repair.is_wanted_down and repair.record.phase.is_at_rest and not waiting.has_slot
    if must_wait_long and (restart := _restart_meanwhile(repair)):
        return restart
    if repair.is_wanted_down and repair.record.cordon:
        return _begin_repair_of_fault(repair) or waiting
    own = _for_fault(repair)
    is_cordon = (isinstance(own.action, Write) and own.action.unschedulable) or (own.step is Step.CORDON and own.guard)
    return own if is_cordon or not (repair.is_wanted_down or waiting.guard) else waiting


def _for_request(repair: NodeRepair) -> Decision | None:
    """None leaves the node to the pool's own steps: one is about to be made, or only a test is asked for."""
    request, current = requests.being_served(repair.record, repair.node, repair.cluster), repair.record.current
    is_pools_turn = current and current.result is Result.INTENDED and not current.requested
    if not request or request.step == SELF_TEST or is_pools_turn:
        return None
    decision = _request_step(repair, request)
    is_left_broken = repair.verdict.state is State.DEGRADED and not (decision.action or current)
    return _while_request_waits(repair, decision) if is_left_broken else decision


def next_move(repair: NodeRepair) -> Decision:
    return requests.take_up(repair) or _for_request(repair) or _for_fault(repair)
