"""What must be so once things have calmed down. Each rule looks at one machine, and yields what is wrong."""

from collections.abc import Callable, Iterator

from sandbox.controlplane.api import Json, condition
from sandbox.nodes.hardware import Fault
from sandbox.simulation.hunt.harm import ANOTHER_REPAIRER, DO_NOT_REPAIR
from sandbox.simulation.hunt.scene import UNLISTED, Scene
from sandbox.simulation.hunt.truth import Truth, is_for_gpus
from sandbox.simulation.pool import GRACE

_WAITS = ("waits", "is held back (", "dryRun", "No step is taken", "Someone uncordoned", "is at work on the node")


def _is_left_alone(truth: Truth, pool: Json | None) -> bool:
    is_watched = pool and is_for_gpus(pool) and not pool["spec"]["dryRun"]
    return not is_watched or truth.is_marked(DO_NOT_REPAIR, ANOTHER_REPAIRER, "accelpool.io/ignore")


def _restore_waits_for_later_work(truth: Truth) -> bool:
    """What was tried on an idle node may not be undone beside work that came afterwards."""
    return truth.became_busy and "replace its pod once the node is idle" in truth.machine.message


def a_sound_node_is_back_in_service(truth: Truth, pool: Json | None, scene: Scene) -> Iterator[str]:
    machine = truth.machine
    held = truth.is_marked(DO_NOT_REPAIR, ANOTHER_REPAIRER) or "only a reboot or kubectl uncordon" in machine.message
    held = held or "uncordon it" in machine.message  # It has mended by itself, which only a reboot would show.
    held = held or (machine.reason == "SelfTestFailed" and truth.failed_twice)
    held = held or (machine.reason == "Testing" and truth.is_busy)
    is_asked_for = any(each.machine is machine and each.phase == "Waiting" for each in scene.requests)
    held = held or is_asked_for
    held = held or bool(truth.rejections(scene.world.now))
    if machine.works and not machine.broken and machine.cordoned_by == "accelpool" and not held:
        yield "it works, and is still cordoned"
    if truth.outage and not truth.outage.excused and not _restore_waits_for_later_work(truth):
        yield "it has not worked since the operator took its plugin"


def a_sound_node_gets_a_plugin(truth: Truth, pool: Json | None, scene: Scene) -> Iterator[str]:
    machine = truth.machine
    others = scene.world.api.list("DaemonSet", "kube-system")
    may_restart = pool and "RestartPlugin" in pool["spec"]["remediation"]["steps"]
    if machine.works or truth.faults or others or _is_left_alone(truth, pool) or _restore_waits_for_later_work(truth):
        return
    if not machine.kubelet.devices.has_dropped_plugin or (may_restart and "uncordoned" not in machine.message):
        yield "it is sound, and offers nothing"


def a_broken_node_has_a_step_or_a_guard(truth: Truth, pool: Json | None, scene: Scene) -> Iterator[str]:
    machine = truth.machine
    shows = machine.hardware.count(Fault.LOST_DEVICE) or not machine.works
    if not pool or not machine.broken or not shows or machine.cordoned_by or _is_left_alone(truth, pool):
        return
    explained = any(words in machine.message for words in ("is held back (", "Someone uncordoned it"))
    # A node that flaps is Starting in between, and then needs no guard.
    explained = explained or (machine.reason == "Starting" and scene.world.now < truth.guard_named_at + GRACE)
    is_dark_from_a_trial = not machine.works and machine.images[-1:] != machine.images[:1]
    explained = explained or (is_dark_from_a_trial and "replace its pod once the node is idle" in machine.message)
    # Of two plugins that share differently, nothing shows whose count the Node has.
    explained = explained or (machine.reason == "CountUnexplained" and len(machine.plugin_pods) > 1)
    # Nothing says what a machine of an unlisted type should have, unless it has had more with the same settings.
    explained = explained or (machine.reason == "ExpectedCountUnknown" and machine.spec.instance_type == UNLISTED)
    if "Cordon" in pool["spec"]["remediation"]["steps"] and not explained:
        yield "it is broken and open to jobs, and no guard is named"


def a_rollout_ends(truth: Truth, pool: Json | None, scene: Scene) -> Iterator[str]:
    plugin = condition(pool, "PluginReady") if pool else {}
    if plugin.get("reason") == "RollingOut" and "to be idle" not in plugin["message"]:
        yield f"its pool still says: {plugin['message']}"


def a_record_ends_or_says_why_not(truth: Truth, pool: Json | None, scene: Scene) -> Iterator[str]:
    machine, nodes = truth.machine, {each.uid for each in scene.world.machines}
    for repair in (each for each in scene.world.repairs if "endedAt" not in each["status"]):
        name, spec, message = repair["metadata"]["name"], repair["spec"], repair["status"].get("message", "")
        is_back = spec["nodeUID"] == machine.uid and machine.works and not machine.broken and not machine.cordoned_by
        if spec["nodeUID"] not in nodes or (is_back and not any(word in message for word in _WAITS)):
            yield f"{name} is still open, and says: {message}"


RULES: tuple[Callable[[Truth, Json | None, Scene], Iterator[str]], ...] = (
    a_sound_node_is_back_in_service,
    a_sound_node_gets_a_plugin,
    a_broken_node_has_a_step_or_a_guard,
    a_rollout_ends,
    a_record_ends_or_says_why_not,
)
