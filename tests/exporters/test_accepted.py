"""With the shipped defaults, an acceptance covers its own fault whatever the fleet does, and covers no other."""

import pytest

from sandbox.nodes import exporters
from sandbox.simulation import workloads
from sandbox.simulation.clock import DAY, HOUR, MINUTE
from tests.exporters.test_shared_faults import shows
from tests.repair.test_kept_closed import fleet, is_open, withdraws_a_gpu
from tests.simulation.scenarios import EVERY_STEP, Shipped


def accept(world, node):
    world.ask(node, "Accept")
    world.run(5 * MINUTE)
    world.later(HOUR)
    assert (node.reason, is_open(node)) == ("Accepted", True)


def port_falls(node, card):
    shows(node, f'node_infiniband_state_id{{device="{card}"', 1)


@pytest.mark.parametrize("exporter_saw_the_xid", [True, False])
def test_a_gpu_that_was_accepted_as_withdrawn_hides_no_other_that_goes_silent(exporter_saw_the_xid):
    world, node = fleet()
    if exporter_saw_the_xid:
        shows(node, 'DCGM_FI_DEV_XID_ERRORS{gpu="0"', 48)
    withdraws_a_gpu(world, node)
    accept(world, node)
    node.breaks("silent gpu")
    world.run(10 * MINUTE)
    assert (is_open(node), "has gone silent" in node.message) == (False, True)


def test_a_gpu_that_was_both_withdrawn_and_silent_stays_accepted():
    world, node = fleet()
    withdraws_a_gpu(world, node, xid=79)
    node.breaks("silent gpu")
    world.run(5 * MINUTE)
    accept(world, node)
    world.later(DAY)
    assert (node.reason, is_open(node)) == ("Accepted", True)


def test_a_fault_that_was_accepted_comes_with_no_advice():
    world, node = fleet()
    shows(node, 'DCGM_FI_DEV_XID_ERRORS{gpu="0"', 48)
    withdraws_a_gpu(world, node)
    accept(world, node)
    assert node.message.endswith("has had Xid 48.")


@pytest.mark.parametrize("fault", ["port slow", "port down"])
def test_a_switch_that_reboots_under_every_node_closes_none_for_its_accepted_port(fault):
    world, node = fleet()
    node.breaks(fault)
    world.run(5 * MINUTE)
    accept(world, node)
    scrapes = [each.kubelet.scrape for each in world.nodes]
    for each in world.nodes:
        port_falls(each, "mlx5_5")
    world.run(7 * MINUTE)
    assert world.cordoned == []
    for each, scrape in zip(world.nodes, scrapes, strict=True):
        each.kubelet.scrape = scrape
    world.run(7 * MINUTE)
    assert (node.reason, world.cordoned) == ("Accepted", [])


def test_a_switch_that_is_down_under_every_node_hides_no_further_port_of_one():
    world, node = fleet()
    node.breaks("port down")
    world.run(5 * MINUTE)
    accept(world, node)
    for each in world.nodes:
        port_falls(each, "mlx5_5")
    world.run(7 * MINUTE)
    port_falls(node, "mlx5_6")
    world.run(7 * MINUTE)
    assert world.cordoned == [node.name]


def test_an_accepted_xid_that_has_left_the_figures_is_new_when_it_returns():
    world, node = fleet()
    scrape, xid = node.kubelet.scrape, 'DCGM_FI_DEV_XID_ERRORS{gpu="3"'
    shows(node, xid, 119)
    world.run(3 * MINUTE)
    world.ask(node, "Accept")
    world.run(5 * MINUTE)
    node.kubelet.scrape = scrape  # The exporter has restarted.
    world.run(5 * MINUTE)
    world.later(3 * DAY)
    shows(node, xid, 119)
    world.run(10 * MINUTE)
    assert not is_open(node)


def test_an_accepted_gpu_that_fell_off_the_bus_is_no_new_fault_when_a_new_exporter_lacks_it():
    world, node = fleet()
    scrape = node.kubelet.scrape
    shows(node, 'DCGM_FI_DEV_XID_ERRORS{gpu="3"', 79)
    withdraws_a_gpu(world, node, 79)
    accept(world, node)
    node.kubelet.scrape = scrape
    node.breaks("silent gpu")  # GPU 3 again: the restarted exporter cannot see it.
    world.run(10 * MINUTE)
    assert is_open(node)


def test_an_xid_that_is_accepted_while_the_exporter_is_away_stays_accepted_when_that_returns():
    world, node = fleet()
    shows(node, 'DCGM_FI_DEV_XID_ERRORS{gpu="3"', 119)
    world.run(3 * MINUTE)
    scrape, node.kubelet.scrape = node.kubelet.scrape, lambda _: None
    world.run(5 * MINUTE)
    accept(world, node)
    node.kubelet.scrape = scrape
    world.run(10 * MINUTE)
    assert (node.reason, is_open(node)) == ("Accepted", True)


def accepted_on_seven_gpus(fault):
    world = Shipped(0)
    world.api.create(workloads.efa_plugin())
    node, *_ = (world.add(interfaces=32) for _ in range(5))
    world.run(12 * MINUTE)
    node.breaks(fault)
    world.run(8 * MINUTE)
    accept(world, node)
    return world, node


@pytest.mark.parametrize("first", ["lost", "xid"])
def test_a_node_that_is_accepted_on_seven_gpus_is_closed_for_a_lost_interface_until_that_is_accepted_too(first):
    world, node = accepted_on_seven_gpus(first)
    node.breaks("lost interface")
    world.run(10 * MINUTE)
    assert (node.reason, is_open(node)) == ("ResourceMissing", False)
    accept(world, node)


