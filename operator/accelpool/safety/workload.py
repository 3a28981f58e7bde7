"""Whether a node's accelerators are in use."""

import re

from accelpool.api import names
from accelpool.facts.cluster import Cluster
from accelpool.facts.node import DO_NOT_DISRUPT, Node
from accelpool.facts.pod import Pod

# Sharing schedulers and forks of the plugins hand out accelerators under any name they like. So every extended
# resource counts as one, but for these, which are known to be network interfaces and plain device files.
_NOT_ACCELERATORS = re.compile(
    r"(vpc\.amazonaws\.com|rdma|networking\.gke\.io(\.networks)?|[\w.-]*network\.kubevirt\.io|sgx\.intel\.com)/"
    r"|(kubernetes\.io/(batch|mid)-|devices\.kubevirt\.io/(kvm|tun|vhost-))"
    r"|.*/(.*sriov.*|.*rdma.*|hostdev|fuse|tun|kvm)$"
)


def _is_accelerator(resource: str, cluster: Cluster) -> bool:
    pools = cluster.pools.values()
    return not _NOT_ACCELERATORS.match(resource) or any(pool.spec.resource == resource for pool in pools)


def uses_accelerator(pod: Pod, cluster: Cluster) -> bool:
    """Whatever any pool counts is an accelerator, even if its name says otherwise."""
    requests_one = any(_is_accelerator(resource, cluster) for resource in pod.requests)
    return pod.has_claim or pod.takes_devices_by_environment or requests_one


def workloads(node: str, cluster: Cluster) -> list[Pod] | None:
    """The unfinished pods on a node, less DaemonSet and mirror pods that use no accelerator. None until read."""
    if not cluster.knows_pods_on(node):
        return None
    unfinished = (pod for pod in cluster.pods_on(node) if not pod.finished)
    pods = (pod for pod in unfinished if (not pod.node_bound or uses_accelerator(pod, cluster)))
    return sorted(pods, key=lambda pod: pod.key)


def marked_busy(node: Node) -> str:
    """The mark by which someone holds the node for work that we cannot see."""
    return next((f"the node is marked {key}=true" for key in (names.BUSY, DO_NOT_DISRUPT) if node.flagged(key)), "")


def why_busy(node: Node, cluster: Cluster) -> str:
    """Empty only for a node that is known to be idle."""
    if mark := marked_busy(node):
        return mark
    if (pods := workloads(node.name, cluster)) is None:
        return "its pods have not been read"
    jobs = (pod for pod in pods if uses_accelerator(pod, cluster))
    return next((f"pod {pod.key} uses its accelerators" for pod in jobs), "")


def why_known_busy(node: Node, cluster: Cluster) -> str:
    """Empty also while its pods have not been read, so it must never be what allows a step."""
    return why_busy(node, cluster) if cluster.knows_pods_on(node.name) else ""
