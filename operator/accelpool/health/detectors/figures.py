"""Faults that an exporter's figures show, now or since their last cure."""

from collections.abc import Iterator
from dataclasses import replace

from accelpool.api.reasons import CURES, Reason, Step
from accelpool.api.text import sentences
from accelpool.facts.observed import MeasuredFault
from accelpool.health import acceptance, measured, shared_faults, sightings
from accelpool.health.finding import Finding, NodeContext
from accelpool.vendors.exporters import EXPORTERS
from accelpool.vendors.metrics import SEEN_TWICE, MetricRule

_FIXES = {
    None: "See to the machine",
    Step.REBOOT: "Reboot the node. If the fault returns, replace the machine",
    Step.RECYCLE: "Replace the machine",
}
_MOST_WARNINGS = 3


def _finding(fault: MeasuredFault, rule: MetricRule, context: NodeContext) -> Finding:
    cures, evidence = sightings.remedies(rule, fault, context) or (), fault.message
    fix = f"{rule.fix or _FIXES[cures[0] if cures else None]}. To use it with this fault, run accelpool accept"
    measurement, has_booted = sightings.current(fault.exporter, context), fault.boot_id != context.node.boot_id
    is_silent = not measurement or rule.name not in measurement.rules
    predates_boot = is_silent and has_booted and Step.REBOOT in cures
    if is_silent and (has_booted or not rule.damage):
        # The fault may be gone, so no step is made on this word alone.
        silence = "no longer gives that figure" if measurement else "is silent"
        cures, evidence = (), f"{evidence}. {fault.exporter} {silence}, so no cure has been measured"
    if is_silent and has_booted:
        fix = f"Wait for {fault.exporter}, or mend it. If you know the node to be sound, run accelpool accept"
    if measurement and not rule.damage and (rule.name, fault.device) in measurement.blanks:
        blank = "Its counter is now full or gone" if rule.when == "Rises" else "That figure is no longer given"
        evidence = f"{evidence}. {blank}, so no cure can be measured"
        fix = f"{rule.fix or _FIXES[None]}. Once it is mended, run accelpool accept"
    if fault.quiet_since:
        evidence = f"under a job, its figures said: {evidence}. They no longer do, but an idle device would hide that"
        fix = f"{rule.fix}. Once it is mended, run accelpool accept"
    reason = EXPORTERS[fault.exporter].reason
    finding = Finding(reason, evidence, fix, bool(cures), cures=cures, fatal=rule.damage, predates_boot=predates_boot)
    return replace(
        finding,
        is_new_report=not acceptance.covers_report(context.memory, fault),
        comes_in_bursts=rule.comes_in_bursts and not shared_faults.a_peer_shows(fault, context),
    )


def _warning(seen: sightings.Sighting) -> Finding:
    must_last = seen.rule.lasting > SEEN_TWICE and seen.rule.action != "Warn"
    why = seen.doubt or (f"That is a fault if it lasts for {seen.rule.lasting / 60:g} minutes" if must_last else "")
    return Finding(EXPORTERS[seen.fault.exporter].reason, sentences(seen.fault.message, why), warning=True)


def _gravity(finding: Finding) -> tuple[bool, bool, int]:
    return not finding.predates_boot, finding.fatal, CURES.index(finding.cures[0]) if finding.cures else -1


def _of_kind(reason: Reason, context: NodeContext) -> Iterator[Finding]:
    """The worst comes first."""
    standing = [fault for fault in context.memory.measured or () if fault.lasted]
    rules = ((fault, sightings.rule_of(fault, context)) for fault in standing)
    faults = [_finding(fault, rule, context) for fault, rule in rules if rule]
    faults.sort(key=_gravity, reverse=True)
    keys = set(map(measured.key_of, standing))
    others = (seen for seen in sightings.sightings(context) if measured.key_of(seen.fault) not in keys)
    warnings = [_warning(seen) for seen in others]
    yield from (each for each in faults if each.reason is reason)
    yield from [each for each in warnings if each.reason is reason][:_MOST_WARNINGS]


def of_devices(context: NodeContext) -> Iterator[Finding]:
    return _of_kind(Reason.DEVICE_FAULT_MEASURED, context)


def of_ports(context: NodeContext) -> Iterator[Finding]:
    return _of_kind(Reason.FABRIC_DEGRADED, context)


def unread(context: NodeContext) -> Iterator[Finding]:
    for each in context.cluster.measurements.get(context.node.name, ()):
        if each.error and each.boot_id == context.node.boot_id:
            evidence = f"its {each.exporter} is not read, as {each.error}. That says nothing against the node"
            yield Finding(Reason.ALL_ADVERTISED, evidence, warning=True)
