"""A roll stops at the first node that it breaks, even if that node comes back with every device."""

import pytest

from sandbox.nodes import exporters
from sandbox.simulation.apiserver import policies
from sandbox.simulation.clock import DAY, MINUTE
from sandbox.simulation.machine import FAULTS
from tests.repair.test_dark_after_a_failed_step import EVERYTHING, break_at_the_next_boot, fleet
from tests.repair.test_kept_closed import UPGRADE, is_open, upgrade_driver


def roll(world, fault=None):
    for node in world.machines if fault else ():
        break_at_the_next_boot(node, FAULTS[fault])
    return [world.ask(node, "Reboot", batch="kernel") for node in world.machines]


@pytest.mark.parametrize(
    "fault", ["port down", "port gone", "narrow link", "power brake", "double bit error", "driver hangs"]
)
def test_it_stops_at_the_first_node(fault):
    world, _ = fleet()
    requests = roll(world, fault)
    world.run(30 * MINUTE)
    assert sorted(each.phase for each in requests) == ["Cancelled"] * 4 + ["Failed"]
    assert world.done().count("Reboot") == 1
    assert sum(map(is_open, world.machines)) == 4


def test_it_does_not_cost_one_machine_after_another():
    world, _ = fleet(**EVERYTHING)
    roll(world, "driver hangs")
    world.run(90 * MINUTE)
    assert world.done().count("Reboot") == 1
    assert world.done().count("Recycle") <= 1


def test_a_sound_roll_goes_on_as_each_node_returns():
    world, node = fleet()
    requests = roll(world)
    world.run_until(lambda: "must now stay sound" in node.message)
    world.run(25 * MINUTE)
    assert [each.phase for each in requests] == ["Succeeded"] * 5
    assert all(map(is_open, world.machines))


@pytest.mark.parametrize("fault", ["port down", "power brake"])
def test_a_slow_boot_does_not_use_up_the_time_to_see_a_fault(fault):
    world, _ = fleet()
    for node in world.machines:
        node.takes = 12 * MINUTE
    requests = roll(world, fault)
    world.run(35 * MINUTE)
    assert sorted(each.phase for each in requests) == ["Cancelled"] * 4 + ["Failed"]


def show_no_port(monkeypatch, lacks_driver):
    sound, empty = exporters._ports, ['node_scrape_collector_success{collector="infiniband"} 0']
    monkeypatch.setattr(exporters, "_ports", lambda hardware: empty if lacks_driver(hardware) else sound(hardware))


@pytest.mark.parametrize("operator_restarts", [False, True])
def test_it_stops_at_a_kernel_that_has_no_infiniband_driver(monkeypatch, operator_restarts):
    world, first = fleet()
    first.takes = 5 * MINUTE
    show_no_port(monkeypatch, lambda hardware: hardware is first.hardware and first.kubelet.boots)
    requests = roll(world)
    world.run(2 * MINUTE)
    if operator_restarts:
        world.skip(20)
    world.run(28 * MINUTE)
    assert [each.phase for each in requests] == ["Failed"] + ["Cancelled"] * 4
    assert world.done().count("Reboot") == 1


def test_a_stopped_roll_does_not_reach_a_protected_node_later():
    world, first = fleet()
    protected = world.machines[-1]
    protected.label("accelpool.io/do-not-repair")
    requests = roll(world, "lost")
    world.run(25 * MINUTE)
    assert f"because it failed on {first.name}" in requests[-1].status["message"]
    first.terminate()
    world.run(5 * MINUTE)
    protected.label("accelpool.io/do-not-repair", None)
    world.run(5 * MINUTE)
    assert not world.done(protected)


def test_a_driver_upgrade_that_ends_after_the_reboot_neither_opens_the_node_nor_resumes_the_roll():
    world, first = fleet()
    first.label(UPGRADE, "upgrade-required")
    requests = roll(world, "lost")
    world.run_until(lambda: first.kubelet.boots)
    world.run(5 * MINUTE)
    upgrade_driver(world, first)
    assert not is_open(first)
    world.run(10 * MINUTE)
    assert [each.phase for each in requests] == ["Failed"] + ["Cancelled"] * 4


