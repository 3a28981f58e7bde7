"""With the shipped defaults, neither an acceptance, an upgrade nor an idle spell puts a known fault before a job."""

import pytest

from sandbox.nodes import exporters
from sandbox.simulation import workloads
from sandbox.simulation.clock import DAY, MINUTE
from tests.exporters.test_shared_faults import shows
from tests.simulation.scenarios import Shipped

UPGRADE = "nvidia.com/gpu-driver-upgrade-state"


def fleet(*, with_exporters=True):
    world = Shipped(5, {"home": "rack"})
    for name in exporters.PORTS if with_exporters else ():
        world.api.create(exporters.daemonset(name))
    world.run(12 * MINUTE)
    return world, world.nodes[0]


def is_open(node):
    return not node.cordoned_by and "accelpool.io/unsafe" not in node.taints


def queue_a_job(world, node, gpus=8):
    """Returns a function that says whether it has been placed. Only this node could take it."""
    for other in world.nodes:
        if other is not node:
            world.place(other, gpus=8)
    pod = workloads.Workload(gpus=gpus, owner=None).pod("waiting", "", "x")
    del pod["spec"]["nodeName"]
    world.api.create(pod, "default")
    return lambda: any(each["metadata"]["name"] == "waiting" for each in node.pods)


def upgrade_driver(world, node):
    for state in ("cordon-required", "wait-for-jobs-required", "pod-restart-required", "uncordon-required"):
        node.label(UPGRADE, state)
        world.run(MINUTE)
    node.uncordon()
    node.label(UPGRADE, "upgrade-done")
    world.run(10 * MINUTE)


def fail_to_scale_down(world, node):
    """cluster-autoscaler takes its taint off and uncordons in one write."""
    taint = {"key": "ToBeDeletedByClusterAutoscaler", "value": "1", "effect": "NoSchedule"}
    world.api.patch("Node", node.name, {"spec": {"taints": [taint]}})
    world.run(MINUTE)
    others = [each for each in node.node["spec"]["taints"] if each != taint]
    world.api.patch("Node", node.name, {"spec": {"taints": others, "unschedulable": None}})
    world.run(10 * MINUTE)


def call_off_maintenance(world, node):
    """AWS's termination handler uncordons first, and then takes its taint off."""
    taint = {"key": "aws-node-termination-handler/scheduled-maintenance", "value": "1", "effect": "NoSchedule"}
    world.api.patch("Node", node.name, {"spec": {"taints": [taint]}})
    world.run(10 * MINUTE)
    node.uncordon()
    others = [each for each in node.node["spec"]["taints"] if each != taint]
    world.api.patch("Node", node.name, {"spec": {"taints": others}})
    world.run(10 * MINUTE)


def withdraws_a_gpu(world, node, xid=48):
    node.kubelet.xid_code = xid
    node.breaks("xid", "restart")
    world.run(5 * MINUTE)


def test_a_node_that_was_accepted_with_seven_gpus_is_closed_before_a_new_plugin_offers_the_eighth():
    world, node = fleet(with_exporters=False)
    withdraws_a_gpu(world, node)
    world.ask(node, "Accept")
    world.later(3 * DAY)
    assert (node.reason, is_open(node)) == ("Accepted", True)

    is_placed = queue_a_job(world, node)
    (pod,) = node.plugin_pods
    world.api.delete("Pod", pod["metadata"]["name"], pod["metadata"]["namespace"])
    world.run(30 * MINUTE)
    assert (node.advertised, is_open(node), is_placed()) == ((8, 8), False, False)
    assert "accepted without that device" in node.message

    world.ask(node, "Accept")
    world.run(5 * MINUTE)
    assert is_placed()


