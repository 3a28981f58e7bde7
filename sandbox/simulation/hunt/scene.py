"""The cluster that one history is played on."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from sandbox.controlplane.api import Json
from sandbox.nodes import exporters
from sandbox.nodes.plugins import EFA
from sandbox.nodes.registration import BOTTLEROCKET_NVIDIA
from sandbox.providers import machine_apis
from sandbox.simulation import workloads
from sandbox.simulation.apiserver.registry import Admission, Write
from sandbox.simulation.apiserver.store import Change
from sandbox.simulation.clock import HOUR
from sandbox.simulation.machine import Home, Machine
from sandbox.simulation.platforms import STEP_LABELS
from sandbox.simulation.pool import SHORT, Clocks, Pool
from sandbox.simulation.request import Request
from sandbox.simulation.world import World

Supplier = Literal["accelpool", "a DaemonSet", "Bottlerocket", "a host service", "a DRA driver"]
IMAGE = "registry.example/k8s-device-plugin"
UNLISTED = "unlisted"
"""An instance type with eight GPUs that the operator's catalog lacks."""
INTERFACES = 32
TENANTS = ("default", "research")
"""The namespaces of those who run jobs, and have no privileges."""
_CLUSTER_API = {"namespace": machine_apis.NAMESPACES[machine_apis.CLUSTER_API], "clusterName": machine_apis.CLUSTER}
PROVIDERS: dict[Home, Json] = {
    "group": {},
    "karpenter": {},
    "rack": {"reboot": {"cronJob": "reboot"}, "recycle": {"cronJob": "reimage"}},
    "cluster api": {"reboot": {"provider": "Pod"}, "recycle": {"provider": "ClusterAPI", "clusterAPI": _CLUSTER_API}},
    "openshift": {"reboot": {"provider": "Pod"}, "recycle": {"provider": "OpenShift"}},
    "gke": {
        step.lower(): {"provider": "NodeLabel", "label": {"key": key, "value": "true"}}
        for key, step in STEP_LABELS.items()
    },
}
"""What a pool must say to have its machines rebooted and recycled there."""
_PLACES = {"group": "an Auto Scaling group", "karpenter": "a NodePool", "rack": "a rack", "gke": "GKE"}


@dataclass(frozen=True)
class Setup:
    machines: int
    home: Home
    supplier: Supplier
    spec: Json
    """Of the first pool, which selects every machine."""
    instance_type: str = "p5.48xlarge"
    clocks: Clocks = SHORT
    has_efa_plugin: bool = False
    """Without it, each Node simply lists its interfaces."""
    has_exporters: bool = False

    def __str__(self) -> str:
        where = _PLACES.get(self.home, f"a MachineSet of {self.home}")
        machines = f"{self.machines} machine{'s' * (self.machines != 1)}"
        machines += " of an unlisted type" * (self.instance_type == UNLISTED)
        machines += " with EFA" * self.has_efa_plugin
        machines += " and exporters" * self.has_exporters
        pool = "Pool gpu" + ", with the shipped clocks" * (self.clocks != SHORT)
        return f"{machines} in {where}, with the plugin from {self.supplier}. {pool}: {json.dumps(self.spec)}"


class Scene:
    def __init__(self, world: World, setup: Setup) -> None:
        self.world, self.setup, self.clocks = world, setup, setup.clocks
        self.pools: dict[str, Pool] = {}
        self.requests: list[Request] = []
        self.records: dict[str, Json] = {}
        """Each AcceleratorRepair that there has been, as it last was, by its name."""
        world.server.store.watchers["AcceleratorRepair"].append(self._note_record)
        self.troubles: dict[str, Callable[[], object]] = {}
        """What goes on until it is ended, by a move or when things calm down, with the way to end it."""
        self.story: list[tuple[float, str]] = []
        """The moves so far, each with its time."""
        self.listeners: list[Callable[[], object]] = []
        """Each is called after a line is added to the story."""
        self.planned_until = 0.0
        """When the last thing happens that a move has planned."""
        self.refused: list[Write] = []
        """The operator's writes that admission has refused outright, dry runs included."""
        self.ledger_lost_at = 0.0
        self.exporters_were_disturbed = False
        if setup.supplier == "a DaemonSet":
            world.api.create(workloads.device_plugin("plugin"))
        elif setup.supplier == "a DRA driver":
            world.api.create(workloads.dra_driver("dra"))
        if setup.has_efa_plugin:
            world.api.create(workloads.efa_plugin())
        for name in exporters.PORTS if setup.has_exporters else ():
            world.api.create(exporters.daemonset(name))
        self.add_pool("gpu", priority=5, nodeSelector={"matchLabels": {"team": "a"}}, **setup.spec)
        for _ in range(setup.machines):
            self.add_machine()

    def _note_record(self, change: Change) -> None:
        if change.body["status"]:
            self.records[change.body["metadata"]["name"]] = change.body

    @property
    def pool(self) -> Pool | None:
        """The oldest."""
        return next(iter(self.pools.values()), None)

    def add_pool(self, name: str, **spec: Any) -> None:
        """Its first settings work. Nothing could tell a bad first image from bad hardware."""
        remediation = spec.get("remediation", {}) | PROVIDERS[self.setup.home]
        plugin = spec.get("plugin", {}) | {"image": f"{IMAGE}:v1"}
        self.pools[name] = self.world.add_pool(
            name, self.clocks, **spec | {"remediation": remediation, "plugin": plugin}
        )

    def add_machine(self, **fields: Any) -> Machine:
        if self.setup.supplier == "Bottlerocket":
            fields["os_image"] = BOTTLEROCKET_NVIDIA
        fields["host_plugin"] = self.setup.supplier == "a host service"
        labels = {"team": "a"} | ({"nvidia.com/gpu.present": "true"} if self.setup.instance_type == UNLISTED else {})
        network = {"interfaces": INTERFACES} if self.setup.has_efa_plugin else {"resources": {EFA: str(INTERFACES)}}
        fields = {"instance_type": self.setup.instance_type, "labels": labels, **network, **fields}
        return self.world.add(home=self.setup.home, **fields)

    def admit_with(self, what: str, admission: Admission) -> str:
        """Installs it as a trouble. Returns `what` for the story, or nothing if it is installed already."""
        if what in self.troubles:
            return ""
        self.world.server.admission.append(admission)
        self.troubles[what] = lambda: self.world.server.admission.remove(admission)
        return what

    def tell(self, line: str) -> None:
        """Adds a line to the story, unless it is empty."""
        if line:
            self.story.append((self.world.now, line))
            for listener in self.listeners:
                listener()

    def later(self, seconds: float, happens: Callable[[], str]) -> None:
        """Plans the next part of a move, which returns its line of the story. Other moves go on meanwhile."""
        self.planned_until = max(self.planned_until, self.world.now + seconds)
        self.world.loop.after(seconds, lambda: self.tell(happens()))

    def idle(self, seconds: float) -> None:
        """Hours or days pass with the operator down. Once all that had begun has ended, the clock jumps."""
        settling = max(self.clocks.deadline + 3 * self.clocks.grace, self.planned_until - self.world.now)
        self.world.skip(settling)
        self.world.loop.block(seconds - settling)
        self.world.skip(1)
        self.tell(f"{seconds / HOUR:.0f} hours have passed, with the operator down")

    def every(self, seconds: float, happens: Callable[[], object], lasts: Callable[[], object]) -> None:
        if lasts():
            happens()
            self.world.loop.after(seconds, lambda: self.every(seconds, happens, lasts))
