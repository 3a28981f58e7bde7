"""Faults that the plugin or another detector has reported, now or since the last cure."""

from collections.abc import Iterator
from dataclasses import replace

from accelpool.api.reasons import Reason, Step
from accelpool.api.text import clock, printable, quote
from accelpool.facts.observed import ReportedFault
from accelpool.health import acceptance, memory, reports
from accelpool.health.finding import Finding, NodeContext
from accelpool.vendors.base import WARN

_FIXES = {
    Step.RESTART_PLUGIN: "Restart the plugin",
    Step.REBOOT: "Reboot the node. If the fault returns, replace it",
    Step.RECYCLE: "Replace the machine",
}


def _fix(cures: tuple[Step, ...]) -> str:
    if not cures:
        return "See the documentation of the detector that sets this condition"
    return f"{_FIXES[cures[0]]}. To use it with this fault, run accelpool accept"


def _said(fault: ReportedFault, context: NodeContext) -> str:
    has_text = fault.message and fault.message != fault.boot_id
    message = f": {quote(fault.message, reports.LONGEST_REPORT)}" if has_text else ""
    if meaning := reports.decoded(fault, context.pool.spec.health, context.vendor):
        message += f" ({meaning})"
    return printable(f"its condition {fault.source} is {fault.status} ({fault.reason}){message}")


def _is_new(fault: ReportedFault, context: NodeContext) -> bool:
    return not acceptance.covers_report(context.memory, fault)


def by_detectors(context: NodeContext) -> Iterator[Finding]:
    kept = {fault.source: fault for fault in context.memory.faults if fault.source}
    present = {fault.source: fault for fault, _ in memory.from_conditions(context, context.memory)}
    only_warn = context.pool.spec.health.reported_faults == "Warn"
    for source, fault in sorted((present | kept).items()):
        cures, evidence = memory.remedies(fault, context), _said(fault, context)
        if source not in present or present[source].reason != fault.reason:
            evidence = f"at {clock(fault.since)} {evidence.replace(' is ', ' was ', 1)}, and nothing has cured that"
        if cures is WARN or only_warn:
            yield Finding(Reason.DEVICE_FAULT_REPORTED, evidence, warning=True)
        elif fault.lasted:
            fatal = source in kept and memory.is_damage(fault, context)
            finding = Finding(Reason.DEVICE_FAULT_REPORTED, evidence, _fix(cures), bool(cures), cures=cures)
            yield replace(finding, fatal=fatal, is_new_report=_is_new(fault, context))


def hidden_by_restart(context: NodeContext) -> Iterator[Finding]:
    """A new plugin knows nothing of what the last one saw, and advertises the bad device again."""
    for fault in context.memory.faults:
        if not fault.source and (cures := memory.remedies(fault, context)):
            evidence = f"the plugin reported {fault.message} at {clock(fault.since)}, which its restart does not cure"
            if acceptance.may_offer_damaged_device(context):
                evidence += ". The node was accepted without that device, which is now on offer again"
            finding = Finding(Reason.DEVICES_UNHEALTHY, evidence, _fix(cures), cures=cures, fatal=True)
            yield replace(finding, is_new_report=_is_new(fault, context))


def narrowed(finding: Finding, context: NodeContext) -> Finding:
    """A shortfall, with only the remedies that the reported faults leave. Another's word never makes a step dearer
    than a reboot."""
    cures = finding.remedies
    for fault in context.memory.faults:
        needed = memory.remedies(fault, context) if fault.lasted else None
        if needed and needed[0].disruptive:
            cures = tuple(step for step in cures if step.disruptive and (fault.source or step in needed))
    fatal = any(not fault.source and memory.is_damage(fault, context) for fault in context.memory.faults)
    if cures and cures != finding.remedies:
        finding = Finding(finding.reason, finding.evidence, _FIXES[cures[0]], cures=cures)
    is_new = any(not fault.source and _is_new(fault, context) for fault in context.memory.faults)
    return replace(finding, fatal=fatal, is_new_report=is_new)
