"""With the shipped clocks: an admin replaces the driver, and the plugin crashes meanwhile.

The kubelet waits before it starts the plugin again: 10 s, doubling up to five minutes.
"""

import pytest

from sandbox.simulation import workloads
from sandbox.simulation.clock import HOUR, MINUTE
from tests.repair.test_kept_closed import UPGRADE
from tests.simulation.scenarios import EVERY_STEP, Shipped


@pytest.fixture
def world():
    world = Shipped(3, remediation={"steps": EVERY_STEP})
    world.run(10 * MINUTE)
    return world


def take_out(world, node, by):
    """Returns how to give it back."""
    if by == "hold":
        return world.ask(node, "Hold").cancel
    node.cordon()
    return node.uncordon


@pytest.mark.parametrize("by", ["cordon", "hold"])
@pytest.mark.parametrize("fault", ["no driver", "driver mismatch"])
def test_a_node_that_is_given_back_while_its_plugin_backs_off_gets_no_step(world, by, fault):
    node = world.nodes[0]
    give_back = take_out(world, node, by)
    world.run(10)
    node.breaks(fault)
    world.run(6 * MINUTE)
    node.recovers()
    give_back()
    world.run(MINUTE)
    assert (node.reason, "yet to be tried again" in node.message) == ("Starting", True)
    world.run(7 * MINUTE)
    assert (node.reason, node.cordoned_by) == ("AllAdvertised", None)
    assert world.done() == (["Cordon", "Uncordon"] if by == "hold" else [])


def test_a_node_that_is_given_back_with_its_driver_still_broken_is_repaired(world):
    node = world.nodes[0]
    node.cordon()
    node.breaks("driver mismatch", "reboot")
    world.run(6 * MINUTE)
    node.uncordon()
    world.run(12 * MINUTE)
    assert world.done() == ["Cordon", "Reboot", "Uncordon"]


@pytest.mark.parametrize(("is_mended", "steps"), [(True, []), (False, ["Reboot"])])
def test_a_reboot_that_has_waited_is_made_only_after_a_fresh_crash(world, is_mended, steps):
    node = world.nodes[0]
    world.pool.pause("replacing the driver")
    node.breaks("driver mismatch", "reboot")
    world.run(6.5 * MINUTE)
    if is_mended:
        node.recovers()
    world.pool.pause(None)
    world.run(2 * MINUTE)
    assert "Reboot waits up to five minutes, in case the plugin's next start works" in node.message
    world.run(12 * MINUTE)
    assert (world.done(), node.reason) == (["Cordon", *steps, "Uncordon"], "AllAdvertised")


@pytest.mark.parametrize(("is_mended", "steps"), [(True, []), (False, ["Reboot"])])
def test_a_reboot_that_has_waited_is_made_only_after_a_fresh_probe(world, is_mended, steps):
    node = world.nodes[0]
    bare_pod = world.place(node, "debug", owner=None)
    node.breaks("broken hook", "reboot")
    job = world.place(node, gpus=1)
    world.run(MINUTE)
    node.finish(job)
    world.run(50 * MINUTE)
    assert world.done() == ["Cordon"]
    if is_mended:
        node.recovers()
    node.finish(bare_pod)
    world.run(MINUTE)
    assert world.done() == ["Cordon", *steps]
    world.run(12 * MINUTE)
    assert (world.done(), node.reason) == (["Cordon", *steps, "Uncordon"], "AllAdvertised")


def test_a_blocked_drain_says_so_between_the_plugins_crashes_too(world):
    node = world.nodes[0]
    world.place(node, "web", budgeted=True)
    node.breaks("driver mismatch", "reboot")
    world.run(40 * MINUTE)
    for _ in range(10):
        world.run(MINUTE)
        assert "held back (DrainBlocked)" in node.message


def test_a_node_whose_driver_upgrade_ends_while_its_plugin_backs_off_gets_no_step(world):
    node = world.nodes[0]
    node.label(UPGRADE, "pod-restart-required")
    node.breaks("no driver")
    world.run(5.5 * MINUTE)
    node.recovers()
    node.label(UPGRADE, "upgrade-done")
    world.run(8 * MINUTE)
    assert (world.done(), node.reason) == ([], "AllAdvertised")


def test_a_playbooks_batch_does_not_keep_a_damaged_node_open():
    world = Shipped(5)
    world.run(10 * MINUTE)
    damaged, *batch = world.nodes[:3]
    for node in batch:
        node.cordon()
        node.breaks("no driver")
    world.run(5 * MINUTE)
    assert [node.reason for node in batch] == ["DriverMissing"] * 2
    damaged.breaks("lost")
    world.run(10 * MINUTE)
    assert world.cordoned == [damaged.name]


