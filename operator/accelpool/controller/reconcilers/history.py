"""Keeping the AcceleratorRepairs in step with the repairs. No step waits for one that cannot be written."""

import asyncio
import logging
from collections import defaultdict
from contextlib import suppress

from accelpool.act.history import Records
from accelpool.act.providers import provider_traits
from accelpool.api import names
from accelpool.api.repair import HOLD, RepairPhase, RepairStatus
from accelpool.api.text import counted
from accelpool.controller.queue import WorkQueue
from accelpool.controller.shared import Shared
from accelpool.facts.record import read_record, why_unreadable
from accelpool.facts.repair import Repair
from accelpool.kube.errors import FencedError, KubeError
from accelpool.repair import history
from accelpool.repair.decision import Decision
from accelpool.repair.history import NodeHistory, own_name
from accelpool.repair.losses import accounted
from accelpool.repair.notices import notices

log = logging.getLogger(__name__)

_BETWEEN_WRITES = 0.5
_PATIENCE_BEFORE_A_STEP = 5
_PATIENCE_WITH_INSPECTION = 30
_FIRST_CLEARING, _BETWEEN_CLEARINGS = 60, 3600


class HistoryReconciler:
    def __init__(self, shared: Shared, retention: float) -> None:
        self.queue = WorkQueue("history", self._reconcile, 4, self._trouble_changed)
        self.clearing = WorkQueue("retention", self._clear, 1)
        self._shared, self._state, self._cluster = shared, shared.state, shared.state.cluster
        self._records, self._retention = Records(shared.observer), retention
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._seen: dict[str, object] = {}
        """By node: what its records were last brought in line with."""
        self._closed: dict[str, str] = {}
        """By node: the name of a record that is closed, though the node's repair goes on."""
        self._next_clearing = 0.0
        """When to look for old records again. Resting in the queue for that long would show as a backlog."""

    def trouble(self, pool: str) -> str:
        members = self._state.rosters[pool].members
        return next((each.message for node, each in sorted(self.queue.obstacles.items()) if node in members), "")

    def _trouble_changed(self, node: str) -> None:
        if verdict := self._shared.verdict(node):
            self._shared.changes.pool_changed(verdict.pool.name)

    def queue_work(self, nodes: set[str], *, tidy: bool) -> None:
        for name in sorted(nodes.union(repair.spec.node for repair in self._cluster.repairs) if tidy else nodes):
            if self._awaits_inspection(name):
                continue
            view = self._view(name)
            if view:
                self._tell_pods(view)
            if not (self._cluster.repairs.of(name) or (view and own_name(view.verdict.node, view.record))):
                for table in (self._seen, self._closed, self._locks):
                    table.pop(name, None)
            elif self._inputs(name) != self._seen.get(name):
                self._seen.pop(name, None)  # It would hold an old copy of the Node for as long as the queue takes.
                self.queue.add(name)
        if tidy and self._is_time_to_clear():
            self.clearing.add("")

    def _is_time_to_clear(self) -> bool:
        first = self._state.resumed + min(_FIRST_CLEARING, self._retention / 10)
        return self._shared.now() > max(first, self._next_clearing) and not self.clearing.running

    def _awaits_inspection(self, name: str) -> bool:
        """Evidence stays in a record, so none is taken from a verdict that was reached without the plugin's log."""
        waited = self._shared.inspector.awaited_for(name)
        return waited is not None and waited < _PATIENCE_WITH_INSPECTION

    def _tell_pods(self, view: NodeHistory) -> None:
        roster = self._state.rosters[view.verdict.pool.name]
        for pod, reason, news, fate in notices(view.verdict, roster, self._cluster, provider_traits(), view.now):
            self._shared.recorder.events.about_pod(pod, reason, news, fate)

    def _view(self, name: str) -> NodeHistory | None:
        verdict = self._shared.verdict(name)
        if not verdict or verdict.pool.name not in self._state.decisions:
            return None
        if why_unreadable(verdict.node):
            return None
        decision = self._state.decision(verdict) or Decision()
        stopped = self._state.stopped_rolls(verdict.pool.name)
        return NodeHistory(verdict, read_record(verdict.node), decision, stopped, self._cluster, self._shared.now())

    def _inputs(self, name: str) -> object:
        node, view, cluster = self._cluster.nodes.get(name), self._view(name), self._cluster
        said = view and (
            view.verdict.cause,
            view.verdict.pool.generation,
            view.verdict.pool.pause,
            view.decision.note,
            view.decision.doing,
            view.decision.quiet_until,
            view.stopped_rolls,
        )
        versions = [repair.version for repair in cluster.repairs.of(name)]
        seen = cluster.inspections.get(name), cluster.test_pods.of(name), cluster.measurements.get(name)
        return node, said, seen, versions

    async def _reconcile(self, name: str) -> float:
        self._shared.require_decided(name)
        inputs = self._inputs(name)
        await self._write_all(name)
        self._seen[name] = inputs
        return _BETWEEN_WRITES

    async def write_before_step(self, name: str) -> None:
        """The machine's identity and the evidence may not outlast the step, so they go in the log too."""
        await self._shared.decided(name)
        if view := self._view(name):
            self._shared.recorder.before_step(view.verdict, self._cluster)
        with suppress(TimeoutError):
            async with asyncio.timeout(_PATIENCE_BEFORE_A_STEP):
                try:
                    await self._write_all(name)
                except FencedError:
                    raise
                except KubeError:
                    self.queue.add(name)

    async def _write_all(self, name: str) -> None:
        async with self._locks[name]:
            view = self._view(name)
            wanted = own_name(view.verdict.node, view.record) if view else ""
            is_missing = wanted and not self._cluster.repairs.get(wanted) and self._closed.get(name) != wanted
            if view and is_missing and not await self._records.open(wanted, view.verdict.node):
                self._closed[name] = wanted
            for known in sorted(self._cluster.repairs.of(name), key=lambda repair: repair.name):
                if repair := self._cluster.repairs.get(known.key):
                    await self._write(repair)

    def _next_status(self, repair: Repair) -> RepairStatus:
        node, view, now = self._cluster.nodes.get(repair.spec.node), self._view(repair.spec.node), self._shared.now()
        if not node or node.uid != repair.spec.node_uid:
            return history.after_node_went(repair.status, now, has_namesake=node is not None)
        if view:
            status = view.of_request(repair) if repair.step else view.of_own(repair.name, repair.status)
            return accounted(status.but(node_phase=view.record.phase), repair, view.verdict, self._cluster, now)
        if repair.step == HOLD and repair.is_withdrawn:
            return history.closed(repair.status, RepairPhase.SUCCEEDED, "The hold has ended", now)
        if names.POOL_LABEL in node.labels or self._shared.verdict(node.name):
            return repair.status.but(message=f"It waits: accelpool explain {node.name[:253]} says for what.")
        return history.outside_pools(repair, now)

    async def _write(self, repair: Repair) -> None:
        name, now = repair.spec.node, self._shared.now()
        if not repair.status.phase.ended:
            await self._shared.decided(name)
            if self._next_status(repair).phase.ended and not repair.status.started_at:
                # A request can be newer than what the watch has shown of its node.
                await self._shared.observer.nodes.read_again(name)
                await self._shared.decided(name)
            if (status := self._next_status(repair)) == repair.status:
                return
            await self._records.write(repair, status.but(lost_device_seconds=round(status.lost(now).total)))
            if not status.phase.ended:
                return
            self._shared.recorder.repair_ended(repair, status, now)
        if written := self._cluster.repairs.get(repair.key):
            await self._records.archive(written, now)

    async def _clear(self, _: str) -> None:
        if "acceleratorrepairs" not in self._cluster.gaps and (
            removed := await self._records.remove_old(self._shared.now() - self._retention)
        ):
            log.info("deleted %s", counted(removed, f"old {names.REPAIR_KIND}"))
        self._next_clearing = self._shared.now() + min(_BETWEEN_CLEARINGS, max(self._retention / 10, 1))
