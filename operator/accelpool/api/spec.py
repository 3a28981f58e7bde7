"""The AcceleratorPool's spec. The docstrings are what `kubectl explain` prints."""

import math
import re
from collections.abc import Mapping
from enum import StrEnum
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, ConfigDict, Field, WithJsonSchema, model_validator

from accelpool.api.model import Model
from accelpool.api.pod_template import PodTemplate
from accelpool.api.reasons import Step
from accelpool.api.selectors import has_labels, requirement_holds
from accelpool.api.values import Deadline, Duration, Quantity, rule

_PERCENTAGE = "^(100|[0-9]{1,2})%$"
_BUDGET_MESSAGE = "must be a count of 0 or more, or a percentage from 0% to 100%"
_DNS_NAME = r"[a-z0-9]([-a-z0-9.]*[a-z0-9])?"


def default(value: object) -> Any:
    """A default as the user would write it, which pydantic then parses."""
    return Field(default=value)


def rules(*checks: dict[str, Any]) -> ConfigDict:
    return ConfigDict(json_schema_extra={"x-kubernetes-validations": list(checks)})


def _checked_budget(value: int | str) -> int | str:
    if not (value >= 0 if isinstance(value, int) else re.fullmatch(_PERCENTAGE, value)):
        raise ValueError(_BUDGET_MESSAGE)
    return value


Budget = Annotated[
    int | str,
    AfterValidator(_checked_budget),
    WithJsonSchema(
        {
            "x-kubernetes-int-or-string": True,
            "x-kubernetes-validations": [
                rule(f"type(self) == int ? self >= 0 : self.matches('{_PERCENTAGE}')", _BUDGET_MESSAGE)
            ],
        }
    ),
]
Devices = Annotated[int, Field(ge=1, le=4096)]
ObjectName = Annotated[str, Field(max_length=253, pattern=f"^{_DNS_NAME}$")]
LabelKey = Annotated[str, Field(max_length=317, pattern=rf"^({_DNS_NAME}/)?[A-Za-z0-9]([-\w.]*[A-Za-z0-9])?$")]


class VendorName(StrEnum):
    NVIDIA = "NVIDIA"
    NEURON = "Neuron"
    AMD = "AMD"
    OTHER = "Other"


class Requirement(Model):
    model_config = rules(
        rule(
            "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
            "values is required with In and NotIn, and not allowed with Exists and DoesNotExist",
        )
    )
    key: LabelKey
    """The label's key."""
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    """How the label is compared with values."""
    values: tuple[str, ...] | None = None
    """The values for In and NotIn."""

    def matches(self, labels: Mapping[str, str]) -> bool:
        return requirement_holds(labels.get(self.key), self.operator, self.values or ())


class Selector(Model):
    match_labels: dict[str, str] | None = None
    """Labels that a node must have."""
    match_expressions: Annotated[tuple[Requirement, ...], Field(max_length=64)] | None = None
    """Requirements that a node's labels must all meet."""

    def matches(self, labels: Mapping[str, str]) -> bool:
        return has_labels(labels, self.match_labels or {}) and all(
            requirement.matches(labels) for requirement in self.match_expressions or ()
        )


class Expected(Model):
    devices: Devices | None = None
    """Physical devices on each node, in place of the catalog's count. Every node that nodeSelector matches then
    counts as having them, so it needs a non-empty nodeSelector."""
    by_instance_type: dict[str, Devices] | None = None
    """Physical devices by instance type. Wins over devices and the catalog."""
    resources: dict[str, Quantity] | None = None
    """Further minimum allocatables, such as vpc.amazonaws.com/efa or hugepages-2Mi. A network resource that is not
    listed is compared with like nodes. 0 says that none is needed. dra.net counts DraNet's RDMA cards."""
    resources_by_instance_type: dict[str, dict[str, Quantity]] | None = None
    """The same by instance type. Each entry wins over that of resources."""


class TimeSlicing(Model):
    replicas: Annotated[int, Field(ge=2, le=1024)]
    """How many times each GPU is advertised."""
    rename: bool = False
    """Advertise nvidia.com/gpu.shared in place of nvidia.com/gpu."""


_ONE_CONFIG = "config excludes timeSlicing: put the sharing in the file"


