"""Carrying out the planner's action for one node.

Whatever starts something is decided again on facts read just now, and is on record before it is done: first the
ledger's slot, then the node's own record, then the evidence. The process may die between any two writes.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Protocol

from accelpool.act.gate import Gate, Judge, RemovalRequest
from accelpool.act.ledger import Ledgers
from accelpool.act.nodes import Nodes
from accelpool.act.providers import PROVIDERS
from accelpool.act.providers.base import Order, Provider, ProviderError
from accelpool.api.phases import Phase
from accelpool.api.reasons import Step
from accelpool.api.text import listed, sentences
from accelpool.facts.attempt import Attempt, Call, Failure, Result
from accelpool.facts.node import Node
from accelpool.facts.record import RepairRecord, read_record, why_unreadable
from accelpool.health.roster import Roster
from accelpool.health.verdict import Verdict
from accelpool.observe.observer import Observer
from accelpool.repair.decision import Cancel, Decision, Outcome, Take, Write
from accelpool.repair.history import REQUESTED
from accelpool.safety.removal import DeletePluginPod, EvictPods, Removal

_ASK_AGAIN = 2


@dataclass(frozen=True)
class RepairSnapshot:
    verdict: Verdict
    decision: Decision
    roster: Roster


class Planner(Judge, Protocol):
    def snapshot(self, name: str, as_if: RepairRecord | None = None) -> RepairSnapshot | None:
        """The node's latest decision; or the one that it would get if its record were `as_if`."""

    def report(self, verdict: Verdict, outcome: Outcome) -> None: ...


def _is_same(one: RepairSnapshot, other: RepairSnapshot) -> bool:
    return one.verdict.node.uid == other.verdict.node.uid and one.verdict.pool == other.verdict.pool


class _StepRequest(RemovalRequest):
    has_intent = True

    def __init__(self, steps: "Steps", first: RepairSnapshot, take: Take) -> None:
        self.provider = steps.provider(first.verdict, take.attempt, take.why)
        self.snapshot, self.take = first, take
        self._steps, self._first, self._planned = steps, first, take.attempt
        self._record_before: RepairRecord | None = None

    @property
    def attempt(self) -> Attempt:
        """The provider was checked for the attempt as first planned, whose time names it."""
        return self.take.attempt.but(at=self._planned.at)

    def due(self) -> Removal | None:
        # Once the intent is stored, the planner takes the step to be in flight. So ask as if it were not.
        snapshot = self._steps.planner.snapshot(self._first.verdict.node.name, self._record_before)
        take, planned = snapshot.decision.action if snapshot else None, self._planned
        if not snapshot or not _is_same(snapshot, self._first) or not isinstance(take, Take):
            return None
        if (take.attempt.provider, take.attempt.subject) != (planned.provider, planned.subject):
            return None
        if self._record_before is None:
            self.snapshot, self.take = snapshot, take
        return take.removal

    async def store_intent(self) -> bool:
        verdict, take = self.snapshot.verdict, self.take
        if take.entry:
            entry = take.entry.but(attempt=self.attempt.at, call=take.entry.call and self.attempt.for_ledger())
            if not await self._steps.ledgers.claim(verdict.pool, self.snapshot.roster, entry):
                return False
        before = read_record(verdict.node)
        record = take.record if isinstance(take.removal, EvictPods) else take.record.with_attempt(self.attempt)
        await self._steps.nodes.write(verdict.node, {}, Write(record), shields=take.attempt.step is Step.REBOOT)
        # Copy `forget` into the pre-intent record. Otherwise replanning treats it as expired, and removes it.
        self._record_before = before.but(forget=record.forget)
        await self._steps.keep_evidence(verdict.node.name)
        return True

    async def withdraw_intent(self) -> None:
        before, step = self._record_before, self._planned.step

        def restored(record: RepairRecord) -> RepairRecord:
            assert before
            previous = before.attempt(step)
            record = record.with_attempt(previous) if previous else record.without(step)
            return record.but(phase=before.phase, since=before.since, step=before.step, draining=before.draining)

        await self._steps.amend(self.snapshot.verdict.node, restored)


