"""A pool's reboots and recycles: those under way, and those that its limits still count.

It outlives the nodes, the pool and the operator. An open entry has a copy of its call, so that each of the ledger and
the node's record can be restored from the other.
"""

from collections.abc import Iterable, Iterator

from accelpool.api import names
from accelpool.api.model import Model, Stored, UnreadableError
from accelpool.api.phases import Phase
from accelpool.api.reasons import Step
from accelpool.api.values import Moment
from accelpool.facts.attempt import Attempt, Failure, Result
from accelpool.facts.cluster import Cluster
from accelpool.facts.node import Node
from accelpool.facts.objects import Owned
from accelpool.facts.record import MEMORY, Cordon, RepairRecord, read_record, why_unreadable
from accelpool.health.roster import Roster
from accelpool.repair.machines import REMEMBERED_FOR
from accelpool.repair.replacements import Replacements

COMPONENT = "ledger"
KEY = "ledger.json"
# A slot is claimed before the node's record says so. This is longer than the two writes can be apart.
_CLAIM_SECONDS = 60
# No limit counts the reboots that have ended, so only the latest are kept.
_MOST_ENDED_REBOOTS = 100
MOST_ENTRIES = 1200
"""A closed entry has at most 790 bytes, and a ConfigMap holds 1 MiB."""


class Entry(Model):
    node: str
    uid: str
    boot_id: str
    step: Step
    group: str
    began: Moment
    """When the node was cordoned. A cordon alone can bring its replacement, before the recycle."""
    attempt: Moment
    claimed: Moment
    deadline: Moment
    open: bool = True
    forgiven: bool | None = None
    for_test: bool | None = None
    """Whether it was for a failed self-test."""
    ports: int | None = None
    """For a step that was asked for: how many InfiniBand or RoCE ports the machine had up before it."""
    call: Attempt | None = None
    """None for a drain, and once the entry is closed."""
    unconfirmed: bool | None = None
    """Whether it was restored from the node's record, which a kubelet could have forged."""
    batch: str | None = None
    """The rolling repair that asked for this reboot. A closed entry keeps it only if the node went in mid-reboot."""

    def is_for(self, uid: str, step: Step, attempt: float) -> bool:
        return (self.uid, self.step) == (uid, step) and (self.open or self.attempt == attempt)

    def lacks_replacement(self, replacements: Replacements, *, proven: bool) -> bool:
        """Whether it is a recycle, and no machine as good as the old one has joined its group since."""
        if not self.step.replaces_machine or self.forgiven:
            return False
        return replacements.newest(self.group, self.ports or 0, proven=proven) < self.began


class Ledger(Stored):
    entries: tuple[Entry, ...] = ()
    resume: str = ""
    """The pool's resume annotation when it was last obeyed."""

    @property
    def has_open_entry(self) -> bool:
        return any(entry.open for entry in self.entries)

    def without(self, entry: Entry) -> "Ledger":
        return self.but(entries=tuple(e for e in self.entries if not e.is_for(entry.uid, entry.step, entry.attempt)))

    def claim(self, entry: Entry) -> "Ledger":
        return self.but(entries=(*self.without(entry).entries, entry))


def entry_for(node: Node, record: RepairRecord, attempt: Attempt, now: float, *, for_test: bool = False) -> Entry:
    is_in_batch = attempt.requested and not attempt.step.replaces_machine
    return Entry(
        node=node.name,
        uid=node.uid,
        boot_id=node.boot_id[:64],
        step=attempt.step,
        group=node.node_group,
        # A kubelet could backdate its record, and so keep its recycle from counting as a failed replacement.
        began=max(record.cordon.at if record.cordon else now, node.created + 0.001),
        attempt=attempt.at,
        claimed=now,
        deadline=attempt.deadline,
        for_test=for_test or None,
        call=attempt.for_ledger(),
        batch=record.request.batch if record.request and is_in_batch else None,
    )


