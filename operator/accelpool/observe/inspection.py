"""A closer look at one node: its pods, and the logs and Events of those that fail. Sound nodes never get one."""

import asyncio
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, replace

from accelpool.api.reasons import Reason, State
from accelpool.facts.base import Body, part
from accelpool.facts.cluster import Cluster, NodeInspection
from accelpool.facts.objects import Event
from accelpool.facts.pod import Pod, has_host_access, unreadable_pod
from accelpool.facts.record import read_record
from accelpool.health import containers, failures
from accelpool.health.claims import failures_to_prepare
from accelpool.health.finding import Basis
from accelpool.health.jobs import failing_jobs
from accelpool.health.output import Digest, workload_error
from accelpool.health.rejections import TIMES, found_none_free, recent_rejections
from accelpool.health.verdict import Verdict
from accelpool.kube.client import Client
from accelpool.kube.errors import KubeError
from accelpool.kube.paths import path
from accelpool.kube.streams import list_cached, list_paged
from accelpool.kube.transport import Response
from accelpool.observe import kinds
from accelpool.observe.logs import END_OF_LOG, LONGEST_LOG
from accelpool.observe.observer import Observer
from accelpool.observe.workloads import running_elsewhere, where_they_worked
from accelpool.placement.plugins import Plugin, plugins_on
from accelpool.placement.supplier import SupplierKind
from accelpool.vendors import vendor_of
from accelpool.vendors.base import Vendor

_THE_END = {"tailLines": "200", "limitBytes": str(END_OF_LOG)}
_THE_WHOLE = {"tailLines": "100000", "limitBytes": str(LONGEST_LOG)}


def needs_inspection(verdict: Verdict, cluster: Cluster, now: float) -> bool:
    node, supply, record = verdict.node, verdict.supply, read_record(verdict.node)
    if (
        verdict.reason.short
        or verdict.reason is Reason.TESTING
        or (verdict.reason is Reason.RECONFIGURING and verdict.warnings)
        or verdict.inquiry
        or verdict.has_odd_ports
        or verdict.namespaces_to_ask
        or any(each.basis is not Basis.POSSIBLE for each in verdict.shortfalls)
        or (verdict.reason is Reason.RECONFIGURING and not verdict.count.allocatable)
        or _loses_devices_while_reconfigured(verdict)
        or supply.overlap
        or supply.awaits_idle
        or record.under_repair
        or record.open_request
        or node.own_taints
    ):
        return True
    if supply.wanted and (verdict.count.short or not verdict.pool.spec.dry_run):
        return True
    if supply.supplier and supply.supplier.kind is SupplierKind.UNKNOWN and verdict.pool.manages_plugin:
        return True  # If it is a pod, ours can follow as soon as that is gone.
    if verdict.count.short and node.name in cluster.inspections:
        return True  # It may be only this inspection that knows of the plugin which keeps ours away.
    may_run_jobs = node.ready and verdict.state is not State.IGNORED
    return may_run_jobs and _has_suspect_pods(verdict, cluster, now)


def _loses_devices_while_reconfigured(verdict: Verdict) -> bool:
    """An upgrade can wait days for a job, and then replaces the plugin whose log tells of the damage."""
    return verdict.reason is Reason.RECONFIGURING and 0 < verdict.count.allocatable < verdict.count.capacity


def _has_suspect_pods(verdict: Verdict, cluster: Cluster, now: float) -> bool:
    """Whether a node whose count is right has pods that could mean a fault, unless its other pods say otherwise."""
    node, vendor = verdict.node, vendor_of(verdict.pool)
    pods = [*cluster.pods.of(node.name), *cluster.unstable_pods.of(node.name), *cluster.rejected_pods.of(node.name)]
    if not any(pod.held_up_by or pod.finished for pod in pods):
        return False
    if not cluster.watched and failures.failed_jobs(node, pods, vendor, cluster, now):
        return True
    if any(failures_to_prepare(pod, cluster, now) for pod in pods):
        return True
    rejected = recent_rejections(node, verdict.supply, pods, now)
    if len(rejected) >= TIMES or any(map(found_none_free, rejected)):
        return True
    return bool(failing_jobs(pods, node, vendor, now)) or any(containers.link_of(pod, vendor, cluster) for pod in pods)