class Nvidia(Model):
    model_config = rules(rule("!has(self.config) || self.config == '' || !has(self.timeSlicing)", _ONE_CONFIG))
    mig_strategy: Literal["none", "single", "mixed"] = "none"
    """How MIG slices are advertised. accelpool does not partition GPUs."""
    time_slicing: TimeSlicing | None = None
    """Share each GPU between pods."""
    config: Annotated[str, Field(max_length=16384)] | None = None
    """The plugin's own config file, in place of timeSlicing. MPS needs a second daemon, and so mode External."""

    @model_validator(mode="after")
    def _has_one_config(self) -> Self:
        if self.config and self.time_slicing:
            raise ValueError(_ONE_CONFIG)
        return self


class Amd(Model):
    resource_naming_strategy: Literal["single", "mixed"] = "single"
    """single advertises GPUs and partitions alike as amd.com/gpu. mixed names partitions by their mode, as in
    amd.com/cpx_nps4. accelpool does not partition GPUs."""


class Toleration(Model):
    key: str | None = None
    """The taint's key. Empty, with Exists, matches every taint."""
    operator: Literal["Exists", "Equal"] | None = None
    """Equal, the default, compares the value too."""
    value: str | None = None
    """The taint's value."""
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute", ""] | None = None
    """The taint's effect. Empty matches all."""
    toleration_seconds: int | None = None
    """How long a NoExecute taint is tolerated."""


class EnvVar(Model):
    name: Annotated[str, Field(min_length=1)]
    """The variable's name."""
    value: str | None = None
    """Its value."""
    value_from: dict[str, Any] | None = None
    """Its source, as in a pod."""


class Resources(Model):
    requests: dict[str, Quantity] | None = None
    """What the plugin's container reserves."""
    limits: dict[str, Quantity] | None = None
    """What it may use at most."""


class SecretReference(Model):
    name: ObjectName
    """A Secret in the operator's namespace."""


class PluginSettings(Model):
    """The part of the spec that a running plugin pod was given. A change here is rolled out."""

    image: Annotated[str, Field(max_length=512, pattern=r"^\S+$")] | None = None
    """The plugin's image. Unset, a new pool gets the pinned official image, and keeps it when the operator is
    upgraded."""
    image_pull_secrets: tuple[SecretReference, ...] = ()
    """Secrets for pulling the image."""
    runtime_class_name: ObjectName | None = None
    """The plugin pod's RuntimeClass. Unset, one named nvidia is used if it exists and the members are k3s or RKE2."""
    kubelet_root: Annotated[str, Field(max_length=256, pattern="^/")] = "/var/lib/kubelet"
    """The directory on the host that holds the kubelet's device-plugins directory. That does not follow the kubelet's
    --root-dir, so set this only if your distribution has moved it."""
    env: tuple[EnvVar, ...] = ()
    """Environment for the plugin. A name that accelpool also sets is overridden."""
    resources: Resources = default({})
    """Requests and limits for the plugin's container."""
    pod_template: PodTemplate | None = None
    """A strategic merge patch on the plugin's pod, for labels, annotations, priority class, volumes, security context
    and the like."""
    nvidia: Nvidia | None = None
    """Settings for NVIDIA's plugin."""
    amd: Amd | None = None
    """Settings for AMD's plugin."""


class Plugin(PluginSettings):
    mode: Literal["Managed", "External"] = "Managed"
    """Managed installs the plugin where nothing else supplies one. External installs nothing."""
    deletion_policy: Literal["Retain", "Delete"] = "Retain"
    """What becomes of a running plugin when the pool is deleted or turns External, or its node leaves the pool."""
    tolerations: tuple[Toleration, ...] = default([{"operator": "Exists"}])
    """Taints that the plugin tolerates: all, unless listed. The vendor's defaults are added to a list."""
    built_in: Literal["Auto", "Disabled"] = "Auto"
    """Auto leaves a node to the plugin that its machine image brings. Disabled says that you have switched
    Bottlerocket's off, so that the node needs another."""


Cure = Literal["RestartPlugin", "Reboot", "Recycle"]


class FaultCondition(Model):
    type: Annotated[str, Field(min_length=1, max_length=316)]
    """The type of a Node condition that another detector sets."""
    status: Literal["True", "False", "Unknown"] = "True"
    """The status that means a fault."""
    reasons: Annotated[tuple[str, ...], Field(max_length=64)] = ()
    """Only these reasons mean a fault. Empty means any."""
    lasting: Duration = Field(default="0s", alias="for")  # type: ignore[assignment]
    """How long the condition must hold before it counts."""
    remedies: Annotated[tuple[Cure, ...], Field(max_length=3)] = ()
    """The steps that would cure it. With none, the node is only cordoned, for as long as the condition holds."""


_XID_MESSAGE = "each key of xids must be a number from 1 to 999"