@pytest.mark.parametrize(("first", "then"), [("driver mismatch", "Reboot"), ("lost", "Recycle")])
def test_a_reboot_for_the_driver_is_not_held_against_the_hardware(world, first, then):
    node = world.nodes[0]
    node.breaks(first, "reboot")
    world.run(20 * MINUTE)
    world.later(5 * HOUR)
    node.breaks("lost", "reboot")
    world.run(15 * MINUTE)
    assert [step for step in world.done() if step in ("Reboot", "Recycle")] == ["Reboot", then]


def whose_plugin_waits(**spec):
    """Without a driver, its plugin does not crash. It runs, finds nothing, and never looks again."""
    world, plugin = Shipped(0, plugin={"mode": "External"}, **spec), workloads.device_plugin("plugin")
    plugin["spec"]["template"]["spec"]["containers"][0]["env"] = [{"name": "FAIL_ON_INIT_ERROR", "value": "false"}]
    world.api.create(plugin)
    world.nodes = [world.add() for _ in range(4)]
    world.run(11 * MINUTE)
    return world


@pytest.mark.parametrize("spec", [{}, {"remediation": {"steps": EVERY_STEP}}])
def test_a_plugin_that_started_while_the_driver_was_out_is_restarted(spec):
    world = whose_plugin_waits(**spec)
    node = world.nodes[0]
    node.cordon()
    node.breaks("no driver")
    world.run(6 * MINUTE)
    node.recovers()
    node.uncordon()
    world.run(10 * MINUTE)
    assert (world.done(), node.reason) == (["RestartPlugin"], "AllAdvertised")


@pytest.mark.parametrize("is_mended", [True, False])
def test_a_plugin_that_waits_is_restarted_again_before_a_recycle_that_was_held_up(is_mended):
    world = whose_plugin_waits(remediation={"steps": EVERY_STEP})
    last, *others = world.nodes[:3]
    for node in (last, *others):
        node.breaks("no driver")
    world.run(15 * MINUTE)
    for node in (last, *others) if is_mended else others:
        node.recovers()
    for node in others:
        node.finish(node.plugin_pods[0])
    world.run(15 * MINUTE)
    steps = [each.what for each in world.effects if each.machine is last]
    assert (steps.count("RestartPlugin"), "Recycle" in steps) == (2, not is_mended)


def test_a_node_that_is_given_back_while_its_efa_plugin_backs_off_gets_no_step():
    world = Shipped(0, remediation={"steps": EVERY_STEP})
    world.api.create(workloads.efa_plugin())
    node, *_ = (world.add(interfaces=1) for _ in range(4))
    world.run(11 * MINUTE)
    node.cordon()
    node.breaks("lost interface")
    node.finish(next(pod for pod in node.pods if pod["metadata"]["name"].startswith("efa")))
    world.run(5.5 * MINUTE)
    node.recovers()
    node.uncordon()
    world.run(12 * MINUTE)
    assert (world.done(), node.reason) == ([], "AllAdvertised")


@pytest.mark.parametrize(("is_mended", "steps"), [(True, []), (False, ["Cordon", "Reboot"])])
def test_a_probe_that_failed_under_an_admins_cordon_is_run_again_before_any_step(world, is_mended, steps):
    node = world.nodes[0]
    node.cordon()
    node.breaks("broken hook")
    smoke_test = world.place(node, gpus=1)
    world.run(MINUTE)
    node.finish(smoke_test)
    world.run(24 * MINUTE)
    if is_mended:
        node.recovers()
    node.uncordon()
    world.run(4 * MINUTE)
    assert [step for step in world.done() if step in ("Cordon", "Reboot")] == steps


def test_a_bad_upgrade_still_counts_as_shared_while_an_admin_reboots_the_other_node(world):
    first, second = world.nodes[:2]
    for node in (first, second):
        node.cordon()
        node.breaks("no driver")
    world.run(3 * MINUTE)
    first.uncordon()
    world.run(7 * MINUTE)
    second.takes = 8 * MINUTE
    second.reboot()
    world.run(15 * MINUTE)
    assert world.done() == ["Cordon"]


def test_a_mismatch_that_outlasts_a_reboot_is_no_reason_for_a_new_machine_then_or_at_its_next_fault(world):
    node = world.nodes[0]
    node.breaks("driver mismatch")
    world.run(32 * MINUTE)
    assert "the fault is still there. Mend its driver or runtime by hand" in node.message
    node.recovers()
    world.run(10 * MINUTE)
    world.later(12 * HOUR)
    node.kubelet.xid_code = 119
    node.breaks("xid", "reboot")
    world.run(10 * MINUTE)
    assert world.done() == ["Cordon", "Reboot", "Uncordon"] * 2


def test_no_reboot_is_announced_while_a_restart_that_may_cure_the_node_has_yet_to_be_made(world):
    node = world.nodes[0]
    world.place(node, gpus=2)
    node.kubelet.xid_code = 94
    node.breaks("xid", "restart")
    world.run(5 * MINUTE)
    assert "will restart the plugin, and make a Reboot only if that does not help" in node.message