def recycle_ten(monkeypatch, **successor):
    """Each replacement takes four minutes to join."""
    world, _ = fleet()
    for _ in range(5):
        world.add()
    world.run(3 * MINUTE)
    replace = world._replace
    monkeypatch.setattr(world, "_replace", lambda machine: world.loop.after(4 * MINUTE, lambda: replace(machine)))
    world.successor = successor
    return world, [world.ask(node, "Recycle", batch="image") for node in world.machines]


@pytest.mark.parametrize("fault", ["port down", "driver hangs"])
def test_a_roll_onto_a_bad_image_stops_after_two_machines(monkeypatch, fault):
    world, requests = recycle_ten(monkeypatch, fault=fault)
    world.run(40 * MINUTE)
    assert world.done().count("Recycle") == 2
    assert "maxFailedReplacements" in requests[-1].status["message"]


@pytest.mark.parametrize("how", ["hold", "cordon"])
def test_a_roll_onto_a_bad_image_stops_too_if_its_nodes_were_closed_first(how):
    world, _ = fleet()
    for node in world.machines:
        world.ask(node, "Hold") if how == "hold" else node.cordon()
    world.run(MINUTE)
    world.successor = {"fault": "driver hangs"}
    for node in list(world.machines):
        world.ask(node, "Recycle", batch="image")
    world.run(20 * MINUTE)
    assert world.done().count("Recycle") == 2


def test_a_roll_onto_a_sound_image_waits_for_each_pair_and_blames_nothing(monkeypatch):
    world, requests = recycle_ten(monkeypatch)
    world.run(12 * MINUTE)
    assert "waits until a new node of its group has proved sound" in requests[-1].status["message"]
    assert all(is_open(node) for node in world.machines if not node.removed)
    world.run(65 * MINUTE)
    assert [each.phase for each in requests] == ["Succeeded"] * 10


def test_a_roll_onto_an_image_with_no_infiniband_driver_stays_stopped(monkeypatch):
    world, _ = fleet()
    old = list(world.machines)
    show_no_port(monkeypatch, lambda hardware: all(node.hardware is not hardware for node in old))
    world.successor = {}
    requests = [world.ask(node, "Recycle", batch="image") for node in old]
    world.run(20 * MINUTE)
    world.add()
    world.add()
    world.later(DAY)
    world.run(5 * MINUTE)
    assert world.done().count("Recycle") == 2
    assert "(ReplacementsFailing)" in requests[-1].status["message"]
    assert "no node with 8 InfiniBand or RoCE ports up, as before" in requests[-1].status["message"]


def test_a_machine_that_never_had_a_port_stops_no_roll(monkeypatch):
    world, _ = fleet()
    wired = list(world.machines)
    show_no_port(monkeypatch, lambda hardware: all(node.hardware is not hardware for node in wired))
    plain = [world.add(), world.add()]
    world.run(12 * MINUTE)
    requests = [world.ask(node, "Reboot", batch="kernel") for node in plain]
    world.run(15 * MINUTE)
    assert [each.phase for each in requests] == ["Succeeded"] * 2


def test_a_small_roll_stops_at_an_image_that_leaves_one_port_down():
    world, _ = fleet()
    world.successor = {"fault": "port down"}
    requests = [world.ask(node, "Recycle", batch="image") for node in list(world.machines)]
    world.run(40 * MINUTE)
    assert world.done().count("Recycle") == 2
    assert "(ReplacementsFailing)" in requests[-1].status["message"]


def two_nodes():
    world, first = fleet()
    for node in world.machines[2:]:
        node.remove()
    world.run(2 * MINUTE)
    break_at_the_next_boot(first, FAULTS["port down"])
    return world, first, roll(world)