def _checked_xids(xids: dict[str, str]) -> dict[str, str]:
    if not all(re.fullmatch("[1-9][0-9]{0,2}", xid) for xid in xids):
        raise ValueError(_XID_MESSAGE)
    return xids


MetricName = Annotated[str, Field(max_length=200, pattern=r"^[A-Za-z_:][A-Za-z0-9_:]*$")]
MetricTest = Literal["AtLeast", "AtMost", "HasBits", "Rises", "BelowPeers"]
MetricAction = Literal["Ignore", "Warn", "Cordon", "Reboot", "Recycle"]


class MetricOverride(Model):
    name: Annotated[str, Field(max_length=63, pattern=r"^[A-Za-z][A-Za-z0-9]*$")]
    """A built-in rule to change, such as GpuHot, or the name of a new one. A new one needs metrics, when and value."""
    metrics: Annotated[tuple[MetricName, ...], Field(min_length=1, max_length=8)] | None = None
    """The names under which an exporter gives the figure."""
    when: MetricTest | None = None
    """How the figure is compared with value. Rises is about the last hour. BelowPeers compares the figures that are
    at least value with those of like nodes."""
    value: Annotated[int, Field(ge=0, le=2**53)] | None = None
    """The threshold, or the bits."""
    lasting: Duration | None = Field(default=None, alias="for")
    """How long it must hold before it is a fault."""
    action: MetricAction | None = None
    """Ignore, Warn, Cordon for a fault that needs a person, or the cheapest cure. A new rule's default is Warn."""


class Occasion(StrEnum):
    JOIN = "Join"
    AFTER_REPAIR = "AfterRepair"
    SUSPICION = "Suspicion"
    IDLE = "Idle"


class SelfTest(Model):
    when: tuple[Occasion, ...] = Field(default=(), json_schema_extra={"x-kubernetes-list-type": "set"})
    """When an idle node is tested. Join keeps startupTaint on a new node until it passes. AfterRepair keeps the cordon
    on one that was Degraded. Suspicion is for one whose accelerator pods keep failing. Idle is once in each every."""
    every: Deadline = default("24h")
    """How often Idle tests a node."""
    timeout: Deadline = default("5m")
    """How long a test's pod has from its creation, the pull of its image included. After that it could not run."""
    image: Annotated[str, Field(max_length=512, pattern=r"^\S*$")] = ""
    """The test's image. Empty means the operator's own."""
    command: Annotated[tuple[str, ...], Field(max_length=64)] = ()
    """A test of your own: exit 0 passes, 1 fails, and with any other it could not run. Empty means the built-in test,
    which is for NVIDIA GPUs."""


class Health(Model):
    startup_grace: Duration = default("10m")
    """How long after joining or booting a node may be short without being Degraded."""
    grace: Duration = default("90s")
    """How long a shortfall must last before the first step, and a recovery before the cordon is lifted. Keep it
    well above the 10s that a kubelet takes to report a change."""
    startup_taint: LabelKey | None = None
    """The key of a taint that nodes are born with. It is removed once the node is Healthy, Unknown or opted out."""
    reported_faults: Literal["Warn", "Cordon", "Repair"] = "Cordon"
    """What follows when another detector's Node condition, or an exporter's figure, shows a fault. Warn leaves the node
    Healthy. Cordon makes it Degraded, and takes no other step. Repair takes every step that remediation allows."""
    conditions: Annotated[tuple[FaultCondition, ...], Field(max_length=64)] = ()
    """Node conditions that mean a fault, besides the built-in ones. An entry replaces a built-in one of its type."""
    xids: Annotated[
        dict[str, Literal["Ignore", Cure]],
        AfterValidator(_checked_xids),
        Field(
            max_length=256,
            json_schema_extra={
                "x-kubernetes-validations": [rule("self.all(xid, xid.matches('^[1-9][0-9]{0,2}$'))", _XID_MESSAGE)]
            },
        ),
    ] = default({})
    """The cheapest cure for each Xid, by its number, in place of the built-in table's."""
    metrics: Annotated[tuple[MetricOverride, ...], Field(max_length=32)] = ()
    """Changes to the built-in rules for exporters' figures, and further rules."""
    probe: bool = True
    """Whether a fault that only workloads show is checked by a short pod of ours on the node's free devices. Until
    something confirms such a fault, it gets no step."""
    self_test: SelfTest = default({})
    """Proving that a node's accelerators work, by a pod that takes them all."""


