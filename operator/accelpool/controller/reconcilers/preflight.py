"""Finding what would stop a reboot or a recycle, before one is needed."""

from accelpool.act.providers import PROVIDERS
from accelpool.act.providers.base import ProviderError
from accelpool.api.pool import Pool
from accelpool.controller.queue import WorkQueue
from accelpool.controller.shared import Shared
from accelpool.kube.errors import KubeError

_BETWEEN_LOOKS = 30


class PreflightReconciler:
    def __init__(self, shared: Shared) -> None:
        self.queue = WorkQueue("preflight", self._reconcile, 1)
        self._found: dict[str, dict[str, list[str]]] = {}
        """The problems, by pool and provider."""
        self._shared, self._cluster = shared, shared.state.cluster
        self._looked: dict[str, tuple[tuple[str, int], float]] = {}
        """By pool: at which spec, and when to look again."""

    def problems(self, pool: str) -> list[str]:
        return [each for problems in self._found.get(pool, {}).values() for each in problems]

    def queue_work(self, pools: set[str]) -> None:
        for name in sorted(pools):
            if not (pool := self._cluster.pools.get(name)):
                self._found.pop(name, None)
                self._looked.pop(name, None)
                continue
            spec, due = self._looked.get(name, (None, 0))
            if spec != (pool.uid, pool.generation) or self._shared.now() >= due:
                self.queue.add(name)

    async def _reconcile(self, name: str) -> None:
        shared = self._shared
        if not (pool := self._cluster.pools.get(name)) or self._cluster.installation.limit:
            return
        self._looked[name] = (pool.uid, pool.generation), shared.now() + min(_BETWEEN_LOOKS, pool.spec.health.grace)
        before = self._found.get(name, {})
        found = {provider: await self._look(provider, pool, before.get(provider, [])) for provider in PROVIDERS}
        self._found[name] = {provider: problems for provider, problems in found.items() if problems}
        if self._found[name] != before:
            shared.changes.pool_changed(name)

    async def _look(self, provider: str, pool: Pool, before: list[str]) -> list[str]:
        try:
            return await PROVIDERS[provider].preflight(pool, self._shared.observer, self._shared.namespace)
        except ProviderError as error:
            return [f"{provider}: {error}"]
        except KubeError:
            return before  # That shows nothing either way.
