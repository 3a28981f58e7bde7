"""Why a node is not judged at all, or not yet, and when such a wait has lasted too long."""

import math
from dataclasses import replace

from accelpool.api import names
from accelpool.api.reasons import Reason, State
from accelpool.api.text import rfc3339
from accelpool.facts.node import Node
from accelpool.facts.record import read_record
from accelpool.health import clock, hand_back
from accelpool.health.detectors.chain import reconfiguration_stuck
from accelpool.health.finding import Finding, NodeContext, Source
from accelpool.health.repairers import medik8s_is_at_work, other_repairer, own_marks
from accelpool.placement.supplier import UNSEEN
from accelpool.vendors.base import Vendor

_CLOUD_NOTICES = ("cloud.google.com/impending-node-termination", "aws-node-termination-handler/")
"""The taints that announce a spot interruption, or the cloud's own maintenance."""
_SCALE_DOWN = "ToBeDeletedByClusterAutoscaler"
_END_IN_AN_UNCORDON = (_SCALE_DOWN, "aws-node-termination-handler/scheduled-maintenance")
"""The taints of tools that uncordon the node when its removal fails or is called off."""
_LEAVING_TAINTS = (
    *_CLOUD_NOTICES,
    "karpenter.sh/disrupted",
    "karpenter.sh/disruption",
    _SCALE_DOWN,
    "node.kubernetes.io/out-of-service",
)
# How long the kubelet keeps a withdrawn resource in capacity, and a minute more.
_LEFTOVER_SECONDS = 6 * 60
_LONGEST_WAIT = 30 * 60
_WHO_MUST_ACT = {
    Reason.NODE_NOT_READY: "Whoever runs the machine must bring its kubelet back, or delete the Node",
    Reason.STARTING: "Whoever runs its plugin must find out why that keeps starting afresh",
    Reason.RECONFIGURING: "Whoever runs {operator} must finish the change, or remove the label or taint that it left",
    Reason.REPAIRED_ELSEWHERE: "Whoever runs that repairer must finish its work, or remove its mark",
    Reason.TESTING: "The pool's owner must let the test run, by draining the node or mending what stops its pod",
}
_HOLDER_MUST_ACT = "Whoever holds the node must finish their work on it"


def has_cloud_notice(node: Node) -> bool:
    return any(taint.key.startswith(_CLOUD_NOTICES) for taint in node.taints)


def may_be_uncordoned_by_a_tool(node: Node, vendor: Vendor) -> bool:
    """A driver upgrade ends with an uncordon, whoever has cordoned the node. So can a removal."""
    return vendor.is_reconfiguring(node) or any(taint.key in _END_IN_AN_UNCORDON for taint in node.taints)


def leaving(node: Node) -> str:
    found = (taint for taint in node.taints if taint.key.startswith(_LEAVING_TAINTS))
    taint = next((taint for taint in found if taint.key not in own_marks(node)), None)
    if taint and not medik8s_is_at_work(node):  # It fences a node with the out-of-service taint, and brings it back.
        return f"the node is tainted for removal ({taint.key})"
    return "the node is being deleted" if node.deleting else ""


def _exemption(context: NodeContext) -> tuple[Reason, str] | None:
    """The label that keeps the vendor's pods off a node is also set to reset a broken GPU. That must not reopen it."""
    node, exemption = context.node, context.vendor.exemption(context.node)
    if not exemption or exemption[0] is not Reason.OPTED_OUT:
        return exemption
    is_closed = read_record(node).is_cordoned_for_a_fault or names.UNSAFE_TAINT in node.own_taints
    return (Reason.RECONFIGURING, exemption[1]) if is_closed else exemption


def not_judged(context: NodeContext) -> Finding | None:
    node, exemption = context.node, _exemption(context)
    if node.flagged(names.IGNORE):
        return Finding(Reason.OPTED_OUT, f"not judged, as {names.IGNORE}=true")
    if exemption and exemption[0].state is State.IGNORED:
        return Finding(exemption[0], f"not judged, as {exemption[1]}")
    if node.windows:
        return Finding(Reason.NOT_APPLICABLE, "not judged, as it runs Windows")
    if going := leaving(node):
        return Finding(Reason.NODE_LEAVING, going)
    if any(claim.deleting for claim in context.cluster.claims.of(node.name)):
        return Finding(Reason.NODE_LEAVING, "its NodeClaim is being deleted")
    if repairer := other_repairer(node, context.pool.spec.remediation):
        return Finding(Reason.REPAIRED_ELSEWHERE, repairer)
    if exemption and exemption[0] is Reason.REPAIRED_ELSEWHERE:
        return Finding(exemption[0], f"{context.vendor.advice.operator} is at work on the node ({exemption[1]})")
    if not node.ready:
        said = "the kubelet is not Ready" if node.ready_changed else "its status has no condition Ready=True"
        said += f" while its devices are being reconfigured ({exemption[1]})" if exemption else ""
        return Finding(Reason.NODE_NOT_READY, f"{said}, so these numbers are stale")
    if exemption:
        reconfiguring = Finding(exemption[0], f"its devices are being reconfigured ({exemption[1]})")
        return reconfiguration_stuck(context) or reconfiguring
    if context.count.may_be_leftover and _may_be_reconfiguring(context):
        return Finding(Reason.RECONFIGURING, "one resource has been withdrawn, as happens when the partitions change")
    return None


