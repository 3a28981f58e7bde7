"""What is held against a node after its evidence has gone, and when that is forgotten.

A reported fault is kept until its cure has happened, unless it was brief, or a driver that was away explains it.
A node is held to the counts that were learned for it: see learned.py.
`accelpool accept` clears all of it: see acceptance.py.
"""

from collections.abc import Iterator
from typing import Any

from accelpool.api.reasons import Reason, Step
from accelpool.facts.node import Node, Signal
from accelpool.facts.observed import NOTHING, Accusation, Memory, Observed, ProbeResult, ReportedFault
from accelpool.facts.record import read_record
from accelpool.health import (
    acceptance,
    alibis,
    failures,
    hand_back,
    learned,
    lemons,
    measured,
    networks,
    probes,
    rejections,
    reports,
    self_tests,
)
from accelpool.health.finding import NodeContext
from accelpool.health.output import first_match, output_lines
from accelpool.vendors.base import WARN, Remedies

# How long a detector may take to notice that the driver is back.
_DETECTOR_LAG = 5 * 60


def _fault(context: NodeContext, signal: Signal, since: float) -> ReportedFault:
    node = context.node
    return ReportedFault(
        source=signal.type,
        status=signal.status,
        reason=signal.reason,
        message=reports.shortened(signal, context.pool.spec.health, context.vendor),
        since=max(since, 0),
        lasted=context.now >= since + reports.must_last(signal, context.pool.spec.health),
        boot_id=node.boot_id,
        machine=node.machine,
        plugin=context.plugin_uid,
        vendor=context.vendor.name.value,
    )


def remedies(fault: ReportedFault, context: NodeContext) -> Remedies:
    return reports.remedies_of(fault, context.pool.spec.health, context.vendor)


def is_damage(fault: ReportedFault, context: NodeContext) -> bool:
    """Whether it names harm to a device that only a reset or a replacement cures, as Xid 48 or an ECC error does."""
    cures, meaning = remedies(fault, context), reports.decoded(fault, context.pool.spec.health, context.vendor)
    said = f"{fault.source} {fault.reason} {fault.message} {meaning}"
    return bool(
        cures and cures[0].disruptive and fault.lasted and reports.vendor_for(fault, context.vendor).names_damage(said)
    )


def _is_unsettled(context: NodeContext, since: float) -> bool:
    node = context.node
    reason = node.condition.reason if node.condition else None
    is_new = not node.ready or since < node.started + context.pool.spec.health.startup_grace
    is_reconfigured = context.vendor.is_reconfiguring(node)
    is_worked_on = read_record(node).is_in_a_persons_hands(node)
    return is_new or is_reconfigured or is_worked_on or reason in (Reason.STARTING, Reason.RECONFIGURING)


def _settled(before: ReportedFault, context: NodeContext) -> float | None:
    """For an `early` report that still stands: since when the start, the change or the person's work has been over."""
    node, said = context.node, context.node.condition
    is_the_verdict = said is not None and said.reason is Reason.DEVICE_FAULT_REPORTED
    is_settled = before.early and is_the_verdict and not read_record(node).is_in_a_persons_hands(node)
    return (before.settled or int(context.now)) if is_settled else None


def from_conditions(context: NodeContext, kept: Memory) -> Iterator[tuple[ReportedFault, bool]]:
    """What the Node's conditions say now, each with whether it is news since the node booted."""
    node, known = context.node, {fault.source: fault for fault in kept.faults}
    for signal, changed in reports.raised(node, context.pool.spec.health, context.vendor):
        is_news = changed >= node.ready_changed and (signal, changed) not in node.left_over
        if before := known.get(signal.type):
            since, settled = before.since, _settled(before, context)
            early = bool(before.early) and not (settled and context.now >= settled + _DETECTOR_LAG)
        else:
            since = context.now if context.cluster.watched and is_news else min(changed, context.now)
            early, settled = _is_unsettled(context, since), None
        fault = _fault(context, signal, since).but(brief=context.now < since + context.grace or None)
        yield fault.but(early=True, settled=settled) if early else fault, is_news


def logged_codes(context: NodeContext) -> list[str]:
    """The error codes for which the plugin, or the DRA driver, has withdrawn a device."""
    count, vendor, cluster = context.count, context.vendor, context.cluster
    if count.allocatable >= count.capacity:
        return []
    logs = (cluster.log_of(plugin.pod, plugin.container.name) or "" for plugin in context.supply.serving)
    lines = (line for log in logs for line in output_lines(log, vendor) if first_match(vendor.signatures, [line]))
    return list(dict.fromkeys(code for line in (*lines, count.note) for code in vendor.error_codes(line)))


