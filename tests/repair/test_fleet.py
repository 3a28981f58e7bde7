"""The running operator, on a fleet that is its own reference."""

from itertools import pairwise

import pytest

from sandbox.simulation import workloads
from sandbox.simulation.clock import HOUR, MINUTE
from sandbox.simulation.pool import DEADLINE, GRACE
from tests.simulation.scenarios import NEW, SOON, Repairs, Scenario, Shipped

RACK = {"instance_type": "", "labels": {"nvidia.com/gpu.present": "true"}}


def fleet(size=5, machine=RACK, **remediation):
    world = Repairs(0, **remediation)
    if "interfaces" in machine:
        world.api.create(workloads.efa_plugin())
    machines = [world.add(**machine) for _ in range(size)]
    world.run(5 * MINUTE)
    assert {each.reason for each in machines} == {"AllAdvertised"}
    return world, machines


def efa(size=5, **remediation):
    return fleet(size, {"interfaces": 32}, **remediation)


def test_a_machine_that_joins_short_gets_every_step_but_a_recycle():
    world, _ = fleet()
    odd = world.add(age=0, fault="lost", **RACK)
    world.run(30 * MINUTE)
    assert world.done() == ["RestartPlugin", "Cordon", "Reboot"]
    assert odd.message.startswith("7 of 8 nvidia.com/gpu, as on 5 like nodes")


def test_a_fleet_that_loses_one_gpu_after_another_never_takes_seven_for_normal():
    world, machines = fleet(steps=[])
    for machine in machines:
        machine.breaks("lost")
        world.visit(HOUR, times=1)
    late = world.add(age=0, fault="lost", **RACK)
    world.run(5 * MINUTE)
    assert {machine.reason for machine in (*machines, late)} == {"DevicesMissing"}


def test_the_peers_word_is_remembered_after_they_have_gone_and_until_it_is_accepted():
    world, machines = fleet(steps=["Cordon"])
    odd = world.add(age=0, fault="lost", **RACK)
    world.run(5 * MINUTE)
    for machine in machines:
        machine.remove()
    world.visit(HOUR)
    assert (odd.reason, odd.cordoned_by) == ("DevicesMissing", "accelpool")
    world.ask(odd, "Accept", reason="one was taken out")
    world.run(2 * GRACE)
    assert not odd.cordoned_by


def test_gpus_that_are_added_to_one_machine_after_another_leave_the_last_one_sound():
    world, machines = fleet(machine=RACK | {"devices": 6})
    for machine in machines[:-1]:
        with machine.kubelet.acting():
            machine.hardware.devices = 8
        world.run(2 * GRACE)
    world.run(10 * MINUTE)
    assert (world.done(), machines[-1].reason) == ([], "AllAdvertised")


def test_a_quiet_fleet_is_not_written_to_when_a_like_node_joins():
    world, machines = efa()
    versions = [machine.node["metadata"]["resourceVersion"] for machine in machines]
    world.add(age=0, interfaces=32)
    world.run(5 * MINUTE)
    assert versions == [machine.node["metadata"]["resourceVersion"] for machine in machines]


@pytest.mark.parametrize(
    ("fault", "cure", "done"),
    [
        ("dark network", "restart", ["RestartNetworkPlugin"]),
        ("lost interface", "reboot", ["RestartNetworkPlugin", "Cordon", "Reboot", "Uncordon"]),
        ("lost interface", None, ["RestartNetworkPlugin", "Cordon", "Reboot"]),
    ],
)
def test_a_network_fault_gets_a_restart_of_its_own_plugin_and_then_a_reboot(fault, cure, done):
    world, (odd, *_) = efa()
    odd.breaks(fault, cure)
    world.run(20 * MINUTE)
    assert world.done() == done
    assert odd.reason == ("AllAdvertised" if cure else "ResourceMissing")


@pytest.mark.parametrize(("fault", "done"), [("dark network", "RestartNetworkPlugin"), ("lost interface", "Cordon")])
def test_beside_a_job_the_network_plugin_is_restarted_only_if_it_offers_nothing(fault, done):
    world, (odd, *_) = efa()
    world.place(odd, gpus=8)
    odd.breaks(fault, "restart")
    world.run(10 * MINUTE)
    assert world.done() == [done]


