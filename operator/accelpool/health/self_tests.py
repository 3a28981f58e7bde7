"""A node's self-test as the node remembers it: the last result, and whether another run is owed."""

from typing import Literal

from pydantic import ValidationError

from accelpool.api import names
from accelpool.api.model import Model
from accelpool.api.pool import Pool
from accelpool.api.reasons import Reason, State, Step
from accelpool.api.repair import SELF_TEST, Accelerator
from accelpool.api.spec import Occasion
from accelpool.api.text import clip, fingerprint, printable, quote
from accelpool.facts.node import Node
from accelpool.facts.observed import Memory, TestResult
from accelpool.facts.pod import Exit, Pod
from accelpool.facts.record import read_record
from accelpool.health.containers import failed_at, start_error
from accelpool.health.finding import NodeContext
from accelpool.health.hand_back import is_worked_on
from accelpool.health.jobs import failing_jobs
from accelpool.health.rejections import TIMES, WINDOW

CONTAINER = "test"
# Without a startup taint, this is for how long a node counts as new. Its driver may take half of it.
_NEW_FOR = 3600
_BETWEEN_SUSPICIONS = 3600
_OWE_NO_TEST_AFTER_REPAIR = (Reason.SELF_TEST_FAILED, Reason.RESOURCE_MISSING, Reason.FABRIC_DEGRADED)
"""A failed self-test has its own retest, and the test shows nothing about a network."""
_MAY_FAIL_THE_TEST = {Reason.DEVICE_FAULT_MEASURED, Reason.DEVICE_FAULT_REPORTED}
"""Faults that the test may find too. Where one has been accepted, a failure is only a warning."""


class _Gpu(Model):
    index: int
    outcome: str
    uuid: str | None = None
    serial: str | None = None
    pci_address: str | None = None
    vbios: str | None = None

    @property
    def identity(self) -> Accelerator:
        fields = self.model_dump(by_alias=False, exclude={"outcome"}, exclude_none=True)
        return Accelerator(**{field: clip(printable(str(value)), 60) for field, value in fields.items()})


class _Summary(Model):
    """What `accelpool selftest --result-file` writes."""

    outcome: Literal["Passed", "Failed", "CouldNotRun"]
    message: str
    cure: Literal["Reboot", "Recycle"] | None = None
    gpus: tuple[_Gpu, ...] = ()


def revision(pool: Pool) -> str:
    return fingerprint([pool.spec.health.self_test.image, pool.spec.health.self_test.command])


def has_failed(memory: Memory) -> bool:
    return bool(memory.test and memory.test.outcome == "Failed" and memory.test.confirmed)


def _failure_is_accepted(memory: Memory) -> bool:
    """The node then takes jobs whatever its next test shows, so nothing waits for that."""
    return memory.acceptance is not None and Reason.SELF_TEST_FAILED in memory.acceptance.reasons


def may_be_tested(node: Node, pool: Pool, memory: Memory) -> bool:
    is_wanted = bool(pool.spec.health.self_test.when or memory.test_requested)
    return is_wanted and not pool.spec.dry_run and not node.flagged(names.DO_NOT_REPAIR)


def is_current(pod: Pod, node: Node, pool: Pool, last: TestResult | None) -> bool:
    """Whether this run can still give a result. One that is being deleted was preempted, or called off.

    A second try goes on when the pool's test is changed, since the new test may be unable to run.
    """
    tests = {revision(pool), last.revision} if last and last.outcome == "Failed" else {revision(pool)}
    return pod.owner_uid == node.uid and pod.self_test in tests and pod.deleted is None


def _running(context: NodeContext, last: TestResult | None) -> list[Pod]:
    pods = (pod for pod in context.cluster.test_pods.of(context.node.name) if not (last and last.run == pod.uid))
    return [pod for pod in pods if is_current(pod, context.node, context.pool, last)]


def _could_not_run(why: str) -> _Summary:
    return _Summary(outcome="CouldNotRun", message=why)


def _by_exit(ended: Exit, pool: Pool) -> _Summary:
    last_line = "".join(ended.message.strip().splitlines()[-1:])
    otherwise = _could_not_run(
        f"It ended with {ended.code} ({ended.reason})" + (f": {quote(last_line)}" if last_line else "")
    )
    outcome: Literal["Passed", "Failed"] = "Failed" if ended.code else "Passed"
    if pool.spec.health.self_test.command:
        summary = _Summary(outcome=outcome, message=last_line or f"It ended with {ended.code}", cure="Reboot")
        return summary if ended.code in (0, 1) else otherwise
    try:
        summary = _Summary.model_validate_json(ended.message)
    except ValidationError:
        return otherwise  # Other things than a failed GPU can end a process with 1.
    agrees = summary.outcome == "CouldNotRun" or (ended.code in (0, 1) and summary.outcome == outcome)
    return summary if agrees else otherwise