@pytest.mark.parametrize("is_cured", [True, False])
def test_after_a_reboot_such_a_node_offers_the_eighth_only_if_that_is_cured(is_cured):
    world, node = fleet()
    node.breaks("double bit error", "reboot") if is_cured else node.breaks("remap failed")
    withdraws_a_gpu(world, node, 64)
    world.ask(node, "Accept")
    world.run(5 * MINUTE)
    is_placed = queue_a_job(world, node)
    node.reboot()
    world.run(25 * MINUTE)
    assert (node.advertised, is_placed()) == ((8, 8), is_cured)


def test_a_rollout_leaves_the_plugin_that_has_withdrawn_a_damaged_gpu_until_the_reboot():
    world, node = fleet(with_exporters=False)
    world.nodes[1].breaks("lost")  # This uses up maxUnhealthy.
    world.run(12 * MINUTE)
    withdraws_a_gpu(world, node)
    world.pool.edit(plugin={"image": "example.com/k8s-device-plugin:2"})
    world.run(30 * MINUTE)
    assert [each.images[-1].endswith(":2") for each in world.nodes] == [False, True, True, True, True]
    assert (is_open(node), node.advertised) == (True, (8, 7))
    node.reboot()
    world.run(20 * MINUTE)
    assert node.images[-1].endswith(":2")


@pytest.mark.parametrize("fault", ["remap failed", "port down", "power brake", "narrow link"])
def test_no_job_lands_on_a_fault_that_came_while_a_driver_upgrade_waited(fault):
    world, node = fleet()
    node.cordon()
    node.label(UPGRADE, "wait-for-jobs-required")
    world.run(MINUTE)
    is_placed = queue_a_job(world, node)
    node.breaks(fault)
    world.run(10 * MINUTE)
    assert (node.reason, "accelpool.io/unsafe" in node.taints) == ("Reconfiguring", True)
    upgrade_driver(world, node)
    assert (world.cordoned, is_placed()) == ([node.name], False)


@pytest.mark.parametrize("tool", [upgrade_driver, fail_to_scale_down, call_off_maintenance])
@pytest.mark.parametrize("fault", ["port down", "lost"])
def test_another_tools_uncordon_is_no_persons_word(fault, tool):
    world, node = fleet()
    node.breaks(fault)
    world.run(15 * MINUTE)
    is_placed = queue_a_job(world, node, gpus=4)
    tool(world, node)
    assert (world.cordoned, is_placed()) == ([node.name], False)

    node.recovers()
    world.run(10 * MINUTE)
    assert is_placed()


def test_a_persons_uncordon_after_a_change_that_kept_the_cordon_is_heeded():
    world, node = fleet(with_exporters=False)
    node.breaks("lost")
    world.run(15 * MINUTE)
    for state in ("pod-restart-required", "upgrade-done"):
        node.label(UPGRADE, state)
        world.run(5 * MINUTE)
    node.uncordon()
    world.run(15 * MINUTE)
    assert is_open(node)


@pytest.mark.parametrize("ending", ["accept", "reboot", "self-test"])
def test_a_gpu_that_cools_because_its_job_has_ended_stays_closed(ending):
    world, node = fleet()
    job = world.place(node, gpus=4)
    other = world.place(node, gpus=1)
    node.breaks("overheating")
    world.run(12 * MINUTE)
    node.finish(job)
    node.recovers()
    world.run(5 * MINUTE)
    world.later(DAY)
    assert (world.cordoned, "an idle device would hide that" in node.message) == ([node.name], True)

    node.finish(other)
    node.reboot() if ending == "reboot" else world.ask(node, "Accept" if ending == "accept" else "SelfTest")
    world.run(15 * MINUTE)
    assert (node.reason, is_open(node)) == ("AllAdvertised", True)


def test_a_gpu_that_cools_under_its_job_is_opened():
    world, node = fleet()
    world.place(node, gpus=4)
    node.breaks("overheating")
    world.run(12 * MINUTE)
    assert not is_open(node)
    node.recovers()
    world.run(10 * MINUTE)
    assert is_open(node)


