"""Requests for a step: which one a node takes up, and when that has ended.

Only the AcceleratorRepair gives leave for a step. What is stored on the Node only says how far it has got, and which
requests must never be taken up again.
"""

import math
from collections.abc import Mapping

from accelpool.api.phases import Phase
from accelpool.api.reasons import Reason, State, Step
from accelpool.api.repair import SELF_TEST, RepairPhase
from accelpool.facts.attempt import Attempt, Result
from accelpool.facts.cluster import Cluster
from accelpool.facts.node import Node
from accelpool.facts.record import MEMORY, RepairRecord, Requested
from accelpool.facts.repair import Repair
from accelpool.repair.attempts import fault_of, has_another_report
from accelpool.repair.context import NodeRepair
from accelpool.repair.decision import Decision, Write, uncordoned
from accelpool.repair.endings import fewer_ports
from accelpool.repair.ladder import no_provider, provider_for
from accelpool.safety.rules import hands_off

Ending = tuple[RepairPhase, str]
_UNDER_WAY = (Phase.RESTARTING, Phase.CALLING, Phase.AWAITING)


def _why_stopped(batch: str | None, stopped: Mapping[str, str]) -> str | None:
    failed = stopped.get(batch or "")
    return f"The rolling repair was stopped, because it failed on {failed}" if failed else None


def why_void(request: Repair, node: Node, stopped: Mapping[str, str]) -> str | None:
    """Why a request that the node is not serving must never be taken up.

    `stopped` has the ID of each rolling repair that has failed, with the node on which it did.
    """
    if request.is_new_to(node):
        return _why_stopped(request.batch, stopped)
    if request.is_withdrawn:
        return "It was cancelled"
    if request.status.started_at or request.token in node.spent_requests:
        return "It had been taken up or called off before, and a request is carried out only once"
    return "The node has booted since it was asked for"


def _object_of(asked: Requested, node: Node, cluster: Cluster) -> Repair | None:
    return next((each for each in cluster.repairs.of(node.name) if each.step and each.token == asked.key), None)


def being_served(record: RepairRecord, node: Node, cluster: Cluster) -> Repair | None:
    """The request that the node has taken up, while it stands."""
    request = _object_of(record.open_request, node, cluster) if record.open_request else None
    return request if request and request.asks_of(node) else None


def _waiting(node: Node, cluster: Cluster) -> list[Repair]:
    return [each for each in cluster.repairs.of(node.name) if each.asks_for_a_step and each.is_new_to(node)]


def _more_pressing(asked: Requested, node: Node, cluster: Cluster) -> Repair | None:
    """A later request which gives jobs less time. It must not wait behind this one, which its boot would end anyway."""
    request = _object_of(asked, node, cluster)
    patience = request.evict_after if request and request.evict_after is not None else math.inf
    later = _waiting(node, cluster)
    return next((each for each in later if each.evict_after is not None and each.evict_after < patience), None)


def has_given_way(record: RepairRecord, node: Node, cluster: Cluster) -> bool:
    """Whether the last request has been called off for a more pressing one, which will need its cordon."""
    last = record.request
    return bool(last and last.outcome is RepairPhase.CANCELLED and _more_pressing(last, node, cluster))


def take_up(repair: NodeRepair) -> Decision | None:
    """One at a time, oldest first. None if there is none, or it must wait for what the node is doing."""
    record, node, test = repair.record, repair.node, repair.verdict.memory.test
    waiting = _waiting(node, repair.cluster)
    if not waiting or record.open_request or record.phase in _UNDER_WAY or hands_off(node) or repair.verdict.pool.brake:
        return None
    last = _object_of(record.request, node, repair.cluster) if record.request else None
    if last and not last.status.phase.ended:
        return None  # The last one's outcome is kept until it has reached its object.
    request = min(waiting, key=lambda each: (each.created, each.name))
    asked = {"key": request.token, "step": request.step, "at": repair.now, "last_test": test and test.run}
    record = record.ended(repair.now) if record.phase is Phase.OVERRIDDEN else record
    record = record.but(
        request=Requested.model_validate(asked | {"batch": request.batch}), forget=round(repair.now + MEMORY, 3)
    )
    repair.guards.idle_node_waits |= not node.unschedulable  # Its pods are read only once it has a request.
    summary = f"take up the {request.step} that {request.name} asks for"
    return Decision(Write(record, spends=(request.token,)), starts=True, summary=summary)


def _by_attempt(attempt: Attempt, repair: NodeRepair) -> Ending | None:
    if attempt.result is Result.CURED and (ports := fewer_ports(attempt, repair)):
        return RepairPhase.FAILED, f"The {attempt.step} was made, and the node {ports}"
    if attempt.result is Result.CURED:
        return RepairPhase.SUCCEEDED, f"The {attempt.step} was made, and the node came back"
    if attempt.result is Result.FAILED:
        return RepairPhase.FAILED, f"The {attempt.step} was made, and had not worked by its deadline"
    if attempt.refused_for_good:
        return RepairPhase.FAILED, f"The {attempt.step} was not made, as {attempt.refusal}"
    return None


