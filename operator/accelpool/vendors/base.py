"""What accelpool needs to know about a vendor."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from types import MappingProxyType
from typing import Any

from accelpool.api.pod_template import entries
from accelpool.api.reasons import Reason, Step
from accelpool.api.spec import PluginSettings, VendorName
from accelpool.api.text import quote
from accelpool.facts.cluster import Cluster
from accelpool.facts.node import Node
from accelpool.facts.objects import DaemonSet, Device
from accelpool.facts.pod import Container
from accelpool.vendors.counting import Count, Expectation
from accelpool.vendors.runtime import own_words

SOCKET_DIRECTORY = "/var/lib/kubelet/device-plugins"
NEVER = "(?!)"
"""A pattern that matches nothing."""

_DAMAGE = re.compile(
    r"ECC|Ecc|SXID|critical Xid|NVLinkError|NVLink errors"
    r"|(?i:double.?bit|DBE\b|row.?remap|remapped|retired|bad.?pages|uncorrectable|fallen.?off)"
)


class Blame(Enum):
    MACHINE = auto()
    SET_UP = auto()
    """A new machine would fail alike."""
    WORKLOAD = auto()
    """The container's own image or settings. It proves nothing about the node."""


@dataclass(frozen=True)
class Signature:
    """A line of a container's output and what it means. With no reason, it only explains the verdict."""

    pattern: str
    reason: Reason | None
    meaning: str
    fix: str = ""
    blame: Blame = Blame.MACHINE
    cures: tuple[Step, ...] | None = None
    """In place of its reason's remedies. A healthy peer adds Recycle."""

    @property
    def reboot(self) -> bool:
        return Step.REBOOT in (self.cures or ())

    def says(self, line: str) -> str:
        """Its meaning, and the line that shows it."""
        return f"{self.meaning}: {quote(line, cause=self.pattern)}"

    def find(self, lines: Sequence[str]) -> str | None:
        """The last such line: a warning comes first, and the error that says more comes after it."""
        return next((line for line in reversed(lines) if re.search(self.pattern, line, re.IGNORECASE)), None)


class Stage(Enum):
    """A link's place in the chain that leads to working accelerators."""

    INSTALLS = auto()
    """The plugin cannot start before it has finished, which may take many minutes."""
    CHECKS = auto()
    """The plugin waits for it too, but it only checks what the others have done."""
    VALIDATES = auto()
    """It runs a job on a device. The plugin does not wait for it."""


@dataclass(frozen=True)
class Link:
    """A container, other than the plugin's own, that must succeed for a node's accelerators to work."""

    container: str | None
    """None for any in a pod that has `beside`."""
    beside: str | None
    """The name of another container in the same pod, where `container` alone could be anyone's."""
    stage: Stage
    what: str
    reason: Reason
    fix: str
    stuck: Reason = Reason.PLUGIN_STUCK
    """The reason if it neither fails nor ends."""
    no_image: str = ""
    """The fix if its image cannot be pulled, where there is more to say than for any image."""


WARN = None
Remedies = tuple[Step, ...] | None
"""The steps that cure a reported fault, or WARN for a report that says nothing of the device."""


@dataclass(frozen=True)
class Cue:
    """Text by which a condition's reason, or an entry of its message, says what kind of fault it is."""

    pattern: str
    remedies: Remedies
    meaning: str = ""
    """For a code that means nothing to a reader."""


@dataclass(frozen=True)
class ConditionRule:
    """A Node condition by which another detector reports a fault."""

    status: str = "True"
    remedies: Remedies = (Step.REBOOT, Step.RECYCLE)
    by_text: tuple[Cue, ...] = ()
    """For each entry, the first that matches decides."""
    has_codes: bool = False
    """Whether its text can name the vendor's error codes, which then decide."""
    knows_better: tuple[str, ...] = ()
    """Codes whose cure depends on a subcode that this detector reads, so that its cue decides."""
    message_is_boot_id: bool = False


@dataclass(frozen=True)
class FailedChange:
    """A repartitioning that the vendor's operator has given up, and marked so on the Node."""

    evidence: str
    fix: str
    wanted_whole: bool = False
    """Whether it asked for whole devices, so that a node with all of those is as it should be."""


