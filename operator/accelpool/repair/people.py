"""What people have done to a node, or said about it: a cordon, an uncordon, a hold, an acceptance.

These apply in every phase.
"""

from accelpool.api.phases import Phase
from accelpool.api.pool import Pool
from accelpool.api.reasons import Step
from accelpool.api.repair import HOLD, RepairPhase
from accelpool.facts.attempt import Result
from accelpool.facts.cluster import Cluster
from accelpool.facts.node import Node
from accelpool.facts.observed import HandBack
from accelpool.facts.record import MEMORY, Cordon, Fault, Hold, RepairRecord
from accelpool.facts.repair import Repair
from accelpool.health.memory import stored
from accelpool.health.waiting import may_be_uncordoned_by_a_tool
from accelpool.repair.attempts import fault_of
from accelpool.repair.context import NodeRepair
from accelpool.repair.decision import Outcome, Write
from accelpool.safety.rules import hands_off
from accelpool.vendors import vendor_of


def standing_hold(node: Node, record: RepairRecord, cluster: Cluster) -> Repair | None:
    """The newest. A copy of one that has ended, as from a backup, does not stand."""
    holds = (each for each in cluster.repairs.of(node.name) if each.step == HOLD and each.asks_of(node))
    present = record.hold.key if record.hold else ""
    standing = (each for each in holds if each.token == present or each.status.started_at or each.is_new_to(node))
    return max(standing, key=lambda each: (each.created, each.name), default=None)


def is_on_hold(node: Node, record: RepairRecord, cluster: Cluster) -> bool:
    """A hold that cannot be read has not ended."""
    return bool(record.hold and ("acceleratorrepairs" in cluster.gaps or standing_hold(node, record, cluster)))


def why_no_hold(node: Node, pool: Pool, cluster: Cluster) -> str | None:
    """A pause does not stop a hold: it is no step, and whoever asks may be about to open the machine."""
    if cluster.installation.mode == "observe":
        return cluster.installation.limit
    return "the pool has dryRun set" if pool.spec.dry_run else hands_off(node) or None


def _put_on_hold(repair: NodeRepair, request: Repair) -> Write:
    node, record, until = repair.node, repair.record, request.spec.request and request.spec.request.until
    hold = Hold.model_validate(dict(request.intent) | {"key": request.token, "until": until})
    record = record.but(hold=hold, cordon=record.cordon or Cordon(at=repair.now, ours=not node.unschedulable))
    outcome = Outcome(Step.CORDON, "Held", "Held", f"On hold {hold}.", warning=False)
    record = record.at_rest(node, repair.now) if record.phase.is_at_rest else record
    return Write(record, None if node.unschedulable else True, outcome, spends=(request.token,))


def _hold_changed(repair: NodeRepair) -> Write | None:
    node, record = repair.node, repair.record
    request = standing_hold(node, record, repair.cluster)
    is_new = request and not (record.hold and record.hold.key == request.token)
    if request and is_new and not why_no_hold(node, repair.verdict.pool, repair.cluster):
        return _put_on_hold(repair, request)
    if not record.hold or is_on_hold(node, record, repair.cluster):
        return None
    record = record.but(hold=None)
    return Write(record.at_rest(node, repair.now) if record.phase is Phase.HELD else record)


def _accepted(repair: NodeRepair) -> Write | None:
    """The verdict has taken the acceptance in. Once that is stored, the machine's strikes go too."""
    record, acceptance = repair.record, stored(repair.node).acceptance
    if not acceptance or acceptance.key in repair.node.spent_requests:
        return None
    cleared = record.but(counted=None, counts_if_rebooted=None, repeat_offender=None, restarts=None)
    cleared = cleared.but(forgiven=int(repair.now), forget=round(repair.now + MEMORY, 3))
    return Write(cleared.but(attempts=()) if not record.current else cleared, spends=(acceptance.key,))


def _a_tool_is_at_work(repair: NodeRepair) -> bool:
    return may_be_uncordoned_by_a_tool(repair.node, vendor_of(repair.verdict.pool))


def _overridden_fault(repair: NodeRepair) -> Fault | None:
    """The fault that gets no more steps, now that a person has uncordoned the node.

    None if the cordon was their own, or while someone else is rebooting the node: any fault then gets a new repair.
    """
    node, record = repair.node, repair.record
    if not record.has_our_cordon:
        return None
    is_booting = not node.ready or repair.now < node.booted + repair.verdict.pool.spec.health.startup_grace
    disruptions = (each for each in record.attempts if each.step.disruptive)
    is_our_doing = any(each.call or node.started <= each.deadline for each in disruptions)
    return fault_of(repair.verdict) or (None if is_booting and not is_our_doing else record.fault)


