"""Restarting the plugin again. A restart that cured is no strike: it is repeated when needed, ever less often."""

from accelpool.api.backoff import backoff
from accelpool.api.reasons import Step
from accelpool.facts.attempt import TRIES, Attempt, Result
from accelpool.facts.record import RepairRecord
from accelpool.health.verdict import Verdict
from accelpool.placement.plugins import is_behind_template
from accelpool.repair.context import NodeRepair

_LONGEST_PAUSE = 40
"""In graces: an hour by default."""
_REMEMBERED = 32


def last_restart(repair: NodeRepair) -> Attempt | None:
    """Unless it was of another plugin than the one that is at fault now."""
    last = repair.record.attempt(Step.RESTART_PLUGIN)
    return last if last and last.network == repair.verdict.network_at_fault else None


def relapses(repair: NodeRepair) -> int:
    """How many restarts in a row, up to the last, have cured the node for less than a grace."""
    last, observed = last_restart(repair), repair.verdict.observed
    if not last or last.requested:
        return 0
    if last.result is not Result.CURED:
        return (last.relapses or 0) if repair.record.unfinished(Step.RESTART_PLUGIN) else 0
    fell_short = (observed.short_since if observed else None) or repair.now
    if fell_short < last.tried:  # Another fault has stood all the while.
        fell_short = repair.verdict.since
    return (last.relapses or 0) + 1 if fell_short < last.tried + repair.grace else 0


def _has_been_whole_since(last: Attempt, repair: NodeRepair) -> bool:
    """Whether the node has had all its devices since, with no dearer step. What it lacks now is then a new fault."""
    observed = repair.verdict.observed
    fell_short = (observed.short_since if observed else None) or 0
    has_had_more = any(each.step.disruptive and each.tried > last.tried for each in repair.record.attempts)
    return not has_had_more and fell_short > max(last.deadline, repair.node.started + repair.grace)


def is_newly_dark(record: RepairRecord, verdict: Verdict) -> bool:
    """Whether the node offers nothing, and the last step that failed was made for another fault, or an earlier boot.

    Any plugin can miss a start of its kubelet. So this gets a restart, however far the repair has come.
    """
    last = next((each for each in reversed(record.attempts) if each.result is Result.FAILED), None)
    if not last or not verdict.dark_resource:
        return False
    return last.dark not in (None, verdict.dark_resource) or last.deadline < verdict.node.started


def has_stayed_newly_dark(repair: NodeRepair) -> bool:
    """For a grace of its own: a plugin that is registering again offers nothing for some seconds."""
    return repair.now >= repair.grace_ends and is_newly_dark(repair.record, repair.verdict)


def _would_bring_a_newer_pod(repair: NodeRepair) -> bool:
    """A network's pod that is behind its DaemonSet may be the fault, so no reboot is made while it is there."""
    plugin = repair.verdict.supply_at_fault.only_plugin if repair.verdict.network_at_fault else None
    return bool(plugin and plugin.daemonset and is_behind_template(plugin.pod, plugin.daemonset))


def are_spent(repair: NodeRepair) -> bool:
    """Whether restarts do not cure the present fault. One that failed for an earlier fault says nothing about it."""
    last, began = last_restart(repair), repair.record.began
    is_of_this_repair = last is not None and began is not None and last.deadline >= began
    if last and last.result is Result.FAILED and is_of_this_repair:
        is_another_fault = _has_been_whole_since(last, repair) or has_stayed_newly_dark(repair)
        is_another_fault |= last.failed_on_another_fault(repair.verdict.reason, repair.verdict.cause.remedies)
        return not (is_another_fault or _would_bring_a_newer_pod(repair))
    return relapses(repair) >= TRIES


def next_allowed(repair: NodeRepair) -> float:
    """The pause doubles with each restart of the last 24 hours."""
    made = repair.record.restarts_in_a_day(repair.now)
    if not made or repair.request or repair.record.unfinished(Step.RESTART_PLUGIN):
        return 0
    return made[-1] + backoff(repair.grace, len(made) - 1, _LONGEST_PAUSE * repair.grace)


def with_restart(record: RepairRecord, repair: NodeRepair) -> RepairRecord:
    """A retry is the same restart, and one that a person asked for is no sign of a fault."""
    if repair.request or record.unfinished(Step.RESTART_PLUGIN):
        return record
    return record.but(restarts=(*record.restarts_in_a_day(repair.now), int(repair.now))[-_REMEMBERED:])
