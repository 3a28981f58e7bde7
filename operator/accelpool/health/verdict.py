"""One node's verdict. The operator and `accelpool check` both reach theirs through `judge`."""

from dataclasses import dataclass, replace
from typing import Self

from accelpool.api import names
from accelpool.api.pool import Pool
from accelpool.api.reasons import Reason, State
from accelpool.api.text import clip, printable, sentences
from accelpool.facts.cluster import Cluster
from accelpool.facts.node import Node
from accelpool.facts.observed import NOTHING, Memory, Observed
from accelpool.facts.record import read_record
from accelpool.health import acceptance, clock, discovery, lemons, sightings
from accelpool.health.awaited_figures import is_too_soon_to_tell
from accelpool.health.count import context_of, count_devices
from accelpool.health.detectors import detect, detect_while_reconfigured
from accelpool.health.detectors.probe import accused
from accelpool.health.drivers import driver_version
from accelpool.health.finding import Finding, NodeContext, Shortfall, Source
from accelpool.health.learned import held_to_peak
from accelpool.health.links import DeviceFault, device_fault
from accelpool.health.memory import recall, stored
from accelpool.health.networks import shortfalls
from accelpool.health.self_tests import being_tested
from accelpool.health.suspicion import Inquiry, awaited_probe, demoted_if_probe_passed, inquire, updated_memory
from accelpool.health.waiting import bounded, not_judged, starting
from accelpool.placement.membership import candidates
from accelpool.placement.plugins import Plugin
from accelpool.placement.supplier import UNSEEN
from accelpool.placement.supply import Supply
from accelpool.vendors import vendor_of
from accelpool.vendors.counting import Count

_HEALTHY = Finding(Reason.ALL_ADVERTISED, "")


@dataclass(frozen=True, slots=True)
class Verdict:
    node: Node
    pool: Pool
    outbid: tuple[str, ...]
    """Other pools that select the node."""
    supply: Supply
    count: Count
    cause: Finding
    since: float
    """When the node became short, or sound, or took this reason."""
    build: tuple[str, ...]
    """Its instance type and machine image. A Healthy member with the same is a healthy peer."""
    warnings: tuple[Finding, ...] = ()
    """What the detectors found besides `cause`."""
    observed: Observed | None = None
    """What to store on the Node beside its condition."""
    suspicion: Finding | None = None
    """A fault that only workloads show, on a node that is otherwise sound. It is reported, and decides nothing."""
    inquiry: Inquiry | None = None
    fatal: bool = False
    """Whether any of its faults is the machine's own word of damage."""
    driver: str = ""
    """The version of its driver, if that is known."""
    shortfalls: tuple[Shortfall, ...] = ()
    device_fault: DeviceFault | None = None
    """Only for a node in an NVLink domain."""
    is_unsettled: bool = False
    """Whether a figure is amiss or jobs have just failed, so that time alone may change the verdict."""
    namespaces_to_ask: tuple[str, ...] = ()
    """Those whose workloads have failed here, where it matters whether they work elsewhere."""
    has_odd_ports: bool = False
    awaits_figures: bool = False
    """Whether a cordoned or unsettled node has figures to come, or one which may yet turn out to be a fault."""

    @property
    def as_suspected(self) -> Self:
        """As it would be if the suspicion were confirmed. That is for reports, and never for decisions."""
        return replace(self, cause=self.suspicion) if self.suspicion else self

    @property
    def shown(self) -> tuple[State, Reason]:
        """What the operator says of the node."""
        return (State.UNKNOWN, self.suspicion.reason) if self.suspicion else (self.state, self.reason)

    @property
    def tallied(self) -> tuple[State, Reason]:
        """What counts and alerts go by. A node on hold is out of service on purpose, whatever is wrong with it."""
        is_held = names.REPAIR_ANNOTATION in self.node.annotations and read_record(self.node).hold
        return (State.IGNORED, Reason.HELD) if is_held else self.shown

    @property
    def reason(self) -> Reason:
        return self.cause.reason

    @property
    def state(self) -> State:
        return State.STALLED if self.cause.stalled else self.cause.reason.state

    @property
    def finding(self) -> str:
        """The numbers and the evidence, without the fix."""
        count, where = self.count, f" on {self.node.instance_type}" if self.node.instance_type else ""
        of = "" if count.expected is None else f" of {count.expected}"
        numbers = f"{count.allocatable}{of} {count.resource}{where}{f', {count.source}' if count.source else ''}"
        return clip(printable(f"{numbers}: {self.cause.evidence}" if self.cause.evidence else numbers), 1000)

    def fix(self, *, restarted: bool = False) -> str:
        """`restarted` says that the plugin has been restarted for this already."""
        restart = self.cause.restart_first if self.supply_at_fault.serving and not restarted else ""
        return printable(sentences(restart, self.cause.fix))

    def with_fix(self, fix: str) -> str:
        unseen = self.supply.supplier is UNSEEN and self.pool.manages_plugin
        return sentences(self.finding, fix, f"Served by {UNSEEN.name}" if unseen else "")

    @property
    def message(self) -> str:
        return self.with_fix(self.fix())

    @property
    def memory(self) -> Memory:
        return (self.observed.memory if self.observed else None) or NOTHING

    @property
    def in_other_hands(self) -> bool:
        """Whether something else is at work on the node's devices. A change can take the node down for a while."""
        is_down = self.reason is Reason.NODE_NOT_READY
        return self.reason.in_other_hands or (is_down and vendor_of(self.pool).exemption(self.node) is not None)

    @property
    def only_cordons(self) -> bool:
        """Whether the fault is a detector's or an exporter's word, on which the pool takes no step."""
        return self.reason.is_a_monitors_word and self.pool.spec.health.reported_faults != "Repair"

    @property
    def never_advertised(self) -> bool:
        vendor = vendor_of(self.pool)
        return self.count.resource != vendor.dra_driver and not vendor.has_worked_on(self.node)

    @property
    def plugin(self) -> Plugin | None:
        """The one pod of the accelerators' plugin."""
        return self.supply.only_plugin

    @property
    def network_at_fault(self) -> str | None:
        return self.cause.shortfall.count.resource if self.cause.shortfall else None

    @property
    def dark_resource(self) -> str:
        """The resource that the cause is about, if the node offers none of it. Otherwise empty."""
        count = self.cause.shortfall.count if self.cause.shortfall else self.count
        return "" if count.allocatable else count.resource

    @property
    def supply_at_fault(self) -> Supply:
        """That of the network resource which the cause is about, or else the accelerators'. A restart is of its pod."""
        return self.cause.shortfall.supply if self.cause.shortfall else self.supply


