"""What must hold before anything is taken from a node. docs/reference/repairing.md states the same rules as promises.

These are the rules that facts can settle. The gate adds those that only the API server can: it tries each pod that
must come back, and each eviction, as a dry run.
"""

from typing import assert_never

from accelpool.api import names
from accelpool.api.reasons import Reason, State, Step
from accelpool.facts.cluster import Cluster
from accelpool.facts.node import KURED_REBOOTING, Node
from accelpool.facts.objects import DaemonSet
from accelpool.facts.pod import Pod
from accelpool.facts.record import read_record
from accelpool.health.finding import Shortfall
from accelpool.health.repairers import medik8s_is_at_work
from accelpool.health.verdict import Verdict
from accelpool.placement.plugins import changes_sharing, is_behind_template, needs_more_room
from accelpool.safety.removal import DeletePluginPod, DisruptMachine, EvictPods, Removal, WithdrawPlugin
from accelpool.safety.windows import why_closed
from accelpool.safety.workload import marked_busy, uses_accelerator, why_busy, workloads
from accelpool.vendors import only_reported, vendor_of

_TIME_TO_TELL_OWNERS = 5
_MAY_LOSE_DEVICES = "a new plugin could lose the devices that still work"


def hands_off(node: Node) -> str:
    """Who has asked that the node be left exactly as it is."""
    if node.flagged(names.DO_NOT_REPAIR):
        return f"{names.DO_NOT_REPAIR}=true"
    # kured's annotation alone only says that it wants a reboot, which may be weeks away. It begins with a cordon.
    if KURED_REBOOTING in node.annotations and node.unschedulable and not node.cordoned_by_us:
        return "kured is rebooting it"
    return "medik8s is repairing it" if medik8s_is_at_work(node) else only_reported(node)


def objection(removal: Removal, verdict: Verdict | None, cluster: Cluster, now: float) -> str:
    """Why this must not happen now, if it must not. `verdict` is None for a node that is in no pool."""
    if held := hands_off(removal.node):
        return held
    if cluster.installation.limit:
        return cluster.installation.limit
    match removal:
        case DeletePluginPod() | WithdrawPlugin():
            return _plugin_objection(removal, verdict, cluster, now)
        case EvictPods() | DisruptMachine():
            return _machine_objection(removal, verdict, cluster, now) if verdict else "it is in no pool"
        case _:
            assert_never(removal)


def needs_current_pods(removal: Removal, verdict: Verdict | None, now: float) -> bool:
    """Whether the answer depends on the node being idle, which only a consistent list of its pods can show."""
    if isinstance(removal, DeletePluginPod | WithdrawPlugin):
        return verdict is not None and bool(_why_idle(removal, verdict, now))
    return True


# The plugin.


def _is_undoing(removal: DeletePluginPod | WithdrawPlugin) -> bool:
    return removal.undoing if isinstance(removal, DeletePluginPod) else removal.fallback is None


def _plugin_objection(
    removal: DeletePluginPod | WithdrawPlugin, verdict: Verdict | None, cluster: Cluster, now: float
) -> str:
    if isinstance(removal, WithdrawPlugin) and not (removal.successor or removal.fallback):
        return ""  # The pool asks for the plugin to go for good.
    if not removal.node.ready:
        return "the node is not Ready"
    if missing := _no_successor(removal):
        return missing
    if not verdict:
        return ""
    ends_our_outage = _is_undoing(removal) and verdict.reason is Reason.OPTED_OUT
    if (verdict.state is State.IGNORED or verdict.in_other_hands) and not ends_our_outage:
        return f"the node is {verdict.reason}"
    has_withdrawn_damage = verdict.fatal and 0 < verdict.count.allocatable < verdict.count.capacity
    if has_withdrawn_damage and not (verdict.node.unschedulable or _is_undoing(removal)):
        return "a new plugin would offer the damaged device again, and the node is open to jobs"
    if (needed := _why_idle(removal, verdict, now)) and (busy := why_busy(verdict.node, cluster)):
        return f"{needed}, and {busy}"
    return ""


