"""Which of a pool's nodes get a self-test next, and which test pods can be deleted."""

from accelpool.api import names
from accelpool.api.pool import Pool
from accelpool.api.reasons import Reason, State
from accelpool.api.repair import SELF_TEST
from accelpool.api.spec import Occasion
from accelpool.facts.cluster import Cluster
from accelpool.facts.pod import Pod
from accelpool.facts.record import read_record
from accelpool.health import self_tests
from accelpool.health.containers import PULL_FAILURES
from accelpool.health.roster import Roster
from accelpool.health.verdict import Verdict
from accelpool.rollout.install import Install
from accelpool.safety.rules import hands_off
from accelpool.safety.workload import why_known_busy
from accelpool.vendors import vendor_of

AT_ONCE = 4
"""In each pool."""


def is_asked_for(verdict: Verdict) -> bool:
    """Whether the node is serving a request for a test, and has no result for it yet. A failure is tried twice."""
    record, test = read_record(verdict.node), verdict.memory.test
    if not (asked := record.open_request) or not record.phase.is_at_rest:
        return False
    is_first_failure = test is not None and test.outcome == "Failed" and not test.confirmed
    return asked.step == SELF_TEST and (not test or test.run == asked.last_test or is_first_failure)


def _is_fit(verdict: Verdict, install: Install) -> bool:
    """Whether nothing else is going on that a test would disturb, or be disturbed by."""
    node = verdict.node
    if node.labels.get(names.POOL_LABEL) != verdict.pool.name:
        return False  # It is only just joining the pool.
    if hands_off(node) or node.name in install.swapping or verdict.count.short:
        return False
    if not self_tests.may_be_tested(node, verdict.pool, verdict.memory):
        return False
    is_sound = verdict.state in (State.HEALTHY, State.UNKNOWN) or verdict.reason is Reason.TESTING
    return is_sound or (verdict.state is State.DEGRADED and is_asked_for(verdict))


def takes_a_slot(pod: Pod, roster: Roster, now: float) -> bool:
    """A pod that cannot start, or cannot end, tests nothing, and must not keep other nodes waiting."""
    verdict = roster.members.get(pod.node)
    cannot_start = any(state.waiting in PULL_FAILURES for state in pod.states)
    cannot_end = pod.deleted is not None and verdict is not None and now > pod.deleted + verdict.pool.spec.health.grace
    return verdict is not None and verdict.node.ready and not cannot_start and not cannot_end


def is_due(verdict: Verdict, install: Install, now: float) -> bool:
    settings, memory = verdict.pool.spec.health.self_test, verdict.memory
    stale = (
        not memory.test
        or memory.test.revision != self_tests.revision(verdict.pool)
        or now >= memory.test.at + settings.every
    )
    is_theirs = read_record(verdict.node).is_in_a_persons_hands(verdict.node)
    is_routine = Occasion.IDLE in settings.when and stale and not is_theirs
    is_wanted = memory.test_owed or is_routine or (memory.test_requested and is_asked_for(verdict))
    return bool(is_wanted) and not verdict.pool.pause and _is_fit(verdict, install)


def in_line(pool: Pool, roster: Roster, install: Install, now: float) -> list[Verdict]:
    """Those that are kept from jobs come first, then second tries, then whoever has waited longest."""

    def order(verdict: Verdict) -> tuple[bool, bool, float, str]:
        memory = verdict.memory
        return (
            verdict.reason is not Reason.TESTING,
            not (memory.test_owed or memory.test_requested),
            memory.test.at if memory.test else 0,
            verdict.node.name,
        )

    members = roster if Occasion.IDLE in pool.spec.health.self_test.when else roster.notable.values()
    return sorted((verdict for verdict in members if is_due(verdict, install, now)), key=order)


def _failures_allowed(pool: Pool, roster: Roster) -> int:
    """How many more members may fail a test that none has passed. One past maxUnhealthy shows a common cause."""
    return pool.spec.remediation.unhealthy_limit(len(roster)) + 1 - roster.tests["Failed"]


def may_start(verdict: Verdict, roster: Roster, running: int) -> bool:
    allowed = _failures_allowed(verdict.pool, roster)
    is_second_try = verdict.memory.test is not None and verdict.memory.test.outcome == "Failed"
    # If the failure budget is spent, say yes anyway: `obstacle` then records CouldNotRun, and the node stops waiting.
    return running < AT_ONCE and bool(roster.tests["Passed"] or is_second_try or running < allowed or allowed <= 0)


def obstacle(verdict: Verdict, roster: Roster) -> str:
    """Why the test cannot be run on this node, so that it must go on as it would with none."""
    vendor = vendor_of(verdict.pool)
    if not verdict.pool.spec.health.self_test.command and not vendor.has_own_checks:
        return f"There is no built-in test for {vendor.title} devices. Go without one, or set health.selfTest.command"
    failed_itself = verdict.memory.test is not None and verdict.memory.test.outcome == "Failed"
    if not roster.tests["Passed"] and _failures_allowed(verdict.pool, roster) <= 0 and not failed_itself:
        return "More members than maxUnhealthy have failed it and none has passed, so it is run on no more"
    return ""


def is_over(pod: Pod, verdict: Verdict | None, install: Install | None, cluster: Cluster) -> bool:
    """Whether its result is on the Node, or it can give none, or it must make way."""
    if not verdict or not install or not self_tests.is_current(pod, verdict.node, verdict.pool, verdict.memory.test):
        return True
    node = verdict.node
    stored = node.observed.memory.test if node.observed and node.observed.memory else None
    if verdict.memory.test and verdict.memory.test.run == pod.uid:
        return stored is not None and stored.run == pod.uid
    return bool(why_known_busy(node, cluster)) or pod.created < node.started - 1 or not _is_fit(verdict, install)
