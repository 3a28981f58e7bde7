"""A pool's reboots and recycles of the last 24 hours. It outlives the nodes, the pool and the operator."""

from accelpool.api import names
from accelpool.api.model import Model, Stored, UnreadableError
from accelpool.api.reasons import Step
from accelpool.api.values import Moment
from accelpool.facts.cluster import Cluster
from accelpool.facts.objects import Owned
from accelpool.facts.record import MEMORY, Fault, Phase, read_record

COMPONENT = "ledger"
KEY = "ledger.json"
# A slot is claimed before the node's record says so. This is longer than the two writes can be apart.
_CLAIM_SECONDS = 60
# No limit counts the reboots that have ended, so only the latest are kept.
_MOST_ENDED_REBOOTS = 100
MOST_ENTRIES = 1200
"""An entry has at most 770 bytes, and a ConfigMap holds 1 MiB."""


class Entry(Model):
    node: str
    uid: str
    boot_id: str
    step: Step
    group: str
    began: Moment
    """When the node's repair began. A cordon alone can bring its replacement, before the recycle."""
    attempt: Moment
    claimed: Moment
    deadline: Moment
    open: bool = True
    forgiven: bool | None = None
    for_test: bool | None = None
    """Whether it was for a failed self-test."""

    def is_for(self, uid: str, step: Step, attempt: float) -> bool:
        return (self.uid, self.step) == (uid, step) and (self.open or self.attempt == attempt)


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


_latest: dict[str, dict[str, Ledger | str]] = {}
"""Each pool's ledger by its text: the one that is stored, and the one that is being written."""


def _keep(pool: str, text: str, ledger: Ledger | str) -> None:
    _latest[pool] = dict([*_latest.get(pool, {}).items()][-1:]) | {text: ledger}


def text_of(pool: str, ledger: Ledger) -> str:
    """For a write. It comes straight back, and is then not parsed into a second copy of every entry."""
    _keep(pool, text := ledger.dump(), ledger)
    return text


def stored_ledger(pool: str, cluster: Cluster) -> Owned | None:
    return cluster.own_config_map(pool, names.ledger_name(pool))


def read_ledger(pool: str, cluster: Cluster) -> Ledger | str:
    """The pool's ledger, empty if it has none, or why it cannot be read."""
    if not (stored := stored_ledger(pool, cluster)):
        _latest.pop(pool, None)
        return Ledger(resume=cluster.pools[pool].resume if pool in cluster.pools else "")
    text = stored.data.get(KEY, "")
    if text not in _latest.get(pool, {}):
        try:
            _keep(pool, text, Ledger.load(text))
        except UnreadableError as error:
            _keep(pool, text, str(error))
    return _latest[pool][text]


def _settled(entry: Entry, cluster: Cluster, now: float) -> Entry | None:
    """An open entry as it should now be. None if its slot was never used."""
    node, closed = cluster.nodes.get(entry.node), entry.but(open=False)
    if not node or node.uid != entry.uid:
        return closed
    record = read_record(node)
    if isinstance(record, str) or names.REPAIR_ANNOTATION not in node.annotations:
        return entry if now < entry.deadline else closed
    if (record.draining_for(entry.step) and record.drain_holds_slot(now)) or record.awaits_platform(node):
        return entry
    attempt, fresh = record.attempt(entry.step), now < entry.claimed + _CLAIM_SECONDS
    if not attempt or attempt.at != entry.attempt:
        # The provider is only called once the node's record says so.
        return entry if fresh else None
    if attempt.phase is Phase.REFUSED:
        if attempt.may_yet_happen(now) or (fresh and attempt.tried < entry.claimed):
            return entry
        return closed if attempt.fault is Fault.DOUBTFUL else None
    if attempt.phase is Phase.CURED and entry.step.replaces_machine:
        return closed.but(forgiven=True)  # It was replaced in place, so no new node will join to show that it worked.
    return entry if attempt.in_flight and now < entry.deadline + _CLAIM_SECONDS else closed


def _without_old_reboots(entries: list[Entry], cluster: Cluster) -> list[Entry]:
    """A node that is down needs its entry: that is the proof that it was our reboot which it did not come back from."""

    def is_only_history(entry: Entry) -> bool:
        if entry.open or entry.step.replaces_machine:
            return False
        node = cluster.nodes.get(entry.node)
        return not node or node.ready or node.uid != entry.uid

    history = [index for index, entry in enumerate(entries) if is_only_history(entry)]
    dropped = set(history[:-_MOST_ENDED_REBOOTS])
    return [entry for index, entry in enumerate(entries) if index not in dropped]


def settle(ledger: Ledger, pool: str, cluster: Cluster, now: float) -> Ledger:
    """Frees the slots of steps that have ended, drops what is a day old, and obeys `accelpool resume`."""
    recent = (entry for entry in ledger.entries if now < entry.claimed + MEMORY)
    entries = list(filter(None, (_settled(entry, cluster, now) if entry.open else entry for entry in recent)))
    entries = _without_old_reboots(entries, cluster)
    resume = cluster.pools[pool].resume if pool in cluster.pools else ""
    if resume and resume != ledger.resume:
        return Ledger(entries=tuple(entry.but(forgiven=True) for entry in entries), resume=resume)
    return ledger.but(entries=tuple(entries))
