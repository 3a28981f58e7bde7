"""A node's message names what is wrong, and advises no step that would end a job, is queued, or has been made."""

from sandbox.simulation.clock import HOUR, MINUTE
from tests.exporters.test_accepted import port_falls
from tests.exporters.test_shared_faults import shows
from tests.repair.test_kept_closed import fleet, withdraws_a_gpu
from tests.repair.test_not_reopened import cloud


def test_no_warning_advises_a_reboot_under_a_running_job():
    world, node = fleet()
    world.place(node, gpus=4)
    world.run(2 * MINUTE)
    node.breaks("broken hook")
    world.place(node, gpus=4)
    world.run(5 * MINUTE)
    assert "Once the node is idle, reboot the node" in node.message.partition("Warning:")[2]


def test_no_warning_advises_a_reboot_that_is_queued():
    world, node = fleet()
    world.place(node, gpus=4)
    shows(node, 'DCGM_FI_DEV_XID_ERRORS{gpu="0"', 48)
    withdraws_a_gpu(world, node)
    assert "reboot the node" in node.message.partition("Warning:")[2]
    remediation = {"steps": ["Cordon", "Reboot"], "reboot": {"provider": "Pod"}}
    world.api.patch("AcceleratorPool", "gpu", {"spec": {"remediation": remediation}})
    world.run(2 * MINUTE)
    assert ("has had Xid 48" in node.message, "reboot the node" in node.message.lower()) == (True, False)


def test_nobody_is_told_to_delete_a_node_that_is_switched_off_under_a_hold():
    world, node = fleet()
    world.ask(node, "Hold")
    world.run(MINUTE)
    node.set_ready(False)
    world.run(MINUTE)
    world.later(HOUR)
    assert ("Whoever holds the node" in node.message, "delete the Node" in node.message) == (True, False)


def test_an_event_names_the_fault_and_leaves_the_advice_to_what_is_kept_up_to_date():
    world, node = fleet(with_exporters=False)
    world.place(node, gpus=4)
    withdraws_a_gpu(world, node)
    told = [each["message"] for each in world.server.store.all("Event") if each["reason"] == "DevicesUnhealthy"]
    assert {each.partition("(Xid 48). ")[2] for each in told} == {f"For what to do, run accelpool explain {node.name}."}


def test_nobody_is_told_to_reboot_a_node_that_a_reboot_has_just_cured():
    world, node = cloud(5)
    node.breaks("double bit error", "reboot")
    world.run(5 * MINUTE)
    node.kubelet.scrape = lambda _: None
    world.ask(node, "Reboot")
    world.run(3 * MINUTE)
    assert (node.kubelet.boots, node.broken) == (1, False)
    assert "Reboot the node" not in node.message


def test_a_reboot_that_cures_an_xid_beside_a_dead_cable_has_not_failed():
    world, node = cloud(5)
    node.breaks("port down")
    world.run(5 * MINUTE)
    withdraws_a_gpu(world, node)
    request = world.ask(node, "Reboot")
    world.run(25 * MINUTE)
    assert node.advertised == (8, 8)
    assert ("on request" in node.message, request.status["phase"], bool(node.cordoned_by)) == (
        True,
        "Succeeded",
        True,
    )


def test_a_leaf_switch_that_reboots_gets_no_uncabled_port_named():
    world, node = cloud(12)
    node.breaks("port down")
    world.run(5 * MINUTE)
    for each in world.nodes[:6]:
        port_falls(each, "mlx5_5")
    world.run(5 * MINUTE)
    assert ("mlx5_5" in world.nodes[1].message, "mlx5_8" in world.nodes[1].message) == (True, False)
