"""Which repairs count against a machine: those for damage, and those for a fault that needed a reboot."""

from accelpool.api.reasons import Reason, State, Step
from accelpool.facts.attempt import Result
from accelpool.facts.record import RepairRecord
from accelpool.health.acceptance import has_lost_no_more, has_new_report
from accelpool.repair import restarts
from accelpool.repair.context import NodeRepair
from accelpool.repair.machines import keeps_coming_back
from accelpool.safety.workload import why_busy


def _comes_and_goes(repair: NodeRepair) -> bool:
    """A fault that no step cures may only look mended: a link between bursts, or a hot GPU while its job rests."""
    throttles = repair.verdict.reason is Reason.DEVICE_FAULT_MEASURED and not repair.verdict.cause.curable
    return repair.verdict.cause.comes_in_bursts or (throttles and bool(why_busy(repair.node, repair.cluster)))


def _is_accepted_damage(repair: NodeRepair) -> bool:
    """A node is closed when its plugin may offer a damaged device again. Nothing new has broken."""
    verdict, accepted = repair.verdict, repair.verdict.memory.acceptance
    if not (verdict.fatal and accepted and accepted.lost) or has_new_report(verdict.memory):
        return False
    return has_lost_no_more(verdict.count, accepted)


def _may_count(repair: NodeRepair) -> bool:
    """A fault of configuration does not, nor one that many nodes share."""
    verdict, guards = repair.verdict, repair.guards
    is_a_fault = bool(guards.roster.remedies(verdict)) or _comes_and_goes(repair)
    is_a_fault &= not _is_accepted_damage(repair)
    may_be_the_machines = verdict.reason.is_of_hardware or Step.RECYCLE in guards.roster.own_remedies(verdict)
    return is_a_fault and may_be_the_machines and not guards.too_many_unhealthy(verdict.node)


def _shows_damage(repair: NodeRepair) -> bool:
    return repair.verdict.fatal or repair.verdict.reason is Reason.SELF_TEST_FAILED or _comes_and_goes(repair)


def _restart_may_cure(repair: NodeRepair) -> bool:
    is_allowed = Step.RESTART_PLUGIN in repair.policy.steps and not restarts.are_spent(repair)
    return is_allowed and Step.RESTART_PLUGIN in repair.guards.roster.remedies(repair.verdict)


def _is_a_strike(repair: NodeRepair) -> bool:
    """As far as can be told before the cure."""
    needs_reboot = Step.REBOOT in repair.guards.roster.remedies(repair.verdict) and not _restart_may_cure(repair)
    return _may_count(repair) and (_shows_damage(repair) or needs_reboot)


def opened(record: RepairRecord, repair: NodeRepair) -> RepairRecord:
    """The record of a repair that begins now, and may turn out to count."""
    counted = int(repair.now) if _may_count(repair) else None
    boot = repair.verdict.node.boot_id if counted and not _shows_damage(repair) else None
    return record.but(counted=counted, counts_if_rebooted=boot)


def _restart_might_have_done(record: RepairRecord, repair: NodeRepair) -> bool:
    """Someone else's reboot does not show that one was needed, if a restart had worked or is not allowed.

    Nor does one that was asked for, unless a restart had failed.
    """
    is_the_plugins = record.counts_if_rebooted and record.cause in (Reason.DEVICES_UNHEALTHY, Reason.NOT_ADVERTISED)
    reboots = [each for each in record.attempts if each.step.disruptive and each.at >= (record.counted or 0)]
    if not is_the_plugins or not all(each.requested for each in reboots):
        return False
    last = record.attempt(Step.RESTART_PLUGIN)
    restart = last.result if last and last.tried >= (record.counted or 0) else None
    if reboots:
        return restart is not Result.FAILED
    return restart is Result.CURED or Step.RESTART_PLUGIN not in repair.policy.steps


def closed(record: RepairRecord, repair: NodeRepair) -> RepairRecord:
    """The record of a repair that has ended. A fault that went with no reboot is not held against the machine."""
    went_by_itself = record.counts_if_rebooted == repair.verdict.node.boot_id
    may_be_counted_again = repair.is_broken or repair.verdict.state is State.IGNORED  # The fault has not been cured.
    is_no_strike = went_by_itself or may_be_counted_again or _restart_might_have_done(record, repair)
    return record.but(counted=None if is_no_strike else record.counted, counts_if_rebooted=None)


def is_repeat_offender(repair: NodeRepair) -> bool:
    """A machine with two strikes still gets the restart that may cure it."""
    if repair.record.repeat_offender:
        return not _restart_may_cure(repair)
    return _is_a_strike(repair) and keeps_coming_back(repair.verdict.node, repair.record, repair.cluster, repair.now)
