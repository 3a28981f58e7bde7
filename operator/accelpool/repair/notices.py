"""What the owner of a pod on a broken node is told."""

from collections.abc import Iterator

from accelpool.api.reasons import Reason, State, Step
from accelpool.api.repair import RepairPhase
from accelpool.api.text import fingerprint, rfc3339
from accelpool.facts.cluster import Cluster
from accelpool.facts.pod import Pod
from accelpool.facts.record import is_overridden, read_record
from accelpool.health import failures
from accelpool.health.roster import Roster
from accelpool.health.verdict import Verdict
from accelpool.repair import requests
from accelpool.repair.advice import own_disruptions
from accelpool.repair.providers import Providers, choose_provider
from accelpool.safety.rules import jobs_may_go_at, why_pod_holds
from accelpool.safety.workload import uses_accelerator, workloads
from accelpool.vendors import vendor_of
from accelpool.vendors.job_errors import Culprit


def _disruption(verdict: Verdict, roster: Roster, cluster: Cluster, providers: Providers) -> Step | None:
    """The pool's own next reboot or recycle, unless nothing could make it or a person has taken over."""
    node, policy = verdict.node, verdict.pool.spec.remediation
    if read_record(node).is_in_a_persons_hands(node) or is_overridden(node):
        return None
    steps = own_disruptions(verdict, roster)
    return next((step for step in steps if choose_provider(step, policy.choice(step), node, cluster, providers)), None)


def _fate(pod: Pod, step: str | None, verdict: Verdict, cluster: Cluster, now: float) -> str:
    """It says what holds now, and promises nothing: an admin can change the pool, or ask for an eviction."""
    if not step:
        return "No reboot or eviction is planned. If that changes, this pod gets another Event"
    evicted_at = jobs_may_go_at(verdict, cluster) if uses_accelerator(pod, cluster) else None
    if why_pod_holds(pod, verdict, cluster, max(now, evicted_at or 0)):
        return f"The {step} of the node waits until this pod has ended. If that changes, this pod gets another Event"
    when = f" from {rfc3339(evicted_at)}" if evicted_at else ""
    gang = f". That ends all of {pod.owners.gang}, whose pods work as one" if pod.owners.gang else ""
    return f"This pod may be evicted{when} for a {step} of the node{gang}"


def _victims(verdict: Verdict, cluster: Cluster, now: float) -> Iterator[Pod]:
    """The accelerator pods that failed on the node as its fault began, or since, and not by their own doing."""
    node, vendor = verdict.node, vendor_of(verdict.pool)
    kinds = {each.run: each.kind for each in verdict.memory.failures or ()}
    is_the_networks = verdict.reason in (Reason.FABRIC_DEGRADED, Reason.RESOURCE_MISSING)
    for pod in failures.failed_jobs(node, cluster.pods_on(node.name), vendor, cluster, now):
        state = failures.ended_badly(pod)
        error = failures.error_of(pod, state, cluster) if state else None
        kind = "Device" if error and error.culprit is Culprit.UNCLEAR else kinds.get(fingerprint(pod.uid))
        if kind == "Network" or (kind == "Device" and not is_the_networks):
            yield pod


def notices(
    verdict: Verdict, roster: Roster, cluster: Cluster, providers: Providers, now: float
) -> Iterator[tuple[Pod, str, str, str]]:
    """Each pod that uses the node's accelerators or holds it, with an Event's reason, the news, and the pod's fate."""
    node, record = verdict.node, read_record(verdict.node)
    request = requests.being_served(record, node, cluster)
    step: str | None
    if requests.has_given_way(record, node, cluster):
        return  # No all-clear, since the request that takes the last one's place gives the jobs even less time.
    if request and request.step in (Step.REBOOT, Step.RECYCLE) and record.cordon:
        reason, step = "NodeRepairRequested", request.step
        what = f"A {step} of node {node.name} was asked for: {request.intent.reason or 'no reason was given'}"
    elif verdict.state is State.DEGRADED and (verdict.fatal or now >= verdict.since + verdict.pool.spec.health.grace):
        reason, step = "NodeDegraded", _disruption(verdict, roster, cluster, providers)
        what = f"Node {node.name} has {verdict.finding[:700]}"
        for pod in _victims(verdict, cluster, now) if verdict.cause.reason.is_of_hardware else ():
            yield pod, "FailedOnFaultyNode", f"The machine is why this pod failed. {what}", "Run it again as it is"
    elif (asked := record.request) and asked.outcome is RepairPhase.CANCELLED and record.by_request and record.cordon:
        reason, step, what = "NodeRepairCancelled", None, f"The {asked.step} of node {node.name} has been called off"
    else:
        return
    for pod in workloads(node.name, cluster) or ():
        is_concerned = uses_accelerator(pod, cluster) or (step and why_pod_holds(pod, verdict, cluster, now))
        if pod.deleted is None and is_concerned:
            yield pod, reason, what, _fate(pod, step, verdict, cluster, now)
