"""For each node that takes no new jobs: since when, why, what it waits for, and who must act."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from shlex import quote

from accelpool.api import names
from accelpool.api.reasons import Guard, Reason, State, Step
from accelpool.api.repair import SELF_TEST
from accelpool.api.text import rfc3339, sentences
from accelpool.facts.cluster import Cluster
from accelpool.facts.record import RepairRecord, read_record
from accelpool.health.repairers import medik8s_is_at_work
from accelpool.health.roster import Roster
from accelpool.health.self_tests import must_pass_first
from accelpool.health.service import closing_taints
from accelpool.health.verdict import Verdict
from accelpool.placement.membership import is_assumed
from accelpool.repair.advice import advice, is_beyond_the_pool, unhold_command, was_made_in_vain
from accelpool.repair.decision import Decision
from accelpool.safety.workload import why_known_busy


class Actor(Enum):
    """Who must act, most urgent first."""

    PLATFORM = "platform team"
    VENDOR = "vendor"
    JOB_OWNER = "job's owner"
    CORDONER = "who cordoned it"
    HOLDER = "who holds it"
    OTHER = "another controller"
    ACCELPOOL = "accelpool"

    @property
    def is_a_person(self) -> bool:
        return self not in (Actor.OTHER, Actor.ACCELPOOL)


@dataclass(frozen=True)
class Move:
    actor: Actor
    waits: str
    command: str = ""
    """Empty where `accelpool explain` is all there is to run."""


@dataclass(frozen=True)
class Outage:
    verdict: Verdict
    roster: Roster
    decision: Decision
    cluster: Cluster
    now: float
    may_reboot: bool
    """Whether a provider could carry out a request for a reboot."""

    @property
    def name(self) -> str:
        """As a word of a command."""
        return quote(self.verdict.node.name)

    @property
    def record(self) -> RepairRecord:
        return read_record(self.verdict.node)

    @property
    def has_our_cordon(self) -> bool:
        return self.verdict.node.unschedulable and self.record.has_our_cordon

    @property
    def closed_by(self) -> str:
        node = self.verdict.node
        causes = {
            "hold": self.record.hold,
            "accelpool": self.has_our_cordon or (node.own_taints and not node.unschedulable),
            "a cordon": node.unschedulable,
            "NotReady": not node.ready,
            "its removal": self.verdict.reason is Reason.NODE_LEAVING,
            "a taint": closing_taints(self.verdict) or medik8s_is_at_work(node),
        }
        return next((cause for cause, holds in causes.items() if holds), "no devices")

    @property
    def since(self) -> float | None:
        """None where nothing in the cluster dates it."""
        verdict, node, record = self.verdict, self.verdict.node, self.record
        is_dark = node.ready and not verdict.count.allocatable
        times = (
            node.cordoned_at,
            record.cordon.at if record.cordon and node.unschedulable else 0,
            0 if node.ready else node.ready_changed,
            verdict.since if is_dark and node.condition else 0,
            record.began if node.own_taints else 0,
        )
        return min(filter(None, times), default=None)

    @property
    def why(self) -> str:
        verdict, record = self.verdict, self.record
        standing = (each for each in self.cluster.repairs.of(verdict.node.name) if not each.status.phase.ended)
        asked = (each for each in standing if each.asks_for_a_step and each.spec.node_uid == verdict.node.uid)
        if record.hold:
            return sentences(f"On hold {record.hold}", "" if verdict.reason.sound else verdict.finding)
        if verdict.state is not State.DEGRADED and (request := next(asked, None)):
            return f"A {request.step} was asked for {request.intent}"
        if not verdict.reason.sound:
            return verdict.finding
        if self.has_our_cordon:
            return f"It is sound again, after {record.cause}" if record.cause else "Its hold or its request has ended"
        taints = closing_taints(verdict)
        return f"It has the taint {taints[0]}" if taints else "No fault of its accelerators is known"

    @property
    def move(self) -> Move:
        return next(move for rule in _RULES if (move := rule(self)))


def _of_other_controllers(outage: Outage) -> Move | None:
    verdict = outage.verdict
    if verdict.reason is Reason.NODE_LEAVING:
        return Move(Actor.OTHER, "The node is being removed")
    is_theirs = verdict.reason.in_other_hands or medik8s_is_at_work(verdict.node)
    return Move(Actor.OTHER, "Another controller is at work on it") if is_theirs and not verdict.cause.stalled else None


def _of_hold(outage: Outage) -> Move | None:
    if not (hold := outage.record.hold) or outage.record.open_request:
        return None
    is_overdue = hold.until and hold.until < outage.now
    due = f", which {'is overdue since' if is_overdue else 'is due at'} {rfc3339(hold.until)}" if hold.until else ""
    if busy := why_known_busy(outage.verdict.node, outage.cluster):
        return Move(Actor.HOLDER, f"For its jobs to end, as {busy}. Then for the end of its hold{due}")
    unhold = unhold_command(outage.verdict)
    if outage.verdict.state is State.DEGRADED:
        waits = f"For its fault to be mended, and then for the end of its hold{due}: {unhold}"
        return Move(Actor.HOLDER, waits, _request(outage))
    return Move(Actor.HOLDER, f"For the end of its hold{due}", unhold)


def _of_self_test(outage: Outage) -> Move | None:
    verdict, asked = outage.verdict, outage.record.open_request
    is_asked_for = asked is not None and asked.step == SELF_TEST
    if not (is_asked_for or must_pass_first(verdict.node, verdict.pool, verdict.memory)):
        return None
    if verdict.pool.pause and not outage.cluster.test_pods.of(verdict.node.name):
        waits = "For its self-test, which does not start while the pool is paused"
        return Move(Actor.PLATFORM, waits, f"accelpool resume {quote(verdict.pool.name)}")
    if is_asked_for and (busy := why_known_busy(verdict.node, outage.cluster)):
        return Move(Actor.JOB_OWNER, f"For its jobs to end, as {busy}. Then for the self-test that was asked for")
    return None


def _of_offender(outage: Outage) -> Move | None:
    if outage.decision.guard is not Guard.REPEAT_OFFENDER:
        return None
    name, waits = outage.name, "It has needed three repairs in 30 days"
    if outage.verdict.node.is_in_a_cloud:
        return Move(Actor.PLATFORM, f"{waits}: replace it", f"accelpool repair {name} --step Recycle --reason TEXT")
    waits = f"{waits}: call the vendor. Once it is mended, run accelpool unhold {name} --test"
    return Move(Actor.VENDOR, waits, f"accelpool collect case-{name} --node {name}")


def _of_their_cordon(outage: Outage) -> Move | None:
    if not outage.verdict.node.unschedulable or outage.has_our_cordon or outage.record.open_request:
        return None
    if outage.verdict.reason.sound:
        return Move(Actor.CORDONER, "For an uncordon, once their work on it is done", f"kubectl uncordon {outage.name}")
    return Move(Actor.CORDONER, "It gets no step unless one is asked for", _request(outage))


def _of_brake(outage: Outage) -> Move | None:
    pool = outage.verdict.pool
    if not outage.decision.previewed:
        return None
    command = f"accelpool resume {quote(pool.name)}" if pool.pause else f"kubectl edit accelpool {quote(pool.name)}"
    return Move(Actor.PLATFORM, outage.decision.note, command)


_ENDS_BY_ITSELF = (Guard.CONCURRENCY_LIMIT, Guard.OUTSIDE_WINDOW, Guard.DAILY_LIMIT, Guard.INSPECTION_FAILED)


def _of_guard(outage: Outage) -> Move | None:
    guard = outage.decision.guard
    if not guard or guard in _ENDS_BY_ITSELF:
        return None
    return Move(Actor.JOB_OWNER if guard is Guard.DRAIN_BLOCKED else Actor.PLATFORM, outage.decision.note)


def _request(outage: Outage) -> str:
    """A request waits for the node's jobs, so it is safe to advise."""
    verdict = outage.verdict
    may_cure = Step.REBOOT in outage.roster.remedies(verdict) and not was_made_in_vain(
        Step.REBOOT, verdict, outage.roster
    )
    return f"accelpool repair {outage.name} --step Reboot --reason TEXT" if may_cure and outage.may_reboot else ""