def _of_pod(pod: Pod, context: NodeContext) -> _Summary | None:
    """None while it may yet end in time."""
    # A webhook may have added a sidecar, which keeps the pod Running after the test has ended.
    state = next((state for state in pod.states if state.name == CONTAINER), None)
    if pod.finished and (pod.reason or not state or not state.exit):
        return _could_not_run(f"The kubelet ended its pod ({pod.reason}): {quote(pod.message)}")
    if state and state.exit:
        return _by_exit(state.exit, context.pool)
    if context.now < pod.created + context.pool.spec.health.self_test.timeout:
        return None
    why = (state.waiting if state else "") or pod.message or "it is still running"
    return _could_not_run(f"It did not end within selfTest.timeout: {clip(why, 200)}")


def _latest_run(context: NodeContext, last: TestResult | None) -> tuple[str, str, _Summary] | None:
    """Its ID, its test's revision, and what it has found."""
    node, cluster = context.node, context.cluster
    for pod in cluster.test_pods.of(node.name):
        # A pod that the node's own trouble has ended, or a reboot, says nothing.
        undisturbed = node.ready and not context.count.short and pod.created >= node.started - 1
        if undisturbed and is_current(pod, node, context.pool, last) and (summary := _of_pod(pod, context)):
            return pod.uid, pod.self_test, summary
    if obstacle := cluster.test_obstacles.get(node.name):
        return str(obstacle[1]), revision(context.pool), _could_not_run(obstacle[0])
    return None


def _image_of(pod: Pod) -> str | None:
    return next((fingerprint(state.image) for state in pod.states if state.name == CONTAINER), None)


def run_that_got_no_devices(context: NodeContext) -> str:
    """The last run, if it has just failed as a job's container would. Only a probe can tell whose fault that is."""
    test = context.memory.test
    if not (test and test.got_no_devices and test.boot_id == context.node.boot_id):
        return ""
    return test.run if context.now < test.at + WINDOW else ""


def _result(context: NodeContext, last: TestResult | None) -> TestResult | None:
    if not (latest := _latest_run(context, last)) or (last and last.run == latest[0]):
        return last
    run, test, summary = latest
    pod = next((each for each in context.cluster.test_pods.of(context.node.name) if each.uid == run), None)
    failed, failed_before = summary.outcome == "Failed", last and (last.outcome, last.revision) == ("Failed", test)
    return TestResult(
        outcome=summary.outcome,
        message=clip(printable(summary.message), 500),
        at=int(context.now),
        run=run,
        revision=test,
        image=_image_of(pod) if pod else None,
        boot_id=context.node.boot_id,
        cure=(summary.cure or "Reboot") if failed else None,
        confirmed=bool(failed and failed_before) or None,
        failed=tuple(gpu.identity for gpu in summary.gpus if gpu.outcome == "Failed")[:4] or None,
        one_share=bool(pod and context.vendor.refuses_shares(pod.message)) or (last and last.one_share) or None,
        got_no_devices=bool(pod and start_error(pod, context.vendor)) or None,
    )


def has_startup_taint(node: Node, pool: Pool) -> bool:
    return any(taint.key == pool.spec.health.startup_taint for taint in node.taints)


def _is_suspect(context: NodeContext, last: TestResult | None) -> bool:
    if last and context.now < last.at + min(_BETWEEN_SUSPICIONS, context.pool.spec.health.self_test.every):
        return False
    said, kept = context.node.condition, context.node.observed.memory if context.node.observed else None
    newest = max((each.at for each in (kept.failures if kept else None) or ()), default=0)
    if said and Reason.WORKLOADS_FAILING in (said.reason, said.suspicion) and not (last and last.at >= newest):
        return True
    failing = failing_jobs(context.cluster.pods_on(context.node.name), context.node, context.vendor, context.now)
    since = (pod for pod in failing if not last or failed_at(pod) > last.at)
    return sum(1 + max(state.restarts for state in pod.states) for pod in since) >= TIMES


def _was_rebooted_on_request(context: NodeContext, last: TestResult | None) -> bool:
    node = context.node
    asked = (each.spec.request for each in context.cluster.repairs.of(node.name) if each.spec.node_uid == node.uid)
    has_booted = any(
        each and each.step in (Step.REBOOT, Step.RECYCLE) and each.boot_id != node.boot_id for each in asked
    )
    return has_booted and node.cordoned_by_us and not (last and last.boot_id == node.boot_id)


def _has_had_a_lasting_fault(context: NodeContext) -> bool:
    """By its stored condition. Every kubelet restart makes a node Degraded for some seconds."""
    said = context.node.condition
    if not said or not said.reason or said.reason.state is not State.DEGRADED:
        return False
    if said.reason in _OWE_NO_TEST_AFTER_REPAIR:
        return False
    return context.now >= said.since + context.grace or read_record(context.node).cause == said.reason