def test_an_upgrade_of_the_network_plugin_degrades_no_node():
    world, machines = efa()
    world.api.apply(workloads.efa_plugin("v2"))
    for _ in range(2 * GRACE):
        world.run(1)
        assert {machine.reason for machine in machines} <= {"AllAdvertised", "Starting"}
    assert world.done() == []


def test_a_fault_of_set_up_that_all_share_cordons_none_and_keeps_no_broken_node_open():
    world, machines = efa(maxUnhealthy=1, steps=["Cordon"])
    world.api.apply(workloads.efa_plugin(node_selector={"efa": "true"}))
    world.run(10 * MINUTE)
    assert ({machine.reason for machine in machines}, world.done()) == ({"ResourceMissing"}, [])
    assert "it asks for efa=true" in world.pool.condition("Degraded")["message"]
    machines[0].breaks("lost")
    world.run(2 * GRACE)
    assert world.done() == world.done(machines[0]) == ["Cordon"]


def test_the_first_victim_is_uncordoned_once_its_fault_turns_out_to_be_everyones():
    world, (first, *_) = efa(steps=["Cordon"])
    first.breaks("lost interface")
    world.run(3 * GRACE)
    world.api.apply(workloads.efa_plugin(node_selector={"efa": "true"}))
    world.run(5 * GRACE)
    assert world.done() == ["Cordon", "Uncordon"]


@pytest.mark.parametrize("cure", ["restart", None])
def test_plugins_that_all_miss_a_kubelet_restart_are_each_restarted_once(cure):
    world, machines = efa()
    for machine in machines:
        machine.breaks("dark network", cure)
    world.run(HOUR)
    assert world.done() == ["RestartNetworkPlugin"] * 5


def test_the_stale_numbers_of_a_node_that_is_down_make_no_shared_fault_the_others_own():
    world, (down, *others) = efa(steps=["Cordon", "Reboot"], maxUnhealthy="100%")
    down.takes = HOUR
    down.reboot()
    for machine in others:
        machine.breaks("dark network")
    world.run(10 * MINUTE)
    assert ({machine.reason for machine in others}, world.done()) == ({"ResourceMissing"}, [])


def test_a_plugin_that_is_uninstalled_is_forgotten():
    world, machines = efa()
    world.api.delete("DaemonSet", "efa", "kube-system")
    world.run(5 * MINUTE)
    assert ({machine.reason for machine in machines}, world.done()) == ({"AllAdvertised"}, [])


def test_a_network_that_is_switched_on_node_by_node_leaves_the_last_node_sound():
    world, machines = efa()
    world.api.delete("DaemonSet", "efa", "kube-system")
    world.run(6 * MINUTE)
    world.api.create(workloads.efa_plugin(node_selector={"efa": "true"}))
    for machine in machines[:-1]:
        machine.label("efa")
        world.run(3 * MINUTE)
    assert (world.done(), machines[-1].reason) == ([], "AllAdvertised")


@pytest.mark.parametrize(("size", "plain", "gone_for"), [(5, 2, 6 * MINUTE), (2, 0, MINUTE)])
def test_a_node_that_had_interfaces_before_their_plugin_was_installed_anew_is_due_them(size, plain, gone_for):
    world, (odd, *_) = efa(size, steps=["Cordon"])
    without = [world.add(age=0) for _ in range(plain)]
    world.api.delete("DaemonSet", "efa", "kube-system")
    world.run(gone_for)
    odd.breaks("dark network")
    world.api.create(workloads.efa_plugin())
    world.run(10 * MINUTE)
    assert (odd.reason, world.done()) == ("ResourceMissing", ["Cordon"])
    assert all(machine.reason == "AllAdvertised" for machine in without)


