"""Faults that outlast their evidence, and steps on another's word."""

import pytest

from sandbox.nodes.devices import Plugin
from sandbox.simulation.clock import HOUR, MINUTE
from sandbox.simulation.machine import TAKES
from sandbox.simulation.pool import GRACE, RESTART_DEADLINE, STARTUP_GRACE
from sandbox.simulation.replica import NAMESPACE
from tests.rollout.test_settings import SLICED, patching
from tests.rollout.test_under_a_job import CONFIG_FILE, MOUNT, VOLUME, store_config
from tests.simulation.scenarios import DRAIN, EVERY_STEP, SOON, Fleet, Repairs, Scenario

AGENT = "AcceleratedHardwareReady"


def reported_and_forgotten(**health):
    world = Repairs()
    world.pool.edit(health=health)
    node = world.add()
    world.run(GRACE)
    node.set_condition(AGENT, "False", "NvidiaXID48Error")
    world.run(SOON)
    node.set_condition(AGENT, "True", "NvidiaGPUIsReady")
    return world, node


@pytest.mark.parametrize("ended_by", ["reboot", "accept"])
def test_a_report_that_clears_itself_keeps_the_cordon_and_gets_no_other_step(ended_by):
    world, node = reported_and_forgotten()
    world.visit(2 * HOUR)
    assert (world.done(), node.reason) == (["Cordon"], "DeviceFaultReported")
    assert "was False (NvidiaXID48Error), and nothing has cured that" in node.message
    node.reboot() if ended_by == "reboot" else world.ask(node, "Accept")
    world.run(TAKES + GRACE + SOON)
    assert (node.reason, node.cordoned_by) == ("AllAdvertised", None)


def test_with_repair_a_report_gets_its_reboot_and_no_restart():
    world, _ = reported_and_forgotten(reportedFaults="Repair")
    world.run(4 * MINUTE)
    assert world.done() == ["Cordon", "Reboot", "Uncordon"]


def test_a_condition_that_is_slow_to_clear_after_the_reboot_costs_no_second_step():
    world = Repairs()
    world.pool.edit(health={"reportedFaults": "Repair"})
    node = world.add()
    node.set_condition(AGENT, "False", "NvidiaXID48Error")
    world.run_until(lambda: node.kubelet.boots)
    world.run(STARTUP_GRACE / 2)
    node.set_condition(AGENT, "True", "NvidiaGPUIsReady")
    world.visit(HOUR)
    assert world.done() == ["Cordon", "Reboot", "Uncordon"]


def test_a_restart_of_the_plugin_does_not_hide_an_xid_that_needs_a_reset():
    world = Repairs(steps=["RestartPlugin", "Cordon"])
    node = world.add()
    node.kubelet.xid_code = 48
    node.breaks("xid", "restart")
    world.run(GRACE + SOON)
    node.finish(node.plugin_pods[0])
    world.visit(HOUR)
    assert (world.done(), node.advertised, node.reason) == (["Cordon"], (8, 8), "DevicesUnhealthy")
    world.pool.edit(remediation={"steps": ["RestartPlugin", "Reboot"]})
    world.run(4 * MINUTE)
    assert world.done() == ["Cordon", "Reboot", "Uncordon"]


def test_no_step_is_taken_while_another_repairer_is_at_work():
    world = Repairs()
    node = world.add(fault="lost", labels={"dgxc.nvidia.com/nvsentinel-state": "remediating"})
    world.visit(HOUR)
    assert (world.done(), node.reason) == ([], "RepairedElsewhere")
    node.label("dgxc.nvidia.com/nvsentinel-state", "remediation-failed")
    world.run(GRACE + SOON)
    assert world.done() == ["RestartPlugin"]


def of_unknown_type():
    world = Repairs(healthy=0)
    node = world.add(instance_type="unlisted")
    world.run(2 * GRACE)
    return world, node


def test_with_no_known_count_a_fall_is_repaired_short_of_a_recycle_until_it_is_accepted():
    world, node = of_unknown_type()
    node.breaks("lost")
    world.visit(2 * HOUR, times=4)
    assert (world.done(), node.reason) == (["RestartPlugin", "Cordon", "Reboot"], "DevicesMissing")
    assert node.message.startswith("7 of 8 nvidia.com/gpu on unlisted, as it had before")
    world.ask(node, "Accept")
    world.visit(HOUR)
    assert (world.done()[3:], node.reason) == (["Uncordon"], "ExpectedCountUnknown")