def _still_owed(context: NodeContext, kept: Memory) -> Occasion | None:
    """A node that is back in service owes only a routine test. That must not keep it closed after a later hold."""
    is_in_service = not (_is_closed(context.node) or kept.failed_before)
    return Occasion.IDLE if kept.test_owed is Occasion.AFTER_REPAIR and is_in_service else kept.test_owed


def _occasion(context: NodeContext, last: TestResult | None, owed: Occasion | None) -> Occasion | None:
    node, when = context.node, context.pool.spec.health.self_test.when
    if Occasion.AFTER_REPAIR in when and (_has_had_a_lasting_fault(context) or _was_rebooted_on_request(context, last)):
        return Occasion.AFTER_REPAIR
    if owed:
        return owed
    is_new = has_startup_taint(node, context.pool) or context.now < node.created + _NEW_FOR
    if Occasion.JOIN in when and not last and is_new:
        return Occasion.JOIN
    return Occasion.SUSPICION if Occasion.SUSPICION in when and _is_suspect(context, last) else None


def is_requested(context: NodeContext, kept: Memory) -> bool:
    """Whether a request asks for a test, or a request or an earlier pool has left a failure to be followed up."""
    asks = any(
        each.step == SELF_TEST and each.asks_of(context.node) for each in context.cluster.repairs.of(context.node.name)
    )
    observed = context.node.observed
    if observed and observed.pool != context.pool.name and (has_failed(kept) or kept.failed_before):
        return True
    return asks or bool(kept.test_requested and (kept.test_owed or (kept.test and kept.test.outcome == "Failed")))


def _is_closed(node: Node) -> bool:
    return node.unschedulable or names.UNSAFE_TAINT in node.own_taints


def _is_outdated(failure: TestResult, context: NodeContext) -> bool:
    """Whether the node has booted or been given back since, or the pool has a new test and no old one is running."""
    if failure.worked_on and not is_worked_on(context) and _is_closed(context.node):
        return True  # On an open node, a job would preempt the new test. The failure stands until we have cordoned it.
    revisions = {revision(context.pool), *(pod.self_test for pod in _running(context, failure))}
    return failure.boot_id != context.node.boot_id or failure.revision not in revisions


def recall(context: NodeContext, kept: Memory) -> tuple[TestResult | None, Occasion | None]:
    node = context.node
    is_wanted = context.pool.spec.health.self_test.when or is_requested(context, kept)
    if not is_wanted or not (context.cluster.watched or node.condition):
        return None, None
    result = _result(context, kept.test)
    if result and result is not kept.test:
        if result.one_share and not (kept.test and kept.test.one_share):
            return result, kept.test_owed or Occasion.IDLE  # It is tried again with one.
        if result.outcome == "Failed" and kept.acceptance and _MAY_FAIL_THE_TEST.intersection(kept.acceptance.reasons):
            message = clip(f"It fails, as it may with the fault that was accepted: {result.message}", 500)
            return result.but(outcome="CouldNotRun", message=message, cure=None, confirmed=None), None
        if result.outcome == "CouldNotRun" and (kept.failed_before or has_failed(kept)):
            message = clip(f"It has not passed since, as the test cannot run: {result.message}", 500)
            return result.but(outcome="Failed", confirmed=True, message=message), None
        # A failure is tried once more before it counts.
        is_first_failure = result.outcome == "Failed" and not result.confirmed
        return result, (kept.test_owed or Occasion.IDLE) if is_first_failure else None
    if result and result.outcome == "Failed" and _is_outdated(result, context):
        # Whatever `when` says: only the test can show that it is cured.
        return None, Occasion.IDLE if _failure_is_accepted(kept) else Occasion.AFTER_REPAIR
    if result and result.outcome == "Failed" and not result.worked_on and is_worked_on(context):
        result = result.but(worked_on=True)
    return result, None if has_failed(kept) else _occasion(context, result, _still_owed(context, kept))


def failed_before(kept: Memory, test: TestResult | None, owed: Occasion | None) -> bool:
    is_retest = owed and (kept.failed_before or has_failed(kept)) and not (test and test.confirmed)
    return bool(is_retest) and not _failure_is_accepted(kept)


def must_pass_first(node: Node, pool: Pool, memory: Memory) -> bool:
    """Whether the node does not count as sound until its test has passed."""
    if not memory.test_owed or not (memory.failed_before or may_be_tested(node, pool, memory)):
        return False
    joining = Occasion.JOIN in pool.spec.health.self_test.when and has_startup_taint(node, pool)
    return joining or bool(memory.failed_before) or (memory.test_owed is Occasion.AFTER_REPAIR and _is_closed(node))


def being_tested(context: NodeContext) -> str:
    node, pool = context.node, context.pool
    if may_be_tested(node, pool, context.memory) and _running(context, context.memory.test):
        return "its self-test is running"
    if must_pass_first(node, pool, context.memory):
        return f"it must pass its self-test, which runs once {'the pool is resumed' if pool.pause else 'it is idle'}"
    return ""
