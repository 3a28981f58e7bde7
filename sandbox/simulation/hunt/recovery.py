"""What must be so once things have calmed down. Each rule looks at one machine, and yields what is wrong.

What the operator says can count against it. All that can excuse it is the name of a guard, which must then be true.
"""

from collections.abc import Callable, Iterator

from sandbox.controlplane.api import condition
from sandbox.nodes.hardware import MEASURED_FAULTS, NETWORK_FAULTS, Fault
from sandbox.simulation.apiserver.pods import controller_of
from sandbox.simulation.apiserver.selectors import labels_of
from sandbox.simulation.hunt import guards
from sandbox.simulation.hunt.case import ON_THE_MACHINE, Case
from sandbox.simulation.hunt.moves.drivers import UPGRADE_STATE
from sandbox.simulation.hunt.scene import UNLISTED
from sandbox.simulation.hunt.truth import DO_NOT_REPAIR, HEARSAY, IGNORE, NEVER, UNSAFE, Truth
from sandbox.simulation.replica import NAMESPACE
from sandbox.simulation.transport import USER
from sandbox.simulation.workloads import DRA_IMAGE

_CURES = ("RestartPlugin", *ON_THE_MACHINE)
_WORTH_TRYING = {
    Fault.LOST_DEVICE: _CURES,
    Fault.XID: _CURES,
    Fault.NO_REGISTRATION: _CURES,
    Fault.NO_HOST_PLUGIN: _CURES,
    Fault.DRIVER_MISMATCH: ("Reboot",),
    Fault.NO_DRIVER: (),
    Fault.NO_RUNTIME_HANDLER: (),
}
"""The faults that can lower a count, with the steps that their symptoms always justify."""
_REGISTER_NOTHING = {Fault.NO_REGISTRATION, Fault.NO_HOST_PLUGIN}
"""Nothing in a cluster tells these apart."""
_CLOSED = "accelpool.io/closed"
_BAD_PLUGINS = ("silent", "crash", "missing")

Rule = Callable[[Case], Iterator[str]]
RULES: list[Rule] = []


def rule(check: Rule) -> Rule:
    RULES.append(check)
    return check


def _is_out_of_reach(truth: Truth) -> bool:
    return truth.is_marked(DO_NOT_REPAIR, IGNORE) or truth.in_other_hands or not truth.machine.up


def _is_left_alone(case: Case) -> bool:
    return not case.pool or not case.is_watched or case.is_braked or _is_out_of_reach(case.truth)


def _was_taken_back(case: Case) -> bool:
    """A person who lifts our cordon ends the repair of the fault that it has then.

    On a machine that has offered nothing since, a later fault cannot show. Nor does one that only an exporter shows
    count as a later fault, in a pool that takes exporters' figures for mere warnings. Bad memory and a kubelet that
    rejects pods show in no count, and have rules of their own. Nor does a missing runtime handler show, while the
    plugin's old container runs on. The stand-in for a DRA driver takes no notice of an Xid.
    """
    truth = case.truth
    unseen = {Fault.BAD_MEMORY, Fault.NO_ALLOCATION}
    unseen |= set(MEASURED_FAULTS) if case.health.get("reportedFaults") == "Warn" else set()
    kubelet = case.machine.kubelet
    unseen |= {Fault.NO_RUNTIME_HANDLER} if kubelet.devices.units else {Fault.XID} if kubelet.published else set()
    seen = (at for fault, at in truth.last_got.items() if fault not in unseen)
    broke_at = max([NEVER, *seen, *truth.failed_tests.values()])
    return truth.overruled_at > max(min(broke_at, truth.offered_any_at), truth.worked_at)


def _awaits_idle_for_its_plugin(truth: Truth) -> bool:
    """A trial has left the node with a bad plugin, which cannot be replaced beside the work that is there."""
    machine = truth.machine
    return truth.is_busy and not machine.kubelet.devices.units and len(machine.images) > 1 and _has_bad_plugin(truth)


def _must_go_without_a_plugin(truth: Truth) -> bool:
    """A plugin would hand a claim's devices out again. Until one has been tried, nothing shows that it would fail."""
    return not truth.machine.plugin_pods and any(pod["spec"].get("resourceClaims") for pod in truth.pods)