def worth_reading(plugin: Plugin, verdict: Verdict, now: float) -> bool:
    """A plugin that has only just been created is expected to advertise nothing."""
    # Without the log, a dark node's fault would pass for another than the one that was accepted.
    is_accepted_as_dark = verdict.reason is Reason.ACCEPTED and not verdict.count.allocatable
    is_at_fault = verdict.state is State.DEGRADED or verdict.reason is Reason.STARTING or is_accepted_as_dark
    short = verdict.count.short and is_at_fault
    has_had_time = verdict.count.allocatable > 0 or now - plugin.pod.created >= verdict.pool.spec.health.grace / 3
    return (short or verdict.supply.overlap or _loses_devices_while_reconfigured(verdict)) and has_had_time


def _gap(what: str, error: KubeError) -> str:
    """The same words for the same cause, since they end up in a condition."""
    return f"{what}: {'RBAC denies it' if error.status == 403 else 'the request failed'}"


def _open_log(
    client: Client, pod: Pod, container: str, bounds: dict[str, str]
) -> AbstractAsyncContextManager[Response]:
    """For a container that keeps crashing and is trying again just now, that of the run before."""
    state = next((state for state in pod.states if state.name == container), None)
    trying_again = state and state.running_since is not None and containers.crashes(state)
    query = {"container": container, **bounds} | ({"previous": "true"} if trying_again else {})
    return client.open("GET", path("v1", "pods", pod.name, "log", namespace=pod.namespace), query)


async def read_log(client: Client, pod: Pod, container: str, *, stamped: bool = False) -> str:
    """Its end."""
    async with _open_log(client, pod, container, _THE_END | ({"timestamps": "true"} if stamped else {})) as response:
        return (await response.read()).decode(errors="replace")


async def _digest_log(client: Client, pod: Pod, container: str, vendor: Vendor) -> str:
    """All of it is read, a piece at a time: thousands of harmless lines can follow the one that matters."""
    digest, unfinished = Digest(vendor), b""
    async with _open_log(client, pod, container, _THE_WHOLE) as response:
        async for chunk in response.chunks():
            lines, _, unfinished = (unfinished[-END_OF_LOG:] + chunk).rpartition(b"\n")
            digest.add(lines.decode(errors="replace"))
            await asyncio.sleep(0)
    digest.add(unfinished.decode(errors="replace"))
    return digest.text


@dataclass
class _Reader:
    client: Client
    gaps: list[str]
    failed: bool = False
    misses_a_job_log: bool = False

    def _note(self, what: str, error: KubeError) -> None:
        self.gaps.append(_gap(what, error))
        self.failed |= error.retryable

    async def log(self, pod: Pod, container: str, whose: str, vendor: Vendor) -> str | None:
        try:
            return await _digest_log(self.client, pod, container, vendor)
        except KubeError as error:
            self._note(f"{whose} log", error)
            return None

    async def job_log(self, pod: Pod, container: str) -> str | None:
        """It only ever raises a suspicion, so one that cannot be read is no gap."""
        try:
            return await read_log(self.client, pod, container)
        except KubeError as error:
            self.misses_a_job_log |= error.retryable
            return None

    async def events(self, pod: Pod) -> list[Event]:
        bodies: list[Body] = []
        query = {"fieldSelector": f"involvedObject.uid={pod.uid},type=Warning"}
        try:
            await list_paged(self.client, path("v1", "events", namespace=pod.namespace), query, bodies.append)
        except KubeError as error:
            self._note("the plugin's Events", error)
        return [event for body in bodies if (event := kinds.read(Cluster(), kinds.EVENT, body))]


