"""The AcceleratorRepair. The docstrings are what `kubectl explain` prints."""

from typing import Annotated, Literal

from pydantic import Field

from accelpool.api.loss import MOST_LOSSES, Loss, Lost, lost_until
from accelpool.api.model import Model
from accelpool.api.reasons import Explained
from accelpool.api.spec import ObjectName, rules
from accelpool.api.status import Timestamp
from accelpool.api.values import DurationText, parse_time, rule

SELF_TEST, ACCEPT, HOLD = "SelfTest", "Accept", "Hold"
RequestedStep = Literal["RestartPlugin", "SelfTest", "Reboot", "Recycle"]

MOST_ENTRIES = 20
"""Of evidence, and of steps."""
MOST_PODS = 50
MOST_ACCELERATORS = 32
LONGEST_TEXT = 600
Text = Annotated[str, Field(max_length=LONGEST_TEXT)]
Identifier = Annotated[str, Field(min_length=1, max_length=128)]


class RepairPhase(Explained):
    WAITING = "Waiting", "The next step is held back, or the node is only cordoned. The message says for what."
    RUNNING = "Running", "A step is in flight."
    SUCCEEDED = "Succeeded", "The node is back in service, or has been replaced."
    FAILED = "Failed", "The requested step could not be made or did not help, or the node was lost."
    CANCELLED = "Cancelled", "It was called off, or no longer applies."

    @property
    def ended(self) -> bool:
        return self not in (RepairPhase.WAITING, RepairPhase.RUNNING)


class Request(Model):
    step: Literal["RestartPlugin", "SelfTest", "Reboot", "Recycle", "Accept", "Hold"]
    """What is asked for. The pool's spec.remediation.steps need not list it."""
    boot_id: Identifier = Field(alias="bootID")
    """The Node's status.nodeInfo.bootID. Once the node has booted again, only a Hold still stands."""
    reason: Text = ""
    """Why, in your words."""
    by: Annotated[str, Field(max_length=256)] | None = None
    """Who asks. Nothing checks it, so it is shown as unverified."""
    evict_after: DurationText | None = None
    """For a Reboot or a Recycle: so long after the cordon, the node is drained as under drain.policy Evict."""
    batch: Identifier | None = None
    """Requests with the same value are one rolling repair. Once one has failed, those that wait are cancelled,
    unless its node only has the same fault as before."""
    until: Timestamp | None = None
    """For a Hold: when it becomes overdue, and alerts. The node stays out of service."""
    cancel: bool = False
    """Calls it off, if the provider has not been called yet, or ends a Hold. This cannot be undone."""


def _is_unchanged(optional: str) -> str:
    new, old = f"self.request.{optional}", f"oldSelf.request.{optional}"
    return f" && has({new}) == has({old}) && (!has({new}) || {new} == {old})"


class RepairSpec(Model):
    model_config = rules(
        rule(
            "self.node == oldSelf.node && self.nodeUID == oldSelf.nodeUID && has(self.request) == has(oldSelf.request)"
            " && (!has(self.request) || (self.request.step == oldSelf.request.step"
            " && self.request.bootID == oldSelf.request.bootID && self.request.reason == oldSelf.request.reason"
            + "".join(map(_is_unchanged, ("by", "evictAfter", "batch", "until")))
            + " && (self.request.cancel || !oldSelf.request.cancel)))",
            "the spec is immutable, but for setting request.cancel",
        )
    )
    node: ObjectName
    """The node's name."""
    node_uid: Identifier = Field(alias="nodeUID")
    """Its metadata.uid. Another node of the same name is never touched."""
    request: Request | None = None
    """Absent where the operator began the repair. Such an object is only a record."""


class Machine(Model):
    provider_id: Text = Field(default="", alias="providerID")
    """The cloud's name for the machine."""
    system_uuid: Text = Field(default="", alias="systemUUID")
    """The firmware's name for it."""
    instance_type: Text = ""
    """Its instance type."""
    zone: Text = ""
    """Its zone."""
    image: Text = ""
    """Its machine image."""
    devices: int = 0
    """The accelerators that it should have."""
    driver: Text = ""
    """The version of their driver."""


class Accelerator(Model):
    index: Text
    """Its number on the machine."""
    uuid: Text = ""
    """Its UUID."""
    pci_address: Text = ""
    """Its PCI address."""
    serial: Text = ""
    """The serial number of its board."""
    vbios: Text = ""
    """The version of its VBIOS."""
    figures: Text = ""
    """The exporter's figures that were not ordinary, as first seen. A reboot resets many of them."""


class MadeStep(Model):
    step: Text
    """RestartPlugin, Cordon, SelfTest, Reboot or Recycle."""
    provider: Text | None = None
    """What made it."""
    outcome: Text
    """Intended, Started, Refused, Cured, Failed or Cancelled. For a Cordon also Lifted, and for a SelfTest Passed or
    CouldNotRun."""
    started_at: Timestamp
    """When it was first tried."""
    ended_at: Timestamp | None = None
    """When its outcome was seen."""
    message: Text | None = None
    """The provider's last error."""


class AffectedPod(Model):
    name: Text
    """Its namespace and name."""
    uid: Text
    """Its metadata.uid."""
    evicted: bool = False
    """Whether a drain took it. Otherwise it held the node."""


class RepairStatus(Model):
    phase: RepairPhase = RepairPhase.WAITING
    """Waiting, Running, Succeeded, Failed or Cancelled."""
    node_phase: Text = ""
    """The phase of the node's repair, such as Cordoned, Draining or Awaiting."""
    message: Text = ""
    """What it waits for, or how it ended."""
    pool: Text = ""
    """The node's pool."""
    reason: Text = ""
    """The verdict that it began with, or Requested."""
    step: Text = ""
    """The step that is in flight or due, or else the last."""
    started_at: Timestamp | None = None
    """When the node fell short, or the operator took the request up."""
    ended_at: Timestamp | None = None
    """When it ended."""
    machine: Machine | None = None
    """The machine's identity."""
    evidence: Annotated[tuple[Text, ...], Field(max_length=MOST_ENTRIES)] = ()
    """Verdicts, log lines, device UUIDs, conditions and test results, in the order in which they were seen."""
    steps: Annotated[tuple[MadeStep, ...], Field(max_length=MOST_ENTRIES)] = ()
    """The steps so far."""
    pods: Annotated[tuple[AffectedPod, ...], Field(max_length=MOST_PODS)] = ()
    """Those that held the node, or were evicted."""
    accelerators: Annotated[tuple[Accelerator, ...], Field(max_length=MOST_ACCELERATORS)] = ()
    """Each device, as far as an exporter or a failed self-test has told of it."""
    losses: Annotated[tuple[Loss, ...], Field(max_length=MOST_LOSSES)] = ()
    """How many devices were lost to jobs, at each change."""
    lost_devices: int = 0
    """The most that were faulty at once."""
    lost_device_seconds: int = 0
    """Faulty and idled devices together. Until the repair has ended, this is as of the last change."""

    def lost(self, until: float, since: float = 0) -> Lost:
        """The part of its loss that lies between these times."""
        end = min(until, parse_time(self.ended_at)) if self.ended_at else until
        return lost_until(self.losses, end) - lost_until(self.losses, min(since, end))


class AcceleratorRepair(Model):
    """One repair of one node, from its first step until the node is back or gone. With spec.request, it also asks for
    that repair."""

    spec: RepairSpec
    """Which node, and what is asked for."""
    status: RepairStatus | None = None
    """What was found and done."""
