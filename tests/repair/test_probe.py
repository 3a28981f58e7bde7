"""A fault that only workloads show gets a probe, and no step until something confirms it."""

import pytest

from accelpool.controller import metrics
from sandbox.controlplane.api import condition
from sandbox.nodes import probes
from sandbox.nodes.hardware import Fault
from sandbox.nodes.probes import is_probe
from sandbox.simulation.apiserver import policies
from sandbox.simulation.clock import DAY, HOUR, MINUTE
from sandbox.simulation.machine import TAKES
from sandbox.simulation.pool import GRACE, STARTUP_GRACE
from sandbox.simulation.workloads import ECC_ERROR
from tests.simulation.scenarios import DO_NOT_REPAIR, SOON, Repairs


class Probed(Repairs):
    def __init__(self, **options):
        super().__init__(**options)
        self.node, self.other = self.machines[:2]
        self.probes = []
        self.server.store.watchers["Pod"].append(self._note)
        self.run(STARTUP_GRACE)

    def _note(self, change):
        if not change.old and is_probe(change.body):
            self.probes.append(change.body)

    def refuse_probes(self):
        self.server.admission.append(policies.refuse("Pod", "create", when=lambda write: is_probe(write.body)))

    @property
    def said(self):
        return condition(self.node.node, "AcceleratorsReady")["status"], self.node.reason

    @property
    def unconfirmed(self):
        return [labels[1] for labels, _ in metrics._unconfirmed(self.operator.engine)]

    def fail(self, fault="broken hook", cured_by="reboot", **workload):
        self.node.breaks(fault, cured_by)
        return [self.place(self.node, gpus=1, **workload) for _ in range(3)]


def test_a_pass_leaves_a_warning_about_the_pod_which_may_then_fail_for_weeks_with_no_more_probes():
    world = Probed()
    world.place(world.node, "train", gpus=2, tag="ldcache")
    world.run(SOON)
    assert world.said == ("True", "AllAdvertised")
    assert "pod default/train" in world.node.message and "passed its probe" in world.node.message
    world.run(30 * MINUTE)
    [probe] = world.probes
    assert probe["spec"]["containers"][0]["resources"] == {"limits": {"nvidia.com/gpu": "6"}}
    assert (world.done(), world.said, list(filter(is_probe, world.node.pods))) == ([], ("True", "AllAdvertised"), [])


def test_a_pass_for_one_tenants_pod_does_not_hide_a_later_fault():
    world = Probed(steps=["Cordon"])
    world.place(world.node, gpus=1, tag="ldcache")
    world.run(SOON)
    world.fail()
    world.run(3 * GRACE)
    assert (world.done(), world.said) == (["Cordon"], ("False", "ContainerStartFailing"))


@pytest.mark.parametrize(
    ("fault", "reason"), [("broken hook", "ContainerStartFailing"), ("rejects pods", "AllocationFailing")]
)
def test_a_failure_holds_the_cordon_when_the_workloads_have_gone_until_the_probe_passes(fault, reason):
    world = Probed(steps=["Cordon"])
    for_a_while = world.fail(fault)
    world.run(2 * GRACE)
    for pod in for_a_while:
        world.node.finish(pod)
    world.visit(3 * DAY)
    assert (world.done(), world.said, "our probe" in world.node.message) == (["Cordon"], ("False", reason), True)
    world.node.recovers()
    world.visit(HOUR, times=1)
    assert (world.done(), world.said) == (["Cordon", "Uncordon"], ("True", "AllAdvertised"))


@pytest.mark.parametrize("fault", ["broken hook", "rejects pods"])
def test_a_playbook_cannot_reopen_a_node_that_fails_its_probe(fault):
    world = Probed(steps=["Cordon"])
    world.fail(fault)
    world.run(3 * GRACE)
    world.node.uncordon()
    world.run(GRACE)
    assert world.node.taints == {"accelpool.io/unsafe"}
    world.node.recovers()
    world.visit(HOUR, times=1)
    assert not world.node.taints


@pytest.mark.parametrize(
    "said",
    [
        "The container's GPU 0: The driver says that it needs a reset",
        "The container's GPU 0: The driver asks for a reboot",
        "The driver has no device behind /dev/neuron1: No such device or address",
    ],
)
def test_whatever_the_driver_tells_the_probe_gets_a_reboot_and_no_advice_about_the_toolkit(said, monkeypatch):
    monkeypatch.setitem(probes.DRIVER_SAYS, Fault.SILENT_GPU, said)
    world = Probed()
    world.node.breaks("silent gpu", "reboot")
    world.node.ends(world.place(world.node, gpus=1, overrides={"restartPolicy": "Never"}), ECC_ERROR)
    world.run_until(lambda: world.said[0] == "False")
    assert f'the driver reports a fault to our probe: "{said}". Reboot the node' in world.node.message
    world.run(15 * MINUTE)
    assert (world.done(), world.node.taints) == (["Cordon", "Reboot", "Uncordon"], set())


