"""Starting probes, and clearing their pods away. Their results reach the Node with its verdict."""

from accelpool.act import owned
from accelpool.act.check_pods import create_claim
from accelpool.act.probes import probe_pod
from accelpool.controller.queue import WorkQueue
from accelpool.controller.shared import Shared
from accelpool.facts.pod import Pod
from accelpool.health.suspicion import Inquiry
from accelpool.health.verdict import Verdict
from accelpool.kube.errors import KubeError
from accelpool.observe.workloads import unscheduled_jobs
from accelpool.vendors import vendor_of

# The scheduler preempts nothing for a DRA claim, or for a pod whose policy forbids it. So a probe that is still there
# after this many seconds looks for waiting jobs itself.
_PATIENCE = 10
_BETWEEN_LOOKS = 2


def _stored_run(verdict: Verdict) -> str:
    memory = verdict.node.observed.memory if verdict.node.observed else None
    return memory.probe.run if memory and memory.probe else ""


def _is_over(run: str, verdict: Verdict | None) -> bool:
    """Whether its result is on the Node, or none is wanted any more."""
    if not verdict or _stored_run(verdict) == run:
        return True
    is_being_stored = verdict.memory.probe is not None and verdict.memory.probe.run == run
    return not verdict.inquiry and not is_being_stored


class ProbeReconciler:
    """Its keys are nodes."""

    def __init__(self, shared: Shared) -> None:
        self.queue = WorkQueue("probe-pod", self._reconcile, 2)
        self._shared, self._cluster = shared, shared.state.cluster

    def queue_work(self, nodes: set[str]) -> None:
        cluster = self._cluster
        for name in sorted(nodes | {pod.node for pod in cluster.probe_pods} | cluster.probe_obstacles.keys()):
            if cluster.probe_pods.of(name) or name in cluster.probe_obstacles or self._due(name):
                self.queue.add(name)

    def _due(self, name: str) -> tuple[Verdict, Inquiry] | None:
        """Its pods must have been read, to know which devices are free. A self-test would take those, and say more."""
        verdict, cluster = self._shared.verdict(name), self._cluster
        if not verdict or not (inquiry := verdict.inquiry) or inquiry.why_cannot_start:
            return None
        decision = self._shared.state.decision(verdict)
        if self._shared.now() < inquiry.due and not (decision and decision.awaits_probe):
            return None
        return (verdict, inquiry) if cluster.knows_pods_on(name) and not cluster.test_pods.of(name) else None

    async def _reconcile(self, name: str) -> float | None:
        self._shared.require_decided(name)
        verdict, obstacles = self._shared.verdict(name), self._cluster.probe_obstacles
        if pod := next(iter(self._cluster.probe_pods.of(name)), None):
            return await self._follow(pod, verdict) if pod.deleted is None else None
        if name in obstacles and _is_over(obstacles[name][0], verdict):
            del obstacles[name]
        elif name not in obstacles and (due := self._due(name)):
            await self._start(*due)
        return None

    def _give_up(self, node: str, run: str, why: str) -> None:
        self._cluster.probe_obstacles[node] = run, why
        self._shared.changes.node_changed(node)

    async def _follow(self, pod: Pod, verdict: Verdict | None) -> float | None:
        observer = self._shared.observer
        inquiry = verdict.inquiry if verdict else None
        is_outdated = inquiry is not None and inquiry.probe_key.partition("/")[0] != pod.probe.partition("/")[0]
        if is_outdated or _is_over(pod.uid, verdict) or pod.node in self._cluster.probe_obstacles:
            await owned.delete(observer, observer.probe_pods, pod, "its probe is over")
            return None
        if pod.finished or pod.reason or self._shared.now() < pod.created + _PATIENCE:
            return None
        waiting = (job for job in await unscheduled_jobs(observer) if job.reason and job.created >= pod.created)
        if job := next(waiting, None):
            self._give_up(pod.node, pod.uid, f"it was slow, and made way for pod {job.key}")
        return _BETWEEN_LOOKS

    async def _start(self, verdict: Verdict, inquiry: Inquiry) -> None:
        observer, now = self._shared.observer, self._shared.now()
        store = observer.probe_pods
        try:
            pod = await observer.client.create(
                store.path(), probe_pod(verdict, inquiry, self._cluster.installation, now)
            )
            store.offer(pod)
            await create_claim(observer, pod, vendor_of(verdict.pool).dra_driver, every_device=False)
        except KubeError as error:
            if error.status in (0, 409):  # It may exist, or the last one is still going.
                raise
            self._give_up(verdict.node.name, str(now), f"the API server refused it: {error}")
