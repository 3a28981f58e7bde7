"""What keeps a pod off one node. CPU, memory, volumes and affinity to other pods are left to the scheduler."""

from dataclasses import dataclass
from enum import Enum

from accelpool.api.phases import Phase
from accelpool.api.reasons import State
from accelpool.api.text import listed
from accelpool.facts.node import Node, Taint
from accelpool.facts.pod import Pod
from accelpool.facts.record import read_record
from accelpool.facts.scheduling import Scheduling
from accelpool.health.verdict import Verdict
from accelpool.jobs.job import Job
from accelpool.jobs.whole import OF_KUBERNETES, closes
from accelpool.placement.membership import expectation
from accelpool.vendors import vendor_of
from accelpool.vendors.networks import kind_by_name

_CORDON = Taint("node.kubernetes.io/unschedulable", "", "NoSchedule")


class Kind(Enum):
    """The first that any node has is the answer."""

    NONE = "Nothing that accelpool checks keeps it off"
    FAULT = "Broken, or not ready"
    CLOSED = "Cordoned"
    NETWORK = "Without a network resource that it asks for"
    HELD = "Their devices are in use"
    CLAIM = "Its claim has not been allocated there"
    TOO_SMALL = "Too few devices"
    TAINT = "A taint that it does not tolerate"
    SELECTOR = "Its selector does not match"
    LACKS = "Without the resource that it asks for"


@dataclass(frozen=True, slots=True)
class Obstacle:
    kind: Kind
    detail: str = ""
    resource: str = ""
    free: int = 0
    holders: tuple[Pod, ...] = ()
    is_closed_too: bool = False


def _fault(verdict: Verdict) -> Obstacle:
    phase = read_record(verdict.node).phase
    repair = "" if phase is Phase.IDLE else f". Its repair's phase is {phase}"
    return Obstacle(Kind.FAULT, f"{verdict.reason}, {verdict.finding}{repair}")


def _is_unwell(verdict: Verdict | None) -> bool:
    return verdict is not None and verdict.state in (State.DEGRADED, State.WAITING, State.STALLED)


def _should_have(resource: str, node: Node, verdict: Verdict | None) -> int:
    """What the node would offer once it is repaired. A fault that someone has accepted gets no repair."""
    if not verdict or not _is_unwell(verdict):
        return node.allocatable.get(resource, 0)
    offered = max(node.allocatable.get(resource, 0), node.capacity.get(resource, 0))
    counts = (verdict.count, *(each.count for each in verdict.shortfalls))
    expected = [
        each.expected or expectation(node, verdict.pool).devices or 1 for each in counts if each.resource == resource
    ]
    return max([offered, *expected])


def _wrong_node(pod: Pod, scheduling: Scheduling, node: Node, verdict: Verdict | None) -> Obstacle | None:
    """What would keep it off even if the node were sound and idle."""
    amounts = {resource: _should_have(resource, node, verdict) for resource in pod.requests}
    short = sorted(
        (each for each in amounts if amounts[each] < pod.requests[each]), key=lambda each: bool(kind_by_name(each))
    )
    if short and not amounts[short[0]] and not kind_by_name(short[0]):
        return Obstacle(Kind.LACKS, f"no {short[0]}", short[0])
    if not scheduling.selects(node):
        return Obstacle(Kind.SELECTOR, "; ".join(scheduling.unmet(node)))
    if taints := [str(each) for each in scheduling.untolerated(node) if not each.key.startswith(OF_KUBERNETES)]:
        return Obstacle(Kind.TAINT, listed(taints))
    for resource in short[:1]:
        kind = Kind.NETWORK if kind_by_name(resource) else Kind.TOO_SMALL
        return Obstacle(kind, f"{amounts[resource]} {resource}", resource, amounts[resource])
    return None


def _closed(scheduling: Scheduling, node: Node, verdict: Verdict | None) -> Obstacle | None:
    taints = (*node.taints, *([_CORDON] if node.unschedulable else ()))
    closing = [each for each in taints if closes(each.key)]
    if not (closing := [each for each in closing if not scheduling.tolerates(each)]):
        return None
    if hold := read_record(node).hold:
        return Obstacle(Kind.CLOSED, f"on hold {hold}")
    if verdict and _is_unwell(verdict):
        return _fault(verdict)
    by_us = f"by accelpool, whose repair's phase is {read_record(node).phase}" if node.cordoned_by_us else ""
    return Obstacle(Kind.CLOSED, by_us if node.unschedulable else listed([str(each) for each in closing]))


def _holders(node: Node, job: Job) -> list[Pod]:
    """Our own checks give way to any pod."""
    return [each for each in (job.holders or {}).get(node.name, ()) if not each.is_our_check]


def _no_room(pod: Pod, node: Node, verdict: Verdict | None, job: Job) -> Obstacle | None:
    """HELD if other pods would leave it no room even on a sound node."""
    holders, fault = _holders(node, job), None
    for resource, amount in sorted(pod.requests.items(), key=lambda each: bool(kind_by_name(each[0]))):
        users = tuple(each for each in holders if resource in each.requests)
        held = sum(each.requests[resource] for each in users)
        if (free := max(node.allocatable.get(resource, 0) - held, 0)) >= amount:
            continue
        if not verdict or not _is_unwell(verdict) or _should_have(resource, node, verdict) - held < amount:
            by = f", and the rest held by {listed([each.key for each in users], 3)}" if users else ""
            return Obstacle(Kind.HELD, f"{free} {resource} free{by}", resource, free * (not node.unschedulable), users)
        fault = _fault(verdict)
    return fault


def _no_claim(pod: Pod, node: Node, verdict: Verdict | None, job: Job) -> Obstacle | None:
    if not pod.claims or "claim" not in pod.message.lower():
        return None
    if verdict and _is_unwell(verdict) and verdict.count.resource == vendor_of(verdict.pool).dra_driver:
        return _fault(verdict)
    users = [each.key for each in _holders(node, job) if each.has_claim]
    return Obstacle(Kind.CLAIM, f"claims of {listed(users, 3)} are there" if users else "")


def obstacle(pod: Pod, scheduling: Scheduling, node: Node, job: Job) -> Obstacle:
    verdict = job.verdict(node)
    found = _wrong_node(pod, scheduling, node, verdict) or _no_room(pod, node, verdict, job)
    closed = _closed(scheduling, node, verdict)
    if found and found.kind is Kind.HELD and closed:  # The end of its pods would not be enough.
        detail = f"{found.detail}. It is closed too{': ' * bool(closed.detail)}{closed.detail}"
        return Obstacle(Kind.HELD, detail, found.resource, is_closed_too=True)
    return found or closed or _no_claim(pod, node, verdict, job) or Obstacle(Kind.NONE)
