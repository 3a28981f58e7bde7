"""When a step that was made for an earlier fault is not made again: the same kind of fault is back within a day."""

from accelpool.api.reasons import State, Step
from accelpool.facts.attempt import Attempt, Result
from accelpool.facts.record import MEMORY
from accelpool.health.verdict import Verdict
from accelpool.repair.context import NodeRepair
from accelpool.repair.decision import Write


def forgotten(repair: NodeRepair) -> Write | None:
    """Before a new fault's repair begins, drops the attempts of each repair that ended over a day ago.

    The record itself may be much older than that, since every hold, request and plugin restart renews it.
    """
    record = repair.record
    if record.cause or repair.verdict.state is not State.DEGRADED:
        return None
    recent = tuple(each for each in record.attempts if not each.over or repair.now < each.over + MEMORY)
    return Write(record.but(attempts=recent)) if len(recent) < len(record.attempts) else None


def _was_for_another_kind(reboot: Attempt, verdict: Verdict, remedies: tuple[Step, ...]) -> bool:
    is_of_an_earlier_repair = reboot.over is not None
    if Step.RECYCLE in remedies:
        # A reboot for a driver mismatch must not make the next fault of the hardware cost the machine.
        return not reboot.then_recycle and (is_of_an_earlier_repair or reboot.result is Result.CURED)
    # No step comes after this fault's reboot. It gets one in each repair, so two faults cannot take turns for ever.
    return is_of_an_earlier_repair and (bool(reboot.then_recycle) or reboot.cause not in (None, verdict.reason))


def rules_out(attempt: Attempt, verdict: Verdict, remedies: tuple[Step, ...]) -> bool:
    """Whether an attempt rules out the same step for the node's present fault, which has these remedies."""
    is_unrelated = attempt.step is Step.REBOOT and _was_for_another_kind(attempt, verdict, remedies)
    is_unrelated |= attempt.failed_on_another_fault(verdict.reason, verdict.cause.remedies)
    return attempt.is_spent and not is_unrelated
