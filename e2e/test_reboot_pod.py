"""The Pod provider on a real kubelet.

Its pod asks for the node's PID namespace. Admission gives it one of its own instead, with a stand-in for systemd as
the first process, so its signal can reach nothing else. The rest of the pod is as the operator made it.
"""

import os
from pathlib import Path

import pytest

from sandbox.e2e import systemd
from sandbox.e2e.node import BOOT_ID
from sandbox.e2e.pool import PATIENCE
from sandbox.harness import admission
from sandbox.harness.operators import NAMESPACE
from sandbox.harness.waiting import wait_for
from tests.cluster.repairs import NEEDS_POLICIES


def in_a_namespace_of_its_own(spec):
    if not spec.get("hostPID"):
        return []
    command = ["python3", "-c", Path(systemd.__file__).read_text(), *spec["containers"][0]["command"]]
    return [
        {"op": "remove", "path": "/spec/hostPID"},
        {"op": "replace", "path": "/spec/containers/0/command", "value": command},
    ]


@pytest.fixture
def confined(cluster, api):
    no_host_pid = "!has(object.spec.hostPID) || !object.spec.hostPID"
    with (
        admission.policy(api, "no-host-pid", "pods", ["CREATE"], no_host_pid),
        admission.webhook(cluster.plane, "pods", ["CREATE"], in_a_namespace_of_its_own),
    ):
        yield


@pytest.fixture
def requests_end(confined, api, node, pool):
    """The next scenario gets the same node, which a reboot in flight would keep in this pool."""
    yield

    def in_flight():
        return [each for each in api.list("AcceleratorRepair") if "endedAt" not in each.get("status", {})]

    if in_flight():
        node.reboot()
        wait_for(lambda: not in_flight(), "the requests to end", PATIENCE)
    api.request("DELETE", api.path("AcceleratorRepair"))
    # A node remembers its requests beyond its pool.
    api.patch("Node", node.name, {"metadata": {"annotations": {"accelpool.io/requests": None}}})


@NEEDS_POLICIES
def test_the_pod_signals_systemd_and_does_nothing_under_another_boot(confined, requests_end, api, node, pool):
    def ask(name, phase):
        """Returns the lines of the pod's log."""
        body = node.read()
        request = {"step": "Reboot", "bootID": body["status"]["nodeInfo"]["bootID"]}
        spec = {"node": node.name, "nodeUID": body["metadata"]["uid"], "request": request}
        head = {"apiVersion": "accelpool.io/v1alpha1", "kind": "AcceleratorRepair", "metadata": {"name": name}}
        api.create(head | {"spec": spec})
        ended = f"spec.nodeName={node.name},status.phase={phase}"
        [pod] = wait_for(lambda: api.list("Pod", NAMESPACE, labels="job-name", fields=ended), timeout=PATIENCE)
        return api.logs(pod["metadata"]["name"], NAMESPACE).splitlines()

    def wait_until_back(name):
        wait_for(lambda: api.get("AcceleratorRepair", name)["status"]["phase"] == "Succeeded", timeout=PATIENCE)

    pool.apply()
    pool.change(remediation={"reboot": {"provider": "Pod"}})
    pool.wait_until_healthy()

    # Containers see the kernel's boot ID, and so far the kubelet has been shown a made-up one.
    namespace, *said = ask("stale", "Failed")
    assert namespace.startswith("pid:[") and namespace != os.readlink("/proc/self/ns/pid")
    assert said == ["The machine has booted since this was asked for, so nothing is done."]
    node.reboot(boot_id=Path(BOOT_ID).read_text().strip())
    wait_until_back("stale")

    namespace, *said = ask("current", "Succeeded")
    assert namespace != os.readlink("/proc/self/ns/pid")
    assert said == ["Asked systemd to reboot.", "The stand-in was told to reboot."]
    node.reboot()
    wait_until_back("current")
