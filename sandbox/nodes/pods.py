"""One pod's life on a simulated node.

A word in the image's tag chooses a behaviour: `missing` cannot be pulled, `crash` and `oom` crash-loop, `newcuda`
and `ldcache` are refused by the runtime hook, `noexec` lacks its command, `prints` writes its command's first word and
fails, and a `silent` plugin is Ready and advertises nothing.
A self-test or a probe soon ends by itself. Anything else runs until it is finished or deleted.
"""

import math
from contextlib import suppress
from dataclasses import dataclass

from sandbox.controlplane.api import Api, ApiError, Conflict, Json, NotFound
from sandbox.nodes.devices import DeviceManager, Plugin
from sandbox.nodes.hardware import Fault, Hardware
from sandbox.nodes.plugins import Crash, is_network_plugin, plugin_container, start_network_plugin, start_plugin
from sandbox.nodes.probes import is_probe, probe_result
from sandbox.nodes.self_tests import is_self_test, self_test_result
from sandbox.nodes.status import event, pod_status, timestamp

FINISHED = ("Succeeded", "Failed")
_CRASHES_UNTIL_BACK_OFF = 3


@dataclass
class Timings:
    """In seconds."""

    registration: float = 0.1  # from a plugin's start until its devices are on the Node
    termination: float = 0.2  # from a pod's deletion until it is gone
    retry: float = 0.5  # between attempts to start a container
    # The wait doubles with each crash, up to this. With None it does not, and a crash loop soon stops changing the
    # pod's status, so that the cluster goes quiet.
    longest_back_off: float | None = None
    forget_devices: float = 300  # from a plugin's end until capacity falls to 0, as in the real kubelet
    reboot: float = 1
    self_test: float = 0.5
    probe: float = 0.5


def _hook_error(cause: str) -> Crash:
    message = f"OCI runtime create failed: error running prestart hook #0: nvidia-container-cli: {cause}"
    return Crash(reason="StartError", exit_code=128, message=message)


