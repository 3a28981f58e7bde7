"""A Pod: a plugin, or a workload that a drain must respect."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

from accelpool.api import names
from accelpool.api.reasons import Step
from accelpool.api.text import fingerprint
from accelpool.api.values import parse_duration, parse_quantity
from accelpool.facts.base import EMPTY, Body, Fact, identity, moment, part, text
from accelpool.facts.footprint import Footprint, footprint
from accelpool.facts.node import DO_NOT_DISRUPT
from accelpool.facts.owners import Owners, owners_of
from accelpool.facts.scheduling import Scheduling, affinity_terms, parse_scheduling

SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
NO_OWNERS = Owners()
_DISRUPTED = "DisruptionTarget", "True"
_STEP_JOBS = (names.step_job_prefix(Step.REBOOT), names.step_job_prefix(Step.RECYCLE))


@dataclass(frozen=True, slots=True)
class Container:
    name: str
    image: str
    command: str
    env: frozenset[str]
    plugin_socket: bool
    """Whether it can reach the directory where device plugins register."""
    only_devices: str = ""
    """The setting that shows it only some of the node's devices, such as NVIDIA_VISIBLE_DEVICES=0,1."""
    dra_socket: bool = False
    """Whether it can reach the directories where DRA drivers register."""


@dataclass(frozen=True, slots=True)
class Exit:
    reason: str
    code: int
    message: str
    at: float = 0
    """By the node's clock."""


@dataclass(frozen=True, slots=True)
class ContainerState:
    name: str
    init: bool
    running_since: float | None
    waiting: str
    waiting_message: str
    restarts: int
    exit: Exit | None
    """How it last ended, unless it is an init container that has succeeded."""
    ready: bool = False
    """For an init container, whether it has succeeded."""
    image: str = ""

    @property
    def has_run(self) -> bool:
        return self.running_since is not None or self.exit is not None


@dataclass(frozen=True, slots=True, kw_only=True)
class Pod(Fact):
    node: str
    created: float
    deleted: float | None
    """When its deletion was asked for."""
    finished: bool
    started: float
    reason: str
    message: str
    """Why the kubelet or the scheduler turned it down."""
    owner_kind: str
    owner_name: str
    owner_uid: str
    mirror: bool
    runtime_class: str
    requests: Mapping[str, int]
    """Extended resources only."""
    has_claim: bool
    protection: str
    protected_until: float
    sees_devices: bool
    """Whether its environment asks the container runtime for devices, which takes no request."""
    containers: tuple[Container, ...]
    """Only for pods that mount the kubelet's directory."""
    states: tuple[ContainerState, ...]
    """Only for those, and for pods with a container that is not ready or has been restarted. Init containers first."""
    running: bool = False
    template: str = ""
    """The hash of the DaemonSet's template that it was made from."""
    template_generation: str = ""
    """The generation of that template."""
    footprint: Footprint = ()
    """Only for pods that mount the kubelet's directory."""
    self_test: str = ""
    """For one of our self-test pods, the revision of the test."""
    probe: str = ""
    """For one of our probe pods, what the run is about."""
    image: str = ""
    """That of its first container. Pods of one namespace with the same image are taken for one workload."""
    host_access: bool = False
    """Whether it is privileged or mounts a host path. Admission keeps tenants from making such a pod."""
    scheduling: Scheduling | None = None
    """Only for a pod that the scheduler could not place."""
    owners: Owners = NO_OWNERS
    succeeded: bool = False
    disruption: str = ""
    """Why Kubernetes itself has ended it, such as PreemptionByScheduler."""
    address: str = ""
    gates: tuple[str, ...] = ()
    claims: tuple[str, ...] = ()
    """The names of its ResourceClaims, or of their templates."""
    pool: str
    """The pool whose DaemonSet made it, the revision that it was made from, and the sharing that it was given."""
    revision: str
    sharing: str

    @property
    def group(self) -> str:
        return self.node

    @property
    def node_bound(self) -> bool:
        """Whether a drain leaves it: it would come straight back, or it is what makes our reboot or recycle."""
        makes_step = self.owner_kind == "Job" and self.owner_name.startswith(_STEP_JOBS)
        return self.mirror or self.owner_kind == "DaemonSet" or makes_step

    @property
    def takes_devices_by_environment(self) -> bool:
        """As with NVIDIA_VISIBLE_DEVICES. Monitoring agents and plugins set that too, and use no device."""
        return self.sees_devices and not self.node_bound and not self.containers

    @property
    def workload(self) -> str:
        """The same for the pods of one namespace that have the same image."""
        return fingerprint([self.namespace, self.image])

    @property
    def is_our_check(self) -> bool:
        """Whether it is a self-test's or a probe's, and so no workload."""
        return bool(self.self_test or self.probe)

    @property
    def held_up_by(self) -> ContainerState | None:
        """Its first container that is not ready."""
        return next((state for state in self.states if not state.ready), None)

    def as_seen(self, known: Self | None, now: float, *, listed: bool) -> Self:
        before = {state.name: state for state in known.states} if known else {}
        states = []
        for state in self.states:
            if state.running_since is None:
                states.append(state)
                continue
            earlier = before.get(state.name)
            if earlier and earlier.running_since is not None and earlier.restarts == state.restarts:
                since = earlier.running_since
            else:
                since = now if earlier else min(max(state.running_since, self.created), now)
            states.append(state if since == state.running_since else replace(state, running_since=since))
        started = known.started if known and known.started else min(self.started, now)
        is_same = started == self.started and tuple(states) == self.states
        return self if is_same else replace(self, states=tuple(states), started=started)


