"""Whether a node is a lemon: a machine that looks sound, and on which jobs keep dying through no fault of theirs."""

from collections.abc import Iterator, Sequence

from accelpool.api.reasons import Reason
from accelpool.api.text import counted, listed
from accelpool.facts.failures import is_same_attempt
from accelpool.facts.observed import JobFailure
from accelpool.health import alibis
from accelpool.health.finding import Finding, NodeContext, Source
from accelpool.health.rejections import WINDOW

ENOUGH = 3
_RANKS_OUTLIVE_A_NODE = 5 * 60
_ASKED_FOR = 24 * 3600
_PROVEN_OF_A_DEVICE = (Reason.DEVICES_UNHEALTHY, Reason.DEVICE_FAULT_REPORTED, Reason.DEVICE_FAULT_MEASURED)
_FIX = "Test it with accelpool repair NODE --step SelfTest, and check its network. If jobs go on failing, replace it"
_CONFIRMED = "Workloads' word justifies only a cordon. Look at the node, and then reboot it or run accelpool accept"


def _ranks(failure: JobFailure, context: NodeContext) -> list[tuple[str, JobFailure]]:
    """The failures of the same attempt on other nodes."""
    elsewhere = context.cluster.failures.elsewhere(failure, context.node.name)
    return [(node, each) for node, each in elsewhere if is_same_attempt(failure, each)]


def _is_likelier(other: str, context: NodeContext) -> bool:
    """Whether that node is Degraded, or more gangs have failed on it than on this one."""
    node, index = context.cluster.nodes.get(other), context.cluster.failures
    is_degraded = node is not None and node.condition is not None and node.condition.status == "False"
    return is_degraded or index.gangs_failed_on(other) > index.gangs_failed_on(context.node.name)


def _has_a_cause_elsewhere(failure: JobFailure, context: NodeContext) -> bool:
    """A node that drops out takes its rank with it, which leaves no failure to find. Nobody knows whose rank it had."""
    first, last = failure.at - _RANKS_OUTLIVE_A_NODE, failure.at + context.grace
    may_have_lost_a_node = any(first <= at <= last for at in context.cluster.failures.drop_outs)
    return may_have_lost_a_node or any(each.kind in ("Own", "Device") for _, each in _ranks(failure, context))


def _is_explained(failure: JobFailure, failures: Sequence[JobFailure], context: NodeContext) -> bool:
    has_own_error = any(each.kind == "Own" and is_same_attempt(failure, each) for each in failures)
    has_likelier_node = any(_is_likelier(node, context) for node, _ in _ranks(failure, context))
    return has_own_error or has_likelier_node or _has_a_cause_elsewhere(failure, context)


def _repeats_a_proven_error(failure: JobFailure, context: NodeContext) -> bool:
    """A leader prints the error of a worker, whose own node has a proven fault of its devices."""
    nodes = (context.cluster.nodes.get(name) for name, _ in _ranks(failure, context))
    said = (node.condition for node in nodes if node and node.condition)
    return any(each.reason in _PROVEN_OF_A_DEVICE for each in said)


def _is_open(failure: JobFailure, context: NodeContext) -> bool:
    """Whether it is a gang's, and so recent that the other ranks may yet explain it."""
    is_recent = context.now <= failure.at + context.grace + WINDOW or _has_no_history(context)
    return bool(failure.gang) and is_recent and not (failure.is_explained or failure.is_disproved)


def _has_no_history(context: NodeContext) -> bool:
    """Whether a command judges a node that no operator has followed."""
    return not (context.cluster.watched or context.node.condition)


def _attempts(failures: Sequence[JobFailure], context: NodeContext) -> dict[JobFailure, set[str]]:
    """One failure for each attempt of a gang that died as hardware does, with the other nodes of that attempt."""
    found: dict[JobFailure, set[str]] = {}
    standing = (each for each in failures if each.gang and not (each.is_disproved or each.is_explained))
    for failure in (each for each in standing if not any(is_same_attempt(each, seen) for seen in found)):
        ranks = _ranks(failure, context)
        kinds = {each.kind for each in (*failures, *(each for _, each in ranks)) if is_same_attempt(failure, each)}
        if ranks and kinds != {"Stopped"} and not _is_explained(failure, failures, context):
            found[failure] = {node for node, _ in ranks}
    return found


def _with_no_other_suspect(
    attempts: dict[JobFailure, set[str]], own: Sequence[JobFailure], context: NodeContext
) -> list[JobFailure]:
    """Attempts that no few other nodes could have brought down between them. Several can be bad at once."""
    found: list[JobFailure] = []
    for failure, others in attempts.items():
        theirs = (each for node in others for each in context.cluster.failures.on(node) if each.gang)
        fail_only_with_it = all(any(is_same_attempt(each, ours) for ours in own) for each in theirs)
        if fail_only_with_it and not any(others & attempts[each] for each in found):
            found.append(failure)
    return found if len(found) >= ENOUGH else []