class PodRun:
    def __init__(self, api: Api, pod: Json, hardware: Hardware, devices: DeviceManager, timings: Timings) -> None:
        self.pod = pod
        self.name: str = pod["metadata"]["name"]
        self.namespace: str = pod["metadata"]["namespace"]
        self.is_plugin = plugin_container(pod) is not None
        self.container: Json = plugin_container(pod) or pod["spec"]["containers"][0]
        self.phase: str = pod["status"].get("phase", "Pending")
        self.plugin: Plugin | None = None
        self.log: str | None = None
        self.previous_log: str | None = None
        self._api, self._hardware, self._devices, self._timings = api, hardware, devices, timings
        self._state: Json = {}
        self._last_state: Json = {}
        self._last_crash: Json = {}
        self._rejection: Json = {}
        self._admitted = self.phase != "Pending"
        self._restarts = self._crashes = 0
        self._start_at = math.inf if self.phase in FINISHED else 0.0
        self._delete_at = self._test_ends_at = math.inf
        self._deleted = False
        self._reported: Json = {}
        self._recorded: set[str] = set()

    def advance(self, now: float) -> None:
        if "deletionTimestamp" in self.pod["metadata"] and not self._deleted:
            self._start_at = math.inf
            self._delete_at = min(self._delete_at, now + self._timings.termination)
            if now >= self._delete_at:
                self.finish(now, succeeded=self.is_plugin and "running" in self._state)
        if now >= self._start_at:
            self._start(now)
        if now >= self._test_ends_at:
            self._end_test(now)

    @property
    def is_running(self) -> bool:
        return "running" in self._state

    def next_change(self) -> float:
        return min(self._start_at, self._delete_at, self._test_ends_at)

    def finish(self, now: float, succeeded: bool) -> None:
        self.end_plugin(now)
        self._devices.release(self.pod["metadata"]["uid"])
        self._start_at = self._test_ends_at = math.inf
        if self.phase not in FINISHED:
            self.phase = "Succeeded" if succeeded else "Failed"
            self._state = self._terminated("Completed", 0) if succeeded else self._terminated("Error", 1)

    def restart(self, now: float, reason: str, exit_code: int) -> None:
        """Ends the container. It starts again unless the pod's policy is Never."""
        if self.phase != "Running":
            return
        if self.pod["spec"]["restartPolicy"] == "Never":
            self.finish(now, succeeded=False)
            return
        self.end_plugin(now)
        self._last_state, self.previous_log = self._terminated(reason, exit_code), self.log
        self._restarts += 1
        self._crashes = 0
        self._start_at = now

    def boot(self, now: float) -> None:
        """Pods are admitted again before any plugin has registered, so those that held devices fail."""
        if self.phase != "Running" or not self._admit():
            return
        self.restart(now, "Unknown", 255)
        if self.phase == "Running":
            self._record("Normal", "SandboxChanged", "Pod sandbox changed, it will be killed and re-created.")

    def end_plugin(self, now: float) -> None:
        if self.plugin:
            self._devices.disconnect(self.plugin, now + self._timings.forget_devices)
            self.plugin = None

    def report(self, now: float) -> None:
        uid = self.pod["metadata"]["uid"]
        with suppress(NotFound, Conflict):
            status = self._rejection
            if self._state:
                status = pod_status(self.pod, self.phase, self._state, self._last_state, self._restarts, self._reported)
            if status != self._reported:
                patch = {"metadata": {"uid": uid}, "status": status}
                self._api.patch("Pod", self.name, patch, self.namespace, subresource="status", how="strategic")
                self._reported = status
        if now >= self._delete_at:
            with suppress(Conflict):
                self._api.delete("Pod", self.name, self.namespace, grace=0, uid=uid)
            self._deleted, self._delete_at = True, math.inf

    def _start(self, now: float) -> None:
        retry_at = now + self._timings.retry
        if not (self._admitted or self._admit()):
            return
        if waiting := self._obstacle():
            self._state, self._start_at = {"waiting": waiting}, retry_at
            return
        try:
            self.plugin, self.log = self._run_container()
        except Crash as crash:
            self._crashed(crash, now)
            self._start_at = math.inf if self.phase in FINISHED else now + self._back_off
            return
        if self._crashes:
            self._last_state, self._restarts, self._crashes = self._last_crash, self._restarts + 1, 0
        self.phase, self._state, self._start_at = "Running", {"running": {"startedAt": timestamp()}}, math.inf
        if self.plugin:
            self._devices.connect(self.plugin, now + self._timings.registration)
        if is_probe(self.pod):
            self._test_ends_at = now + self._timings.probe
        elif is_self_test(self.pod) and not self._tagged("hangs"):
            self._test_ends_at = now + self._timings.self_test

    @property
    def _back_off(self) -> float:
        first, longest = self._timings.retry, self._timings.longest_back_off
        return min(first * 2.0 ** min(self._crashes - 1, 10), longest or first)

    def _end_test(self, now: float) -> None:
        result = probe_result if is_probe(self.pod) else self_test_result
        code, message = result(self.container, self._hardware)
        self.finish(now, succeeded=not code)
        self._state = self._terminated("Error" if code else "Completed", code, message)

    def _admit(self) -> bool:
        limits = self.container.get("resources", {}).get("limits", {})
        wanted = {name: int(amount) for name, amount in limits.items() if "/" in name and amount != "0"}
        refusal = self._devices.allocate(self.pod["metadata"]["uid"], wanted)
        self._admitted = refusal is None
        if self._admitted:
            return True
        message = f"Allocate failed due to {refusal}, which is unexpected"
        self._warn("UnexpectedAdmissionError", message)
        self.phase, self._state, self._start_at = "Failed", {}, math.inf
        self._rejection = {
            "phase": "Failed",
            "reason": "UnexpectedAdmissionError",
            "message": f"Pod was rejected: {message}",
            "startTime": self._reported.get("startTime") or timestamp(),
            "conditions": None,
            "containerStatuses": None,
        }
        return False

    def _obstacle(self) -> Json | None:
        """The container's waiting state, if it cannot be created."""
        spec = self.pod["spec"]
        for volume in spec.get("volumes", ()):
            source = volume.get("configMap")
            if (
                source
                and not source.get("optional")
                and not self._api.find("ConfigMap", source["name"], self.namespace)
            ):
                cause = f'configmap "{source["name"]}" not found'
                self._warn("FailedMount", f'MountVolume.SetUp failed for volume "{volume["name"]}" : {cause}')
                return {"reason": "ContainerCreating"}
        if (runtime := spec.get("runtimeClassName")) and self._hardware.count(Fault.NO_RUNTIME_HANDLER):
            handler = (self._api.find("RuntimeClass", runtime) or {}).get("handler", runtime)
            cause = f'failed to get sandbox runtime: no runtime for "{handler}" is configured'
            self._warn(
                "FailedCreatePodSandBox", f"Failed to create pod sandbox: rpc error: code = Unknown desc = {cause}"
            )
            return {"reason": "ContainerCreating"}
        if self._tagged("missing"):
            image = self.container["image"]
            cause = f'failed to pull and unpack image "{image}": failed to resolve reference "{image}": not found'
            if "Failed" not in self._recorded:
                self._warn("Failed", f'Failed to pull image "{image}": {cause}')
                return {"reason": "ErrImagePull", "message": cause}
            return {"reason": "ImagePullBackOff", "message": f'Back-off pulling image "{image}"'}
        return None

    def _run_container(self) -> tuple[Plugin | None, str]:
        if self._tagged("crash"):
            raise Crash("panic: runtime error: invalid memory address or nil pointer dereference\n", exit_code=2)
        if self._tagged("oom"):
            raise Crash(reason="OOMKilled", exit_code=137)
        if self._tagged("newcuda"):
            raise _hook_error("requirement error: unsatisfied condition: cuda>=99.0")
        if self._tagged("ldcache"):
            raise _hook_error("ldcache error: process /sbin/ldconfig failed with error code: 1")
        command = self.container.get("command", [""])[0]
        if self._tagged("noexec"):
            cause = f'unable to start container process: exec: "{command}": executable file not found in $PATH'
            raise Crash(reason="StartError", exit_code=128, message=f"OCI runtime create failed: {cause}")
        if self._tagged("prints"):
            raise Crash(log=f"{command}\n")
        cannot_hand_over = self._hardware.count(Fault.BROKEN_HOOK) or self._hardware.count(Fault.DRIVER_HANGS)
        if cannot_hand_over and self.container.get("resources", {}).get("limits"):
            raise _hook_error("initialization error: driver rpc error: timed out")
        if is_network_plugin(self.pod) and not self._tagged("silent"):
            return start_network_plugin(self.container, self._hardware)
        if not self.is_plugin or self._tagged("silent"):
            return None, "Started.\n"
        return start_plugin(self._api, self.pod, self.container, self._hardware)

    def _crashed(self, crash: Crash, now: float) -> None:
        self.phase, self.log = "Running", crash.log
        if self.pod["spec"]["restartPolicy"] == "Never":
            self.finish(now, succeeded=False)
            self._state = self._terminated(crash.reason, crash.exit_code, crash.message)
            return
        self.previous_log = crash.log
        self._crashes += 1
        if self._crashes > _CRASHES_UNTIL_BACK_OFF and not self._timings.longest_back_off:
            return
        container, pod = self.container["name"], f"{self.name}_{self.namespace}({self.pod['metadata']['uid']})"
        if self._crashes > 1:
            self._last_state, self._restarts = self._last_crash, self._restarts + 1
            self._warn("BackOff", f"Back-off restarting failed container {container} in pod {pod}")
        self._state = self._last_crash = self._terminated(crash.reason, crash.exit_code, crash.message)
        if self._crashes >= _CRASHES_UNTIL_BACK_OFF:
            wait = f"back-off {self._back_off:g}s"
            self._wait("CrashLoopBackOff", f"{wait} restarting failed container={container} pod={pod}")
        elif crash.reason == "StartError":
            self._wait("RunContainerError", crash.message)
            self._warn("Failed", f"Error: {crash.message}")

    def _wait(self, reason: str, message: str) -> None:
        self._state, self._last_state = {"waiting": {"reason": reason, "message": message}}, self._state

    def _terminated(self, reason: str, exit_code: int, message: str = "") -> Json:
        if exit_code and self.container.get("terminationMessagePolicy") == "FallbackToLogsOnError":
            message = message or (self.log or "")[-2048:]
        times = {"startedAt": self._state.get("running", {}).get("startedAt") or timestamp(), "finishedAt": timestamp()}
        return {"terminated": {"reason": reason, "exitCode": exit_code, "message": message, **times}}

    def _tagged(self, word: str) -> bool:
        return word in self.container["image"].rpartition("/")[2].partition(":")[2]

    def _warn(self, reason: str, message: str) -> None:
        self._record("Warning", reason, message)

    def _record(self, kind: str, reason: str, message: str) -> None:
        if reason not in self._recorded:
            with suppress(ApiError):  # Events are best effort, and refused in a namespace that is being deleted
                self._api.create(event(self.pod, kind, reason, message))
            self._recorded.add(reason)
