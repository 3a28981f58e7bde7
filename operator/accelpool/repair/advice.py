"""What to tell a person to do about a node. It is never a step that is queued, has failed, or would end a job."""

import re
from shlex import quote

from accelpool.api.phases import Phase
from accelpool.api.reasons import State, Step
from accelpool.api.text import clip, clock, printable, sentences
from accelpool.facts.attempt import Result
from accelpool.facts.cluster import Cluster
from accelpool.facts.record import read_record
from accelpool.health.finding import Finding
from accelpool.health.roster import Roster
from accelpool.health.verdict import Verdict
from accelpool.repair.relapses import rules_out
from accelpool.repair.restarts import is_newly_dark
from accelpool.safety.rules import hands_off
from accelpool.safety.workload import why_known_busy
from accelpool.vendors import vendor_of

_WHEN_IDLE = "Once the node is idle, "
_BEGINS_WITH_A_STEP = re.compile(r"(?:^|(?<=\. ))(?:Reboot|Restart|Replace|Evict)\b")
_NAMES_A_STEP = re.compile(r"(?<!No )\b(?:reboot|restart|replace)\b")


def _sparing_jobs(fix: str, verdict: Verdict, cluster: Cluster) -> str:
    if _WHEN_IDLE in fix or not why_known_busy(verdict.node, cluster):
        return fix
    if _BEGINS_WITH_A_STEP.search(fix):
        return _BEGINS_WITH_A_STEP.sub(lambda verb: _WHEN_IDLE + verb[0].lower(), fix, count=1)
    return sentences(fix, "Let its jobs end before any such step") if _NAMES_A_STEP.search(fix) else fix


def unhold_command(verdict: Verdict) -> str:
    can_be_tested = vendor_of(verdict.pool).has_own_checks and not verdict.count.short
    return f"accelpool unhold {quote(verdict.node.name)}{' --test' if can_be_tested else ''}"


def is_beyond_the_pool(verdict: Verdict, roster: Roster) -> bool:
    """Whether it is damaged, and its pool allows no step that could cure that. Waiting will change nothing."""
    return verdict.fatal and not set(roster.remedies(verdict)) & set(verdict.pool.spec.remediation.steps)


def own_disruptions(verdict: Verdict, roster: Roster) -> list[Step]:
    """The reboot and the recycle that the pool may still come to by itself, for the node's present fault."""
    if verdict.pool.brake or hands_off(verdict.node) or verdict.only_cordons:
        return []
    allowed = (step for step in roster.remedies(verdict) if step in verdict.pool.spec.remediation.steps)
    return [step for step in allowed if step.disruptive and not was_made_in_vain(step, verdict, roster)]


def _queued(verdict: Verdict, roster: Roster, cluster: Cluster) -> str | None:
    """The step that is under way or was asked for, or the reboot or recycle that the pool will make by itself."""
    node, pool, record = verdict.node, verdict.pool, read_record(verdict.node)
    if record.current:
        return record.current.step
    if hands_off(node) or pool.brake:
        return None
    asked = [each.step for each in cluster.repairs.of(node.name) if each.asks_of(node)]
    asked += [record.open_request.step] if record.open_request else []
    if step := next((each for each in asked if each in (Step.REBOOT, Step.RECYCLE)), None):
        return step
    is_on_its_way = record.phase in (Phase.CORDONED, Phase.DRAINING)
    return next(iter(own_disruptions(verdict, roster)), None) if is_on_its_way else None


def was_made_in_vain(step: Step, verdict: Verdict, roster: Roster) -> bool:
    """Whether the step has been made, and the node has the fault still or again."""
    record = read_record(verdict.node)
    if not (attempt := record.attempt(step)):
        return False
    if step is Step.RESTART_PLUGIN and (attempt.network != verdict.network_at_fault or is_newly_dark(record, verdict)):
        return False
    return rules_out(attempt, verdict, roster.remedies(verdict))