@pytest.mark.parametrize("utilisation", [0, 2])
def test_a_gpu_that_cools_while_its_job_pauses_stays_closed_until_it_works_again(utilisation):
    world, node = fleet()
    world.place(node, gpus=4)
    node.breaks("overheating")
    world.run(12 * MINUTE)
    at_work = node.kubelet.scrape
    shows(node, 'DCGM_FI_DEV_GPU_UTIL{gpu="3"', utilisation)
    node.recovers()
    world.run(30 * MINUTE)
    assert not is_open(node)
    node.kubelet.scrape = at_work
    world.run(4 * MINUTE)
    assert not is_open(node)
    world.run(6 * MINUTE)
    assert is_open(node)


def test_a_link_that_narrows_to_save_power_closes_no_node_until_it_stays_narrow_at_work():
    world, node = fleet()
    at_work = node.kubelet.scrape
    shows(node, "DCGM_FI_DEV_PCIE_LINK_WIDTH", 8)
    shows(node, "DCGM_FI_DEV_PCIE_LINK_GEN", 1)
    world.run(30 * MINUTE)
    assert (world.done(node), "saving power" in node.message) == ([], True)

    shows(node, 'DCGM_FI_DEV_PCIE_LINK_GEN{gpu="3"', 4)
    world.run(8 * MINUTE)
    assert (is_open(node), "GPU 3" in node.message, "GPU 0" in node.message) == (False, True, False)
    shows(node, "DCGM_FI_DEV_PCIE_LINK_GEN", 1)
    world.run(15 * MINUTE)
    assert not is_open(node)
    node.kubelet.scrape = at_work
    world.run(8 * MINUTE)
    assert is_open(node)


def test_an_xid_that_is_in_no_table_is_a_warning():
    world, node = fleet()
    shows(node, 'DCGM_FI_DEV_XID_ERRORS{gpu="3"', 154)
    world.run(5 * MINUTE)
    assert (is_open(node), "Xid 154" in node.message) == (True, True)


@pytest.mark.parametrize("wait", ["upgrade", "not ready"])
def test_an_acceptance_that_has_to_wait_covers_no_damage_that_comes_meanwhile(wait):
    world, node = fleet()
    node.breaks("narrow link")
    world.run(8 * MINUTE)
    node.label(UPGRADE, "wait-for-jobs-required") if wait == "upgrade" else node.set_ready(False)
    world.run(MINUTE)
    world.ask(node, "Accept")
    world.run(10 * MINUTE)
    node.breaks("remap failed")
    world.run(5 * MINUTE)
    is_placed = queue_a_job(world, node)
    node.label(UPGRADE, "upgrade-done") if wait == "upgrade" else node.set_ready(True)
    world.run(15 * MINUTE)
    assert (is_placed(), "could not be remapped" in node.message) == (False, True)


@pytest.mark.parametrize("how", ["accept", "uncordon"])
def test_a_slowdown_that_goes_from_an_open_node_and_returns_is_a_new_fault(how):
    world, node = fleet()
    job = world.place(node, gpus=8)
    node.breaks("overheating")
    world.run(12 * MINUTE)
    world.ask(node, "Accept") if how == "accept" else node.uncordon()
    world.run(5 * MINUTE)
    node.finish(job)
    node.recovers()
    world.run(5 * MINUTE)
    world.place(node, gpus=8)
    world.run(15 * MINUTE)
    assert node.reason == "AllAdvertised"
    node.breaks("overheating")
    world.run(12 * MINUTE)
    assert not is_open(node)


@pytest.mark.parametrize("fault", ["narrow link", "port down", "power brake"])
def test_our_cordon_outlasts_a_boot_from_which_the_node_returns_with_another_fault(fault):
    world, node = fleet()
    withdraws_a_gpu(world, node, 79)
    is_placed = queue_a_job(world, node)
    node.reboot()
    node.breaks(fault)
    world.run(25 * MINUTE)
    assert (world.done(node), is_placed()) == (["Cordon"], False)


