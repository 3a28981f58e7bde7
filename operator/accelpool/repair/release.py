"""What becomes of the cordon and the record of a node that is in no pool."""

from accelpool.api import names
from accelpool.facts.cluster import Cluster
from accelpool.facts.node import Node
from accelpool.facts.record import read_record, why_unreadable
from accelpool.health.waiting import leaving
from accelpool.repair.decision import Write, uncordoned
from accelpool.repair.ledger import restored_record
from accelpool.repair.people import is_on_hold
from accelpool.safety.rules import hands_off


def why_kept(node: Node, cluster: Cluster, now: float) -> str | None:
    """Why they must stay, if they must."""
    if unreadable := why_unreadable(node):
        return f"its repair record cannot be read ({unreadable})" if node.unschedulable else None
    record = restored_record(node, cluster, now) or read_record(node)
    if call := record.call(node, now):
        return f"{call.provider} may yet {call.step.lower()} it"
    if not (record.cordon and node.unschedulable):
        return None
    if is_on_hold(node, record, cluster):
        return f"it is on hold {record.hold}"
    offends = "it is a repeat offender, which only you may uncordon" if record.repeat_offender else ""
    held = hands_off(node) or ("it is leaving" if leaving(node) else offends)
    return f"our cordon stays, as {held}" if held and record.cordon.ours and not node.cordoned_by_other else None


def release(node: Node) -> Write | None:
    """None if the node has neither."""
    cordon = read_record(node).cordon
    if cordon and cordon.ours and node.unschedulable and not node.cordoned_by_other:
        return uncordoned(None, "it is in no pool.")
    return Write(None) if names.REPAIR_ANNOTATION in node.annotations else None
