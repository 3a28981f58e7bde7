"""All the facts about one cluster, whether they came from watches, from one read, or from files."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from accelpool.api.pool import Pool
from accelpool.facts.base import Table, WideTable
from accelpool.facts.census import Census
from accelpool.facts.failures import FailureIndex, RecentPods
from accelpool.facts.installation import Installation
from accelpool.facts.node import Node
from accelpool.facts.objects import (
    ClusterPolicy,
    DaemonSet,
    Event,
    Lease,
    NodeClaim,
    Owned,
    ResourceSlice,
    RuntimeClass,
    StepJob,
)
from accelpool.facts.pod import Pod
from accelpool.facts.repair import Repair
from accelpool.facts.telemetry import ExporterPod, Measurement


@dataclass(frozen=True, slots=True)
class NodeInspection:
    """A closer look at one node, taken only when it is short, under repair, or about to get our plugin."""

    pods: tuple[Pod, ...] | None
    """Those that no watch follows. None if they could not be read."""
    events: tuple[Event, ...] = ()
    logs: Mapping[tuple[str, str], str] = field(default_factory=dict)
    """The telling lines of the logs that were read, by the pod's UID and the container's name."""
    gaps: tuple[str, ...] = ()
    failed: bool = False
    """Whether one of the gaps is a request that failed, and so may close. A lack of rights will not."""
    boot_id: str | None = None
    running_elsewhere: frozenset[tuple[str, str]] = frozenset()
    """The namespaces and images of its failing workloads that run on other nodes, where that was asked."""
    worked: frozenset[tuple[str, str, float]] = frozenset()
    """Good runs of the workloads that it remembers to have failed: the workload, the node and the start."""
    misses_a_job_log: bool = False
    """Whether a failed job's log could not be read this time, and is worth another try."""


class PodTable(Table[Pod]):
    """Also counts, for each owner, its pods that have host access."""

    def __init__(self) -> None:
        super().__init__()
        self.with_host_access: Counter[str] = Counter()

    def put(self, fact: Pod) -> None:
        super().put(fact)
        if fact.host_access:
            self.with_host_access[fact.owner_uid] += 1

    def drop(self, key: str) -> None:
        if (pod := self.get(key)) and pod.host_access:
            self.with_host_access[pod.owner_uid] -= 1
            if not self.with_host_access[pod.owner_uid]:
                del self.with_host_access[pod.owner_uid]
        super().drop(key)


class WaitingPods(Table[Pod]):
    """Pods that the scheduler could not place, also indexed by the extended resources that they ask for."""

    def __init__(self) -> None:
        super().__init__()
        self.asking_for: dict[str, dict[str, Pod]] = {}

    def put(self, fact: Pod) -> None:
        super().put(fact)
        for resource in fact.requests:
            self.asking_for.setdefault(resource, {})[fact.key] = fact

    def drop(self, key: str) -> None:
        for resource in pod.requests if (pod := self.get(key)) else ():
            del self.asking_for[resource][key]
            if not self.asking_for[resource]:
                del self.asking_for[resource]
        super().drop(key)


