"""Providers that are asked through Kubernetes alone, and accelerators of other makers."""

import pytest

from sandbox.simulation import workloads
from sandbox.simulation.clock import HOUR, MINUTE
from sandbox.simulation.hunt.scene import PROVIDERS
from sandbox.simulation.machine import TAKES
from sandbox.simulation.pool import DEADLINE, GRACE
from tests.simulation.scenarios import DRAIN, SOON, Repairs, Scenario

HOMES = ["cluster api", "openshift", "gke"]


def broken(home, cure, **remediation):
    world = Repairs(steps=["Cordon", "Reboot", "Recycle"], **PROVIDERS[home] | remediation)
    return world, world.add(home=home, fault="lost", cured_by=cure)


@pytest.mark.parametrize("home", HOMES)
def test_auto_arms_none_of_them_and_the_message_says_which_would_fit(home):
    world = Repairs(steps=["Cordon", "Reboot", "Recycle"])
    node = world.add(home=home, fault="lost")
    world.visit(HOUR)
    assert (world.done(), world.guard(node)) == (["Cordon"], "NoProvider")
    fits = {"cluster api": "to ClusterAPI", "openshift": "to OpenShift", "gke": "cloud.google.com/perform-reboot=true"}
    assert fits[home] in node.message and "Pod" in node.message


@pytest.mark.parametrize("home", HOMES)
def test_a_reboot_that_does_not_help_is_followed_by_one_recycle(home):
    world, node = broken(home, None)
    world.run(12 * MINUTE)
    assert [what for what in world.done() if what in ("Reboot", "Recycle")] == ["Reboot", "Recycle"]
    assert {(each.reason, each.cordoned_by) for each in world.machines} == {("AllAdvertised", None)}
    assert [each["status"]["phase"] for each in world.repairs] == ["Succeeded"]
    assert not any(word in line for line in world.operator.log for word in ("NodeLeaving", "RepairedElsewhere"))
    assert node.removed or not any(entry["open"] for entry in world.entries)


def test_a_label_that_the_platform_leaves_on_keeps_the_cordon_and_leads_to_nothing_dearer():
    world, node = broken("gke", "reboot")
    world.label_obeyer.tidies_up = False
    world.visit(HOUR, times=4)
    assert (world.done(), node.cordoned_by, node.works) == (["Cordon", "Reboot"], "accelpool", True)


def test_a_node_whose_machine_is_being_deleted_is_not_given_back_though_it_has_booted_and_mended():
    world, node = broken("cluster api", "reboot", reboot={"provider": "Auto"})
    node.takes = 2 * HOUR
    world.run_until(lambda: "Recycle" in world.done())
    node.takes = TAKES
    node.reboot()
    world.visit(HOUR, times=4)
    assert (node.works, node.cordoned_by) == (True, "accelpool")


def test_a_reboot_pod_that_has_not_started_is_withdrawn_when_the_node_is_taken_back():
    world, node = broken("openshift", "reboot")
    world.jobs.start_delay = 100
    world.run(GRACE + DRAIN)
    assert world.api.list("Job")
    node.uncordon()
    world.run(3 * MINUTE)
    assert (world.done(), world.api.list("Job")) == (["Cordon"], [])


def test_the_plugin_of_another_vendor_is_found_by_its_name_and_restarted():
    world = Scenario()
    for name in ("intel-sriov-network", "habanalabs"):
        daemonset = workloads.device_plugin(name, f"registry.example/{name}-device-plugin:silent")
        daemonset["spec"]["template"]["spec"]["containers"][0]["name"] = "main"
        world.api.create(daemonset)
    world.add_pool(vendor="Other", resource="habana.ai/gaudi")
    node = world.add(instance_type="dl1.24xlarge", resources={"habana.ai/gaudi": "7"})
    world.run(2 * GRACE)
    assert [(effect.what, effect.detail[:10]) for effect in world.effects] == [("RestartPlugin", "habanalabs")]
    assert "7 of 8 habana.ai/gaudi" in node.message


def test_a_misspelt_resource_gets_no_machine_rebooted_or_recycled():
    world = Scenario()
    world.api.create(workloads.device_plugin("habanalabs", "registry.example/habanalabs-device-plugin:silent"))
    world.add_pool(vendor="Other", resource="habana.ai/guadi", remediation={"steps": ["Reboot", "Recycle"]})
    node = world.add(instance_type="dl1.24xlarge", resources={"habana.ai/gaudi": "8"})
    world.run(10 * MINUTE)
    assert world.done() == [] and "check spec.resource" in node.message


