"""A pool's status. It is written after the plugin's objects, so that whoever waits for Ready finds them there."""

from accelpool.api import names
from accelpool.api.pool import Pool
from accelpool.api.reasons import PoolCondition, PoolReason
from accelpool.api.text import listed
from accelpool.controller.queue import WorkQueue
from accelpool.controller.reconcilers.history import HistoryReconciler
from accelpool.controller.reconcilers.node import NodeReconciler
from accelpool.controller.reconcilers.plugin import PluginReconciler
from accelpool.controller.reconcilers.preflight import PreflightReconciler
from accelpool.controller.reconcilers.repair import RepairReconciler
from accelpool.controller.shared import Shared
from accelpool.controller.status import invalid_status, pool_status
from accelpool.facts.base import Body, part
from accelpool.facts.telemetry import FIGURES
from accelpool.kube.client import JSON_PATCH
from accelpool.safety.windows import flaws
from accelpool.vendors import exporters

_BETWEEN_STATUS_WRITES = 0.3
_INSPECTIONS_AFTER_START = 20


class PoolReconciler:
    def __init__(
        self,
        shared: Shared,
        node: NodeReconciler,
        plugin: PluginReconciler,
        repair: RepairReconciler,
        history: HistoryReconciler,
        preflight: PreflightReconciler,
    ) -> None:
        self.queue = WorkQueue("pool", self._reconcile, 4)
        self.postponed: set[str] = set()
        """Pools whose status is yet to be written, though nothing more may change to prompt that."""
        self._shared, self._state = shared, shared.state
        self._node, self._plugin, self._repair = node, plugin, repair
        self._history, self._preflight = history, preflight

    async def _reconcile(self, name: str) -> float | None:
        shared, state, cluster = self._shared, self._state, self._state.cluster
        shared.require_planned(name)
        self.postponed.discard(name)
        if why := cluster.unreadable.get((names.KIND, name)):
            return await self._write_status(name, invalid_status(shared.observer.pools.bodies[name], why, shared.now()))
        if name not in state.decisions or not (pool := cluster.pools.get(name)):
            return None
        wrote = await self._plugin.converge(pool)
        if wrote or name not in state.decisions or cluster.pools.get(name) != pool or self._too_early(name):
            self.postponed.add(name)
            return None
        members = state.rosters[name].members
        refused = {node: obstacle for node, obstacle in self._node.queue.obstacles.items() if node in members}
        if obstacle := self._repair.ledgers.obstacles.get(name):
            refused[names.ledger_name(name)] = obstacle
        install, decisions, trouble = state.installs[name], state.decisions[name], self._plugin.trouble(name)
        status = pool_status(
            cluster.pools[name],
            state.rosters,
            cluster,
            install,
            trouble,
            decisions,
            shared.now(),
            refused,
            self._unprepared(pool),
        )
        return await self._write_status(name, status)

    def _unprepared(self, pool: Pool) -> list[tuple[PoolReason, str]]:
        withheld = f"As {self._state.cluster.installation.limit}, this is left out: {listed(pool.withheld, 10)}"
        found = [(PoolReason.RIGHTS_WITHHELD, withheld)] if pool.withheld else []
        found += [(PoolReason.INVALID_WINDOW, flaw) for flaw in flaws(pool.spec.remediation.windows)]
        found += [(PoolReason.INVALID_RULE, flaw) for flaw in exporters.flaws(pool.spec.health)]
        found += [(PoolReason.PROVIDER_NOT_READY, problem) for problem in self._preflight.problems(pool.name)]
        if trouble := self._state.cluster.gaps.get(names.REPAIR_PLURAL) or self._history.trouble(pool.name):
            why = f"{names.REPAIR_KIND}s are not kept ({trouble}). Repair goes on, with the same facts in the log"
            found.append((PoolReason.RECORDS_NOT_WRITTEN, why))
        if unread := self._state.cluster.gaps.get(FIGURES):
            found.append((PoolReason.FIGURES_NOT_READ, f"No exporter's figures are read: {unread}"))
        return found

    def _too_early(self, name: str) -> bool:
        """Just after a start, a status from before the inspections would only have to be taken back."""
        shared = self._shared
        starting = shared.now() < self._state.resumed + _INSPECTIONS_AFTER_START
        awaited = (shared.inspector.awaited_for(node) is not None for node in self._state.rosters[name].notable)
        return self._plugin.is_retrying(name) or (starting and any(awaited))

    async def _write_status(self, name: str, status: Body) -> float | None:
        observer, recorder = self._shared.observer, self._shared.recorder
        body = observer.pools.bodies[name]
        if status == (before := part(body, "status")):
            return None
        patch = [
            {"op": "test", "path": "/metadata/uid", "value": body["metadata"]["uid"]},
            {"op": "add", "path": "/status", "value": status},
        ]
        observer.pools.offer(await observer.client.patch(observer.pools.path(name, "status"), patch, JSON_PATCH))
        earlier = {condition.get("type"): condition for condition in part(before, "conditions")}
        for condition in status["conditions"]:
            kind, holds, was = condition["type"], condition["status"] == "True", earlier.get(condition["type"], {})
            if kind == PoolCondition.READY and was.get("status") != condition["status"]:
                recorder.about_pool(name, "Ready" if holds else "NotReady", condition["message"], not holds)
            elif kind == PoolCondition.PLUGIN_READY and was.get("reason") != condition["reason"]:
                recorder.about_pool(name, condition["reason"], condition["message"], not holds)
        return _BETWEEN_STATUS_WRITES
