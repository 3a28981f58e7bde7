"""What stands between a node and being empty."""

from dataclasses import dataclass

from accelpool.api.reasons import Step
from accelpool.facts.pod import Pod
from accelpool.facts.record import short_uid
from accelpool.repair.context import NodeRepair
from accelpool.safety.rules import holders, jobs_may_go_at
from accelpool.safety.workload import uses_accelerator


@dataclass
class Drain:
    holding: list[str]
    """What we will not evict, each with why. While there is any, nothing else is evicted either."""
    leaving: list[str]
    evict: list[Pod]


def survey(repair: NodeRepair, step: Step, pods: list[Pod]) -> Drain:
    """A drain evicts only the pods that were there when it began, since later ones would keep coming back."""
    begun = repair.record.draining_for(step)
    drain = Drain(holders(repair.verdict, pods, repair.cluster, repair.now), [], [])
    for pod in pods:
        if pod.deleted is not None:
            if repair.verdict.node.ready:  # Only a kubelet can finish a deletion.
                drain.leaving.append(f"{pod.key} is terminating")
        elif not begun or short_uid(pod.uid) in begun.pods:
            drain.evict.append(pod)
        elif uses_accelerator(pod, repair.cluster) and not drain.holding:
            drain.holding.append(f"{pod.key} came through the cordon after the drain began, and uses accelerators")
    return drain


def has_timed_out(repair: NodeRepair) -> bool:
    """Whether drain.timeout has passed since the cordon, or since the node's jobs could first be evicted."""
    cordon = repair.record.cordon
    began = cordon and max(cordon.at, jobs_may_go_at(repair.verdict, repair.cluster) or 0)
    return bool(began and repair.now > began + repair.policy.drain.timeout)