def test_a_device_that_is_lost_while_a_sound_node_has_no_pool_is_noticed_by_the_next():
    world, node = of_unknown_type()
    spec = world.pool.body["spec"]
    world.pool.delete()
    world.run(GRACE)
    node.breaks("lost")
    world.run(GRACE)
    world.add_pool(**spec)
    world.run(3 * GRACE)
    assert node.message.startswith("7 of 8 nvidia.com/gpu on unlisted, as it had before")


@pytest.mark.parametrize(("devices", "label"), [(4, None), (6, "nvidia.com/gpu.replicas")])
def test_a_fall_that_a_change_of_sharing_explains_is_no_fault(devices, label):
    world, node = of_unknown_type()
    with node.kubelet.acting():
        node.hardware.devices = devices
    world.run(GRACE / 2)
    if label:
        node.label(label, "3")
    world.run(3 * GRACE)
    assert (world.done(), node.reason) == ([], "ExpectedCountUnknown")


def test_pods_that_a_full_node_turned_away_are_not_held_against_it_once_it_is_empty():
    world = Repairs()
    node = world.add()
    world.run(GRACE)
    job = world.place(node, gpus=8)
    for _ in range(4):
        world.run(GRACE)
        world.place(node, gpus=1)
    world.run(SOON)
    world.skip(1)
    node.finish(job)
    world.run(4 * MINUTE)
    assert (world.done(), node.reason) == ([], "AllAdvertised")


def test_a_restart_that_did_not_help_is_not_advised_again():
    world = Repairs(steps=["RestartPlugin", "Cordon"])
    node = world.add(fault="lost")
    world.run(SOON)
    assert "restart its plugin" in node.message
    world.run(GRACE + RESTART_DEADLINE + SOON)
    assert "restart its plugin" not in node.message


def test_a_busy_node_says_that_it_is_the_restart_that_waits():
    world = Repairs()
    node = world.add(fault="xid")
    world.place(node, gpus=1)
    world.run(GRACE + DRAIN)
    assert "RestartPlugin waits: default/pod-1 is a running accelerator workload" in node.message


@pytest.mark.parametrize(
    ("message", "done"), [("NVRM: Xid (PCI:0000:3b:00): 31, pid=1234, MMU Fault", []), ("see dmesg", ["Cordon"])]
)
def test_a_harmless_xid_in_the_kernels_words_or_one_that_cannot_be_read_costs_no_reboot(message, done):
    world = Repairs()
    world.pool.edit(health={"reportedFaults": "Repair"})
    world.add().set_condition("GpuXid", "True", "GpuXidHasIssues", message)
    world.run(5 * MINUTE)
    assert world.done() == done


def of_unknown_type_under_our_plugin(prepare=lambda fleet: None, **plugin):
    fleet = Fleet(0, **plugin)
    prepare(fleet)
    fleet.pool.edit(remediation={"steps": EVERY_STEP})
    node = fleet.add(instance_type="unlisted", labels={"nvidia.com/gpu.present": "true"})
    fleet.run(6 * GRACE)
    return fleet, node


def test_fewer_replicas_are_no_fault_however_long_the_new_plugin_takes_to_register():
    fleet, node = of_unknown_type_under_our_plugin(nvidia={"timeSlicing": {"replicas": 4}})
    node.kubelet.timings.registration, node.kubelet.lag = GRACE + 10, 8
    fleet.pool.edit(plugin={"nvidia": {"timeSlicing": {"replicas": 2}}})
    fleet.run(8 * GRACE)
    assert (fleet.done(), node.advertised, node.reason) == (["RestartPlugin"], (16, 16), "ExpectedCountUnknown")


def test_fewer_replicas_in_a_config_of_the_users_own_are_no_fault():
    template = patching(env=[CONFIG_FILE], volumeMounts=[MOUNT])["spec"] | {"volumes": [VOLUME]}
    fleet, node = of_unknown_type_under_our_plugin(lambda it: store_config(it, SLICED), podTemplate={"spec": template})
    store_config(fleet, SLICED.replace("4", "2"))
    fleet.ask(node, "RestartPlugin")
    fleet.run(8 * GRACE)
    assert (fleet.done(), node.advertised, node.reason) == (["RestartPlugin"], (16, 16), "ExpectedCountUnknown")


