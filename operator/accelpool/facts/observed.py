"""What the operator has seen of a node and must not forget in a restart: the annotation accelpool.io/observed.

It is written together with the Node's condition, and only on nodes that need it: those that are not sound, those
served by a plugin of unknown source, and those with something in `Memory`. Losing it starts a grace again, or forgets
a fault of which no other trace is left.
"""

from functools import lru_cache
from typing import Literal

import orjson

from accelpool.api.intent import Intent
from accelpool.api.model import Model, Stored
from accelpool.api.reasons import Reason, Step
from accelpool.api.repair import Accelerator
from accelpool.api.spec import Occasion
from accelpool.api.values import Moment


class Symptom(Model):
    """One cause that a node has shown since it fell short."""

    reason: Reason
    curable: bool = True
    cures: tuple[Step, ...] | None = None
    """In place of the reason's remedies, where the evidence said more."""
    ended: Moment | None = None
    """When another cause last took its place. None for the present one."""


class ReportedFault(Model):
    """What a Node condition or the plugin has said. Either can clear itself while the fault is still there."""

    source: str
    """The condition's type, or empty for the plugin."""
    status: str = ""
    reason: str = ""
    message: str
    since: Moment
    lasted: bool
    """Whether it has held for as long as its rule asks."""
    boot_id: str
    machine: str
    plugin: str
    """Each cure changes one of these three. The last is the UID of the plugin's pod."""
    vendor: str | None = None
    """That of the pool which heard it. A pool for the node's network cards, say, would not know what it means."""
    early: bool | None = None
    """Whether the driver may have been away when it was raised: in a start, a reconfiguration or a person's work."""
    settled: Moment | None = None
    """For such a report: since when that has been over."""
    brief: bool | None = None
    """Whether it has yet to stand for a grace. One check that timed out is enough to raise it."""


class MeasuredFault(Model):
    """What an exporter's figure has shown. It is kept until its cure is measured, since an exporter can fall silent."""

    exporter: str
    rule: str
    device: str
    identity: str | None = None
    """The device's UUID or serial number."""
    message: str
    code: str | None = None
    """For an error code, such as an Xid."""
    errors: int | None = None
    """For damage, the highest that its figure has been."""
    should_have: tuple[tuple[tuple[str, ...], int], ...] = ()
    """For a comparison with peers, the readings that they had."""
    has: int | None = None
    """The node's own reading at that time. If that falls further, it is another fault."""
    since: Moment
    lasted: bool
    """Whether it has held for as long as its rule asks."""
    boot_id: str
    machine: str
    like_nodes: int | None = None
    """How many like nodes gave figures when it began."""
    jobs: tuple[str, ...] | None = None
    """For a fault that an idle device may hide: the pods that load the device, by their short UIDs."""
    quiet_since: Moment | None = None
    """Since when such a fault has not shown."""
    quiet_at_work_since: Moment | None = None
    """The same, but it begins anew whenever the device has been idle for a grace."""
    idle_since: Moment | None = None
    """Since when the device has been idle, while `quiet_at_work_since` runs."""
    unseen_since: Moment | None = None
    """For a fault that has yet to last: since when it has not shown."""


class PeersCount(Model):
    """What like nodes had when this node was found to have less. It is kept for as long as the node is short."""

    capacity: int
    nodes: int
    since: Moment


class Peak(Model):
    """The most that a node has advertised of a resource for which no count is known."""

    sharing: str = ""
    """A fingerprint of all that is known to decide how many units each accelerator gives."""
    settings: str | None = None
    """The same, less what also changes when the plugin's pod is only replaced, or gets a new image."""
    since: Moment
    """Of a network resource: no later than the time when that many were first seen on offer."""
    capacity: int
    agreed: Moment | None = None
    """When like nodes were first seen to have the same."""
    peers: PeersCount | None = None
    may_be_leftover: bool | None = None
    """Whether the count is the same as under the sharing before, and has yet to be seen again a grace later."""
    replicas: int | None = None
    """How many times our plugin offers each device, if it offers them all, and whole."""
    devices: int | None = None
    """How many devices it had before that number was last changed."""
    had_some: bool | None = None
    """Whether the node once had this network resource, though its count is not known.

    That is so after the plugin was uninstalled, or if the resource was at 0 when we first saw the node. Such a node is
    not taken for one that was launched without the network.
    """

    @property
    def expected(self) -> int:
        return max(self.capacity, self.peers.capacity if self.peers else 0)


