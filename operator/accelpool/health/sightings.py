"""What the exporters' figures show now, and which of that is a fault. An exporter that is silent shows none."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from accelpool.api.reasons import Reason, Step, cures_from
from accelpool.api.text import listed
from accelpool.facts.observed import MeasuredFault
from accelpool.facts.telemetry import Alarm, Measurement, Title
from accelpool.health import reports, shared_faults
from accelpool.health.figures import DEVICES, has_lost_every_port
from accelpool.health.finding import NodeContext
from accelpool.health.learned import count_subject
from accelpool.health.networks import is_driver_loading, is_network
from accelpool.health.odd_figures import Comparison, Oddity
from accelpool.placement.networks import network_for
from accelpool.vendors import VENDORS
from accelpool.vendors.base import WARN, Remedies
from accelpool.vendors.exporters import EXPORTERS, OF_VENDOR, PORTS
from accelpool.vendors.metrics import RISE_WINDOW, SEEN_TWICE, MetricRule, rules_of
from accelpool.vendors.networks import AWAITS_DRIVER, EFA, EFA_RESOURCE, RDMA_SHARED

_FEW_HANG = 3
_UNKNOWN_CODE = "Its number alone does not decide, and it may hide an earlier one. Read the node's kernel log"
_SAVES_POWER = "The link is at its lowest speed, and may only be saving power while the GPU is idle"
_NO_PORT_AT_ALL = "Check its network driver, or whether the exporter's infiniband collector has been turned off"
SHARED = "Like nodes have all shown the same, so check what they share, and the exporter"


@dataclass(frozen=True, slots=True)
class Sighting:
    """What the figures show now."""

    rule: MetricRule
    fault: MeasuredFault
    doubt: str = ""
    """Why it is only a warning."""


def rule_of(fault: MeasuredFault, context: NodeContext) -> MetricRule | None:
    """By the pool's present rules, whatever they were when it was measured."""
    exporter = EXPORTERS.get(fault.exporter)
    rules = rules_of(exporter, context.pool.spec.health.metrics) if exporter else ()
    return next((rule for rule in rules if rule.name == fault.rule), None)


def remedies(rule: MetricRule, fault: MeasuredFault, context: NodeContext) -> Remedies:
    if rule.action in ("Warn", "Cordon"):
        return WARN if rule.action == "Warn" else ()
    if fault.code:  # It is the exporter's vendor who knows the code, in whatever pool the node is now.
        makers = (VENDORS[name] for name, exporter in OF_VENDOR.items() if exporter.name == fault.exporter)
        vendor = next(makers, context.vendor)
        cures = reports.by_code(fault.code, context.pool.spec.health, vendor, WARN)
        return cures if cures and cures[0].disruptive else WARN
    # What only peers show never costs a machine.
    return (Step.REBOOT,) if rule.is_by_peers else cures_from(Step(rule.action))


def current(exporter: str, context: NodeContext) -> Measurement | None:
    return context.cluster.current_measurement(context.node, exporter)


def devices_shown(context: NodeContext) -> int:
    """How many accelerators its exporter shows now."""
    found = (current(name, context) for name in EXPORTERS if name != PORTS.name)
    return max((each.reading(DEVICES) for each in found if each), default=0)


def _title(device: str, measurement: Measurement) -> str:
    title = measurement.described.get(device, Title(device))
    name = f"{EXPORTERS[measurement.exporter].noun} {device}" if device else "the node"
    details = ", ".join(
        filter(None, (title.uuid, title.pci_address or title.serial, title.holder and f"held by pod {title.holder}"))
    )
    return f"{name} ({details})" if details else name


def _fault(
    rule: MetricRule, device: str, message: str, measurement: Measurement, context: NodeContext
) -> MeasuredFault:
    is_enough = rule.lasting <= (0 if context.cluster.watched else SEEN_TWICE)
    return MeasuredFault(
        exporter=measurement.exporter,
        rule=rule.name,
        device=device,
        identity=measurement.identity(device),
        message=message,
        since=int(measurement.at or context.now),
        lasted=is_enough,
        boot_id=context.node.boot_id,
        machine=context.node.machine,
        like_nodes=context.cluster.figure_censuses[measurement.exporter].others(context.node.name) + 1,
    )


def _is_settling(rule: MetricRule, exporter: str, context: NodeContext) -> bool:
    """Links train after a boot, and a driver or a partitioning that is being changed hides devices."""
    node, exemption = context.node, context.vendor.exemption(context.node)
    if rule.damage:
        return False
    counts_the_start = rule.when == "Rises" and EXPORTERS[exporter].reason is Reason.FABRIC_DEGRADED
    settled = node.started + context.pool.spec.health.startup_grace + (RISE_WINDOW if counts_the_start else 0)
    if context.count.allocatable and not counts_the_start:  # A kubelet that flaps must not hide a fault for ever.
        settled = min(settled, max(node.booted + context.pool.spec.health.startup_grace, node.started + context.grace))
    only_changes = exemption is not None and exemption[0] is Reason.RECONFIGURING
    is_exempt = rule.when == "IsAbsent" if only_changes else exemption is not None
    return not node.ready or is_exempt or context.now < settled


