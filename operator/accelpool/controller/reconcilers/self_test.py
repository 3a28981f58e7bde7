"""Starting self-tests, and clearing their pods away. Their results reach the Node with its verdict."""

from accelpool.act import owned
from accelpool.act.check_pods import create_claim
from accelpool.act.self_tests import test_pod
from accelpool.controller.queue import WorkQueue
from accelpool.controller.shared import Shared
from accelpool.facts.pod import Pod
from accelpool.health.self_tests import has_startup_taint
from accelpool.health.verdict import Verdict
from accelpool.kube.errors import KubeError
from accelpool.observe.workloads import unscheduled_jobs
from accelpool.repair import self_tests
from accelpool.safety.workload import why_busy, why_known_busy
from accelpool.vendors import vendor_of

_CLEAN_UP = ""
_BETWEEN_PASSES = 1
_BETWEEN_LOOKS = 0.2
# A node that was busy is looked at again after this share of selfTest.every, and sooner if a test is owed.
_SHARE_OF_EVERY = 1 / 48


class SelfTestReconciler:
    """Its keys are pools, each of which starts one test at a time, and `_CLEAN_UP`."""

    def __init__(self, shared: Shared) -> None:
        self.queue = WorkQueue("self-test", self._reconcile, 2)
        self.waiting: set[str] = set()
        """Pools with a test that is owed, and could not start yet."""
        self._shared, self._state, self._cluster = shared, shared.state, shared.state.cluster
        self._found_busy: dict[str, dict[str, float]] = {}
        """By pool: when each node was."""

    def _has_tests(self, pool: str) -> bool:
        requested = (verdict.memory.test_requested for verdict in self._state.rosters[pool].notable.values())
        return bool(self._cluster.pools[pool].spec.health.self_test.when) or any(requested)

    def queue_work(self, pools: set[str]) -> None:
        for name in sorted(pools):
            if name in self._state.decisions and self._has_tests(name) and not self._cluster.installation.limit:
                self.queue.add(name)
            else:
                self.waiting.discard(name)
                self._found_busy.pop(name, None)
        if self._cluster.test_pods or self._cluster.test_obstacles:
            self.queue.add(_CLEAN_UP)

    async def _reconcile(self, pool: str) -> float | None:
        self._shared.require_planned(pool)
        if pool == _CLEAN_UP:
            await self._clean_up()
            return _BETWEEN_PASSES if any(pod.has_claim for pod in self._cluster.test_pods) else None
        if pool not in self._state.decisions or not (verdict := self._next(pool)):
            return _BETWEEN_PASSES
        await self._start(verdict)
        self.queue.add(pool)
        return _BETWEEN_LOOKS

    async def _clean_up(self) -> None:
        observer, cluster = self._shared.observer, self._cluster
        for name, (_, run) in list(cluster.test_obstacles.items()):
            verdict = self._shared.verdict(name)
            if not verdict or verdict.observed == verdict.node.observed or self._shared.now() > run + 60:
                self._shared.require_decided(name)
                del cluster.test_obstacles[name]
        for pod in list(cluster.test_pods):
            self._shared.require_decided(pod.node)
            verdict = self._shared.verdict(pod.node)
            install = self._state.installs.get(verdict.pool.name) if verdict else None
            if pod.deleted is None and self_tests.is_over(pod, verdict, install, cluster):
                await owned.delete(observer, observer.test_pods, pod, "its test is over")
            elif verdict and (job := await self._job_kept_waiting(pod, verdict)):
                self._found_busy.setdefault(verdict.pool.name, {})[pod.node] = self._shared.now()
                await owned.delete(observer, observer.test_pods, pod, f"it makes way for pod {job.key}")

    async def _job_kept_waiting(self, pod: Pod, verdict: Verdict) -> Pod | None:
        """The scheduler preempts nothing for a DRA claim, so a test that holds one looks for waiting jobs itself."""
        node = verdict.node
        is_closed = node.unschedulable or node.own_taints or has_startup_taint(node, verdict.pool)
        if not pod.has_claim or pod.finished or pod.deleted is not None or is_closed:
            return None
        jobs = await unscheduled_jobs(self._shared.observer)
        return next((job for job in jobs if job.reason and job.created >= pod.created), None)

    def _next(self, pool: str) -> Verdict | None:
        roster, cluster, now = self._state.rosters[pool], self._cluster, self._shared.now()
        line = self_tests.in_line(cluster.pools[pool], roster, self._state.installs[pool], now)
        found_busy = self._found_busy.get(pool, {})
        self._found_busy[pool] = {v.node.name: found_busy[v.node.name] for v in line if v.node.name in found_busy}
        (self.waiting.add if any(verdict.memory.test_owed for verdict in line) else self.waiting.discard)(pool)
        running = sum(self_tests.takes_a_slot(pod, roster, now) for pod in cluster.test_pods)
        for verdict in line:
            name, health = verdict.node.name, verdict.pool.spec.health
            is_urgent = verdict.memory.test_owed or verdict.memory.test_requested
            pause = health.grace / 3 if is_urgent else max(health.self_test.every * _SHARE_OF_EVERY, health.grace)
            has_run = cluster.test_pods.of(name) or name in cluster.test_obstacles
            if (
                not has_run
                and now >= found_busy.get(name, 0) + pause
                and self_tests.may_start(verdict, roster, running)
            ):
                return verdict
        return None

    def _could_not_run(self, name: str, why: str) -> None:
        self._cluster.test_obstacles[name] = why, self._shared.now()
        self._shared.changes.node_changed(name)

    async def _start(self, planned: Verdict) -> None:
        shared, name, pool = self._shared, planned.node.name, planned.pool
        no_image = not (pool.spec.health.self_test.image or self._cluster.installation.image)
        if why := self_tests.obstacle(planned, self._state.rosters[pool.name]):
            return self._could_not_run(name, why)
        if no_image:
            return self._could_not_run(name, "The operator was not told its own image; set health.selfTest.image")
        seen = await shared.peek(name, consistent=False)
        shared.require_decided(name)
        verdict, install = shared.verdict(name), self._state.installs.get(pool.name)
        if not verdict or not install or verdict.pool != pool or not self_tests.is_due(verdict, install, shared.now()):
            return None
        busy = why_busy(verdict.node, seen)
        if busy and seen.knows_pods_on(name) and has_startup_taint(verdict.node, pool):
            return self._could_not_run(name, f"The node was busy before it had been tested: {busy}")
        if busy or why_known_busy(verdict.node, self._cluster):  # By an older look, the pod would be cleared away.
            self._found_busy.setdefault(pool.name, {})[name] = shared.now()
            return None
        return await self._create(verdict)

    async def _create(self, verdict: Verdict) -> None:
        observer = self._shared.observer
        store, wanted = observer.test_pods, test_pod(verdict, self._cluster.installation, self._shared.now())
        try:
            store.offer(pod := await observer.client.create(store.path(), wanted))
            await create_claim(observer, pod, vendor_of(verdict.pool).dra_driver, every_device=True)
        except KubeError as error:
            if error.status in (0, 409):  # It may exist, or the last one is still going.
                raise
            self._could_not_run(verdict.node.name, f"The API server refused its pod: {error}")
