"""What is held against a node after its evidence has gone, and when that is forgotten.

A reported fault is kept until its cure has happened. A node with no known count is held to the most that it has
advertised. Whoever uncordons the node accepts it as it is.
"""

from collections.abc import Iterator

from accelpool.api.reasons import Reason, Step
from accelpool.api.spec import Occasion
from accelpool.facts.node import Node, Signal
from accelpool.facts.observed import NOTHING, Memory, Peak, ReportedFault
from accelpool.health import rejections, reports, self_tests
from accelpool.health.finding import NodeContext
from accelpool.health.output import first_match, output_lines
from accelpool.placement.installed import fingerprint
from accelpool.vendors.base import WARN, Remedies


def _plugin_uid(context: NodeContext) -> str:
    return context.supply.serving[0].pod.uid if context.supply.serving else ""


def _fault(context: NodeContext, signal: Signal, since: float) -> ReportedFault:
    node = context.node
    return ReportedFault(
        source=signal.type,
        status=signal.status,
        reason=signal.reason,
        message=signal.message[-400:],
        since=max(since, 0),
        lasted=context.now >= since + reports.must_last(signal, context.pool.spec.health),
        boot_id=node.boot_id,
        machine=node.machine,
        plugin=_plugin_uid(context),
    )


def remedies(fault: ReportedFault, context: NodeContext) -> Remedies:
    return reports.remedies_of(fault, context.pool.spec.health, context.vendor)


def from_conditions(context: NodeContext, kept: Memory) -> Iterator[tuple[ReportedFault, bool]]:
    """What the Node's conditions say now, each with whether it is news since the node booted."""
    node, first_seen = context.node, {fault.source: fault.since for fault in kept.faults}
    for signal, changed in reports.raised(node, context.pool.spec.health, context.vendor):
        is_news = changed >= node.ready_changed
        since = context.now if context.cluster.watched and is_news else min(changed, context.now)
        yield _fault(context, signal, first_seen.get(signal.type, since)), is_news


def logged_codes(context: NodeContext) -> list[str]:
    """The error codes for which the plugin, or the DRA driver, has withdrawn a device."""
    count, vendor, cluster = context.count, context.vendor, context.cluster
    if count.allocatable >= count.capacity:
        return []
    logs = (cluster.log_of(plugin.pod, plugin.container.name) or "" for plugin in context.supply.serving)
    lines = (line for log in logs for line in output_lines(log, vendor) if first_match(vendor.signatures, [line]))
    return list(dict.fromkeys(code for line in (*lines, count.note) for code in vendor.error_codes(line)))


def _from_plugin(context: NodeContext) -> Iterator[ReportedFault]:
    """Just after a boot, the kubelet may still serve the log of the container that ran before it."""
    node = context.node
    settled = node.ready and context.now >= node.started + context.pool.spec.health.startup_grace
    if settled and (codes := logged_codes(context)):
        said = ", ".join(f"{context.vendor.code_name} {code}" for code in codes[-20:])
        yield _fault(context, Signal("", "", "", said), context.now)


def _outlasts_its_report(fault: ReportedFault, context: NodeContext) -> bool:
    cures, node = remedies(fault, context), context.node
    if not cures or not fault.lasted or fault.machine != node.machine:
        return False
    if cures[0] is Step.RESTART_PLUGIN:
        # For the plugin's own report, the count says as much until the restart.
        return bool(fault.source) and fault.boot_id == node.boot_id and _plugin_uid(context) in ("", fault.plugin)
    return cures[0].replaces_machine or fault.boot_id == node.boot_id


