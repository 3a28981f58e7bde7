"""The operator as users run it: the project's image, installed by Helm, in pods."""

import json
import re

from sandbox.cluster import CHART
from sandbox.controlplane import tools
from sandbox.controlplane.api import Json
from sandbox.controlplane.audit import Audit
from sandbox.controlplane.process import Process
from sandbox.harness.operators import NAMESPACE, USER
from sandbox.harness.waiting import wait_for

from . import images
from .cluster import Cluster
from .workspace import Workspace

NAME = "accelpool"
_DENIAL = re.compile(r"\bcannot \w+ resource\b|Unauthorized")
# A traceback, a line logged as an error, or the name of an exception that was caught and passed over.
_FAULT = re.compile(r"Traceback|\b(ERROR|CRITICAL)\b|\b(?!Xid)[A-Z]\w+Error\b")


class Release:
    def __init__(self, cluster: Cluster, workspace: Workspace) -> None:
        self.installed = False
        self._cluster = cluster
        self._logs = workspace.logs
        self._audit = Audit(cluster.plane.audit_log, USER)
        # A pod's log goes with the pod, so each is followed into a file to its last line.
        self._followers: dict[str, Process] = {}
        self._lines_checked: dict[str, int] = {}

    def install(self) -> None:
        repository, _, tag = images.OPERATOR.rpartition(":")
        values = {
            "image": {"repository": repository, "tag": tag},
            "nodeSelector": {"kubernetes.io/hostname": self._cluster.cpu.name},
            "providers": {"pod": {"enabled": True}},
            "extraEnv": [{"name": "AWS_EC2_METADATA_DISABLED", "value": "true"}],
        }
        self._deploy("install", "--create-namespace", values=values)
        self.installed = True

    def upgrade(self, values: Json) -> None:
        """`values` must change the pods' template. Returns once the old pods are gone."""
        self.check()
        old = set(self.pods())
        self._deploy("upgrade", "--reuse-values", values=values)
        self._wait_until_gone(old)

    def uninstall(self) -> None:
        self.check()
        old = set(self.pods())
        self._cluster.plane.helm("uninstall", NAME, "--namespace", NAMESPACE, "--wait")
        self.installed = False
        self._wait_until_gone(old)
        # Helm takes the rights away before the pods have ended, so their last requests may be denied.
        self._audit.mark()
        faults = [line for line in self._new_lines() if _FAULT.search(line) and not _DENIAL.search(line)]
        assert not faults, "\n".join(faults)

    def pods(self) -> dict[str, Json]:
        pods = self._cluster.api.list("Pod", NAMESPACE, labels=f"app.kubernetes.io/instance={NAME}")
        return {pod["metadata"]["name"]: pod for pod in pods}

    @property
    def leader(self) -> str:
        return str(self._cluster.api.get("Lease", NAME, NAMESPACE)["spec"].get("holderIdentity"))

    def logs(self) -> dict[str, str]:
        """Of every pod that the release has had."""
        return {name: follower.log for name, follower in self._followers.items()}

    def check(self) -> None:
        """Fails on a pod that has restarted, and on a denied request or a fault since the last check."""
        mishaps = [f"denied: {request.verb} {request.uri}" for request in self._audit.denied()]
        self._audit.mark()
        mishaps += [line for line in self._new_lines() if _DENIAL.search(line) or _FAULT.search(line)]
        for name, pod in self.pods().items():
            [container] = pod["status"]["containerStatuses"]
            if container["restartCount"] or "running" not in container["state"]:
                mishaps.append(f"{name} has not run throughout: {container['state']}, {container['lastState']}")
        assert not mishaps, "\n".join(mishaps)

    def _new_lines(self) -> list[str]:
        new = []
        for name, log in self.logs().items():
            *lines, _unfinished = log.split("\n")
            new += [f"{name}: {line}" for line in lines[self._lines_checked.get(name, 0) :]]
            self._lines_checked[name] = len(lines)
        return new

    def _deploy(self, action: str, *flags: str, values: Json) -> None:
        plane = self._cluster.plane
        common = ("--namespace", NAMESPACE, "--values=-", "--wait", "--timeout=3m")
        plane.helm(action, NAME, CHART, *common, *flags, stdin=json.dumps(values))
        for name in self.pods().keys() - self._followers.keys():
            self._follow(name)

    def _follow(self, pod: str) -> None:
        plane = self._cluster.plane
        wait_for(lambda: self.pods()[pod]["status"]["phase"] == "Running", f"pod {pod} to run", 60)
        kubectl = (tools.kubectl(plane.version), f"--kubeconfig={plane.kubeconfig}", f"--namespace={NAMESPACE}")
        command = (*kubectl, "logs", "--follow", pod)
        self._followers[pod] = Process(command, self._logs / f"{pod}.log", {"HOME": str(plane.directory)})

    def _wait_until_gone(self, pods: set[str]) -> None:
        wait_for(lambda: pods.isdisjoint(self.pods()), "the operator's old pods to go", 60)
        wait_for(lambda: not any(self._followers[name].running for name in pods), "their logs to end")
