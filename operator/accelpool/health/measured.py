"""The faults that figures have shown, each kept until it is over. An exporter that is silent shows no cure."""

from dataclasses import replace

from accelpool.api.reasons import Step
from accelpool.facts.observed import MeasuredFault, Memory, Peak
from accelpool.health import load, shared_faults
from accelpool.health.finding import NodeContext
from accelpool.health.learned import held_to_peak
from accelpool.health.sightings import SHARED, current, remedies, rule_of, sightings
from accelpool.vendors.base import WARN
from accelpool.vendors.metrics import RISE_WINDOW, SEEN_TWICE, MetricRule

_MOST_FAULTS = 8
"""Beyond so many, a node remembers only the first of each further kind."""


def _shows_cure(fault: MeasuredFault, rule: MetricRule, context: NodeContext) -> bool:
    measurement = current(fault.exporter, context)
    if not measurement or rule.name not in measurement.rules or not measurement.devices:
        return False
    if fault.should_have:
        return all(measurement.reading(subject) >= number for subject, number in fault.should_have)
    if any((alarm.rule, alarm.device) == (fault.rule, fault.device) for alarm in measurement.alarms):
        return False
    # An exporter that starts without a lost device gives its number to the next one.
    is_another = fault.boot_id == measurement.boot_id and measurement.identity(fault.device) != fault.identity
    if (fault.identity and is_another) or (rule.name, fault.device) in measurement.blanks:
        return False
    if rule.when == "Rises":
        return measurement.at >= measurement.began + RISE_WINDOW
    return fault.device in ("", *measurement.devices)


def _goes_without_a_cure(rule: MetricRule) -> bool:
    """An error code, or a counter's rise, goes from the figures with no cure: the exporter need only restart."""
    return rule.damage and rule.when in ("IsErrorCode", "Rises")


def still_measured(context: NodeContext) -> tuple[MeasuredFault, ...]:
    """The remembered faults, less any that goes without a cure and that an exporter no longer shows."""

    def may_have_left(fault: MeasuredFault) -> bool:
        rule, measurement = rule_of(fault, context), current(fault.exporter, context)
        return bool(fault.lasted and rule and _goes_without_a_cure(rule) and measurement and measurement.devices)

    faults = context.memory.measured or ()
    shown = {key_of(each.fault) for each in sightings(context)} if faults else set()
    return tuple(fault for fault in faults if key_of(fault) in shown or not may_have_left(fault))


def _is_over(fault: MeasuredFault, context: NodeContext) -> bool:
    rule, node = rule_of(fault, context), context.node
    if not rule or (cures := remedies(rule, fault, context)) is WARN or fault.machine != node.machine:
        return True
    if shared_faults.is_recent(fault, context.now) and shared_faults.all_peers_show(fault, context):
        return True
    goes_without_a_cure = _goes_without_a_cure(rule)
    is_reset_by_a_boot = (rule.damage or rule.when == "Rises") and Step.REBOOT in cures
    if is_reset_by_a_boot and fault.boot_id != node.boot_id:
        # If the reset did not cure it, the next scrape shows it anew. So the exporter gets its time to start.
        has_had_time = context.now >= node.started + context.pool.spec.health.startup_grace
        return goes_without_a_cure or has_had_time or current(fault.exporter, context) is not None
    return (
        not goes_without_a_cure and _shows_cure(fault, rule, context) and not load.may_only_hide(fault, rule, context)
    )


def _followed(fault: MeasuredFault, context: NodeContext) -> MeasuredFault:
    if not (rule := rule_of(fault, context)) or not current(fault.exporter, context):
        return fault
    return load.followed(fault, rule, context, looks_cured=_shows_cure(fault, rule, context))


def _may_yet_last(fault: MeasuredFault, context: NodeContext) -> bool:
    is_of_this_boot = fault.boot_id == context.node.boot_id
    return not fault.lasted and is_of_this_boot and not load.is_more_than_a_blip(fault.unseen_since, context)


def key_of(fault: MeasuredFault) -> tuple[str, str, str, str, int]:
    return fault.exporter, fault.rule, fault.device, fault.code or "", fault.has or 0


def recall(context: NodeContext, kept: Memory, peak: Peak | None) -> tuple[MeasuredFault, ...]:
    """The faults that stand, and those that must still last for a while before they count."""
    if context.pool.spec.health.reported_faults == "Warn":
        return ()
    if not kept.measured and context.node.name not in context.cluster.measurements:
        return ()
    context = replace(context, memory=kept.but(peak=peak) if peak else kept, count=held_to_peak(context, peak, kept))
    before = {key_of(fault): _followed(fault, context) for fault in kept.measured or ()}
    faults = {key: fault for key, fault in before.items() if fault.lasted and not _is_over(fault, context)}
    pending = {key: fault for key, fault in before.items() if _may_yet_last(fault, context)}
    may_be_out_of_use = kept.acceptance and kept.acceptance.lost  # More errors on a withdrawn device reach no job.
    for seen in sightings(context):
        key, fault = key_of(seen.fault), seen.fault
        first = pending.pop(key, None)
        if key in faults and (fault.errors or 0) > (faults[key].errors or 0) and not may_be_out_of_use:
            faults[key] = faults[key].but(errors=fault.errors)
        if key in faults or seen.doubt or remedies(seen.rule, fault, context) is WARN:
            continue
        if first:
            fault = first.but(lasted=fault.since >= first.since + seen.rule.lasting, unseen_since=None)
        faults[key] = fault
    for key, fault in pending.items():
        if (rule := rule_of(fault, context)) and rule.lasting > SEEN_TWICE:
            faults[key] = fault.but(unseen_since=fault.unseen_since or int(context.now))
    ordered = sorted(faults.values(), key=lambda fault: (not fault.lasted, fault.since, key_of(fault)))
    first_of_its_kind = {(fault.exporter, fault.rule, fault.code): fault for fault in reversed(ordered)}.values()
    return tuple(fault for place, fault in enumerate(ordered) if place < _MOST_FAULTS or fault in first_of_its_kind)


def recall_shared(context: NodeContext, kept: Memory) -> dict[str, float]:
    """The alarms that were the fleet's, each with the time when that was seen. A silent exporter's are kept."""
    known = kept.shared_alarms or {}
    last = {name: current(name.partition("/")[0], context) for name in known}
    unread = {name: known[name] for name, each in last.items() if not each or each.is_summary}
    if not any(each.alarms for each in context.cluster.measurements.get(context.node.name, ())):
        return unread
    seen = (each for each in sightings(replace(context, memory=kept)) if each.rule.action != "Warn")
    names = (shared_faults.name_of(each.fault) for each in seen if each.doubt == SHARED)
    return unread | {name: known.get(name, int(context.now)) for name in names}