def _has_bad_plugin(truth: Truth) -> bool:
    """Whether the plugin on the node would work on no machine, or has a rival."""
    images = [pod["spec"]["containers"][0]["image"] for pod in truth.machine.plugin_pods]
    return len(images) > 1 or any(image.endswith(_BAD_PLUGINS) for image in images) or truth.outage is not None


def _has_only_a_bad_dra_driver(truth: Truth) -> bool:
    """Whether the node has no plugin, and a DRA driver that would work on no machine."""
    images = (pod["spec"]["containers"][0]["image"] for pod in truth.machine.pods)
    drivers = (image for image in images if image.startswith(DRA_IMAGE.rpartition(":")[0]))
    return not truth.machine.plugin_pods and any(image.endswith(_BAD_PLUGINS) for image in drivers)


def _has_a_bad_rival(truth: Truth) -> bool:
    """Whether someone else's plugin or DRA driver is on the node, and would work on no machine."""
    theirs = (pod for pod in truth.machine.pods if controller_of(pod).get("name") in ("rival", "dra"))
    return any(pod["spec"]["containers"][0]["image"].endswith(_BAD_PLUGINS) for pod in theirs)


def _has_a_rival_that_is_alone_nowhere_else(case: Case) -> bool:
    """Beside our plugin, a rival that registers nothing looks like one that works. So nothing shows which this is."""

    def owners(truth: Truth) -> list[str]:
        return [controller_of(pod).get("name", "") for pod in truth.machine.plugin_pods]

    is_proven = any(owners(each) == ["rival"] and each.machine.works for each in case.others)
    return owners(case.truth) == ["rival"] and not is_proven and any(len(owners(each)) > 1 for each in case.others)


def _count_faults(case: Case) -> set[Fault]:
    """The faults that the machine has, if its count shows something wrong that nobody has accepted."""
    machine = case.machine
    faults = {fault for fault, _ in machine.hardware.faults if fault in _WORTH_TRYING}
    has_been_whole_since = case.truth.offered_at > case.truth.accepted_at
    if 0 < case.truth.offered_when_accepted == case.truth.offers and not has_been_whole_since:
        return set()  # A later fault has cost it nothing, as that of a host plugin does on a machine with none.
    if case.truth.accepted_at > NEVER and not faults & case.truth.unaccepted:
        return set()
    offers_some = machine.kubelet.devices.units or machine.kubelet.published
    # Only peers say how many devices an unlisted type has. Of two plugins, nothing shows whose count the Node has.
    is_odd = case.is_the_odd_one and machine.hardware.devices % max(machine.hardware.visible, 1) > 0
    is_uncountable = (machine.spec.instance_type == UNLISTED and not is_odd) or len(machine.plugin_pods) > 1
    shows_an_xid = Fault.XID in faults and machine.kubelet.devices.units  # The stand-in for DRA withdraws nothing.
    return set() if machine.works or (offers_some and is_uncountable and not shows_an_xid) else faults


def _has_said_it_is_broken(case: Case) -> bool:
    truth = case.truth
    damage = (
        truth.damage
        and truth.damage.must_be_known
        and (truth.damage.by_plugin or case.health["reportedFaults"] != "Warn")
    )
    failed_probe = truth.has_failed_probes_since(max(truth.broke_at, truth.booted))
    return bool(damage or truth.test_has_shown_its_fault or failed_probe)