class Deadlines(Model):
    restart_plugin: Deadline = default("3m")
    """For the node to be Healthy after its plugin pod is replaced, in a repair or a rollout."""
    reboot: Deadline = default("20m")
    """For the node to be Healthy after a reboot."""
    recycle: Deadline = default("20m")
    """For the node to be gone after a recycle."""


class Drain(Model):
    policy: Literal["WhenIdle", "Evict"] = "WhenIdle"
    """WhenIdle waits for accelerator workloads to finish. Evict evicts them."""
    timeout: Duration = default("30m")
    """How long after the cordon a held drain is reported as DrainBlocked. Nothing is ever forced."""


class Window(Model):
    schedule: Annotated[str, Field(max_length=256, pattern=r"^ *[^ ]+( +[^ ]+){4} *$")]
    """When it opens, in cron's five fields: 0 2 * * sat."""
    duration: Deadline
    """How long it stays open."""
    time_zone: Annotated[str, Field(max_length=64, pattern=r"^[A-Za-z][-+A-Za-z0-9_/]*$")] = "UTC"
    """The schedule's zone, such as Europe/Berlin."""


class NodeLabel(Model):
    key: LabelKey
    """The label's key."""
    value: Annotated[str, Field(max_length=63, pattern=r"^[A-Za-z0-9]([-\w.]*[A-Za-z0-9])?$")]
    """Its value."""


class ClusterApi(Model):
    namespace: ObjectName
    """The namespace of the Machines."""
    cluster_name: ObjectName
    """The name of this cluster's Cluster."""
    kubeconfig_secret: ObjectName | None = None
    """A Secret in the operator's namespace, with the management cluster's kubeconfig under the key value. Unset, the
    Machines are in this cluster."""


def _needs(provider: str, field: str) -> dict[str, Any]:
    expression = f"!has(self.provider) || self.provider != '{provider}' || has(self.{field})"
    return rule(expression, f"{field} is required with provider {provider}")


_PROVIDER_FIELDS = {"Job": "cronJob", "NodeLabel": "label", "ClusterAPI": "clusterAPI"}


def _provider_rules(providers: object) -> ConfigDict:
    """`providers` is the Literal of one step's providers."""
    return rules(*(_needs(name, field) for name, field in _PROVIDER_FIELDS.items() if name in get_args(providers)))


_Rebooters = Literal["Auto", "EC2", "Job", "Pod", "NodeLabel"]
_Recyclers = Literal["Auto", "Karpenter", "AutoScalingGroup", "Job", "ClusterAPI", "OpenShift", "NodeLabel"]


class ProviderChoice(Model):
    provider: str
    cron_job: ObjectName | None = None
    """For provider Job, and for Auto where no other provider fits: a CronJob in the operator's namespace, whose
    template is run once with NODE_NAME, PROVIDER_ID, REPAIR_REASON and REPAIR_MESSAGE set."""
    label: NodeLabel | None = None
    """For provider NodeLabel: the label that the platform obeys."""

    @model_validator(mode="after")
    def _provider_has_its_field(self) -> Self:
        if (field := _PROVIDER_FIELDS.get(self.provider)) and field not in self.wire():
            raise ValueError(f"{field} is required with provider {self.provider}")
        return self


class Reboot(ProviderChoice):
    model_config = _provider_rules(_Rebooters)
    provider: _Rebooters = "Auto"
    """What reboots a node. Auto chooses between EC2 and Job for each node."""


class Recycle(ProviderChoice):
    model_config = _provider_rules(_Recyclers)
    provider: _Recyclers = "Auto"
    """What replaces a node. Auto chooses between Karpenter, AutoScalingGroup and Job for each node."""
    cluster_api: ClusterApi | None = Field(default=None, alias="clusterAPI")
    """For provider ClusterAPI: where this cluster's Machines are."""


