"""Our plugin gives way to someone else's, and comes back if that one fails."""

import pytest

from sandbox.simulation import workloads
from sandbox.simulation.apiserver import policies
from sandbox.simulation.clock import MINUTE
from sandbox.simulation.pool import GRACE
from sandbox.simulation.replica import NAMESPACE
from tests.simulation.scenarios import OLD, SILENT, SOON, Fleet


def test_a_busy_node_does_not_give_way_while_the_way_back_would_change_its_sharing():
    fleet = Fleet(1)
    fleet.place(fleet.machines[0], gpus=8)
    fleet.pool.edit(remediation={"steps": ["RestartPlugin"]}, plugin={"nvidia": {"timeSlicing": {"replicas": 4}}})
    fleet.api.create(workloads.device_plugin("rival", SILENT))
    fleet.run(3 * MINUTE)
    assert (fleet.done(), fleet.machines[0].advertised) == ([], (8, 8))


def test_no_handover_begins_while_a_failed_canary_is_getting_its_plugin_back():
    fleet = Fleet(2)
    fleet.pool.edit(remediation={"steps": ["RestartPlugin"]})
    fleet.roll_out(SILENT)
    fleet.run(SOON)
    fleet.api.create(workloads.device_plugin("rival", "registry.example/nvidia/k8s-device-plugin:silent"))
    dark = []
    fleet.on_effect.append(lambda effect: dark.append([node.name for node in fleet.machines if not node.works]))
    fleet.run_until(lambda: "Withdraw" in fleet.done())
    assert (fleet.done()[1:], dark) == (["RestartPlugin", "Withdraw"], [["node-01"], []])


def test_no_handover_begins_while_a_deleted_daemonset_is_being_made_again():
    fleet = Fleet(2)
    fleet.pool.edit(remediation={"steps": ["RestartPlugin"]})
    fleet.api.create(workloads.device_plugin("rival"))
    fleet.run_until(lambda: "RestartPlugin" in fleet.done())
    fleet.api.delete("DaemonSet", "accelpool-gpu", NAMESPACE)
    fleet.run(GRACE - SOON)
    assert fleet.done().count("Withdraw") == 1
    fleet.run_until(lambda: fleet.done().count("Withdraw") == 2)


@pytest.mark.parametrize("after", ["Withdraw", "RestartPlugin"])
def test_a_handover_that_fails_is_undone_though_the_daemonset_was_deleted_meanwhile(after):
    fleet = Fleet(2)
    fleet.pool.edit(remediation={"steps": ["RestartPlugin", "Cordon"], "maxUnhealthy": "100%"})
    fleet.api.create(workloads.device_plugin("rival", "registry.example/nvidia/k8s-device-plugin:silent"))
    fleet.run_until(lambda: after in fleet.done())
    fleet.api.delete("DaemonSet", "accelpool-gpu", NAMESPACE)
    fleet.run(5 * MINUTE)
    assert ([machine.advertised for machine in fleet.machines], "Cordon" in fleet.done()) == ([(8, 8)] * 2, False)
    assert "Giving way is halted" in fleet.message


def test_a_node_whose_way_back_from_a_handover_is_refused_gets_no_step_until_our_plugin_returns():
    fleet = Fleet(2)
    fleet.pool.edit(remediation={"steps": ["RestartPlugin", "Cordon", "Reboot"], "maxUnhealthy": "100%"})
    fleet.api.create(workloads.device_plugin("rival", "registry.example/nvidia/k8s-device-plugin:silent"))
    fleet.run_until(lambda: "RestartPlugin" in fleet.done())
    fleet.server.admission.append(policies.pod_security(NAMESPACE))
    fleet.run(10 * MINUTE)
    assert fleet.done() == ["Withdraw", "RestartPlugin"]
    fleet.server.admission.pop()
    fleet.run(20 * MINUTE)
    assert [machine.advertised for machine in fleet.machines] == [(8, 8)] * 2


def test_a_handover_that_fails_is_undone_though_the_conflict_had_left_the_node_with_nothing():
    fleet = Fleet(2)
    fleet.pool.edit(remediation={"steps": ["RestartPlugin"]})
    fleet.api.create(workloads.device_plugin("rival"))
    fleet.run(3)
    fleet.api.apply(workloads.device_plugin("rival", "registry.example/nvidia/k8s-device-plugin:silent"))
    fleet.run(15 * MINUTE)
    assert (fleet.done().count("Withdraw"), fleet.machines[0].advertised) == (1, (8, 8))
    assert "Giving way is halted" in fleet.message


def test_a_handover_is_undone_though_its_pool_was_renamed_and_then_deleted():
    fleet = Fleet(1)
    fleet.api.create(workloads.device_plugin("rival", "registry.example/nvidia/k8s-device-plugin:silent"))
    fleet.run(10)
    fleet.pool.delete()
    renamed = fleet.add_pool("gpu2", plugin={"image": OLD}, remediation={"steps": ["RestartPlugin"]})
    fleet.run_until(lambda: "RestartPlugin" in fleet.done())
    renamed.delete()
    fleet.run(5 * MINUTE)
    assert fleet.machines[0].advertised == (8, 8)


def test_a_node_that_comes_back_from_a_handover_to_untried_settings_gets_the_good_ones():
    fleet = Fleet(2)
    fleet.pool.edit(remediation={"steps": ["RestartPlugin", "Cordon"], "maxUnhealthy": "100%"})
    fleet.api.create(workloads.device_plugin("rival", "registry.example/nvidia/k8s-device-plugin:silent"))
    fleet.run(SOON)
    fleet.pool.edit(plugin={"image": SILENT})
    fleet.run_until(lambda: "Withdraw" in fleet.done())
    fleet.pool.edit(plugin={"nvidia": {"timeSlicing": {"replicas": 4}}})
    fleet.run(10 * MINUTE)
    assert ([machine.advertised for machine in fleet.machines], "Cordon" in fleet.done()) == ([(8, 8)] * 2, False)
