"""What a detector is given about one node, and what it may find."""

from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Self

from accelpool.api.pool import Pool
from accelpool.api.reasons import Reason, Step
from accelpool.facts.cluster import Cluster
from accelpool.facts.node import Node
from accelpool.facts.observed import NOTHING, Memory
from accelpool.facts.pod import Pod
from accelpool.facts.record import is_overridden
from accelpool.health.containers import runs_steadily
from accelpool.placement.membership import expectation
from accelpool.placement.supply import Supply
from accelpool.vendors import vendor_of
from accelpool.vendors.base import Vendor
from accelpool.vendors.counting import Count
from accelpool.vendors.networks import Network


class Basis(Enum):
    """Why a node is expected to have a network resource."""

    STATED = auto()
    """The pool says so, or the NodeClaim that launched the machine."""
    LEARNED = auto()
    """Its peers have it, or it had it before."""
    ASKED_FOR = auto()
    """Pods wait for it, and no node offers it."""
    POSSIBLE = auto()
    """Only the catalog says that a machine of its type can have it."""


@dataclass(frozen=True, slots=True)
class Shortfall:
    """A network resource of which a node has less than it should, or may."""

    network: Network
    supply: Supply
    count: Count
    basis: Basis
    plugin_offers_any: bool
    """Whether its plugin still hands out devices, of this resource or of another."""


@dataclass(frozen=True, slots=True)
class NodeContext:
    node: Node
    pool: Pool
    supply: Supply
    count: Count
    cluster: Cluster
    now: float
    memory: Memory = NOTHING
    shortfalls: tuple[Shortfall, ...] = ()
    network: Network | None = None
    """Set where `supply` and `count` are those of a network resource, and not the accelerators'."""

    def about(self, shortfall: Shortfall | None) -> Self:
        """The same node, as a detector must see it to diagnose the plugin of that network resource."""
        if not shortfall:
            return self
        return replace(self, network=shortfall.network, supply=shortfall.supply, count=shortfall.count)

    @property
    def vendor(self) -> Vendor:
        return self.network or vendor_of(self.pool)

    @property
    def grace(self) -> float:
        return self.pool.spec.health.grace

    @property
    def accepted_reasons(self) -> tuple[Reason, ...]:
        return self.memory.acceptance.reasons if self.memory.acceptance else ()

    @property
    def awaits_devices(self) -> bool:
        """Whether it is short, unless it serves jobs on fewer devices because someone has accepted or uncordoned it."""
        if not (self.count.short and self.count.allocatable):
            return self.count.short
        return not self.accepted_reasons and not is_overridden(self.node)

    @property
    def plugin_uid(self) -> str:
        return self.supply.serving[0].pod.uid if self.supply.serving else ""

    @property
    def has_no_known_count(self) -> bool:
        has = expectation(self.node, self.pool)
        return not (has.devices and has.trusted)

    @property
    def no_job_runs(self) -> bool:
        """False also while that is not known. A job that runs shows that the node's devices can be used."""
        pods = self.cluster.pods_on(self.node.name)
        jobs = (pod for pod in pods if any(map(self.vendor.owns, pod.requests)) or (pod.has_claim and self.supply.dra))
        return self.cluster.knows_pods_on(self.node.name) and not any(runs_steadily(pod, self.now) for pod in jobs)


class Source(Enum):
    """Who says so."""

    MACHINE = auto()
    """The kubelet's counts, a detector's condition, our own pods, or a pod that already has power over the node."""
    WORKLOADS = auto()
    """Any other pod's status, log or Events. A tenant can write those, so they justify only suspicion."""
    TWO_NAMESPACES = auto()
    """Workloads of two namespaces that fail here and run on other nodes. They justify a cordon, and no more."""


@dataclass(frozen=True, slots=True)
class Finding:
    reason: Reason
    evidence: str
    fix: str = ""
    """The same words for every node with this cause, so that they can be grouped under it."""
    curable: bool = True
    """False where the evidence shows that none of the reason's remedies would help."""
    suspected: Reason | None = None
    """What Starting stands in for."""
    since: float | None = None
    until: float | None = None
    """Where the evidence is a series of incidents, such as rejected pods: the times of the first and the last."""
    cures: tuple[Step, ...] | None = None
    """In place of the reason's remedies, where the evidence says more."""
    warning: bool = False
    """It is worth a look and proves nothing, so it is never the verdict."""
    due: float = 0
    meanwhile: str = ""
    """Before `due` the node is only Starting, for this reason."""
    restart_first: str = ""
    """Advice that comes before `fix`, for as long as a restart of the plugin has not been tried."""
    source: Source = Source.MACHINE
    pods: tuple[Pod, ...] = ()
    """The failing pods that it rests on, where a probe could settle whose fault that is."""
    fatal: bool = False
    """Whether it is the machine's own word of damage, such as Xid 79, which needs no grace to be believed."""
    is_new_report: bool = False
    """Whether it rests on the word of a plugin, a detector or an exporter that no acceptance covers."""
    comes_in_bursts: bool = False
    """Whether it is this machine's alone, and will go by itself with nothing mended, as a flapping link does."""
    predates_boot: bool = False
    """Whether a later reboot may have cured it. It keeps an existing cordon in place, but causes no new one."""
    recycle_given_a_peer: bool = False
    """Recycle joins `cures` given a healthy peer, as it does for a reason that is witnessed."""
    stalled: bool = False
    """For a Waiting reason: the wait has lasted too long to end by itself."""
    shortfall: Shortfall | None = None
    """The network resource that it is about, if any."""
    shared: bool = False
    """Whether it is a fault of set-up that all like nodes have. Closing one of them would gain nothing."""

    @property
    def remedies(self) -> tuple[Step, ...]:
        """The steps that can cure it, whatever the node's peers show."""
        if not self.curable or self.suspected:
            return ()
        return self.reason.remedies if self.cures is None else self.cures

    @property
    def rank(self) -> int:
        """Its place in a report."""
        return _RANKS[self.reason]


_RANKS = {reason: rank for rank, reason in enumerate(Reason)}