@lru_cache(maxsize=256)
def _shared(containers: tuple[Container, ...]) -> tuple[Container, ...]:
    return containers


def _only_devices(container: Body) -> str:
    settings = (f"{variable.get('name')}={variable.get('value')}" for variable in part(container, "env"))
    return next((setting for setting in settings if re.search(r"_VISIBLE_DEVICES=(\d|GPU-|MIG-)", setting)), "")


def _settings(container: Body) -> Iterator[str]:
    """The names in its environment, less those that only hide devices: webhooks add them to every other pod."""
    for variable in part(container, "env"):
        name, is_off = text(variable, "name"), variable.get("value") in (None, "", "none", "void", "-1")
        if not (name.endswith("_VISIBLE_DEVICES") and is_off and "valueFrom" not in variable):
            yield name


def _sees_devices(spec: Body) -> bool:
    return any(name.endswith("_VISIBLE_DEVICES") for each in part(spec, "containers") for name in _settings(each))


def all_containers(spec: Body) -> tuple[Body, ...]:
    return (*part(spec, "initContainers"), *part(spec, "containers"))


def has_host_access(spec: Body) -> bool:
    is_privileged = any(part(each, "securityContext").get("privileged") for each in all_containers(spec))
    return is_privileged or any(volume.get("hostPath") for volume in part(spec, "volumes"))


def _started(status: Body, created: float) -> float:
    """The kubelet's word, but no earlier than the API server created the pod and bound it. 0 if it has not started."""
    if not (claimed := moment(status.get("startTime"))):
        return 0
    bound = (entry for entry in part(status, "conditions") if entry.get("type") == "PodScheduled")
    return max(claimed, created, *(moment(entry.get("lastTransitionTime")) for entry in bound))


