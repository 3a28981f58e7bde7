"""The probe as a node remembers it: what a run has shown, and when another is due.

A probe is one short pod of our own image on the node's free devices. It settles whether the machine is to blame when
workloads fail.
"""

import re
from collections import Counter
from dataclasses import dataclass, replace
from typing import Literal

from accelpool.api import names
from accelpool.api.reasons import Reason
from accelpool.api.text import clip, fingerprint, printable, quote
from accelpool.facts.observed import Memory, ProbeResult
from accelpool.facts.pod import Pod
from accelpool.health import claims, containers
from accelpool.health.finding import NodeContext
from accelpool.health.hand_back import is_untried_since_hand_back
from accelpool.health.output import in_start_error
from accelpool.health.rejections import REJECTED, found_none_free, had_room
from accelpool.placement.membership import expectation
from accelpool.selftest.probe import FAILED, PASSED
from accelpool.vendors.base import Blame

TIMEOUT = 120
"""For a run, with the pull of its image."""
# The kubelet cannot get devices from the plugin, however many are asked for.
_PLUGIN_FAILS = re.compile(
    r"no healthy devices|no longer healthy|unregistered device|nvml|code = (Unavailable|Deadline)"
)
# Pauses between runs, in graces. A failure is tried again after as long as it has lasted, within these bounds.
_AFTER_FAILURE, _LONGEST_PAUSE = 1 / 3, 40
_PAUSES = {"Passed": 1, "CouldNotRun": 5}
# The kubelet holds the devices of a pod that was deleted by force until its containers have stopped.
_NONE_FREE_FOR = 4


@dataclass(frozen=True)
class _Run:
    name: str
    about: str
    outcome: Literal["Passed", "Failed", "CouldNotRun"]
    message: str
    reason: Reason | None = None
    must_last: float = 0
    """For how many graces such failures must go on before they count. Any failure must be seen twice."""
    by_driver: bool | None = None


def subject(context: NodeContext) -> str:
    """A result holds until the node boots, or gets a new plugin pod."""
    return fingerprint([context.node.boot_id, context.plugin_uid])


def _about(pod: Pod) -> str:
    return pod.probe.partition("/")[2]


def _rejection(pod: Pod, context: NodeContext) -> _Run:
    said, name = pod.message.removeprefix("Pod was rejected: "), context.node.name
    # Any other refusal of several devices may be about their number. The next run then asks for one.
    is_machines = _PLUGIN_FAILS.search(said) or (sum(pod.requests.values()) == 1 and not found_none_free(pod))
    if pod.reason == REJECTED and is_machines:
        return _Run(pod.uid, _about(pod), "Failed", said, Reason.ALLOCATION_FAILING)
    if found_none_free(pod) and context.cluster.knows_pods_on(name) and had_room(pod, _holders(context), context):
        return _Run(pod.uid, _about(pod), "Failed", said, Reason.ALLOCATION_FAILING, _NONE_FREE_FOR)
    return _Run(pod.uid, _about(pod), "CouldNotRun", f"the kubelet ended its pod ({pod.reason}): {quote(said)}")


def _of_pod(pod: Pod, context: NodeContext) -> _Run | None:
    """None while it may yet end in time."""
    if pod.finished and pod.reason:
        return _rejection(pod, context)
    state = next((state for state in pod.states if state.name == "probe"), None)
    if error := containers.start_error(pod, context.vendor):
        signature = (in_start_error(error, context.vendor) or (None,))[0]
        if not signature or signature.blame is not Blame.WORKLOAD:
            return _Run(pod.uid, _about(pod), "Failed", error, Reason.CONTAINER_START_FAILING)
    if ended := state.exit if state else None:
        if ended.code == FAILED:
            return _Run(pod.uid, _about(pod), "Failed", ended.message, Reason.CONTAINER_START_FAILING, by_driver=True)
        if ended.code == PASSED:
            return _Run(pod.uid, _about(pod), "Passed", ended.message)
        return _Run(pod.uid, _about(pod), "CouldNotRun", f"it ended with {ended.code}: {quote(ended.message)}")
    if context.now < pod.created + TIMEOUT:
        return None
    if failures := claims.failures_of_driver(pod, context):
        return _Run(pod.uid, _about(pod), "Failed", failures[-1].message, Reason.ALLOCATION_FAILING)
    why = (state.waiting if state else "") or pod.message or "it is still running"
    return _Run(pod.uid, _about(pod), "CouldNotRun", f"it did not end within {TIMEOUT} seconds: {clip(why, 200)}")


def _latest_run(context: NodeContext) -> _Run | None:
    node, cluster = context.node, context.cluster
    if given_up := cluster.probe_obstacles.get(node.name):
        return _Run(given_up[0], "", "CouldNotRun", given_up[1])
    # A run that was preempted, or that the node's own trouble has disturbed, says nothing.
    if not node.ready or context.awaits_devices:
        return None
    pods = (pod for pod in cluster.probe_pods.of(node.name) if pod.deleted is None and pod.owner_uid == node.uid)
    return next((_of_pod(pod, context) for pod in pods if pod.probe.startswith(subject(context))), None)