def test_a_tpu_node_is_only_ever_reported():
    world = Scenario()
    world.add_pool(vendor="Other", resource="google.com/tpu", remediation={"steps": ["Cordon", "Reboot", "Recycle"]})
    node = world.add(instance_type="ct6e-standard-4t", resources={"google.com/tpu": "3"})
    world.run(SOON)
    request = world.ask(node, "Reboot")
    world.visit(HOUR)
    assert (world.done(), node.reason) == ([], "DevicesMissing")
    assert "GKE repairs TPU slices" in node.message and "GKE repairs TPU slices" in request.status["message"]


@pytest.mark.parametrize("home", ["cluster api", "openshift", "group", "karpenter"])
def test_a_sound_node_whose_recycle_outlasts_its_deadline_stays_cordoned_in_or_out_of_its_pool(home):
    world = Repairs(**PROVIDERS.get(home, {}))
    node = world.add(home=home)
    node.takes = 2 * HOUR
    world.ask(node, "Recycle")
    world.run(2 * GRACE + DRAIN + DEADLINE + 2 * GRACE)
    assert node.terminating and node.cordoned_by == "accelpool"
    world.pool.delete()
    world.run(GRACE)
    assert node.cordoned_by == "accelpool"


def test_a_label_that_the_platform_has_yet_to_obey_keeps_the_cordon_and_the_slot():
    world = Repairs(maxUnhealthy=2, **PROVIDERS["gke"])
    first, second = world.add(home="gke"), world.add(home="gke")
    world.label_obeyer.is_asleep = True
    world.ask(first, "Reboot")
    world.run_until(lambda: "Reboot" in world.done())
    world.ask(second, "Reboot")
    world.run(DEADLINE + 2 * GRACE)
    assert (first.cordoned_by, world.guard(second)) == ("accelpool", "ConcurrencyLimit")
    assert "still has the label cloud.google.com/perform-reboot=true" in first.message
    world.label_obeyer.wake()
    world.run_until(lambda: not first.cordoned_by and "Reboot" in world.done(second))


def test_a_job_on_a_pools_own_resource_holds_its_node_though_the_name_is_like_a_network_cards():
    world, resource = Scenario(), "example.com/gpu_sriov"
    world.add_pool(vendor="Other", resource=resource, expected={"byInstanceType": {"p5.48xlarge": 8}})
    world.run(SOON)
    node = world.add()
    world.api.patch_status("Node", node.name, {"capacity": {resource: "8"}, "allocatable": {resource: "8"}})
    world.place(node, gpus=8, resource=resource)
    world.ask(node, "Reboot")
    world.run(5 * MINUTE)
    assert world.done() == ["Cordon"]


def test_a_job_on_another_pools_resource_holds_its_node():
    world, resource = Repairs(), "example.com/gpu_sriov"
    world.add_pool("virtual", vendor="Other", resource=resource)
    node = world.add(resources={resource: "4"})
    world.run(SOON)
    world.place(node, gpus=4, resource=resource)
    world.ask(node, "Reboot")
    world.run(3 * MINUTE)
    assert world.done() == ["Cordon"]


def test_a_count_for_all_members_claims_no_node_with_another_vendors_hardware():
    world = Repairs(healthy=2)
    world.run(GRACE)
    selector = {"matchLabels": {"needs-plugin": "true"}}
    world.add_pool("gaudi", vendor="Other", resource="habana.ai/gaudi", nodeSelector=selector, expected={"devices": 8})
    world.run(5 * MINUTE)
    assert world.done() == [] and {node.labels["accelpool.io/pool"] for node in world.machines} == {"gpu"}


def test_the_catalogs_gpus_are_not_expected_of_their_makers_other_resources():
    world = Scenario()
    world.add_pool("nics", vendor="Other", resource="nvidia.com/hostdev", remediation={"steps": ["Cordon", "Reboot"]})
    with_nics, without = world.add(resources={"nvidia.com/hostdev": "2"}), world.add()
    world.run(10 * MINUTE)
    assert (world.done(), with_nics.reason) == ([], "ExpectedCountUnknown")
    assert "accelpool.io/pool" not in without.labels


@pytest.mark.parametrize("home", ["cluster api", "openshift"])
def test_a_healthy_node_of_another_machine_set_does_not_show_that_replacements_work(home):
    world = Repairs(steps=["Cordon", "Recycle"], maxFailedReplacements=1, **PROVIDERS[home])
    world.successor = {"fault": "lost"}
    world.add(home=home, group="zone-b", fault="lost")
    world.run_until(lambda: world.guards() == ["ReplacementsFailing"])
    world.add(home=home, group="zone-a", age=0)
    world.run(5 * MINUTE)
    assert (world.done().count("Recycle"), world.guards()) == (1, ["ReplacementsFailing"])