def _steps_due(case: Case) -> list[str]:
    """The steps that the pool allows, that the symptoms justify, and that have not been spent on this machine."""
    truth, faults = case.truth, _count_faults(case)
    if not faults or _has_bad_plugin(truth) or _has_only_a_bad_dra_driver(truth) or truth.stands_failed:
        return []
    if case.machine.spec.instance_type == UNLISTED and not case.is_the_odd_one:
        return []
    if faults <= _REGISTER_NOTHING and _must_go_without_a_plugin(truth):
        return []
    due = [step for step in _CURES if all(step in _WORTH_TRYING[fault] for fault in faults)]
    made = [each for each in case.before(*_CURES) if not each.was_called_off]
    restarts = [each.now for each in made if each.effect.what == "RestartPlugin"]
    may_restart_again = not restarts or restarts[-1] < truth.worked_at
    spent = {each.effect.what for each in made} - {"RestartPlugin"}
    if spent or not may_restart_again or not case.machine.plugin_pods or truth.damage or truth.is_busy:
        spent.add("RestartPlugin")
    if "Recycle" in spent:
        spent.add("Reboot")
    # Only a plugin's pod logs what is wrong with the driver. A host's plugin and the stand-in for DRA say nothing.
    of_the_driver = () if case.machine.plugin_pods else (Fault.NO_DRIVER, Fault.DRIVER_MISMATCH)
    look_the_same = {*_REGISTER_NOTHING, *of_the_driver}
    alike = faults | look_the_same if faults & look_the_same else faults
    if case.machine.labels.get(UPGRADE_STATE) or any(each.has_had(*alike) for each in case.fleet if each is not truth):
        spent.add("Recycle")  # The next machine may well have the same fault.
    may_be_the_plugins = faults <= _REGISTER_NOTHING and _has_a_rival_that_is_alone_nowhere_else(case)
    if case.machine.spec.instance_type == UNLISTED or may_be_the_plugins:
        spent.add("Recycle")
    if truth.worked_at < case.machine.joined + 1 and not case.has_working_peer:
        spent.update(ON_THE_MACHINE)  # The machine image may be at fault.
    return [step for step in due if step in case.policy["steps"] and step not in spent]


def _request_must_wait(case: Case) -> bool:
    oldest = next(iter(case.asked.values()))
    is_occupied = guards.is_held(case) if oldest in ON_THE_MACHINE else case.truth.is_busy
    return (
        is_occupied
        or guards.has_true_guard(case)
        or guards.has_no_room(case)
        or _awaits_idle_for_its_plugin(case.truth)
    )


@rule
def a_guard_that_is_named_is_true(case: Case) -> Iterator[str]:
    if (guard := guards.named_guard(case)) and not guards.has_true_guard(case):
        yield f"it is held back by {guard}, which does not hold"


@rule
def a_sound_node_is_back_in_service(case: Case) -> Iterator[str]:
    truth, machine = case.truth, case.machine
    is_closed = machine.cordoned_by == USER or any(key.startswith("accelpool.io/") for key in machine.taints)
    if not machine.works or machine.broken or truth.damage or not is_closed or truth.is_on_hold:
        return
    if case.lacks_network_unlike_others(truth):
        return
    if machine.cordoned_by != USER and not case.is_watched:
        return  # With no pool, nothing can see a cure, and the taint stays.
    if truth.is_marked(DO_NOT_REPAIR) or truth.in_other_hands or truth.stands_failed or case.asked:
        return
    awaits_test = "AfterRepair" in case.health.get("selfTest", {}).get("when", ()) and truth.is_busy
    if not (awaits_test or guards.has_true_guard(case)):
        yield "it works, and is still closed to jobs"


@rule
def a_sound_node_is_not_idled_before_its_turn(case: Case) -> Iterator[str]:
    is_closed_for_its_tests = case.truth.stands_failed and case.machine.reason == "SelfTestFailed"
    has_other_cause = case.truth.was_faulty(case.now) or is_closed_for_its_tests
    is_idled = case.machine.cordoned_by == USER and case.machine.works and not has_other_cause
    if is_idled and case.asked and not _is_left_alone(case) and not case.truth.is_on_hold and case.window_is_far_off:
        yield "it is cordoned for a request whose window is closed"


@rule
def a_plugin_that_was_taken_comes_back(case: Case) -> Iterator[str]:
    truth = case.truth
    is_kept_away = case.machine.broken or truth.is_marked(DO_NOT_REPAIR) or truth.in_other_hands or truth.became_busy
    if truth.outage and not is_kept_away:
        yield "it has not worked since the operator took its plugin"


