"""What the referee knows about each machine, which is more than its Node says."""

import math
from collections import Counter
from dataclasses import dataclass, field

from sandbox.controlplane.api import Json, condition
from sandbox.nodes.hardware import MEASURED_FAULTS, PORT_FAULTS, Cure, Fault
from sandbox.nodes.plugins import EFA
from sandbox.simulation.apiserver.pods import controller_of, is_deleted, is_finished
from sandbox.simulation.apiserver.selectors import labels_of
from sandbox.simulation.controllers.scheduler import devices_of
from sandbox.simulation.hunt.moves.drivers import is_being_upgraded
from sandbox.simulation.hunt.moves.fleet import SPOT_NOTICE
from sandbox.simulation.hunt.scene import TENANTS
from sandbox.simulation.machine import Machine
from sandbox.simulation.replica import NAMESPACE

POOL_LABEL = "accelpool.io/pool"
DO_NOT_REPAIR = "accelpool.io/do-not-repair"
IGNORE = "accelpool.io/ignore"
ANOTHER_REPAIRER = "dgxc.nvidia.com/nvsentinel-state"
BUSY_MARKS = ("accelpool.io/busy", "karpenter.sh/do-not-disrupt")
UNSAFE = "accelpool.io/unsafe"
HEARSAY = 15
"""For so many seconds after a change, the Node may still show what was so before."""
NEVER = -math.inf
_TIME_TO_READ = 10
_HIDES = {
    Fault.SILENT_GPU: set(MEASURED_FAULTS) - {Fault.SILENT_GPU, *PORT_FAULTS},
    Fault.PORT_GONE: {Fault.PORT_DOWN, Fault.PORT_SLOW},
    Fault.PORT_DOWN: {Fault.PORT_SLOW},
}
"""A machine's faults all strike one GPU or one port. A silent GPU or a dead port shows no other fault."""


def is_for_gpus(pool: Json) -> bool:
    return bool(pool["spec"]["vendor"] != "Other")


def rank(pool: Json) -> tuple[int, bool]:
    """Of the pools that select a machine, the highest has it."""
    return pool["spec"]["priority"], is_for_gpus(pool)


def is_job(pod: Json) -> bool:
    asks_at_first = any(each["resources"].get("limits") for each in pod["spec"].get("initContainers", ()))
    return bool(devices_of(pod) or pod["spec"].get("resourceClaims") or asks_at_first)


def is_protected(pod: Json) -> bool:
    """Whether no drain may remove it. A DaemonSet's pod that uses no accelerator goes down with its machine."""
    owner = controller_of(pod).get("kind")
    marked = "karpenter.sh/do-not-disrupt" in pod["metadata"].get("annotations", {})
    return is_job(pod) if owner == "DaemonSet" else marked or not owner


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


@dataclass
class Damage:
    """The machine has said, by its plugin or by a detector, that it needs a reset. That stands until it boots."""

    by_plugin: bool = False
    in_view_since: float = math.inf
    """Since when the report has stood, with an operator there that could read it and write it down."""
    must_be_known: bool = False
    """Whether it has been in view for long enough, or the operator has shown sooner that it knows."""


