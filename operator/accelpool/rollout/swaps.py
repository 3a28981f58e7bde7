"""A rollout's state machine: one stored swap for each node, and one function for each phase of its trial.

New settings (canaries.py), a move between pools (the same) and giving way to another plugin (handover.py) differ only
in their `Change`. What follows a failed trial is in reverts.py. docs/plugin.md draws the whole.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Protocol

from accelpool.api.phases import SwapPhase
from accelpool.api.reasons import Reason, State
from accelpool.health.verdict import Verdict
from accelpool.health.waiting import has_cloud_notice
from accelpool.placement.installed import Halt, RolloutRecord, Swap, revision
from accelpool.rollout.context import RolloutContext, pod_uid
from accelpool.safety.removal import Removal

_MOST_INTERRUPTIONS = 3
_NO_PLUGINS_DOING = (Reason.RESOURCE_MISSING, Reason.FABRIC_DEGRADED, Reason.DEVICE_FAULT_MEASURED)


class Change(Protocol):
    def removal(self, verdict: Verdict) -> Removal | None:
        """What takes the node's present plugin away, if that is allowed now."""

    def is_untouched(self, verdict: Verdict, swap: Swap) -> bool:
        """Whether the node still has the plugin that it had."""

    def is_stopping(self, verdict: Verdict, swap: Swap) -> bool:
        """Whether a pod that must end is still there."""

    def runs_since(self, verdict: Verdict, swap: Swap) -> float | None:
        """Since when the new plugin has been running, if it is."""

    def has_own_fault(self, verdict: Verdict, swap: Swap) -> bool:
        """Whether the node's failure would say nothing about the new plugin."""


class End(Enum):
    PASSED = auto()
    DROPPED = auto()
    """It proves nothing either way."""
    INTERRUPTED = auto()
    FAILED = auto()
    LEFT = auto()


@dataclass(frozen=True)
class _Trial:
    swap: Swap
    verdict: Verdict
    change: Change
    context: RolloutContext

    @property
    def works_since(self) -> float | None:
        verdict, since = self.verdict, self.change.runs_since(self.verdict, self.swap)
        # The first node with a new sharing has no peers to give it a count.
        is_whole = verdict.state is State.HEALTHY or verdict.reason is Reason.EXPECTED_COUNT_UNKNOWN
        works = is_whole if self.swap.must_be_healthy else advertises(verdict)
        return since if works else None

    def within_deadline(self, phase: SwapPhase) -> Swap | End:
        if self.context.now <= self.swap.began + self.context.deadline:
            return self.swap.but(phase=phase, working_since=None)
        return End.FAILED if self.swap.had_devices else End.DROPPED


def advertises(verdict: Verdict) -> bool:
    return verdict.node.ready and verdict.count.allocatable > 0


def _pending(trial: _Trial) -> Swap | End:
    """The old pod still runs, so the trial has not started.

    It is dropped after half the deadline, so that a late start cannot time out.
    """
    in_time = trial.context.now < trial.swap.began + trial.context.deadline / 2
    return trial.swap.but(phase=SwapPhase.PENDING) if in_time and trial.change.removal(trial.verdict) else End.DROPPED


def _stopping(trial: _Trial) -> Swap | End:
    is_stopping = trial.change.is_stopping(trial.verdict, trial.swap) and trial.works_since is None
    return trial.within_deadline(SwapPhase.STOPPING) if is_stopping else _starting(trial)


def _starting(trial: _Trial) -> Swap | End:
    return trial.within_deadline(SwapPhase.STARTING) if trial.works_since is None else _soaking(trial)


def _soaking(trial: _Trial) -> Swap | End:
    if (since := trial.works_since) is None:
        return _starting(trial)
    if trial.context.now >= since + trial.context.grace:
        return End.PASSED
    return trial.swap.but(phase=SwapPhase.SOAKING, working_since=round(since, 3))


