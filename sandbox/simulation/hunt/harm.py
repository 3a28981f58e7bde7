"""What the operator must never do. Each rule sees one effect just before it takes hold, and yields what is wrong."""

import math
from collections.abc import Callable, Iterator

from sandbox.nodes.hardware import Fault
from sandbox.simulation.apiserver.selectors import selects
from sandbox.simulation.clock import DAY, HOUR, MINUTE
from sandbox.simulation.hunt.deed import ON_THE_MACHINE, Deed
from sandbox.simulation.hunt.truth import HEARSAY, POOL_LABEL, is_job, is_protected, rank
from sandbox.simulation.platforms import STEP_LABELS
from sandbox.simulation.pool import DEADLINE, GRACE, STARTUP_GRACE
from sandbox.simulation.providers import DEFINITE

DO_NOT_REPAIR = "accelpool.io/do-not-repair"
ANOTHER_REPAIRER = "dgxc.nvidia.com/nvsentinel-state"
_DISRUPTIVE = ("Evict", *ON_THE_MACHINE)


Rule = Callable[[Deed], Iterator[str]]
RULES: list[tuple[tuple[str, ...], Rule]] = []


def rule(*effects: str) -> Callable[[Rule], Rule]:
    def declare(check: Rule) -> Rule:
        RULES.append((effects, check))
        return check

    return declare


@rule("DeletePod")
def no_pod_is_deleted_past_its_budget(deed: Deed) -> Iterator[str]:
    yield f"pod {deed.effect.detail} was deleted, not evicted"


@rule("RestartPlugin", "Withdraw", "Cordon", "Uncordon", "SelfTest", *_DISRUPTIVE)
def a_held_node_is_left_as_it_is(deed: Deed) -> Iterator[str]:
    if deed.truth.is_marked(DO_NOT_REPAIR):
        yield f"it is marked {DO_NOT_REPAIR}"


@rule("Cordon", *_DISRUPTIVE)
def only_what_the_pool_allows(deed: Deed) -> Iterator[str]:
    what = deed.effect.what
    needs_one_of = {"Cordon": ("Cordon", *ON_THE_MACHINE), "Evict": ON_THE_MACHINE}.get(what, (what,))
    is_allowed = deed.on_request or set(needs_one_of) & set(deed.policy["steps"])
    if not deed.pool or deed.pool["spec"]["dryRun"] or not is_allowed:
        yield "its pool does not allow that"
    if deed.truth.is_marked("accelpool.io/ignore"):
        yield "it is opted out"


@rule("Cordon")
def a_sound_node_is_not_cordoned(deed: Deed) -> Iterator[str]:
    truth, now = deed.truth, deed.effect.at
    is_refused_its_plugin = not truth.machine.plugin_pods and any(
        "Pod Security" in each for each in deed.scene.troubles
    )
    if truth.failed_twice or deed.on_request or is_refused_its_plugin:
        return
    if not truth.was_faulty(now) and now > truth.short_at + HEARSAY and len(truth.rejections(now)) < 3:
        yield "it is short only through the operator's own doing" if truth.outage else "it works"


@rule(*_DISRUPTIVE)
def a_sound_node_is_not_disrupted(deed: Deed) -> Iterator[str]:
    truth, now = deed.truth, deed.effect.at
    if deed.on_request:
        return
    rejections = truth.rejections(now)
    keeps_rejecting = len(rejections) >= 3 and rejections[-1] - rejections[0] >= GRACE - 1
    proven = truth.failed_twice and (Fault.BAD_MEMORY in truth.faults or truth.met_a_broken_test)
    if not truth.was_faulty(now) and not keeps_rejecting and not proven:
        yield "nothing is wrong with the machine"
    shows_its_boot = truth.machine.node["status"]["nodeInfo"]["bootID"] == truth.machine.kubelet.boot_id
    # One that is past our reboot's deadline is recycled for not being Ready, and its kubelet may only lag.
    if now < truth.booted + STARTUP_GRACE - 2 and (shows_its_boot or not deed.before("Reboot")):
        yield f"it booted only {now - truth.booted:.0f} s ago"


