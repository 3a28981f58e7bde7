"""Carrying out the planner's action for one node.

Whatever starts something is decided again on facts read just now, and is on record before it is done: first the
ledger's slot, then the node's own record, then the evidence. The process may die between any two writes.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Protocol

from accelpool.act.gate import Errand, Gate, Judge
from accelpool.act.ledger import Ledgers
from accelpool.act.nodes import Nodes
from accelpool.act.providers import PROVIDERS
from accelpool.act.providers.base import Order, Provider, ProviderError
from accelpool.api.text import listed, sentences
from accelpool.facts.node import Node
from accelpool.facts.record import Attempt, Phase, RepairRecord, read_record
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


class _StepErrand(Errand):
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
        entry = take.entry.but(attempt=self.attempt.at) if take.entry else None
        if entry and not await self._steps.ledgers.claim(verdict.pool, self.snapshot.roster, entry):
            return False
        before = read_record(verdict.node)
        record = take.record if isinstance(take.removal, EvictPods) else take.record.with_attempt(self.attempt)
        await self._steps.nodes.write(verdict.node, {}, Write(record))
        # Without that time, the planner would take the new annotation for one that is due to be removed.
        self._record_before = before.but(forget=record.forget) if isinstance(before, RepairRecord) else None
        await self._steps.keep_evidence(verdict.node.name)
        return True

    async def withdraw_intent(self) -> None:
        before, step = self._record_before, self._planned.step
        previous = before.attempt(step) if before else None

        def restored(record: RepairRecord) -> RepairRecord:
            record = record.with_attempt(previous) if previous else record.without(step)
            return record.but(draining=before.draining if before else None)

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
                await self._take(_StepErrand(self, snapshot, take))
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
            if current.uid == node.uid and isinstance(record := read_record(current), RepairRecord):
                await self.nodes.write(current, {}, Write(change(record)))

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
        elif await self._was_made_after_all(verdict, write):
            return None
        elif await self._could_still_be_hit(verdict, write):
            return _ASK_AGAIN
        await self.nodes.write(verdict.node, {}, write)
        if write.outcome:
            self.planner.report(verdict, write.outcome)
        return None

    async def _was_made_after_all(self, verdict: Verdict, write: Write) -> bool:
        """Before a call that was never confirmed is written off, the provider is asked whether it went through."""
        record = read_record(verdict.node)
        for attempt in record.attempts if isinstance(record, RepairRecord) and verdict.node.unschedulable else ():
            after = write.record.attempt(attempt.step) if write.record else None
            is_written_off = attempt.is_unconfirmed and (
                not after or (after != attempt and after.phase is Phase.REFUSED)
            )
            if is_written_off and (provider := self.provider(verdict, attempt)) and await provider.may_still_act():
                await self._record(verdict.node, attempt.started())
                return True
        return False

    async def _could_still_be_hit(self, verdict: Verdict, write: Write) -> bool:
        """A person may have mended the node first. It is not given back while our own step is yet to come."""
        attempt = write.record.attempt(write.outcome.step) if write.record and write.outcome else None
        if not attempt or attempt.phase is not Phase.CURED or not (provider := self.provider(verdict, attempt)):
            return False
        if await provider.can_cancel():
            await provider.cancel()
        may_be_late = attempt.step.replaces_machine or self._observer.clock.now() <= attempt.deadline
        return may_be_late and await provider.may_still_act()

    async def _cancel(self, verdict: Verdict, cancel: Cancel) -> bool:
        attempt, provider = cancel.attempt, self.provider(verdict, cancel.attempt)
        if not provider or not await provider.can_cancel():
            return False
        # If this process dies next, an Intended step lapses, where a Started one would count as made.
        await self.amend(verdict.node, lambda record: record.with_attempt(attempt.but(phase=Phase.INTENDED)))
        await provider.cancel()
        await self.amend(verdict.node, lambda record: record.without(attempt.step))
        message = f"The {attempt.step} had not begun, and was called off: {cancel.why}."
        self.planner.report(verdict, Outcome(attempt.step, "Cancelled", "StepCancelled", message, warning=False))
        return True

    async def _take(self, errand: _StepErrand) -> None:
        try:
            taken = await self._gate.take(errand)
        except ProviderError as error:
            await self._failed(errand.snapshot.verdict, errand.attempt, error)
            return
        verdict, attempt = errand.snapshot.verdict, errand.attempt
        if isinstance(taken, EvictPods):
            message = f"Evicted {listed([pod.key for pod in taken.pods])} for a {attempt.step}."
            self.planner.report(verdict, Outcome(attempt.step, "Evicted", "Draining", message))
            await self.planner.refresh(verdict.node.name, consistent=True)
        elif taken:
            what = f"{attempt.step.event} through {attempt.provider}"
            if isinstance(taken, DeletePluginPod):
                what = f"Deleted the plugin's pod {taken.pod.key}"
            why = errand.take.why if attempt.requested else verdict.finding
            message = sentences(f"{what}: {why}", errand.snapshot.decision.passed_over)
            self.planner.report(verdict, Outcome(attempt.step, "Started", attempt.step.event, message))
            await self._record(verdict.node, attempt.started())

    async def _failed(self, verdict: Verdict, attempt: Attempt, error: ProviderError) -> None:
        await self._record(verdict.node, attempt.after(error.fault, str(error), self._observer.clock.now()))
        message = f"{attempt.step} through {attempt.provider or 'the API server'} failed: {error}"
        self.planner.report(verdict, Outcome(attempt.step, "Refused", "ProviderFailed", message))

    async def _record(self, node: Node, attempt: Attempt) -> None:
        def with_attempt(record: RepairRecord) -> RepairRecord:
            record = record.touched(self._observer.clock.now()).with_attempt(attempt)
            return record.but(draining=None) if attempt.phase is Phase.STARTED else record

        await self.amend(node, with_attempt)