class Discovered(Model):
    """Feature discovery's labels on a node that lacks a device, and the capacity that they went with."""

    labels: dict[str, str]
    capacity: int


class TestResult(Model):
    outcome: Literal["Passed", "Failed", "CouldNotRun"]
    message: str
    at: Moment
    run: str
    """Names the run, so that its result is taken only once: the pod's UID, if there was a pod."""
    revision: str
    """A fingerprint of the test's image and command."""
    image: str | None = None
    """A fingerprint of the image that ran. The built-in test changes with the operator's."""
    boot_id: str
    cure: Literal["Reboot", "Recycle"] | None = None
    """None for a failure that stands only because no test has been able to run since."""
    confirmed: bool | None = None
    """Whether the run before it failed too."""
    one_share: bool | None = None
    """Whether the node's plugin has refused to give one container several shares of a device."""
    failed: tuple[Accelerator, ...] | None = None
    """The first few devices that have failed it."""
    worked_on: bool | None = None
    """For a failure: whether someone has had the node since. It is tested again when they give it back."""
    got_no_devices: bool | None = None
    """Whether it could not run because the runtime failed to hand the devices to its container."""


class ProbeResult(Model):
    outcome: Literal["Passed", "Failed", "CouldNotRun"]
    message: str
    at: Moment
    run: str
    """Names the run, so that its result is taken only once."""
    subject: str
    """A fingerprint of the boot and the plugin pod under which it ran."""
    about: str
    """The UID of the newest failing pod that it was run for, or "hang" for an exporter that hangs."""
    reason: Reason | None = None
    by_driver: bool | None = None
    """Whether the container started, and it was the driver that reported the fault."""
    failing_since: Moment | None = None
    """When the first of an unbroken series of failures was seen."""
    confirmed: bool | None = None
    """Whether that series is long enough to count against the machine. A run that could not be made does not end it."""
    vendor: str | None = None
    """Whose devices have failed it. A pass on the node's network cards, say, would not clear them."""


class Accusation(Model):
    """Workloads of two namespaces have failed on the node, and run on others. A cordon dries that evidence up."""

    reason: Reason
    message: str
    at: Moment
    boot_id: str


FailureKind = Literal["Device", "Network", "Own", "Stopped"]
"""Own is the job's own doing, or a preemption. Stopped is for a rank that only ended with the others."""


class JobFailure(Model):
    """An accelerator pod that has failed on the node. It outlives the pod."""

    run: str
    """A fingerprint of the pod's UID."""
    pod: str
    workload: str
    gang: str | None = None
    """A fingerprint of the job, where the pod may be one of several that work as one."""
    created: Moment
    at: Moment
    kind: FailureKind
    meaning: str | None = None
    proves_little: bool | None = None
    """Whether sound nodes show its error too, as when another rank has gone."""
    is_damage: bool | None = None
    """Whether its error tells of harm to this node's own device."""
    worked_elsewhere: bool | None = None
    is_common: bool | None = None
    """Whether this node has been found to be the only one in this failed attempt and others."""
    is_sole_suspect: bool | None = None
    """Whether that holds of attempts which share no other node, and whose other nodes have failed in no other."""
    is_disproved: bool | None = None
    """Whether the same job has worked on this node since, so that a gang's failure was not the node's doing."""
    is_answered: bool | None = None
    """Whether the node has passed its probe since."""
    has_alibi: bool | None = None
    """Whether its workload has had the same error on another node."""
    is_explained: bool | None = None
    """Whether it has a known cause: a proven fault of this node, or another rank or node of its gang."""

    @property
    def namespace(self) -> str:
        return self.pod.partition("/")[0]


