"""The latest verdicts and plans. It does no I/O, and judging one node costs the same at any size."""

import logging
from collections import Counter
from collections.abc import Mapping, Set
from dataclasses import replace

from accelpool.act.marks import is_marked
from accelpool.act.providers import provider_traits
from accelpool.api import names
from accelpool.api.pool import Pool
from accelpool.api.reasons import Reason
from accelpool.facts.cluster import Cluster
from accelpool.facts.node import Node
from accelpool.facts.record import RepairRecord
from accelpool.health.census import enrol, take_outdated
from accelpool.health.networks import asked_for_in_vain
from accelpool.health.roster import Roster
from accelpool.health.verdict import Verdict, judge
from accelpool.health.waiting import has_cloud_notice
from accelpool.placement.installed import owed_labels
from accelpool.repair.context import NodeRepair, Obstacle, RepairContext
from accelpool.repair.decision import Decision
from accelpool.repair.guards import Guards
from accelpool.repair.plan import decide, plan_repair, plan_repairs
from accelpool.rollout.install import Install, plan_install

log = logging.getLogger(__name__)

# After a gap in our sight, kubelets may have a backlog too.
_CATCH_UP = 30


def _fails_its_jobs(verdict: Verdict) -> bool:
    return verdict.fatal or verdict.reason is Reason.DEVICES_UNHEALTHY or not verdict.node.ready


def _has_dropped_out(before: Verdict, after: Verdict | None) -> bool:
    """A drain or a scale-down waits for a node's jobs. The cloud does not, whatever notice it gives."""
    is_drained = before.node.unschedulable or before.reason is Reason.NODE_LEAVING
    was_expected = is_drained and not has_cloud_notice(before.node)
    return not (was_expected or _fails_its_jobs(before)) and (not after or _fails_its_jobs(after))


