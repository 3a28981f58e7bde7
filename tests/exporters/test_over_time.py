"""The running operator, with exporters on its nodes."""

import pytest

from sandbox.nodes import exporters
from sandbox.nodes.exporters import DCGM, NODE_EXPORTER
from sandbox.simulation.clock import HOUR, MINUTE
from sandbox.simulation.hunt.scene import PROVIDERS
from sandbox.simulation.pool import GRACE
from tests.exporters.saved import with_value
from tests.exporters.test_shared_faults import shows
from tests.repair.test_kept_closed import fleet as shipped_fleet
from tests.simulation.scenarios import Repairs, Shipped


def fleet(follows="Repair"):
    world = Repairs(0)
    world.pool.edit(health={"reportedFaults": follows})
    for name in exporters.PORTS:
        world.api.create(exporters.daemonset(name))
    machines = [world.add() for _ in range(5)]
    world.run(3 * MINUTE)
    return world, machines[0]


def says(machine, series, value):
    """From now on. `value` is called for each scrape."""
    real = type(machine.kubelet).scrape

    def scrape(uid):
        text = real(machine.kubelet, uid)
        is_its_exporter = text and text.startswith(f"# TYPE {series[:4]}")
        return with_value(text, series, value()) if is_its_exporter else text

    machine.kubelet.scrape = scrape


@pytest.mark.parametrize("fault", ["double bit error", "narrow link", "silent gpu", "port gone"])
def test_a_reboot_that_cures_is_measured_and_the_node_comes_back(fault):
    world, machine = fleet()
    machine.breaks(fault, "reboot")
    world.run(10 * MINUTE)
    assert (world.done(), machine.reason) == (["Cordon", "Reboot", "Uncordon"], "AllAdvertised")


def test_by_default_damage_closes_the_node_within_one_scrape_and_no_step_follows():
    world, machine = fleet("Cordon")
    machine.breaks("remap failed")
    world.run(GRACE)
    assert machine.cordoned_by
    world.run(20 * MINUTE)
    assert world.done() == ["Cordon"]


@pytest.mark.parametrize("fault", ["port down", "port slow", "power brake"])
def test_a_cable_gets_no_reboot_and_the_node_returns_once_it_is_mended(fault):
    world, machine = fleet()
    machine.breaks(fault)
    world.run(20 * MINUTE)
    assert (world.done(), "checked" in machine.message) == (["Cordon"], True)
    machine.recovers()
    world.run(3 * GRACE)
    assert world.done() == ["Cordon", "Uncordon"]


def test_a_link_that_a_reboot_leaves_narrow_gets_no_second_one_and_costs_no_machine():
    world, machine = fleet()
    machine.breaks("narrow link")
    world.run(10 * MINUTE)
    world.visit(30 * HOUR)
    assert world.done() == ["Cordon", "Reboot"]


@pytest.mark.parametrize("fault", ["power brake", "port down"])
def test_a_figure_that_does_not_last_is_no_fault(fault):
    world, machine = fleet()
    machine.breaks(fault)
    world.run(4 * MINUTE if fault == "power brake" else 15)
    machine.recovers()
    world.run(10 * MINUTE)
    assert world.done() == []


def test_a_silent_gpu_is_named_by_what_it_said_before():
    world, machine = fleet("Cordon")
    machine.breaks("silent gpu")
    world.run(3 * MINUTE)
    assert "000000000003, 00000000:86:00.0) has gone silent" in machine.message


def test_an_exporter_that_goes_away_cures_nothing_and_a_restart_of_ours_forgets_nothing():
    world, machine = fleet("Cordon")
    machine.breaks("port down")
    world.run(3 * MINUTE)
    world.api.delete("DaemonSet", NODE_EXPORTER, exporters.NAMESPACE)
    world.visit(HOUR)
    assert (world.done(), "no cure has been measured" in machine.message) == (["Cordon"], True)
    world.ask(machine, "Accept", reason="the cable is new")
    world.run(2 * GRACE)
    assert not machine.cordoned_by


def test_a_fatal_xid_stands_until_the_reboot_though_the_exporter_forgets_it():
    world, machine = fleet("Cordon")
    says(machine, 'DCGM_FI_DEV_XID_ERRORS{gpu="2"', lambda: 79)
    world.run(GRACE)
    del machine.kubelet.scrape
    world.run(10 * MINUTE)
    assert world.done() == ["Cordon"]
    machine.reboot()
    world.run(5 * MINUTE)
    assert world.done() == ["Cordon", "Uncordon"]