def must_come_back(removal: Removal, verdict: Verdict | None) -> list[DaemonSet]:
    """The DaemonSets that must be able to create a pod, or the node could be left with no plugin."""
    match removal:
        case DeletePluginPod():
            needed = [removal.successor]
        case WithdrawPlugin():
            needed = [removal.successor, removal.fallback]
        case EvictPods() | DisruptMachine():
            # A rebooted node keeps its plugin's pod, but a new machine needs a new one.
            plugin = verdict.plugin if verdict and removal.step.replaces_machine else None
            needed = [plugin.daemonset if plugin else None]
    return [daemonset for daemonset in needed if daemonset]


def pod_making_room(removal: Removal, successor: DaemonSet, verdict: Verdict | None) -> Pod | None:
    """The pod whose place on the node the successor's next pod would take, if any."""
    if isinstance(removal, DeletePluginPod):
        return removal.pod
    ours = verdict.supply.ours if verdict and isinstance(removal, WithdrawPlugin) else None
    return ours.pod if ours and successor.pool else None


def _no_successor(removal: DeletePluginPod | WithdrawPlugin) -> str:
    node = removal.node
    if isinstance(removal, DeletePluginPod) and not (removal.successor and removal.successor.scheduling.selects(node)):
        return f"no DaemonSet would create pod {removal.pod.key} again"
    for daemonset in must_come_back(removal, None):
        if daemonset.deleting:
            return f"DaemonSet {daemonset.key} is being deleted"
        if taints := daemonset.scheduling.untolerated(node):
            return f"DaemonSet {daemonset.key} does not tolerate the taint {taints[0]}"
    return ""


def _why_it_may_differ(removal: DeletePluginPod, verdict: Verdict) -> str:
    """For a plugin whose settings we cannot read. A node that is broken gets its restart unless they show a change."""
    pod = removal.pod
    if removal.successor and is_behind_template(pod, removal.successor):
        return f"DaemonSet {removal.successor.key} has been edited since it made the plugin's pod"
    if not verdict.reason.sound:
        return ""
    if not pod.revision:
        return "someone else's plugin may come back with other settings"
    has_own_config = vendor_of(verdict.pool).can_share and not pod.sharing
    return "the plugin reads a config of your own, which may have changed" if has_own_config else ""


def _network_served(removal: DeletePluginPod | WithdrawPlugin, verdict: Verdict) -> Shortfall | None:
    """If it is a network's plugin that is to be restarted, the resource that it offers."""
    short, uid = verdict.cause.shortfall, removal.pod.uid if isinstance(removal, DeletePluginPod) else None
    return short if short and any(plugin.pod.uid == uid for plugin in short.supply.serving) else None


def _why_idle(removal: DeletePluginPod | WithdrawPlugin, verdict: Verdict, now: float) -> str:
    """Why this change of plugin must wait for the node to be idle, if it must."""
    vendor, successors = vendor_of(verdict.pool), must_come_back(removal, verdict)
    if short := _network_served(removal, verdict):
        has_lasted = now >= verdict.since + verdict.pool.spec.health.grace
        return "" if has_lasted and not short.plugin_offers_any else _MAY_LOSE_DEVICES
    if isinstance(removal, WithdrawPlugin) and removal.to_dra:
        return "the DRA driver does not know which devices the plugin has handed out"
    if any(changes_sharing(plugin.pod, each, vendor) for plugin in verdict.supply.serving for each in successors):
        return "the next plugin shares or names the devices differently"
    ours = verdict.supply.ours
    if ours and any(needs_more_room(ours.pod, each) for each in successors if each.pool):
        return "the next plugin has new labels or needs more room, and so could preempt a job"
    if _is_undoing(removal):
        return ""
    if verdict.supply.rollback_needs_idle_node:
        return "if the next plugin failed, the last good one could not be put back beside a job"
    if isinstance(removal, DeletePluginPod) and (unknown := _why_it_may_differ(removal, verdict)):
        return unknown
    if verdict.reason.sound:
        return ""
    # A plugin that starts can lose the good devices over a bad one. A count of 0 may be only the kubelet restarting.
    # A DRA driver that prepares no claim has nothing to lose, and the pods that wait for it would never leave.
    prepares_nothing = verdict.reason is Reason.ALLOCATION_FAILING and verdict.count.resource == vendor.dra_driver
    if (verdict.count.allocatable and not prepares_nothing) or now < verdict.since + verdict.pool.spec.health.grace:
        return _MAY_LOSE_DEVICES
    return ""


