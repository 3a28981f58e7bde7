"""What is no cure, and what an acceptance does not cover."""

import pytest

from sandbox.nodes import exporters
from sandbox.simulation.clock import DAY, HOUR, MINUTE
from tests.exporters.test_a_month import closed
from tests.exporters.test_a_month import fleet as on_exporters
from tests.exporters.test_shared_faults import fleet, shows
from tests.simulation.scenarios import EVERY_STEP, Shipped


def port(metric, number):
    return f'node_infiniband_{metric}{{device="mlx5_{number}"'


@pytest.mark.parametrize(
    ("first", "second", "low"),
    [
        (port("state_id", 1), port("state_id", 5), 1),
        ('DCGM_FI_DEV_PCIE_LINK_WIDTH{gpu="1"', 'DCGM_FI_DEV_PCIE_LINK_WIDTH{gpu="5"', 8),
    ],
)
def test_an_acceptance_does_not_cover_the_next_device(first, second, low):
    world, (machine, *_) = fleet(5)
    shows(machine, first, low)
    only_the_first = machine.kubelet.scrape
    world.run(5 * MINUTE)
    world.ask(machine, "Accept")
    world.run(5 * MINUTE)
    assert (machine.reason, closed(world)) == ("Accepted", [])
    shows(machine, second, low)
    world.run(5 * MINUTE)
    assert closed(world) == [machine]
    machine.kubelet.scrape = only_the_first
    world.run(5 * MINUTE)
    assert (machine.reason, closed(world)) == ("Accepted", [])


@pytest.mark.parametrize("has_a_job", [True, False])
def test_a_gpu_that_overheats_stays_closed_the_third_time_only_if_that_was_under_a_job(has_a_job):
    world, (machine, *_) = fleet(4)
    stays_closed = []
    if has_a_job:
        world.place(machine, gpus=8)
    for _ in range(3):
        machine.breaks("overheating")
        world.run(10 * MINUTE)
        machine.recovers()
        world.run(10 * MINUTE)
        stays_closed.append(closed(world) == [machine])
        world.later(DAY)
    assert (stays_closed, "RepeatOffender" in machine.message) == ([False, False, has_a_job], has_a_job)


@pytest.mark.parametrize("work", ["by environment", "on the host"])
@pytest.mark.parametrize("has_ended", [True, False])
def test_work_that_requests_no_gpu_hides_and_proves_a_cure_like_any_job(work, has_ended):
    world, (machine, *_) = fleet(4)
    every_gpu = {"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}
    container = {"name": "job", "image": "job:1", "resources": {}, "env": [every_gpu]}
    pod = world.place(machine, overrides={"containers": [container]} if work == "by environment" else {})
    if work == "on the host":
        machine.label("accelpool.io/busy")
    machine.breaks("overheating")
    world.run(10 * MINUTE)
    assert closed(world) == [machine]
    if has_ended:
        machine.finish(pod)
        machine.label("accelpool.io/busy", None)
    machine.recovers()
    world.run(10 * MINUTE)
    assert closed(world) == ([machine] if has_ended else [])


def test_a_port_whose_counter_of_lost_links_is_full_is_not_taken_for_mended():
    world, (machine, *_) = fleet(4)
    world.later(2 * HOUR)
    for count in (250, 255):
        shows(machine, port("link_downed_total", 4), count)
        world.run(4 * MINUTE)
    world.run(70 * MINUTE)
    assert closed(world) == [machine]
    assert "Its counter is now full or gone, so no cure can be measured" in machine.message
    assert "Once it is mended, run accelpool accept" in machine.message


@pytest.mark.parametrize("is_cured", [True, False])
def test_after_a_reboot_a_damaged_node_waits_for_its_exporter(is_cured):
    world, (machine, *_) = fleet(4)
    steps = {"steps": ["Cordon", "Reboot", "Recycle"]}
    world.pool.edit(health={"reportedFaults": "Repair"}, remediation=steps)
    sound = machine.kubelet.scrape
    shows(machine, 'DCGM_FI_DEV_ROW_REMAP_PENDING{gpu="3"', 1)
    faulty = machine.kubelet.scrape
    world.run_until(lambda: "Reboot" in world.done())
    machine.kubelet.scrape = lambda _: None
    world.run(7 * MINUTE)
    assert world.done() == ["Cordon", "Reboot"]
    machine.kubelet.scrape = sound if is_cured else faulty
    world.run(15 * MINUTE)
    assert world.done() == ["Cordon", "Reboot", "Uncordon" if is_cured else "Recycle"]


def test_a_gpu_is_not_cured_by_the_one_that_takes_its_number():
    world, (machine, *_) = fleet(4)
    machine.breaks("power brake")
    world.run(10 * MINUTE)
    machine.recovers()
    scrape = machine.kubelet.scrape
    machine.kubelet.scrape = lambda uid: (text := scrape(uid)) and text.replace('UUID="GPU-', 'UUID="GPU-next-')
    world.run(30 * MINUTE)
    assert closed(world) == [machine]
    machine.reboot()
    world.run(30 * MINUTE)
    assert closed(world) == []


@pytest.mark.parametrize(("mend", "is_closed"), [("reinstall", False), ("reboot", True)])
def test_with_a_silent_exporter_only_another_machine_ends_a_failed_remap(mend, is_closed):
    world, (machine, *_) = on_exporters(5)
    machine.breaks("remap failed")
    world.run_until(lambda: machine.cordoned_by)
    world.api.apply(exporters.daemonset(exporters.DCGM, "hangs"))
    world.run(5 * MINUTE)
    getattr(machine, mend)()
    world.run(10 * MINUTE)
    assert bool(closed(world)) == is_closed


def test_a_counter_for_which_the_pool_asks_a_reboot_is_cured_by_that_reboot():
    health = {"reportedFaults": "Repair", "metrics": [{"name": "PcieReplays", "action": "Reboot"}]}
    world = Shipped(5, health=health, remediation={"steps": EVERY_STEP})
    world.api.create(exporters.daemonset(exporters.DCGM))
    world.run(12 * MINUTE)
    machine = world.nodes[0]
    sound = machine.kubelet.scrape
    shows(machine, 'DCGM_FI_DEV_PCIE_REPLAY_COUNTER{gpu="1"', 5000)
    world.run_until(lambda: "Reboot" in world.done())
    machine.kubelet.scrape = sound
    world.run(30 * MINUTE)
    assert (world.done(), machine.reason) == (["Cordon", "Reboot", "Uncordon"], "AllAdvertised")
