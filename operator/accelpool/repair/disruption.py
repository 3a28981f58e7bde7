"""A reboot or a recycle, in order: its turn, the cordon, a slot, the drain, the call."""

from dataclasses import dataclass, replace
from functools import cached_property

from accelpool.api.phases import Phase
from accelpool.api.reasons import Guard, Reason, Step
from accelpool.api.text import clock, listed
from accelpool.facts.attempt import Attempt
from accelpool.facts.pod import Pod
from accelpool.facts.record import Draining, RepairRecord, short_uid
from accelpool.health.ports import ports_up
from accelpool.repair import drain, turns
from accelpool.repair.attempts import as_retry, backing_off, new_attempt, opened, why
from accelpool.repair.context import NodeRepair
from accelpool.repair.cordon import cordon, cordon_while
from accelpool.repair.decision import Block, Decision, Take, blocked
from accelpool.repair.guards import Slot
from accelpool.repair.ledger import Entry, entry_for
from accelpool.repair.second_tries import second_try
from accelpool.safety.removal import DisruptMachine, EvictPods
from accelpool.safety.rules import evicts_jobs, jobs_may_go_at
from accelpool.safety.workload import why_busy

# The scheduler can still bind a pod that it chose the node for just before the cordon.
_CORDON_SETTLES = 5