def _lasted(context: NodeContext, unchanged: bool) -> float:
    """For how long the stored condition has said the same. With no operator to keep the clock, assume long."""
    stored = context.node.condition
    if stored and unchanged:
        return context.now - stored.since
    return 0 if context.cluster.watched or stored else math.inf


def _may_be_reconfiguring(context: NodeContext) -> bool:
    stored = context.node.condition.reason if context.node.condition else None
    if stored and stored.state is State.DEGRADED:
        return False
    return _lasted(context, stored is Reason.RECONFIGURING) < _LEFTOVER_SECONDS


def _plugin_starting(context: NodeContext) -> str:
    for plugin in context.supply.serving:
        first_run = plugin.running_since if plugin.state and not plugin.state.restarts else None
        if any(
            0 <= context.now - began < context.grace for began in (min(plugin.pod.created, context.now), first_run or 0)
        ):
            return "its plugin has just started"
    return ""


def _plugin_coming(context: NodeContext, fault: Finding) -> str:
    supply = context.supply
    deletions = (plugin.pod.deleted for plugin in supply.plugins if plugin.pod.deleted is not None)
    if any(context.now - deleted < context.grace for deleted in deletions):
        return "its plugin is being replaced"
    lasted = _lasted(context, clock.runs_on(clock.stored_cause(context.node), fault.reason))
    if max(lasted, context.now - (context.memory.dark_since or context.now)) >= context.grace:
        return ""
    if supply.supplier is UNSEEN and not context.count.allocatable:
        return "its plugin may only be restarting"
    is_ours_to_place = supply.label or (supply.wanted and not context.pool.spec.dry_run)
    is_networks_to_come = context.network and fault.source is Source.MACHINE and not context.count.allocatable
    due = fault.reason is Reason.PLUGIN_REJECTED or is_ours_to_place or is_networks_to_come
    return "its plugin has yet to arrive" if due else ""


def starting(context: NodeContext, fault: Finding) -> str:
    """Why it is too early to hold the fault against the node, if it is."""
    if fault.reason is Reason.SELF_TEST_FAILED:
        return ""  # The test ran on every device, twice, and no wait changes its result.
    # A node that was NotReady with no boot may be loading its driver anew, but not if it offers devices.
    began = context.node.booted if context.about(fault.shortfall).count.allocatable else context.node.started
    if context.now - began < context.pool.spec.health.startup_grace:
        return "the node has just started"
    if context.now < fault.due:
        return fault.meanwhile
    if hand_back.is_untried_since_hand_back(context):
        return "someone has just worked on it, and what failed has yet to be tried again"
    context = context.about(fault.shortfall)
    return _plugin_starting(context) if context.supply.serving else _plugin_coming(context, fault)


def _longest_wait(reason: Reason, context: NodeContext) -> float:
    """A start that fails turns Degraded within its own limits, so only one that keeps beginning again gets this far."""
    health = context.pool.spec.health
    if reason is Reason.STARTING:
        return 2 * max(_LONGEST_WAIT, health.startup_grace + health.grace)
    return max(_LONGEST_WAIT, 2 * health.self_test.timeout if reason is Reason.TESTING else 0)


def bounded(cause: Finding, context: NodeContext) -> Finding:
    """The same cause, stalled if it is a wait that has outlasted its bound by the operator's stored clock.

    It is not made Degraded: nothing shows a fault, and a False condition would set other repairers on the node.
    """
    stored, observed = context.node.condition, context.node.observed
    if cause.reason.state is not State.WAITING or not stored or stored.reason is not cause.reason:
        return cause
    # Starting shares its clock with the cause that it suspects, which may change, or have been Degraded before.
    began = max((observed and observed.short_since) or stored.since, stored.changed)
    if context.now < began + _longest_wait(cause.reason, context):
        return cause
    lasted = f"This has lasted since {rfc3339(began)}"
    if read_record(context.node).hold:
        return replace(cause, stalled=True, fix=f"{lasted}. {_HOLDER_MUST_ACT}")
    who = _WHO_MUST_ACT[cause.reason].format(operator=context.vendor.advice.operator)
    return replace(cause, stalled=True, fix=f"{lasted}, which is too long. {who}")
