"""What each AcceleratorRepair of a node should say. It is written from the repair, and never read back into one."""

from collections.abc import Mapping
from dataclasses import dataclass

from accelpool.api import names
from accelpool.api.phases import Phase
from accelpool.api.reasons import Reason, State, Step
from accelpool.api.repair import (
    ACCEPT,
    HOLD,
    MOST_ENTRIES,
    SELF_TEST,
    MadeStep,
    RepairPhase,
    RepairStatus,
)
from accelpool.api.text import clock, fingerprint, rfc3339, sentences
from accelpool.facts.attempt import Result
from accelpool.facts.cluster import Cluster
from accelpool.facts.node import Node
from accelpool.facts.record import RepairRecord, Requested
from accelpool.facts.repair import Repair
from accelpool.health.verdict import Verdict
from accelpool.repair import requests, timeline
from accelpool.repair.decision import Decision
from accelpool.repair.evidence import accelerators_of, driver_of, evidence_of, machine_of, new_evidence, short
from accelpool.repair.people import standing_hold, why_no_hold
from accelpool.safety.rules import hands_off
from accelpool.safety.workload import why_busy

REQUESTED = "Requested"


def own_name(node: Node, record: RepairRecord) -> str:
    """The name of the record of the repair that the operator has begun on the node. Empty while there is none."""
    if record.began is None or record.by_request or record.phase is Phase.OVERRIDDEN:
        return ""
    return f"{node.name[:50].rstrip('.-')}-{fingerprint([node.uid, record.began])}"


def closed(status: RepairStatus, phase: RepairPhase, message: str, now: float) -> RepairStatus:
    return status.but(phase=phase, message=short(sentences(message)), ended_at=rfc3339(now))


def after_node_went(status: RepairStatus, now: float, *, has_namesake: bool) -> RepairStatus:
    recycles = [step for step in status.steps if step.step == Step.RECYCLE and step.outcome != Result.REFUSED]
    if recycles and recycles[-1].outcome != "Cancelled":
        steps = tuple(
            timeline.ended(step, Result.CURED, now) if step is recycles[-1] else step for step in status.steps
        )
        return closed(status.but(steps=steps), RepairPhase.SUCCEEDED, "The machine was recycled, and is gone", now)
    if any(step.step == Step.REBOOT and step.outcome in (Result.STARTED, Result.FAILED) for step in status.steps):
        return closed(status, RepairPhase.FAILED, "The node went after its reboot, and not through accelpool", now)
    why = "The Node of that name has another UID than spec.nodeUID" if has_namesake else "The node is gone"
    return closed(status, RepairPhase.CANCELLED, why, now)


def outside_pools(repair: Repair, now: float) -> RepairStatus:
    phase = RepairPhase.CANCELLED if repair.status.started_at else RepairPhase.FAILED
    return closed(repair.status, phase, "The node is in no pool", now)