def parse_containers(spec: Body) -> tuple[Container, ...]:
    host_paths = {
        volume.get("name"): str(volume["hostPath"].get("path", "")).rstrip("/")
        for volume in part(spec, "volumes")
        if volume.get("hostPath")
    }
    if not host_paths:
        return ()

    def reaches(mount: Body, *directories: str) -> bool:
        host_path = host_paths.get(mount.get("name"))
        inside = str(mount.get("mountPath", "")).rstrip("/")
        return host_path is not None and any(p.endswith((*directories, "/kubelet")) for p in (host_path, inside))

    return _shared(
        tuple(
            Container(
                name=text(body, "name"),
                image=text(body, "image"),
                command=" ".join(map(str, (*part(body, "command"), *part(body, "args"))))[:1000],
                env=frozenset(_settings(body)),
                plugin_socket=any(reaches(mount, "/device-plugins") for mount in part(body, "volumeMounts")),
                dra_socket=any(reaches(m, "/plugins", "/plugins_registry") for m in part(body, "volumeMounts")),
                only_devices=_only_devices(body),
            )
            for body in spec["containers"]
        )
    )


def _is_ready(body: Body, init: bool) -> bool:
    state = part(body, "state")
    succeeded = "terminated" in state and not part(state, "terminated").get("exitCode")
    return succeeded or bool(body.get("ready", "running" in state and not init))


def _states(spec: Body, status: Body, *, always: bool) -> tuple[ContainerState, ...]:
    fields = (("initContainerStatuses", True), ("containerStatuses", False))
    found = [(body, init) for field, init in fields for body in part(status, field)]
    if not always and all(_is_ready(body, init) and not body.get("restartCount") for body, init in found):
        return ()
    images = {each.get("name"): text(each, "image") for each in all_containers(spec)}
    return tuple(_state(body, init, images.get(body.get("name"), "")) for body, init in found)


def _state(body: Body, init: bool, image: str) -> ContainerState:
    state = part(body, "state")
    ended, waiting = state.get("terminated") or part(body, "lastState", "terminated"), part(state, "waiting")
    failed = ended and not (init and ended.get("exitCode") == 0)
    return ContainerState(
        name=text(body, "name"),
        init=init,
        running_since=moment(part(state, "running").get("startedAt")) if "running" in state else None,
        waiting=text(waiting, "reason"),
        waiting_message=str(waiting.get("message") or ""),
        restarts=int(body.get("restartCount") or 0),
        exit=Exit(
            text(ended, "reason"),
            int(ended.get("exitCode") or 0),
            str(ended.get("message") or ""),
            moment(ended.get("finishedAt")),
        )
        if failed
        else None,
        ready=_is_ready(body, init),
        image=image,
    )


def _requests(spec: Body) -> Mapping[str, int]:
    """As the scheduler adds them: containers together, or the largest init container."""
    total: dict[str, int] = {}
    for field in ("containers", "initContainers"):
        for container in part(spec, field):
            asked = part(container, "resources", "limits") | part(container, "resources", "requests")
            for resource, value in asked.items():
                if "/" in resource and (amount := parse_quantity(value)):
                    before = total.get(resource, 0)
                    total[resource] = before + amount if field == "containers" else max(before, amount)
    return total or EMPTY


def _protection(annotations: Body, started: float) -> tuple[str, float]:
    if str(annotations.get(SAFE_TO_EVICT)).lower() == "false":
        return f"{SAFE_TO_EVICT}=false", math.inf
    value = str(annotations.get(DO_NOT_DISRUPT, "false")).lower()
    if value == "false":
        return "", 0
    try:
        return DO_NOT_DISRUPT, started + parse_duration(value) if started else math.inf
    except ValueError:
        return DO_NOT_DISRUPT, math.inf


def _pinned_node(spec: Body) -> str:
    """The node that a DaemonSet's pod, or a self-test's, is meant for, before it is scheduled."""
    fields = (field for term in affinity_terms(spec) for field in part(term, "matchFields"))
    return next((str(f["values"][0]) for f in fields if f.get("operator") == "In" and f.get("values")), "")


def _claim_name(claim: Body) -> str:
    return text(claim, "resourceClaimName") or text(claim, "resourceClaimTemplateName") or text(claim, "name")


