"""The sandbox's kubelet in virtual time, with a clock that may be wrong, reports that may lag, and a DRA driver."""

import asyncio
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime, tzinfo
from types import SimpleNamespace
from unittest.mock import patch

from sandbox.controlplane.api import Api, Json
from sandbox.nodes import kubelet, plugins, status
from sandbox.nodes.devices import DeviceManager
from sandbox.nodes.hardware import Fault, Hardware
from sandbox.nodes.pods import PodRun, Timings
from sandbox.simulation.apiserver.pods import is_ready
from sandbox.simulation.clock import VirtualLoop

_REACTION_TIME = 0.05
_USUAL_GRACE_PERIOD = 30


def is_dra_driver(pod: Json) -> bool:
    return any("dra-driver" in container["image"] for container in pod["spec"]["containers"])


class _Devices(DeviceManager):
    def restart(self, register_at: float) -> None:
        """Plugins register again in the order in which they first did, so that every run is the same."""
        order = [*self._waiting, *sorted(self._registered, key=lambda plugin: plugin.registers_at)]
        super().restart(register_at)
        self._waiting = order


class VirtualKubelet(kubelet.Kubelet):
    def __init__(self, api: Api, loop: VirtualLoop, name: str, hardware: Hardware, has_host_plugin: bool) -> None:
        timings = Timings(registration=1, termination=1, retry=10, longest_back_off=300, self_test=8)
        super().__init__(api, name, hardware, timings, has_host_plugin)
        self.devices = _Devices(hardware)
        self.skew = 0.0
        """By how much its clock is ahead."""
        self.lag = 0.0
        """How long a change takes to reach the Node. A real kubelet takes up to 10 s."""
        self.boots = 0
        self.boot_id = f"{name}-boot-0"
        self.switched_off = False
        self.published: int | None = None
        """The devices in its ResourceSlice, if it has one."""
        self._loop = loop
        self._report_at = math.inf
        self._timer: asyncio.TimerHandle | None = None

    @property
    def has_timer(self) -> bool:
        return self._timer is not None

    @contextmanager
    def acting(self) -> Iterator[None]:
        """Whatever reads a clock in sandbox.nodes reads this kubelet's. What changed is reported soon after."""
        with self._own_clock():
            yield
        self._sync_within(_REACTION_TIME)

    @contextmanager
    def _own_clock(self) -> Iterator[None]:
        def now(zone: tzinfo) -> datetime:
            return datetime.fromtimestamp(self._loop.now() + self.skew, zone)

        with (
            patch.object(kubelet, "time", SimpleNamespace(monotonic=self._loop.time)),
            patch.object(status, "datetime", SimpleNamespace(now=now)),
            patch.object(plugins, "datetime", SimpleNamespace(now=now)),
        ):
            yield

    def see(self, pod: Json) -> None:
        """A pod that asks for more than the usual time to end takes all of it."""
        uid, grace = pod["metadata"]["uid"], pod["spec"]["terminationGracePeriodSeconds"]
        if uid not in self.pods and grace > _USUAL_GRACE_PERIOD:
            slow = replace(self.timings, termination=grace)
            self.pods[uid] = PodRun(self._api, pod, self.hardware, self.devices, slow)
        if uid not in self.pods and is_dra_driver(pod):
            self.hardware.get_new_plugin()
        super().see(pod)
        self._sync_within(_REACTION_TIME)

    def forget(self, uid: str) -> None:
        self.pods = dict(self.pods)  # `sync` may be walking the old one: it hears at once of a pod that it deletes.
        super().forget(uid)

    def sync_now(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None
        if self.switched_off:
            return
        with self._own_clock():
            due = min(self.sync(), self._report_at)
        if self.ready == "True":
            self._publish_slice()
        self._sync_within(max(due - self._loop.time(), 0) + 0.001)

    def _sync_within(self, delay: float) -> None:
        if delay == math.inf or (self._timer and self._timer.when() <= self._loop.time() + delay):
            return
        if self._timer:
            self._timer.cancel()
        self._timer = self._loop.after(delay, self.sync_now)

    def _boot(self, now: float) -> None:
        super()._boot(now)
        self.boots += 1
        self.boot_id = f"{self.name}-boot-{self.boots}"

    def _report_node(self) -> None:
        now = self._loop.time()
        if (self.ready, self.boot_id, self._counts) == self._reported:
            self._report_at = math.inf
            return
        self._report_at = min(self._report_at, now + self.lag)
        if now >= self._report_at:
            self._report_at = math.inf
            super()._report_node()

    def _publish_slice(self) -> None:
        """A DRA driver publishes the devices while it runs. The kubelet removes the slice once it has gone."""
        running = any(is_dra_driver(run.pod) and is_ready(run.pod) for run in self.pods.values())
        faults = (Fault.NO_DRIVER, Fault.DRIVER_MISMATCH, Fault.NO_REGISTRATION)
        working = running and not any(map(self.hardware.count, faults))
        count = self.hardware.visible if working else None
        if count == self.published:
            return
        self.published = count
        if count is None:
            self._api.delete("ResourceSlice", self.name)
            return
        devices = [
            {"name": f"gpu-{n}", "attributes": {"type": {"string": "gpu"}, "uuid": {"string": f"GPU-{n}"}}}
            for n in range(count)
        ]
        pool = {"name": self.name, "generation": 1, "resourceSliceCount": 1}
        spec = {"driver": "gpu.nvidia.com", "nodeName": self.name, "pool": pool, "devices": devices}
        self._api.apply({"kind": "ResourceSlice", "metadata": {"name": self.name}, "spec": spec})