@pytest.mark.parametrize(("cured_by", "then"), [("reboot", ["Uncordon"]), (None, ["Recycle"])])
def test_the_probe_decides_whether_a_reboot_has_helped(cured_by, then):
    world = Probed(drain={"policy": "Evict"})
    world.fail(cured_by=cured_by)
    world.run(15 * MINUTE)
    assert [what for what in world.done() if what != "Evict"] == ["Cordon", "Reboot", *then]


def test_a_failure_in_a_new_plugins_first_seconds_is_tried_again_before_any_step():
    world = Probed(steps=["Cordon"])
    for pod in world.fail("rejects pods"):
        world.run(SOON)
        world.node.finish(pod)
    world.run(20 * MINUTE)
    before = len(world.probes)
    world.node.finish(world.node.plugin_pods[0])
    world.run_until(lambda: len(world.probes) > before)
    world.run(2)
    world.node.recovers()
    world.pool.edit(remediation={"steps": ["Cordon", "Recycle"]})
    world.run(5 * MINUTE)
    assert world.done() == ["Cordon", "Uncordon"]


def test_a_probe_that_cannot_run_after_the_reboot_costs_no_machine():
    world = Probed(drain={"policy": "Evict"})
    world.fail(cured_by=None)
    world.run_until(lambda: "Reboot" in world.done())
    world.refuse_probes()
    world.run(15 * MINUTE)
    assert world.done()[-2:] == ["Reboot", "Uncordon"]


def test_a_job_from_before_the_fault_hides_nothing_and_keeps_its_devices():
    world = Probed()
    job = world.place(world.node, gpus=4)
    world.run(SOON)
    world.fail()
    world.run(10 * MINUTE)
    assert (world.done(), world.said) == (["Cordon"], ("False", "ContainerStartFailing"))
    assert world.api.get("Pod", job["metadata"]["name"], "default")["status"]["phase"] == "Running"
    assert {probe["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"] for probe in world.probes} == {"1"}


OBSTACLES = {
    "the API server refused it": Probed.refuse_probes,
    "spec.health.probe is false": lambda world: world.pool.edit(health={"probe": False}),
    "dryRun": lambda world: world.pool.edit(dryRun=True),
    DO_NOT_REPAIR: lambda world: world.node.annotate(DO_NOT_REPAIR),
    "pods hold all of its devices": lambda world: world.place(world.node, gpus=5),
}


@pytest.mark.parametrize("why", OBSTACLES)
def test_a_probe_that_cannot_run_changes_nothing_and_raises_the_alert(why):
    world = Probed()
    world.node.breaks("broken hook")
    OBSTACLES[why](world)
    world.run(SOON)
    world.fail()
    world.run(10 * MINUTE)
    assert (world.done(), world.said, world.unconfirmed) == ([], ("Unknown", "ContainerStartFailing"), ["node-01"])
    assert why in world.node.message
    assert (world.pool.status["nodes"]["unknown"], world.pool.status["nodes"]["degraded"]) == (1, 0)


def test_suspicions_use_up_no_guards_budget_and_hide_no_fault():
    world = Probed(steps=["Cordon"], maxUnhealthy=1)
    world.refuse_probes()
    for node in world.machines:
        world.place(node, gpus=1, tag="ldcache")
    world.run(2 * GRACE)
    world.node.set_condition("GpuBus", "True", "GpuBusHasIssues")
    world.run(2 * GRACE)
    assert (world.done(), world.said) == (["Cordon"], ("False", "DeviceFaultReported"))


@pytest.mark.parametrize(
    ("namespaces", "elsewhere", "done"),
    [("ab", "ab", ["Cordon"]), ("ab", "a", []), ("aa", "aa", [])],
    ids=["two that run elsewhere", "one runs nowhere", "one namespace"],
)
def test_where_no_probe_can_run_two_namespaces_confirm_a_cordon_and_no_more(namespaces, elsewhere, done):
    world = Probed(drain={"policy": "Evict"})
    world.refuse_probes()
    world.node.breaks("broken hook", "reboot")
    for namespace in elsewhere:
        world.place(world.other, gpus=1, namespace=namespace)
    failing = [world.place(world.node, gpus=1, namespace=namespace) for namespace in namespaces]
    world.run(3 * GRACE)
    for pod in failing:
        world.node.finish(pod)
    world.visit(DAY)
    assert (world.done(), world.said[0]) == (done, "False" if done else "True")
    world.node.reboot()
    world.run(TAKES + 2 * GRACE)
    assert world.node.cordoned_by is None


def test_devices_that_the_kubelet_has_leaked_count_only_once_the_probe_has_missed_them_for_minutes():
    world = Probed(steps=["Cordon"])
    with world.node.kubelet.acting():
        world.node.kubelet.devices.allocate("gone", {"nvidia.com/gpu": 8})
    for _ in range(3):
        world.place(world.node, gpus=1)
    world.run(4 * GRACE)
    assert (world.done(), world.said) == ([], ("Unknown", "AllocationFailing"))
    world.run(6 * GRACE)
    assert (world.done(), "taken that no pod has" in world.node.message) == (["Cordon"], True)