def _of_alarm(alarm: Alarm, rule: MetricRule, measurement: Measurement, context: NodeContext) -> Sighting | None:
    code = f"{alarm.value:.0f}" if rule.when == "IsErrorCode" else None
    is_unknown = code and code not in context.vendor.code_cures and code not in context.pool.spec.health.xids
    message = f"{_title(alarm.device, measurement)} {rule.says.format(value=code)}"
    fault = _fault(rule, alarm.device, message, measurement, context).but(code=code, errors=alarm.errors or None)
    doubt = ""
    if code and not is_unknown and remedies(rule, fault, context) is WARN:
        return None  # Most Xids are a job's own doing, and the figure stays for as long as the exporter runs.
    if is_unknown:
        doubt = _UNKNOWN_CODE
    elif alarm.is_implausible:
        doubt = "All its devices show the same damage at once, so check the exporter"
    elif shared_faults.is_remembered(fault, context) or shared_faults.all_peers_show(fault, context):
        doubt = SHARED
    return Sighting(rule, fault, doubt)


def _may_hold_a_card(context: NodeContext) -> bool:
    """A card that has been moved into a pod is hidden from the host."""
    cluster, name = context.cluster, context.node.name
    pods = [pod for pod in cluster.pods_on(name) if not pod.finished]
    kinds = {network_for(each, cluster).kind for pod in pods for each in pod.requests if is_network(each, context)}
    is_unread = cluster.watched and not cluster.knows_pods_on(name)
    return is_unread or any(pod.has_claim for pod in pods) or bool(kinds - {EFA, RDMA_SHARED})


def _doubt_about_a_port(rule: MetricRule, measurement: Measurement, context: NodeContext) -> str:
    if is_driver_loading(context):
        return AWAITS_DRIVER
    if rule.name not in measurement.rules:
        return _NO_PORT_AT_ALL
    return "A pod may hold it" if rule.when == "IsAbsent" and _may_hold_a_card(context) else ""


def _within_reach(odd: Oddity, own: int, context: NodeContext) -> int:
    """The reading that the node has once this oddity alone is mended. It may be meant to lack other devices."""
    ((subject, usual),) = odd.should_have
    if not (accepted := context.memory.acceptance) or not accepted.reasons:
        return usual
    return max(accepted.measured_devices or usual, own + 1) if subject == DEVICES else own + odd.number


def _with_extent(fault: MeasuredFault, odd: Oddity, measurement: Measurement, context: NodeContext) -> MeasuredFault:
    """What a standing fault covers is that fault. A further loss is a new one, which ends when that loss does."""
    ((subject, usual),) = odd.should_have
    standing = [each for each in context.memory.measured or () if each.lasted and subject in dict(each.should_have)]
    peers_had = max((dict(each.should_have)[subject] for each in standing), default=0)
    peers_have = context.cluster.figure_censuses[measurement.exporter].reached_by_most(context.node.name, subject)
    # What its peers have lost as well, as when a switch reboots, is no further loss of its own.
    lost_by_all = max(peers_had - peers_have, 0) if peers_have else 0
    own, known = measurement.reading(subject) + lost_by_all, [each.has for each in standing if each.has is not None]
    has = max((each for each in known if each <= own), default=own)
    cured_at = min([usual + lost_by_all, *(each for each in known if each > has)])
    return fault.but(has=has, should_have=((subject, min(cured_at, _within_reach(odd, own, context))),))


def _of_oddity(odd: Oddity, rule: MetricRule, measurement: Measurement, context: NodeContext) -> Sighting:
    exporter = EXPORTERS[measurement.exporter]
    at_work = [device for device in odd.devices if (rule.name, device) not in measurement.idle]
    titles = listed([_title(device, measurement) for device in at_work or odd.devices], 3) or f"a {exporter.noun}"
    titles = titles if measurement.devices else f"every {exporter.noun}"
    says = rule.says.format(value=f"{odd.value * rule.scale:g}", usual=f"{odd.usual * rule.scale:g}")
    numbers = f" ({odd.value} of {odd.usual})" if rule.when == "IsAbsent" else ""
    fault = _fault(rule, "", f"{titles} {says}{numbers}", measurement, context)
    fault = _with_extent(fault, odd, measurement, context)
    if odd.devices and not at_work:
        return Sighting(rule, fault, _SAVES_POWER)
    return Sighting(rule, fault, _doubt_about_a_port(rule, measurement, context) if exporter is PORTS else "")


