"""Why a pod has no node."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from difflib import get_close_matches

from accelpool.api.reasons import State
from accelpool.api.text import counted, listed, quote
from accelpool.facts.cluster import Cluster
from accelpool.facts.pod import Pod
from accelpool.facts.scheduling import Scheduling
from accelpool.health.verdict import Verdict
from accelpool.jobs.job import Answer, Group, Job, Move, Subject
from accelpool.jobs.obstacles import Kind, Obstacle, obstacle
from accelpool.safety.workload import uses_accelerator
from accelpool.vendors import is_accelerator

LONG = 15 * 60
Found = dict[str, Obstacle]
"""By node."""
Conclusion = tuple[str, Move, str]
"""Why it waits, whose move it is, and the fix."""


@dataclass(frozen=True)
class _Case:
    pod: Pod
    job: Job
    found: Found
    """The nodes that have the obstacle which is the answer."""

    @property
    def nodes(self) -> str:
        return f"{counted(len(self.found), 'node')} ({listed(sorted(self.found), 3)})"

    @property
    def first(self) -> Obstacle:
        return self.found[min(self.found)]

    @property
    def most(self) -> int:
        return max(each.free for each in self.found.values())

    @property
    def wanted(self) -> str:
        return f"{self.pod.requests[self.first.resource]} {self.first.resource}"


def _scheduler(case: _Case) -> Conclusion:
    unread = "" if case.job.holders is not None else ", if other pods leave it room"
    why = f"{case.nodes} could give it its devices{unread}. The scheduler says {quote(case.pod.message, 600)}"
    return why, Move.OWNER, "Check its CPU, memory, volumes and affinity"


def _fault(case: _Case) -> Conclusion:
    why = f"{case.nodes} would take it, but for a fault: {case.first.detail}"
    return why, Move.PLATFORM, f"accelpool explain {min(case.found)} says what its repair waits for"


def _closed(case: _Case) -> Conclusion:
    fix = "accelpool status says what each waits for, and who must act"
    return f"the nodes that suit it are closed: {case.nodes}", Move.PLATFORM, fix


def _network(case: _Case) -> Conclusion:
    why = f"it asks for {case.wanted}, and the nodes with its devices have at most {case.most}"
    return why, Move.PLATFORM, "Install that resource's plugin, or launch nodes that have it. accelpool check says more"


def _held(case: _Case) -> Conclusion:
    pod, resource = case.pod, case.first.resource
    free = [each.free for each in case.found.values() if each.resource == resource]
    own = {each.uid for each in case.job.pods if each.owner_uid == pod.owner_uid}
    holders = [holder for each in case.found.values() for holder in each.holders if holder.uid not in own]
    if not holders and not any(free):
        own_pods = ", or are full of the job's own pods" if any(each.holders for each in case.found.values()) else ""
        why = f"the nodes that suit it are closed{own_pods}: {case.nodes}"
        fix = "Wait for them, or add nodes. accelpool status says why a node is closed, and who must act"
        return f"{why}. {min(case.found)} has {case.first.detail}", Move.PLATFORM, fix
    deployment = next((name for name in pod.owners.names if name.startswith("Deployment/")), None)
    old = [
        each.name
        for each in holders
        if each.namespace == pod.namespace and deployment in each.owners.names and each.owner_uid != pod.owner_uid
    ]
    if old:
        why = f"its own older pods hold the devices ({listed(old, 3)}), and the rolling update waits to remove them"
        return why, Move.OWNER, "Set the Deployment's strategy to Recreate, or its maxSurge to 0"
    closed = sorted(name for name, each in case.found.items() if each.is_closed_too)
    not_counted = f". That leaves out what is closed to new jobs: {listed(closed, 3)}" if closed else ""
    if sum(free) >= pod.requests[resource]:
        why = f"it asks for {case.wanted} on one node. {sum(free)} are free, but at most {max(free)} on any one"
        fix = "Pack the small pods onto fewer nodes. Meanwhile, the job could use smaller pods"
        return why + not_counted, Move.PLATFORM, fix
    users = listed([each.key for each in holders], 3)
    why = f"it asks for {case.wanted}, and {sum(free)} are free. The rest are held by {users}{not_counted}"
    is_own = all(each.namespace == pod.namespace for each in holders)
    if is_own:
        return why, Move.OWNER, "Wait for one of those to end, or stop one"
    return why, Move.PLATFORM, "Wait for one of those to end, stop one, or add nodes"


def _claim(case: _Case) -> Conclusion:
    why = f"its claim {listed(case.pod.claims)} is not allocated. The scheduler says {quote(case.pod.message, 600)}"
    return why, Move.OWNER, "Check that the claim exists, and that its class and selectors match a device that is free"


def _too_small(case: _Case) -> Conclusion:
    why = f"it asks for {case.wanted}, and no node that suits it has more than {case.most}"
    return why, Move.OWNER, "Ask for fewer in each pod"


def _taint(case: _Case) -> Conclusion:
    return (
        f"it does not tolerate {case.first.detail}, on {case.nodes}",
        Move.OWNER,
        "Add the toleration, if the job may run there",
    )


def _selector(case: _Case) -> Conclusion:
    why = f"no node with its devices matches its selector. On {min(case.found)}, {case.first.detail}"
    return why, Move.OWNER, "Correct its nodeSelector or its affinity"


def _lacks(case: _Case) -> Conclusion:
    offered = {
        name for node in case.job.cluster.nodes for name, amount in node.allocatable.items() if amount and "/" in name
    }
    resource = next((each for each in case.pod.requests if each not in offered), None)
    if not resource:
        return (
            f"no one node offers all of {listed(sorted(case.pod.requests))}",
            Move.OWNER,
            "Ask for one kind of device",
        )
    if near := get_close_matches(resource, sorted(offered), 3, 0.5) or sorted(filter(is_accelerator, offered)):
        return f"no node offers {resource}", Move.OWNER, f"Ask for one that is offered: {listed(near)}"
    return f"no node offers {resource}", Move.PLATFORM, "Add accelerator nodes, or install their device plugin"


_CONCLUSIONS: dict[Kind, Callable[[_Case], Conclusion]] = {
    Kind.NONE: _scheduler,
    Kind.FAULT: _fault,
    Kind.CLOSED: _closed,
    Kind.NETWORK: _network,
    Kind.HELD: _held,
    Kind.CLAIM: _claim,
    Kind.TOO_SMALL: _too_small,
    Kind.TAINT: _taint,
    Kind.SELECTOR: _selector,
    Kind.LACKS: _lacks,
}


def _by_kind(pod: Pod, scheduling: Scheduling, job: Job) -> dict[Kind, Found]:
    """Of the nodes that have accelerators, or should."""
    found: dict[Kind, Found] = defaultdict(dict)
    for node in job.cluster.nodes:
        has_devices = any(is_accelerator(name) or name in pod.requests for name in node.capacity)
        if has_devices or job.verdict(node):
            each = obstacle(pod, scheduling, node, job)
            found[each.kind][node.name] = each
    return {kind: found[kind] for kind in Kind if kind in found}


def _before_the_scheduler(pod: Pod, job: Job) -> Conclusion:
    if pod.gates:
        fix = "Its queue has not admitted it. Look at the queue's quota, with kubectl describe workload under Kueue"
        return f"it waits behind the scheduling gate {listed(pod.gates)}", Move.PLATFORM, fix
    if said := job.last_event("FailedScheduling", "Unschedulable"):
        return f"its scheduler says {quote(said.message, 600)}", Move.PLATFORM, ""
    return "no scheduler has looked at it yet", Move.PLATFORM, "If that lasts, check its schedulerName and its queue"


def why_pending(pod: Pod, job: Job) -> Answer:
    found = _by_kind(pod, pod.scheduling, job) if pod.scheduling and (pod.requests or pod.claims) else {}
    quotes = [f"The scheduler says: {quote(pod.message, 1000)}"] if found and pod.message else []
    if found:
        kind = next(iter(found))
        why, move, fix = _CONCLUSIONS[kind](_Case(pod, job, found[kind]))
        quotes *= kind not in (Kind.NONE, Kind.CLAIM)
    elif pod.scheduling:
        is_full = "Insufficient" in pod.message and pod.requests
        fix = "Ask the platform team to run accelpool why, with their rights" if "nodes" in job.cluster.gaps else ""
        why, move = f"the scheduler says {quote(pod.message, 1000)}", Move.PLATFORM if is_full else Move.OWNER
    else:
        why, move, fix = _before_the_scheduler(pod, job)
    if said := job.last_event("TriggeredScaleUp", "NotTriggerScaleUp", "Nominated", of=pod):
        quotes.append(f"The autoscaler says: {quote(said.message, 400)}")
    groups = (
        Group(kind.value, [(name, nodes[name].detail) for name in sorted(nodes)]) for kind, nodes in found.items()
    )
    return Answer("Pending", f"Pod {pod.name} is Pending: {why}", move, fix, tuple(groups), tuple(quotes))


def long_pending(verdicts: Iterable[Verdict], cluster: Cluster, now: float) -> tuple[int, int]:
    """How many accelerator pods have long waited, and how many of those a broken node would suit."""
    broken = {each.node.name: each for each in verdicts if each.state in (State.DEGRADED, State.STALLED)}
    pods = [pod for pod in cluster.waiting_pods if now > pod.created + LONG and uses_accelerator(pod, cluster)]
    job = Job(Subject("", "", ""), [], cluster, now, lambda node: broken[node.name])
    answers: dict[object, bool] = {}

    def suits_a_broken_node(pod: Pod) -> bool:
        if (key := (pod.namespace, pod.owner_uid or pod.uid)) not in answers:
            found = (obstacle(pod, pod.scheduling, each.node, job) for each in broken.values() if pod.scheduling)
            answers[key] = any(each.kind is Kind.FAULT for each in found)
        return answers[key]

    return len(pods), sum(map(suits_a_broken_node, pods))
