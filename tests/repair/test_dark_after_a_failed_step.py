"""A plugin can miss any start of its kubelet. It gets its restart, whatever has failed for another fault."""

import pytest

from sandbox.nodes import exporters
from sandbox.nodes.hardware import Fault
from sandbox.simulation import workloads
from sandbox.simulation.clock import DAY, HOUR, MINUTE
from tests.repair.test_kept_closed import is_open
from tests.simulation.scenarios import EVERY_STEP, Shipped

EVERYTHING = {"health": {"reportedFaults": "Repair"}, "remediation": {"steps": EVERY_STEP}}


def fleet(*, efa=False, **spec):
    world = Shipped(0, **spec)
    if efa:
        world.api.create(workloads.efa_plugin())
    for name in [exporters.DCGM] if efa else exporters.PORTS:
        world.api.create(exporters.daemonset(name))
    nodes = [world.add(**({"interfaces": 32} if efa else {})) for _ in range(5)]
    world.run(11 * MINUTE)
    return world, nodes[0]


def break_at_the_next_boot(node, fault, cure=None):
    node.hardware.next_boot_brings.append((fault, cure))


def miss_the_next_boot(node):
    break_at_the_next_boot(node, Fault.NO_REGISTRATION, "restart")


@pytest.mark.parametrize("fault", ["double bit error", "lost"])
def test_a_machine_that_our_reboot_cured_is_not_recycled_for_its_plugin(fault):
    world, node = fleet(**EVERYTHING)
    node.breaks(fault, "reboot")
    miss_the_next_boot(node)
    world.run(30 * MINUTE)
    assert world.done()[-3:] == ["Reboot", "RestartPlugin", "Uncordon"]


def test_nor_is_it_parked_for_its_networks_plugin():
    world, node = fleet(efa=True, **EVERYTHING)
    node.breaks("double bit error", "reboot")
    world.run_until(lambda: node.kubelet.boots)
    world.run(5)
    node.breaks("dark network", "restart")
    world.run(30 * MINUTE)
    assert world.done() == ["Cordon", "Reboot", "RestartNetworkPlugin", "Uncordon"]


@pytest.mark.parametrize("fault", ["narrow link", "lost interface"])
def test_a_node_that_waits_for_a_person_is_not_recycled_when_its_plugin_misses_the_kubelet(fault):
    world, node = fleet(efa=fault == "lost interface", **EVERYTHING)
    node.breaks(fault)
    world.run(28 * MINUTE)
    world.later(2 * DAY)
    node.breaks("dark", "restart")
    world.run(MINUTE)
    assert "restart the plugin" in node.message.lower()
    assert world.done()[-1] == "Reboot"
    assert "fault is still there" not in node.message
    world.run(10 * MINUTE)
    assert world.done()[-2:] == ["Reboot", "RestartPlugin"]
    assert not is_open(node)


@pytest.mark.parametrize("fault", ["lost", "dark"])
def test_a_restart_that_failed_before_a_persons_reboot_is_made_again(fault):
    world, node = fleet()
    node.breaks(fault, "reboot")
    world.run(10 * MINUTE)
    world.later(2 * HOUR)
    miss_the_next_boot(node)
    node.reboot()
    world.run(20 * MINUTE)
    assert world.done() == ["RestartPlugin", "Cordon", "RestartPlugin", "Uncordon"]


def test_a_node_that_stays_dark_gets_that_restart_once():
    world, node = fleet(**EVERYTHING)
    node.breaks("double bit error", "reboot")
    world.run_until(lambda: node.kubelet.boots)
    node.breaks("dark")
    world.run(30 * MINUTE)
    assert world.done()[:4] == ["Cordon", "Reboot", "RestartPlugin", "Recycle"]


def test_a_restart_that_brings_every_device_back_has_helped_though_the_node_is_closed_for_damage_meanwhile():
    world, node = fleet()
    node.breaks("remap failed")
    world.run(4 * MINUTE)
    node.uncordon()
    world.run(3 * MINUTE)
    node.breaks("dark", "restart")
    world.run_until(lambda: "RestartPlugin" in world.done())
    world.run(6 * MINUTE)
    assert node.advertised == (8, 8)
    assert "which helped" in node.message
