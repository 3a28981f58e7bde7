"""A pool's DaemonSet, and the record that is kept on it in the annotation accelpool.io/rollout."""

import hashlib
import json
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from accelpool.api import names
from accelpool.api.model import Model, Stored, UnreadableError
from accelpool.api.spec import PluginSettings, VendorName
from accelpool.api.values import Moment
from accelpool.facts.cluster import Cluster
from accelpool.facts.objects import DaemonSet

COPY_COMPONENT = "rollout"
COPY_KEY = "rollout.json"


def fingerprint(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:10]


def revision(settings: PluginSettings) -> str:
    """Names what the user asked for, not the template made of it: a later release may render that differently, or
    add a field with a default, and neither may restart a plugin."""
    return fingerprint(settings.model_dump(mode="json", exclude_defaults=True, exclude_none=True))


class Canary(Model):
    """A node whose working plugin is being replaced."""

    uid: str
    old_pod: str
    began: Moment
    healthy: bool
    """Whether it was Healthy, and so must be again. Otherwise it need only advertise something."""
    previous_pool: str | None = None
    worked: bool | None = None
    """Whether it was working with the new plugin when last seen."""


class Handover(Model):
    """A node on which our plugin is giving way to someone else's."""

    uid: str
    began: Moment
    label: str
    """The value of the plugin label that is taken off it."""
    to: str
    """The other supplier, for messages."""
    healthy: bool
    """Whether it was Healthy, and so must be again. Otherwise it need only advertise something."""
    advertised: bool
    """Whether it had anything to lose."""
    restart: str | None = None
    """The UID of the other plugin's pod. It must be replaced once ours has ended, as the kubelet then drops both."""
    working_since: Moment | None = None


class Halt(Model):
    revision: str
    message: str
    resume: str = ""
    """The pool's resume annotation at the time."""
    at: Moment | None = None
    """When a trial halted. None for a handover, for a deleted pool, and in a record of the first release."""
    nodes: dict[str, str | None]
    """The batch that failed, each with the pool whose plugin it came from, if not this one's."""


class RolloutRecord(Stored):
    vendor: VendorName
    deletion_policy: Literal["Retain", "Delete"]
    default_image: str | None = None
    """The official image that the pool began with, while its spec names none."""
    good: PluginSettings
    """The last settings to finish a rollout, or the pool's first."""
    target: PluginSettings
    one_way: bool | None = None
    """Whether going back from the target to the good settings would have to wait for a node to be idle."""
    proven: int = 0
    """Nodes that have passed with the target."""
    trials: dict[str, Canary] | None = None
    halt: Halt | None = None
    stranded: dict[str, str] | None = None
    """Nodes that an earlier trial left dark, each with its pod, which could not be replaced. They are not broken."""
    handovers: dict[str, Handover] | None = None
    handed_over: int | None = None
    """Nodes that have passed with someone else's plugin."""
    handover_halt: Halt | None = None
    """Its nodes are those that have yet to get our plugin's label back."""
    recreated: Moment | None = None
    """When the DaemonSet was made again from the copy of this record, until its nodes have their plugin back."""

    @property
    def current(self) -> PluginSettings:
        """What the DaemonSet's template is made from."""
        return self.good if self.halt else self.target

    @property
    def what_is_new(self) -> str:
        """What a message calls the target: its image if that has changed, and otherwise its settings."""
        is_new_image = self.target.image and self.target.image != self.good.image
        return str(self.target.image) if is_new_image else "the plugin's new settings"

    @property
    def under_way(self) -> bool:
        """Whether time alone can move it on."""
        unproven = self.good != self.target and not self.halt
        return bool(unproven or self.trials or self.handovers or self.recreated)

    @property
    def lasting(self) -> "RolloutRecord":
        """What must outlive the DaemonSet, and so is copied to a ConfigMap.

        A canary goes with the DaemonSet's pods, and comes back with the good settings. A node that has given way has
        no pod of ours, and only its handover could bring one back.
        """
        return self.but(proven=0, trials=None, stranded=None, handed_over=None, recreated=None)


@lru_cache(maxsize=512)
def _read(text: str) -> tuple[RolloutRecord | None, str]:
    try:
        return RolloutRecord.load(text), ""
    except UnreadableError as error:
        return None, str(error)


@dataclass(frozen=True, slots=True)
class Installed:
    daemonset: DaemonSet
    record: RolloutRecord | None
    unreadable: str

    def goes_with_pool(self, cluster: Cluster) -> bool:
        if pool := cluster.pools.get(self.daemonset.pool):
            return pool.spec.plugin.deletion_policy == "Delete" and not pool.spec.dry_run
        return bool(self.record and self.record.deletion_policy == "Delete")

    def returns(self, node: str, cluster: Cluster) -> str | None:
        """The pool whose plugin a node goes back to, after ours failed on it."""
        halt = self.record.halt if self.record else None
        previous = halt.nodes.get(node) if halt else None
        return previous if previous and installed(previous, cluster) else None


def installed(pool: str, cluster: Cluster) -> Installed | None:
    daemonset = cluster.own_daemonset(pool)
    if not daemonset or daemonset.deleting:
        return None
    text = daemonset.annotations.get(names.ROLLOUT_ANNOTATION)
    return Installed(daemonset, *(_read(text) if text is not None else (None, "")))


def copied_record(pool: str, cluster: Cluster) -> tuple[RolloutRecord | None, str]:
    """The copy of a pool's record, if there is one, and why it cannot be read, if it cannot."""
    copy = cluster.own_config_map(pool, names.rollout_copy_name(pool))
    return _read(copy.data.get(COPY_KEY, "")) if copy else (None, "")


def is_being_recreated(name: str, cluster: Cluster) -> bool:
    """Whether the pool's DaemonSet has been deleted by someone, and is about to be made again as it was."""
    pool = cluster.pools.get(name)
    is_live = pool is not None and pool.manages_plugin and not pool.spec.dry_run
    return is_live and not installed(name, cluster) and copied_record(name, cluster)[0] is not None


def owed_labels(cluster: Cluster) -> dict[str, str]:
    """The plugin label that a failed handover took from each node. It gets that back, whatever pool it is in now."""
    owed: dict[str, str] = {}
    for daemonset in cluster.daemonsets:
        ours = installed(daemonset.pool, cluster) if daemonset.pool else None
        if ours and ours.record and (halt := ours.record.handover_halt):
            owed |= {node: label for node, label in halt.nodes.items() if label}
    return owed
