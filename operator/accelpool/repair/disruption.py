"""A reboot or a recycle, in four phases: admit, cordon, drain, start."""

from dataclasses import dataclass
from functools import cached_property

from accelpool.api.reasons import Guard, Reason, Step
from accelpool.api.text import clock, listed
from accelpool.facts.pod import Pod
from accelpool.facts.record import Attempt, Draining, short_uid
from accelpool.repair.attempts import as_retry, backing_off, new_attempt, touched, why
from accelpool.repair.context import NodeRepair
from accelpool.repair.cordon import cordon, cordon_while
from accelpool.repair.decision import Block, Decision, Take, blocked
from accelpool.repair.drain import Drain, survey
from accelpool.repair.guards import Slot
from accelpool.repair.ledger import Entry
from accelpool.safety.removal import DisruptMachine, EvictPods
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
    then_recycle: bool
    """Whether the cause would also allow a recycle, for when the node does not come back and so has no verdict."""

    def decide(self) -> Decision:
        decision = self._admit() or self._cordon() or self._wait_for_turn() or self._drain() or self._start()
        return as_retry(self.repair, self.step, decision) if decision.action and self.repair.record.cordon else decision

    @cached_property
    def _left_to_do(self) -> Drain:
        return survey(self.repair, self.step, self.pods)

    @cached_property
    def _idle(self) -> bool:
        return not why_busy(self.repair.verdict.node, self.repair.cluster)

    @cached_property
    def _slot(self) -> Slot:
        node, before = self.repair.verdict.node, self.repair.record.unfinished(self.step)
        last_pass = self.repair.guards.roster.last_pass(self.repair.verdict) if self._is_for_test else None
        return Slot(node.uid, self.step, node.node_group, before.at if before else self.repair.now, last_pass)

    @cached_property
    def _has_peer(self) -> bool:
        return self.repair.guards.roster.has_healthy_peer(self.repair.verdict)

    @cached_property
    def _crowded(self) -> Block | None:
        guards, node = self.repair.guards, self.repair.verdict.node
        return guards.too_many_unhealthy(node) or (None if self._has_peer else guards.too_many_starting(node))

    @property
    def _is_for_test(self) -> bool:
        return self.repair.verdict.reason is Reason.SELF_TEST_FAILED and not self.repair.request

    @property
    def _is_stuck(self) -> bool:
        """Whether pods have been terminating for too long. The drain may have begun days after the cordon."""
        has_time = self.repair.policy.windows and self.repair.record.drain_holds_slot(self.repair.now)
        return bool(self._left_to_do.leaving) and drain_is_overdue(self.repair) and not has_time

    @property
    def _summary(self) -> str:
        waits = self.repair.policy.drain.policy == "WhenIdle" and not self._idle
        if waits and self.first is not self.step:
            return f"once idle, restart the plugin; if that does not help, drain and {self.step} it"
        return f"{'once idle, ' if waits else ''}drain and {self.step} it through {self.provider}"

    def _admit(self) -> Decision | None:
        """With many nodes unhealthy, only a broken, idle one with a healthy peer is sure to gain and lose nothing."""
        works = self.repair.verdict.reason.sound
        if self._crowded and (works or self._left_to_do.holding or not self._idle or not self._has_peer):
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
        if drain_is_overdue(self.repair):
            return blocked(self.first, (Guard.DRAIN_BLOCKED, listed(reasons, 20)))
        return Decision(note=f"{self.first} waits: {listed(reasons, 20)}", step=self.first)

    def _wait_for_turn(self) -> Decision | None:
        """A node that waits takes no slot, so that it holds up no other."""
        repair, guards, node = self.repair, self.repair.guards, self.repair.verdict.node
        if block := guards.budget(self._slot) or guards.window():
            return blocked(self.step, block)
        if self._left_to_do.holding:
            return self._waiting_for(self._left_to_do.holding)
        due = node.started_by + repair.verdict.pool.spec.health.startup_grace
        if node.ready and repair.now < due and not repair.request:
            note = f"{self.step} waits until {clock(due)}, as the node may have booted just before we first saw it"
            return Decision(note=note, step=self.step)
        if block := guards.concurrency(self._slot):
            return blocked(self.step, block)
        if waiting := backing_off(repair, self.step):
            return waiting
        if not repair.obstacle and not self._is_stuck:
            guards.take(self._slot)
        return None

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
        record = touched(repair).but(draining=Draining(step=self.step, until=until, pods=pods))
        removal = EvictPods(repair.verdict.node, tuple(self._left_to_do.evict), self.step, repair.request)
        return Take(removal, attempt, record, self._entry(attempt), why(repair))

    def _start(self) -> Decision:
        attempt = self._attempt()
        removal = DisruptMachine(self.repair.verdict.node, self.step, self.repair.request)
        take = Take(
            removal, attempt, touched(self.repair).with_attempt(attempt), self._entry(attempt), why(self.repair)
        )
        return Decision(take, f"Starting a {self.step}", self.step, self.step, starts=True, summary=self._summary)

    def _attempt(self) -> Attempt:
        attempt = new_attempt(self.repair, self.step, self.repair.verdict.node.boot_id, self.provider)
        traits, choice = self.repair.traits(attempt), self.repair.policy.choice(self.step)
        return attempt.but(
            then_recycle=self.then_recycle or None, marks=traits.marks(choice) or None, label=traits.label(choice)
        )

    def _entry(self, attempt: Attempt) -> Entry:
        node, now = self.repair.verdict.node, self.repair.now
        return Entry(
            node=node.name,
            uid=node.uid,
            boot_id=node.boot_id[:64],
            step=self.step,
            group=node.node_group,
            # A kubelet could backdate its record, and so keep its recycle from counting as a failed replacement.
            began=max(self.repair.record.began or now, node.created + 0.001),
            attempt=attempt.at,
            claimed=now,
            deadline=attempt.deadline,
            for_test=self._is_for_test or None,
        )


def drain_is_overdue(repair: NodeRepair) -> bool:
    cordoned = repair.record.cordon
    return cordoned is not None and repair.now > cordoned.at + repair.policy.drain.timeout