def test_a_new_mig_layout_that_no_label_shows_is_no_fault():
    fleet, node = of_unknown_type_under_our_plugin(nvidia={"migStrategy": "single"})
    for layout in ({"1g.10gb": 7}, {"3g.40gb": 2}):
        node.hardware.mig = layout
        fleet.api.delete("Pod", node.plugin_pods[0]["metadata"]["name"], NAMESPACE)
        fleet.run(4 * GRACE)
    assert (fleet.done(), node.advertised, node.reason) == ([], (16, 16), "ExpectedCountUnknown")


def test_a_node_whose_two_causes_both_need_a_reboot_is_not_recycled_when_one_gives_way_to_the_other():
    world = Repairs(drain={"policy": "Evict"})
    world.pool.edit(health={"reportedFaults": "Repair"})
    node = world.add()
    world.run(STARTUP_GRACE)
    node.set_condition(AGENT, "False", "NvidiaXID48Error")
    world.run(1)
    node.breaks("broken hook", "reboot")
    world.place(node, gpus=1)
    world.run(GRACE + 2 * DRAIN)
    assert world.done() == ["Cordon", "Evict", "Reboot"]


@pytest.mark.parametrize(
    ("before", "after"),
    [({"amd.com/gpu": 8}, {"amd.com/gpu": 1}), ({"amd.com/cpx_nps4": 8}, {"amd.com/spx_nps1": 1})],
    ids=["single", "mixed"],
)
def test_new_partitions_are_no_fault_on_an_amd_machine_with_no_known_count(monkeypatch, before, after):
    layouts = [before]
    monkeypatch.setattr("sandbox.nodes.plugins._start_amd", lambda *_: Plugin("AMD", layouts[-1]))
    world = Scenario()
    world.add_pool(vendor="AMD", remediation={"steps": EVERY_STEP})
    node = world.add(instance_type="unlisted", labels={"feature.node.kubernetes.io/amd-gpu": "true"})
    node.hardware.vendor = "AMD"
    world.run(6 * GRACE)
    layouts.append(after)
    world.api.delete("Pod", node.plugin_pods[0]["metadata"]["name"], NAMESPACE)
    world.run(10 * MINUTE)
    assert (world.done(), node.reason) == ([], "ExpectedCountUnknown")


def test_a_new_fault_in_a_condition_that_was_raised_before_the_boot_is_remembered():
    world = Repairs()
    node = world.add()
    node.set_condition(AGENT, "False", "NvidiaXID13Error")
    world.run(SOON)
    node.reboot()
    world.run(TAKES + STARTUP_GRACE + GRACE)
    node.set_condition(AGENT, "False", "NvidiaXID48Error")
    world.run(GRACE + SOON)
    node.set_condition(AGENT, "True", "NvidiaGPUIsReady")
    world.run(4 * GRACE)
    assert (world.done(), node.reason) == (["Cordon"], "DeviceFaultReported")


def test_a_report_from_before_a_reboot_is_not_news_when_the_clock_is_set_back():
    world = Repairs(steps=["Cordon"])
    node = world.machines[0]
    world.run(STARTUP_GRACE)
    node.set_condition(AGENT, "False", "NvidiaXID48Error")
    world.run(GRACE)
    node.kubelet.skew = -HOUR
    node.reboot()
    world.run(10 * MINUTE)
    node.set_condition(AGENT, "True", "NvidiaGPUIsReady")
    world.run(3 * GRACE)
    assert world.done() == ["Cordon", "Uncordon"]


def test_a_report_that_comes_after_the_clock_is_set_back_is_remembered():
    world = Repairs(steps=["Cordon"])
    node = world.machines[0]
    node.reboot()
    world.run(TAKES + STARTUP_GRACE + GRACE)
    node.kubelet.skew = -HOUR
    node.set_condition(AGENT, "False", "NvidiaXID48Error")
    world.run(GRACE + SOON)
    node.set_condition(AGENT, "True", "NvidiaGPUIsReady")
    world.run(4 * GRACE)
    assert (world.done(), node.reason) == (["Cordon"], "DeviceFaultReported")