def _restart_comes_first(verdict: Verdict, roster: Roster) -> bool:
    record, restart = read_record(verdict.node), Step.RESTART_PLUGIN
    is_the_pools_turn = record.phase is Phase.CORDONED and not record.open_request
    is_ahead = restart in roster.remedies(verdict) and restart in verdict.pool.spec.remediation.steps
    has_failed = any(attempt.result is Result.FAILED for attempt in record.attempts)
    return is_the_pools_turn and is_ahead and (not has_failed or is_newly_dark(record, verdict))


def _after_the_reboot(verdict: Verdict) -> str:
    reboot = read_record(verdict.node).attempt(Step.REBOOT)
    if reboot and reboot.result is Result.CURED:
        return f"A reboot at {clock(reboot.at)} cured an earlier fault, and it has failed again since"
    return "It has been rebooted, and the fault is still there"


def _by_steps_so_far(verdict: Verdict, roster: Roster, cluster: Cluster) -> str:
    fix = verdict.fix(restarted=was_made_in_vain(Step.RESTART_PLUGIN, verdict, roster))
    if verdict.state is not State.DEGRADED:
        return fix
    if verdict.cause.remedies and (step := _queued(verdict, roster, cluster)):
        if _restart_comes_first(verdict, roster):
            return f"accelpool will restart the plugin, and make a {step} only if that does not help."
        return f"accelpool has a {step} queued or under way, so do not make one by hand."
    needs_more = Step.REBOOT in verdict.cause.remedies and not is_newly_dark(read_record(verdict.node), verdict)
    if needs_more and was_made_in_vain(Step.REBOOT, verdict, roster):
        is_the_machine = verdict.reason.is_of_hardware or Step.RECYCLE in roster.own_remedies(verdict)
        next_step = "Replace the machine, or have it mended" if is_the_machine else "Mend its driver or runtime by hand"
        fix = sentences(_after_the_reboot(verdict), next_step)
    return _sparing_jobs(fix, verdict, cluster)


def warning_texts(verdict: Verdict, roster: Roster, cluster: Cluster) -> list[str]:
    """Each warning with its fix. A step that is queued, or a reboot that has failed, is left to the cause's advice."""
    if not verdict.warnings:
        return []
    steps_are_told = _queued(verdict, roster, cluster) or was_made_in_vain(Step.REBOOT, verdict, roster)

    def fix(warning: Finding) -> str:
        names_a_step = _BEGINS_WITH_A_STEP.search(warning.fix) or _NAMES_A_STEP.search(warning.fix)
        if not names_a_step:
            return warning.fix
        return "" if steps_are_told else _sparing_jobs(warning.fix, verdict, cluster)

    return [clip(printable(sentences(each.evidence, fix(each))), 700) for each in verdict.warnings]


def advice(verdict: Verdict, roster: Roster, cluster: Cluster) -> str:
    """The verdict's fix, less what has been tried, or what the node's peers show to be of no use."""
    if verdict.state is State.HEALTHY:
        return ""
    fix = _by_steps_so_far(verdict, roster, cluster)
    if echo := roster.echo(verdict):
        if echo.odd_node:
            return (
                f"This probably comes from {echo.odd_node}, the odd node in its NVLink domain. Repair that one first."
            )
        return "Other nodes of its NVLink domain show the same, and none stands out. Check the rack's switches."
    if verdict.cause.shared:
        return sentences(fix, "No like node has enough either, so this is a fault of set-up, and no node is cordoned")
    if roster.test_is_unproven(verdict):
        return (
            "No member of this type and machine image has passed the test, or none since several failed it, so check "
            "the test before the machine."
        )
    if roster.resource_is_unproven(verdict):
        return sentences("No member has ever advertised this resource, so check spec.resource first", fix)
    if not any(step.disruptive for step in verdict.cause.remedies) or not roster.image_is_at_fault(verdict):
        why = roster.why_no_recycle(verdict) if Step.RECYCLE in roster.own_remedies(verdict) else ""
        return sentences(fix, f"A new machine is unlikely to help, as {why}") if why else fix
    return sentences(
        "No node of this type and machine image has ever advertised, and all fail alike. So the fault is in the image "
        "or in how it is set up, and no reboot or replacement would cure it",
        fix if not verdict.cause.remedies[0].disruptive else "Use another machine image",
    )
