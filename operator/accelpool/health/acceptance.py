"""`accelpool accept`: the node's present fault is tolerated until it changes."""

from accelpool.api.reasons import Reason
from accelpool.api.repair import ACCEPT
from accelpool.api.text import fingerprint
from accelpool.facts.observed import Acceptance, MeasuredFault, Memory, ReportedFault
from accelpool.facts.record import MEMORY
from accelpool.facts.repair import Repair
from accelpool.health.finding import Finding, NodeContext
from accelpool.health.measured import key_of, still_measured
from accelpool.health.probes import standing_failure
from accelpool.health.self_tests import has_failed
from accelpool.health.sightings import devices_shown, rule_of
from accelpool.vendors.counting import Count

_TEST_ACCEPTED = "It had failed, and someone accepted the node"


def _reported(memory: Memory) -> list[ReportedFault | MeasuredFault]:
    """What detectors, the plugin and exporters have shown, and nothing has cured."""
    return [*memory.faults, *(fault for fault in memory.measured or () if fault.lasted)]


def _name(fault: ReportedFault | MeasuredFault) -> str:
    if isinstance(fault, MeasuredFault):
        return fingerprint([*key_of(fault), fault.errors])
    return fingerprint([fault.source, fault.reason, fault.message])


def _lost_interfaces(context: NodeContext) -> int:
    return sum(each.count.lost for each in context.shortfalls)


def covers_report(memory: Memory, fault: ReportedFault | MeasuredFault) -> bool:
    return memory.acceptance is not None and _name(fault) in memory.acceptance.reports


def clears(memory: Memory, fault: ReportedFault) -> bool:
    """The plugin's own report is kept, since it may come to offer that device again."""
    return bool(fault.source) and covers_report(memory, fault)


def _has_damage(context: NodeContext) -> bool:
    """By the word of its plugin or of an exporter."""
    rules = (rule_of(fault, context) for fault in context.memory.measured or () if fault.lasted)
    return context.memory.has_plugins_report or any(rule and rule.damage for rule in rules)


def may_offer_damaged_device(context: NodeContext) -> bool:
    """Whether a device that was withdrawn when the node was accepted is back, or may be once the plugin has started."""
    count, memory = context.count, context.memory
    if not memory.acceptance or not memory.acceptance.lost or not _has_damage(context):
        return False
    pods = context.supply.serving
    is_new = any(each.pod.deleted is not None or not each.has_run_for(context.grace, context.now) for each in pods)
    return is_new or not count.allocatable or count.lost < memory.acceptance.lost


def _may_have_been_loading(count: Count, at: float, context: NodeContext) -> bool:
    """Whether the node offers none of this resource, and at that time had only just started."""
    is_dark = count.short and not count.allocatable
    return is_dark and at < context.node.started + context.pool.spec.health.startup_grace


def new_request(context: NodeContext) -> Repair | None:
    """The oldest, unless the node's memory has it already. After a boot, it waits for the node's devices."""
    node, known = context.node, context.memory.acceptance
    asked = [each for each in context.cluster.repairs.of(node.name) if each.step == ACCEPT and each.is_new_to(node)]
    oldest = min(asked, key=lambda each: (each.created, each.name), default=None)
    if not oldest or (known and known.key == oldest.token):
        return None
    counts = (context.count, *(each.count for each in context.shortfalls if each.count.expected))
    return None if any(_may_have_been_loading(count, context.now, context) for count in counts) else oldest