@dataclass(frozen=True)
class Disruption:
    repair: NodeRepair
    step: Step
    first: Step
    """What is made first once the node is idle: this step, or a restart of the plugin that had to wait."""
    provider: str
    pods: list[Pod]
    then_recycle: bool = False
    """Whether the cause would also allow a recycle, for when the node does not come back and so has no verdict."""

    def decide(self) -> Decision:
        repair = self.repair
        if repair.is_planned:
            waiting = turns.take_turn_or_wait(repair, self._slot, is_clear=self._is_clear)
        else:
            waiting = self._blocked_by_crowding()
        if waiting := waiting or self._cordon() or self._wait_for_slot():
            return waiting
        if not repair.obstacle and not self._is_stuck:
            repair.guards.take(self._slot)
        decision = backing_off(repair, self.step) or self._drain() or self._call()
        has_slot = not self._is_stuck and not (repair.obstacle and drain.has_timed_out(repair))
        if decision.starts and (again := second_try(repair, self.step)):
            return replace(again, has_slot=has_slot and again.step is self.step)
        decision = replace(decision, has_slot=has_slot)
        return as_retry(repair, self.step, decision) if decision.action else decision

    @cached_property
    def _left_to_do(self) -> drain.Drain:
        return drain.survey(self.repair, self.step, self.pods)

    @cached_property
    def _is_idle(self) -> bool:
        return not why_busy(self.repair.node, self.repair.cluster)

    @property
    def _is_clear(self) -> bool:
        """Whether it could be emptied at once, at no job's cost."""
        return self._is_idle and not self._left_to_do.holding

    @cached_property
    def _slot(self) -> Slot:
        repair, node, before = self.repair, self.repair.node, self.repair.record.unfinished(self.step)
        is_for_test = repair.verdict.reason is Reason.SELF_TEST_FAILED and not repair.request
        last_pass = repair.guards.roster.last_pass(repair.verdict) if is_for_test else None
        at = before.at if before else repair.now
        return Slot(node.uid, self.step, node.node_group, at, last_pass, repair.is_planned)

    @cached_property
    def _has_peer(self) -> bool:
        return self.repair.guards.roster.has_healthy_peer(self.repair.verdict)

    @cached_property
    def _crowded(self) -> Block | None:
        guards, node = self.repair.guards, self.repair.node
        if self.repair.is_planned or self.repair.record.hold:
            return None
        return guards.too_many_unhealthy(node) or (None if self._has_peer else guards.too_many_starting(node))

    @property
    def _is_stuck(self) -> bool:
        """Whether pods have been terminating for too long. The drain may have begun days after the cordon."""
        begun = self.repair.record.draining
        has_time = self.repair.policy.windows and begun and self.repair.now < begun.until
        return bool(self._left_to_do.leaving) and drain.has_timed_out(self.repair) and not has_time

    @property
    def _summary(self) -> str:
        repair = self.repair
        has_deadline = repair.request is not None and repair.request.evict_after is not None
        waits = not (self._is_idle or has_deadline or evicts_jobs(repair.verdict, repair.cluster, repair.now))
        if waits and self.first is not self.step:
            return f"once idle, restart the plugin; if that does not help, drain and {self.step} it"
        return f"{'once idle, ' if waits else ''}drain and {self.step} it through {self.provider}"

    def _blocked_by_crowding(self) -> Decision | None:
        """With many nodes unhealthy, only a broken, idle one with a healthy peer is sure to gain and lose nothing."""
        if self._crowded and not (self._is_clear and self._has_peer):
            return blocked(self.step, self._crowded)
        return None

    def _cordon(self) -> Decision | None:
        repair, guards = self.repair, self.repair.guards
        if repair.record.cordon:
            return None
        if self._crowded:
            # Past maxUnhealthy, a node is cordoned only when its turn has come.
            if block := guards.budget(self._slot) or guards.window() or guards.concurrency(self._slot):
                return blocked(self.step, block)
            guards.take(self._slot)
        elif block := guards.budget(self._slot):
            return cordon_while(repair, blocked(self.step, block))
        return cordon(repair, Decision(note=self._summary[0].upper() + self._summary[1:], step=self.first))

    def _waiting_for(self, reasons: list[str]) -> Decision:
        repair = self.repair
        if drain.has_timed_out(repair):
            return blocked(self.first, (Guard.DRAIN_BLOCKED, listed(reasons, 20)))
        at = jobs_may_go_at(repair.verdict, repair.cluster)
        deadline = f". Its jobs are evicted at {clock(at)}" if at and repair.now < at else ""
        return Decision(note=f"{self.first} waits: {listed(reasons, 20)}{deadline}", step=self.first)

    def _wait_for_slot(self) -> Decision | None:
        """A node that waits takes no slot, so that it holds up no other."""
        repair, guards, node = self.repair, self.repair.guards, self.repair.node
        if block := guards.budget(self._slot) or guards.window():
            return blocked(self.step, block)
        if self._left_to_do.holding:
            return self._waiting_for(self._left_to_do.holding)
        due = node.started_by + repair.verdict.pool.spec.health.startup_grace
        if node.ready and repair.now < due and not repair.request:
            note = f"{self.step} waits until {clock(due)}, as the node may have booted just before we first saw it"
            return Decision(note=note, step=self.step)
        return blocked(self.step, block) if (block := guards.concurrency(self._slot)) else None

    def _drain(self) -> Decision | None:
        repair, left = self.repair, self._left_to_do
        note, cordoned = f"Draining for a {self.step}", repair.record.cordon
        settling = cordoned and repair.now < cordoned.at + min(_CORDON_SETTLES, repair.grace)
        if left.evict and not settling:
            return Decision(self._eviction(), note, self.step, "Drain", starts=True, summary=self._summary)
        if self._is_stuck:
            return self._waiting_for(left.leaving)
        return Decision(note=note, step=self.step, doing="Drain") if settling or left.leaving else None

    def _eviction(self) -> Take:
        repair, attempt = self.repair, self._attempt()
        begun = repair.record.draining_for(self.step)
        pods = begun.pods if begun else tuple(short_uid(pod.uid) for pod in self._left_to_do.evict)
        until = begun.until if begun and repair.now < begun.until else repair.now + repair.policy.drain.timeout
        record = opened(repair, Phase.DRAINING).but(
            step=self.step, draining=Draining(step=self.step, until=until, pods=pods)
        )
        removal = EvictPods(repair.node, tuple(self._left_to_do.evict), self.step, self._request_name)
        entry = self._entry(record, attempt)
        return Take(removal, attempt, record, entry.but(call=None), why(repair))

    def _entry(self, record: RepairRecord, attempt: Attempt) -> Entry:
        repair = self.repair
        entry = entry_for(repair.node, record, attempt, repair.now, for_test=self._slot.last_pass is not None)
        return entry.but(ports=ports_up(repair.node, repair.cluster) or None) if attempt.requested else entry

    def _call(self) -> Decision:
        repair, attempt = self.repair, self._attempt()
        record = opened(repair, Phase.CALLING).with_attempt(attempt)
        if record.request and attempt.requested and not repair.node.ready:
            # If a node that is down stays down, that says nothing against the step for the rest of its roll.
            record = record.but(request=record.request.but(batch=None))
        entry = self._entry(record, attempt)
        take = Take(DisruptMachine(repair.node, self.step, self._request_name), attempt, record, entry, why(repair))
        return Decision(take, f"Starting a {self.step}", self.step, self.step, starts=True, summary=self._summary)

    @property
    def _request_name(self) -> str:
        return self.repair.request.name if self.repair.request else ""

    def _attempt(self) -> Attempt:
        traits, choice = self.repair.context.providers[self.provider], self.repair.policy.choice(self.step)
        return new_attempt(self.repair, self.step, self.repair.node.boot_id, self.provider).but(
            cause=self.repair.verdict.reason.value,
            then_recycle=self.then_recycle or None,
            in_place=traits.in_place or None,
            is_queued=traits.queues_a_job or None,
            marks=traits.marks(choice) or None,
            label=traits.label(choice),
        )