def _overridden(repair: NodeRepair) -> Write:
    """The repair ends, with the node's requests. Nothing is forgotten or accepted."""
    node, record = repair.node, repair.record
    if record.open_request:
        record = record.with_request_ended(RepairPhase.CANCELLED, "Someone uncordoned the node")
    which = "A later fault" if record.has_our_cordon else "The cordon was not ours, so any fault"
    message = f"Someone uncordoned the node, so its repair has ended. {which} gets a new one."
    record = record.but(cordon=None, draining=None, fault=_overridden_fault(repair))
    outcome = Outcome(Step.CORDON, "Overridden", "RepairOverridden", message, warning=False)
    waiting = tuple(each.token for each in repair.cluster.repairs.of(node.name) if each.asks_for_a_step)
    return Write(record.entering(Phase.OVERRIDDEN, repair.now), outcome=outcome, spends=waiting)


def _after_a_tools_uncordon(repair: NodeRepair) -> Write | None:
    """The repair goes on. Where no fault might bring the cordon back in time, it is set again at once."""
    node, record = repair.node, repair.record
    may_cordon = not (repair.verdict.pool.brake or hands_off(node))

    def again(what: str) -> Write:
        message = f"Cordoned again, as a tool's uncordon does not {what}"
        return Write(record, True, Outcome(Step.CORDON, "Started", Step.CORDON.event, message))

    if record.repeat_offender:
        return again("release a repeat offender") if may_cordon else None
    if record.phase.is_at_rest:
        return Write(record.but(cordon=None).at_rest(node, repair.now))
    # An uncordon is how a person gives up on an overdue call, so it must work whatever tool is stuck on the node.
    return again(f"end its {record.step}") if may_cordon and record.phase is not Phase.OVERDUE else _overridden(repair)


def _cordon_changed(repair: NodeRepair) -> Write | None:
    node, record = repair.node, repair.record
    if not record.cordon:
        return None
    if node.unschedulable:
        ours, shared = record.cordon.ours and not node.cordoned_by_other, _a_tool_is_at_work(repair) or None
        has_changed = (ours, shared) != (record.cordon.ours, record.cordon.shared)
        return Write(record.but(cordon=record.cordon.but(ours=ours, shared=shared))) if has_changed else None
    if record.hold:
        message = f"Cordoned again, as the node is on hold. To end that, run accelpool unhold {node.name}"
        again = Write(
            record.but(cordon=record.cordon.but(ours=True)), True, Outcome(Step.CORDON, "Held", "Held", message)
        )
        return None if hands_off(node) else again
    if record.current and record.current.marks and record.current.has_booted(node):
        return Write(record.but(cordon=None))  # The platform ends its part of our step like this, as GKE does.
    is_a_tools_doing = record.cordon.ours and (record.cordon.shared or _a_tool_is_at_work(repair))
    return _after_a_tools_uncordon(repair) if is_a_tools_doing else _overridden(repair)


def _handed_back(repair: NodeRepair) -> Write | None:
    """A node that is down after our reboot may be so because a person is mending it."""
    node, record, reboot = repair.node, repair.record, repair.record.attempt(Step.REBOOT)
    if node.ready or not (reboot and reboot.then_recycle and reboot.result in (Result.STARTED, Result.FAILED)):
        return None
    if record.is_in_a_persons_hands(node) or hands_off(node) or repair.verdict.pool.pause:
        hand_back: HandBack | None = HandBack()
    else:
        hand_back = reboot.hand_back and HandBack(at=reboot.hand_back.at or int(repair.now))
    attempts = tuple(each.but(hand_back=hand_back) if each is reboot else each for each in record.attempts)
    return Write(record.but(attempts=attempts)) if hand_back != reboot.hand_back else None


def heeded(repair: NodeRepair) -> Write | None:
    is_hold_over = repair.record.hold and not is_on_hold(repair.node, repair.record, repair.cluster)
    cordon_changed = None if is_hold_over else _cordon_changed(repair)
    return cordon_changed or _hold_changed(repair) or _accepted(repair) or _handed_back(repair)
