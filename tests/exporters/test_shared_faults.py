"""What the whole fleet shows at once is no node's fault. Nothing else excuses one."""

import pytest

from sandbox.nodes import exporters
from sandbox.simulation.clock import DAY, HOUR, MINUTE
from tests.exporters.test_a_month import closed
from tests.simulation.scenarios import Shipped

XID = 'DCGM_FI_DEV_XID_ERRORS{gpu="2"'


def fleet(size):
    world = Shipped(0, remediation={"maxUnhealthy": "100%"})
    for name in exporters.PORTS:
        world.api.create(exporters.daemonset(name))
    machines = [world.add() for _ in range(size)]
    world.run(4 * MINUTE)
    return world, machines


def shows(machine, series, value):
    scrape = machine.kubelet.scrape

    def line(text):
        return f"{text.rpartition(' ')[0]} {value}\n" if text.startswith(series) else f"{text}\n"

    machine.kubelet.scrape = lambda uid: (text := scrape(uid)) and "".join(map(line, text.splitlines()))


def test_faults_that_came_days_apart_do_not_excuse_each_other():
    world, machines = fleet(4)
    for machine in machines[:3]:
        machine.breaks("remap failed")
        world.run(5 * MINUTE)
        world.later(2 * DAY)
    assert closed(world) == machines[:3]


@pytest.mark.parametrize("peers", ["leave", "fall silent"])
def test_damaged_nodes_stay_closed_when_their_sound_peers(peers):
    world, machines = fleet(7)
    for machine in machines[:3]:
        shows(machine, XID, 119)
    world.run(2 * MINUTE)
    for machine in machines[3:]:
        if peers == "leave":
            machine.remove()
        else:
            machine.kubelet.scrape = lambda _: None
    world.run(3 * MINUTE)
    world.skip(10)
    world.run(5 * MINUTE)
    assert (closed(world), "Uncordon" in world.done()) == (machines[:3], False)


@pytest.mark.parametrize("fault", ["port down", "port gone", "narrow link"])
def test_a_change_that_rolls_through_the_fleet_leaves_no_node_closed(fault):
    world, machines = fleet(8)
    for machine in machines:
        machine.breaks(fault)
        world.run(3 * MINUTE)
    world.run(5 * MINUTE)
    assert ("Cordon" in world.done(), closed(world)) == (True, [])


def test_a_code_that_all_showed_stays_no_fault_when_new_nodes_join_and_we_restart():
    world, machines = fleet(4)
    for machine in machines:
        shows(machine, XID, 109)
    world.run(10 * MINUTE)
    world.later(2 * DAY)
    world.add(), world.add()
    world.skip(10)
    before = world.done().count("Cordon")
    world.run(10 * MINUTE)
    assert (world.done().count("Cordon"), closed(world)) == (before, [])
    shows(machines[0], XID, 119)
    world.run(2 * MINUTE)
    assert closed(world) == machines[:1]


def test_the_last_nodes_of_a_fleet_that_flapped_are_not_closed_as_the_others_alarms_end():
    world, machines = fleet(6)
    world.later(2 * HOUR)
    for machine in machines:
        shows(machine, 'node_infiniband_link_downed_total{device="mlx5_4"', 3)
        world.run(2 * MINUTE)
    world.run(10 * MINUTE)
    before = world.done().count("Cordon")
    world.run(HOUR)
    assert (world.done().count("Cordon"), closed(world)) == (before, [])


def test_an_xid_that_comes_while_we_restart_counts_on_a_node_that_was_once_not_ready():
    world, (machine, *_) = fleet(4)
    world.later(HOUR)
    machine.set_ready(False)
    world.run(MINUTE)
    machine.set_ready(True)
    world.run(MINUTE)
    world.later(3 * DAY)
    world.skip(10)
    shows(machine, XID, 119)
    world.run(3 * MINUTE)
    assert closed(world) == [machine]


def test_a_code_that_the_fleet_once_showed_does_not_excuse_a_nodes_own():
    world, machines = fleet(6)
    for machine in machines:
        shows(machine, XID, 119)
    world.run(40 * MINUTE)
    del machines[0].kubelet.scrape
    machines[0].reboot()
    world.run(5 * MINUTE)
    assert closed(world) == []
    shows(machines[0], XID, 119)
    world.run(2 * MINUTE)
    assert closed(world) == machines[:1]


@pytest.mark.parametrize(("silent", "warned"), [(1, True), (5, False)])
def test_a_node_that_shows_no_port_any_more_gets_a_warning_unless_its_peers_show_none_either(silent, warned):
    world, machines = fleet(5)
    for machine in machines[:silent]:
        scrape = machine.kubelet.scrape
        machine.kubelet.scrape = lambda uid, scrape=scrape: (
            "node_load1 0\n" if "node_infiniband" in (text := scrape(uid)) else text
        )
    world.run(15 * MINUTE)
    assert ("(0 of 8). Check its network driver" in machines[0].message, closed(world)) == (warned, [])


@pytest.mark.parametrize(("empty", "has_searched", "is_closed"), [(1, 1, True), (1, 0, False), (5, 1, False)])
def test_a_node_is_closed_if_its_exporter_has_looked_and_found_no_port_left(empty, has_searched, is_closed):
    world, machines = fleet(5)
    scrapes = {machine: machine.kubelet.scrape for machine in machines[:empty]}
    left = f'node_scrape_collector_success{{collector="infiniband"}} {has_searched}\n'
    for machine, scrape in scrapes.items():
        machine.kubelet.scrape = lambda uid, scrape=scrape: left if "node_infiniband" in (text := scrape(uid)) else text
    world.run(5 * MINUTE)
    assert ("every port is gone" in machines[0].message, len(closed(world))) == (empty == 1, is_closed)
    world.skip(MINUTE)
    world.run(15 * MINUTE)
    assert len(closed(world)) == is_closed
    for machine, scrape in scrapes.items():
        machine.kubelet.scrape = scrape
    world.run(5 * MINUTE)
    assert closed(world) == []
