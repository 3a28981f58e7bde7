"""The nodes for whose sake a DaemonSet's template must stay as it is.

Each has given up a plugin on the strength of the present template, and may run jobs. A template that changed now would
reach it with no trial, and whether it is idle or not.
"""

from collections.abc import Iterator

from accelpool.api import names
from accelpool.health.detectors.absent import refusal
from accelpool.health.verdict import Verdict
from accelpool.placement.installed import installed
from accelpool.rollout.context import RolloutContext


def _is_between_pods(verdict: Verdict, context: RolloutContext) -> bool:
    node, name = verdict.node, context.pool.name
    is_moving_here = node.name in (context.record.trials or ()) and names.PLUGIN_LABEL not in node.labels
    if not is_moving_here and node.labels.get(names.PLUGIN_LABEL) != name:
        return False
    if verdict.supply.serving or verdict.never_advertised:
        return False
    if not node.ready or context.daemonset.scheduling.untolerated(node) or refusal(context.daemonset, context.cluster):
        return False  # No pod is on its way, and the change may be what mends that.
    # A count stands for some seconds after its plugin has gone.
    return verdict.count.allocatable > 0 or context.now < verdict.since + context.deadline


def _is_on_its_way_back(name: str, context: RolloutContext) -> bool:
    """For a node on which another pool's plugin has failed. It is given up on after two deadlines."""
    node, cluster = context.cluster.nodes.get(name), context.cluster
    if any(pod.owner_uid == context.daemonset.uid and pod.deleted is None for pod in cluster.pods.of(name)):
        return False
    return bool(node and node.condition and context.now < node.condition.since + 2 * context.deadline)


def _may_come_back(context: RolloutContext) -> Iterator[str]:
    """Those that left this pool's plugin for another pool's, and return to it if that one fails."""
    pool, cluster = context.pool.name, context.cluster
    others = (installed(each.pool, cluster) for each in cluster.daemonsets if each.pool not in ("", pool))
    for record in (other.record for other in others if other and other.record):
        yield from (name for name, canary in (record.trials or {}).items() if canary.previous_pool == pool)
        for name, previous in (record.halt.nodes if record.halt else {}).items():
            node = cluster.nodes.get(name)
            is_owed = node is not None and pool in (previous, node.labels.get(names.PLUGIN_LABEL))
            if is_owed and _is_on_its_way_back(name, context):
                yield name


def awaiting_template(context: RolloutContext) -> list[str]:
    between = (verdict.node.name for verdict in context.roster if _is_between_pods(verdict, context))
    record = context.record
    giving_way = (*(record.handovers or ()), *(record.handover_halt.nodes if record.handover_halt else ()))
    return sorted({*between, *giving_way, *_may_come_back(context)})