def _from_plugin(context: NodeContext) -> Iterator[ReportedFault]:
    """After a boot, until a plugin has registered, the kubelet may serve the log of the container from before it."""
    node, is_up = context.node, context.now >= context.node.started + context.pool.spec.health.startup_grace
    settled = node.ready and (is_up or context.count.allocatable > 0)
    if settled and (codes := logged_codes(context)):
        said = ", ".join(f"{context.vendor.code_name} {code}" for code in codes[-20:])
        yield _fault(context, Signal("", "", "", said), context.now)


def _outlasts_its_report(fault: ReportedFault, context: NodeContext) -> bool:
    cures, node = remedies(fault, context), context.node
    if not cures or not fault.lasted or fault.machine != node.machine:
        return False
    if (fault.early or fault.brief) and not is_damage(fault, context):
        return False
    if cures[0] is Step.RESTART_PLUGIN:
        # For the plugin's own report, the count says as much until the restart.
        return bool(fault.source) and fault.boot_id == node.boot_id and context.plugin_uid in ("", fault.plugin)
    return cures[0].replaces_machine or fault.boot_id == node.boot_id


def _faults(context: NodeContext, kept: Memory) -> tuple[ReportedFault, ...]:
    """One for each source: the worst that it has reported."""
    listening = context.pool.spec.health.reported_faults != "Warn"
    lasting = (fault for fault in kept.faults if _outlasts_its_report(fault, context))
    faults = {fault.source: fault for fault in lasting if not acceptance.clears(kept, fault)}
    news = [
        fault for fault, is_news in from_conditions(context, kept) if is_news and remedies(fault, context) is not WARN
    ]
    news += [fault for fault in _from_plugin(context) if _outlasts_its_report(fault, context)]
    for fault in news:
        known = faults.get(fault.source)
        if not known or reports.is_worse(remedies(fault, context), remedies(known, context)):
            faults[fault.source] = fault
    return tuple(fault for source, fault in sorted(faults.items()) if listening or not source)


def stored(node: Node) -> Memory:
    return (node.observed.memory if node.observed else None) or NOTHING


def is_held_against(memory: Memory) -> bool:
    """Whether it holds a fault of which the node itself may show no trace."""
    has_failed_probe = memory.probe is not None and memory.probe.confirmed
    has_failed_test = self_tests.has_failed(memory) or memory.failed_before
    return bool(memory.faults or memory.measured or has_failed_test or has_failed_probe or memory.accusation)


def _accusation(context: NodeContext, kept: Memory, probe: ProbeResult | None) -> Accusation | None:
    """It stands until the node boots, or a probe gives the machine's own answer."""
    is_settled = probe is not None and (probe.outcome == "Passed" or probe.confirmed)
    stands = kept.accusation and kept.accusation.boot_id == context.node.boot_id and not is_settled
    return kept.accusation if stands else None


def recall(context: NodeContext, kept: Memory) -> Memory:
    """What was kept, brought up to date with what the node shows now."""
    (test, owed), probe = self_tests.recall(context, kept), probes.recall(context, kept)
    peak = learned.accelerator_peak(context, kept)
    failed_jobs = alibis.with_alibis(failures.recall(context, kept, probe, test), context)
    parts: dict[str, Any] = {
        "faults": _faults(context, kept),
        "measured": measured.recall(context, kept, peak) or None,
        "shared_alarms": measured.recall_shared(context, kept) or None,
        "peak": peak,
        "most_seen": learned.most_seen(context, kept),
        "networks": networks.recall(context, kept.networks or {}) or None,
        "network_loading_since": networks.loading_since(context, kept.network_loading_since),
        "domain": next(filter(None, map(context.node.labels.get, context.vendor.domain_labels)), kept.domain),
        "full_at": rejections.full_at(context, kept.full_at),
        "test": test,
        "test_owed": owed,
        "test_requested": self_tests.is_requested(context, kept) or None,
        "failed_before": self_tests.failed_before(kept, test, owed) or None,
        "probe": probe,
        "accusation": _accusation(context, kept, probe),
        "acceptance": kept.acceptance,
        "dark_since": None if context.count.allocatable else kept.dark_since,
        "hand_back": hand_back.recall(context, kept, probe),
        "failures": lemons.with_gangs_judged(failed_jobs, context),
    }
    present = {name: part for name, part in parts.items() if part}
    return Memory(**present) if present else NOTHING


def outliving_the_pool(node: Node) -> Observed | None:
    """What stays on a node that has lost its pool, for the next one."""
    memory, reason = stored(node), node.condition.reason if node.condition else Reason.DEVICES_MISSING
    has_a_count = memory.peak or (memory.networks and not (reason and reason.sound))
    is_accepted = memory.acceptance is not None and memory.acceptance.reasons
    is_a_lemon = memory.failures and (reason is Reason.WORKLOADS_FAILING or not node.condition)
    if not node.observed or not (is_held_against(memory) or has_a_count or is_accepted or is_a_lemon):
        return None
    return Observed(pool=node.observed.pool, memory=memory)