def rack_with_link_faults(*codes):
    world, machines = fleet(6, {"labels": {"nvidia.com/gpu.clique": "rack-1.0"}}, maxUnhealthy=1)
    for machine, code in zip(machines, codes, strict=False):
        machine.kubelet.xid_code = code
        machine.breaks("xid", "reboot" if code == 149 else None)
    return world, machines


def test_in_an_nvlink_domain_only_the_odd_node_is_closed_and_rebooted():
    world, (odd, *others) = rack_with_link_faults(149, 145, 145, 145, 145)
    world.run(SOON)
    odd.label("nvidia.com/gpu.clique", None)
    world.run(SOON)
    assert f"probably comes from {odd.name}" in others[0].message
    world.run(20 * MINUTE)
    assert world.done(odd) == ["Cordon", "Reboot", "Uncordon"]
    assert {step for machine in others for step in world.done(machine)} == {"RestartPlugin"}


def test_a_link_fault_that_one_node_alone_shows_is_its_own():
    world, _ = rack_with_link_faults(145)
    world.run(5 * MINUTE)
    assert world.done()[:3] == ["RestartPlugin", "Cordon", "Reboot"]


def test_a_restart_of_one_plugin_that_did_not_help_does_not_cost_the_other_its_restart():
    world, (odd, *_) = efa(steps=["RestartPlugin", "Cordon"])
    odd.breaks("dark network")
    world.run(5 * MINUTE)
    odd.breaks("lost", "restart")
    world.run(5 * MINUTE)
    assert world.done()[:3] == ["RestartNetworkPlugin", "Cordon", "RestartPlugin"]


def test_nodes_that_lack_only_their_network_get_new_plugin_settings_in_batches():
    world = Scenario()
    world.api.create(workloads.efa_plugin())
    pool = world.add_pool(remediation={"steps": []})
    machines = [world.add(interfaces=32) for _ in range(4)]
    world.run(5 * MINUTE)
    for machine in machines:
        machine.breaks("dark network")
    world.run(5 * MINUTE)
    pool.edit(plugin={"image": NEW})
    world.run(10 * MINUTE)
    times = [effect.at for effect in world.effects]
    assert [machine.images[-1] for machine in machines] == [NEW] * 4
    assert min(later - earlier for earlier, later in pairwise(times)) >= GRACE


def test_a_plugin_that_fails_on_every_node_costs_no_node_that_is_alone_in_its_group():
    world, _ = efa(2)
    lone = world.add(interfaces=32, labels={"karpenter.sh/nodepool": "another"})
    world.run(5 * MINUTE)
    world.api.apply(workloads.efa_plugin("silent"))
    world.run(15 * MINUTE)
    assert (lone.reason, lone.cordoned_by, "Reboot" in world.done()) == ("ResourceMissing", None, False)


def test_a_network_plugin_that_takes_minutes_to_start_costs_no_step():
    world, machines = efa(steps=["RestartPlugin", "Cordon"])
    slow = workloads.efa_plugin("v2")
    slow["spec"]["template"]["spec"]["volumes"].append({"name": "late", "configMap": {"name": "late"}})
    world.api.apply(slow)
    world.run(10 * MINUTE)
    assert (world.done(), {each.reason for each in machines}) == ([], {"AllAdvertised", "Starting"})


def test_a_blip_on_its_only_peer_does_not_open_a_node_that_lacks_an_interface():
    world, (broken, sound) = efa(2, steps=["Cordon"], maxUnhealthy=2)
    broken.breaks("lost interface")
    world.run(5 * MINUTE)
    sound.restart_kubelet(5)
    world.run(5 * MINUTE)
    assert world.done() == ["Cordon"]


def test_a_new_image_of_someone_elses_plugin_opens_no_node_that_is_short():
    world, machines = fleet(6, steps=["Cordon"], maxUnhealthy=2)
    for machine in machines[:2]:
        machine.breaks("lost")
        world.run(5 * MINUTE)
    world.api.apply(workloads.device_plugin("plugin", NEW, node_selector={"needs-plugin": "true"}))
    world.run(15 * MINUTE)
    assert (world.done(), [each.reason for each in machines[:2]]) == (["Cordon"] * 2, ["DevicesMissing"] * 2)


