"""A node's memory of the accelerator pods that have failed on it as hardware does, or as part of a gang."""

from collections.abc import Iterable

from accelpool.api.pool import Pool
from accelpool.api.reasons import Reason
from accelpool.api.text import fingerprint
from accelpool.facts.cluster import Cluster
from accelpool.facts.node import Node
from accelpool.facts.observed import FailureKind, JobFailure, Memory, ProbeResult, TestResult
from accelpool.facts.pod import ContainerState, Pod
from accelpool.facts.record import is_overridden, read_record
from accelpool.health import containers, reports, sightings
from accelpool.health.finding import NodeContext
from accelpool.health.output import plain_lines
from accelpool.health.rejections import WINDOW
from accelpool.health.self_tests import has_failed
from accelpool.placement.supply import supply
from accelpool.vendors import vendor_of
from accelpool.vendors.base import Vendor
from accelpool.vendors.job_errors import Culprit, JobError, first_error

REMEMBERED_FOR = 7 * 24 * 3600
MOST = 12
"""For each node."""
_KINDS: dict[Culprit, FailureKind] = {
    Culprit.MACHINE: "Device",
    Culprit.NETWORK: "Network",
    Culprit.ANOTHER_RANK: "Network",
    Culprit.UNCLEAR: "Stopped",
}
_BY_SIGNAL = (137, 143)

GoodRuns = frozenset[tuple[str, str, float]]
"""The workload, the node and the start of each."""


def ended_badly(pod: Pod) -> ContainerState | None:
    """The container whose program has run, and has failed."""
    failed = (state for state in pod.states if state.exit and state.exit.code and not containers.runtime_error(state))
    return next(failed, None)


def error_of(pod: Pod, state: ContainerState, cluster: Cluster) -> JobError | None:
    output = f"{state.exit.message if state.exit else ''}\n{cluster.log_of(pod, state.name) or ''}"
    return (first_error(plain_lines(output)) or (None,))[0]


def kind_of(pod: Pod, state: ContainerState, cluster: Cluster) -> FailureKind:
    if not state.exit or pod.disruption or pod.reason or state.exit.reason == "OOMKilled":
        return "Own"
    if error := error_of(pod, state, cluster):
        return _KINDS.get(error.culprit, "Own")
    is_unread = cluster.log_of(pod, state.name) is None
    return "Stopped" if is_unread or state.exit.code in _BY_SIGNAL or pod.deleted is not None else "Own"


def failed_jobs(node: Node, pods: Iterable[Pod], vendor: Vendor, cluster: Cluster, now: float) -> list[Pod]:
    """The newest first. Where the operator runs it has seen the older ones, and may have forgiven them."""
    oldest = now - (WINDOW if cluster.watched or node.condition else REMEMBERED_FOR)
    known = {pod.uid: pod for pod in (*cluster.failed_pods.of(node.name), *pods)}.values()
    jobs = (pod for pod in known if ended_badly(pod) and containers.asks_for_devices(pod, vendor))
    recent = (pod for pod in jobs if containers.failed_at(pod) >= max(oldest, node.created))
    return sorted(recent, key=lambda pod: (-containers.failed_at(pod), pod.key))[:MOST]


def _proves_little(error: JobError, at: float, node: Node, pool: Pool, cluster: Cluster) -> bool:
    if error.proves_little or not error.usual_at_boot:
        return error.proves_little
    # A driver that is loaded anew starts as it does at a boot, and the plugin with it.
    starts = (node.started, *(plugin.running_since for plugin in supply(node, pool, cluster, at).serving))
    return any(0 <= at - int(start) < pool.spec.health.startup_grace for start in starts if start)


def _failure(pod: Pod, node: Node, pool: Pool, cluster: Cluster, now: float) -> JobFailure | None:
    at = int(min(containers.failed_at(pod), now))
    state = ended_badly(pod)
    if not state or ((kind := kind_of(pod, state, cluster)) in ("Own", "Stopped") and not pod.owners.gang):
        return None
    job, error = pod.owners.gang or (pod.owner_uid if pod.owner_kind == "Job" else ""), error_of(pod, state, cluster)
    return JobFailure(
        run=fingerprint(pod.uid),
        pod=pod.key[:120],
        workload=pod.workload,
        gang=fingerprint([pod.namespace, job]) if job else None,
        created=int(pod.created),
        at=at,
        kind=kind,
        meaning=error.meaning if error and kind == "Device" else None,
        is_damage=(error is not None and error.is_damage) or None,
        proves_little=(error is not None and _proves_little(error, at, node, pool, cluster)) or None,
    )


def _is_in_repair_or_soon(node: Node, pool: Pool, now: float) -> bool:
    """Whether it is under repair or on hold, or its repair may be about to begin.

    A node whose pool has just been replaced has no condition at first, and then no repair for a grace.
    """
    if not (said := node.condition):
        return True
    is_newly_charged = said.reason is Reason.WORKLOADS_FAILING and now < said.changed + pool.spec.health.grace + WINDOW
    return is_newly_charged or (read_record(node).under_repair and not is_overridden(node))


