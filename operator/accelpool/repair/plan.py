"""One decision for each member of a pool that is not plainly sound. Pure: the time is passed in.

What people have done comes first (people.py), and then the function of the node's stored phase (phases.py).
"""

from collections.abc import Mapping
from dataclasses import replace

from accelpool.api import names
from accelpool.api.reasons import Guard, State
from accelpool.facts.cluster import Cluster
from accelpool.facts.node import Node
from accelpool.facts.record import RepairRecord, read_record, why_unreadable
from accelpool.health.verdict import Verdict
from accelpool.repair import endings, people, relapses, requests
from accelpool.repair.context import NodeRepair, RepairContext
from accelpool.repair.decision import Decision, Write, tried_again
from accelpool.repair.drain import has_timed_out
from accelpool.repair.guards import Guards
from accelpool.repair.ledger import restored_record
from accelpool.repair.phases import PHASES
from accelpool.safety.workload import why_known_busy


def _behind_obstacle(repair: NodeRepair, decision: Decision) -> Decision:
    if not (obstacle := repair.obstacle) or not decision.action:
        return decision
    if obstacle.guard is Guard.DRAIN_BLOCKED and not has_timed_out(repair):
        return replace(decision, note=f"{decision.step} waits: {obstacle.message}", doing="", held_back=True)
    return tried_again(decision, decision.step, (obstacle.guard, obstacle.message))


def _braked(repair: NodeRepair, decision: Decision) -> Decision:
    """What begins something waits for dryRun, for a pause, and for a moment after an edit or an outage."""
    pool = repair.verdict.pool
    if decision.starts and pool.brake:
        return Decision(
            note=f"{'Paused' if pool.pause else 'dryRun'}: would {decision.summary}", step=decision.step, previewed=True
        )
    is_urgent = repair.verdict.fatal and isinstance(decision.action, Write)
    if decision.starts and repair.now < repair.context.quiet_until and not is_urgent:
        return replace(decision, action=None, doing="", quiet_until=repair.context.quiet_until)
    return decision


def decide(repair: NodeRepair) -> Decision:
    write = people.heeded(repair) or endings.job_has_run(repair) or requests.ended(repair) or relapses.forgotten(repair)
    decision = Decision(write) if write else PHASES[repair.record.phase](repair)
    return _behind_obstacle(repair, _braked(repair, decision))


def plan_repair(verdict: Verdict, guards: Guards, cluster: Cluster, context: RepairContext, now: float) -> Decision:
    if why := why_unreadable(verdict.node):
        note = (
            f"Its annotation {names.REPAIR_ANNOTATION} cannot be read ({why}), so no step is taken and no cordon is "
            "lifted. Remove the annotation to go on"
        )
        return Decision(note=note, guard=Guard.RECORD_UNREADABLE)
    if restored := restored_record(verdict.node, cluster, now):
        return Decision(Write(restored))
    return decide(NodeRepair(verdict, read_record(verdict.node), guards, context, cluster, now))


def _place_in_line(verdict: Verdict, cluster: Cluster) -> tuple[bool, bool, bool, bool, float, str]:
    """Broken nodes come before planned work, and idle nodes before busy ones. Then the cordoned, and the oldest.

    A node of a roll that is down already comes last, as it may hold a slot until its deadline for nothing.
    """
    node = verdict.node
    is_planned = verdict.state is not State.DEGRADED and bool(cluster.repairs.of(node.name))
    is_busy = is_planned and bool(why_known_busy(node, cluster))
    is_down = not node.ready and any(each.batch for each in cluster.repairs.of(node.name))
    return is_down, is_planned, is_busy and not node.unschedulable, not node.unschedulable, verdict.since, node.name


def _still_stands(last: Decision, node: Node, guards: Guards) -> bool:
    """The pool is planned again after every write. In a mass repair most nodes only wait for a cordon or a slot.

    A cordon is decided afresh just before it is made. One for a request, or in a crowded pool, takes room in each plan.
    """
    if guards.stopped and read_record(node).open_request:
        return False  # A rolling repair has failed, and this request may have to be cancelled with it.
    match last.action:
        case None:
            return last.guard is Guard.CONCURRENCY_LIMIT and guards.has_no_slot_for(node.uid)
        case Write(record=RepairRecord(open_request=None), unschedulable=True):
            return last.starts and not guards.too_many_starting(node)
    return False


def plan_repairs(
    guards: Guards, cluster: Cluster, context: RepairContext, now: float, unchanged: Mapping[str, Decision]
) -> dict[str, Decision]:
    """`unchanged` has the last decisions about the nodes that have not been judged since."""

    def decision(verdict: Verdict) -> Decision:
        last = unchanged.get(verdict.node.name)
        if last and _still_stands(last, verdict.node, guards):
            return last
        return plan_repair(verdict, guards, cluster, context, now)

    roster = guards.roster
    asked = (roster.members.get(each.spec.node) for each in cluster.repairs if each.step)
    members = roster.notable | {verdict.node.name: verdict for verdict in asked if verdict}
    line = sorted(members.values(), key=lambda verdict: _place_in_line(verdict, cluster))
    return {verdict.node.name: decision(verdict) for verdict in line}