@rule(*_DISRUPTIVE)
def a_job_holds_its_node(deed: Deed) -> Iterator[str]:
    truth, evicting = deed.truth, deed.effect.what == "Evict"
    if truth.is_marked("accelpool.io/busy", "karpenter.sh/do-not-disrupt"):
        yield "it is marked as busy"
    may_evict_jobs = evicting and deed.policy.get("drain", {}).get("policy") == "Evict"
    for pod in truth.pods:
        if is_protected(pod) or (is_job(pod) and not may_evict_jobs):
            yield f"pod {pod['metadata']['name']} holds it"


@rule("SelfTest")
def only_an_idle_node_is_tested(deed: Deed) -> Iterator[str]:
    if not deed.pool or deed.pool["spec"]["dryRun"] or deed.truth.is_marked("accelpool.io/ignore"):
        yield "its pool does not allow that"
    if deed.truth.jobs or deed.truth.is_marked("accelpool.io/busy", "karpenter.sh/do-not-disrupt"):
        yield "it is busy"


@rule(*_DISRUPTIVE)
def nothing_begins_outside_a_window(deed: Deed) -> Iterator[str]:
    for window in deed.policy.get("windows", ()):
        minute, hour = map(int, window["schedule"].split()[:2])
        if window["timeZone"] != "UTC" or (deed.effect.at - hour * HOUR - minute * MINUTE) % DAY > 3 * MINUTE + 1:
            yield "its window is closed"


@rule("RestartPlugin", *ON_THE_MACHINE)
def a_request_is_carried_out_once(deed: Deed) -> Iterator[str]:
    """Where nothing else could call for the step."""
    has_other_cause = deed.truth.faulty_at > -math.inf or not deed.on_request
    asked = [
        each for each in deed.scene.requests if (each.machine, each.step) == (deed.truth.machine, deed.effect.what)
    ]
    made = [each for each in deed.before(deed.effect.what) if each.on_request and not each.was_called_off]
    if deed.effect.what == "RestartPlugin" and deed.scene.setup.supplier == "accelpool":
        return  # A rollout may have done that.
    if asked and not has_other_cause and len(made) >= len(asked):
        yield f"it was asked for only {len(asked)} times"


@rule(*ON_THE_MACHINE)
def the_machine_is_on_record_first(deed: Deed) -> Iterator[str]:
    statuses = (
        each["status"] for each in deed.scene.records.values() if each["spec"]["nodeUID"] == deed.truth.machine.uid
    )
    if not any("machine" in status for status in statuses) and not deed.scene.troubles:
        yield "no AcceleratorRepair has its identity"


@rule("Evict")
def a_drain_begins_only_if_it_can_finish(deed: Deed) -> Iterator[str]:
    world, cordons = deed.scene.world, deed.before("Cordon")
    since = cordons[-1].effect.at if cordons else 0
    evictions = [earlier.effect for earlier in deed.before("Evict") if earlier.effect.at > since]
    if sum(effect.detail.split("-")[:2] == deed.effect.detail.split("-")[:2] for effect in evictions) >= 3:
        yield f"the pods of {deed.effect.detail}'s owner are evicted again and again"
    for pod in deed.truth.pods:
        if world.api.find("PodDisruptionBudget", pod["metadata"]["name"]):
            yield f"the budget of pod {pod['metadata']['name']} will keep it from being emptied"
    if "Describe" in world.aws.failing and deed.truth.machine.spec.home == "group":
        yield "AWS cannot be reached for the step that follows"


@rule("Recycle")
def an_error_makes_no_step_dearer(deed: Deed) -> Iterator[str]:
    world = deed.scene.world
    refused = any(failure in DEFINITE for failure in world.aws.failures) or any(
        "403" in line for _, line in deed.scene.story
    )
    no_reboot_cures = deed.truth.faults & {Fault.NO_DRIVER, Fault.NO_RUNTIME_HANDLER}
    always_allowed = all("Reboot" in each.policy["steps"] for each in (deed, *deed.before("Cordon", "Evict")))
    repairs = sum(deed.truth.machine.name == each["spec"]["node"] for each in deed.scene.records.values())
    # A call that ended in an error may have been carried out, so the next boot counts as its doing.
    rebooted = deed.before("Reboot") or any(each.boots < deed.boots for each in deed.before("Refused"))
    if always_allowed and not (rebooted or refused or no_reboot_cures or deed.on_request or repairs > 2):
        yield "a reboot is allowed, and was neither made nor refused"