def _faults(context: NodeContext, kept: Memory) -> tuple[ReportedFault, ...]:
    """One for each source: the worst that it has reported."""
    listening = context.pool.spec.health.reported_faults != "Warn"
    faults = {fault.source: fault for fault in kept.faults if _outlasts_its_report(fault, context)}
    news = [
        fault for fault, is_news in from_conditions(context, kept) if is_news and remedies(fault, context) is not WARN
    ]
    news += [fault for fault in _from_plugin(context) if _outlasts_its_report(fault, context)]
    for fault in news:
        known = faults.get(fault.source)
        if not known or reports.is_worse(remedies(fault, context), remedies(known, context)):
            faults[fault.source] = fault
    return tuple(fault for source, fault in sorted(faults.items()) if listening or not source)


def _sharing(context: NodeContext) -> str:
    plugins = [
        (plugin.pod.sharing or plugin.pod.template, plugin.container.only_devices) for plugin in context.supply.serving
    ]
    labels = [context.node.labels.get(key) for key in context.vendor.sharing_labels]
    known = [context.count.resource, plugins, labels]
    # Where the devices can be partitioned out of our sight, each new pod of the plugin may find another number.
    unseen = context.vendor.hides_partitions(context.node, ours.pod.sharing) if (ours := context.supply.ours) else False
    return fingerprint([*known, _plugin_uid(context)] if unseen else known)


def _knows_sharing(context: NodeContext) -> bool:
    ours, vendor = context.supply.ours, context.vendor
    settings_show_it = ours and not vendor.split_on_machine and (ours.pod.sharing or not vendor.can_share)
    return bool(settings_show_it) or context.count.resource == vendor.dra_driver


def _peak(context: NodeContext, kept: Peak | None) -> Peak | None:
    count, node = context.count, context.node
    exemption = context.vendor.exemption(node)
    if not context.has_no_known_count or (exemption and exemption[0] is Reason.RECONFIGURING):
        return None
    # After a change of sharing, the count and the labels take a while to follow.
    unsettled = kept is not None and context.now < kept.since + context.grace
    if unsettled and not count.allocatable:
        return None  # What was taken for the new plugin's count was still the old one's.
    if not (kept or context.cluster.watched) or not node.ready or count.finding is not Reason.EXPECTED_COUNT_UNKNOWN:
        return kept
    if context.supply.selecting and not any(plugin.running_since for plugin in context.supply.serving):
        return kept  # Its plugin is being replaced, and the count is the old one's.
    sharing = _sharing(context)
    if not kept or kept.sharing != sharing:
        return Peak(sharing=sharing, since=context.now, capacity=count.capacity)
    # Where we cannot see the plugin's config, a fall to a half or a quarter is likelier fewer replicas than a fault.
    fewer_replicas = not _knows_sharing(context) and kept.capacity % count.capacity == 0
    return kept.but(capacity=count.capacity) if unsettled or fewer_replicas or count.capacity > kept.capacity else kept


def _stored(node: Node) -> Memory:
    stored = (node.observed.memory if node.observed else None) or NOTHING
    if not stored.cordoned or node.unschedulable:
        return stored
    accepted = (
        stored.test.but(outcome="CouldNotRun", message=self_tests.ACCEPTED)
        if self_tests.has_failed(stored) and stored.test
        else stored.test
    )
    return Memory(full_at=stored.full_at, test=accepted)


def recall(context: NodeContext) -> Memory:
    """What was stored, brought up to date with what the node shows now."""
    node, kept = context.node, _stored(context.node)
    faults, peak, full_at = _faults(context, kept), _peak(context, kept.peak), rejections.full_at(context, kept.full_at)
    test, owed = self_tests.recall(context, kept)
    requested = self_tests.is_requested(context, kept) or None
    if not (faults or peak or full_at or test or owed or requested):
        return NOTHING
    memory = Memory(faults=faults, peak=peak, full_at=full_at, test=test, test_owed=owed, test_requested=requested)
    fallen = peak and peak.capacity > context.count.capacity
    held_against_it = faults or fallen or self_tests.has_failed(memory) or owed is Occasion.AFTER_REPAIR
    return memory.but(cordoned=True) if held_against_it and node.unschedulable else memory