@dataclass
class Truth:
    machine: Machine
    booted: float
    boots: int = 0
    faulty_at: float = NEVER
    """When it last had a fault, or had yet to work again after one."""
    broke_at: float = NEVER
    """When it last got a fault, or failed a self-test."""
    got_fault_at: float = NEVER
    """When it last got a fault."""
    began: dict[Fault, float] = field(default_factory=dict)
    """When it last went from not having each fault to having it."""
    last_got: dict[Fault, float] = field(default_factory=dict)
    """When it last got each fault, whether or not it had that already."""
    short_at: float = NEVER
    """When it last offered less than it has, through no doing of the operator's."""
    worked_at: float = NEVER
    """When it last worked, and had no fault."""
    offered_at: float = NEVER
    """When it last offered every device, sound or not."""
    offered_any_at: float = NEVER
    """When it last offered a device."""
    lacked_network_at: float = NEVER
    had_network_at: float = NEVER
    """When it last offered fewer interfaces than it was launched with, and when it last offered them all."""
    offered_an_interface_at: float = NEVER
    outage: Outage | None = None
    outages_survived: int = 0
    offered_when_tried: int = 0
    """What it offered when its plugin was taken while it had a fault, if nothing showed it to be short."""
    damage: Damage | None = None
    cordoned_at: float = NEVER
    """When it was last seen to be cordoned."""
    uncordoned_at: float = NEVER
    """When a person, or a person's tool, last uncordoned it."""
    overruled_at: float = NEVER
    """The same, if the cordon was the operator's."""
    guard: tuple[str, float] = ("", NEVER)
    """The last guard that the operator has named for it, and when."""
    faults: set[tuple[Fault, Cure]] = field(default_factory=set)
    """All that it has ever had."""
    plugins_room: set[str] = field(default_factory=set)
    """What the last pod of our plugin on it asked for."""
    failed_tests: dict[str, float] = field(default_factory=dict)
    """The self-test pods that have said that it is broken, rightly or not, and when."""
    met_a_broken_test: bool = False
    """Whether one of those ran an image that had been replaced under its tag."""
    passed_at: float = NEVER
    """When it last passed a self-test."""
    failed_probes: dict[str, float] = field(default_factory=dict)
    passed_probe_at: float = NEVER
    killed_jobs: dict[tuple[str, str], float] = field(default_factory=dict)
    """By namespace and image, when its bad memory last killed a job."""
    killed_outside_pools: set[tuple[str, str]] = field(default_factory=set)
    accepted_at: float = NEVER
    offered_when_accepted: int = 0
    unaccepted: set[Fault] = field(default_factory=set)
    """The faults that it has got since then."""
    is_on_hold: bool = False
    came_back_with: set[Fault] = field(default_factory=set)
    """The faults that its last boot has brought, and that it has had ever since."""
    _accepted_report: str | None = None
    """A later fault that nothing shows does not make this report news again."""
    _present: list[tuple[Fault, Cure]] = field(default_factory=list)
    _lasting: list[str] = field(default_factory=list)
    """The times above whose state held at the last update, and so has held until this one."""

    def update(self, now: float, *, is_in_view: bool, heeds_detectors: bool) -> None:
        machine, works = self.machine, self.machine.works
        new = {fault for fault, _ in Counter(machine.hardware.faults) - Counter(self._present)}
        # Each measured fault has its one device, so a machine that gets it again is as it was.
        new -= {fault for fault, _ in self._present if fault in MEASURED_FAULTS}
        if machine.kubelet.boots != self.boots:
            self.boots, self.booted, self.damage, self.came_back_with = machine.kubelet.boots, now, None, new
        self.came_back_with = {fault for fault in self.came_back_with if machine.hardware.count(fault)}
        if new and len(machine.hardware.faults) > len(self._present):
            self.broke_at = self.got_fault_at = now
            self.unaccepted |= new
            self.began |= dict.fromkeys(new - {fault for fault, _ in self._present}, now)
            self.last_got |= dict.fromkeys(new, now)
        self._present = list(machine.hardware.faults)
        self.faults.update(self._present)
        self._note_damage(now, is_in_view=is_in_view, heeds_detectors=heeds_detectors)
        faulty = machine.broken or self.damage or self._looks_broken or ("faulty_at" in self._lasting and not works)
        states = {
            "faulty_at": faulty,
            "worked_at": works and not faulty,
            "offered_at": works,
            "offered_any_at": machine.kubelet.devices.units or machine.kubelet.published,
            "lacked_network_at": not machine.has_its_network,
            "had_network_at": machine.has_its_network and machine.hardware.interfaces,
            "offered_an_interface_at": machine.kubelet.network.offered(EFA),
            "short_at": not works and not self.outage,
            "cordoned_at": machine.cordoned_by,
        }
        held, self._lasting = self._lasting, [time for time, holds in states.items() if holds]
        for time in (*held, *self._lasting):
            setattr(self, time, now)

    @property
    def _agents_report(self) -> str | None:
        """When the EKS agent began to say Xid 48, if it says so now."""
        said = condition(self.machine.node, "AcceleratedHardwareReady")
        return said["lastTransitionTime"] if said.get("reason") == "NvidiaXID48Error" else None

    def _note_damage(self, now: float, *, is_in_view: bool, heeds_detectors: bool) -> None:
        machine = self.machine
        by_agent = self._agents_report is not None and self._agents_report != self._accepted_report
        by_agent = by_agent and (Fault.BAD_MEMORY, "reboot") in self._present
        by_plugin = machine.kubelet.xid_code == 48 and machine.hardware.count(Fault.XID) > 0
        by_plugin = by_plugin and bool(machine.plugin_pods and machine.kubelet.devices.units)
        if not (by_agent or by_plugin) or self.is_accepted:
            if self.damage:
                self.damage.in_view_since = math.inf
            return
        damage = self.damage = self.damage or Damage()
        damage.by_plugin |= by_plugin
        is_in_view = is_in_view and machine.up and not (self.is_marked(IGNORE) or self.in_other_hands)
        is_in_view = is_in_view and (by_plugin or heeds_detectors)
        damage.in_view_since = min(damage.in_view_since, now) if is_in_view else math.inf
        says_so = machine.reason == ("DevicesUnhealthy" if by_plugin else "DeviceFaultReported")
        damage.must_be_known |= says_so or now >= damage.in_view_since + _TIME_TO_READ

    @property
    def _looks_broken(self) -> bool:
        """Someone else's plugin runs and offers nothing, which nothing could tell from a fault of the machine's."""
        plugins = self.machine.plugin_pods
        foreign = plugins and all(pod["metadata"]["namespace"] != NAMESPACE for pod in plugins)
        silent = foreign and plugins[0]["spec"]["containers"][0]["image"].endswith(":silent")
        return not self.outage and bool(silent or self.machine.kubelet.devices.has_dropped_plugin)

    def accept(self, now: float) -> None:
        """Its damage is a person's choice from now on."""
        self.accepted_at, self.damage, self.unaccepted = now, None, set()
        self.offered_when_accepted, self._accepted_report = self.offers, self._agents_report

    # Its health.

    @property
    def offers(self) -> int:
        """How many devices its kubelet offers, through a plugin or through DRA."""
        kubelet, hardware = self.machine.kubelet, self.machine.hardware
        return hardware.visible - hardware.count(Fault.XID) if kubelet.devices.units else kubelet.published or 0

    @property
    def is_accepted(self) -> bool:
        """Whether a person has accepted it since it last got a fault, or since it last offered any device at all."""
        return self.accepted_at > min(self.got_fault_at, self.offered_any_at)

    def has_failed_probes_since(self, time: float) -> bool:
        """One failure may be the kubelet's, as it restarts. A later pass shows that devices are handed out again."""
        return self.machine.broken and self._failed_two_probes_since(max(time, self.passed_probe_at))

    @property
    def stands_failed_by_probes(self) -> bool:
        return self._failed_two_probes_since(self.passed_probe_at)

    def _failed_two_probes_since(self, time: float) -> bool:
        return sum(at > time for at in self.failed_probes.values()) >= 2

    @property
    def victims(self) -> set[tuple[str, str]]:
        """The workloads that its present fault has killed."""
        is_bad = self.machine.hardware.count(Fault.BAD_MEMORY)
        return {each for each, at in self.killed_jobs.items() if is_bad and at > max(self.booted, self.accepted_at)}

    def has_had(self, *faults: Fault) -> bool:
        return any(fault in faults for fault, _ in self.faults)

    @property
    def failed_twice(self) -> bool:
        return len(self.failed_tests) >= 2

    @property
    def stands_failed(self) -> bool:
        """Whether it has failed two self-tests since it last passed one."""
        return sum(at > self.passed_at for at in self.failed_tests.values()) >= 2

    @property
    def test_has_shown_its_fault(self) -> bool:
        """Failures from before its memory went bad were the test's own."""
        failures = sum(at > max(self.passed_at, self.got_fault_at) for at in self.failed_tests.values())
        return failures >= 2 and self.machine.hardware.count(Fault.BAD_MEMORY) > 0 and not self.met_a_broken_test

    @property
    def has_hardware_fault(self) -> bool:
        """By its state, or by what it has said of itself."""
        has_one = any(map(self.machine.hardware.count, (Fault.LOST_DEVICE, Fault.BAD_MEMORY, *MEASURED_FAULTS)))
        return bool(has_one or self.damage or self.stands_failed)

    def was_uncordoned_with(self, fault: Fault) -> bool:
        """Whether a person has lifted our cordon while it had this fault, which it has had ever since."""
        return self.overruled_at > self.began.get(fault, NEVER)

    @property
    def measured_faults(self) -> set[Fault]:
        """Those that its figures show."""
        faults = {fault for fault in MEASURED_FAULTS if self.machine.hardware.count(fault)}
        return faults.difference(*(_HIDES.get(fault, ()) for fault in faults))

    @property
    def has_come_back(self) -> bool:
        """With a plugin that the operator has replaced."""
        return bool(self.outages_survived) or 0 < self.offered_when_tried <= self.offers

    def has_worked_since(self, time: float) -> bool:
        return self.worked_at > time or self.machine.works

    def was_faulty(self, now: float) -> bool:
        return self.machine.broken or now < self.faulty_at + HEARSAY

    # Who has a claim on it.

    def is_marked(self, *keys: str) -> bool:
        """By anyone but the operator, which lists the annotations that it has set itself."""
        labels, annotations = self.machine.labels, self.machine.annotations
        theirs = annotations.keys() - annotations.get("accelpool.io/shield", "").split()
        return any(key in labels or key in theirs for key in keys)

    @property
    def in_other_hands(self) -> bool:
        """Whether another repairer, the GPU Operator or the cloud is at work on it."""
        has_notice = any(taint["key"] == SPOT_NOTICE for taint in self.machine.node["spec"].get("taints", ()))
        return self.is_marked(ANOTHER_REPAIRER) or is_being_upgraded(self.machine) or has_notice

    @property
    def pool_name(self) -> str:
        return str(labels_of(self.machine.node).get(POOL_LABEL, ""))

    @property
    def pods(self) -> list[Json]:
        """The tenants', until they have ended. Those that are being deleted count."""
        return [pod for pod in self.machine.pods if pod["metadata"]["namespace"] in TENANTS and not is_finished(pod)]

    @property
    def jobs(self) -> set[str]:
        return {pod["metadata"]["name"] for pod in self.pods if is_job(pod)}

    @property
    def is_busy(self) -> bool:
        return bool(self.jobs or self.is_marked(*BUSY_MARKS))

    @property
    def is_emptying(self) -> bool:
        return any(map(is_deleted, self.pods))

    @property
    def became_busy(self) -> bool:
        """Whether work has come to it since the operator took its plugin."""
        return self.outage is not None and self.is_busy and not self.outage.was_busy
