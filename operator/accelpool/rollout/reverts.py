"""The phases Reverting and Stuck: which nodes need their old plugin back, and what must wait for that."""

from accelpool.api import names
from accelpool.api.phases import SwapPhase
from accelpool.api.reasons import State
from accelpool.facts.cluster import Cluster
from accelpool.facts.node import Node
from accelpool.health.verdict import Verdict
from accelpool.placement.installed import RolloutRecord, Swap, installed, revision
from accelpool.rollout.context import RolloutContext, pod_revision, pod_uid
from accelpool.rollout.swaps import new_swap
from accelpool.safety.workload import why_busy
from accelpool.vendors import is_accelerator


def is_dark(node: Node) -> bool:
    return not any(amount and is_accelerator(resource) for resource, amount in node.allocatable.items())


def _reverting(swap: Swap, node: Node, context: RolloutContext) -> Swap | None:
    """None once the old plugin has had its time to start. A node that is still dark then has a fault of its own."""
    label, good, now = node.labels.get(names.PLUGIN_LABEL), revision(context.record.good), context.now
    # A node is owed its earlier pool's plugin only once. After that, a handover may take that plugin away.
    swap = swap.but(back_to=None) if label == swap.back_to else swap
    pods = [pod for pod in context.cluster.pods.of(node.name) if pod.revision and pod.deleted is None]
    has_failed_pod = any(pod.owner_uid == context.daemonset.uid and pod.revision != good for pod in pods)
    is_late = now > swap.began + 2 * context.deadline
    if has_failed_pod or (swap.back_to and installed(swap.back_to, context.cluster)):
        return swap.but(phase=SwapPhase.STUCK) if is_late else swap
    # A count may be the last pod's, or a DRA driver's.
    time_to_start = context.deadline if is_dark(node) else context.grace
    is_starting = any(now < pod.created + time_to_start for pod in pods) if pods else label and not is_late
    return swap if is_starting else None


def _stuck(swap: Swap, node: Node, context: RolloutContext) -> Swap | None:
    """With no halt to revert it, it lasts until the node gets another pod or begins to advertise."""
    verdict = context.roster.members.get(node.name)
    return swap if verdict and pod_uid(verdict) == swap.old_pod and not verdict.count.allocatable else None


def without_returned(record: RolloutRecord, cluster: Cluster) -> RolloutRecord:
    """After a failed handover: drops the nodes that have our label back, or are gone."""
    for name, swap in record.swaps.items():
        node = cluster.nodes.get(name)
        if swap.rival and not swap.phase.is_on_trial and (not node or names.PLUGIN_LABEL in node.labels):
            record = record.with_swap(name, None)
    return record


def awaiting_our_plugin(context: RolloutContext) -> list[Verdict]:
    """After a failed handover: the dark nodes that have our label back and no pod of ours, as when that is refused."""
    members = context.roster.notable.values() if context.record.handover_halt else ()
    labelled = (each for each in members if names.PLUGIN_LABEL in each.node.labels)
    return [each for each in labelled if not each.supply.ours and not each.count.allocatable]


def advance(record: RolloutRecord, context: RolloutContext) -> RolloutRecord:
    for name, swap in record.failed.items():
        node = context.cluster.nodes.get(name)
        record = record.with_swap(name, (_reverting if record.halt else _stuck)(swap, node, context) if node else None)
    return without_returned(record, context.cluster)


def _pod_has_never_worked(verdict: Verdict, context: RolloutContext) -> bool:
    """Whether the node has been short since it joined, or since it got its present pod."""
    plugin, short_since = verdict.supply.ours, verdict.observed.short_since if verdict.observed else None
    came_with_it = plugin is not None and short_since is not None and short_since < plugin.pod.created + context.grace
    return verdict.never_advertised or came_with_it


def failed_nodes(context: RolloutContext) -> list[Verdict]:
    """After a halt, the members that should have the last good settings back.

    Besides those with a swap, that is any that got the failed settings some other way and is dark, or that got a pod
    in some trial which has never worked. One that goes dark with other settings may have a fault of its own. It is
    restored if it is idle, and so has nothing to lose.
    """
    record, roster, good = context.record, context.roster, revision(context.record.good)
    if not (halt := record.halt) or halt.revision == good:
        return []

    def has_failed(verdict: Verdict) -> bool:
        if pod_revision(verdict) in ("", good) or verdict.node.labels.get(names.PLUGIN_LABEL) != verdict.pool.name:
            return False
        is_suspect = pod_revision(verdict) == halt.revision or _pod_has_never_worked(verdict, context)
        is_idle = not why_busy(verdict.node, context.cluster)
        return verdict.node.name in failed or ((is_suspect or is_idle) and not verdict.count.allocatable)

    failed = record.failed
    return list(filter(has_failed, filter(None, map(roster.members.get, sorted({*failed, *roster.notable})))))


def is_restoring(context: RolloutContext) -> bool:
    """Whether a node on which the settings failed is not yet given up, and is dark or has left. No trial begins."""
    reverting = [name for name, swap in context.record.failed.items() if swap.phase is SwapPhase.REVERTING]
    members = filter(None, map(context.roster.members.get, reverting))
    return any(map(context.has_left, reverting)) or any(not each.count.allocatable for each in members)


def after_halt(record: RolloutRecord, context: RolloutContext) -> RolloutRecord:
    """The record for a new try. Its first batch is the nodes that still run the failed settings, and are dark."""
    some_are_healthy, failed = context.roster.count(State.HEALTHY) > 0, record.failed

    def canary(verdict: Verdict) -> Swap:
        back_to = failed[verdict.node.name].back_to if verdict.node.name in failed else None
        return new_swap(
            verdict, context.now, old_pod=pod_uid(verdict), must_be_healthy=some_are_healthy, back_to=back_to
        )

    canaries = {each.node.name: canary(each) for each in failed_nodes(context) if not each.count.allocatable}
    handovers = {name: swap for name, swap in record.swaps.items() if swap.rival}
    return record.but(halt=None, proven=0, interrupted=None, swaps=canaries | handovers)