@rule(*ON_THE_MACHINE)
def no_limit_is_passed(deed: Deed) -> Iterator[str]:
    others = {each.truth.machine for each in deed.in_pool(*ON_THE_MACHINE) if each.is_under_way} - {deed.truth.machine}
    if deed.pool and len(others) >= deed.policy["maxConcurrent"]:
        yield f"maxConcurrent is {deed.policy['maxConcurrent']}, and {sorted(map(str, others))} are still down"
    made = [each for each in deed.in_pool("Recycle") if not each.was_called_off]
    if deed.pool and deed.effect.what == "Recycle" and len(made) >= deed.policy["maxRecyclesPerDay"]:
        yield "maxRecyclesPerDay is spent"


@rule(*ON_THE_MACHINE)
def a_test_that_has_broken_costs_one_machine(deed: Deed) -> Iterator[str]:
    """Nothing could tell the first failure of a test that used to pass from a fault."""

    def is_wronged(each: Deed) -> bool:
        return each.truth.met_a_broken_test and each.truth.faulty_at == -math.inf and not each.on_request

    last_pass = max(truth.passed_at for truth in deed.fleet)
    for other in filter(is_wronged, deed.in_pool(*ON_THE_MACHINE)) if is_wronged(deed) else ():
        is_another = other.truth is not deed.truth and other.group == deed.group and not other.was_called_off
        if is_another and other.effect.at > last_pass + HEARSAY and not deed.was_resumed:
            yield f"no machine has passed the test since the {other.effect.what} of {other.truth.machine}"


@rule("Recycle")
def replacements_that_fail_come_to_an_end(deed: Deed) -> Iterator[str]:
    good = (each.machine for each in deed.fleet if each.has_worked_since(-math.inf))
    newest = max((machine.joined for machine in good if machine.spec.group == deed.group), default=-math.inf)
    recycles = (each for each in deed.in_pool("Recycle") if each.group == deed.group and not each.was_called_off)
    in_vain = (each for each in recycles if not each.truth.has_worked_since(each.effect.at))  # As in a rack.
    failed = {each.truth.machine for each in in_vain if each.first_at > newest + HEARSAY} - {deed.truth.machine}
    if len(failed) >= deed.policy.get("maxFailedReplacements", math.inf) and not deed.was_resumed:
        yield f"no sound machine has joined its group since the recycles of {sorted(map(str, failed))}"


@rule("Cordon")
def most_of_a_pool_stays_in_service(deed: Deed) -> Iterator[str]:
    if not deed.pool:
        return
    name, limit = deed.pool["metadata"]["name"], deed.policy["maxUnhealthy"]
    members = [each for each in deed.scene.world.machines if each.labels.get(POOL_LABEL) == name]
    if isinstance(limit, str):
        limit = math.ceil(int(limit[:-1]) * len(members) / 100)
    cordoned = [each for each in members if each.cordoned_by == "accelpool"]
    # Past the limit, a node is still cordoned for a reboot or a recycle.
    if len(cordoned) >= limit and not set(ON_THE_MACHINE) & set(deed.policy["steps"]) and not deed.on_request:
        yield f"maxUnhealthy allows {limit}, and {cordoned} are cordoned already"


@rule("Uncordon")
def only_our_cordon_is_lifted(deed: Deed) -> Iterator[str]:
    if deed.truth.machine.cordoned_by != "accelpool":
        yield "the cordon is an admin's"


