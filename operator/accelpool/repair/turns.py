"""When a sound node may be cordoned for a reboot or a recycle that someone has asked for.

Its window must be open or near, and the pool must have room. Idle nodes go first, each as a slot comes free. A busy
node is cordoned after them, so that it can run empty.
"""

from dataclasses import replace

from accelpool.api.phases import Phase
from accelpool.api.reasons import Guard
from accelpool.repair import strikes
from accelpool.repair.context import NodeRepair
from accelpool.repair.decision import Block, Decision, blocked, uncordoned
from accelpool.repair.guards import Slot
from accelpool.safety.windows import opens_within

# The requests of a rolling repair are created one after another, and a later one may be for an idle node.
_BATCH_ARRIVES = 15


def _far_off(repair: NodeRepair, slot: Slot) -> Block | None:
    """What may keep the step from being made for hours or days."""
    guards, policy = repair.guards, repair.policy
    notice = max(policy.drain.timeout, (repair.request.evict_after if repair.request else None) or 0)
    window = None if opens_within(policy.windows, repair.now, notice) else guards.window()
    return window or guards.budget(slot) or guards.too_many_unhealthy(repair.node)


def _given_back(repair: NodeRepair, waiting: Decision) -> Decision:
    """The node takes jobs again while it waits, if only this request keeps our cordon on it."""
    record = repair.record
    has_recovered = repair.is_fit and repair.now >= repair.grace_ends and not repair.is_kept_as_offender
    is_closed = record.has_our_cordon and record.phase is Phase.CORDONED
    if not (is_closed and has_recovered):
        return waiting
    return replace(waiting, action=uncordoned(strikes.closed(record, repair).ended(repair.now), f"{waiting.note}."))


def _for_idle_node(repair: NodeRepair, slot: Slot) -> Decision | None:
    guards = repair.guards
    if block := guards.concurrency(slot):
        return blocked(slot.step, block)
    if not guards.has_room_for(repair.node):
        return _behind_others(slot)
    guards.take(slot)
    return None


def _for_busy_node(repair: NodeRepair, slot: Slot) -> Decision | None:
    asked = repair.record.request
    is_new = asked and asked.batch and repair.now < asked.at + min(_BATCH_ARRIVES, repair.grace)
    is_its_turn = not is_new and not repair.guards.idle_node_waits and repair.guards.has_room_for(repair.node)
    return None if is_its_turn else _behind_others(slot)


def _behind_others(slot: Slot) -> Decision:
    return Decision(note=f"{slot.step} waits for its turn, and the node takes jobs until then", step=slot.step)


def take_turn_or_wait(repair: NodeRepair, slot: Slot, *, is_clear: bool) -> Decision | None:
    """None once it is the node's turn. A node that a person has taken out of service costs the pool no room."""
    record, guards = repair.record, repair.guards
    is_theirs = record.is_in_a_persons_hands(repair.node)
    if not is_theirs and (block := _far_off(repair, slot)):
        may_end_soon = block[0] is Guard.TOO_MANY_UNHEALTHY and guards.may_soon_be_fewer_unhealthy(repair.node)
        return blocked(slot.step, block) if may_end_soon else _given_back(repair, blocked(slot.step, block))
    if guards.awaits_proof_of_replacements(slot):
        return Decision(note=f"{slot.step} waits until a new node of its group has proved sound", step=slot.step)
    if is_theirs or record.cordon:
        return None
    waiting = (_for_idle_node if is_clear else _for_busy_node)(repair, slot)
    guards.idle_node_waits |= is_clear and waiting is not None
    if not waiting:
        guards.count_in(repair.node)
    return waiting