@dataclass(frozen=True)
class HostMount:
    name: str
    host_path: str
    path: str
    kind: str = ""
    read_only: bool = False


@dataclass(frozen=True)
class Recipe:
    """What the vendor's chart would give its plugin for these settings."""

    container: str
    command: tuple[str, ...]
    env: tuple[dict[str, Any], ...]
    mounts: tuple[HostMount, ...]
    security_context: dict[str, Any] = field(
        default_factory=lambda: {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    )
    config: Mapping[str, str] = field(default_factory=dict)
    """Files for /config."""
    sharing: str = ""
    """Kept on the pod, and handed back to `count`."""


@dataclass(frozen=True)
class Advice:
    """The parts of messages that name a vendor's own products."""

    operator: str = "the vendor's operator"
    operator_idle: str = "Check that its own pod runs, and that it has labelled the node"
    """What to do when the operator has started no plugin on a node."""
    operator_label: str = "Set that label to true"
    """The same, where the node has the operator's label with another value."""
    operator_tolerations: str = "In the operator's settings, add {entries} to the tolerations of its DaemonSets"
    runtime_handler: str = "Install the vendor's container toolkit and add its handler to the runtime's config"
    retired_installer: str = "whatever installed it"
    chart: str = "the vendor's Helm chart"
    install: str = "Install the maker's device plugin"
    """For a plugin that accelpool cannot install."""


@dataclass(frozen=True)
class Move:
    """What would change if our plugin took over a node from the one that it has."""

    advertised: str
    keep: str
    """The setting that would keep things as they are, and its value."""


def _variables(settings: PluginSettings, container: str) -> list[dict[str, Any]]:
    """Those that the pool sets for the plugin, in either place."""
    patched = entries(settings.pod_template.container(container), "env") if settings.pod_template else []
    return [*(variable.wire() for variable in settings.env), *patched]


def overrides_of(settings: PluginSettings, container: str) -> dict[str, str]:
    return {str(each.get("name")): str(each.get("value") or "") for each in _variables(settings, container)}


def is_set_elsewhere(variable: str, settings: PluginSettings, container: str) -> bool:
    """Whether its value comes from a ConfigMap, a Secret or another variable, where we cannot read it."""
    given = (each for each in _variables(settings, container) if each.get("name") == variable)
    return any(each.get("valueFrom") or "$(" in str(each.get("value")) for each in given)


def _takes_away(patch: dict[str, Any], field: str) -> bool:
    return patch.get(field, []) is None or any("$patch" in entry for entry in entries(patch, field))


def runs_as_we_wrote_it(settings: PluginSettings, container: str) -> bool:
    """False where the pod's template gives the plugin flags or a config file that we cannot read, or takes ours."""
    if not (template := settings.pod_template):
        return True
    patch, volumes = template.container(container), entries(template.patch.get("spec", {}), "volumes")
    mounts_config = any(str(mount.get("mountPath")).startswith("/config") for mount in entries(patch, "volumeMounts"))
    has_own_config = mounts_config or any(volume.get("name") == "config" for volume in volumes)
    loses_ours = _takes_away(patch, "env") or _takes_away(patch, "volumeMounts")
    return not has_own_config and not loses_ours and not patch.keys() & {"command", "args", "envFrom"}


def image_name(image: str) -> str:
    """The last part of the repository, which mirroring keeps."""
    return re.split("[:@]", image.rpartition("/")[2])[0]


class Vendor(ABC):
    name: VendorName
    maker: str
    """As the catalog and Karpenter's labels spell it."""
    unit: str
    resource: str
    image: str
    driver_check: str
    """A command for the node that shows whether the driver is loaded."""
    dra_driver: str
    count_labels: tuple[tuple[str, str], ...]
    """Cloud labels that give the physical count, each with the label that names the maker."""
    tolerations: tuple[dict[str, str], ...]
    signatures: tuple[Signature, ...]
    """Most specific first."""
    success: str
    """A pattern for the line that says the plugin is serving. Complaints before it are over."""
    cluster_role: str = ""
    runtime_class: str = ""
    has_operator: bool = False
    """Whether a ClusterPolicy means that this vendor's operator supplies the plugin."""
    has_own_checks: bool = False
    """Whether the built-in self-test and the probe can ask its driver about each device."""
    late_labels: tuple[str, ...] = ()
    """The prefixes of the node labels that its operator sets some time after a node has joined."""
    policy_api: str = ""
    """The API of its operator's ClusterPolicy."""
    repairer_labels: tuple[tuple[str, str, tuple[str, ...]], ...] = ()
    """Its own repairers: each one's name, its label, and the values that say that it is at work."""
    operator_label: str = ""
    """The node label that the operator's plugin DaemonSet selects."""
    can_share: bool = False
    """Whether its plugin's settings can change the names or the number of the devices that it advertises."""
    split_on_machine: bool = False
    """Whether the units that each device gives are set on the machine, so that no plugin's settings show them."""
    advice: Advice = Advice()
    chain: tuple[Link, ...] = ()
    """In the order in which they start."""
    chain_signatures: tuple[Signature, ...] = ()
    """What the links print, and what the container runtime says when it cannot hand over the devices."""
    start_error: str = ""
    """A pattern for the runtime's errors that come from this vendor's hook or CDI devices."""
    workload_error: str = ""
    """A pattern for the lines by which a job says that a device would not serve it."""
    conditions: Mapping[str, ConditionRule] = MappingProxyType({})
    code_name: str = "error"
    code_cures: Mapping[str, Step | None] = MappingProxyType({})
    """The cheapest cure for each of the vendor's error codes. None for one that is the job's doing."""
    only_on_own_types: bool = True
    """Whether an instance type that the catalog gives to another maker cannot have this hardware too."""
    machine_label: str = ""
    """A node label that can name the instance type where Kubernetes' own does not."""
    sharing_labels: tuple[str, ...] = ()
    """Node labels whose change can change how many units each device gives."""
    discovered_labels: tuple[str, ...] = ()
    """Node labels that bear on its count, and that go while the vendor's feature discovery restarts."""
    product_labels: tuple[str, ...] = ()
    """Node labels that name the model of its devices."""
    domain_labels: tuple[str, ...] = ()
    """Node labels that name a group of nodes whose devices are linked to each other, as in an NVLink rack."""
    link_codes: frozenset[str] = frozenset()
    link_report: str = NEVER
    """The error codes of those links, and a pattern for other reports on them. A neighbour's fault can cause them."""

    @property
    def title(self) -> str:
        """Its name in messages."""
        return self.name

    @abstractmethod
    def owns(self, resource: str) -> bool: ...

    @abstractmethod
    def labelled(self, node: Node) -> bool:
        """Whether a vendor's or cloud's label says that the node has this hardware."""

    @abstractmethod
    def is_plugin(self, container: Container) -> bool: ...

    @abstractmethod
    def is_dra_driver(self, container: Container) -> bool: ...

    @abstractmethod
    def count(self, node: Node, has: Expectation, sharing: str) -> Count:
        """`sharing` is what our running plugin pod was given, or empty under anyone else's."""

    @abstractmethod
    def physical(self, devices: list[Device]) -> dict[str, list[Device]] | None:
        """DRA's entries by the physical device that they stand for, or None if that cannot be told."""

    @abstractmethod
    def recipe(self, settings: PluginSettings) -> Recipe: ...

    def platform(self, node: Node) -> str:
        """The platform that brings its own plugin to this node, if any."""
        return "EKS Auto Mode" if node.auto_mode else ""

    def podless(self, node: Node) -> bool:
        """Whether the platform's plugin is a host service."""
        return bool(self.platform(node))

    def other_name(self, node: Node) -> str:
        """A resource under which something else hands out this vendor's devices, in units that we cannot count."""
        return ""

    def hides_partitions(self, node: Node, sharing: str) -> bool:
        """Whether our plugin, with this sharing, counts partitions whose layout nothing on the Node shows."""
        return False

    def has_unlabelled_partitions(self, node: Node) -> bool:
        """Whether its devices may be partitioned in a way that no label names, so that no peer can be called alike."""
        return False

    def is_unshared(self, node: Node) -> bool:
        """Whether the node's labels show that each device is advertised once, and whole."""
        return False

    def is_registered_on(self, node: Node) -> bool:
        """The kubelet keeps a resource that was ever registered, at 0."""
        return any(map(self.owns, node.capacity))

    def has_worked_on(self, node: Node) -> bool:
        return self.is_registered_on(node) or node.has_advertised

    def is_reconfiguring(self, node: Node) -> bool:
        """Whether the vendor's tools are changing the node's driver or partitions."""
        exemption = self.exemption(node)
        return exemption is not None and exemption[0] is Reason.RECONFIGURING

    def exemption(self, node: Node) -> tuple[Reason, str] | None:
        """The vendor's own way of saying that the node is opted out, not applicable, or in its operator's hands."""
        return None

    def is_being_partitioned(self, node: Node) -> bool:
        """Whether its operator is cutting up the node's devices anew, after which any count may be right."""
        return False

    def devices_seen(self, node: Node) -> int | None:
        """How many devices the node's labels say that the driver sees. They may lag."""
        return None

    def is_paused(self, node: Node) -> bool:
        """Whether the vendor's operator has taken its plugin or DRA driver off the node, to bring it back later."""
        return False

    def failed_change(self, node: Node) -> FailedChange | None:
        return None

    def known_fault(self, node: Node) -> Signature | None:
        """A cause of a shortfall that the Node itself shows."""
        return None

    def test_environment(self) -> Mapping[str, str]:
        """What a self-test's container needs to find the driver."""
        return {}

    def replicas(self, node: Node, sharing: str) -> int:
        """How many times each device is advertised, as far as is known. `sharing` is as for `count`."""
        return 1

    def replicas_of_whole_devices(self, sharing: str) -> int | None:
        """The same for our plugin, if this sharing makes it count no partitions."""
        return None

    def gives_one_share(self, node: Node) -> bool:
        """Whether its labels show that a container may ask for only one share of a device."""
        return False

    def refuses_shares(self, rejection: str) -> bool:
        """Whether the kubelet has turned a pod away for asking for more than one."""
        return False

    def names_damage(self, report: str) -> bool:
        """Whether a report tells of harm to a device. One that is absent may only be waiting for its driver."""
        return bool(self.error_codes(report) or _DAMAGE.search(report))

    def driver_version(self, node: Node) -> str:
        """As the vendor's labeller last saw it, if there is one."""
        return ""

    def failed_upgrade(self, node: Node) -> bool:
        """Whether the vendor's operator says that it could not bring a new driver up on the node."""
        return False

    def is_start_error(self, error: str) -> bool:
        """Whether the container runtime failed in handing over this vendor's devices."""
        return bool(self.start_error and re.search(self.start_error, own_words(error)))

    def condition_rule(self, kind: str) -> ConditionRule | None:
        return self.conditions.get(kind)

    def error_codes(self, text: str) -> list[str]:
        """The device errors that a log line, a device's taint or another detector's condition names."""
        return []

    def why_devices_may_be_unlisted(self, node: Node, has: Expectation, devices: list[Device]) -> str:
        """Why a sound node's DRA entries can stand for fewer physical devices than it has, if they can."""
        return ""

    def can_switch_off_platform(self, node: Node) -> bool:
        """Whether the plugin that the platform brings is one that the node's owner can turn off."""
        return False

    def operator_serves(self, node: Node, cluster: Cluster) -> bool:
        """Whether the vendor's operator supplies the node's plugin, or is going to."""
        return self.has_operator and any(policy.plugin_enabled for policy in cluster.policies)

    def is_operators(self, daemonset: DaemonSet) -> bool:
        """Whether the vendor's operator made this DaemonSet."""
        return self.operator_label in daemonset.scheduling.node_selector

    def normalised(self, settings: PluginSettings) -> PluginSettings:
        """The same settings, less any that only spell out this vendor's defaults and so must restart no plugin."""
        return settings

    def flaw(self, settings: PluginSettings) -> str:
        """What is wrong with these settings, with its field, where that shows without trying them."""
        return ""

    def move(self, node: Node, has: Expectation, count: Count, sharing: str) -> Move | None:
        """For a node with this count under someone else's plugin. None if ours would change nothing, or who knows."""
        return None

    def retired(self, image: str) -> bool:
        return False