@dataclass
class Cluster:
    pools: dict[str, Pool] = field(default_factory=dict)
    nodes: Table[Node] = field(default_factory=WideTable)
    daemonsets: Table[DaemonSet] = field(default_factory=Table)
    """Plugins, DRA drivers, what they depend on, validators, the NFD worker, and ours."""
    pods: PodTable = field(default_factory=PodTable)
    """The pods of the plugins, DRA drivers and validators; from files, every pod."""
    rejected_pods: Table[Pod] = field(default_factory=Table)
    """Accelerator pods that the kubelet turned away, or that have failed lately."""
    unstable_pods: Table[Pod] = field(default_factory=Table)
    """Those that an Event has drawn attention to: they lose their sandbox, cannot start, or keep crashing."""
    events: Table[Event] = field(default_factory=Table)
    slices: Table[ResourceSlice] = field(default_factory=Table)
    claims: Table[NodeClaim] = field(default_factory=Table)
    policies: Table[ClusterPolicy] = field(default_factory=Table)
    runtime_classes: Table[RuntimeClass] = field(default_factory=Table)
    config_maps: Table[Owned] = field(default_factory=Table)
    service_accounts: Table[Owned] = field(default_factory=Table)
    bindings: Table[Owned] = field(default_factory=Table)
    inspections: dict[str, NodeInspection] = field(default_factory=dict)
    """The latest inspection of each node that needs one."""
    gaps: dict[str, str] = field(default_factory=dict)
    """Kinds that could not be read, by their plural name, and why."""
    unreadable: dict[tuple[str, str], str] = field(default_factory=dict)
    """Objects that could not be parsed, by kind and key, and why."""
    from_files: bool = False
    saved: float = 0
    """From files, the newest heartbeat of a kubelet, which is within five minutes of when they were saved."""
    watched: bool = False
    """Whether the operator is looking, so that a shortfall with no stored clock has only just begun."""
    leases: Table[Lease] = field(default_factory=Table)
    """The operator's, where a command has looked for it."""
    saved_logs: dict[tuple[str, str], str] = field(default_factory=dict)
    """Logs that no inspection holds, such as those from files, by the pod's key and the container's name."""
    test_pods: Table[Pod] = field(default_factory=Table)
    test_obstacles: dict[str, tuple[str, float]] = field(default_factory=dict)
    """Why the operator could not start a node's self-test, and when. It is kept until it is stored on the Node."""
    repairs: Table[Repair] = field(default_factory=Table)
    """Those that are open."""
    installation: Installation = field(default_factory=Installation)
    namespace: str = ""
    """Only the operator knows how it was installed, and where."""
    step_jobs: Table[StepJob] = field(default_factory=Table)
    """The Jobs that reboot or recycle a machine."""
    probe_pods: Table[Pod] = field(default_factory=Table)
    probe_obstacles: dict[str, tuple[str, str]] = field(default_factory=dict)
    """By node, a run of the probe that the operator had to give up, and why. Kept until it is stored on the Node."""
    waiting_pods: WaitingPods = field(default_factory=WaitingPods)
    """For the operator, only those that ask for a network resource."""
    census: Census = field(default_factory=Census)
    """health/census.py fills it, before any node is judged."""
    exporter_pods: Table[ExporterPod] = field(default_factory=Table)
    measurements: dict[str, tuple[Measurement, ...]] = field(default_factory=dict)
    """By node, one for each exporter."""
    last_levels: dict[str, dict[str, Measurement]] = field(default_factory=dict)
    """By node and exporter, the levels from before a gap in its measurements. What falls meanwhile is still lost."""
    first_figures_due: float = 0
    """Measurements do not outlive the operator. By this time a new one has asked each exporter once."""
    hanging_exporters: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """By exporter, the nodes on which it hangs."""
    figure_censuses: defaultdict[str, Census] = field(
        default_factory=lambda: defaultdict(lambda: Census(most_is_enough=True))
    )
    """By exporter. A node whose exporter is silent is no peer for its figures."""

    failed_pods: RecentPods = field(default_factory=RecentPods)
    """Those of `rejected_pods` and of the last few minutes, deleted or not."""
    failures: FailureIndex = field(default_factory=FailureIndex)
    """health/census.py fills it."""

    def pods_on(self, node: str) -> list[Pod]:
        """Less our self-test's and our probe's, which are no workloads."""
        inspection = self.inspections.get(node)
        inspected = (inspection.pods or ()) if inspection else ()
        layers = (self.unstable_pods.of(node), inspected, self.rejected_pods.of(node), self.pods.of(node))
        return list({pod.uid: pod for layer in layers for pod in layer if not pod.is_our_check}.values())

    def knows_pods_on(self, node: str) -> bool:
        inspection = self.inspections.get(node)
        return inspection.pods is not None if inspection else self.from_files and "pods" not in self.gaps

    def events_about(self, uid: str, node: str = "") -> list[Event]:
        """Oldest first."""
        inspection = self.inspections.get(node)
        inspected = [event for event in inspection.events if event.subject_uid == uid] if inspection else []
        return sorted({e.key: e for e in (*inspected, *self.events.of(uid))}.values(), key=lambda e: (e.last, e.name))

    def events_of(self, subject: Pod | DaemonSet) -> list[Event]:
        """Oldest first. Those in other namespaces are left out, since anyone can write an Event with any UID in it."""
        events = self.events_about(subject.uid, subject.node if isinstance(subject, Pod) else "")
        return [event for event in events if event.namespace == subject.namespace]

    def log_of(self, pod: Pod, container: str) -> str | None:
        """None if it was not read. What was read before the node last booted no longer counts."""
        inspection, node = self.inspections.get(pod.node), self.nodes.get(pod.node)
        if not inspection:
            return self.saved_logs.get((pod.key, container))
        is_current = not node or inspection.boot_id in (None, node.boot_id)
        return inspection.logs.get((pod.uid, container)) if is_current else None

    def daemonset_of(self, pod: Pod | ExporterPod) -> DaemonSet | None:
        owner = self.daemonsets.get(f"{pod.namespace}/{pod.owner_name}")
        is_a_daemonsets = isinstance(pod, ExporterPod) or pod.owner_kind == "DaemonSet"
        return owner if owner and is_a_daemonsets and owner.uid == pod.owner_uid else None

    def measurement(self, node: str, exporter: str) -> Measurement | None:
        return next((each for each in self.measurements.get(node, ()) if each.exporter == exporter), None)

    def current_measurement(self, node: Node, exporter: str) -> Measurement | None:
        """None unless the exporter's last scrape worked, and was in the node's present boot."""
        found = self.measurement(node.name, exporter)
        return found if found and found.boot_id == node.boot_id and not found.error else None

    def put_measurement(self, node: str, exporter: str, measurement: Measurement | None) -> bool:
        """Returns whether it says anything new."""
        before = self.measurement(node, exporter)
        if measurement:
            measurement = measurement.following(before or self.last_levels.get(node, {}).pop(exporter, None))
        elif before and self.nodes.get(node):
            last = Measurement(exporter, before.boot_id, before.at, levels=before.levels, had=before.had)
            self.last_levels.setdefault(node, {})[exporter] = replace(
                last, counters=before.counters, image=before.image
            )
        others = (each for each in self.measurements.pop(node, ()) if each is not before)
        if kept := tuple(sorted((*others, *filter(None, [measurement])), key=lambda each: each.exporter)):
            self.measurements[node] = kept
        hanging = self.hanging_exporters[exporter]
        hanging.add(node) if measurement and measurement.hangs else hanging.discard(node)
        return measurement != before

    def has_operator(self, now: float) -> bool:
        """True where that cannot be told. Saved files may be of any age, so their Lease is judged as of then."""
        then = min(now, self.saved or now)
        return "leases" in self.gaps or any(lease.holder and lease.expires > then for lease in self.leases)

    def lacks_runtime_class(self, name: str) -> bool:
        return "runtimeclasses" not in self.gaps and not self.runtime_classes.get(name)

    def has_admitted_pod(self, daemonset: DaemonSet) -> bool:
        """Whether a pod of it has host access. Pod Security lets any tenant write such a template, but not run it."""
        return daemonset.uid in self.pods.with_host_access

    def own_daemonset(self, pool: str) -> DaemonSet | None:
        """Anyone can copy our labels, so one outside the operator's namespace needs a pod to show for itself."""

        def doubt(daemonset: DaemonSet) -> int:
            return 0 if daemonset.namespace == self.namespace else 1 if self.has_admitted_pod(daemonset) else 2

        best = min(self.daemonsets.of(pool), key=lambda each: (doubt(each), each.key), default=None)
        return None if best and self.namespace and doubt(best) == 2 else best

    def own_config_map(self, pool: str, name: str) -> Owned | None:
        return next((entry for entry in self.config_maps.of(pool) if entry.name == name), None)