class Remediation(Model):
    steps: tuple[Step, ...] = Field(
        default=(Step.RESTART_PLUGIN, Step.CORDON), json_schema_extra={"x-kubernetes-list-type": "set"}
    )
    """The steps allowed, in any order. An empty list only reports."""
    deadlines: Deadlines = default({})
    """How long each step has to work."""
    max_unhealthy: Budget = "20%"
    """A count, or a percentage of members rounded up. With more Degraded or under repair, nothing more is cordoned
    or drained, except to reboot or recycle an idle node that has a healthy peer."""
    max_concurrent: Annotated[int, Field(ge=0, le=1000)] = 1
    """Reboots and recycles in flight at once."""
    max_failed_replacements: Annotated[int, Field(ge=0, le=1000)] = 2
    """Recycles in a NodePool or node group with no Healthy node joining it since."""
    max_recycles_per_day: Annotated[int, Field(ge=0, le=1000)] = 20
    """Recycles in any 24 hours."""
    drain: Drain = default({})
    """How a node is emptied before a reboot or recycle."""
    windows: Annotated[tuple[Window, ...], Field(max_length=32)] = ()
    """When a drain, reboot or recycle may begin. None means always. Cordons and plugin restarts do not wait."""
    reboot: Reboot = default({})
    """How a node is rebooted."""
    recycle: Recycle = default({})
    """How a node is replaced."""

    def unhealthy_limit(self, members: int) -> int:
        if isinstance(self.max_unhealthy, int):
            return self.max_unhealthy
        return math.ceil(int(self.max_unhealthy[:-1]) * members / 100)

    def deadline(self, step: Step) -> float:
        given = self.deadlines
        return {Step.RESTART_PLUGIN: given.restart_plugin, Step.REBOOT: given.reboot, Step.RECYCLE: given.recycle}[step]

    def choice(self, step: Step) -> ProviderChoice:
        return {Step.REBOOT: self.reboot, Step.RECYCLE: self.recycle}[step]


_NEEDS_SELECTOR = "expected.devices needs a non-empty nodeSelector, or it would claim every node in the cluster"
_NEEDS_COMMAND = "health.selfTest needs a command with this vendor, since the built-in test is for NVIDIA GPUs"
_AMD_ONLY = "plugin.amd is only allowed with vendor AMD"
_OTHER_ONLY = "resource is required with vendor Other, and only allowed with it"
_NVIDIA_ONLY = "plugin.nvidia is only allowed with vendor NVIDIA"


class PoolSpec(Model):
    model_config = rules(
        rule(
            "!has(self.expected.devices)"
            " || (has(self.nodeSelector.matchLabels) && size(self.nodeSelector.matchLabels) > 0)"
            " || (has(self.nodeSelector.matchExpressions) && size(self.nodeSelector.matchExpressions) > 0)",
            _NEEDS_SELECTOR,
        ),
        rule("self.vendor == 'NVIDIA' || !has(self.plugin.nvidia)", _NVIDIA_ONLY),
        rule("self.vendor == 'AMD' || !has(self.plugin.amd)", _AMD_ONLY),
        rule("(self.vendor == 'Other') == has(self.resource)", _OTHER_ONLY),
        rule(
            "self.vendor == 'NVIDIA' || size(self.health.selfTest.when) == 0 || size(self.health.selfTest.command) > 0",
            _NEEDS_COMMAND,
        ),
    )
    vendor: VendorName = Field(
        json_schema_extra={"x-kubernetes-validations": [rule("self == oldSelf", "vendor is immutable")]}
    )
    """Whose accelerators the pool's nodes have. Immutable. Other counts and repairs, and installs nothing."""
    resource: Annotated[str, Field(max_length=317, pattern=rf"^{_DNS_NAME}/[A-Za-z0-9][-\w.]*$")] | None = None
    """With vendor Other, the extended resource to count, such as habana.ai/gaudi."""
    node_selector: Selector = default({})
    """Which nodes belong to the pool. Empty means every node with this vendor's hardware."""
    priority: int = 0
    """A node that two pools select goes to the higher priority, then to a vendor that is not Other, then to the first
    by name."""
    dry_run: bool = False
    """Report verdicts and what would be done, but start nothing. The pool keeps its members, and takes none from a
    live pool."""
    expected: Expected = default({})
    """What each node should advertise, where the built-in catalog does not say."""
    plugin: Plugin = default({})
    """The device plugin."""
    health: Health = default({})
    """When a shortfall counts."""
    remediation: Remediation = default({})
    """What is done about a Degraded node."""

    @model_validator(mode="after")
    def _fields_agree(self) -> Self:
        if self.expected.devices and not (self.node_selector.match_labels or self.node_selector.match_expressions):
            raise ValueError(_NEEDS_SELECTOR)
        if self.plugin.nvidia and self.vendor is not VendorName.NVIDIA:
            raise ValueError(_NVIDIA_ONLY)
        if self.plugin.amd and self.vendor is not VendorName.AMD:
            raise ValueError(_AMD_ONLY)
        if (self.vendor is VendorName.OTHER) != (self.resource is not None):
            raise ValueError(_OTHER_ONLY)
        if self.health.self_test.when and not self.health.self_test.command and self.vendor is not VendorName.NVIDIA:
            raise ValueError(_NEEDS_COMMAND)
        return self