def test_time_slicing_reaches_a_rack_that_only_peers_give_a_count():
    world = Scenario()
    pool = world.add_pool()
    machines = [world.add(**RACK) for _ in range(5)]
    world.run(5 * MINUTE)
    pool.edit(plugin={"nvidia": {"timeSlicing": {"replicas": 4}}})
    world.run(15 * MINUTE)
    assert {(each.advertised, each.reason) for each in machines} == {((32, 32), "AllAdvertised")}


def test_the_last_node_that_had_efa_is_not_blamed_for_a_plugin_that_gives_its_successors_none():
    world, (last, *others) = efa(4, steps=["Cordon", "Reboot"])
    world.api.apply(workloads.efa_plugin("silent"))
    world.run(5 * MINUTE)
    for machine in others:
        world.add(age=0, interfaces=32)
        machine.remove()
    world.run(10 * MINUTE)
    assert (world.done(), last.reason) == ([], "ResourceMissing")


def test_a_karpenter_node_that_lost_its_efa_is_closed_again_when_the_plugin_is_installed_anew():
    world, (dark, *_) = fleet(4, {"interfaces": 32, "home": "karpenter"}, steps=["Cordon"])
    dark.breaks("dark network")
    world.run(5 * MINUTE)
    world.api.delete("DaemonSet", "efa", "kube-system")
    world.run(10 * MINUTE)
    world.api.create(workloads.efa_plugin())
    world.run(10 * MINUTE)
    assert (world.done(), world.done(dark)) == (["Cordon", "Uncordon", "Cordon"],) * 2


def test_a_pool_whose_devices_are_efa_interfaces_cordons_none_for_a_plugin_that_fails_everywhere():
    world = Scenario()
    world.api.create(workloads.efa_plugin())
    world.add_pool("efa", vendor="Other", resource="vpc.amazonaws.com/efa")
    machines = [world.add(interfaces=32) for _ in range(2)]
    world.run(5 * MINUTE)
    world.api.apply(workloads.efa_plugin("silent"))
    world.run(15 * MINUTE)
    assert ({each.reason for each in machines}, "Cordon" in world.done()) == ({"NotAdvertised"}, False)


def test_a_resource_that_the_fleet_gains_is_no_new_name_for_one_that_a_node_lost_long_before():
    def offer(machine, resource, amount):
        both = {part: {f"nvidia.com/{resource}": str(amount)} for part in ("capacity", "allocatable")}
        world.api.patch("Node", machine.name, {"status": both}, subresource="status", how="strategic")

    world, machines = fleet(steps=["Cordon"])
    for machine in machines:
        offer(machine, "rdma_rail", 8)
    world.run(5 * MINUTE)
    offer(machines[0], "rdma_rail", 0)
    world.run(25 * MINUTE)
    for machine in machines:
        offer(machine, "sriov_storage", 4)
    world.run(5 * MINUTE)
    assert (world.done(), machines[0].reason) == (["Cordon"], "ResourceMissing")


def test_what_a_node_had_outlives_a_pool_that_is_deleted_while_it_reboots():
    world, (machine, *_) = fleet(steps=[])
    machine.breaks("lost")
    world.run(2 * GRACE)
    machine.reboot()
    world.run_until(lambda: machine.reason == "NodeNotReady")
    world.pool.delete()
    world.run(SOON)
    assert '"capacity":8' in machine.annotations["accelpool.io/observed"]


def test_an_old_plugins_count_is_not_taken_for_the_new_ones_because_the_operator_was_down():
    world = Shipped(0)
    world.pool.edit(plugin={"nvidia": {"timeSlicing": {"replicas": 4}}})
    machine = world.add(age=0, **RACK)
    world.run(15 * MINUTE)
    world.effects.clear()
    machine.kubelet.lag = 10
    world.pool.edit(plugin={"nvidia": {"timeSlicing": None}})
    world.run_until(world.done)
    world.run(5)
    assert machine.node["status"]["capacity"]["nvidia.com/gpu"] == "32"
    world.skip(HOUR)
    world.run(5 * MINUTE)
    assert ("Cordon" in world.done(), machine.reason) == (False, "ExpectedCountUnknown")


