"""One node: a real containerd and a real kubelet, in a mount namespace that they share with no other node."""

import json
import os
import shlex
import subprocess
import uuid
from collections.abc import Callable, Sequence
from pathlib import Path

from sandbox.controlplane import tools
from sandbox.controlplane.api import Json, condition
from sandbox.controlplane.process import Process
from sandbox.controlplane.servers import ControlPlane
from sandbox.harness.waiting import wait_for

from . import settings
from .images import PAUSE, archive_name
from .plugin.faults import Faults
from .workspace import Workspace

# Each node has its own of these, since several are fixed in the kubelet, containerd or the CNI plugins.
PRIVATE = (
    "/run/containerd",
    "/run/netns",
    "/var/lib/cni",
    "/var/lib/containerd",
    "/var/lib/kubelet",
    "/var/log/containers",
    "/var/log/pods",
)
BOOT_ID = "/proc/sys/kernel/random/boot_id"
START_TIMEOUT = 120


class Node:
    def __init__(
        self, plane: ControlPlane, workspace: Workspace, name: str, number: int, handlers: Sequence[str] = ()
    ) -> None:
        self.name = name
        self.address = f"10.200.0.{number}"
        self._pod_range = f"10.201.{number}.0/24"
        self._handlers = ["runc", *handlers]
        self._plane = plane
        self._workspace = workspace
        self._directory = workspace.memory / name
        self._processes: dict[str, Process] = {}

    def read(self) -> Json:
        return self._plane.api.get("Node", self.name)

    def counts(self, resource: str) -> tuple[int | None, int | None]:
        """The resource's capacity and allocatable, with None for one that is absent."""
        status = self.read()["status"]
        capacity, allocatable = (status[field].get(resource) for field in ("capacity", "allocatable"))
        return None if capacity is None else int(capacity), None if allocatable is None else int(allocatable)

    def faults(self, vendor: str) -> Faults:
        """The controls of the test plugin on this node, for `nvidia` or `neuron`."""
        return Faults(self.path("/var/lib/kubelet/device-plugins"), vendor)

    def path(self, path: str) -> Path:
        """Where a file under one of the node's PRIVATE directories is found from outside."""
        return self._directory / "root" / path.lstrip("/")

    def run(self, *command: str | Path) -> str:
        done = subprocess.run(self._inside(*command), capture_output=True, text=True, timeout=START_TIMEOUT)
        if done.returncode:
            raise RuntimeError(f"{shlex.join(map(str, command))} failed on {self.name}: {done.stderr}")
        return done.stdout

    def start(self, images: Sequence[str]) -> None:
        """These are the only images that it will have, since there is nowhere to pull from."""
        self._configure()
        subprocess.run(["ip", "address", "add", f"{self.address}/32", "dev", "lo"], check=True)
        self._start_containerd()
        for image in (PAUSE, *images):
            self._ctr("images", "import", self._workspace.images / archive_name(image))
        self.start_kubelet()

    def stop(self) -> None:
        """Ends the kubelet and containerd. The containers end with the PID namespace."""
        while self._processes:
            self._processes.popitem()[1].kill()

    @property
    def kubelet_running(self) -> bool:
        return "kubelet" in self._processes and self._processes["kubelet"].running

    def start_kubelet(self) -> None:
        """Returns once the Node is Ready, which after a short stop it has been all along."""
        socket = self.path("/var/lib/kubelet/device-plugins/kubelet.sock")
        socket.unlink(missing_ok=True)
        command = self._inside(
            tools.kubernetes("kubelet", self._plane.version),
            f"--config={self._directory / 'kubelet.json'}",
            f"--kubeconfig={self._kubeconfig}",
            f"--node-ip={self.address}",
            f"--provider-id=e2e:///{self.name}",
            "--v=2",
        )
        kubelet = self._spawn("kubelet", command)

        def ready() -> bool:
            kubelet.require_running()
            return socket.exists() and condition(self.read(), "Ready").get("status") == "True"

        wait_for(ready, f"{self.name} to be Ready", START_TIMEOUT)

    def stop_kubelet(self) -> None:
        """The node's containers go on running."""
        self._processes.pop("kubelet").stop()

    def restart_kubelet(self) -> None:
        self.stop_kubelet()
        self.start_kubelet()

    def lose_registration(self) -> None:
        """The kubelet restarts, and NVIDIA's plugin does not register again until it is restarted itself."""
        self.stop_kubelet()
        self.faults("nvidia").stop_registering()
        self.start_kubelet()

    def reboot(self, meanwhile: Callable[[], None] = lambda: None, boot_id: str = "") -> None:
        """Kills every container, and comes back with a new boot ID."""
        self.stop_kubelet()

        def emptied() -> bool:
            tasks = self._ctr("tasks", "list", "--quiet").split()
            for task in tasks:
                # It fails for one that has just ended by itself.
                kill = self._inside("ctr", "--namespace=k8s.io", "tasks", "kill", "--signal=SIGKILL", task)
                subprocess.run(kill, capture_output=True)
            return not tasks

        wait_for(emptied, f"the containers on {self.name} to end")
        meanwhile()
        boot_id = self._new_boot_id(boot_id)
        self.start_kubelet()
        wait_for(lambda: self.read()["status"]["nodeInfo"]["bootID"] == boot_id, "the new boot ID")

    def _configure(self) -> None:
        (self._directory / "cni").mkdir(parents=True)
        (self._directory / "cni" / "pods.conflist").write_text(json.dumps(settings.network(self._pod_range)))
        (self._directory / "containerd.toml").write_text(settings.containerd(self._directory / "cni", self._handlers))
        authority = self._plane.authority
        identity = authority.issue(f"system:node:{self.name}", ["system:nodes"], [self.address])
        kubelet = settings.kubelet(self.address, identity, authority.certificate)
        (self._directory / "kubelet.json").write_text(json.dumps(kubelet))
        user = {"client-certificate": str(identity.certificate), "client-key": str(identity.key)}
        self._kubeconfig = self._plane.write_kubeconfig(self.name, user)
        self._new_boot_id()

    def _new_boot_id(self, chosen: str = "") -> str:
        boot_id = chosen or str(uuid.uuid4())
        (self._directory / "boot_id").write_text(f"{boot_id}\n")
        return boot_id

    def _start_containerd(self) -> None:
        steps: list[list[str | Path]] = [["hostname", self.name]]
        for directory in PRIVATE:
            self.path(directory).mkdir(parents=True)
            steps += [["mkdir", "-p", directory], ["mount", "--bind", self.path(directory), directory]]
        steps += [
            ["mount", "--bind", self._directory / "boot_id", BOOT_ID],
            ["mount", "--make-rshared", "/"],
            ["exec", "containerd", f"--config={self._directory / 'containerd.toml'}"],
        ]
        script = "\n".join(shlex.join(map(str, step)) for step in steps)
        containerd = self._spawn("containerd", ["unshare", "--mount", "--uts", "sh", "-ec", script])

        def listening() -> bool:
            containerd.require_running()
            return self.path("/run/containerd/containerd.sock").exists()

        wait_for(listening, f"containerd on {self.name}", START_TIMEOUT)

    def _ctr(self, *args: str | Path) -> str:
        return self.run("ctr", "--namespace=k8s.io", *args)

    def _inside(self, *command: str | Path) -> list[str | Path]:
        return ["nsenter", f"--target={self._processes['containerd'].pid}", "--mount", "--uts", *command]

    def _spawn(self, program: str, command: Sequence[str | Path]) -> Process:
        log = self._workspace.logs / f"{self.name}-{program}.log"
        self._processes[program] = Process(command, log, {"PATH": os.environ["PATH"]})
        return self._processes[program]
