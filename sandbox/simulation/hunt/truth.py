"""What the referee knows about each machine, which is more than its Node says."""

import math
from dataclasses import dataclass, field

from sandbox.controlplane.api import Json
from sandbox.nodes.hardware import Fault
from sandbox.simulation.apiserver.pods import controller_of, is_deleted, is_finished
from sandbox.simulation.clock import MINUTE, moment
from sandbox.simulation.controllers.scheduler import devices_of
from sandbox.simulation.machine import Machine
from sandbox.simulation.replica import NAMESPACE

POOL_LABEL = "accelpool.io/pool"
HEARSAY = 15
"""For so many seconds after a change, the Node may still show what was so before."""
_REJECTIONS_COUNT_FOR = 16 * MINUTE


def is_for_gpus(pool: Json) -> bool:
    return bool(pool["spec"]["vendor"] != "Other")


def rank(pool: Json) -> tuple[int, bool]:
    """Of the pools that select a machine, the highest has it."""
    return pool["spec"]["priority"], is_for_gpus(pool)


def is_job(pod: Json) -> bool:
    return bool(devices_of(pod) or pod["spec"].get("resourceClaims"))


def is_protected(pod: Json) -> bool:
    marked = "karpenter.sh/do-not-disrupt" in pod["metadata"].get("annotations", {})
    return marked or controller_of(pod).get("kind") in (None, "DaemonSet")


@dataclass
class Outage:
    """The operator has taken the plugin from a machine that worked."""

    taken_at: float
    """When it last took one."""
    units: int
    """How many times each GPU was advertised."""
    jobs: set[str]
    pool: str
    in_batch: bool
    """False for a restart that was asked for, and for a machine that has failed its self-test: no batch holds those."""
    was_busy: bool
    troubles: set[str]
    """Those that had begun before it."""
    excused: bool = False
    """Whether something has happened since that the operator could not foresee, and that may keep the plugin away."""


@dataclass
class Truth:
    machine: Machine
    booted: float
    boots: int = 0
    faulty_at: float = -math.inf
    """When it last had a fault, or had yet to work again after one."""
    short_at: float = -math.inf
    """When it last offered less than it has, through no doing of the operator's."""
    worked_at: float = -math.inf
    outage: Outage | None = None
    cordoned_at: float = -math.inf
    """When it was last seen to be cordoned."""
    guard_named_at: float = -math.inf
    """When its condition last said what holds its repair back."""
    faults: set[Fault] = field(default_factory=set)
    """All that it has ever had."""
    plugins_room: set[str] = field(default_factory=set)
    """What the last pod of our plugin on it asked for."""
    failed_tests: set[str] = field(default_factory=set)
    """The self-test pods that have said that it is broken, rightly or not."""
    met_a_broken_test: bool = False
    """Whether one of those ran an image that had been replaced under its tag."""
    passed_at: float = -math.inf
    """When it last passed a self-test."""

    @property
    def is_busy(self) -> bool:
        return bool(self.jobs or self.is_marked("accelpool.io/busy", "karpenter.sh/do-not-disrupt"))

    @property
    def became_busy(self) -> bool:
        """Whether work has come to it since the operator took its plugin."""
        return self.outage is not None and self.is_busy and not self.outage.was_busy

    def update(self, now: float) -> None:
        machine = self.machine
        if machine.kubelet.boots != self.boots:
            self.boots, self.booted = machine.kubelet.boots, now
        if "is held back (" in machine.message:
            self.guard_named_at = now
        self.faults.update(fault for fault, _ in machine.hardware.faults)
        if machine.broken or self._looks_broken or (self.faulty_at > self.worked_at and not machine.works):
            self.faulty_at = now
        elif machine.works:
            self.worked_at = now
        if not machine.works and not self.outage:
            self.short_at = now
        if machine.cordoned_by:
            self.cordoned_at = now

    @property
    def _looks_broken(self) -> bool:
        """Someone else's plugin runs and offers nothing, which nothing could tell from a fault of the machine's."""
        plugins = self.machine.plugin_pods
        foreign = plugins and all(pod["metadata"]["namespace"] != NAMESPACE for pod in plugins)
        silent = foreign and plugins[0]["spec"]["containers"][0]["image"].endswith(":silent")
        return not self.outage and bool(silent or self.machine.kubelet.devices.has_dropped_plugin)

    @property
    def pods(self) -> list[Json]:
        """Other people's, while they run."""
        pods = (pod for pod in self.machine.pods if pod["metadata"]["namespace"] == "default")
        return [pod for pod in pods if not is_finished(pod) and not is_deleted(pod)]

    @property
    def jobs(self) -> set[str]:
        return {pod["metadata"]["name"] for pod in self.pods if is_job(pod)}

    @property
    def failed_twice(self) -> bool:
        return len(self.failed_tests) >= 2

    def is_marked(self, *keys: str) -> bool:
        return any(key in self.machine.labels or key in self.machine.annotations for key in keys)

    def rejections(self, now: float) -> list[float]:
        """When it lately turned pods away. After a fault has gone, they are still evidence of it."""
        rejected = (pod for pod in self.machine.pods if pod["status"].get("reason") == "UnexpectedAdmissionError")
        times = (moment(pod["metadata"]["creationTimestamp"]) for pod in rejected)
        return sorted(time for time in times if time > now - _REJECTIONS_COUNT_FOR)

    def has_worked_since(self, time: float) -> bool:
        return self.worked_at > time or self.machine.works

    def was_faulty(self, now: float) -> bool:
        return self.machine.broken or now < self.faulty_at + HEARSAY