@pytest.mark.parametrize(("before", "after"), [(None, 4), (4, None), (4, 3)])
def test_a_change_of_time_slicing_does_not_make_lost_gpus_the_usual_count(before, after):
    def slice_by(replicas):
        world.pool.edit(plugin={"nvidia": {"timeSlicing": replicas and {"replicas": replicas}}})

    world = Shipped(0)
    slice_by(before)
    sound, *short = (world.add(age=0, **RACK) for _ in range(4))
    world.run(15 * MINUTE)
    for machine in short:
        machine.breaks("lost")
    world.run(5 * MINUTE)
    slice_by(after)
    world.run(20 * MINUTE)
    assert sound.advertised == (8 * (after or 1),) * 2 and not sound.cordoned_by
    assert {(machine.advertised[0], machine.reason) for machine in short} == {(7 * (after or 1), "DevicesMissing")}


def test_a_gpu_that_is_lost_just_after_the_pool_is_made_is_not_taken_for_a_change_of_sharing():
    world = Repairs(0, steps=["Cordon"])
    world.api.create(workloads.dra_driver("theirs"))
    machine = world.add(age=0, **RACK)
    world.run(5 * MINUTE)
    body = world.api.get("AcceleratorPool", world.pool.name)
    world.api.delete("AcceleratorPool", world.pool.name)
    world.run(MINUTE)
    world.api.create({"kind": "AcceleratorPool", "metadata": {"name": world.pool.name}, "spec": body["spec"]})
    world.run(SOON)
    machine.breaks("lost")
    world.run(5 * MINUTE)
    assert (world.done(), machine.reason) == (["Cordon"], "DevicesMissing")


def test_a_node_whose_efa_went_dark_before_it_was_first_seen_does_not_pass_for_a_plain_one():
    world, _ = efa(steps=["Cordon"])
    plain, _ = world.add(), world.add()
    world.operator.stop(for_seconds=2 * MINUTE)
    dark = world.add(interfaces=32)
    world.run(SOON)
    dark.breaks("dark network")
    world.run(10 * MINUTE)
    assert (dark.reason, dark.cordoned_by, plain.reason) == ("ResourceMissing", "accelpool", "AllAdvertised")


def test_an_old_network_pod_that_offers_all_but_one_interface_keeps_no_node_from_its_reboot():
    world, _ = efa(steps=["Cordon", "Reboot"])
    odd = world.add(age=0, interfaces=32, fault="lost interface", cured_by="reboot")
    world.run(SOON)
    world.api.apply(workloads.efa_plugin("v2"))
    world.api.patch("DaemonSet", "efa", {"spec": {"updateStrategy": {"type": "OnDelete"}}}, "kube-system")
    world.run(15 * MINUTE)
    assert world.done(odd) == ["Cordon", "Reboot", "Uncordon"]


@pytest.mark.parametrize("has_just_joined", [False, True])
def test_a_network_plugin_whose_rollout_has_stalled_keeps_no_node_from_its_reboot(has_just_joined):
    world, (odd, *_) = efa(steps=["Cordon", "Reboot"])
    if has_just_joined:
        odd = world.add(age=0, interfaces=32)
        world.run(SOON)
    world.api.apply(workloads.efa_plugin("v2"))
    world.api.patch("DaemonSet", "efa", {"spec": {"updateStrategy": {"type": "OnDelete"}}}, "kube-system")
    world.run(MINUTE)
    odd.breaks("dark network", "reboot")
    world.run(10 * MINUTE)
    assert world.done() == ["Cordon", "Reboot", "Uncordon"]