@dataclass(frozen=True)
class NodeHistory:
    verdict: Verdict
    record: RepairRecord
    decision: Decision
    stopped_rolls: Mapping[str, str]
    cluster: Cluster
    now: float

    def first_status(self) -> RepairStatus:
        observed, began = self.verdict.observed, self.record.began or self.now
        since = min(began, observed.short_since or began) if observed else began
        return RepairStatus(reason=short(self.record.cause or self.verdict.reason), started_at=rfc3339(since))

    def of_own(self, name: str, status: RepairStatus) -> RepairStatus:
        """For an object with no request."""
        verdict, record = self.verdict, self.record
        if name == own_name(verdict.node, record):
            return self._going_on(self._with_facts(status if status.started_at else self.first_status(), own=True))
        if not status.started_at:
            return closed(status, RepairPhase.CANCELLED, "It asks for nothing, and records no repair", self.now)
        status = status.but(steps=timeline.steps(status.steps, record, self.now, since=None))
        status = status.but(step=status.steps[-1].step) if status.steps else status
        if record.phase is Phase.OVERRIDDEN:
            return closed(status, RepairPhase.CANCELLED, "Someone uncordoned the node", self.now)
        if names.REPAIR_ANNOTATION not in verdict.node.annotations or verdict.state is State.IGNORED:
            return closed(status, RepairPhase.CANCELLED, f"It was ended by hand: {verdict.finding}", self.now)
        how = ", with its fault accepted" if verdict.reason is Reason.ACCEPTED else ""
        return closed(status, RepairPhase.SUCCEEDED, f"The node is back in service{how}", self.now)

    def of_request(self, request: Repair) -> RepairStatus:
        asked, node = self.record.request, self.verdict.node
        status = request.status.but(pool=self.verdict.pool.name, reason=REQUESTED, step=request.step)
        if request.step in (HOLD, ACCEPT) and (said := self._of_intent(request, status)):
            return said
        if asked and asked.key == request.token:
            return self._of_served(status.but(started_at=rfc3339(asked.at)), asked)
        if why := requests.why_void(request, node, self.stopped_rolls):
            return closed(status, RepairPhase.CANCELLED, why, self.now)
        return status.but(phase=RepairPhase.WAITING, message=short(sentences(self._why_not_taken_up(request))))

    def _of_intent(self, request: Repair, status: RepairStatus) -> RepairStatus | None:
        """For a hold or an acceptance that has taken effect. None for any other."""
        node, hold, acceptance = self.verdict.node, self.record.hold, self.verdict.memory.acceptance
        begun = status.but(
            started_at=status.started_at or rfc3339(self.now),
            machine=status.machine or machine_of(self.verdict, self.cluster),
        )
        if acceptance and acceptance.key == request.token and request.created <= acceptance.at + 1:
            is_stored = request.token in node.spent_requests
            return closed(begun, RepairPhase.SUCCEEDED, f"Accepted {acceptance}", self.now) if is_stored else status
        if hold and hold.key == request.token:
            return self._with_evidence(begun).but(phase=RepairPhase.RUNNING, message=short(f"On hold {hold}."))
        if request.step == HOLD and status.started_at and standing_hold(node, self.record, self.cluster) is not request:
            why = "The hold has ended" if request.is_withdrawn else "A newer hold has replaced it"
            return closed(status, RepairPhase.SUCCEEDED, why, self.now)
        return status if status.started_at and request.step == HOLD else None

    def _why_not_taken_up(self, request: Repair) -> str:
        node, pool = self.verdict.node, self.verdict.pool
        if request.step == ACCEPT:
            return f"It waits until the node can be judged: {self.verdict.finding}"
        held = why_no_hold(node, pool, self.cluster) if request.step == HOLD else (hands_off(node) or pool.brake)
        if held:
            return f"It waits, as {held}"
        if request.step != HOLD and (self.record.open_request or not self.record.phase.is_at_rest):
            return "It waits for the step or the request that came before it"
        if self.decision.quiet_until:
            return (
                f"It starts at {clock(self.decision.quiet_until)}. "
                "Steps wait a little after the pool is edited, or the operator starts"
            )
        return self.decision.note if self.decision.guard else "It is about to be taken up"

    def _of_served(self, status: RepairStatus, asked: Requested) -> RepairStatus:
        verdict = self.verdict
        status = self._with_facts(status, own=False).but(step=asked.step)
        if asked.step == SELF_TEST:
            status = self._with_test(status, asked)
        if not asked.outcome:
            return self._testing(status) if asked.step == SELF_TEST else self._going_on(status).but(step=asked.step)
        if self._awaits_uncordon() and not requests.has_given_way(self.record, verdict.node, self.cluster):
            return status.but(phase=RepairPhase.RUNNING, message=short(sentences(asked.why or "", self.decision.note)))
        fault = verdict.finding if verdict.state is State.DEGRADED and asked.step != SELF_TEST else ""
        return closed(status, asked.outcome, sentences(asked.why or "", fault), self.now)

    def _awaits_uncordon(self) -> bool:
        verdict, record = self.verdict, self.record
        is_ours_to_lift = record.by_request and record.has_our_cordon and not hands_off(verdict.node)
        is_well = verdict.reason.sound or (verdict.reason is Reason.TESTING and bool(record.requested_attempt))
        return bool(is_ours_to_lift and is_well) and record.phase not in (Phase.HELD, Phase.OVERDUE)

    def _with_test(self, status: RepairStatus, asked: Requested) -> RepairStatus:
        test = self.verdict.memory.test
        if not asked.outcome or not test or test.run == asked.last_test:
            return status
        made = MadeStep(step=SELF_TEST, outcome=test.outcome, started_at=rfc3339(asked.at), ended_at=rfc3339(test.at))
        return status.but(steps=(made,))

    def _testing(self, status: RepairStatus) -> RepairStatus:
        node = self.verdict.node
        if self.cluster.test_pods.of(node.name):
            return status.but(phase=RepairPhase.RUNNING, message="The test is running.")
        why = hands_off(node) or why_busy(node, self.cluster) or (self.verdict.count.short and self.verdict.finding)
        waits = f"It waits for an idle node with every device: {why}." if why else "The test waits for its turn."
        return status.but(phase=RepairPhase.WAITING, message=short(waits))

    def _going_on(self, status: RepairStatus) -> RepairStatus:
        decision = self.decision
        if decision.action and not decision.note and status.message:
            return status  # It is between two things, for as long as one write takes.
        step = decision.step or (status.steps[-1].step if status.steps else "")
        phase = RepairPhase.RUNNING if decision.doing else RepairPhase.WAITING
        return status.but(phase=phase, step=str(step), message=short(sentences(decision.note or self.verdict.finding)))

    def _with_evidence(self, status: RepairStatus) -> RepairStatus:
        verdict, machine = self.verdict, status.machine or machine_of(self.verdict, self.cluster)
        evidence = (*status.evidence, *new_evidence(map(short, evidence_of(verdict, self.cluster)), status.evidence))
        return status.but(
            machine=machine.but(driver=machine.driver or driver_of(verdict, self.cluster)),
            accelerators=accelerators_of(verdict, self.cluster, status.accelerators),
            evidence=evidence[:MOST_ENTRIES],
        )

    def _with_facts(self, status: RepairStatus, *, own: bool) -> RepairStatus:
        """Adds the machine, the evidence, the steps and the pods as they are now."""
        since = rfc3339(self.record.began or self.now) if own else status.started_at
        return self._with_evidence(status).but(
            steps=timeline.steps(status.steps, self.record, self.now, since=since, only_requested=not own),
            pool=self.verdict.pool.name,
            pods=timeline.pods(status.pods, self.verdict, self.record, self.cluster, self.now),
        )
