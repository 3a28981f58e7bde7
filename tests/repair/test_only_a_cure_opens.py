"""With the shipped defaults, neither time, a mark, a quick reboot nor a new pool stands in for a cure."""

import pytest

from sandbox.harness.pools import pool_manifest
from sandbox.nodes import exporters
from sandbox.nodes.plugins import EFA
from sandbox.nodes.probes import is_probe
from sandbox.simulation.apiserver import policies
from sandbox.simulation.clock import DAY, HOUR, MINUTE
from sandbox.simulation.workloads import ECC_ERROR
from tests.exporters.test_shared_faults import shows
from tests.jobs.test_lemons import run
from tests.repair.test_kept_closed import UPGRADE, queue_a_job, withdraws_a_gpu
from tests.repair.test_not_reopened import cloud
from tests.simulation.scenarios import DO_NOT_REPAIR, Shipped


def replace_pool(world):
    world.pool.delete()
    world.run(5)
    world.apply_pool()
    world.run(15 * MINUTE)


def replace_plugin(world, node):
    for pod in node.plugin_pods:
        world.api.delete("Pod", pod["metadata"]["name"], pod["metadata"]["namespace"])


def lemon():
    world = Shipped()
    node, sound = world.nodes[:2]
    node.breaks("bad memory")
    run(world, {node: ECC_ERROR, sound: None}, namespace="default")
    world.later(HOUR)
    run(world, {node: ECC_ERROR, sound: None}, namespace="research")
    world.run(5 * MINUTE)
    assert (node.reason, world.done()) == ("WorkloadsFailing", ["Cordon"])
    return world, node


def test_a_lemon_stays_closed_while_it_waits_for_the_vendor():
    world, node = lemon()
    world.later(8 * DAY)
    assert world.done() == ["Cordon"]
    replace_pool(world)
    assert (node.reason, bool(node.cordoned_by)) == ("WorkloadsFailing", True)


def test_a_driver_upgrade_reopens_no_lemon_that_has_waited_for_over_a_week():
    world, node = lemon()
    world.later(8 * DAY)
    is_placed = queue_a_job(world, node)
    node.label(UPGRADE, "uncordon-required")
    world.run(MINUTE)
    node.uncordon()
    world.run(1)
    node.label(UPGRADE, "upgrade-done")
    world.run(10 * MINUTE)
    assert node.cordoned_by and not is_placed()


@pytest.mark.parametrize(("after", "stays_closed"), [(HOUR, False), (2 * DAY, True)])
def test_the_same_error_on_another_node_clears_a_lemon_only_if_it_comes_soon(after, stays_closed):
    world, node = lemon()
    world.later(after)
    run(world, {world.nodes[2]: ECC_ERROR}, namespace="research")
    world.run(15 * MINUTE)
    assert bool(node.cordoned_by) == stays_closed


def test_a_lemon_that_was_uncordoned_is_cleared_by_a_week_with_no_failure():
    world, node = lemon()
    node.uncordon()
    world.run(MINUTE)
    world.later(8 * DAY)
    assert (node.reason, bool(node.cordoned_by)) == ("AllAdvertised", False)


def failing_its_probe():
    world = Shipped()
    node = world.nodes[0]
    node.breaks("broken hook")
    pod = world.place(node, gpus=1)
    world.run_until(lambda: node.cordoned_by)
    node.finish(pod)
    world.run(5 * MINUTE)
    return world, node


@pytest.mark.parametrize("tried", ["a reboot", "a new plugin"])
def test_a_failed_probe_outlasts_what_is_tried_under_do_not_repair(tried):
    world, node = failing_its_probe()
    node.label(DO_NOT_REPAIR, "true")
    world.run(MINUTE)
    node.reboot() if tried == "a reboot" else replace_plugin(world, node)
    world.run(15 * MINUTE)
    node.label(DO_NOT_REPAIR, None)
    world.run(15 * MINUTE)
    assert "Uncordon" not in world.done() and "our probe" in node.message


@pytest.mark.parametrize("then", ["still broken", "cured", "accepted"])
def test_a_probe_that_cannot_run_under_a_new_plugin_is_no_pass(then):
    world, node = failing_its_probe()
    world.server.admission.append(policies.refuse("Pod", "create", when=lambda write: is_probe(write.body)))
    replace_plugin(world, node)
    world.run(40 * MINUTE)
    assert node.cordoned_by and world.alerting(node)
    if then == "accepted":
        world.ask(node, "Accept")
    else:
        world.server.admission.pop()
    if then == "cured":
        node.recovers()
    world.run(70 * MINUTE)
    assert bool(node.cordoned_by) == (then == "still broken")


def offender(reboot_after):
    world, node = cloud(5)
    for _ in range(3):
        world.later(3 * DAY, stay=2 * MINUTE)
        node.breaks("double bit error", "reboot")
        world.run_until(lambda: node.cordoned_by)
        world.run(reboot_after)
        node.reboot()
        world.run(15 * MINUTE)
    return world, node


def test_a_third_fatal_fault_makes_a_repeat_offender_however_soon_it_is_rebooted():
    world, node = offender(reboot_after=20)
    assert node.cordoned_by and "RepeatOffender" in node.message and world.done().count("Uncordon") == 2