@pytest.mark.parametrize("first", ["lost", "xid"])
def test_a_node_that_is_accepted_on_seven_gpus_has_its_dark_efa_plugin_restarted(first):
    world, node = accepted_on_seven_gpus(first)
    before = len(world.done())
    node.breaks("dark network", "restart")
    world.run(10 * MINUTE)
    assert (world.done()[before:], node.reason, node.has_its_network) == (["RestartNetworkPlugin"], "Accepted", True)


def test_a_node_that_is_accepted_on_seven_gpus_is_closed_when_it_rejects_every_pod():
    world, node = accepted_on_seven_gpus("lost")
    node.breaks("rejects pods")
    for _ in range(6):
        world.place(node, gpus=1, owner="Job", overrides={"restartPolicy": "Never"})
        world.run(2 * MINUTE)
    assert (node.reason, is_open(node)) == ("AllocationFailing", False)


def with_every_step():
    world = Shipped(5, health={"reportedFaults": "Repair"}, remediation={"steps": EVERY_STEP})
    world.api.create(exporters.daemonset(exporters.DCGM))
    world.run(12 * MINUTE)
    return world, world.nodes[0]


@pytest.mark.parametrize("first", ["remap failed", "narrow link"])
def test_a_second_fault_does_not_bring_the_cure_of_the_accepted_one(first):
    world, node = with_every_step()
    job = world.place(node, gpus=4)
    node.breaks(first)
    world.run(5 * MINUTE)
    accept(world, node)
    node.finish(job)
    node.breaks("power brake")
    world.run(10 * MINUTE)
    assert (world.done(), "brake" in node.message.partition("Warning")[0]) == (["Cordon", "Uncordon", "Cordon"], True)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("lost", "narrow link"),
        ("lost", "silent gpu"),
        ("port gone", ('node_infiniband_state_id{device="mlx5_5"', 1)),
        ("port down", ('node_infiniband_rate_bytes_per_second{device="mlx5_5"', 1.25e10)),
    ],
)
def test_an_accepted_node_returns_once_its_second_fault_is_cured(first, second):
    world, node = fleet()
    node.breaks(first)
    world.run(8 * MINUTE)
    accept(world, node)
    scrape = node.kubelet.scrape
    node.breaks(second) if isinstance(second, str) else shows(node, *second)
    world.run(10 * MINUTE)
    assert not is_open(node)
    node.kubelet.scrape = scrape
    del node.hardware.faults[1:]
    world.run(5 * MINUTE)
    assert (node.reason, is_open(node)) == ("Accepted", True)


@pytest.mark.parametrize("fault", ["lost", "port down", "remap failed"])
@pytest.mark.parametrize("do_gpus_come", [True, False])
def test_an_acceptance_just_after_a_boot_is_of_the_fault_and_not_of_the_empty_node(fault, do_gpus_come):
    world, node = fleet()
    node.breaks(fault)
    world.run(8 * MINUTE)
    node.kubelet.timings.registration = 90 if do_gpus_come else 10 * DAY
    node.reboot()
    world.run(75)
    request = world.ask(node, "Accept")
    world.run(20 * MINUTE)
    assert (request.phase, node.reason == "Accepted", is_open(node)) == ("Succeeded", do_gpus_come, do_gpus_come)


@pytest.mark.parametrize("is_withdrawn", [False, True])
def test_an_accepted_memory_error_covers_no_further_one_unless_its_gpu_is_out_of_use(is_withdrawn):
    world, node = fleet()
    series = 'DCGM_FI_DEV_ECC_DBE_VOL_TOTAL{gpu="0"'
    shows(node, series, 1)
    withdraws_a_gpu(world, node) if is_withdrawn else world.run(5 * MINUTE)
    accept(world, node)
    shows(node, series, 40)
    world.run(5 * MINUTE)
    assert is_open(node) == is_withdrawn
    accept(world, node)


def test_an_accepted_interface_stays_accepted_while_its_plugin_is_installed_anew():
    world = Shipped(0)
    world.api.create(workloads.efa_plugin())
    node, *_ = (world.add(interfaces=32) for _ in range(5))
    world.run(12 * MINUTE)
    node.breaks("lost interface")
    world.run(8 * MINUTE)
    accept(world, node)
    before = world.done()
    world.api.delete("DaemonSet", "efa", "kube-system")
    world.run(30)
    world.api.create(workloads.efa_plugin("v2"))
    world.run(15 * MINUTE)
    assert (world.done(), node.reason) == (before, "Accepted")


def test_a_gap_in_the_efa_plugin_does_not_make_an_accepted_interface_a_port_that_is_gone():
    world = Shipped(0)
    world.api.create(workloads.efa_plugin())
    world.api.create(exporters.daemonset(exporters.NODE_EXPORTER))
    node, *_ = (world.add(interfaces=8) for _ in range(5))
    world.run(12 * MINUTE)
    node.breaks("lost interface")
    node.breaks("port gone")
    world.run(8 * MINUTE)
    accept(world, node)
    before = world.done()
    with node.kubelet.acting():
        node.kubelet.network.restart(world.loop.time() + 75)
    node.kubelet.sync_now()
    world.run(8 * MINUTE)
    assert (world.done(), node.reason) == (before, "Accepted")


def test_slow_restarts_of_its_kubelet_make_an_accepted_node_no_repeat_offender():
    world, node = fleet(with_exporters=False)
    withdraws_a_gpu(world, node)
    accept(world, node)
    for _ in range(3):
        world.later(3 * DAY, 2 * MINUTE)
        node.restart_kubelet(15)
        world.run(6 * MINUTE)
    assert (node.reason, is_open(node)) == ("Accepted", True)