def _forgotten_until(node: Node, pool: Pool, kept: Memory, now: float) -> float:
    """Time clears only a node that takes jobs: a week with no job shows nothing about it."""
    aged = now - REMEMBERED_FOR
    if kept.failures and _is_in_repair_or_soon(node, pool, now):
        aged = min(aged, node.booted)
    return max(aged, kept.acceptance.at if kept.acceptance else 0)


def _says_more(new: JobFailure, known: JobFailure) -> bool:
    """Whether `new` should replace `known`, an earlier failure of the same pod.

    It should if the pod's log has been read since, or if a later crash is the first to point to a broken device.
    """
    is_proof, was_proof = (each.kind == "Device" and not each.proves_little for each in (new, known))
    return known.kind == "Stopped" != new.kind or (new.at > known.at and is_proof and not was_proof)


def with_new(node: Node, pool: Pool, kept: Memory, cluster: Cluster, now: float) -> list[JobFailure]:
    """Oldest first, and one for each pod."""
    known = {each.run: each for each in kept.failures or ()}
    for pod in failed_jobs(node, cluster.pods_on(node.name), vendor_of(pool), cluster, now):
        new = _failure(pod, node, pool, cluster, now)
        if new and (new.run not in known or _says_more(new, known[new.run])):
            known[new.run] = new
    oldest = _forgotten_until(node, pool, kept, now)
    current = (each for each in known.values() if each.at > oldest)
    # No tenant can push a device's failures out with a stream of others.
    ranked = sorted(current, key=lambda each: (each.kind == "Device" or bool(each.is_common), each.at, each.run))
    return sorted(ranked[-MOST:], key=lambda each: (each.at, each.run))


def _has_proven_fault(context: NodeContext, kept: Memory) -> bool:
    """Jobs that die on a node which someone has put back in service stay charged to it, and can close it again."""
    said = context.node.condition
    if said and said.reason and said.reason.in_other_hands:  # Its condition then tells of no fault.
        return _has_proven_damage(context, kept)
    if not said or said.status != "False" or is_overridden(context.node):
        return False
    is_measured = any(each.lasted for each in kept.measured or ())
    return said.reason is not Reason.WORKLOADS_FAILING or is_measured or bool(kept.faults)


def _has_proven_damage(context: NodeContext, kept: Memory) -> bool:
    health = context.pool.spec.health
    cures = (reports.remedies_of(each, health, context.vendor) for each in kept.faults)
    rules = (sightings.rule_of(each, context) for each in kept.measured or () if each.lasted)
    return (
        any(each and each[0].disruptive for each in cures)
        or any(each and each.damage for each in rules)
        or has_failed(kept)
    )


def _explains(failure: JobFailure, context: NodeContext, kept: Memory) -> bool:
    """Only damage explains an error that tells of damage. Otherwise a cure of some other fault would clear a lemon."""
    said = context.node.condition
    if not said or failure.at < said.changed - WINDOW or not _has_proven_fault(context, kept):
        return False
    return not failure.is_damage or _has_proven_damage(context, kept)


def recall(context: NodeContext, kept: Memory, probe: ProbeResult | None, test: TestResult | None) -> list[JobFailure]:
    """With what has been learned of each since."""
    node, inspection = context.node, context.cluster.inspections.get(context.node.name)
    worked = inspection.worked if inspection else _worked_in_files(context)

    def updated(failure: JobFailure) -> JobFailure:
        checks = (probe, test if failure.kind == "Device" else None)
        runs = [(where, started) for workload, where, started in worked if workload == failure.workload]
        news = {
            "is_answered": any(each and each.outcome == "Passed" and each.at >= failure.at for each in checks),
            "worked_elsewhere": any(where != node.name for where, _ in runs),
            "is_disproved": any(where == node.name and started >= failure.at for where, started in runs),
            "is_explained": _explains(failure, context, kept),
        }
        learned = {key: True for key, holds in news.items() if holds and not getattr(failure, key)}
        return failure.but(**learned) if learned else failure

    return list(map(updated, with_new(node, context.pool, kept, context.cluster, context.now)))


def good_runs(pods: Iterable[Pod], now: float) -> GoodRuns:
    """The pods that have succeeded, or have run for a while."""
    good = (pod for pod in pods if pod.succeeded or (containers.runs_steadily(pod, now) and now > pod.started + WINDOW))
    return frozenset((pod.workload, pod.node, pod.started) for pod in good if pod.requests or pod.has_claim)


def _worked_in_files(context: NodeContext) -> GoodRuns:
    cluster = context.cluster
    pods = cluster.pods_on(context.node.name) if cluster.from_files else ()
    failing = {(pod.namespace, pod.image) for pod in pods if ended_badly(pod)}
    return (
        good_runs((pod for pod in cluster.pods if (pod.namespace, pod.image) in failing), context.now)
        if failing
        else frozenset()
    )
