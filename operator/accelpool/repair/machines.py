"""When each machine has needed repair in the last 30 days, under whatever node name. Each pool stores its own."""

from collections.abc import Iterable

from accelpool.api import names
from accelpool.api.model import Stored, UnreadableError
from accelpool.api.text import fingerprint
from accelpool.facts.cluster import Cluster
from accelpool.facts.node import Node
from accelpool.facts.record import RepairRecord, read_record, short_uid

COMPONENT = "machines"
KEY = "machines.json"
REMEMBERED_FOR = 30 * 24 * 60 * 60
REPAIRS_ALLOWED = 2
_MOST_MACHINES = 5000


class Machines(Stored):
    repairs: dict[str, tuple[int, ...]] = {}  # noqa: RUF012
    """When its latest repairs began, in seconds since 1970, by `machine_key`."""
    unended: dict[str, str] | None = None
    """Where the last of those has not been seen to end: the short UID of the Node that had it."""

    def before_its_present_fault(self, node: Node) -> tuple[int, ...]:
        """A repair that was dropped, as when the node left its pool, begins again for the same fault."""
        times = self.repairs.get(key := machine_key(node), ())
        return times[:-1] if (self.unended or {}).get(key) == short_uid(node.uid) else times


_parsed: dict[str, tuple[str, Machines | None]] = {}
"""By pool: the text that was last read, and what it holds."""


def machine_key(node: Node) -> str:
    """Some clouds give a new machine the old one's providerID, and some machines have none."""
    return fingerprint([node.provider_id, node.system_uuid] if node.provider_id or node.system_uuid else node.name)


def read_machines(pool: str, cluster: Cluster) -> Machines | None:
    """None if it cannot be read. It is then left as it is, and holds nothing against any machine."""
    if not (stored := cluster.own_config_map(pool, names.machines_name(pool))):
        _parsed.pop(pool, None)
        return Machines()
    text = stored.data.get(KEY, "")
    if pool not in _parsed or _parsed[pool][0] != text:
        try:
            _parsed[pool] = text, Machines.load(text)
        except UnreadableError:
            _parsed[pool] = text, None
    return _parsed[pool][1]


def pools_with_machines(cluster: Cluster) -> set[str]:
    return {stored.pool for stored in cluster.config_maps if stored.component == COMPONENT}


def keeps_coming_back(node: Node, record: RepairRecord, cluster: Cluster, now: float) -> bool:
    """Whether the repair that it needs now is its third."""
    present = record.counted if record.cause else None
    oldest = max(now - REMEMBERED_FOR, record.forgiven or 0)
    lists = filter(None, (read_machines(pool, cluster) for pool in pools_with_machines(cluster)))
    earlier = {at for each in lists for at in each.before_its_present_fault(node) if at > oldest and at != present}
    if len(earlier) < REPAIRS_ALLOWED:
        return False
    # Some boards all have the same UUID, and a kubelet can claim another's.
    identity = node.provider_id, node.system_uuid
    return not any(identity) or sum((n.provider_id, n.system_uuid) == identity for n in cluster.nodes) == 1


def _has_ended(record: RepairRecord) -> bool:
    return not record.cause and record.counts_if_rebooted is None


def _is_a_repair(record: RepairRecord, began: int) -> bool:
    """A reboot or a recycle counts at once, since the machine may come back as a new Node, with no record."""
    return _has_ended(record) or any(attempt.step.disruptive and attempt.at >= began for attempt in record.attempts)


def brought_up_to_date(machines: Machines, nodes: Iterable[Node], now: float) -> Machines:
    repairs, unended = dict(machines.repairs), dict(machines.unended or {})
    for node in nodes:
        record, key = read_record(node), machine_key(node)
        if record.counted and record.counted <= now and _is_a_repair(record, record.counted):
            repairs[key] = tuple(sorted({*machines.before_its_present_fault(node), record.counted}))
            unended[key] = "" if _has_ended(record) else short_uid(node.uid)
        if key in repairs:
            repairs[key] = tuple(at for at in repairs[key] if at > (record.forgiven or 0))[-REPAIRS_ALLOWED - 1 :]
    recent = [(key, times) for key, times in repairs.items() if times and times[-1] > now - REMEMBERED_FOR]
    repairs = dict(sorted(recent, key=lambda entry: entry[1][-1])[-_MOST_MACHINES:])
    unended = {key: uid for key, uid in unended.items() if uid and key in repairs}
    return machines.but(repairs=repairs, unended=unended or None)