async def read_pods(observer: Observer, node: str, *, consistent: bool = False) -> NodeInspection:
    pods: list[Pod] = []
    scratch, present = Cluster(), set()

    def take(body: Body) -> None:
        if pod := kinds.read(scratch, kinds.POD, body):
            present.add(pod.uid)
            if observer.cluster.unstable_pods.get(pod.key):
                observer.cluster.unstable_pods.put(pod)
            if followed := observer.reflector_of(pod):
                followed.offer(body)
            elif not pod.finished and (
                pod.containers
                or not pod.node_bound
                or pod.requests
                or pod.has_claim
                or pod.runtime_class
                or pod.held_up_by
            ):
                pods.append(pod)
        elif not has_host_access(part(body, "spec")):
            # No tenant's pod may keep the others from being read. One with host access could be a plugin.
            del scratch.unreadable[kinds.POD.name, kinds.key_of(body)]
            pods.append(unreadable_pod(body))

    try:
        lister = list_paged if consistent else list_cached
        await lister(observer.client, path("v1", "pods"), {"fieldSelector": f"spec.nodeName={node}"}, take)
    except KubeError as error:
        return NodeInspection(None, gaps=(_gap("its pods", error),))
    if scratch.unreadable:
        return NodeInspection(None, gaps=tuple(f"pod {key}: {why}" for (_, key), why in scratch.unreadable.items()))
    for unstable in observer.cluster.unstable_pods.of(node):
        if unstable.uid not in present:
            observer.forget_unstable_pod(unstable.key)
    return NodeInspection(tuple(pods))


async def inspect_node(observer: Observer, verdict: Verdict, now: float, *, consistent: bool = False) -> NodeInspection:
    """Only a `consistent` list of pods, which costs the API server far more, may decide that a node is idle."""
    node, vendor = verdict.node, vendor_of(verdict.pool)
    inspection = await read_pods(observer, node.name, consistent=consistent)
    reader, logs, events = _Reader(observer.client, list(inspection.gaps)), {}, []
    cluster = replace(observer.cluster, inspections={node.name: inspection})
    pods = cluster.pods_on(node.name)
    to_read: dict[tuple[str, str], tuple[Pod, str, Vendor]] = {}
    plugins = [(each, vendor) for each in plugins_on(node, vendor, cluster) if worth_reading(each, verdict, now)]
    plugins += [
        (each, short.network) for short in verdict.shortfalls for each in plugins_on(node, short.network, cluster)
    ]
    for plugin, served in plugins:
        if plugin.pod.deleted is not None:
            continue
        state = plugin.state if plugin.state and plugin.state.has_run else plugin.pod.held_up_by
        if state and state.has_run:
            to_read[plugin.pod.uid, state.name] = plugin.pod, "the plugin's", served
        else:
            events += await reader.events(plugin.pod)
    for pod in pods:
        if (held := containers.link_of(pod, vendor, cluster)) and held[1].has_run:
            to_read[pod.uid, held[1].name] = pod, f"{held[1].name}'s", vendor
    for key, (pod, whose, served) in to_read.items():
        if (log := await reader.log(pod, key[1], whose, served)) is not None:
            logs[key] = log
    for pod in failures.failed_jobs(node, pods, vendor, cluster, now):
        if not (state := failures.ended_badly(pod)):
            continue
        if pod.finished and (known := observer.cluster.log_of(pod, state.name)) is not None:
            logs[pod.uid, state.name] = known
            continue
        if (log := await reader.job_log(pod, state.name)) is not None:
            logs[pod.uid, state.name] = workload_error(log, vendor)
    gaps = tuple(dict.fromkeys(reader.gaps))
    elsewhere = await running_elsewhere(observer, verdict, now)
    worked = await where_they_worked(observer, verdict, now)
    return NodeInspection(
        inspection.pods,
        tuple(events),
        logs,
        gaps,
        reader.failed,
        node.boot_id,
        elsewhere,
        worked,
        reader.misses_a_job_log,
    )