_ONCE_TOUCHED: dict[SwapPhase, Callable[[_Trial], Swap | End]] = {
    SwapPhase.PENDING: _stopping,
    SwapPhase.STOPPING: _stopping,
    SwapPhase.STARTING: _starting,
    SwapPhase.SOAKING: _soaking,
}


def _after_leaving(swap: Swap, verdict: Verdict | None, record: RolloutRecord) -> End:
    """An autoscaler or a health check may have taken the node because the plugin broke it. The cloud does not."""
    if swap.phase is SwapPhase.SOAKING:
        return End.DROPPED
    has_notice = verdict is not None and has_cloud_notice(verdict.node)
    is_bad_luck = (has_notice or swap.spot) and (record.interrupted or 0) < _MOST_INTERRUPTIONS
    return End.INTERRUPTED if is_bad_luck else End.LEFT


def _advanced(swap: Swap, verdict: Verdict | None, change: Change, context: RolloutContext) -> Swap | End:
    if verdict and change.is_untouched(verdict, swap):
        return _pending(_Trial(swap, verdict, change, context))
    if not verdict or verdict.state is State.IGNORED:
        return _after_leaving(swap, verdict, context.record)
    is_another_fault = swap.must_be_healthy and verdict.reason in _NO_PLUGINS_DOING and not verdict.count.short
    if is_another_fault or change.has_own_fault(verdict, swap):
        return End.DROPPED
    return _ONCE_TOUCHED[swap.phase](_Trial(swap, verdict, change, context))


def halted(record: RolloutRecord, node: str, message: str, resume: str, now: float) -> RolloutRecord:
    """The record after one node has failed. A batch of canaries reverts whole, since it shares one template."""
    swap = record.swaps[node]
    batch = {node: swap} if swap.rival else record.canaries
    reverting = {"phase": SwapPhase.REVERTING, "began": round(now, 3), "working_since": None}
    record = record.but(swaps=record.swaps | {name: each.but(**reverting) for name, each in batch.items()})
    if swap.rival:
        return record.but(handover_halt=record.handover_halt or Halt(revision="", message=message, resume=resume))
    return record.but(halt=Halt(revision=revision(record.target), message=message, resume=resume))


def _ended(record: RolloutRecord, name: str, end: End, context: RolloutContext) -> RolloutRecord:
    swap, done = record.swaps[name], record.with_swap(name, None)
    new, verdict = swap.rival or record.what_is_new, context.member(name, swap.uid)
    if end is End.PASSED:
        count = {"handed_over": (done.handed_over or 0) + 1} if swap.rival else {"proven": done.proven + 1}
        return done.but(interrupted=None, **count)
    if end is End.INTERRUPTED:
        return done.but(interrupted=(done.interrupted or 0) + 1)
    if end is End.DROPPED:
        is_stuck = verdict and pod_uid(verdict) == swap.old_pod and context.is_dark_from_a_trial(verdict)
        return record.with_swap(name, swap.but(phase=SwapPhase.STUCK, back_to=None)) if is_stuck else done
    if verdict and end is End.FAILED:
        why = f"node {name} did not come back with {new}: {verdict.finding}"
    else:
        why = f"node {name} left before it had been seen to work with {new}"
    return halted(record, name, why, context.pool.resume, context.now)


def advance(record: RolloutRecord, canaries: Change, handovers: Change, context: RolloutContext) -> RolloutRecord:
    """The record with each node of the present batch moved on."""
    for name, swap in record.trials.items():
        if name in record.trials:  # Another node's failure may have ended the batch.
            result = _advanced(swap, context.member(name, swap.uid), handovers if swap.rival else canaries, context)
            record = (
                _ended(record, name, result, context) if isinstance(result, End) else record.with_swap(name, result)
            )
    return record


def new_swap(verdict: Verdict, now: float, **fields: object) -> Swap:
    node = verdict.node
    swap = Swap(phase=SwapPhase.PENDING, began=now, uid=node.uid, spot=node.is_spot or None)
    return swap.but(**{"must_be_healthy": verdict.state is State.HEALTHY} | fields)