def test_the_uncordons_of_tools_do_not_make_three_repairs_of_one():
    world, node = fleet()
    node.breaks("power brake")
    world.run(12 * MINUTE)
    for _ in range(2):
        fail_to_scale_down(world, node)
    node.recovers()
    world.run(10 * MINUTE)
    assert is_open(node)


@pytest.mark.parametrize("fault", ["double bit error", "lost"])
def test_an_accepted_fault_that_was_cured_is_new_though_another_has_stayed(fault):
    world, node = fleet()
    node.breaks("port down")
    world.run(5 * MINUTE)
    world.ask(node, "Accept")
    world.run(5 * MINUTE)
    node.breaks(fault, "reboot")
    world.run(10 * MINUTE)
    world.ask(node, "Accept")
    world.run(5 * MINUTE)
    node.reboot()
    world.run(25 * MINUTE)
    assert (node.reason, is_open(node)) == ("Accepted", True)
    node.breaks(fault, "reboot")
    world.run(10 * MINUTE)
    assert not is_open(node)


@pytest.mark.parametrize("fault", ["remap failed", "port down"])
def test_the_label_that_stops_nvidias_pods_reopens_no_broken_node(fault):
    world, node = fleet()
    node.breaks(fault)
    world.run(5 * MINUTE)
    is_placed = queue_a_job(world, node)
    node.label("nvidia.com/gpu.deploy.operands", "false")
    world.run(10 * MINUTE)
    assert (node.reason, is_placed()) == ("Reconfiguring", False)
    node.label("accelpool.io/ignore", "true")
    world.run(5 * MINUTE)
    assert is_placed()


def test_a_hot_room_that_closed_no_node_is_not_held_against_any_once_it_has_cooled():
    world, drained = fleet()
    jobs = {node: world.place(node, gpus=8) for node in world.nodes[:3]}
    for node in jobs:
        node.breaks("overheating")
    world.run(10 * MINUTE)
    drained.cordon()
    world.run(5 * MINUTE)
    for node, job in jobs.items():
        node.finish(job)
        node.recovers()
    world.run(5 * MINUTE)
    drained.uncordon()
    world.run(5 * MINUTE)
    assert ({node.reason for node in world.nodes}, world.cordoned) == ({"AllAdvertised"}, [])


def test_no_restart_offers_a_damaged_gpu_again_on_a_node_that_cannot_be_cordoned():
    world, node = fleet()
    world.nodes[1].breaks("lost")  # This uses up maxUnhealthy.
    world.run(12 * MINUTE)
    node.breaks("remap failed")
    withdraws_a_gpu(world, node, 94)
    world.run(10 * MINUTE)
    assert (world.done(node), node.advertised) == ([], (8, 7))


def test_a_node_whose_exporter_has_dropped_the_figure_of_its_fault_says_so_and_asks_for_no_reboot():
    world, node = fleet()
    node.breaks("narrow link")
    world.run(5 * MINUTE)
    world.api.delete("DaemonSet", exporters.DCGM, "kube-system")
    world.run(5)
    world.api.create(exporters.daemonset(exporters.DCGM, "old"))
    node.recovers()
    node.reboot()
    world.run(20 * MINUTE)
    assert not is_open(node) and "Reboot the node" not in node.message
    assert "no longer gives that figure" in node.message and "run accelpool accept" in node.message


def test_a_node_that_was_uncordoned_says_when_the_taint_keeps_jobs_off_it():
    world, node = fleet()
    node.breaks("port down")
    world.run(6 * MINUTE)
    node.uncordon()
    world.run(3 * MINUTE)
    assert is_open(node) and "keeps jobs off it" not in node.message
    node.label(UPGRADE, "cordon-required")
    node.cordon()
    upgrade_driver(world, node)
    world.run(12 * MINUTE)
    assert not is_open(node) and "The taint accelpool.io/unsafe keeps jobs off it" in node.message
