"""Whether the machines that were recycled have been replaced by ones that work."""

from collections.abc import Iterable

from accelpool.api.reasons import Reason, State
from accelpool.facts.cluster import Cluster
from accelpool.facts.node import Node
from accelpool.health.verdict import Verdict
from accelpool.vendors.exporters import PORTS


def has_ports(node: Node, cluster: Cluster) -> bool | None:
    """Whether it shows any InfiniBand or RoCE port. None unless its node_exporter answers.

    A machine may be built with none, so that alone is no fault. But a new kernel or image can lack their driver.
    """
    ports = cluster.current_measurement(node, PORTS.name)
    return bool(ports.levels) if ports else None


def is_on_trial(verdict: Verdict, now: float) -> bool:
    """Whether it is too soon to call the node sound. It is Healthy by its count long before its figures are judged."""
    health = verdict.pool.spec.health
    is_young = now < verdict.node.created + health.startup_grace + health.grace
    return is_young or verdict.awaits_figures or verdict.inquiry is not None


def newest_healthy(verdicts: Iterable[Verdict], group: str) -> float:
    """When the last Healthy member of a node group joined, or 0."""
    members = [each for each in verdicts if each.node.node_group == group and not each.count.short]
    most = max((each.count.capacity for each in members), default=0)

    def works(verdict: Verdict) -> bool:
        """Where no count is known, it must have the most in its group, or a whole fraction of that."""
        if verdict.state is State.UNKNOWN:
            return most % max(verdict.count.capacity, 1) == 0
        is_whole_in_other_hands = verdict.reason.in_other_hands and verdict.count.finding is Reason.ALL_ADVERTISED
        return verdict.state is State.HEALTHY or verdict.cause.shared or is_whole_in_other_hands

    return max((each.node.created for each in members if works(each)), default=0)