def test_a_roll_of_two_nodes_stops_at_a_kernel_that_leaves_one_port_down():
    world, _, requests = two_nodes()
    world.run(30 * MINUTE)
    assert [each.phase for each in requests] == ["Failed", "Cancelled"]
    assert "has 7 of its 8 InfiniBand or RoCE ports up" in requests[0].status["message"]


def test_a_port_that_is_slow_to_come_up_stops_no_roll():
    world, first, requests = two_nodes()
    world.run(8 * MINUTE)
    first.recovers()
    world.run(15 * MINUTE)
    assert [each.phase for each in requests] == ["Succeeded"] * 2


def test_a_replacement_is_held_to_the_ports_of_the_machine_that_it_replaces(monkeypatch):
    world, wired = fleet()
    with_ports = [node.hardware for node in world.machines]
    show_no_port(monkeypatch, lambda hardware: all(each is not hardware for each in with_ports))
    plain = [world.add() for _ in range(4)]
    world.run(12 * MINUTE)
    world.ask(wired, "Recycle")
    world.run_until(lambda: wired.removed)
    with_ports.append(world.add().hardware)
    world.successor = {}
    requests = [world.ask(node, "Recycle", batch="image") for node in plain]
    world.run(45 * MINUTE)
    assert [each.phase for each in requests] == ["Succeeded"] * 4


@pytest.mark.parametrize(
    ("had", "brings", "reboots"),
    [("lost", "port down", 1), ("lost", "power brake", 1), ("lost", None, 5), ("double bit error", None, 5)],
)
def test_an_old_fault_does_not_hide_what_the_kernel_has_broken(had, brings, reboots):
    world, first = fleet(remediation={"maxUnhealthy": 3})
    first.breaks(had)
    world.run(5 * MINUTE)
    roll(world, brings)
    world.run(45 * MINUTE)
    assert world.done().count("Reboot") == reboots


@pytest.mark.parametrize(
    ("fault", "at", "outage"),
    [("port down", 5, 5), ("power brake", 5, 5), ("port down", 11, 30), ("port down", 1, 1800)],
)
def test_an_operator_that_has_just_started_reads_the_figures_before_it_goes_on(fault, at, outage):
    world, _ = fleet()
    requests = roll(world, fault)
    world.run(at * MINUTE)
    world.skip(outage)
    world.run(20 * MINUTE)
    assert [each.phase for each in requests] == ["Failed"] + ["Cancelled"] * 4
    assert world.done() == ["Cordon", "Reboot"]


def test_it_also_waits_for_an_exporter_that_it_has_never_seen_on_the_node():
    world, first = fleet()
    world.server.admission.append(policies.pod_security(exporters.NAMESPACE))
    roll(world, "port down")
    world.run_until(lambda: first.rebooting)
    first.finish(next(pod for pod in first.pods if exporters.exporter_of(pod) == exporters.NODE_EXPORTER))
    world.skip(2 * MINUTE)
    world.run(5 * MINUTE)
    world.server.admission.pop()
    world.run(15 * MINUTE)
    assert world.done() == ["Cordon", "Reboot"]


@pytest.mark.parametrize(("others_are_busy", "is_held"), [(False, True), (True, True), (True, False)])
def test_a_machine_that_was_off_already_stops_no_roll(others_are_busy, is_held):
    world, _ = fleet()
    sound, off = list(world.machines), world.add(survives_reboot=False)
    world.run(MINUTE)
    if is_held:
        world.ask(off, "Hold")
    world.run(MINUTE)
    off.reboot()
    world.run(11 * MINUTE)
    jobs = [(node, world.place(node, gpus=8)) for node in sound if others_are_busy]
    requests = roll(world)
    world.run(5 * MINUTE)
    assert ("Reboot" in world.done(off)) == others_are_busy
    for node, job in jobs:
        node.finish(job)
    world.run(40 * MINUTE)
    assert [each.phase for each in requests] == ["Succeeded"] * 5 + ["Failed"]
