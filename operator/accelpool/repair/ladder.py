"""Which step comes next: the cheapest that the pool allows, that can cure the node, and that has not been made."""

from dataclasses import dataclass, replace

from accelpool.api.reasons import CURES, Step
from accelpool.facts.attempt import Attempt, Result
from accelpool.facts.observed import Symptom
from accelpool.repair import relapses, restarts
from accelpool.repair.context import NodeRepair
from accelpool.repair.providers import choose_provider, why_none

_LONGEST_FLAP = 3
"""In graces: the time that a node takes to go round three causes, none of which lasts for one."""


@dataclass(frozen=True)
class Ladder:
    steps: list[Step]
    """Those that are left, cheapest first."""
    passed_over: str
    """Which cheaper steps are not among them, and why."""


def _remedies_for(symptom: Symptom, repair: NodeRepair) -> tuple[Step, ...]:
    """Those that the node would get if this were still its cause."""
    verdict = repair.verdict
    cause = replace(verdict.cause, reason=symptom.reason, curable=symptom.curable, cures=symptom.cures)
    as_it_was = replace(verdict, cause=cause)
    return () if as_it_was.only_cordons else repair.guards.roster.remedies(as_it_was)


def lasting_remedies(repair: NodeRepair) -> tuple[Step, ...] | None:
    """The remedies that the node has needed for a whole grace. None while it is too early for any step.

    A node that flaps between causes, such as 7 of 8 and 0 of 8, never shows one for that long. It gets the remedies
    that all of them share. A cause that comes back after a long pause is no flapping: it may be a kubelet's restart.
    """
    verdict, now = repair.verdict, repair.now
    remedies, observed = repair.guards.roster.remedies(verdict), verdict.observed
    if now >= repair.grace_ends:
        return remedies
    if not observed or now < max(observed.short_since or now, verdict.node.started) + repair.grace:
        return None
    *earlier, present = observed.symptoms

    def seen_within(graces: int) -> list[Symptom]:
        return [symptom for symptom in earlier if (symptom.ended or now) > now - graces * repair.grace]

    if not any(symptom.reason is present.reason for symptom in seen_within(_LONGEST_FLAP)):
        return None
    shared = set(remedies).intersection(*(_remedies_for(symptom, repair) for symptom in seen_within(1)))
    return tuple(step for step in remedies if step in shared)


def provider_for(step: Step, repair: NodeRepair) -> str | None:
    choice, node = repair.policy.choice(step), repair.verdict.node
    return choose_provider(step, choice, node, repair.cluster, repair.context.providers)


def no_provider(step: Step, repair: NodeRepair) -> str:
    return why_none(step, repair.policy.choice(step), repair.verdict.node, repair.cluster, repair.context.providers)


def _why_impossible(step: Step, repair: NodeRepair) -> str:
    """Only a definite no counts. Errors are retried for ever, since they say nothing about the node."""
    if step.disruptive and not provider_for(step, repair):
        return no_provider(step, repair)
    attempt = repair.record.attempt(step)
    return attempt.refusal if attempt and attempt.refused_for_good else ""


def _is_spent(attempt: Attempt, repair: NodeRepair, remedies: tuple[Step, ...]) -> bool:
    is_ruled_out = relapses.rules_out(attempt, repair.verdict, remedies)
    return is_ruled_out if attempt.step.disruptive else restarts.are_spent(repair)


def _unspent(repair: NodeRepair, allowed: list[Step], remedies: tuple[Step, ...]) -> list[Step]:
    """A relapse repeats no reboot, and no repair goes back behind a step of the pool's own that has failed in it."""
    record = repair.record
    spent = [attempt for attempt in record.attempts if _is_spent(attempt, repair, remedies)]
    present = (each for each in spent if record.began is not None and each.deadline >= record.began)
    failed = [CURES.index(each.step) for each in present if each.result is Result.FAILED and not each.requested]
    ahead = CURES[max(failed, default=-1) + 1 :]
    if restarts.has_stayed_newly_dark(repair):
        ahead = (Step.RESTART_PLUGIN, *ahead)
    return [step for step in allowed if step in ahead and all(each.step is not step for each in spent)]


def _possible(repair: NodeRepair, left: list[Step]) -> list[Step]:
    """With none possible, the last that has a provider is kept and tried again, so that its error stays in sight."""
    pending = repair.record.current
    if pending and pending.result is Result.INTENDED:
        return [step for step in left if step is pending.step]
    served = [step for step in left if not step.disruptive or provider_for(step, repair)]
    return [step for step in left if not _why_impossible(step, repair)] or served[-1:] or left[-1:]


def _why_passed_over(step: Step, repair: NodeRepair, left: list[Step]) -> str:
    if step in left:
        return _why_impossible(step, repair)
    attempt = repair.record.attempt(step)
    return "the node has relapsed since the last one" if attempt and attempt.result is Result.CURED else ""


def steps_left(repair: NodeRepair, remedies: tuple[Step, ...]) -> Ladder:
    allowed = [step for step in CURES if step in remedies and step in repair.policy.steps]
    left = _unspent(repair, allowed, remedies)
    steps = _possible(repair, left)
    cheaper = allowed[: allowed.index(steps[0])] if steps else []
    reasons = ((step, _why_passed_over(step, repair, left)) for step in cheaper)
    return Ladder(steps, ". ".join(f"{step} is passed over, as {why}" for step, why in reasons if why))
