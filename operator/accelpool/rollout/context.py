"""What a rollout is planned from. A node is called dark when it advertises no device at all."""

from dataclasses import dataclass

from accelpool.api import names
from accelpool.api.pool import Pool
from accelpool.api.reasons import State
from accelpool.facts.cluster import Cluster
from accelpool.facts.objects import DaemonSet
from accelpool.health.roster import Roster
from accelpool.health.verdict import Verdict
from accelpool.placement.installed import RolloutRecord, revision
from accelpool.safety.removal import Removal
from accelpool.safety.rules import objection


def is_current(label: str, running: str, pool: Pool, target: str, cluster: Cluster) -> bool:
    """Whether a node with this plugin label, whose pod has the revision `running`, needs no new pod.

    A deleted pool's plugin that is the same as ours stays, so that renaming a pool restarts nothing.
    """
    if label == pool.name:
        return running in ("", target)
    return label not in cluster.pools and running == target


def pod_uid(verdict: Verdict) -> str:
    return verdict.supply.ours.pod.uid if verdict.supply.ours else ""


def pod_revision(verdict: Verdict) -> str:
    return verdict.supply.ours.pod.revision if verdict.supply.ours else ""


@dataclass(frozen=True)
class RolloutContext:
    pool: Pool
    daemonset: DaemonSet
    record: RolloutRecord
    """As the API server has stored it. What is only planned may yet be refused."""
    roster: Roster
    cluster: Cluster
    now: float

    @property
    def grace(self) -> float:
        return self.pool.spec.health.grace

    @property
    def deadline(self) -> float:
        return self.pool.spec.remediation.deadlines.restart_plugin

    def has_left(self, name: str) -> bool:
        """Whether the node is no longer the pool's, and still has its plugin."""
        node = self.cluster.nodes.get(name)
        has_plugin = node is not None and node.labels.get(names.PLUGIN_LABEL) == self.pool.name
        return has_plugin and name not in self.roster.members

    def member(self, name: str, uid: str) -> Verdict | None:
        verdict = self.roster.members.get(name)
        return verdict if verdict and verdict.node.uid == uid else None

    def is_dark_with_unproven_settings(self, verdict: Verdict) -> bool:
        is_this_pools = verdict.node.labels.get(names.PLUGIN_LABEL) == self.pool.name
        is_unproven = pod_revision(verdict) not in ("", revision(self.record.good))
        return is_this_pools and is_unproven and not verdict.count.allocatable

    def is_dark_from_a_trial(self, verdict: Verdict) -> bool:
        """Whether a node on trial runs unproven settings, and advertises nothing with them."""
        is_unproven = verdict.node.name in self.record.canaries and pod_revision(verdict) != revision(self.record.good)
        return is_unproven and not verdict.count.allocatable

    def allows(self, removal: Removal, verdict: Verdict) -> bool:
        return not objection(removal, verdict, self.cluster, self.now)

    def template_is(self, revision: str) -> bool:
        """Whether the DaemonSet controller would make its next pod from these settings."""
        return self.daemonset.revision == revision and self.daemonset.seen_by_controller

    def next_batch(self, candidates: list[Verdict], passed: int) -> list[Verdict]:
        """One node at first. Batches then double, up to a tenth of the pool. The plainly Healthy go first."""
        size = min(passed + 1, max(1, len(self.roster) // 10))

        def order(verdict: Verdict) -> tuple[bool, bool, str]:
            return verdict.state is not State.HEALTHY, verdict.node.name in self.roster.notable, verdict.node.name

        return sorted(candidates, key=order)[:size]