_latest: dict[str, dict[str, Ledger | UnreadableError]] = {}
"""Each pool's ledger by its text: the one that is stored, and the one that is being written."""


def _keep(pool: str, text: str, ledger: Ledger | UnreadableError) -> None:
    _latest[pool] = dict([*_latest.get(pool, {}).items()][-1:]) | {text: ledger}


def text_of(pool: str, ledger: Ledger) -> str:
    """For a write. It comes straight back, and is then not parsed into a second copy of every entry."""
    _keep(pool, text := ledger.dump(), ledger)
    return text


def stored_ledger(pool: str, cluster: Cluster) -> Owned | None:
    return cluster.own_config_map(pool, names.ledger_name(pool))


def _read(pool: str, cluster: Cluster) -> Ledger | UnreadableError:
    if not (stored := stored_ledger(pool, cluster)):
        _latest.pop(pool, None)
        return Ledger(resume=cluster.pools[pool].resume if pool in cluster.pools else "")
    text = stored.data.get(KEY, "")
    if text not in _latest.get(pool, {}):
        try:
            _keep(pool, text, Ledger.load(text))
        except UnreadableError as error:
            _keep(pool, text, UnreadableError(str(error)))
    return _latest[pool][text]


def why_unreadable_ledger(pool: str, cluster: Cluster) -> str | None:
    return str(ledger) if isinstance(ledger := _read(pool, cluster), UnreadableError) else None


def read_ledger(pool: str, cluster: Cluster) -> Ledger:
    """The pool's ledger. It is empty if the pool has none, or if `why_unreadable_ledger`."""
    return ledger if isinstance(ledger := _read(pool, cluster), Ledger) else Ledger()


def pools_with_ledger(cluster: Cluster) -> set[str]:
    return {stored.pool for stored in cluster.config_maps if stored.component == COMPONENT}


def restored_record(node: Node, cluster: Cluster, now: float) -> RepairRecord | None:
    """For a cordoned node whose record was removed while our call can still land."""
    if names.REPAIR_ANNOTATION in node.annotations or not node.unschedulable:
        return None
    entries = (entry for pool in sorted(pools_with_ledger(cluster)) for entry in read_ledger(pool, cluster).entries)
    for entry in entries:
        if entry.uid == node.uid and entry.call and entry.call.can_land(node, now):
            cordon = Cordon(at=entry.began, ours=not node.cordoned_by_other)
            record = RepairRecord(uid=node.uid, began=entry.began, cordon=cordon, by_request=entry.call.requested)
            phase = Phase.AWAITING if entry.call.result is Result.STARTED else Phase.CALLING
            return record.with_attempt(entry.call).entering(phase, now)
    return None


def with_lost_entries(ledger: Ledger, roster: Roster, now: float) -> Ledger:
    """Adds the calls that only their nodes know of, as after the ledger was deleted."""
    known = {(entry.uid, entry.step) for entry in ledger.entries if entry.open}
    for node in (verdict.node for verdict in roster.notable.values()):
        record = read_record(node)
        if (
            (call := record.call(node, now))
            and (node.uid, call.step) not in known
            and len(ledger.entries) < MOST_ENTRIES
        ):
            ledger = ledger.claim(entry_for(node, record, call, now).but(unconfirmed=True))
    return ledger


def _closed(entry: Entry) -> Entry:
    return entry.but(open=False, call=None, batch=None)


def _was_made(attempt: Attempt) -> bool:
    """Or may have been."""
    return attempt.result is not Result.REFUSED or attempt.failure is Failure.DOUBTFUL