def _unknown(node: Node, count: Count) -> Finding:
    if count.finding is Reason.COUNT_UNEXPLAINED:
        fix = count.fix or "Nothing is repaired. If the count is right, set spec.expected"
        return Finding(count.finding, count.note, fix)
    evidence = (
        "the catalog's count for this type is unverified" if count.expected else "no count is known for this type"
    )
    field = "byInstanceType or spec.expected.devices" if node.instance_type else "devices"
    return Finding(count.finding, evidence, f"State the count in spec.expected.{field} of an AcceleratorPool")


def _cause(context: NodeContext, faults: list[Finding]) -> Finding:
    if accepted := acceptance.tolerated(faults, context):
        return accepted
    if all(fault.shared for fault in faults) and (why := being_tested(context) or awaited_probe(context)):
        return Finding(Reason.TESTING, why)
    if not faults:
        return _HEALTHY if context.count.finding is Reason.ALL_ADVERTISED else _unknown(context.node, context.count)
    fault, inspection = faults[0], context.cluster.inspections.get(context.node.name)
    if context.count.short and inspection and inspection.gaps and fault.reason.remedies:
        fault = replace(fault, evidence=f"{fault.evidence} (not read: {'; '.join(inspection.gaps)})")
    if too_early := starting(context, fault):
        evidence = f"{too_early}. If this lasts, suspect {fault.reason}: {fault.evidence}"
        return Finding(Reason.STARTING, evidence, curable=fault.curable, cures=fault.cures, suspected=fault.reason)
    return fault


@dataclass(frozen=True, slots=True)
class _Judgement:
    cause: Finding
    memory: Memory
    count: Count
    shortfalls: tuple[Shortfall, ...] = ()
    warnings: tuple[Finding, ...] = ()
    suspicion: Finding | None = None
    inquiry: Inquiry | None = None
    fatal: bool = False


def _with_memory(context: NodeContext, kept: Memory) -> NodeContext:
    """The context with this memory brought up to date, and with the count that follows from it."""
    if context.memory is not NOTHING:  # First undo the count that an earlier memory has led to.
        count = count_devices(context.node, context.pool, context.supply, context.cluster)
        context = replace(context, memory=NOTHING, count=count)
    if (memory := recall(context, kept)) is not NOTHING:
        context = replace(context, memory=memory, count=held_to_peak(context, memory.peak, memory))
    found = () if context.awaits_devices else tuple(shortfalls(context))
    return replace(context, shortfalls=found) if found or context.shortfalls else context


def _weigh_evidence(context: NodeContext) -> tuple[NodeContext, list[Finding], Inquiry | None]:
    """All findings, with those of workloads weighed against the probe, and the memory that follows from them."""
    # While the node or its plugin starts, pods fail for no lasting reason.
    found = [
        replace(f, warning=True, pods=()) if (f.pods or f.shortfall) and _is_early(f, context) else f
        for f in detect(context)
    ]
    inquiry = inquire(context, found)
    if (memory := updated_memory(context, found, inquiry)) is not context.memory:
        context = replace(context, memory=memory)
    return context, [*(demoted_if_probe_passed(each, context, inquiry) for each in found), *accused(context)], inquiry