@pytest.mark.parametrize("fault", ["lost interface", "dark network"])
def test_a_rollout_that_stalls_after_our_restart_of_a_network_plugin_brings_another_and_then_the_reboot(fault):
    world, (odd, *_) = efa(steps=["RestartPlugin", "Cordon", "Reboot"])
    odd.breaks(fault, "reboot")
    world.run_until(lambda: "RestartNetworkPlugin" in world.done())
    world.run(SOON)
    world.api.apply(workloads.efa_plugin("v2"))
    world.api.patch("DaemonSet", "efa", {"spec": {"updateStrategy": {"type": "OnDelete"}}}, "kube-system")
    world.run(10 * MINUTE)
    assert world.done() == ["RestartNetworkPlugin", "RestartNetworkPlugin", "Cordon", "Reboot", "Uncordon"]


def test_a_node_is_not_recycled_for_a_second_plugin_that_works_nowhere():
    world = Repairs()
    world.api.create(
        workloads.device_plugin("second", "example.com/k8s-device-plugin:silent", node_selector={"new": "true"})
    )
    machine = world.add(labels={"needs-plugin": "false", "new": "true"})
    world.run(30 * MINUTE)
    assert "Recycle" not in world.done(machine)
    assert "its plugin works on no other member" in machine.message


def test_a_dra_driver_does_not_reopen_a_node_that_is_short_of_its_learned_count():
    world = Repairs(healthy=0, steps=["Cordon"], maxUnhealthy="100%")
    machine = world.add(**RACK)
    world.run(5 * MINUTE)
    machine.breaks("lost")
    world.run_until(lambda: machine.cordoned_by)
    world.api.delete("DaemonSet", "plugin", "kube-system")
    world.api.create(workloads.dra_driver("dra"))
    world.run(15 * MINUTE)
    assert (machine.reason, machine.cordoned_by) == ("DevicesMissing", "accelpool")


def test_a_node_that_is_left_with_only_the_fleets_fault_takes_jobs_until_the_window_of_its_request():
    never = {"schedule": "0 0 29 2 *", "duration": "5m"}
    world, (odd, *_) = efa(steps=["Cordon"], windows=[never], maxUnhealthy="100%")
    odd.breaks("lost")
    world.run(3 * MINUTE)
    world.ask(odd, "Reboot")
    world.api.patch("DaemonSet", "efa", {"spec": {"template": {"spec": {"nodeSelector": {"efa": "x"}}}}}, "kube-system")
    world.run(3 * MINUTE)
    odd.recovers()
    world.run(10 * MINUTE)
    assert (odd.reason, world.done(odd)) == ("ResourceMissing", ["Cordon", "Uncordon"])


def test_a_node_that_came_back_and_is_rebooted_by_someone_at_our_deadline_is_not_recycled():
    world = Repairs(steps=["Cordon", "Reboot", "Recycle"])
    odd = world.add()
    odd.breaks("lost")
    world.run_until(lambda: "Reboot" in world.done())
    world.run(DEADLINE - 20)
    odd.reboot()
    odd.recovers()
    world.run(10 * MINUTE)
    assert world.done() == ["Cordon", "Reboot", "Uncordon"]


def test_a_cordon_on_the_probes_word_rests_on_a_fresh_result():
    world = Repairs(steps=["Cordon"])
    odd = world.add()
    world.run(5 * MINUTE)
    odd.breaks("broken hook")
    world.place(odd, gpus=1)
    world.run_until(lambda: odd.reason == "ContainerStartFailing")
    world.run(GRACE - 8)
    odd.recovers()
    world.run(5 * MINUTE)
    assert (odd.reason, world.done(odd)) == ("AllAdvertised", [])


def test_a_restart_that_brings_the_gpus_back_has_worked_though_the_network_is_still_short():
    world, (odd, *_) = efa(steps=["RestartPlugin", "Cordon"])
    odd.breaks("lost interface", "reboot")
    world.run(5 * MINUTE)
    odd.breaks("dark", "restart")
    world.run_until(lambda: "RestartPlugin" in world.done())
    world.run(5 * MINUTE)
    told = [each["message"] for each in world.server.store.all("Event") if each["reason"] == "StepSucceeded"]
    assert (odd.advertised, any("RestartPlugin worked" in each for each in told)) == ((8, 8), True)