def _by_record(entry: Entry, node: Node, record: RepairRecord, now: float) -> Entry | None:
    latest = record.attempt(entry.step)
    if latest and latest.can_land(node, now):
        is_copied = entry.call and (entry.call.call, entry.call.is_queued) == (latest.call, latest.is_queued)
        return entry if is_copied else entry.but(call=latest.for_ledger())
    attempt = latest if latest and latest.at == entry.attempt else None
    if now < entry.claimed + _CLAIM_SECONDS and (not attempt or attempt.tried < entry.claimed):
        return entry  # The node's record is about to follow.
    made = attempt if attempt and _was_made(attempt) else None
    if record.phase.holds_slot and record.step is entry.step:
        return entry if made else entry.but(call=None)
    return _after(entry, made) if made else None


def _after(entry: Entry, attempt: Attempt) -> Entry:
    """A machine that was replaced in place brings no new node to show that the recycle worked."""
    was_replaced = attempt.result is Result.CURED and entry.step.replaces_machine
    return _closed(entry).but(forgiven=True) if was_replaced else _closed(entry)


def _settled(entry: Entry, cluster: Cluster, now: float) -> Entry | None:
    """An open entry as it should now be. None if its slot was never used."""
    node = cluster.nodes.get(entry.node)
    if not node or node.uid != entry.uid:
        return _closed(entry).but(batch=entry.batch if entry.call else None)
    if names.REPAIR_ANNOTATION in node.annotations and not why_unreadable(node):
        return _by_record(entry, node, read_record(node), now)
    stands = entry.call.can_land(node, now) if entry.call else now < entry.claimed + _CLAIM_SECONDS
    return entry if stands else _closed(entry)


def _lacks_a_passed_test(entry: Entry, roster: Roster) -> bool:
    """Whether it was for a failed self-test, and no member of its group has passed one since."""
    if not entry.for_test:
        return False
    tests = (each.memory.test for each in roster if each.node.node_group == entry.group)
    return not any(test and test.outcome == "Passed" and test.at > entry.claimed for test in tests)


def _still_counting(entries: Iterable[Entry], roster: Roster | None, cluster: Cluster, now: float) -> Iterator[Entry]:
    """After a day, a step counts only toward ReplacementsFailing, and only until something has shown that it worked."""
    replacements = Replacements(roster or (), cluster, now)

    def may_have_failed(entry: Entry) -> bool:
        if roster is None:  # The pool may be applied again, as GitOps does.
            return (entry.step.replaces_machine or bool(entry.for_test)) and now < entry.claimed + REMEMBERED_FOR
        return entry.lacks_replacement(replacements, proven=True) or _lacks_a_passed_test(entry, roster)

    for entry in entries:
        if entry.open or now < entry.claimed + MEMORY or (not entry.forgiven and may_have_failed(entry)):
            yield entry


def _without_old_reboots(entries: list[Entry], cluster: Cluster) -> list[Entry]:
    """A node that is down needs its entry: that is the proof that it was our reboot which it did not come back from."""

    def is_only_history(entry: Entry) -> bool:
        if entry.open or entry.step.replaces_machine or entry.for_test or entry.batch:
            return False
        node = cluster.nodes.get(entry.node)
        return not node or node.ready or node.uid != entry.uid

    history = [index for index, entry in enumerate(entries) if is_only_history(entry)]
    dropped = set(history[:-_MOST_ENDED_REBOOTS])
    return [entry for index, entry in enumerate(entries) if index not in dropped]


def settle(ledger: Ledger, pool: str, roster: Roster | None, cluster: Cluster, now: float) -> Ledger:
    """Frees the slots of steps that have ended, drops what no limit counts, and obeys `accelpool resume`."""
    counted = _still_counting(ledger.entries, roster, cluster, now)
    entries = list(filter(None, (_settled(entry, cluster, now) if entry.open else entry for entry in counted)))
    entries = _without_old_reboots(entries, cluster)
    resume = cluster.pools[pool].resume if pool in cluster.pools else ""
    if resume and resume != ledger.resume:
        return Ledger(entries=tuple(entry.but(forgiven=True) for entry in entries), resume=resume)
    return ledger.but(entries=tuple(entries))
