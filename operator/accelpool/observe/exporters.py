"""Recognising the exporters' DaemonSets and pods, and which of them speak for a member."""

from collections.abc import Iterator
from dataclasses import dataclass
from sys import intern

from accelpool.facts.base import Body, identity, part, text
from accelpool.facts.cluster import Cluster
from accelpool.facts.node import Node
from accelpool.facts.pod import has_host_access
from accelpool.facts.telemetry import ExporterPod, Measurement
from accelpool.placement.membership import candidates
from accelpool.vendors.exporters import EXPORTERS, OF_VENDOR, PORTS, exporter_in
from accelpool.vendors.metrics import Exporter, MetricRule, rules_of
from accelpool.vendors.networks import SRIOV, kind_by_name


def _exporters(spec: Body) -> Iterator[tuple[Exporter, Body]]:
    """Any tenant can name a container so, but admission keeps it from host access."""
    for container in part(spec, "containers"):
        exporter = exporter_in(text(container, "name"), text(container, "image"))
        if exporter and has_host_access(spec):
            yield exporter, container


def exporter_of(spec: Body) -> str:
    return next((exporter.name for exporter, _ in _exporters(spec)), "")


def _port(container: Body, exporter: Exporter) -> int:
    """0 if it declares none."""
    ports = part(container, "ports")
    best: Body = min(
        ports,
        key=lambda each: ("metrics" not in text(each, "name"), each.get("containerPort") != exporter.port),
        default={},
    )
    return int(best.get("containerPort") or 0)


def parse_exporter_pod(body: Body) -> ExporterPod | None:
    meta, spec, status = body["metadata"], body["spec"], part(body, "status")
    owner: Body = next((ref for ref in part(meta, "ownerReferences") if ref.get("controller")), {})
    found = next(_exporters(spec), None) if owner.get("kind") == "DaemonSet" else None
    if not found or meta.get("deletionTimestamp") or status.get("phase", "Running") != "Running":
        return None
    exporter, container = found
    states = (each for each in part(status, "containerStatuses") if each.get("name") == container.get("name"))
    state: Body = next(states, {})
    if state and "running" not in part(state, "state"):
        return None
    return ExporterPod(
        **identity(body),
        node=text(spec, "nodeName"),
        exporter=exporter.name,
        image=text(container, "image"),
        owner_name=text(owner, "name"),
        owner_uid=text(owner, "uid"),
        address=intern(str(status.get("podIP") or "")),
        port=_port(container, exporter),
    )


@dataclass(frozen=True, slots=True)
class Target:
    """One exporter on one member, and the rules of that member's pool."""

    node: Node
    exporter: Exporter
    rules: tuple[MetricRule, ...]

    def blank(self, now: float) -> Measurement:
        return Measurement(self.exporter.name, self.node.boot_id, now, began=now)

    def last(self, cluster: Cluster) -> Measurement | None:
        """The last measurement, if that is of the present boot."""
        found = cluster.measurement(self.node.name, self.exporter.name)
        return found if found and found.boot_id == self.node.boot_id else None


def target_on(name: str, exporter: Exporter, cluster: Cluster) -> Target | None:
    node = cluster.nodes.get(name)
    if not node or not (pools := candidates(node, cluster)):
        return None
    spec = pools[0].spec
    if exporter not in (PORTS, OF_VENDOR.get(spec.vendor)):
        return None
    # In a virtual machine the node's own ports are virtual functions, and none of those is unused.
    lends_functions = exporter is PORTS and any(kind_by_name(resource) is SRIOV for resource in node.capacity)
    # The load differs in every scrape, which must then be parsed anew. It matters only to the cure of a closed node.
    rules = rules_of(exporter, spec.health.metrics, may_be_unused=lends_functions, reads_load=node.unschedulable)
    return Target(node, exporter, rules)


def is_believed(pod: ExporterPod, cluster: Cluster) -> bool:
    """Whether its DaemonSet exists. Saved files may lack the DaemonSets altogether."""
    return cluster.daemonset_of(pod) is not None or (cluster.from_files and "daemonsets" in cluster.gaps)


def target_of(pod: ExporterPod, cluster: Cluster) -> Target | None:
    """Of two pods of one exporter on a node, only the first is read."""
    rivals = (each for each in cluster.exporter_pods.of(pod.node) if each.exporter == pod.exporter)
    believed = [each for each in rivals if is_believed(each, cluster)]
    first = min(believed, key=lambda each: (not each.port, each.key), default=None)
    return target_on(pod.node, EXPORTERS[pod.exporter], cluster) if first and first.key == pod.key else None
