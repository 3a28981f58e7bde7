"""What becomes of findings that only workloads support. A probe settles them, or else two namespaces' agreement."""

from dataclasses import dataclass, replace

from accelpool.api.reasons import Reason
from accelpool.api.text import clip, clock, printable
from accelpool.facts.observed import Accusation, Memory
from accelpool.facts.pod import Pod
from accelpool.health import containers, lemons, probes, sightings
from accelpool.health.finding import Finding, NodeContext, Source
from accelpool.health.rejections import WINDOW
from accelpool.health.self_tests import run_that_got_no_devices

_HANG = "hang"
"""What a probe is about when no pod fails, and it runs because the node's exporter hangs."""


@dataclass(frozen=True, slots=True)
class Inquiry:
    """A node's open question: whether the machine is why pods fail on it."""

    pods: tuple[Pod, ...]
    """Those that fail."""
    probe_key: str
    """What a probe would be about: its subject, and the newest of those pods."""
    due: float
    devices: tuple[str, int] | None
    """What the probe asks for. None under DRA, where it has a claim."""
    why_cannot_start: str
    why_no_result: str
    """Why no probe can start, or else why the last one could not run."""


def _newest(pods: tuple[Pod, ...]) -> str:
    return max(pods, key=lambda pod: (pod.started or pod.created, pod.key)).uid if pods else ""


def _other_doubt(context: NodeContext) -> str:
    """What calls for a probe although no job fails: a self-test that got no devices, or an exporter that hangs."""
    return run_that_got_no_devices(context) or (_HANG if sightings.exporter_has_hung(context) else "")


def _about(pods: tuple[Pod, ...], context: NodeContext) -> str:
    """What a probe would answer now. A pass from before a hang says nothing about that hang."""
    return _newest(pods) or _other_doubt(context)


def _suspects(found: list[Finding]) -> tuple[Pod, ...]:
    return tuple(pod for finding in found for pod in finding.pods)


def _obstacle(context: NodeContext, devices: tuple[str, int] | None) -> str:
    pods = context.cluster.probe_pods.of(context.node.name)
    if any(pod.deleted is not None and context.now > pod.deleted + probes.TIMEOUT for pod in pods):
        return "the pod of the last one is still terminating"
    is_dra = context.count.resource == context.vendor.dra_driver
    return probes.forbidden(context) or ("" if devices or is_dra else "pods hold all of its devices")


def _needs_probe(context: NodeContext, found: list[Finding]) -> bool:
    last = context.memory.probe
    faults = [each for each in found if not each.warning and each.reason not in context.accepted_reasons]
    if context.awaits_devices:
        return False
    if last and last.confirmed and any(each.reason.is_a_monitors_word for each in faults):
        return False  # A monitor keeps the node closed too, so another probe could change nothing.
    if any(each.reason is Reason.WORKLOADS_FAILING and each.curable for each in faults):
        return True
    has_no_proven_fault = all(each.source is Source.WORKLOADS for each in faults)
    if has_no_proven_fault and lemons.has_unanswered_failure(context):
        return True
    if last and (last.outcome, last.about) == ("Passed", _about(_suspects(found), context)):
        return False
    if _suspects(found) or context.memory.accusation or (last and last.failing_since):
        return True
    return has_no_proven_fault and bool(_other_doubt(context))


def inquire(context: NodeContext, found: list[Finding]) -> Inquiry | None:
    """None where nothing is in doubt, or where a probe has passed since the newest pod began to fail."""
    if not _needs_probe(context, found):
        return None
    pods, last = _suspects(found), context.memory.probe
    devices = probes.free_devices(context, pods)
    obstacle = _obstacle(context, devices)
    stalled = obstacle or (last.message if last and last.outcome == "CouldNotRun" else "")
    run = f"{probes.subject(context)}/{_about(pods, context)}"
    return Inquiry(pods, run, probes.next_run(context), devices, obstacle, stalled)


def awaited_probe(context: NodeContext) -> str:
    """Why the node does not count as sound until a probe has answered, if it does not."""
    last, test = context.memory.probe, context.memory.test
    if last and last.confirmed:
        return "it failed our probe, and must now pass it"
    if not (test and run_that_got_no_devices(context)) or probes.forbidden(context):
        return ""
    has_answered = last and last.at >= test.at and last.outcome != "Failed"
    return "" if has_answered else "its self-test could not be given the devices, so it must pass our probe"


def _has_passed(context: NodeContext, inquiry: Inquiry | None) -> bool:
    """A recent pass also stands for newer pods until the next run, so that a job's retries do not make a node flap."""
    last = context.memory.probe
    return last is not None and last.outcome == "Passed" and (not inquiry or context.now < last.at + WINDOW)


def _runs_elsewhere(pod: Pod, context: NodeContext) -> bool:
    cluster, workload = context.cluster, (pod.namespace, pod.image)
    if inspection := cluster.inspections.get(pod.node):
        return workload in inspection.running_elsewhere
    others = (other for other in cluster.pods if (other.namespace, other.image) == workload)
    return any(containers.works_elsewhere(other, pod.node, context.vendor, context.now) for other in others)


def _accusation(finding: Finding, context: NodeContext) -> Accusation | None:
    if finding.since is not None and (finding.until or 0) - finding.since < context.grace:
        return None  # A sound kubelet rejects one burst of pods as it restarts, whoever owns them.
    if len({pod.namespace for pod in finding.pods}) < 2:
        return None
    workloads = {(pod.namespace, pod.image): pod for pod in finding.pods}.values()
    if len({pod.namespace for pod in workloads if _runs_elsewhere(pod, context)}) < 2:
        return None
    message = clip(printable(finding.evidence), 600)
    return Accusation(reason=finding.reason, message=message, at=int(context.now), boot_id=context.node.boot_id)


def updated_memory(context: NodeContext, found: list[Finding], inquiry: Inquiry | None) -> Memory:
    """The node's memory, with a new accusation if no probe can settle the matter, and less a result that is spent."""
    memory = context.memory
    if inquiry and (inquiry.why_no_result or not context.cluster.watched) and not _has_passed(context, inquiry):
        new = (_accusation(finding, context) for finding in found if finding.source is Source.WORKLOADS)
        if accusation := memory.accusation or next(filter(None, new), None):
            return memory.but(accusation=accusation)
    if memory.probe and memory.probe.about == _HANG and not sightings.exporter_has_hung(context):
        memory = memory.but(probe=memory.probe.but(about=""))  # A later hang needs a probe of its own.
    if not memory.probe or memory.probe.failing_since or context.now <= memory.probe.at + WINDOW:
        return memory
    return memory if inquiry or _suspects(found) or sightings.exporter_has_hung(context) else memory.but(probe=None)


def demoted_if_probe_passed(finding: Finding, context: NodeContext, inquiry: Inquiry | None) -> Finding:
    """A finding from workloads is only a warning about them, once the node has passed its probe."""
    if finding.source is not Source.WORKLOADS or not (last := context.memory.probe) or not finding.pods:
        return finding
    if not _has_passed(context, inquiry):
        return finding
    fix = f"The node passed its probe at {clock(last.at)}, so look at the pods' images and settings"
    return replace(finding, fix=fix, warning=True)