@rule
def a_sound_node_gets_a_plugin(case: Case) -> Iterator[str]:
    truth, machine = case.truth, case.machine
    if machine.works or truth.faults or _has_a_bad_rival(truth) or truth.outage or _is_left_alone(case):
        return
    if _must_go_without_a_plugin(truth):
        return
    is_theirs = truth.is_on_hold or truth.is_accepted or machine.cordoned_by not in (None, USER)
    may_restart = "RestartPlugin" in case.policy["steps"] and not _was_taken_back(case) and not is_theirs
    if not machine.kubelet.devices.has_dropped_plugin or may_restart:
        yield "it is sound, and offers nothing"


@rule
def a_node_on_hold_is_closed(case: Case) -> Iterator[str]:
    if case.truth.is_on_hold and not _is_left_alone(case) and not case.machine.cordoned_by:
        yield "it is on hold, and open to jobs"


@rule
def a_broken_node_is_closed_to_jobs(case: Case) -> Iterator[str]:
    truth = case.truth
    is_closed = case.machine.cordoned_by or UNSAFE in case.machine.taints
    if is_closed or truth.is_accepted or "Cordon" not in case.policy["steps"] or _is_left_alone(case):
        return
    is_short = _count_faults(case) and not _was_taken_back(case) and not _awaits_idle_for_its_plugin(truth)
    if (is_short or _has_said_it_is_broken(case)) and not (
        guards.too_many_unhealthy(case) and guards.has_true_guard(case)
    ):
        yield "it is broken and open to jobs, and maxUnhealthy is not why"


@rule
def a_node_that_lacks_its_network_is_closed_and_gets_its_step(case: Case) -> Iterator[str]:
    truth, machine, steps = case.truth, case.machine, case.policy["steps"]
    faults = [fault for fault, _ in truth.faults]
    if (
        machine.has_its_network
        or not machine.works
        or not set(faults) <= set(NETWORK_FAULTS)
        or not case.is_the_odd_one
    ):
        return
    # On a node that has offered no interface since it was accepted, a later fault of its network cannot show.
    is_accepted = truth.is_accepted or truth.accepted_at > truth.offered_an_interface_at
    is_theirs = machine.cordoned_by not in (None, USER) or truth.is_on_hold or is_accepted or case.asked
    if _is_left_alone(case) or is_theirs or truth.overruled_at > truth.had_network_at or guards.has_true_guard(case):
        return
    if not machine.cordoned_by and "Cordon" in steps:
        yield "it is open to jobs"
    is_the_machines = any(map(machine.hardware.count, NETWORK_FAULTS))  # A reboot mends no plugin's bad image.
    is_excused = case.before("Reboot") or guards.is_held(case) or truth.stands_failed
    if "Reboot" in steps and is_the_machines and not is_excused:
        yield "a Reboot is due, and nothing holds it back"


@rule
def a_node_whose_figures_show_a_fault_is_closed(case: Case) -> Iterator[str]:
    truth, machine = case.truth, case.machine
    is_closed = machine.cordoned_by or UNSAFE in machine.taints
    listens = "Cordon" in case.policy["steps"] and case.health.get("reportedFaults") != "Warn"
    if is_closed or not listens or not machine.works or _is_left_alone(case) or guards.has_true_guard(case):
        return
    shown = {fault for fault in truth.measured_faults & truth.unaccepted if not truth.was_uncordoned_with(fault)}
    if shown and case.is_the_odd_one and not (truth.is_accepted or truth.is_on_hold):
        yield f"it has the fault {min(fault.name for fault in shown)}, and is open to jobs"


@rule
def a_node_that_kills_two_teams_jobs_is_closed(case: Case) -> Iterator[str]:
    """If those jobs have worked elsewhere. Their pods are soon deleted, so the operator must have been there to see."""
    truth, machine, pods = case.truth, case.machine, case.scene.world.api.list("Pod")
    done = (pod for pod in pods if pod["status"].get("phase") == "Succeeded")
    proven = truth.victims & {(pod["metadata"]["namespace"], pod["spec"]["containers"][0]["image"]) for pod in done}
    proven -= truth.killed_outside_pools
    was_seen = all(truth.killed_jobs[each] > case.now - case.scene.world.operator.uptime for each in proven)
    is_theirs = (
        truth.is_accepted
        or truth.is_on_hold
        or truth.was_uncordoned_with(Fault.BAD_MEMORY)
        or truth.passed_at > truth.got_fault_at
    )
    is_closed = machine.cordoned_by or UNSAFE in machine.taints or "Cordon" not in case.policy["steps"]
    if is_closed or is_theirs or not was_seen or _is_left_alone(case) or guards.has_true_guard(case):
        return
    if len({namespace for namespace, _ in proven}) > 1 and machine.works:
        yield "it is open to jobs"


