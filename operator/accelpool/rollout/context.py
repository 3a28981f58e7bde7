"""What both kinds of rollout are planned from: new settings (canaries.py), and giving way (handover.py)."""

from dataclasses import dataclass

from accelpool.api import names
from accelpool.api.pool import Pool
from accelpool.api.reasons import State
from accelpool.facts.cluster import Cluster
from accelpool.facts.objects import DaemonSet
from accelpool.health.detectors.absent import refusal
from accelpool.health.roster import Roster
from accelpool.health.verdict import Verdict
from accelpool.placement.installed import RolloutRecord
from accelpool.safety.removal import Removal
from accelpool.safety.rules import objection


def is_current(label: str, running: str, pool: Pool, target: str, cluster: Cluster) -> bool:
    """Whether a node with this plugin label, whose pod has the revision `running`, needs no new pod.

    A deleted pool's plugin that is the same as ours stays, so that renaming a pool restarts nothing.
    """
    if label == pool.name:
        return running in ("", target)
    return label not in cluster.pools and running == target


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

    def member(self, name: str, uid: str) -> Verdict | None:
        verdict = self.roster.members.get(name)
        return verdict if verdict and verdict.node.uid == uid else None

    def allows(self, removal: Removal, verdict: Verdict) -> bool:
        return not objection(removal, verdict, self.cluster, self.now)

    def template_is(self, revision: str) -> bool:
        """Whether the DaemonSet controller would make its next pod from these settings."""
        return self.daemonset.revision == revision and self.daemonset.seen_by_controller

    def has_node_between_pods(self) -> bool:
        """Whether a node that may run jobs has lost its plugin's pod, and the next is yet to be made.

        The old pod was taken on the strength of the present template. One that changed now would reach the node with
        no trial, and whether it is idle or not.
        """
        return self.roster.revisions[self.pool.name, ""] > 0 and any(map(self._is_between_pods, self.roster))

    def _is_between_pods(self, verdict: Verdict) -> bool:
        node = verdict.node
        if verdict.supply.serving or node.labels.get(names.PLUGIN_LABEL) != self.pool.name or verdict.never_advertised:
            return False
        if not node.ready or self.daemonset.scheduling.untolerated(node) or refusal(self.daemonset, self.cluster):
            return False  # No pod is on its way, and the change may be what mends that.
        # A count stands for some seconds after its plugin has gone.
        return verdict.count.allocatable > 0 or self.now < verdict.since + self.deadline

    def next_batch(self, candidates: list[Verdict], passed: int) -> list[Verdict]:
        """One node at first. Batches then double, up to a tenth of the pool. The plainly Healthy go first."""
        size = min(passed + 1, max(1, len(self.roster) // 10))

        def order(verdict: Verdict) -> tuple[bool, bool, str]:
            return verdict.state is not State.HEALTHY, verdict.node.name in self.roster.notable, verdict.node.name

        return sorted(candidates, key=order)[:size]