def _by_test(asked: Requested, repair: NodeRepair) -> Ending | None:
    test = repair.verdict.memory.test
    if not test or test.run == asked.last_test or (test.outcome == "Failed" and not test.confirmed):
        return None
    said = {"Passed": "passed", "Failed": "failed twice", "CouldNotRun": "could not run"}[test.outcome]
    return RepairPhase.SUCCEEDED if test.outcome == "Passed" else RepairPhase.FAILED, f"The test {said}: {test.message}"


def _untestable(repair: NodeRepair) -> Ending | None:
    verdict = repair.verdict
    is_lasting = verdict.state is State.DEGRADED or verdict.reason is Reason.ACCEPTED
    if verdict.count.short and is_lasting and repair.now >= repair.grace_ends and not repair.record.current:
        return RepairPhase.FAILED, f"No test was run, as it needs every device, and the node has {verdict.finding}"
    return None


def _impossible(step: Step, repair: NodeRepair) -> Ending | None:
    verdict = repair.verdict
    if step.disruptive and not provider_for(step, repair):
        return RepairPhase.FAILED, f"It cannot be made, as {no_provider(step, repair)}"
    if not step.disruptive and not verdict.supply_at_fault.only_plugin and verdict.reason is not Reason.STARTING:
        return RepairPhase.FAILED, "The node has no single plugin pod to restart"
    return None


def _called_off(asked: Requested, repair: NodeRepair) -> Ending | None:
    verdict, request = repair.verdict, _object_of(asked, repair.node, repair.cluster)
    if not request or not request.asks_of(repair.node):
        stands = request and not request.is_withdrawn
        return RepairPhase.CANCELLED, "The node has booted since it was asked for" if stands else "It was cancelled"
    if why := _why_stopped(asked.batch, repair.guards.stopped):
        return RepairPhase.CANCELLED, why
    if later := _more_pressing(asked, repair.node, repair.cluster):
        return RepairPhase.CANCELLED, f"{later.name} takes its place, with less time for the node's jobs"
    if verdict.state is State.IGNORED:
        return RepairPhase.CANCELLED, f"The node is {verdict.reason}: {verdict.cause.evidence}"
    return None


def _ending(asked: Requested, repair: NodeRepair) -> Ending | None:
    record, attempt = repair.record, repair.record.requested_attempt
    if attempt and (record.phase in _UNDER_WAY or (record.phase is Phase.BACKOFF and attempt.call)):
        return None
    if by_attempt := _by_attempt(attempt, repair) if attempt else None:
        return by_attempt
    if limit := repair.cluster.installation.limit:
        return RepairPhase.FAILED, f"It cannot be made, as {limit}"
    if asked.step == SELF_TEST:
        return _by_test(asked, repair) or _called_off(asked, repair) or _untestable(repair)
    return _called_off(asked, repair) or _impossible(Step(asked.step), repair)


def _is_back_with_its_old_fault(repair: NodeRepair) -> bool:
    """Whether the step was made on a broken node, and has left it no worse."""
    attempt, before, left = repair.record.requested_attempt, repair.record.fault, fault_of(repair.verdict)
    if not (attempt and attempt.result is Result.FAILED and before and left) or repair.pending_call:
        return False
    has_one_more = fewer_ports(attempt, repair) or has_another_report(before, attempt.subject, repair.verdict.memory)
    return left.reason == before.reason and left.lost <= before.lost and not has_one_more


def ended(repair: NodeRepair) -> Write | None:
    asked = repair.record.open_request
    if not asked or not (ending := _ending(asked, repair)):
        return None
    record = repair.record
    if asked.batch and _is_back_with_its_old_fault(repair):  # That says nothing against the step for other nodes.
        record = record.but(request=asked.but(batch=None))
        ending = RepairPhase.FAILED, f"The node has the same fault as before its {asked.step}. The other nodes go on"
    record = record.with_request_ended(*ending)
    return Write(record.but(draining=None) if record.by_request else record)


def undone(repair: NodeRepair) -> Decision | None:
    """A request that came to nothing on a broken node leaves its cordon, if the pool would set one anyway.

    On any other node, the cordon is lifted as every cordon of ours is: once the node has shown that it is sound.
    """
    record, attempt = repair.record, repair.record.requested_attempt
    was_made = attempt and attempt.result is not Result.REFUSED
    if not record.by_request or record.open_request or was_made or has_given_way(record, repair.node, repair.cluster):
        return None
    if not repair.is_broken or hands_off(repair.node) or repair.verdict.in_other_hands:
        return None
    if record.cordon and Step.CORDON in repair.policy.steps:
        return Decision(Write(record.but(by_request=None)))
    over = record.ended(repair.now)
    return Decision(uncordoned(over, "the request has ended.") if record.has_our_cordon else Write(over))