def test_a_port_that_flaps_is_closed_and_one_that_went_down_once_is_not():
    world, machine = fleet()
    series, began = 'node_infiniband_link_downed_total{device="mlx5_4"', world.now
    world.visit(2 * HOUR, times=1)
    says(machine, series, lambda: 1)
    world.run(5 * MINUTE)
    assert world.done() == []
    says(machine, series, lambda: int(world.now - began) // MINUTE)
    world.run(5 * MINUTE)
    assert (world.done(), "port mlx5_4/1 keeps losing its link" in machine.message) == (["Cordon"], True)


@pytest.mark.parametrize(("flapping", "stays_closed"), [(1, True), (2, False)])
def test_a_third_burst_of_flaps_makes_a_repeat_offender_unless_a_switch_may_be_the_cause(flapping, stays_closed):
    world = Shipped(10)
    world.api.create(exporters.daemonset(NODE_EXPORTER))
    downs = [0]
    for machine in world.nodes[:flapping]:
        says(machine, 'node_infiniband_link_downed_total{device="mlx5_4"', lambda: downs[0])
    world.run(3 * MINUTE)
    for _ in range(3):
        downs[0] += 4
        world.run(68 * MINUTE)
    steps = ["Cordon", "Uncordon"] * 3
    assert world.done(world.nodes[0]) == (steps[:-1] if stays_closed else steps)
    assert ("RepeatOffender" in world.nodes[0].message) == stays_closed


def test_a_node_with_a_spare_port_hides_no_dead_port_on_another():
    world = Shipped(12)
    world.api.create(exporters.daemonset(NODE_EXPORTER))
    shows(world.nodes[-1], 'node_infiniband_state_id{device="mlx5_8"', 4)
    world.run(3 * MINUTE)
    odd = world.add(age=0, fault="port down")
    world.run(16 * MINUTE)
    assert world.cordoned == [odd.name]


@pytest.mark.parametrize("tag", ["lying", "blank", "garbage", "hangs", "crash", "old"])
def test_a_faulty_exporter_costs_no_node(tag):
    world, _ = fleet()
    world.api.apply(exporters.daemonset(DCGM, tag))
    world.run(15 * MINUTE)
    assert world.done() == []


def test_an_exporter_that_accuses_every_gpu_of_the_fleet_does_not_release_one_that_was_damaged_before():
    world, machine = fleet("Cordon")
    machine.breaks("remap failed")
    world.run(2 * MINUTE)
    for tag in ("lying", "2"):
        world.api.apply(exporters.daemonset(DCGM, tag))
        world.run(5 * MINUTE)
    assert (world.done(), machine.reason) == (["Cordon"], "DeviceFaultMeasured")


def test_a_counter_that_rises_while_a_scrape_fails_is_seen_at_the_next():
    world, machine = fleet("Cordon")
    scrape, machine.kubelet.scrape = machine.kubelet.scrape, lambda uid: None
    world.run(2 * MINUTE)
    machine.kubelet.scrape = scrape
    says(machine, 'node_infiniband_link_downed_total{device="mlx5_4"', lambda: 50)
    world.run(2 * MINUTE)
    assert "keeps losing its link" in machine.message


def test_a_node_that_the_platform_has_rebooted_and_opened_is_not_closed_on_an_earlier_boots_figures():
    world = Repairs(0, **PROVIDERS["gke"])
    world.pool.edit(health={"reportedFaults": "Repair"})
    world.api.create(exporters.daemonset(DCGM))
    machine, *_ = [world.add(home="gke") for _ in range(5)]
    world.run(3 * MINUTE)
    machine.breaks("silent gpu")
    world.run_until(lambda: "Reboot" in world.done())
    world.api.apply(exporters.daemonset(DCGM, "blank"))
    world.run(15 * MINUTE)
    assert (world.done(), machine.cordoned_by) == (["Cordon", "Reboot"], None)
    world.api.apply(exporters.daemonset(DCGM, "2"))
    world.run(5 * MINUTE)
    assert world.done() == ["Cordon", "Reboot", "Cordon"]


def test_an_exporter_that_hangs_on_one_node_brings_a_probe_which_finds_a_hung_driver():
    world, machine = fleet("Cordon")
    machine.breaks("driver hangs")
    world.run(5 * MINUTE)
    assert (machine.reason, world.done()[0]) == ("ContainerStartFailing", "Cordon")


def test_a_playbook_cannot_put_a_hung_driver_back_in_service():
    world, machine = fleet("Cordon")
    world.pool.edit(remediation={"steps": ["Cordon"]})
    machine.breaks("driver hangs")
    world.run(5 * MINUTE)
    machine.reboot()
    world.run(5 * MINUTE)
    machine.uncordon()
    world.run(5 * MINUTE)
    assert machine.taints == {"accelpool.io/unsafe"}
    machine.recovers()
    world.visit(2 * HOUR, times=1)
    assert (machine.taints, machine.reason) == (set(), "AllAdvertised")


def test_an_exporter_that_comes_to_say_the_same_of_every_node_leaves_none_closed():
    world, _ = fleet("Cordon")
    world.api.apply(exporters.daemonset(DCGM, "accusing"))
    world.run(10 * MINUTE)
    assert [(machine.cordoned_by, machine.taints) for machine in world.machines] == [(None, set())] * 5


def test_a_tenants_exporter_is_never_asked():
    world, _ = fleet()
    world.api.create(exporters.daemonset(DCGM, "accusing", host_access=False, namespace="default"))
    world.run(5 * MINUTE)
    assert (world.web.scraped, world.done()) == ({exporters.NAMESPACE}, [])


@pytest.mark.parametrize("label", ["DCGM_FI_DRIVER_VERSION", "DCGM_FI_SYSTEM_DRIVER_VERSION"])
def test_a_repair_records_the_drivers_version_under_its_old_and_its_new_label(label):
    world, machine = fleet("Cordon")
    scrape = machine.kubelet.scrape
    machine.kubelet.scrape = lambda uid: (text := scrape(uid)) and text.replace("DCGM_FI_DRIVER_VERSION", label)
    machine.breaks("remap failed")
    world.run(3 * MINUTE)
    [repair] = world.server.store.all("AcceleratorRepair")
    assert repair["status"]["machine"]["driver"] == "570.133.20"


@pytest.mark.parametrize(("minutes", "done"), [("xxxx-", ["Cordon"]), ("xxx--", [])])
def test_one_scrape_with_no_slowdown_does_not_start_its_five_minutes_over(minutes, done):
    world = Shipped()
    world.api.create(exporters.daemonset(DCGM))
    world.place(machine := world.nodes[0], gpus=8)
    series = 'DCGM_FI_DEV_CLOCKS_EVENT_REASONS{gpu="3"'
    says(machine, series, lambda: 0x68 if minutes[int(world.now) // MINUTE % 5] == "x" else 0x20)
    world.run(30 * MINUTE)
    assert world.done() == done


@pytest.mark.parametrize(("minutes", "done"), [("xxxx-", ["Cordon", "Uncordon"]), ("xxx--", ["Cordon"])])
def test_one_idle_scrape_does_not_start_the_proof_of_a_cure_over(minutes, done):
    world = Shipped()
    world.api.create(exporters.daemonset(DCGM))
    world.place(machine := world.nodes[0], gpus=8)
    says(machine, 'DCGM_FI_DEV_GPU_UTIL{gpu="3"', lambda: 100 * (minutes[int(world.now) // MINUTE % 5] == "x"))
    machine.breaks("overheating")
    world.run(12 * MINUTE)
    machine.recovers()
    world.run(20 * MINUTE)
    assert world.done() == done


@pytest.mark.parametrize(("tag", "is_seen"), [("1", True), ("2", False)])
def test_a_counter_that_rises_between_two_pods_is_seen_unless_the_exporter_is_another_version(tag, is_seen):
    world, machine = fleet("Cordon")
    world.api.delete("DaemonSet", NODE_EXPORTER, "kube-system")
    world.run(MINUTE)
    says(machine, 'node_infiniband_link_downed_total{device="mlx5_4"', lambda: 50)
    world.api.create(exporters.daemonset(NODE_EXPORTER, tag))
    world.run(2 * MINUTE)
    assert ("keeps losing its link" in machine.message) == is_seen


@pytest.mark.parametrize("fault", ["power brake", "silent gpu", "port down"])
def test_a_kubelet_that_flaps_hides_no_fault_in_the_figures(fault):
    world, machine = shipped_fleet()
    machine.breaks(fault)
    for _ in range(2):
        machine.set_ready(False)
        world.run(30)
        machine.set_ready(True)
        world.run(9 * MINUTE)
    assert world.done() == ["Cordon"]


def test_a_memory_error_is_seen_though_its_counter_was_absent_for_a_while(monkeypatch):
    monkeypatch.setitem(exporters.PORTS, "neuron-monitor", 8000)
    world = Shipped(1, {"instance_type": "trn1.32xlarge"}, vendor="Neuron")
    world.api.create(exporters.daemonset("neuron-monitor"))
    line = 'hardware_ecc_events_total{{neuron_device_index="{}",event_type="mem_ecc_uncorrected"}} {}\n'
    for errors in ([0, 0], [0], [0, 1]):
        text = "".join(line.format(*each) for each in enumerate(errors))
        world.nodes[0].kubelet.scrape = lambda _, text=text: text
        world.run(2 * MINUTE)
    assert "chip 1 has had an uncorrectable ECC error" in world.nodes[0].message