def _while_reconfigured(cause: Finding, context: NodeContext) -> _Judgement:
    """A change can wait days for a job, and ends with an uncordon. So a fault that comes meanwhile must be known.

    A detector may only be missing the driver, so its word counts only for damage.
    """
    found = () if acceptance.covers_all_reports(context) else detect_while_reconfigured(context)
    certain = (each for each in found if each.fatal or each.reason is not Reason.DEVICE_FAULT_REPORTED)
    faults = tuple(each for each in certain if not each.warning)
    return _Judgement(cause, context.memory, context.count, warnings=faults, fatal=any(each.fatal for each in faults))


def _judgement(context: NodeContext) -> _Judgement:
    if (skipped := not_judged(context)) and skipped.reason is Reason.RECONFIGURING:
        return _while_reconfigured(skipped, context)
    if skipped:
        return _Judgement(skipped, context.memory, context.count)
    context, found, inquiry = _weigh_evidence(context)
    faults = [finding for finding in found if not finding.warning and finding.source is not Source.WORKLOADS]
    if request := acceptance.new_request(context):  # An acceptance changes the memory, so judge the node again.
        return _judgement(_with_memory(context, acceptance.accepted(request, faults, context)))
    if context.accepted_reasons:  # A new fault is the cause, and not one that was accepted.
        faults.sort(key=lambda fault: acceptance.covers(fault, context))
    cause = _cause(context, faults)
    fatal = [fault for fault in faults if fault.fatal and not acceptance.covers_damage(fault, context)]
    if cause.reason is Reason.STARTING and fatal:
        cause, faults = fatal[0], sorted(faults, key=lambda fault: not fault.fatal)
        if not context.count.allocatable and not context.memory.dark_since:
            context = replace(context, memory=context.memory.but(dark_since=int(context.now)))
    suspicions = [finding for finding in found if not finding.warning and finding.source is Source.WORKLOADS]
    suspicion = suspicions.pop(0) if suspicions and cause.reason.sound else None
    further = [replace(each, fix="") if cause.reason is Reason.ACCEPTED else each for each in faults[1:]]
    warnings = (*further, *suspicions, *(finding for finding in found if finding.warning))
    memory = context.memory if faults else acceptance.once_sound(context.memory, context.now)
    memory = acceptance.less_what_is_cured(context) if cause.reason is Reason.ACCEPTED else memory
    return _Judgement(cause, memory, context.count, context.shortfalls, warnings, suspicion, inquiry, bool(fatal))


def _is_early(finding: Finding, context: NodeContext) -> bool:
    return finding.source is Source.WORKLOADS and bool(starting(context, finding))


def _build(node: Node, cluster: Cluster) -> tuple[str, ...]:
    claimed = next((claim.image for claim in cluster.claims.of(node.name)), "")
    image = node.labels.get("eks.amazonaws.com/nodegroup-image") or claimed
    return (node.instance_type, image) if image else (node.instance_type, node.os_image, node.kernel)


def judge(node: Node, cluster: Cluster, now: float) -> Verdict | None:
    """None for a node that is in no pool."""
    if not (pools := candidates(node, cluster)):
        return None
    context = context_of(discovery.with_last_labels(node, vendor_of(pools[0])), pools[0], cluster, now)
    judged = _judgement(_with_memory(context, stored(node)))
    if judged.memory is not NOTHING:
        context = replace(context, memory=judged.memory, count=judged.count)
    if discovered := discovery.to_remember(context, judged.cause.reason):
        context = replace(context, memory=context.memory.but(discovered=discovered))
    since = clock.since(context, judged.cause)
    is_unsettled = sightings.is_unsettled(context) or lemons.is_unsettled(context)
    return Verdict(
        node=node,
        pool=context.pool,
        outbid=tuple(other.name for other in pools[1:]),
        supply=context.supply,
        count=context.count,
        cause=bounded(judged.cause, context),
        since=since,
        build=_build(node, cluster),
        warnings=judged.warnings,
        observed=clock.to_remember(context, judged.cause),
        suspicion=judged.suspicion,
        inquiry=judged.inquiry,
        fatal=judged.fatal,
        driver=driver_version(context),
        shortfalls=judged.shortfalls,
        device_fault=device_fault(context, judged.cause, since, fatal=judged.fatal),
        is_unsettled=is_unsettled,
        namespaces_to_ask=lemons.namespaces_to_ask(context),
        has_odd_ports=sightings.has_odd_ports(context),
        awaits_figures=(node.unschedulable or is_unsettled) and is_too_soon_to_tell(context),
    )
