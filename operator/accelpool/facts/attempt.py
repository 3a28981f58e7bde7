"""One step that was made on a node, or tried."""

from enum import StrEnum
from typing import Self

from pydantic import Field

from accelpool.api import names
from accelpool.api.model import Model
from accelpool.api.reasons import Step
from accelpool.api.text import fingerprint, quote
from accelpool.api.values import Moment
from accelpool.facts.node import Node
from accelpool.facts.observed import HandBack

TRIES = 3


class Result(StrEnum):
    INTENDED = "Intended"
    """Recorded, and perhaps not yet asked of the provider."""
    STARTED = "Started"
    REFUSED = "Refused"
    CURED = "Cured"
    FAILED = "Failed"


class Failure(StrEnum):
    """How a provider failed."""

    REFUSED = "Refused"
    """A definite no, such as a lack of rights."""
    TRANSIENT = "Transient"
    """An error that says nothing about the node, and after which nothing has happened: throttling, say."""
    DOUBTFUL = "Doubtful"
    """No answer: the call may have gone through."""
    UNSUITABLE = "Unsuitable"
    """It cannot act on this node at all."""


class Call(StrEnum):
    """What is known of the call for a reboot or a recycle. A retry that fails does not take an earlier call back."""

    UNKNOWN = "Unknown"
    ACCEPTED = "Accepted"


class Attempt(Model):
    step: Step
    result: Result = Field(validation_alias="phase", serialization_alias="phase")
    at: Moment
    """When it was first tried. With the node's UID, it names the attempt in the ledger and in a Job."""
    tried: Moment
    deadline: Moment
    subject: str
    """What the step should change: the plugin pod's UID, or the boot ID."""
    cause: str | None = None
    """For a reboot or a recycle, the reason of the verdict that it was made on."""
    over: Moment | None = None
    """When its repair ended."""
    network: str | None = None
    """For a restart of a network's plugin, its resource. A restart of one plugin says nothing about another."""
    dark: str | None = None
    """The resource that was at 0 before the step, and still was if the step failed. Empty if there was none."""
    requested: bool | None = None
    relapses: int | None = None
    """How many restarts before this one, in a row, cured the node for less than a grace."""
    then_recycle: bool | None = None
    """Whether the verdict offered Recycle, for when a reboot leaves no verdict to ask."""
    left: tuple[Step, ...] | None = None
    """If it failed on a fault, the steps that can cure that fault. Empty for one such as a bad cable."""
    hand_back: HandBack | None = None
    """For a reboot: a person has had the node since, while it was down."""

    provider: str | None = None
    call: Call | None = None
    in_place: bool | None = None
    """Whether the machine comes back as the same Node."""
    is_queued: bool | None = Field(default=None, validation_alias="expires", serialization_alias="expires")
    """Whether the call has only queued a Job, which can be cancelled, and which Kubernetes ends at the deadline."""
    label: tuple[str, str] | None = None
    """The key and value by which the platform is asked. It may act for as long as the node has them."""
    marks: tuple[str, ...] | None = None
    """The keys of the labels and taints that the provider puts on the node while it works."""

    failures: int | None = None
    refusals: int | None = None
    """How many of the latest failures, in a row, were a definite no."""
    failure: Failure | None = Field(default=None, validation_alias="fault", serialization_alias="fault")
    error: str | None = None

    @property
    def refused_for_good(self) -> bool:
        return (self.refusals or 0) >= TRIES or self.failure is Failure.UNSUITABLE

    @property
    def refusal(self) -> str:
        return f"{self.provider or 'the API server'} refused it: {quote(self.error or '', 200)}"

    def failed_on_another_fault(self, reason: str, remedies: tuple[Step, ...]) -> bool:
        """Whether it was neither made for a fault like this one, nor left one. A node can wait days for a person."""
        was_made_for_it = self.then_recycle if Step.RECYCLE in remedies else self.cause in (None, reason)
        has_other_cures = self.left is not None and not set(remedies) <= set(self.left)
        return has_other_cures and bool(self.requested or not was_made_for_it)

    @property
    def is_spent(self) -> bool:
        """A step that someone asked for, and that the node came back from, shows nothing about a later fault."""
        return self.result is Result.FAILED or (self.result is Result.CURED and not self.requested)

    def label_is_on(self, node: Node) -> bool:
        return self.label is not None and node.labels.get(self.label[0]) == self.label[1]

    def has_booted(self, node: Node) -> bool:
        """Whether the node has booted since. For a kubelet that reports no boot ID, becoming Ready counts."""
        return node.boot_id != self.subject or (not node.boot_id and node.ready and node.started >= self.at)

    def can_land(self, node: Node, now: float) -> bool:
        """Whether the provider may yet reboot or terminate the machine. No other code in a plan decides that.

        An accepted call stands until the machine has booted or gone. Past its deadline it ends sooner in two cases: a
        person has uncordoned the node, or the provider has given up and the machine is still running.
        """
        if not self.call:
            return False
        if self.label_is_on(node) and node.unschedulable:
            return True
        if self.has_booted(node) and (self.in_place or not self.step.replaces_machine):
            return False
        if now <= self.deadline:
            return True
        # A platform may change a recycle's label as it begins, so only a reboot ends with its label.
        has_given_up = self.is_queued or (self.label and not self.step.replaces_machine)
        return self.call is Call.ACCEPTED and node.unschedulable and not (has_given_up and node.ready)

    def after(self, failure: Failure, error: str, now: float) -> Self:
        failures = (self.failures or 0) + 1
        is_doubtful = Failure.DOUBTFUL in (failure, self.failure)
        return self.but(
            result=Result.REFUSED,
            call=self.call if is_doubtful or self.call is Call.ACCEPTED else None,
            tried=round(now, 3),
            failures=failures,
            refusals=(self.refusals or 0) + 1 if failure in (Failure.REFUSED, Failure.UNSUITABLE) else None,
            failure=Failure.DOUBTFUL if is_doubtful else failure,
            error=error,
        )

    def started(self) -> Self:
        call = Call.ACCEPTED if self.step.disruptive else None
        return self.but(result=Result.STARTED, call=call, failures=None, refusals=None, failure=None, error=None)

    def for_ledger(self) -> Self:
        """The copy that the ledger keeps, without the provider's errors.

        An unanswered call is copied as unanswered, so that it lapses at its deadline. Copied as accepted, a call that
        was never made would keep its node cordoned for ever.
        """
        started = self.started()
        return started if self.call is Call.ACCEPTED else started.but(result=Result.INTENDED, call=Call.UNKNOWN)


def job_name(step: Step, node_uid: str, attempt: float) -> str:
    return names.step_job_prefix(step) + fingerprint([node_uid, attempt])