class ClusterState:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.verdicts: dict[str, Verdict] = {}
        self.rosters: dict[str, Roster] = {}
        self.installs: dict[str, Install] = {}
        self.decisions: dict[str, dict[str, Decision]] = {}
        """By pool, then by node."""
        self.strays: set[str] = set()
        """Nodes in no pool that carry a mark of ours."""
        self.labelled: Counter[str] = Counter()
        """All nodes, by their plugin label."""
        self.obstacles: Mapping[str, Obstacle] = {}
        """Why the last try at each node's step came to nothing."""
        self.resumed = 0.0
        """When this process last began to decide."""
        self._guards: dict[str, Guards] = {}
        """By pool, as its last plan left them."""
        self._labels: dict[str, str] = {}
        self._edits: dict[str, tuple[Pool, float]] = {}
        self._moved: dict[str, dict[str, float]] = {}
        """By pool: when each node was last in a rollout."""
        self._owed: Mapping[str, str] = {}
        self._demand: list[str] = []
        self._broken: set[str] = set()

    def take_pools(self, now: float) -> None:
        """Must be followed by judging every node."""
        pools, self._owed = self.cluster.pools, owed_labels(self.cluster)
        for name in self.rosters.keys() - pools.keys():
            for verdict in self.rosters.pop(name):
                del self.verdicts[verdict.node.name]
            for table in (self.installs, self.decisions, self._guards, self._edits, self._moved):
                table.pop(name, None)
        for name, pool in pools.items():
            self.rosters.setdefault(name, Roster())
            known, edited = self._edits.get(name, (pool, 0))
            self._edits[name] = pool, edited if (known.uid, known.generation) == (pool.uid, pool.generation) else now

    def known_nodes(self) -> set[str]:
        return self.verdicts.keys() | self.strays | self._labels.keys() | {node.name for node in self.cluster.nodes}

    def enrol(self, nodes: set[str], now: float) -> set[str]:
        """Tells the census of these nodes. Returns the nodes that must be judged again because their peers changed."""
        for name in nodes:
            try:
                enrol(name, self.cluster, now)
            except Exception:
                self._complain(f"node {name} cannot be compared with its peers")
        return take_outdated(self.cluster)

    def demand_has_changed(self) -> bool:
        """Whether pods have begun or ceased to wait for a network resource that no node offers."""
        before, self._demand = self._demand, asked_for_in_vain(self.cluster)
        return before != self._demand

    def judge(self, name: str, now: float) -> set[str]:
        """Returns the pools that the node was in, or is in."""
        node, before = self.cluster.nodes.get(name), self.verdicts.pop(name, None)
        if before:
            self.rosters[before.pool.name].drop(name)
        self.strays.discard(name)
        self._count_label(name, node.labels.get(names.PLUGIN_LABEL) if node else None)
        verdict = self._verdict(node, now) if node else None
        if before and _has_dropped_out(before, verdict):
            self.cluster.failures.drop_outs.append(now)
        if verdict:
            self.verdicts[name] = verdict
            self.rosters[verdict.pool.name].put(verdict)
        return {pool for each in (before, verdict) if each for pool in (each.pool.name, *each.outbid)}

    def _count_label(self, name: str, label: str | None) -> None:
        if old := self._labels.pop(name, None):
            self.labelled[old] -= 1
            if not self.labelled[old]:
                del self.labelled[old]
        if label:
            self._labels[name] = label
            self.labelled[label] += 1

    def _verdict(self, node: Node, now: float) -> Verdict | None:
        """A node that cannot be judged, or whose pool cannot be read, is neither repaired nor released."""
        marks = (node.labels.get(key, "") for key in (names.POOL_LABEL, names.PLUGIN_LABEL))
        if self.cluster.unreadable and any((names.KIND, pool) in self.cluster.unreadable for pool in marks):
            return None
        try:
            verdict = judge(node, self.cluster, now)
        except Exception:
            self._complain(f"node {node.name} cannot be judged")
            return None
        if not verdict and (is_marked(node) or node.name in self._owed):
            self.strays.add(node.name)
        return verdict

    def _complain(self, what: str) -> None:
        if what not in self._broken:
            self._broken.add(what)
            log.exception("%s, and is left as it is", what)

    def catching_up(self, pool: Pool) -> float:
        return self.resumed + min(pool.spec.health.grace, _CATCH_UP)

    def _context(self, pool: Pool) -> RepairContext:
        quiet_until = max(self.catching_up(pool), self._edits[pool.name][1] + pool.spec.health.grace)
        return RepairContext(provider_traits(), self.installs[pool.name], quiet_until, self.obstacles)

    def plan(self, name: str, now: float, judged: Set[str]) -> set[str]:
        """Returns the nodes for which something new may be due, besides those `judged` since the last plan."""
        if not (pool := self.cluster.pools.get(name)):
            return set()
        roster, before = self.rosters[name], self.decisions.pop(name, {})
        try:
            install = self.installs[name] = self._settling(plan_install(pool, roster, self.cluster, now), pool, now)
            guards = self._guards[name] = Guards(pool, roster, self.cluster, now)
            unchanged = {node: decision for node, decision in before.items() if node not in judged}
            decisions = self.decisions[name] = plan_repairs(guards, self.cluster, self._context(pool), now, unchanged)
        except Exception:
            self._complain(f"pool {name} cannot be planned")
            return set()
        return {node for node, decision in decisions.items() if decision != before.get(node)}.union(install.removals)

    def _settling(self, install: Install, pool: Pool, now: float) -> Install:
        """A node that a rollout has just let go of has a grace in which to come back, before repair may have it."""
        earlier = self._moved.get(pool.name, {})
        moved = {node: at for node, at in earlier.items() if now < at + pool.spec.health.grace}
        self._moved[pool.name] = moved = moved | dict.fromkeys(install.swapping, now)
        return replace(install, swapping=frozenset(moved))

    def decision(self, verdict: Verdict) -> Decision | None:
        return self.decisions.get(verdict.pool.name, {}).get(verdict.node.name)

    def stopped_rolls(self, pool: str) -> dict[str, str]:
        """The ID of each rolling repair that has failed, with that node. The pool must have been planned."""
        return self._guards[pool].stopped

    def forecast(self, verdict: Verdict, now: float) -> Decision | None:
        """What the next plan is likely to say of a node. It goes by the last plan's limits, so it has no action."""
        pool = verdict.pool
        if verdict.node.name not in self.rosters[pool.name].notable:
            return None
        decision = plan_repair(verdict, self._guards[pool.name], self.cluster, self._context(pool), now)
        return replace(decision, action=None)

    def decide_as_if(self, verdict: Verdict, record: RepairRecord, now: float) -> Decision | None:
        """What would be decided now for a node that had this record."""
        pool = verdict.pool
        if pool.name not in self.decisions:
            return None
        guards = Guards(pool, self.rosters[pool.name], self.cluster, now)
        return decide(NodeRepair(verdict, record, guards, self._context(pool), self.cluster, now))
