"""The limits that hold across a pool."""

import math
from dataclasses import dataclass

from accelpool.api.phases import Phase
from accelpool.api.pool import Pool
from accelpool.api.reasons import Guard, Reason, State, Step
from accelpool.api.repair import SELF_TEST, RepairPhase
from accelpool.facts.cluster import Cluster
from accelpool.facts.node import Node
from accelpool.facts.record import MEMORY, RepairRecord, read_record
from accelpool.health.roster import Roster
from accelpool.health.verdict import Verdict
from accelpool.repair.decision import Block
from accelpool.repair.ledger import MOST_ENTRIES, Entry, read_ledger, settle, why_unreadable_ledger
from accelpool.repair.replacements import Replacements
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
    is_planned: bool = False


class Guards:
    """One pass over a pool. A node that may go ahead takes its slot here, so that the next one sees it taken."""

    def __init__(self, pool: Pool, roster: Roster, cluster: Cluster, now: float) -> None:
        self.policy, self.roster, self.pool = pool.spec.remediation, roster, pool
        self._now, self.limit = now, self.policy.unhealthy_limit(len(roster))
        self._replacements = Replacements(roster, cluster, now)
        self._unreadable = why_unreadable_ledger(pool.name, cluster)
        self.ledger = settle(read_ledger(pool.name, cluster), pool.name, roster, cluster, now)
        self.idle_node_waits = False
        """Whether a node that may be idle is in line for planned work, so that no busy one should be cordoned yet."""
        self.stopped = {entry.batch: entry.node for entry in self.ledger.entries if entry.batch and not entry.open}
        """The rolling repairs in which a node has failed, each with that node."""
        self._open = {entry.uid for entry in self.ledger.entries if entry.open}
        self._in_flight = set(self._open)
        self._unhealthy: set[str] = set()
        """The UIDs of the members that are Degraded, or under repair for a fault. Not those that a person has."""
        self._in_grace: set[str] = set()
        """Those of them that may only be restarting their kubelet."""
        self._planned: set[str] = set()
        """Those that are out of service at someone's wish: for a step, or for work of their own."""
        self._restarting: set[str] = set()
        self._starting = 0
        self._recycles = [entry for entry in self.ledger.entries if entry.step.replaces_machine]
        self._admitted: dict[str, str] = {}
        """The group of each node whose recycle was admitted in this pass, and is not in the ledger yet, by its UID."""
        for verdict in roster.notable.values():
            self._count(verdict, read_record(verdict.node))

    def _count(self, verdict: Verdict, record: RepairRecord) -> None:
        node, asked = verdict.node, record.request
        if record.phase is Phase.OVERDUE and record.gives_up_an_overdue_slot:
            self._in_flight.discard(node.uid)
        elif record.has_slot(node, self._now):
            self._in_flight.add(node.uid)
        if asked and asked.batch and asked.outcome is RepairPhase.FAILED and asked.step != SELF_TEST:
            self.stopped[asked.batch] = node.name
        if record.phase is Phase.RESTARTING and record.open_request:
            self._restarting.add(node.uid)
        if record.hold:
            return
        # Our repair cannot end while someone else has the node, however long ago its devices came back.
        is_only_on_record = verdict.in_other_hands and not (record.cordon or verdict.count.short)
        is_out = record.under_repair and record.phase is not Phase.OVERRIDDEN and not is_only_on_record
        is_spared = self.roster.is_spared(verdict) and not record.cordon
        is_unhealthy = (verdict.state is State.DEGRADED or (is_out and not record.by_request)) and not is_spared
        if is_unhealthy and not record.is_in_a_persons_hands(node):
            self._unhealthy.add(node.uid)
            if not is_out and self._now < verdict.since + verdict.pool.spec.health.grace:
                self._in_grace.add(node.uid)
        elif is_unhealthy or (is_out and record.by_request):
            self._planned.add(node.uid)
        elif verdict.reason is Reason.STARTING:
            self._starting += 1

    def has_room_for(self, node: Node) -> bool:
        """Planned work gets what faults have left of maxUnhealthy. It takes nothing of that from a broken node."""
        return self._unhealthy_with(node) + len(self._planned) - (node.uid in self._planned) <= self.limit

    def count_in(self, node: Node) -> None:
        """For a sound node that is about to be cordoned on request."""
        self._planned.add(node.uid)

    def admit_restart(self, node: Node) -> bool:
        """Admits one restart of a rolling repair, if fewer than maxConcurrent are under way."""
        if len(self._restarting - {node.uid}) >= self.policy.max_concurrent:
            return False
        self._restarting.add(node.uid)
        return True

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
            "may point to a common cause. Nodes that a person has held or cordoned do not count"
            if len(self._unhealthy) > self.limit
            else f"with this node, more members would be under repair than maxUnhealthy ({self.policy.max_unhealthy})",
        )

    def may_soon_be_fewer_unhealthy(self, node: Node) -> bool:
        """Whether it takes faults that are still in their grace to exceed maxUnhealthy."""
        return self._unhealthy_with(node) - len(self._in_grace - {node.uid}) <= self.limit

    def too_many_starting(self, node: Node) -> Block | None:
        """For a node with no healthy peer. Nodes that share its fault leave their startup grace one by one."""
        if self._unhealthy_with(node) + self._starting <= self.limit:
            return None
        return (
            Guard.TOO_MANY_UNHEALTHY,
            f"no member like it is Healthy, and more are Degraded or still Starting than maxUnhealthy "
            f"({self.policy.max_unhealthy}), so they may share a cause",
        )

    def has_no_slot_for(self, uid: str) -> bool:
        return len(self._in_flight) - (uid in self._in_flight) >= self.policy.max_concurrent

    def concurrency(self, slot: Slot) -> Block | None:
        if not self.has_no_slot_for(slot.uid):
            return None
        return Guard.CONCURRENCY_LIMIT, f"maxConcurrent ({self.policy.max_concurrent}) is reached"

    def budget(self, slot: Slot) -> Block | None:
        if self._unreadable:
            why = f"the pool's ledger cannot be read ({self._unreadable}); delete that ConfigMap to start a new one"
            return Guard.RECORD_UNREADABLE, why
        if len(self.ledger.entries) >= MOST_ENTRIES and slot.uid not in self._open:
            return Guard.DAILY_LIMIT, f"the pool's ledger is full, with {MOST_ENTRIES} steps in 24 hours"
        if not slot.step.replaces_machine:
            return self._test_in_doubt(slot)
        return self._test_in_doubt(slot) or self._replacements_failing(slot) or self._daily_limit(slot)

    def _test_in_doubt(self, slot: Slot) -> Block | None:
        """Holds back a second machine's step for a self-test that no like member has passed since the first's.

        The ledger has to say so, because the first machine's failed test went with it when it was replaced.
        """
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

    def _unreplaced(self, slot: Slot, *, proven: bool) -> list[Entry]:
        """The other recycles in the slot's group that have brought no good machine so far."""
        others = (each for each in self._recycles if not each.is_for(slot.uid, slot.step, slot.attempt))
        alike = (each for each in others if each.group == slot.group)
        return [each for each in alike if each.lacks_replacement(self._replacements, proven=proven)]

    def _are_too_many(self, unreplaced: list[Entry], slot: Slot) -> bool:
        admitted = sum(group == slot.group for uid, group in self._admitted.items() if uid != slot.uid)
        return len(unreplaced) + admitted >= self.policy.max_failed_replacements

    def awaits_proof_of_replacements(self, slot: Slot) -> bool:
        """Whether a sound machine's recycle must wait, as the new nodes of its group have yet to stay sound.

        False if no Healthy node has joined at all, since `budget` then reports ReplacementsFailing.
        """
        if not slot.step.replaces_machine or not self._are_too_many(self._unreplaced(slot, proven=True), slot):
            return False
        return not self._replacements_failing(slot)

    def _replacements_failing(self, slot: Slot) -> Block | None:
        if not self._are_too_many(unreplaced := self._unreplaced(slot, proven=False), slot):
            return None
        joined = self._replacements.newest(slot.group, 0, proven=False)
        ports = max((each.ports or 0 for each in unreplaced if each.began <= joined), default=0)
        wanted = f"node with {ports} InfiniBand or RoCE ports up, as before" if ports else "Healthy node"
        return (
            Guard.REPLACEMENTS_FAILING,
            f"maxFailedReplacements ({self.policy.max_failed_replacements}) recycles in {slot.group or 'its group'} "
            f"brought no {wanted}. Check the machine image, then run accelpool resume {self.pool.name}",
        )

    def _daily_limit(self, slot: Slot) -> Block | None:
        """Planned work leaves a quarter of the day's recycles to broken nodes."""
        most, recent = self.policy.max_recycles_per_day, (e for e in self._recycles if self._now < e.claimed + MEMORY)
        spent = sum(not entry.is_for(slot.uid, slot.step, slot.attempt) for entry in recent)
        spent += len(self._admitted) - (slot.uid in self._admitted)
        if spent >= most:
            return Guard.DAILY_LIMIT, f"maxRecyclesPerDay ({most}) is spent"
        if slot.is_planned and spent >= math.ceil(most * 3 / 4):
            return Guard.DAILY_LIMIT, f"the rest of maxRecyclesPerDay ({most}) is kept for broken nodes"
        return None

    def take(self, slot: Slot) -> None:
        if self.pool.brake:
            return  # The step is only previewed, and holds no other node back.
        self._in_flight.add(slot.uid)
        in_ledger = any(entry.is_for(slot.uid, slot.step, slot.attempt) for entry in self._recycles)
        if slot.step.replaces_machine and not in_ledger:
            self._admitted[slot.uid] = slot.group