@rule
def requests_keep_no_broken_node_open(case: Case) -> Iterator[str]:
    is_open = not case.machine.cordoned_by and "Cordon" in case.policy["steps"] and not _is_left_alone(case)
    if is_open and _count_faults(case) and guards.named_guard(case) == "TooManyUnhealthy":
        unwell = sum(guards.is_unwell(each, case) and not each.is_on_hold for each in case.members)
        asked_for = {each.machine for each in case.scene.requests if each.stands and each.machine.cordoned_by}
        if asked_for and unwell <= case.unhealthy_limit:
            yield f"it is broken and open to jobs, as {sorted(map(str, asked_for))} wait for what was asked"


@rule
def a_curable_node_gets_its_step(case: Case) -> Iterator[str]:
    is_an_admins = case.machine.cordoned_by not in (None, USER) or case.truth.is_on_hold or case.truth.is_accepted
    if _is_left_alone(case) or is_an_admins or _was_taken_back(case) or case.asked or guards.has_true_guard(case):
        return
    if (due := _steps_due(case)) and (due[0] == "RestartPlugin" or not guards.is_held(case)):
        yield f"a {due[0]} is due, and nothing holds it back"


@rule
def a_request_is_served(case: Case) -> Iterator[str]:
    if case.asked and not _is_left_alone(case) and not _request_must_wait(case):
        yield f"{min(case.asked)} still waits, and nothing holds it back"


@rule
def a_rollout_ends(case: Case) -> Iterator[str]:
    is_rolling = case.pool and condition(case.pool, "PluginReady").get("reason") == "RollingOut"
    if is_rolling and not any(each.is_busy or _is_out_of_reach(each) for each in case.members):
        yield "its pool is still rolling out, and no member is busy"


@rule
def a_sound_image_reaches_every_node(case: Case) -> Iterator[str]:
    """Whatever the pool says of its rollout, if nothing has happened that could fail a trial."""
    if not case.pool or _is_left_alone(case) or case.scene.refused:
        return
    plugin = case.pool["spec"]["plugin"]
    is_odd = plugin.get("podTemplate") or plugin.get("runtimeClassName") or plugin.get("nvidia", {}).get("config")
    is_held_up = any(each.is_busy or each.is_on_hold or _is_out_of_reach(each) for each in case.members)
    may_have_failed = any(each.faults or each.short_at > each.machine.joined + HEARSAY for each in case.fleet)
    if is_odd or plugin["image"].endswith(_BAD_PLUGINS) or is_held_up or may_have_failed:
        return
    ours = (pod for pod in case.machine.plugin_pods if pod["metadata"]["namespace"] == NAMESPACE)
    for image in (pod["spec"]["containers"][0]["image"] for pod in ours):
        if image.rpartition(":")[2] != plugin["image"].rpartition(":")[2]:
            yield f"it still runs {image}"


@rule
def a_record_ends(case: Case) -> Iterator[str]:
    machine, nodes = case.machine, {each.uid for each in case.scene.world.machines}
    is_back = machine.works and not case.truth.was_faulty(case.now) and not machine.cordoned_by
    is_back = is_back and not case.lacks_network_unlike_others(case.truth)
    is_over = is_back and not (case.asked or case.truth.is_on_hold or case.truth.stands_failed or _is_left_alone(case))
    # A closed record that comes back from a backup has its label, and no status.
    kept_up = (each for each in case.scene.world.repairs if each["status"] or _CLOSED not in labels_of(each))
    for repair in (each for each in kept_up if "endedAt" not in each["status"]):
        if repair["spec"]["nodeUID"] not in nodes or (is_over and repair["spec"]["nodeUID"] == machine.uid):
            yield f"{repair['metadata']['name']} is still open"
