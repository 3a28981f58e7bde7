"""The steps of each node's repair, and the pools' ledgers."""

from collections.abc import Awaitable, Callable

from accelpool.act.ledger import Ledgers
from accelpool.act.providers.job import call_off, find_queued, job_name
from accelpool.act.steps import Steps
from accelpool.controller.queue import WorkQueue
from accelpool.controller.shared import Shared
from accelpool.facts.record import read_record
from accelpool.repair.decision import Write
from accelpool.repair.ledger import COMPONENT, Entry, read_ledger, stored_ledger
from accelpool.repair.machines import pools_with_machines

_BETWEEN_SETTLINGS = 0.2
_BETWEEN_COUNTS = 2


class RepairReconciler:
    def __init__(self, shared: Shared, keep_evidence: Callable[[str], Awaitable[None]]) -> None:
        self.steps = WorkQueue("step", self._step, 16, shared.changes.node_changed)
        self.ledgers = WorkQueue("ledger", self._settle, 2, shared.changes.pool_changed)
        self.machines = WorkQueue("machines", self._count, 1)
        self._shared, self._state, self._cluster = shared, shared.state, shared.state.cluster
        self._ledgers = Ledgers(shared.observer, shared.namespace)
        self._executor = Steps(shared.observer, shared.namespace, shared, self._ledgers, keep_evidence)
        shared.state.obstacles = self.steps.obstacles

    def _pools_with_ledger(self) -> set[str]:
        return {stored.pool for stored in self._cluster.config_maps if stored.component == COMPONENT}

    def pools_with_work(self) -> set[str]:
        ledgers = {pool: read_ledger(pool, self._cluster) for pool in self._pools_with_ledger()}
        return {pool for pool, ledger in ledgers.items() if not isinstance(ledger, str) and ledger.has_open_entry}

    def queue_work(self, pools: set[str], *, tidy: bool) -> None:
        for pool in sorted(pools):
            for name, decision in self._state.decisions.get(pool, {}).items():
                if decision.action:
                    # A cordon, or the end of a step, takes one write, and must not wait behind a line of reboots.
                    self.steps.add(name, urgent=isinstance(decision.action, Write))
        if self._cluster.installation.mode != "observe":
            self._queue_bookkeeping(pools, tidy=tidy)

    def _queue_bookkeeping(self, pools: set[str], *, tidy: bool) -> None:
        for pool in sorted(pools):
            if stored_ledger(pool, self._cluster):
                self.ledgers.add(pool)
            if self._state.decisions.get(pool):
                self.machines.add(pool)
        for pool in sorted(pools_with_machines(self._cluster)) if tidy else ():
            if pool in pools or pool not in self._cluster.pools:
                self.machines.add(pool)
        for pool in sorted(self._pools_with_ledger() - self._cluster.pools.keys()) if tidy else ():
            self.ledgers.add(pool)

    async def _step(self, name: str) -> float | None:
        self._shared.require_decided(name)
        snapshot = self._shared.snapshot(name)
        if not snapshot or not snapshot.decision.action:
            return None
        try:
            return await self._executor.carry_out(snapshot)
        finally:
            self._shared.changes.node_changed(name)

    async def _count(self, pool: str) -> float:
        self._shared.require_planned(pool)
        roster = self._state.rosters.get(pool)
        await self._ledgers.count_repairs(pool, [verdict.node for verdict in roster.notable.values()] if roster else ())
        return _BETWEEN_COUNTS

    async def _settle(self, pool: str) -> float:
        self._shared.require_planned(pool)
        await self._call_off_orphans(pool)
        for entry in await self._ledgers.settle(pool):
            node = self._cluster.nodes.get(entry.node)
            if entry.step.replaces_machine and (not node or node.uid != entry.uid):
                self._shared.recorder.recycled(pool, entry.node)
        return _BETWEEN_SETTLINGS

    def _is_orphan(self, entry: Entry) -> bool:
        """Whether no planner looks after the step any more: its node has lost its pool, or its record."""
        node = self._cluster.nodes.get(entry.node)
        if not entry.open or not node or node.uid != entry.uid:
            return False
        record = read_record(node)
        attempt = None if isinstance(record, str) else record.attempt(entry.step)
        return entry.node not in self._state.verdicts or not attempt or attempt.at != entry.attempt

    async def _call_off_orphans(self, pool: str) -> None:
        """A Job that has not begun would run on whatever the node has become. The ledger is enough to name it."""
        shared, ledger = self._shared, read_ledger(pool, self._cluster)
        if isinstance(ledger, str) or self._cluster.installation.limit:
            return
        for entry in filter(self._is_orphan, ledger.entries):
            name = job_name(entry.step, entry.uid, entry.attempt)
            if (job := await find_queued(shared.observer.client, shared.namespace, name)) and self._is_orphan(entry):
                await call_off(shared.observer.client, job)
                why = f"the {entry.step} had not begun, and the node has lost its pool or its record"
                shared.recorder.say(pool, entry.node, "StepCancelled", why)
