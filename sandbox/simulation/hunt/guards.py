"""Whether a guard that the operator names is true. Troubles have ended by the time that these are asked."""

from collections.abc import Callable

from sandbox.controlplane.api import Json
from sandbox.simulation.apiserver.pods import is_deleted
from sandbox.simulation.clock import DAY, moment
from sandbox.simulation.hunt.case import ON_THE_MACHINE, Case
from sandbox.simulation.hunt.deed import Deed
from sandbox.simulation.hunt.truth import BUSY_MARKS, HEARSAY, IGNORE, NEVER, Truth, is_for_gpus, is_job, is_protected
from sandbox.simulation.transport import USER


def is_unwell(truth: Truth, case: Case) -> bool:
    """Whether the machine offers too little, or has said that it is broken. One that flaps counts."""
    has_failed_probe = truth.has_failed_probes_since(truth.booted)
    return (
        truth.short_at > case.now - HEARSAY
        or case.lacks_network_unlike_others(truth)
        or not truth.machine.works
        or bool(truth.damage or truth.measured_faults or truth.victims)
        or truth.stands_failed
        or has_failed_probe
    )


def is_held(case: Case) -> bool:
    """Whether a mark or a pod keeps the node from being emptied."""
    served = [each for each in case.requests if each.step == case.requests[0].step]
    may_evict_jobs = case.policy["drain"]["policy"] == "Evict" or any("evictAfter" in each.fields for each in served)
    api = case.scene.world.api
    return case.truth.is_marked(*BUSY_MARKS) or any(
        is_deleted(pod)
        or is_protected(pod)
        or (is_job(pod) and (not may_evict_jobs or _came_through_the_cordon(case, pod)))
        or api.find("PodDisruptionBudget", pod["metadata"]["labels"]["app"])
        for pod in case.truth.pods
    )


def _came_through_the_cordon(case: Case, pod: Json) -> bool:
    evictions = case.before("Evict")
    return bool(evictions) and moment(pod["metadata"]["creationTimestamp"]) >= evictions[0].now - 1


def is_planned(truth: Truth, case: Case) -> bool:
    """Whether the operator's last cordon of the machine was asked for, and the machine has had no fault since."""
    cordons = [deed for deed in case.earlier if deed.truth is truth and deed.effect.what == "Cordon"]
    return bool(cordons) and cordons[-1].on_request and max(truth.faulty_at, truth.broke_at) < cordons[-1].now - HEARSAY


def was_asked_for(truth: Truth, case: Case) -> bool:
    """Whether the operator's last cordon of the machine was a person's wish, whatever state the machine is in."""
    cordons = [deed for deed in case.earlier if deed.truth is truth and deed.effect.what == "Cordon"]
    return bool(cordons) and cordons[-1].on_request


def has_no_room(case: Case) -> bool:
    """For planned work."""
    out = (each for each in case.others if each.machine.cordoned_by or is_unwell(each, case))
    return sum(not each.is_on_hold for each in out) >= case.unhealthy_limit or _concurrency_limit(case)


def too_many_unhealthy(case: Case) -> bool:
    def counts(truth: Truth) -> bool:
        is_out = truth.machine.cordoned_by == USER and not is_planned(truth, case)
        is_a_persons = truth.is_on_hold or truth.machine.cordoned_by not in (None, USER)
        return not is_a_persons and (is_out or is_unwell(truth, case))

    return sum(map(counts, case.others)) + 1 > case.unhealthy_limit


def _concurrency_limit(case: Case) -> bool:
    return bool(len({each.machine for each in case.slots_taken}) >= case.policy["maxConcurrent"])


def _is_recycle(deed: Deed) -> bool:
    """A call that ended in an error may have been carried out."""
    return deed.effect.what == "Recycle" or (deed.effect.what, deed.effect.detail) == ("Refused", "Recycle")


def _recycles(case: Case) -> list[Deed]:
    """With those of the pool under an earlier name, whose machines may have brought them along."""
    find = case.scene.world.api.find
    made = (each for each in case.earlier if each.effect.what in ("Recycle", "Refused") and _is_recycle(each))
    return [each for each in made if each.pool_name == case.pool_name or not find("AcceleratorPool", each.pool_name)]


def _daily_limit(case: Case) -> bool:
    """Planned work gets three quarters of it."""
    share = 3 / 4 if "Recycle" in case.asked.values() else 1
    return bool(sum(each.now > case.now - DAY for each in _recycles(case)) >= case.policy["maxRecyclesPerDay"] * share)


def _is_overdue(case: Case) -> bool:
    """A machine that has outlived its recycle, or whose reboot has yet to happen."""
    outlived = any(not each.was_called_off for each in case.before("Recycle"))
    return outlived or any(each.is_under_way for each in case.before("Reboot"))


def _test_is_in_doubt(case: Case) -> bool:
    steps = (each for each in case.in_pool(*ON_THE_MACHINE) if each.truth is not case.truth)
    if not (case.truth.stands_failed and any(each.truth.failed_twice for each in steps)):
        return False
    return max(each.passed_at for each in case.members) < case.in_pool(*ON_THE_MACHINE)[-1].now + HEARSAY


def _replacements_failing(case: Case) -> bool:
    sound = (each.machine for each in case.others if not is_unwell(each, case) and not each.is_marked(IGNORE))
    newest = max((machine.joined for machine in sound if machine.spec.group == case.group), default=NEVER)
    # A node group's replacements fail whatever its pool is called.
    recycles = (each for each in case.earlier if _is_recycle(each) and each.group == case.group)
    in_vain = [each for each in recycles if each.now > newest - HEARSAY]
    return bool(len(in_vain) >= case.policy["maxFailedReplacements"])


_CHECKS: dict[str, Callable[[Case], bool]] = {
    "TooManyUnhealthy": too_many_unhealthy,
    "ConcurrencyLimit": _concurrency_limit,
    "ReplacementsFailing": lambda case: _test_is_in_doubt(case) or _replacements_failing(case),
    "DailyLimit": _daily_limit,
    "DrainBlocked": is_held,
    "OutsideWindow": Case.window_is_closed,
    "RepeatOffender": lambda case: case.strikes >= 2,
    "ProviderFailed": _is_overdue,
    "CordonedByOther": lambda case: case.machine.cordoned_by not in (None, USER),
    "NoProvider": lambda case: case.pool is not None and not is_for_gpus(case.pool),
}
"""Any other guard is about a refusal or an unreadable record, and cannot be true once the troubles have ended."""


def named_guard(case: Case) -> str:
    """A node that flaps is Starting in between, and then has no guard, so one stands for a grace."""
    guard, named_at = case.truth.guard
    return guard if named_at > case.now - case.scene.clocks.grace else ""


def has_true_guard(case: Case) -> bool:
    check = _CHECKS.get(named_guard(case))
    return bool(case.pool and check and check(case))