class Steps:
    def __init__(
        self,
        observer: Observer,
        namespace: str,
        planner: Planner,
        ledgers: Ledgers,
        keep_evidence: Callable[[str], Awaitable[None]],
    ) -> None:
        self.keep_evidence = keep_evidence
        self.planner, self.ledgers, self.nodes = planner, ledgers, Nodes(observer)
        self._observer, self._namespace, self._gate = observer, namespace, Gate(observer, planner)

    async def carry_out(self, snapshot: RepairSnapshot) -> float | None:
        """Returns how long to wait before the node's next action, if at all."""
        match snapshot.decision.action:
            case Write() as write:
                return await self._write(snapshot, write)
            case Take() as take:
                await self._take(_StepRequest(self, snapshot, take))
            case Cancel() as cancel:
                return None if await self._cancel(snapshot.verdict, cancel) else _ASK_AGAIN
        return None

    def provider(self, verdict: Verdict, attempt: Attempt, why: str = "") -> Provider | None:
        kind = PROVIDERS.get(attempt.provider or "")
        reason = REQUESTED if attempt.requested else verdict.reason.value
        order = Order(verdict.node, verdict.pool, attempt.step, attempt.at, reason, why)
        return kind(order, self._observer, self._namespace) if kind else None

    async def amend(self, node: Node, change: Callable[[RepairRecord], RepairRecord]) -> None:
        """What was done, or not done after all, must get on record whatever else has changed on the node meanwhile."""

        async def write(current: Node) -> None:
            if current.uid == node.uid and not why_unreadable(current):
                await self.nodes.write(current, {}, Write(change(read_record(current))))

        await self.nodes.retry_on_conflict(node.name, write)

    async def _write(self, snapshot: RepairSnapshot, write: Write) -> float | None:
        verdict = snapshot.verdict
        if snapshot.decision.starts:
            await self.planner.refresh(verdict.node.name, consistent=False)
            fresh = self.planner.snapshot(verdict.node.name)
            if not fresh or not _is_same(fresh, snapshot) or not fresh.decision.starts:
                return None
            if not isinstance(fresh.decision.action, Write):
                return None
            verdict, write = fresh.verdict, fresh.decision.action
        elif await self._must_keep_call(verdict, write):
            return _ASK_AGAIN
        await self.nodes.write(verdict.node, {}, write)
        if write.outcome:
            self.planner.report(verdict, write.outcome)
        return None

    async def _must_keep_call(self, verdict: Verdict, write: Write) -> bool:
        """Before a write drops a call, the provider is asked whether it may yet act. The node alone cannot show that.

        A call that got no answer may have gone through. And someone else may have rebooted the node, while our own
        Job has yet to run. A call that was made after all is recorded, and one that is only queued is cancelled.
        """
        node, record = verdict.node, read_record(verdict.node)
        attempt = record.current or record.open_recycle(self._observer.clock.now())
        after = write.record.attempt(attempt.step) if attempt and write.record else None
        if (
            not attempt
            or not attempt.call
            or (after and after.call)
            or not (provider := self.provider(verdict, attempt))
        ):
            return False
        if not attempt.has_booted(node):
            was_made = attempt.call is Call.UNKNOWN and await _may_still_act(provider)
            if was_made:
                await self._record(node, attempt.started())
            return was_made
        if await provider.can_cancel():
            await provider.cancel()
        was_given_up = not node.unschedulable and self._observer.clock.now() > attempt.deadline  # By a person.
        return (attempt.step.replaces_machine or not was_given_up) and await _may_still_act(provider)

    async def _cancel(self, verdict: Verdict, cancel: Cancel) -> bool:
        node, attempt, provider = verdict.node, cancel.attempt, self.provider(verdict, cancel.attempt)
        if not provider or not await provider.can_cancel():
            return False

        def called_off(record: RepairRecord) -> RepairRecord:
            record = record.without(attempt.step)
            return record if record.phase is Phase.OVERRIDDEN else record.at_rest(node, self._observer.clock.now())

        # If this process dies next, an Intended step lapses, where a Started one would count as made.
        await self._record(node, attempt.but(result=Result.INTENDED, call=Call.UNKNOWN))
        await provider.cancel()
        await self.amend(node, called_off)
        message = f"The {attempt.step} had not begun, and was called off: {cancel.why}."
        self.planner.report(verdict, Outcome(attempt.step, "Cancelled", "StepCancelled", message, warning=False))
        return True

    async def _take(self, request: _StepRequest) -> None:
        try:
            taken = await self._gate.take(request)
        except ProviderError as error:
            await self._failed(request.snapshot.verdict, request.attempt, error)
            return
        verdict, attempt = request.snapshot.verdict, request.attempt
        if isinstance(taken, EvictPods):
            message = f"Evicted {listed([pod.key for pod in taken.pods])} for a {attempt.step}."
            self.planner.report(verdict, Outcome(attempt.step, "Evicted", "Draining", message))
            await self.planner.refresh(verdict.node.name, consistent=True)
        elif taken:
            what = f"{attempt.step.event} through {attempt.provider}"
            if isinstance(taken, DeletePluginPod):
                what = f"Deleted the plugin's pod {taken.pod.key}"
            why = request.take.why if attempt.requested else verdict.finding
            message = sentences(f"{what}: {why}", request.snapshot.decision.passed_over)
            self.planner.report(verdict, Outcome(attempt.step, "Started", attempt.step.event, message))
            await self._record(verdict.node, attempt.started())

    async def _failed(self, verdict: Verdict, attempt: Attempt, error: ProviderError) -> None:
        await self._record(verdict.node, attempt.after(error.failure, str(error), self._observer.clock.now()))
        message = f"{attempt.step} through {attempt.provider or 'the API server'} failed: {error}"
        self.planner.report(verdict, Outcome(attempt.step, "Refused", "ProviderFailed", message))

    async def _record(self, node: Node, attempt: Attempt) -> None:
        """Stores what has become of an attempt, with the phase that follows from it."""
        now = self._observer.clock.now()

        def with_attempt(record: RepairRecord) -> RepairRecord:
            record = record.with_attempt(attempt).but(began=record.began or round(now, 3))
            record = record.but(draining=None) if attempt.result is Result.STARTED else record
            if record.phase is Phase.OVERRIDDEN:
                return record
            return record.entering(phase, now) if (phase := _phase_after(attempt)) else record.at_rest(node, now)

        await self.amend(node, with_attempt)


def _phase_after(attempt: Attempt) -> Phase | None:
    """None where the step is no longer under way."""
    if not attempt.step.disruptive:
        return Phase.RESTARTING if attempt.result is Result.STARTED else None
    if attempt.result is Result.REFUSED:
        return None if attempt.refused_for_good else Phase.BACKOFF
    return Phase.AWAITING if attempt.result is Result.STARTED else Phase.CALLING


async def _may_still_act(provider: Provider) -> bool:
    try:
        return await provider.may_still_act()
    except ProviderError as error:
        if error.failure in (Failure.REFUSED, Failure.UNSUITABLE):
            return False  # It would have said the same to the call.
        raise