def accepted(request: Repair, faults: list[Finding], context: NodeContext) -> Memory:
    """The node's memory, with nothing held against it, and with what is tolerated from now on.

    A request waits while its node is not judged. What was reported meanwhile is not what it meant, and neither is a
    start that has failed meanwhile.
    """
    memory, test = context.memory, context.memory.test
    later = [fault for fault in _reported(memory) if fault.since > request.created + context.grace]

    def was_known(count: Count) -> bool:
        return not _may_have_been_loading(count, request.created, context)

    meant = (f for f in faults if f.reason.is_a_monitors_word or was_known(context.about(f.shortfall).count))
    being_retested = (Reason.SELF_TEST_FAILED,) if memory.failed_before else ()
    acceptance = Acceptance(
        by=request.intent.by,
        at=context.now,
        reason=request.intent.reason,
        key=request.token,
        reasons=tuple(sorted({*(fault.reason for fault in meant), *being_retested})),
        lost=context.count.lost if was_known(context.count) else 0,
        lost_interfaces=sum(each.count.lost for each in context.shortfalls if was_known(each.count)) or None,
        reports=tuple(_name(fault) for fault in _reported(memory) if fault not in later),
    )
    if test and has_failed(memory):
        test = test.but(outcome="CouldNotRun", message=_TEST_ACCEPTED)
    # Measured faults are kept, or the node would look cured whenever its figures cannot be compared, as after a boot.
    showing = [fault for fault in still_measured(context) if fault.lasted and not fault.quiet_since]
    measured = tuple(fault for fault in memory.measured or () if fault in showing or fault in later)
    probe = standing_failure(context)
    kept = Memory(full_at=memory.full_at, domain=memory.domain, test=test, measured=measured or None, probe=probe)
    has_withdrawn = 0 < context.count.allocatable < context.count.capacity
    standing = tuple(fault for fault in memory.faults if (has_withdrawn and not fault.source) or fault in later)
    return kept.but(acceptance=acceptance, shared_alarms=memory.shared_alarms, faults=standing)


def has_new_report(memory: Memory) -> bool:
    return not all(covers_report(memory, fault) for fault in _reported(memory))


def covers_all_reports(context: NodeContext) -> bool:
    return not has_new_report(context.memory) and not may_offer_damaged_device(context)


def covers(fault: Finding, context: NodeContext) -> bool:
    return fault.reason in context.accepted_reasons and not fault.is_new_report


def has_lost_no_more(count: Count, acceptance: Acceptance) -> bool:
    """A plugin that restarts, and so offers nothing, has lost no device."""
    return count.lost <= acceptance.lost or not count.allocatable


def covers_damage(fault: Finding, context: NodeContext) -> bool:
    """Whether it is the damage that was accepted."""
    acceptance = context.memory.acceptance
    if not acceptance or not covers(fault, context) or may_offer_damaged_device(context):
        return False
    return has_lost_no_more(context.count, acceptance)


def tolerated(faults: list[Finding], context: NodeContext) -> Finding | None:
    """The cause of a node whose faults are all as they were accepted, or milder."""
    acceptance = context.memory.acceptance
    if not faults or not acceptance:
        return None
    if context.count.lost > acceptance.lost or _lost_interfaces(context) > (acceptance.lost_interfaces or 0):
        return None
    is_same = all(fault.reason in acceptance.reasons for fault in faults)
    if not is_same or not covers_all_reports(context):
        return None
    return Finding(Reason.ACCEPTED, f"{faults[0].reason} was accepted {acceptance}")


def less_what_is_cured(context: NodeContext) -> Memory:
    """For a node whose faults are tolerated. One of them that has gone is new if it returns."""
    memory = context.memory
    if not (acceptance := memory.acceptance):
        return memory
    # The damage of a device that is withdrawn stays known, since a new plugin may offer it again.
    if not acceptance.lost and (measured := still_measured(context)) != (memory.measured or ()):
        memory = memory.but(measured=measured or None)
    standing = set(map(_name, _reported(memory)))
    left = acceptance.but(
        lost=context.count.lost,
        lost_interfaces=_lost_interfaces(context) or None,
        measured_devices=max(acceptance.measured_devices or 0, devices_shown(context)) or None,
        reports=tuple(each for each in acceptance.reports if each in standing),
    )
    return memory if left == acceptance else memory.but(acceptance=left)


def once_sound(memory: Memory, now: float) -> Memory:
    """For a node with no fault: one that comes later is new. Who accepted the last one stays on show for a day."""
    if not (acceptance := memory.acceptance):
        return memory
    has_passed = memory.test is not None and memory.test.outcome == "Passed"
    if Reason.SELF_TEST_FAILED in acceptance.reasons and not has_passed:
        return memory  # Its count is always right, so only the test can show that the fault has gone.
    if acceptance.reasons and memory.probe and memory.probe.confirmed:
        return memory  # Likewise, only the next probe can.
    if acceptance.lost_interfaces and any(p.had_some and p.agreed is None for p in (memory.networks or {}).values()):
        return memory  # Its network's plugin was uninstalled, and its count has yet to be compared again.
    spent = acceptance.but(reasons=(), lost=0, lost_interfaces=None, measured_devices=None, reports=())
    return memory.but(acceptance=spent if now < acceptance.at + MEMORY else None)
