"""Faults that show only under load. A GPU with a dead fan stops throttling as soon as its job ends."""

from accelpool.api import names
from accelpool.facts.observed import MeasuredFault
from accelpool.facts.record import is_overridden, read_record, short_uid
from accelpool.health.containers import asks_for_devices
from accelpool.health.finding import NodeContext
from accelpool.health.shared_faults import a_peer_shows
from accelpool.vendors.metrics import MetricRule

_MOST_JOBS = 16


def is_more_than_a_blip(since: float | None, context: NodeContext) -> bool:
    """Clocks and load change from moment to moment, so a change that has not lasted for a grace is overlooked."""
    return since is not None and context.now >= since + context.grace


def _running_jobs(context: NodeContext) -> dict[str, str]:
    """The short UID of each, by its namespace and name. Work on the host, which the busy mark stands for, is one."""
    pods = (pod for pod in context.cluster.pods_on(context.node.name) if pod.running and pod.deleted is None)
    jobs = (pod for pod in pods if asks_for_devices(pod, context.vendor) or pod.takes_devices_by_environment)
    on_host = {names.BUSY: "host"} if context.node.flagged(names.BUSY) else {}
    return {pod.key: short_uid(pod.uid) for pod in jobs} | on_host


def _jobs_on_device(fault: MeasuredFault, context: NodeContext) -> tuple[str, ...]:
    """The one that the exporter names. Failing that, any job on the node may be the one."""
    jobs, measurement = _running_jobs(context), context.cluster.measurement(context.node.name, fault.exporter)
    title = measurement.described.get(fault.device) if measurement else None
    return (jobs[title.holder],) if title and title.holder in jobs else tuple(sorted(jobs.values()))[:_MOST_JOBS]


def _is_idle(fault: MeasuredFault, context: NodeContext) -> bool:
    """A pod can hold a device and give it no work."""
    measurement = context.cluster.measurement(context.node.name, fault.exporter)
    return measurement is not None and (fault.rule, fault.device) in measurement.idle


def _must_prove_its_cure(fault: MeasuredFault, context: NodeContext, *, looks_cured: bool) -> bool:
    """Whether the fault stands until it has stayed away under load, and not merely while the device is idle.

    That is so on a closed node. On an open one, the next job shows whether the fault is still there.
    """
    node = context.node
    if read_record(node).is_cordoned_for_a_fault:
        return True
    is_opened_by_a_person = is_overridden(node) or context.accepted_reasons
    is_hot_room = not looks_cured and a_peer_shows(fault, context)
    is_closed = node.unschedulable or names.UNSAFE_TAINT in node.own_taints
    return not is_hot_room and bool(is_closed or (fault.jobs and not is_opened_by_a_person))


def _quiet(fault: MeasuredFault, context: NodeContext) -> MeasuredFault:
    """For a fault that no longer shows: starts or keeps the clock of its cure, which runs only under load."""
    now = int(context.now)
    at_work = None if is_more_than_a_blip(fault.idle_since, context) else fault.quiet_at_work_since
    fault = fault.but(quiet_since=fault.quiet_since or now)
    if _is_idle(fault, context):
        return fault.but(quiet_at_work_since=at_work, idle_since=(fault.idle_since or now) if at_work else None)
    return fault.but(quiet_at_work_since=at_work or now, idle_since=None)


def followed(fault: MeasuredFault, rule: MetricRule, context: NodeContext, *, looks_cured: bool) -> MeasuredFault:
    """The fault, with the jobs under which it came, and since when its figure has looked sound."""
    may_hide = rule.needs_load and fault.boot_id == context.node.boot_id
    if not (may_hide and _must_prove_its_cure(fault, context, looks_cured=looks_cured)):
        jobs = None
    elif not looks_cured:
        jobs = fault.jobs or _jobs_on_device(fault, context) or None
    else:
        return _quiet(fault, context) if fault.jobs and fault.lasted else fault
    return fault.but(jobs=jobs, quiet_since=None, quiet_at_work_since=None, idle_since=None)


def may_only_hide(fault: MeasuredFault, rule: MetricRule, context: NodeContext) -> bool:
    """Whether it has yet to stay away under load: a self-test's, or the same jobs' for as long as it had to last."""
    if fault.quiet_since is None:
        return False
    test = context.memory.test
    has_passed_a_test = test is not None and test.outcome == "Passed" and test.at >= fault.quiet_since
    has_same_load = set(fault.jobs or ()) <= set(_running_jobs(context).values())
    has_lasted = fault.quiet_at_work_since is not None and context.now >= fault.quiet_at_work_since + rule.lasting
    return not (has_passed_a_test or (has_lasted and has_same_load and not fault.idle_since))