def _is_built_like_its_peers(context: NodeContext) -> bool:
    """A machine with another number of accelerators has other links and ports too. If it is short, the count tells."""
    census, name, peak = context.cluster.census, context.node.name, context.memory.peak
    if context.awaits_devices:
        return False
    if not peak:
        return True
    if usual := census.usual(name, count_subject(peak)):
        return peak.expected == usual.value
    return peak.expected >= census.most(name, count_subject(peak))


def is_odd(measurement: Measurement, context: NodeContext) -> bool:
    census = context.cluster.figure_censuses[measurement.exporter]
    return Comparison(context.node.name, measurement, census).differs and _is_built_like_its_peers(context)


def _damaged_and_gone(measurement: Measurement, context: NodeContext) -> int:
    """By identity, since an exporter that starts without a lost device gives its number to the next one."""
    faults = ((each, rule_of(each, context)) for each in context.memory.measured or () if each.identity)
    damaged = {fault.identity for fault, rule in faults if rule and rule.damage}
    return len(damaged - set(map(measurement.identity, measurement.devices)))


def _is_told_by_the_count(odd: Oddity, rule: MetricRule, measurement: Measurement, context: NodeContext) -> bool:
    if rule.when != "IsAbsent":
        return False
    if measurement.exporter == PORTS.name:
        # A machine can be launched with fewer interfaces than its peers. While its plugin is away, the count is 0.
        return EFA_RESOURCE in context.node.capacity and context.node.allocatable.get(EFA_RESOURCE, 0) in (0, odd.value)
    count, accepted = context.count, context.memory.acceptance
    if accepted and odd.value + count.hidden + _damaged_and_gone(measurement, context) < (
        accepted.measured_devices or 0
    ):
        return False  # The loss that was accepted does not explain this one.
    return odd.usual - odd.value <= count.lost + count.hidden


def _of_measurement(measurement: Measurement, context: NodeContext) -> Iterator[Sighting | None]:
    name = measurement.exporter
    comparison = Comparison(context.node.name, measurement, context.cluster.figure_censuses[name])
    has_none_left = has_lost_every_port(measurement)
    # Only a node whose totals are short is compared device by device.
    differs = (bool(measurement.devices) or has_none_left) and is_odd(measurement, context)
    for rule in rules_of(EXPORTERS[name], context.pool.spec.health.metrics) if differs or measurement.alarms else ():
        if _is_settling(rule, name, context):
            continue
        if rule.is_by_peers and differs and (rule.name in measurement.rules or has_none_left):
            odd = comparison.absent(rule) if rule.when == "IsAbsent" else comparison.lower(rule)
            is_news = odd and not _is_told_by_the_count(odd, rule, measurement, context)
            yield _of_oddity(odd, rule, measurement, context) if odd and is_news else None
        yield from (
            _of_alarm(each, rule, measurement, context) for each in measurement.alarms if each.rule == rule.name
        )


def sightings(context: NodeContext) -> list[Sighting]:
    """Of two rules that one figure of one device meets, only the first."""
    found: dict[tuple[object, ...], Sighting] = {}
    for each in context.cluster.measurements.get(context.node.name, ()):
        measurement = current(each.exporter, context)
        for sighting in filter(None, _of_measurement(measurement, context) if measurement else ()):
            rule, fault = sighting.rule, sighting.fault
            found.setdefault((rule.metrics, rule.when, fault.device, fault.code), sighting)
    return list(found.values())


def is_unsettled(context: NodeContext) -> bool:
    """Whether a figure is amiss, or may be once the node has settled. Time alone can then change the verdict."""
    is_young = context.now < context.node.started + context.pool.spec.health.startup_grace + RISE_WINDOW
    measurements = context.cluster.measurements.get(context.node.name, ())
    has_alarm = any(not alarm.value for each in measurements for alarm in each.alarms)  # An error code needs no time.
    is_excused_for_now = (is_young and has_alarm) or shared_faults.may_expire(context.memory, context.now)
    return is_excused_for_now or any(is_odd(each, context) for each in measurements)


def exporter_has_hung(context: NodeContext) -> bool:
    """Whether its accelerators' exporter hangs, as it does on few other nodes.

    A driver that hangs looks like this. It is no fault, but a reason for a probe.
    """
    cluster = context.cluster
    few = max(_FEW_HANG, len(cluster.measurements) // 20)

    def is_rare(exporter: str) -> bool:
        """Nothing answers on a machine that is down, which says nothing about the exporter."""
        nodes = filter(None, map(cluster.nodes.get, cluster.hanging_exporters[exporter]))
        return not any(islice((node for node in nodes if node.ready), few, None))

    hanging = (each.exporter for each in cluster.measurements.get(context.node.name, ()) if each.hangs)
    return any(exporter != PORTS.name and is_rare(exporter) for exporter in hanging)


def has_odd_ports(context: NodeContext) -> bool:
    """Its pods must then be read, since one of them may hold a card."""
    measurement = current(PORTS.name, context)
    return measurement is not None and is_odd(measurement, context)