def _result(run: _Run, last: ProbeResult | None, context: NodeContext) -> ProbeResult:
    now = int(context.now)
    standing = last if last and last.confirmed and run.outcome == "CouldNotRun" else None
    if standing and standing.subject == subject(context):
        return standing.but(at=now, run=run.name)  # Nothing has cured the failure.
    message = printable(run.message.strip())[-1000:]
    result = ProbeResult(
        outcome=run.outcome, message=message, at=now, run=run.name, subject=subject(context), about=run.about
    )
    if standing and standing.at > context.node.booted:
        # The plugin's pod is new, but the boot is not. Only a pass can show that the new pod has helped.
        return result.but(failing_since=standing.failing_since, confirmed=True, vendor=standing.vendor)
    if run.outcome != "Failed":
        return result
    since = last.failing_since if last else None
    confirmed = since is not None and now >= since + run.must_last * context.grace
    failure = result.but(reason=run.reason, by_driver=run.by_driver, failing_since=since or now)
    return failure.but(confirmed=True, vendor=context.vendor.name.value) if confirmed else failure


def recall(context: NodeContext, kept: Memory) -> ProbeResult | None:
    """A confirmed failure outlives a reboot or a new plugin, so that the node is probed again before it gets jobs."""
    if not context.pool.spec.health.probe:
        return None
    last, context = kept.probe, replace(context, memory=kept) if kept.acceptance else context
    if (run := _latest_run(context)) and not (last and last.run == run.name):
        return _result(run, last, context)
    if last and last.subject != subject(context):
        return last if last.confirmed and not _ruled_out(context) else None
    return last


def standing_failure(context: NodeContext) -> ProbeResult | None:
    """A confirmed failure in this boot, and under this plugin."""
    last = context.memory.probe
    return last if last and last.confirmed and (last.outcome, last.subject) == ("Failed", subject(context)) else None


def _ruled_out(context: NodeContext) -> str:
    """Why the node will never be probed, as things are set up."""
    installation = context.cluster.installation
    if not context.pool.spec.health.probe:
        return "spec.health.probe is false"
    has_no_image = context.cluster.watched and not installation.image
    return installation.limit or ("the operator was not told its own image" if has_no_image else "")


def forbidden(context: NodeContext) -> str:
    """Why no probe may be run on the node, if none may."""
    mark = f"the node has {names.DO_NOT_REPAIR}=true" if context.node.flagged(names.DO_NOT_REPAIR) else ""
    failed = context.memory.probe.vendor if context.memory.probe else None
    elsewhere = (
        f"only a pool of vendor {failed} can probe what failed" if failed not in (None, context.vendor.name) else ""
    )
    return _ruled_out(context) or context.pool.brake or mark or elsewhere


def next_run(context: NodeContext) -> float:
    """The earliest time for it. The pauses keep a pod that fails for weeks from causing a stream of probes."""
    last, health = context.memory.probe, context.pool.spec.health
    if not last or last.subject != subject(context):
        return 0
    if last.failing_since is None:
        return last.at + _PAUSES[last.outcome] * health.grace
    if is_untried_since_hand_back(context):
        return last.at + _AFTER_FAILURE * health.grace
    # The pauses grow only once a step is due, so that it rests on a fresh result. A new plugin gets a grace too.
    began = max([last.failing_since, *(plugin.running_since or context.now for plugin in context.supply.serving)])
    lasted = last.at - max(began + health.grace, context.node.started + health.startup_grace)
    return last.at + min(max(lasted, _AFTER_FAILURE * health.grace), _LONGEST_PAUSE * health.grace)


def _holders(context: NodeContext) -> list[Pod]:
    cluster, name = context.cluster, context.node.name
    return [pod for pod in (*cluster.pods_on(name), *cluster.test_pods.of(name)) if not pod.finished]


def _one_will_do(resource: str, context: NodeContext) -> bool:
    """More help only if the driver is asked about each. Sharing, or a NUMA policy, can forbid asking for more."""
    node, last = context.node, context.memory.probe
    is_whole = context.vendor.replicas(node, "") == 1 and context.count.allocatable == node.allocatable[resource]
    is_whole &= node.allocatable[resource] <= (expectation(node, context.pool).devices or 0)
    was_refused = last is not None and last.outcome == "CouldNotRun"
    return not context.vendor.has_own_checks or not is_whole or was_refused


def free_devices(context: NodeContext, failing: tuple[Pod, ...]) -> tuple[str, int] | None:
    """The resource that the probe asks for, and how much. By choice, it is one that the failing pods asked for."""
    allocatable, held = context.node.allocatable, sum((Counter(pod.requests) for pod in _holders(context)), Counter())
    owned = sorted(filter(context.vendor.owns, allocatable), key=lambda name: (name != context.count.resource, name))
    asked = [resource for resource in owned if any(resource in pod.requests for pod in failing)]
    for resource in asked or owned:
        if (free := allocatable[resource] - held[resource]) > 0:
            return resource, 1 if _one_will_do(resource, context) else free
    return None