def with_gangs_judged(failures: list[JobFailure], context: NodeContext) -> tuple[JobFailure, ...] | None:
    """Marks the failed attempts that something else explains, and those that have only this node in common.

    The operator decides both soon after an attempt, while the other nodes still remember theirs, and once they have had
    a grace to tell of it. Another rank's own cause is taken at once, since that rank's node may be about to go.
    """

    def is_due(failure: JobFailure) -> bool:
        return _is_open(failure, context) and (context.now >= failure.at + context.grace or _has_no_history(context))

    def is_explained(failure: JobFailure) -> bool:
        if failure.is_damage:
            return _is_open(failure, context) and _repeats_a_proven_error(failure, context)
        if is_due(failure):
            return _is_explained(failure, failures, context)
        return _is_open(failure, context) and _has_a_cause_elsewhere(failure, context)

    failures = [each.but(is_explained=True) if is_explained(each) else each for each in failures]
    if not any(map(is_due, failures)):
        return tuple(failures) or None
    attempts = _attempts([each for each in failures if is_due(each) or not _is_open(each, context)], context)
    if len(attempts) < ENOUGH or set.intersection(*attempts.values()):
        return tuple(failures)
    marks = {each: each.but(is_common=True) for each in attempts}
    marks |= {
        each: marks[each].but(is_sole_suspect=True) for each in _with_no_other_suspect(attempts, failures, context)
    }
    return tuple(marks.get(each, each) for each in failures)


def _of_devices(context: NodeContext) -> list[JobFailure]:
    """Device failures that are seen only here. They must be of two workloads, and number three or span namespaces."""
    failures = (each for each in context.memory.failures or () if each.kind == "Device" and not each.is_explained)
    own = [each for each in failures if not alibis.has_alibi(each, context)]
    is_enough = len(own) >= ENOUGH or len({each.namespace for each in own}) > 1
    return own if is_enough and len({each.workload for each in own}) > 1 else []


def _tally(of_devices: list[JobFailure], of_gangs: list[JobFailure]) -> Iterator[str]:
    if of_devices:
        workloads = counted(len({each.workload for each in of_devices}), "workload")
        pods = listed([each.pod for each in reversed(of_devices)], 3)
        tally = f"{len(of_devices)} pods of {workloads} have failed here and on no other node"
        yield f"{tally} ({pods}): {of_devices[-1].meaning}"
    if of_gangs:
        pods = listed([each.pod for each in reversed(of_gangs)], 3)
        yield f"it is the only node that {len(of_gangs)} failed runs of multi-node jobs have in common ({pods})"


def _charges(context: NodeContext) -> tuple[list[JobFailure], list[JobFailure]]:
    common = [
        each
        for each in context.memory.failures or ()
        if each.is_common and not (each.is_disproved or each.is_explained)
    ]
    return _of_devices(context), common if len(common) >= ENOUGH else []


def _is_confirmed(failures: Sequence[JobFailure], context: NodeContext) -> bool:
    """A boot may have cured the machine, so one tenant's word after it cannot borrow another's from before."""
    recent = (each for each in failures if each.at > context.node.booted and each.worked_elsewhere)
    strong = (each for each in recent if (each.kind == "Device" or each.is_sole_suspect) and not each.proves_little)
    return len({each.namespace for each in strong}) > 1


def keeps_killing_jobs(context: NodeContext) -> Iterator[Finding]:
    """After a boot, the earlier failures add to a suspicion only once there has been another."""
    of_devices, of_gangs = _charges(context) if context.memory.failures else ([], [])
    charges = (*of_devices, *of_gangs)
    if not any(each.at > context.node.booted for each in charges):
        return
    evidence = "; and ".join(_tally(of_devices, of_gangs))
    test, newest = context.memory.test, max(each.at for each in charges)
    has_passed_test = test is not None and test.outcome == "Passed" and test.at >= newest and not of_gangs
    if _is_confirmed(charges, context) and not has_passed_test:
        evidence += ". Workloads of two namespaces among them run on other nodes"
        yield Finding(Reason.WORKLOADS_FAILING, evidence, _CONFIRMED, curable=False, source=Source.TWO_NAMESPACES)
    elif all(each.is_answered for each in charges):
        fix = f"It has passed its {'self-test' if has_passed_test else 'probe'} since, so it stays in service"
        yield Finding(Reason.WORKLOADS_FAILING, evidence, fix, warning=True, source=Source.WORKLOADS)
    else:
        yield Finding(Reason.WORKLOADS_FAILING, evidence, _FIX, source=Source.WORKLOADS)


def has_unanswered_failure(context: NodeContext) -> bool:
    """Whether a pod has just failed here as it would on a broken device, so that a probe should look."""
    oldest = max(context.node.booted, context.now - WINDOW)
    recent = (each for each in context.memory.failures or () if each.at > oldest)
    return any(each.kind == "Device" and not each.is_answered for each in recent)


def is_unsettled(context: NodeContext) -> bool:
    """Whether time alone may yet change what its failures say."""
    failures = context.memory.failures or ()
    has_several = len(failures) > 1 and context.now <= failures[-1].at + context.grace + WINDOW
    return has_several or alibis.any_is_fresh(context) or any(_is_open(each, context) for each in failures)


def namespaces_to_ask(context: NodeContext) -> tuple[str, ...]:
    """Where good runs of its failed workloads could confirm the charge, or clear it."""
    of_devices, of_gangs = _charges(context) if context.memory.failures else ([], [])
    is_recent = any(each.at > max(context.node.booted, context.now - _ASKED_FOR) for each in (*of_devices, *of_gangs))
    namespaces = {each.namespace for each in (*of_devices, *of_gangs)} if is_recent else set()
    return tuple(sorted(namespaces)) if of_gangs or len(namespaces) > 1 else ()
