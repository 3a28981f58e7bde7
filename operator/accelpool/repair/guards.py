"""The limits that hold across a pool."""

from dataclasses import dataclass

from accelpool.api import names
from accelpool.api.pool import Pool
from accelpool.api.reasons import Guard, Reason, State, Step
from accelpool.facts.cluster import Cluster
from accelpool.facts.node import Node
from accelpool.facts.record import read_record
from accelpool.health.roster import Roster
from accelpool.repair.decision import Block
from accelpool.repair.ledger import MOST_ENTRIES, Ledger, read_ledger, settle
from accelpool.safety.windows import why_closed


@dataclass(frozen=True, slots=True)
class Slot:
    """A reboot or recycle that asks for its turn."""

    uid: str
    step: Step
    group: str
    attempt: float
    last_pass: float | None = None
    """If it is for a failed self-test: when a member like this one last passed."""


class Guards:
    """One pass over a pool. A node that may go ahead takes its slot here, so that the next one sees it taken."""

    def __init__(self, pool: Pool, roster: Roster, cluster: Cluster, now: float) -> None:
        self.policy, self.roster, self.pool = pool.spec.remediation, roster, pool
        stored = read_ledger(pool.name, cluster)
        self.unreadable = stored if isinstance(stored, str) else ""
        self.ledger = Ledger() if isinstance(stored, str) else settle(stored, pool.name, cluster, now)
        self._unhealthy: set[str] = set()
        """The UIDs of the members that are Degraded or under repair."""
        self._starting, self._now = 0, now
        self.limit = self.policy.unhealthy_limit(len(roster))
        self._open = {entry.uid for entry in self.ledger.entries if entry.open}
        self._in_flight = set(self._open)
        self._recycles = [entry for entry in self.ledger.entries if entry.step.replaces_machine]
        self._admitted: dict[str, str] = {}
        """The group of each node whose recycle was admitted in this pass, and is not in the ledger yet, by its UID."""
        self._newest_healthy: dict[str, float] = {}
        for verdict in roster.notable.values():
            record = read_record(verdict.node)
            repairing = verdict.node.unschedulable if isinstance(record, str) else record.under_repair
            if verdict.state is State.DEGRADED or repairing:
                self._unhealthy.add(verdict.node.uid)
            self._starting += verdict.reason is Reason.STARTING and not repairing
            if not isinstance(record, str) and repairing:
                attempt = record.in_flight
                is_made = attempt and attempt.step.disruptive
                if is_made or record.awaits_platform(verdict.node) or record.drain_holds_slot(now):
                    self._in_flight.add(verdict.node.uid)

    def remembers_step_of(self, node: Node) -> bool:
        """Whether the ledger has a step in flight on a node whose own record was removed."""
        return node.uid in self._open and names.REPAIR_ANNOTATION not in node.annotations

    def count_in(self, node: Node) -> None:
        """For a sound node that is about to be cordoned on request."""
        self._unhealthy.add(node.uid)

    def _unhealthy_with(self, node: Node) -> int:
        return len(self._unhealthy) + (node.uid not in self._unhealthy)

    def window(self) -> Block | None:
        closed = why_closed(self.policy.windows, self._now)
        return (Guard.OUTSIDE_WINDOW, closed) if closed else None

    def too_many_unhealthy(self, node: Node) -> Block | None:
        if self._unhealthy_with(node) <= self.limit:
            return None
        return (
            Guard.TOO_MANY_UNHEALTHY,
            f"more members are Degraded or under repair than maxUnhealthy ({self.policy.max_unhealthy}), which "
            "points to a common cause"
            if len(self._unhealthy) > self.limit
            else f"with this node, more members would be under repair than maxUnhealthy ({self.policy.max_unhealthy})",
        )

    def too_many_starting(self, node: Node) -> Block | None:
        """For a node with no healthy peer. Nodes that share its fault leave their startup grace one by one."""
        if self._unhealthy_with(node) + self._starting <= self.limit:
            return None
        return (
            Guard.TOO_MANY_UNHEALTHY,
            f"no member like it is Healthy, and more are Degraded or still Starting than maxUnhealthy "
            f"({self.policy.max_unhealthy}), so they may share a cause",
        )

    def concurrency(self, slot: Slot) -> Block | None:
        if len(self._in_flight) - (slot.uid in self._in_flight) < self.policy.max_concurrent:
            return None
        return Guard.CONCURRENCY_LIMIT, f"maxConcurrent ({self.policy.max_concurrent}) is reached"

    def budget(self, slot: Slot) -> Block | None:
        if self.unreadable:
            why = f"the pool's ledger cannot be read ({self.unreadable}); delete that ConfigMap to start a new one"
            return Guard.RECORD_UNREADABLE, why
        if len(self.ledger.entries) >= MOST_ENTRIES and slot.uid not in self._open:
            return Guard.DAILY_LIMIT, f"the pool's ledger is full, with {MOST_ENTRIES} steps in 24 hours"
        if not slot.step.replaces_machine:
            return self._test_in_doubt(slot)
        return self._test_in_doubt(slot) or self._replacements_failing(slot) or self._daily_limit(slot)

    def _test_in_doubt(self, slot: Slot) -> Block | None:
        """A node takes its failure with it when it is replaced, so each of its successors would seem the first."""
        if slot.last_pass is None:
            return None
        for entry in self.ledger.entries:
            is_another = entry.uid != slot.uid and entry.group == slot.group
            if is_another and entry.for_test and entry.claimed > slot.last_pass and not entry.forgiven:
                return (
                    Guard.REPLACEMENTS_FAILING,
                    f"{entry.node} has had a {entry.step} for failing the self-test, and no member like it has passed "
                    f"since. Check the test, then run accelpool resume {self.pool.name}",
                )
        return None

    def _replacements_failing(self, slot: Slot) -> Block | None:
        if slot.group not in self._newest_healthy:
            healthy = (v.node for v in self.roster if v.state is State.HEALTHY and v.node.node_group == slot.group)
            self._newest_healthy[slot.group] = max((node.created for node in healthy), default=0)
        joined = self._newest_healthy[slot.group]
        failed = sum(group == slot.group for uid, group in self._admitted.items() if uid != slot.uid)
        failed += sum(
            entry.group == slot.group and entry.began > joined and not entry.forgiven
            for entry in self._recycles
            if not entry.is_for(slot.uid, slot.step, slot.attempt)
        )
        if failed < self.policy.max_failed_replacements:
            return None
        return (
            Guard.REPLACEMENTS_FAILING,
            f"maxFailedReplacements ({self.policy.max_failed_replacements}) recycles in {slot.group or 'its group'} "
            f"brought no Healthy node. Check the machine image, then run accelpool resume {self.pool.name}",
        )

    def _daily_limit(self, slot: Slot) -> Block | None:
        spent = sum(not entry.is_for(slot.uid, slot.step, slot.attempt) for entry in self._recycles)
        if spent + len(self._admitted) - (slot.uid in self._admitted) < self.policy.max_recycles_per_day:
            return None
        return Guard.DAILY_LIMIT, f"maxRecyclesPerDay ({self.policy.max_recycles_per_day}) is spent"

    def take(self, slot: Slot) -> None:
        self._in_flight.add(slot.uid)
        in_ledger = any(entry.is_for(slot.uid, slot.step, slot.attempt) for entry in self._recycles)
        if slot.step.replaces_machine and not in_ledger:
            self._admitted[slot.uid] = slot.group
