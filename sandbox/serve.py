"""`make sandbox`: keeps a cluster with a few nodes, two pools and the operator up until Ctrl-C."""

import shlex
import shutil
import sys
import time
from contextlib import suppress
from pathlib import Path

from sandbox.cluster import Cluster
from sandbox.controlplane import tools
from sandbox.controlplane.api import ApiError
from sandbox.controlplane.process import interrupt_on_termination
from sandbox.harness.operators import NAMESPACE
from sandbox.playground import orders
from sandbox.playground.faults import described

HOME = Path(".sandbox")
POOLS = """\
apiVersion: accelpool.io/v1alpha1
kind: AcceleratorPool
metadata: {name: gpu}
spec:
  vendor: NVIDIA
  health:
    startupGrace: 10s
    grace: 5s
    selfTest: {when: [Join, AfterRepair]}
  remediation:
    steps: [RestartPlugin, Cordon, Reboot, Recycle]
    maxUnhealthy: 2
    deadlines: {restartPlugin: 15s, reboot: 30s, recycle: 30s}
    reboot: {provider: Pod}
---
apiVersion: accelpool.io/v1alpha1
kind: AcceleratorPool
metadata: {name: inference}
spec:
  vendor: Neuron
  health: {startupGrace: 10s, grace: 5s}
"""


def _populate(cluster: Cluster) -> None:
    cluster.install_chart()
    cluster.timings.reboot = 3
    nodes = cluster.start_karpenter().node_pool("p5", "p5.48xlarge", taints=["nvidia.com/gpu:NoSchedule"])
    nodes.replace = lambda: nodes.launch(f"p5-{len(nodes.launched) + 1}")
    for _ in range(3):
        nodes.replace()
    cluster.add_node("inf2-1", "inf2.48xlarge")
    cluster.add_node("cpu-1")
    cluster.kubectl("apply", "-f", "-", stdin=POOLS)


def _write_home(cluster: Cluster, log: Path) -> None:
    shutil.rmtree(HOME, ignore_errors=True)
    tools_here = (HOME / "bin").resolve()
    tools_here.mkdir(parents=True)
    (tools_here / "kubectl").symlink_to(tools.kubectl(cluster.version))
    python, project = shlex.quote(sys.executable), shlex.quote(str(Path(__file__).parents[1]))
    commands = {"accelpool": "-m accelpool", "kubectl-accelpool": "-m accelpool", "sandbox": "-m sandbox.playground"}
    for name, command in commands.items():
        (tools_here / name).write_text(f'#!/bin/sh\nPYTHONPATH="$PYTHONPATH":{project} exec {python} {command} "$@"\n')
        (tools_here / name).chmod(0o755)
    (HOME / "operator.log").symlink_to(log)
    exports = {"KUBECONFIG": shlex.quote(str(cluster.kubeconfig)), "PATH": f'{shlex.quote(str(tools_here))}:"$PATH"'}
    (HOME / "env").write_text("".join(f"export {name}={value}\n" for name, value in exports.items()))


def _obey_reboot_pods(cluster: Cluster) -> None:
    for pod in cluster.api.list("Pod", NAMESPACE, labels="job-name", fields="status.phase=Running"):
        machine = cluster.machines[pod["spec"]["nodeName"]]
        if pod["spec"].get("hostPID") and pod["spec"]["containers"][0]["command"][-1] == machine.boot_id:
            machine.finish_pod(pod)
            machine.reboot()


def _welcome(port: int) -> str:
    return f"""
The operator is running. The nodes are simulated, and so is a Karpenter that replaces them. In another terminal:

  . {HOME}/env                     # puts kubectl, accelpool and sandbox on your PATH
  sandbox break p5-1 ecc
  kubectl get accelrepair --watch    # cordoned, rebooted and back within a minute

  sandbox break NODE FAULT, where FAULT is one of:
{described("    ")}
  sandbox mend NODE
  sandbox start-job NODE, and sandbox end-job NODE

A node that breaks again within a day gets a more disruptive step, so take another node for each fault.
docs/tutorial.md is a tour. The operator's log is {HOME}/operator.log, and its metrics are at
http://127.0.0.1:{port}/metrics. Ctrl-C stops everything."""


def main() -> None:
    interrupt_on_termination()
    print("Starting a control plane on loopback...", flush=True)
    with suppress(KeyboardInterrupt), Cluster() as cluster:
        _populate(cluster)
        operator = cluster.start_operator("--own-image=registry.example/accelpool:0.1.0", "--allow-reboot-pods")
        cluster.kubectl("wait", "--for=jsonpath={.status.nodes.healthy}=3", "accelpool/gpu", "--timeout=90s")
        try:
            _write_home(cluster, operator.log_path)
            print(f"\n{cluster.kubectl('get', 'accelpool')}{_welcome(operator.port)}", flush=True)
            while True:
                for process in (*cluster.processes.values(), operator):
                    process.require_running()
                with suppress(ApiError):  # A node may go at any moment.
                    orders.carry_out(cluster)
                    _obey_reboot_pods(cluster)
                time.sleep(0.3)
        finally:
            shutil.rmtree(HOME, ignore_errors=True)


if __name__ == "__main__":
    main()