def test_a_repeat_offender_outlasts_its_pool():
    world, node = offender(reboot_after=5 * MINUTE)
    replace_pool(world)
    assert node.cordoned_by and "RepeatOffender" in node.message


def test_a_dead_fan_outlasts_the_pool():
    world, node = cloud(5)
    job = world.place(node, gpus=8)
    node.breaks("overheating")
    world.run(12 * MINUTE)
    node.finish(job)
    node.recovers()  # Idle, it no longer throttles.
    world.run(10 * MINUTE)
    replace_pool(world)
    assert node.cordoned_by


@pytest.mark.parametrize("told_by", ["a detector", "the plugin", "the exporter"])
def test_an_xid_outlasts_a_spell_in_the_pool_of_another_resource(told_by):
    world = Shipped(5, {"resources": {EFA: "32"}})
    node = world.nodes[0]
    world.api.create(exporters.daemonset(exporters.DCGM))
    world.api.create(pool_manifest("efa", {"vendor": "Other", "resource": EFA, "priority": -1}))
    world.run(12 * MINUTE)
    scrape = node.kubelet.scrape
    if told_by == "a detector":
        node.set_condition("AcceleratedHardwareReady", "False", "NvidiaXID48Error")
    elif told_by == "the plugin":
        withdraws_a_gpu(world, node)
    else:
        shows(node, 'DCGM_FI_DEV_XID_ERRORS{gpu="0"', 48)
    world.run(3 * MINUTE)
    node.set_condition("AcceleratedHardwareReady", "True", "NvidiaGPUIsReady")
    node.kubelet.scrape = scrape
    replace_plugin(world, node)
    world.run(3 * MINUTE)
    world.pool.delete()
    world.run(5 * MINUTE)
    assert node.labels["accelpool.io/pool"] == "efa"
    world.apply_pool()
    world.run(15 * MINUTE)
    assert world.done() == ["Cordon"]


@pytest.mark.parametrize("is_cured", [False, True])
def test_a_failed_probe_outlasts_a_spell_in_the_pool_of_another_resource(is_cured):
    world = Shipped(5, {"resources": {EFA: "32"}})
    node = world.nodes[0]
    world.api.create(pool_manifest("efa", {"vendor": "Other", "resource": EFA, "priority": -1}))
    node.breaks("silent gpu")
    node.ends(world.place(node, gpus=1, overrides={"restartPolicy": "Never"}), ECC_ERROR)
    world.run_until(lambda: node.cordoned_by)
    world.run(5 * MINUTE)
    world.pool.delete()
    world.run(30 * MINUTE)
    assert node.labels["accelpool.io/pool"] == "efa" and world.alerting(node)
    if is_cured:
        node.recovers()
    world.apply_pool()
    world.run(15 * MINUTE)
    assert world.done() == ["Cordon", "Uncordon"][: 1 + is_cured]


@pytest.mark.parametrize(
    ("condition", "lasts", "done"),
    [("GPUMissing", 30, []), ("GpuFabricMgr", 80, []), ("GpuFabricMgr", 100, ["Cordon"]), ("GpuEcc", 30, ["Cordon"])],
)
def test_a_detectors_report_is_remembered_if_it_has_lasted_or_names_damage(condition, lasts, done):
    world = Shipped()
    world.nodes[0].set_condition(condition, "True", f"{condition}HasIssues")
    world.run(lasts)
    world.nodes[0].set_condition(condition, "False", "Fine")
    world.run(10 * MINUTE)
    assert world.done() == done


def test_an_nvlink_error_is_remembered_however_soon_its_report_ends():
    world = Shipped()
    world.nodes[0].set_condition("AcceleratedHardwareReady", "False", "NvidiaNVLinkError", "detected 3 NVLink errors")
    world.run(30)
    world.nodes[0].set_condition("AcceleratedHardwareReady", "True", "NvidiaGPUIsReady")
    world.run(10 * MINUTE)
    assert world.done() == ["Cordon"]


@pytest.mark.parametrize(
    ("outlasts_it_by", "stays_closed"), [(-MINUTE, False), (3 * MINUTE, False), (7 * MINUTE, True)]
)
def test_a_report_from_a_driver_reload_under_an_admins_cordon_counts_only_if_it_stays(outlasts_it_by, stays_closed):
    world = Shipped()
    node = world.nodes[0]
    node.cordon()
    world.run(MINUTE)
    node.set_condition("GPUMissing", "True", "GPUMissing")
    world.run(10 * MINUTE)
    events = [node.uncordon, lambda: node.set_condition("GPUMissing", "False", "NoGPUMissing")]
    first, second = events if outlasts_it_by > 0 else reversed(events)
    first()
    world.run(abs(outlasts_it_by))
    second()
    world.run(10 * MINUTE)
    assert bool(node.cordoned_by) == stays_closed


def test_a_node_that_someone_has_uncordoned_is_tainted_once_it_fails_its_probe():
    world = Shipped()
    node = world.nodes[0]
    node.breaks("lost")
    world.run_until(lambda: node.cordoned_by)
    node.uncordon()
    world.run(MINUTE)
    assert not node.taints
    world.place(node, gpus=1, tag="ldcache", overrides={"restartPolicy": "Never"})
    world.run(10 * MINUTE)
    assert node.taints == {"accelpool.io/unsafe"}