def parse_pod(body: Body) -> Pod:
    meta, spec, status = body["metadata"], body["spec"], part(body, "status")
    annotations = part(meta, "annotations")
    owner: Body = next((ref for ref in part(meta, "ownerReferences") if ref.get("controller")), {})
    containers = parse_containers(spec)
    if not any(container.plugin_socket or container.dra_socket for container in containers):
        containers = ()
    refusal: Body = next((c for c in part(status, "conditions") if c.get("reason") == "Unschedulable"), status)
    created = moment(meta.get("creationTimestamp"))
    started = _started(status, created)
    protection, protected_until = _protection(annotations, started)
    is_test = names.SELF_TEST_LABEL in part(meta, "labels") and owner.get("kind") == "Node"
    self_test = text(annotations, names.SELF_TEST_REVISION) if is_test else ""
    probe = text(annotations, names.PROBE) if owner.get("kind") == "Node" else ""
    deadline, is_daemon = meta.get("deletionTimestamp"), owner.get("kind") == "DaemonSet"
    disruptions = (c for c in part(status, "conditions") if (c.get("type"), c.get("status")) == _DISRUPTED)
    is_waiting = refusal is not status and not spec.get("nodeName") and not deadline
    return Pod(
        **identity(body),
        node=text(spec, "nodeName") or (_pinned_node(spec) if owner.get("kind") in ("DaemonSet", "Node") else ""),
        created=created,
        deleted=moment(deadline) - (meta.get("deletionGracePeriodSeconds") or 0) if deadline else None,
        finished=status.get("phase") in ("Succeeded", "Failed"),
        started=started,
        reason=text(refusal, "reason"),
        message=str(refusal.get("message") or "")[:1000],
        owner_kind=text(owner, "kind"),
        owner_name=text(owner, "name"),
        owner_uid=text(owner, "uid"),
        mirror="kubernetes.io/config.mirror" in annotations,
        runtime_class=text(spec, "runtimeClassName"),
        requests=_requests(spec),
        has_claim=bool(spec.get("resourceClaims") or status.get("extendedResourceClaimStatus")),
        protection=protection,
        protected_until=protected_until,
        sees_devices=_sees_devices(spec),
        containers=containers,
        states=_states(spec, status, always=bool(containers or self_test or probe)),
        self_test=self_test,
        probe=probe,
        image=text(next(iter(part(spec, "containers")), {}), "image"),
        host_access=has_host_access(spec),
        scheduling=parse_scheduling(spec, of_daemonset=False) if is_waiting else None,
        running=status.get("phase") == "Running",
        owners=NO_OWNERS if is_daemon else owners_of(part(meta, "labels"), owner),
        succeeded=status.get("phase") == "Succeeded",
        disruption=text(next(disruptions, {}), "reason"),
        address="" if is_daemon else str(status.get("podIP") or ""),
        gates=tuple(text(gate, "name") for gate in part(spec, "schedulingGates")),
        claims=tuple(_claim_name(claim) for claim in part(spec, "resourceClaims")),
        template=text(part(meta, "labels"), "controller-revision-hash"),
        template_generation=text(part(meta, "labels"), "pod-template-generation"),
        footprint=footprint(spec, part(meta, "labels")) if containers else (),
        pool=text(part(meta, "labels"), names.POOL_LABEL),
        revision=text(annotations, names.REVISION_ANNOTATION),
        sharing=text(annotations, names.SHARING_ANNOTATION),
    )


def unreadable_pod(body: Body) -> Pod:
    """Stands in for a pod that cannot be parsed. Until it has finished, it counts as a job that nothing may evict."""
    metadata = {key: body["metadata"].get(key) for key in ("name", "namespace", "uid")}
    spec, phase = {"nodeName": part(body, "spec").get("nodeName")}, part(body, "status").get("phase")
    pod = parse_pod({"metadata": metadata, "spec": spec, "status": {"phase": phase}})
    return replace(pod, sees_devices=True, protection="unreadable", protected_until=math.inf)