# The workloads and the machine.


def jobs_may_go_at(verdict: Verdict, cluster: Cluster) -> float | None:
    """When the request that the node serves lets its jobs be evicted. The time runs from the cordon."""
    node, record = verdict.node, read_record(verdict.node)
    if not (asked := record.open_request) or not record.cordon:
        return None
    served = (each for each in cluster.repairs.of(node.name) if each.token == asked.key and each.asks_of(node))
    after = next((each.evict_after for each in served if each.step in (Step.REBOOT, Step.RECYCLE)), None)
    return None if after is None else max(record.cordon.at, asked.at) + max(after, _TIME_TO_TELL_OWNERS)


def evicts_jobs(verdict: Verdict, cluster: Cluster, now: float) -> bool:
    allowed_at = jobs_may_go_at(verdict, cluster)
    return now >= allowed_at if allowed_at is not None else verdict.pool.spec.remediation.drain.policy == "Evict"


def why_pod_holds(pod: Pod, verdict: Verdict, cluster: Cluster, now: float) -> str:
    """Why the pod is not ours to evict, if it is not."""
    if uses_accelerator(pod, cluster):
        if pod.node_bound:
            return "is an accelerator workload that cannot move to another node"
        if not evicts_jobs(verdict, cluster, now):
            return "is a running accelerator workload"
    if now < pod.protected_until:
        return f"is marked {pod.protection}"
    return "" if pod.owner_kind else "has no controller"


def holders(verdict: Verdict, pods: list[Pod], cluster: Cluster, now: float) -> list[str]:
    """All that holds the node. While anything does, nothing on it is evicted."""
    running = (pod for pod in pods if pod.deleted is None)
    found = [f"{pod.key} {why}" for pod in running if (why := why_pod_holds(pod, verdict, cluster, now))]
    return [mark, *found] if (mark := marked_busy(verdict.node)) else found


def _why_unwarranted(removal: EvictPods | DisruptMachine, verdict: Verdict, cluster: Cluster) -> str:
    """A step needs either a fault and the pool's leave, or a request that stands."""
    if removal.request:
        request = cluster.repairs.get(removal.request)
        if not request or request.step != removal.step or not request.asks_of(verdict.node):
            return f"{removal.request} no longer asks for it"
        left_alone = verdict.state is State.IGNORED or verdict.in_other_hands
        return f"the node is {verdict.reason}" if left_alone else ""
    if removal.step not in verdict.pool.spec.remediation.steps:
        return f"the pool does not allow a {removal.step}"
    if (record := read_record(verdict.node)).hold or not record.has_our_cordon:
        return "a person has taken the node out of service"
    # A node that is not Ready can be one that did not come back from our reboot.
    is_broken = verdict.state is State.DEGRADED or verdict.reason is Reason.NODE_NOT_READY
    return "" if is_broken else f"the node is {verdict.state}"


def _machine_objection(removal: EvictPods | DisruptMachine, verdict: Verdict, cluster: Cluster, now: float) -> str:
    node, spec = verdict.node, verdict.pool.spec
    if (
        why_not := verdict.pool.brake
        or _why_unwarranted(removal, verdict, cluster)
        or why_closed(spec.remediation.windows, now)
    ):
        return why_not
    if not node.unschedulable:
        return "the node is not cordoned"
    if (pods := workloads(node.name, cluster)) is None:
        return "its pods have not been read"
    if holding := holders(verdict, pods, cluster, now):
        return holding[0]
    if isinstance(removal, DisruptMachine):
        # Only a kubelet can finish a deletion.
        jobs = (pod for pod in pods if uses_accelerator(pod, cluster))
        running = (pod for pod in jobs if node.ready or pod.deleted is None)
        return next((f"pod {pod.key} still uses its accelerators" for pod in running), "")
    return ""
