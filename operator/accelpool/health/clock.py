"""The clocks that the graces run on. They are ours, never a kubelet's, and are stored on the Node.

The present cause's clock is the lastHeartbeatTime of the Node's condition. The rest is in facts/observed.py.
"""

import math
from typing import Any

from accelpool.api.reasons import CURES, Reason
from accelpool.facts.node import Node
from accelpool.facts.observed import NOTHING, Observed, Symptom
from accelpool.health.finding import Finding, NodeContext
from accelpool.placement.supplier import UNSEEN

# Each is also how a node looks for a moment while its kubelet or its plugin restarts.
MAY_BE_A_RESTART = (
    Reason.NOT_ADVERTISED,
    Reason.PLUGIN_REJECTED,
    Reason.PLUGIN_NOT_INSTALLED,
    Reason.RESOURCE_MISSING,
)


def stored_cause(node: Node) -> Reason | None:
    """The reason in the Node's condition, or the one that Starting stood in for."""
    reason = node.condition.reason if node.condition else None
    if reason is Reason.STARTING and node.observed and node.observed.symptoms:
        return node.observed.symptoms[-1].reason
    return reason


def runs_on(before: Reason | None, cause: Reason) -> bool:
    """A cause that allows more than the one before must last a grace of its own, however long that one had."""
    if before is None or not (before.short and cause.short):
        return before is not None and (before is cause or (before.sound and cause.sound))
    allows_more = set(cause.remedies) - set(before.remedies) or (cause.witnessed and not before.remedies)
    return before in (cause, Reason.STARTING) or not (allows_more or cause in MAY_BE_A_RESTART)


def _changed_pool(context: NodeContext) -> bool:
    """Time spent under one pool's rules does not count under another's."""
    observed = context.node.observed
    return observed is not None and observed.pool not in ("", context.pool.name)


def _next_second(context: NodeContext) -> float:
    """A condition holds whole seconds, and a grace must never be cut short."""
    return math.ceil(context.now)


def since(context: NodeContext, finding: Finding) -> float:
    node = context.node
    if (
        node.condition
        and not _changed_pool(context)
        and runs_on(stored_cause(node), finding.suspected or finding.reason)
    ):
        return node.condition.since
    return _next_second(context)


def _symptoms(earlier: tuple[Symptom, ...], present: Symptom, now: float) -> tuple[Symptom, ...]:
    if not earlier:
        return (present,)
    *older, last = earlier
    if last.but(cures=present.cures) == present:
        return (*older, present)  # More may have been learnt of it, but it is the same cause.
    others = (symptom for symptom in older if symptom.but(ended=None) != last)
    return (*others, last.but(ended=now), present)


def _symptom(context: NodeContext, finding: Finding) -> Symptom:
    """A plugin that we cannot see looks uninstalled while it restarts. That says nothing against any cure."""
    reason = finding.suspected or finding.reason
    is_restarting = reason is Reason.PLUGIN_NOT_INSTALLED and context.supply.supplier is UNSEEN
    return Symptom(reason=reason, curable=finding.curable, cures=CURES if is_restarting else finding.cures)


def _start_of(node: Node) -> dict[str, Any]:
    times = {"started": node.started, "started_by": node.started_by, "ready_before": node.ready_before or None}
    return {"boot": node.boot, **times}


def to_remember(context: NodeContext, finding: Finding) -> Observed | None:
    """What the node's annotation should hold, given this finding."""
    wanted = _observed(context, finding)
    return context.node.observed if wanted == context.node.observed else wanted  # The verdict need not hold a copy.


def _observed(context: NodeContext, finding: Finding) -> Observed | None:
    node, pool = context.node, context.pool
    unknown_plugin = (context.supply.supplier is UNSEEN and pool.manages_plugin) or None
    memory = None if context.memory is NOTHING or context.memory == NOTHING else context.memory
    shows_no_trace = not finding.reason.sound and not context.vendor.is_registered_on(node)
    worked = (shows_no_trace and node.has_advertised) or None
    if not finding.reason.short:
        kept = Observed(pool=pool.name, unknown_plugin=unknown_plugin, has_advertised=worked, memory=memory)
        kept = kept.but(**_start_of(node)) if memory and memory.failures else kept
        return kept if unknown_plugin or worked or memory else None
    was_short = node.condition and node.condition.reason and node.condition.reason.short
    before = node.observed if was_short and not _changed_pool(context) else None
    present = _symptom(context, finding)
    return Observed(
        pool=pool.name,
        **_start_of(node),
        short_since=(before.short_since if before else None) or since(context, finding),
        symptoms=_symptoms(before.symptoms if before else (), present, _next_second(context)),
        unknown_plugin=unknown_plugin,
        has_advertised=worked,
        memory=memory,
    )
