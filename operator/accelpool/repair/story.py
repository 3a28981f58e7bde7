"""How a node's repair stands, in words."""

from accelpool.api.reasons import State
from accelpool.api.text import clock, sentences
from accelpool.facts.attempt import Attempt, Result
from accelpool.facts.cluster import Cluster
from accelpool.facts.record import RepairRecord, read_record
from accelpool.health.roster import Roster
from accelpool.health.verdict import Verdict
from accelpool.repair.advice import advice, warning_texts
from accelpool.repair.decision import Decision

_RESULTS = {Result.CURED: ", which helped", Result.FAILED: ", which did not help"}


def _made(attempt: Attempt) -> str:
    through = f" ({attempt.provider})" if attempt.provider else ""
    # What was asked for may have had no fault to cure.
    result = (
        ", on request" if attempt.requested and attempt.result is Result.CURED else _RESULTS.get(attempt.result, "")
    )
    return f"{attempt.step.past} at {clock(attempt.tried)}{through}{result}"


def history(record: RepairRecord) -> list[str]:
    """The steps so far, in order."""
    made = [attempt for attempt in record.attempts if attempt.result not in (Result.INTENDED, Result.REFUSED)]
    steps = [(attempt.tried, _made(attempt)) for attempt in made]
    for attempt in record.attempts:
        if attempt.refused_for_good and any(later.tried > attempt.tried for later in made):
            steps.append((attempt.tried, f"{attempt.step} was passed over, as {attempt.refusal}"))
    if cordon := record.cordon:
        steps.append((cordon.at, f"Cordoned at {clock(cordon.at)}" if cordon.ours else "Cordoned by someone else"))
    return [text for _, text in sorted(steps)]


def unconfirmed(verdict: Verdict) -> str:
    """What follows from a suspicion."""
    if not verdict.suspicion:
        return ""
    stalled = verdict.inquiry.why_no_result if verdict.inquiry else ""
    probe = f"Our probe cannot run, as {stalled}" if stalled else "Our probe will show whether the machine is to blame"
    return sentences("Only workloads show this, so no step is taken", probe)


def story(verdict: Verdict, roster: Roster, cluster: Cluster, decision: Decision | None) -> str:
    """The verdict's message, followed by the steps so far, the next, and any warnings."""
    record, steps = read_record(verdict.node), []
    if decision and (record.under_repair or verdict.state is State.DEGRADED):
        steps = history(record)
    warnings = (f"Warning: {text}" for text in warning_texts(verdict, roster, cluster))
    told, note = verdict.as_suspected, decision.note if decision else ""
    return sentences(told.with_fix(advice(told, roster, cluster)), unconfirmed(verdict), *steps, note, *warnings)
