"""The taints that keep jobs off a node whoever uncordons it, and the annotations that keep autoscalers off it.

Both follow from the node's verdict and its record, so nothing else is stored about them.
"""

from accelpool.api import names
from accelpool.api.phases import Phase
from accelpool.api.reasons import Reason, State, Step
from accelpool.api.spec import Occasion
from accelpool.facts.cluster import Cluster
from accelpool.facts.node import DO_NOT_DISRUPT, SCALE_DOWN_DISABLED, Node, Taint
from accelpool.facts.record import is_overridden, read_record
from accelpool.health.self_tests import has_failed
from accelpool.health.verdict import Verdict
from accelpool.health.waiting import may_be_uncordoned_by_a_tool
from accelpool.safety.rules import hands_off
from accelpool.vendors import vendor_of


def is_or_was_cordoned(node: Node) -> bool:
    """Whether it is cordoned, or someone has lifted our cordon in mid-repair. Only then can it become unsafe."""
    return node.unschedulable or is_overridden(node)


def _fails_probe(verdict: Verdict) -> bool:
    return bool(verdict.memory.probe and verdict.memory.probe.confirmed)


def _would_be_reopened(verdict: Verdict) -> bool:
    """Whether another tool may uncordon a node that we have closed for a fault, or that has shown one meanwhile."""
    has_shown_one = verdict.reason is Reason.RECONFIGURING and verdict.warnings
    is_at_work = may_be_uncordoned_by_a_tool(verdict.node, vendor_of(verdict.pool))
    return bool(is_at_work and (read_record(verdict.node).is_cordoned_for_a_fault or has_shown_one))


def _has_become_unsafe(verdict: Verdict) -> bool:
    """Whether it must stay closed through an uncordon, and is or was cordoned in a pool that may cordon it."""
    pool, steps = verdict.pool, verdict.pool.spec.remediation.steps
    computes_wrongly = verdict.reason is Reason.SELF_TEST_FAILED
    needs_reset = verdict.fatal or (_fails_probe(verdict) and Step.REBOOT in verdict.cause.remedies)
    # A pause closes no node, and lets no tool reopen one that we closed before it.
    only_keeps_closed = not pool.spec.dry_run and read_record(verdict.node).is_cordoned_for_a_fault
    is_braked = pool.brake and not (only_keeps_closed and _would_be_reopened(verdict))
    may_close = not is_braked and any(step is not Step.RESTART_PLUGIN for step in steps)
    was_closed = is_or_was_cordoned(verdict.node)
    return (needs_reset or computes_wrongly or _would_be_reopened(verdict)) and was_closed and may_close


def _is_safe_again(verdict: Verdict, now: float) -> bool:
    """Whether the unsafe taint may go.

    A fault that needs only a cordon keeps the taint until the node is cordoned, or for two graces. If a tool has lifted
    our cordon in mid-repair, there is no such limit, since a pause or a guard can delay the next cordon for days.
    """
    memory, record = verdict.memory, read_record(verdict.node)
    if record.repeat_offender and record.cordon and not verdict.node.unschedulable:
        return False  # A tool has uncordoned it, and we have yet to cordon it again.
    is_held_against = (
        memory.faults or memory.measured or has_failed(memory) or memory.test_owed is Occasion.AFTER_REPAIR
    )
    has_lesser_fault = verdict.state is State.DEGRADED and not (
        verdict.fatal or is_held_against or _fails_probe(verdict)
    )
    is_owed_a_cordon = record.under_repair and not is_overridden(verdict.node) and not verdict.cause.shared
    has_had_time = not is_owed_a_cordon and now >= verdict.since + 2 * verdict.pool.spec.health.grace
    return verdict.reason.sound or (has_lesser_fault and (verdict.node.unschedulable or has_had_time))


def _awaited_exporters(verdict: Verdict, cluster: Cluster) -> set[str]:
    """Those that must show a cure, and have left the node."""
    name = verdict.node.name
    running = {pod.exporter for pod in cluster.exporter_pods.of(name)}
    needed = {fault.exporter for fault in verdict.memory.measured or ()}
    return {each for each in needed - running if not cluster.measurement(name, each)}


def _locks_out_a_daemonset(verdict: Verdict, key: str, cluster: Cluster) -> bool:
    """Whether only this taint keeps out a plugin, a driver, a validator, or an exporter that must show a cure."""
    node, awaited = verdict.node, _awaited_exporters(verdict, cluster)
    owners = {pod.owner_uid for pod in cluster.pods_on(node.name) if pod.deleted is None and not pod.finished}
    absent = (
        each.scheduling
        for each in cluster.daemonsets
        if each.uid not in owners and not each.deleting and (not each.exporter or each.exporter in awaited)
    )
    taint = Taint(key, "", "NoSchedule")
    return any(each.selects(node) and not each.tolerates(taint) and not each.untolerated(node) for each in absent)


def taints_wanted(verdict: Verdict, cluster: Cluster, now: float) -> set[str]:
    """A taint is lifted for as long as a DaemonSet needs to get its pod past it, unless that would let jobs in."""
    node, has = verdict.node, verdict.node.own_taints
    if hands_off(node) or cluster.installation.mode == "observe":
        return has
    is_unsafe = _has_become_unsafe(verdict) or (names.UNSAFE_TAINT in has and not _is_safe_again(verdict, now))
    wanted = {
        key for key, holds in ((names.UNSAFE_TAINT, is_unsafe), (names.HOLD_TAINT, read_record(node).hold)) if holds
    }
    if not cluster.knows_pods_on(node.name):
        return wanted & has
    is_closed = node.unschedulable or not verdict.count.allocatable
    return {key for key in wanted if not (is_closed and _locks_out_a_daemonset(verdict, key, cluster))}


def needs_shield(verdict: Verdict) -> bool:
    """An autoscaler takes a cordoned, empty node for spare. That would lose a machine that we mean to keep."""
    record, asked = read_record(verdict.node), read_record(verdict.node).open_request
    if record.hold or not record.cordon or record.phase is Phase.PARKED or record.step is Step.RECYCLE:
        return bool(record.hold)
    if record.step is Step.REBOOT or (asked and asked.step == Step.REBOOT.value):
        return True
    return (
        Step.REBOOT in verdict.pool.spec.remediation.steps and not record.by_request and not verdict.pool.spec.dry_run
    )


def shield_changes(node: Node, cluster: Cluster, *, wanted: bool) -> dict[str, str | None]:
    """The annotations to set or remove. One that someone else has set is theirs, and is left alone."""
    if not wanted:
        return (
            dict.fromkeys((*node.shields, names.SHIELD_ANNOTATION))
            if names.SHIELD_ANNOTATION in node.annotations
            else {}
        )
    key = DO_NOT_DISRUPT if cluster.claims.of(node.name) else SCALE_DOWN_DISABLED
    return (
        {}
        if key in node.annotations
        else {key: "true", names.SHIELD_ANNOTATION: " ".join(sorted({*node.shields, key}))}
    )
