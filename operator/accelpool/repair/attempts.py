"""Making an attempt at a step, and pacing the retries of one that failed."""

from collections.abc import Iterator

from accelpool.api.backoff import backoff
from accelpool.api.phases import Phase
from accelpool.api.reasons import Guard, State, Step
from accelpool.api.text import fingerprint, quote, sentences
from accelpool.facts.attempt import Attempt, Call, Failure, Result
from accelpool.facts.observed import Memory
from accelpool.facts.record import Fault, RepairRecord
from accelpool.health.measured import key_of
from accelpool.health.verdict import Verdict
from accelpool.repair import strikes
from accelpool.repair.context import NodeRepair
from accelpool.repair.decision import Block, Decision, blocked, tried_again


def _standing_reports(memory: Memory) -> Iterator[tuple[tuple[object, ...], str]]:
    """What each detector's report or exporter's figure says, with the boot in which it began."""
    yield from (((each.source, each.reason), each.boot_id) for each in memory.faults if each.lasted)
    yield from ((key_of(each), each.boot_id) for each in memory.measured or () if each.lasted)


def _reports(memory: Memory) -> tuple[str, ...]:
    return tuple(sorted(fingerprint([*says, boot]) for says, boot in _standing_reports(memory)))


def has_another_report(before: Fault, old_boot: str, memory: Memory) -> bool:
    """Whether a report stands that is not one from before a reboot, nor such a one made anew."""
    return any(
        {fingerprint([*says, boot]), fingerprint([*says, old_boot])}.isdisjoint(before.reports or ())
        for says, boot in _standing_reports(memory)
    )


def fault_of(verdict: Verdict) -> Fault | None:
    if verdict.state is not State.DEGRADED:
        return None
    reports = _reports(verdict.memory) or None
    return Fault(reason=verdict.reason, lost=verdict.count.lost, fatal=verdict.fatal or None, reports=reports)


def opened(repair: NodeRepair, phase: Phase) -> RepairRecord:
    """The node's record in a phase that begins something. The repair is opened, if it is not open yet."""
    before = repair.record
    record = before.entering(phase, repair.now).but(
        began=before.began or round(repair.now, 3), fault=fault_of(repair.verdict) or before.fault
    )
    if repair.request:
        return record if before.began else record.but(by_request=True)
    if not record.cause:
        record = strikes.opened(record, repair).but(cause=repair.verdict.reason.value, by_request=None)
    return record.but(repeat_offender=record.repeat_offender or repair.marks_as_offender or None)


def new_attempt(repair: NodeRepair, step: Step, subject: str, provider: str | None = None) -> Attempt:
    before, now = repair.record.unfinished(step), repair.now
    standing = repair.pending_call.call if repair.pending_call and repair.pending_call.step is step else None
    return Attempt(
        step=step,
        result=Result.INTENDED,
        at=before.at if before else now,
        tried=now,
        deadline=now + repair.policy.deadline(step),
        subject=subject,
        dark=repair.verdict.dark_resource,
        requested=bool(repair.request) or None,
        provider=provider,
        call=standing or (Call.UNKNOWN if step.disruptive else None),
        failures=before.failures if before else None,
        refusals=before.refusals if before else None,
        failure=Failure.DOUBTFUL if standing is Call.UNKNOWN else None,
        error=before.error if before else None,
    )


def _retry_at(attempt: Attempt, repair: NodeRepair) -> float:
    deadline, traits = repair.policy.deadline(attempt.step), repair.context.providers.get(attempt.provider or "")
    pause = backoff(deadline / 80, attempt.failures, deadline) if attempt.failures else 0
    if attempt.call is Call.UNKNOWN and not (traits and traits.repeatable):
        pause = max(pause, deadline / 3)  # The call may have been made. By then, it would show on the Node.
    return attempt.tried + pause if pause else 0


def provider_block(attempt: Attempt) -> Block:
    guard = Guard.NO_PROVIDER if attempt.failure is Failure.UNSUITABLE else Guard.PROVIDER_FAILED
    return guard, f"{attempt.provider or 'the API server'} said {quote(attempt.error or '', 400)}"


def backing_off(repair: NodeRepair, step: Step) -> Decision | None:
    before = repair.record.unfinished(step)
    if not before or repair.now >= _retry_at(before, repair):
        return None
    if before.failures:
        return blocked(step, provider_block(before))
    return Decision(note=f"Waiting to see whether the {step} was started", step=step, doing=step)


def as_retry(repair: NodeRepair, step: Step, decision: Decision) -> Decision:
    before = repair.record.attempt(step)
    if not before or not before.failures or decision.guard:
        return decision
    return tried_again(decision, step, provider_block(before))


def why(repair: NodeRepair) -> str:
    """What a step is being made for."""
    if not (request := repair.request):
        return sentences(repair.verdict.finding)
    return sentences(f"{request.name} asks for a {request.step}: {request.intent.reason or 'no reason given'}")