def _of_no_step(outage: Outage) -> Move | None:
    verdict, decision = outage.verdict, outage.decision
    has_step = decision.doing or decision.action or decision.step not in (None, Step.CORDON)
    has_none_ahead = not has_step and (not decision.note or is_beyond_the_pool(verdict, outage.roster))
    if verdict.state in (State.DEGRADED, State.STALLED) and (decision.parks or has_none_ahead):
        fix = advice(verdict, outage.roster, outage.cluster) or decision.note
        return Move(Actor.PLATFORM, sentences("For a person", fix), _request(outage))
    if verdict.node.flagged(names.DO_NOT_REPAIR):
        return Move(Actor.PLATFORM, f"The node is marked {names.DO_NOT_REPAIR}=true")
    if not has_step and (not verdict.node.ready or set(closing_taints(verdict)) - verdict.node.own_taints):
        return Move(
            Actor.PLATFORM,
            "For a person to look at the machine and its kubelet",
            f"kubectl describe node {outage.name}",
        )
    return None


def _of_operator(outage: Outage) -> Move:
    decision, phase = outage.decision, outage.record.phase
    waits = decision.note or decision.summary or (phase.meaning if outage.has_our_cordon else "For its devices")
    if not is_assumed(outage.verdict.pool) and not outage.cluster.has_operator(outage.now):
        return Move(Actor.PLATFORM, sentences("The operator is not running", waits))
    return Move(Actor.ACCELPOOL, waits)


_RULES: tuple[Callable[[Outage], Move | None], ...] = (
    _of_hold,
    _of_self_test,
    _of_other_controllers,
    _of_offender,
    _of_their_cordon,
    _of_brake,
    _of_guard,
    _of_no_step,
    _of_operator,
)
"""The first that has an answer is heard."""