class Acceptance(Intent):
    """A person's word that the node's present fault is to be tolerated."""

    key: str
    reasons: tuple[Reason, ...] = ()
    """Empty once the fault has gone."""
    lost: int = 0
    """Of its accelerators."""
    lost_interfaces: int | None = None
    """Of its network resources."""
    measured_devices: int | None = None
    """The most accelerators that its exporter has shown since. One that is withdrawn may be among them."""
    reports: tuple[str, ...] = ()
    """Fingerprints of what detectors and the plugin had reported."""


class HandBack(Model):
    """Someone has worked on the node while it showed a fault, and may have mended it."""

    at: Moment | None = None
    """When they gave it back. None while they still have it."""
    only_reported: bool | None = None
    """Whether nothing has yet to be tried again, so that only the monitor's word may be out of date."""


class Memory(Model):
    faults: tuple[ReportedFault, ...] = ()
    measured: tuple[MeasuredFault, ...] | None = None
    shared_alarms: dict[str, Moment] | None = None
    """The exporters' alarms that like nodes have all shown, and since when."""
    peak: Peak | None = None
    most_seen: int | None = None
    """The most accelerators that its driver has seen. Unlike the peak, no change of sharing resets it."""
    discovered: Discovered | None = None
    networks: dict[str, Peak] | None = None
    """By network resource."""
    network_loading_since: Moment | None = None
    """Since when it has waited for the driver of its network cards."""
    domain: str | None = None
    """Its NVLink domain. A node can lose that label when it breaks."""
    full_at: Moment | None = None
    """The time of the last pod that it turned away while other pods really held its devices."""
    test: TestResult | None = None
    test_owed: Occasion | None = None
    test_requested: bool | None = None
    """Someone asked for a test, so it is followed through even if the pool itself asks for none."""
    failed_before: bool | None = None
    """It failed its self-test, and has yet to be tested since a reboot or a change of the test."""
    probe: ProbeResult | None = None
    accusation: Accusation | None = None
    acceptance: Acceptance | None = None
    failures: tuple[JobFailure, ...] | None = None
    dark_since: Moment | None = None
    """Since when a node with damage has advertised nothing. Its condition's clock is then that of the damage."""
    hand_back: HandBack | None = None

    @property
    def has_plugins_report(self) -> bool:
        """Whether its plugin has withdrawn a device for a fault that a new plugin would know nothing of."""
        return any(not fault.source for fault in self.faults)

    @property
    def expires(self) -> bool:
        """Whether time alone can change it."""
        clocks = (self.full_at, self.network_loading_since, self.peak and self.peak.may_be_leftover)
        return bool(any(clocks) or self.faults or self.measured or self.probe or self.acceptance)


NOTHING = Memory()


class Observed(Stored):
    uid: str = ""
    """The Node's UID, so that a copy on another Node is ignored. It is empty in memory, so nodes can share this."""
    pool: str
    boot: str | None = None
    """The Node's `boot`, which the next three times are about."""
    started: Moment | None = None
    started_by: Moment | None = None
    ready_before: Moment | None = None
    short_since: Moment | None = None
    """Since when it has been short without a break, whatever the cause."""
    symptoms: tuple[Symptom, ...] = ()
    """The present one comes last."""
    unknown_plugin: bool | None = None
    """Whether something that we cannot see advertises its devices. While that restarts, no other trace is left."""
    has_advertised: bool | None = None
    """Whether it was sound before, though its status shows no trace of a device. A DRA driver's slices leave none."""
    memory: Memory | None = None


@lru_cache(maxsize=256)
def _one_copy(text: str) -> Observed:
    """Sound nodes that joined together remember the same, and a model is large."""
    return Observed.model_validate_json(text)


def read_observed(text: str, uid: str) -> Observed | None:
    """None if it cannot be read, or was written for another Node."""
    try:
        fields = orjson.loads(text)
        return _one_copy(orjson.dumps(fields | {"uid": ""}).decode()) if fields["uid"] == uid else None
    except (ValueError, TypeError, LookupError):
        return None


def annotation_of(observed: Observed | None, uid: str) -> str | None:
    return observed.but(uid=uid).dump() if observed else None