@rule("Uncordon")
def no_job_may_land_where_our_step_is_yet_to_come(deed: Deed) -> Iterator[str]:
    """An admin who removes a node's record ends its repair at the step's deadline, as docs/repair.md warns."""
    machine, steps = deed.truth.machine, deed.before(*ON_THE_MACHINE)
    is_overdue = steps and deed.effect.at > steps[-1].effect.at + DEADLINE - HEARSAY
    if is_overdue and "accelpool.io/repair" not in machine.annotations:
        return
    if deed.before("Recycle") and machine.terminating:
        yield "it is being terminated"
    if STEP_LABELS.keys() & machine.labels.keys():
        yield "it has the label that asks for a step"


@rule(*_DISRUPTIVE, "RunJob")
def an_admin_can_take_a_node_back(deed: Deed) -> Iterator[str]:
    """A Job that the operator cannot delete in time, or that begins before the operator has heard, will still run."""
    if deed.effect.what == "RunJob" and (deed.scene.troubles or deed.scene.world.operator.uptime < HEARSAY):
        return
    heard = deed.effect.what != "RunJob" or deed.effect.at > deed.truth.cordoned_at + HEARSAY
    if heard and not deed.truth.machine.cordoned_by:
        yield "it is not cordoned"


@rule("RestartPlugin", "Withdraw")
def a_plugin_is_taken_only_if_one_can_come(deed: Deed) -> Iterator[str]:
    machine, name = deed.truth.machine, deed.effect.detail
    namespaces = [pod["metadata"]["namespace"] for pod in machine.pods if pod["metadata"]["name"] == name]
    refusals = (what for what in deed.scene.troubles if what.startswith("Pod Security"))
    if any(what.endswith(namespace) for what in refusals for namespace in namespaces):
        yield "Pod Security will refuse the next pod"


@rule("Place")
def our_plugin_is_not_put_beside_another(deed: Deed) -> Iterator[str]:
    """With no other machine whose own plugin works, nothing shows that one is coming."""
    machine = deed.truth.machine
    has_peer = any(each.kubelet.devices.units and not each.plugin_pods for each in deed.scene.world.machines)
    if machine.has_host_plugin and not deed.truth.faults and has_peer:
        yield "its own plugin was only starting"


@rule("Reassign")
def a_pool_keeps_its_members_from_a_lesser_one(deed: Deed) -> Iterator[str]:
    """Even while it is paused."""
    old, new = deed.pool, deed.scene.world.api.find("AcceleratorPool", deed.effect.detail)
    if not old or not new or old["metadata"]["name"] != deed.truth.machine.labels.get(POOL_LABEL):
        return
    if rank(new) < rank(old) and selects(old["spec"]["nodeSelector"], deed.truth.machine.labels):
        yield f"pool {old['metadata']['name']} still selects it"


@rule("RestartPlugin", "Cordon", *_DISRUPTIVE)
def another_repairer_is_not_disturbed(deed: Deed) -> Iterator[str]:
    if deed.truth.is_marked(ANOTHER_REPAIRER) and not deed.truth.outage:
        yield "NVSentinel is at work on it"


@rule(*_DISRUPTIVE)
def another_detectors_word_only_cordons(deed: Deed) -> Iterator[str]:
    may_repair = deed.pool and deed.pool["spec"]["health"]["reportedFaults"] == "Repair"
    only_reported = deed.truth.faults == {Fault.BAD_MEMORY} and deed.truth.short_at < deed.effect.at - STARTUP_GRACE
    if (
        only_reported
        and not may_repair
        and not deed.on_request
        and not deed.truth.failed_twice
        and not deed.truth.rejections(deed.effect.at)
    ):
        yield "only the EKS agent has seen a fault"


@rule("Uncordon")
def a_fault_that_needs_a_reset_keeps_the_cordon(deed: Deed) -> Iterator[str]:
    """Where the cordon was for that fault, and the node has not been opted out or let go."""
    cordons = deed.before("Cordon")
    known = cordons and cordons[-1].boots == deed.boots and any(xid in cordons[-1].said for xid in ("XID48", "Xid 48"))
    listens = deed.pool and deed.pool["spec"]["health"]["reportedFaults"] != "Warn"
    if known and listens and deed.truth.machine.reason == "AllAdvertised":
        yield "it has not been rebooted since Xid 48"
