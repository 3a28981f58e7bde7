"""Whether an odd figure is the whole fleet's, as after a change to an exporter or a switch, and so no node's fault."""

from accelpool.facts.census import ENOUGH_PEERS, Subject, are_few
from accelpool.facts.observed import MeasuredFault, Memory
from accelpool.facts.telemetry import Alarm
from accelpool.health.figures import TOO_MANY_AT_ONCE
from accelpool.health.finding import NodeContext
from accelpool.vendors.metrics import RISE_WINDOW

_ONE_EVENT = 30 * 60
"""A fault that like nodes all come to show within this time was never the first node's own."""


def alarm_subject(rule: str, code: float | str | None) -> Subject:
    """Any job can cause an error code, so only the same code is the same alarm."""
    return "alarm", rule, f"{float(code or 0):.0f}"


def subject_of(alarm: Alarm) -> Subject:
    return _implausible(alarm.rule) if alarm.is_implausible else alarm_subject(alarm.rule, alarm.value)


def _implausible(rule: str) -> Subject:
    return "alarm on every device", rule


def is_recent(fault: MeasuredFault, now: float) -> bool:
    """An older fault is its node's own. It is not released for its peers' sake, and it excuses none of theirs."""
    return now < fault.since + _ONE_EVENT


def all_peers_show(fault: MeasuredFault, context: NodeContext) -> bool:
    """A peer that has left or fallen silent since the fault began counts as one that does not show it."""
    census, node = context.cluster.figure_censuses[fault.exporter], context.node.name
    showing = census.at_least(node, alarm_subject(fault.rule, fault.code), 1)
    own = context.cluster.measurement(node, fault.exporter)
    if own and fault.should_have and fault.rule not in own.rules:
        return False  # Its exporter has dropped the figure. If the peers' have too, none of them shows anything.
    if own and 0 < len(own.devices) < TOO_MANY_AT_ONCE:  # On so few devices, an exporter's lie looks like a fault.
        showing += census.at_least(node, _implausible(fault.rule), 1)
    present = census.others(node) + 1
    for subject, number in fault.should_have:
        showing += present - census.at_least(node, subject, number)
    total = max(present, fault.like_nodes or 0)
    return showing >= ENOUGH_PEERS and are_few(total - showing, total)


def name_of(fault: MeasuredFault) -> str:
    return f"{fault.exporter}/{fault.rule}/{fault.code or ''}"


def is_remembered(fault: MeasuredFault, context: NodeContext) -> bool:
    """It stays the fleet's while the peers' alarms end one by one. An error code does for as long as it is shown."""
    since = (context.memory.shared_alarms or {}).get(name_of(fault))
    return since is not None and bool(fault.code or context.now < since + RISE_WINDOW + _ONE_EVENT)


def old_codes(memory: Memory, now: float) -> set[Subject]:
    """An error code stays in the figures long after the fleet's event, and must not excuse a node's own later one."""
    old = (name.split("/") for name, since in (memory.shared_alarms or {}).items() if now >= since + _ONE_EVENT)
    return {alarm_subject(rule, code) for _, rule, code in old if code}


def may_expire(memory: Memory, now: float) -> bool:
    """Whether time alone can end an excuse, or its worth to the peers."""
    return any(name.endswith("/") or now < since + _ONE_EVENT for name, since in (memory.shared_alarms or {}).items())


def a_peer_shows(fault: MeasuredFault, context: NodeContext) -> bool:
    """Whether a like node has the same alarm as this one has now. Then a switch or the room may be the cause."""
    census = context.cluster.figure_censuses[fault.exporter]
    return census.at_least(context.node.name, alarm_subject(fault.rule, fault.code), 1) > 1
