"""The state of one node's repair: the JSON in its annotation accelpool.io/repair.

A kubelet can write its own annotations, so a record only ever holds a step back or lets us undo one. Whether a node
needs a step comes from its verdict.
"""

from functools import lru_cache
from typing import Self

from pydantic import field_validator, model_validator

from accelpool.api import names
from accelpool.api.intent import Intent
from accelpool.api.model import Model, Stored, UnreadableError
from accelpool.api.phases import Phase
from accelpool.api.reasons import CURES, Reason, Step
from accelpool.api.repair import RepairPhase, RequestedStep
from accelpool.api.text import clip
from accelpool.api.values import Moment
from accelpool.facts import earlier_releases
from accelpool.facts.attempt import Attempt, Result
from accelpool.facts.node import Node

MEMORY = 24 * 60 * 60
_NEED_AN_ATTEMPT = (Phase.RESTARTING, Phase.CALLING, Phase.BACKOFF, Phase.AWAITING, Phase.OVERDUE)


def short_uid(uid: str) -> str:
    """Enough of a UID to tell a node's pods apart."""
    return uid[-12:]


class Draining(Model):
    """A drain that has begun."""

    step: Step
    until: Moment
    """For so long it keeps its concurrency slot, even while a pod is slow to go."""
    pods: tuple[str, ...]
    """Those that were there at its start, by `short_uid`. No other is evicted."""


class Cordon(Model):
    at: Moment
    ours: bool
    """False for a node that someone else has cordoned. We never lift that cordon."""
    shared: bool | None = None
    """Whether a tool that may uncordon the node is at work on it. An uncordon is then no person's word."""


class Requested(Model):
    """The request that the node is serving, or served last."""

    key: str
    step: RequestedStep
    at: Moment
    batch: str | None = None
    last_test: str | None = None
    """The run of the self-test whose result the node had before."""
    outcome: RepairPhase | None = None
    why: str | None = None


class Hold(Intent):
    key: str
    until: Moment | None = None


class Fault(Model):
    """Enough of a verdict to tell a later fault from this one."""

    reason: str
    """Empty if it is not known. The next fault that is seen then counts as this one."""
    lost: int = 0
    fatal: bool | None = None
    reports: tuple[str, ...] | None = None
    """A fingerprint of each thing that detectors and exporters had shown, with the boot in which they first did."""


class RepairRecord(Stored):
    uid: str
    phase: Phase = Phase.IDLE
    since: Moment | None = None
    """When it entered that phase."""
    step: Step | None = None
    """The step that is under way, or that was made last."""
    began: Moment | None = None
    """When the present repair began. None between repairs."""
    forget: Moment | None = None
    """When the annotation may be removed."""
    cordon: Cordon | None = None
    attempts: tuple[Attempt, ...] = ()
    draining: Draining | None = None
    cause: str | None = None
    """The reason of the verdict that the present repair began with."""
    fault: Fault | None = None
    """What the node had at the last step, or when someone uncordoned it."""
    restarts: tuple[int, ...] | None = None
    """When its plugin was last restarted for a fault, in seconds since 1970."""

    counted: int | None = None
    """When the last repair began that counts against the machine, in seconds since 1970."""
    counts_if_rebooted: str | None = None
    """A boot ID. Nothing has shown damage, so the present repair counts only if the node leaves this boot."""
    forgiven: int | None = None
    """When someone accepted the node. Earlier repairs no longer count against the machine."""
    repeat_offender: bool | None = None
    """Only a person lifts its cordon."""

    request: Requested | None = None
    by_request: bool | None = None
    """Whether all that the present repair has done was asked for."""
    hold: Hold | None = None

    @field_validator("attempts")
    @classmethod
    def _one_for_each_cure(cls, attempts: tuple[Attempt, ...]) -> tuple[Attempt, ...]:
        if len({attempt.step for attempt in attempts}.intersection(CURES)) < len(attempts):
            raise ValueError(f"must have at most one each of {', '.join(CURES)}, and no other")
        return attempts

    @model_validator(mode="after")
    def _has_the_attempt_of_its_phase(self) -> Self:
        if self.phase in _NEED_AN_ATTEMPT and not (self.step and self.attempt(self.step)):
            raise ValueError(f"the phase {self.phase} needs a step, and an attempt at it")
        return self

    def attempt(self, step: Step) -> Attempt | None:
        return next((attempt for attempt in self.attempts if attempt.step is step), None)

    @property
    def current(self) -> Attempt | None:
        """The attempt that the phase is about."""
        return self.attempt(self.step) if self.step and self.phase in _NEED_AN_ATTEMPT else None

    def call(self, node: Node, now: float) -> Attempt | None:
        """The attempt whose call can still land. While there is one, the node keeps its cordon and its slot."""
        return next((attempt for attempt in reversed(self.attempts) if attempt.can_land(node, now)), None)

    def open_recycle(self, now: float) -> Attempt | None:
        """The recycle whose call is still on record and within its deadline. A boot alone does not end it."""
        recycle = self.attempt(Step.RECYCLE)
        return recycle if recycle and recycle.call and now <= recycle.deadline else None

    def has_slot(self, node: Node, now: float) -> bool:
        return self.phase.holds_slot or (self.call(node, now) or self.open_recycle(now)) is not None

    @property
    def under_repair(self) -> bool:
        return self.began is not None or self.cordon is not None

    @property
    def has_our_cordon(self) -> bool:
        return self.cordon is not None and self.cordon.ours

    def is_in_a_persons_hands(self, node: Node) -> bool:
        """Whether a person has taken the node out of service, so that it gets only the steps that they ask for."""
        return bool(self.hold) or (node.unschedulable and not self.has_our_cordon)

    @property
    def gives_up_an_overdue_slot(self) -> bool:
        """Whether the node would be out of service anyway: it is on hold, or was down before a requested step."""
        attempt = self.requested_attempt
        return bool(self.hold or (attempt and attempt.cause == Reason.NODE_NOT_READY))

    @property
    def is_cordoned_for_a_fault(self) -> bool:
        """By us, and for one that has not gone."""
        return self.has_our_cordon and bool(self.cause) and self.phase is not Phase.RECOVERING

    def restarts_in_a_day(self, now: float) -> tuple[int, ...]:
        return tuple(at for at in self.restarts or () if at > now - MEMORY)

    def unfinished(self, step: Step) -> Attempt | None:
        """The attempt that another try at this step would continue."""
        attempt = self.attempt(step)
        return attempt if attempt and attempt.result in (Result.INTENDED, Result.REFUSED) else None

    def draining_for(self, step: Step) -> Draining | None:
        return self.draining if self.draining and self.draining.step is step else None

    @property
    def open_request(self) -> Requested | None:
        return self.request if self.request and not self.request.outcome else None

    @property
    def requested_attempt(self) -> Attempt | None:
        asked = self.request
        made = (each for each in self.attempts if asked and each.step == asked.step and each.tried >= asked.at)
        return next((attempt for attempt in made if attempt.requested), None)

    # Changed copies.

    def entering(self, phase: Phase, now: float) -> Self:
        since = self.since if phase is self.phase and self.since else round(now, 3)
        return self.but(phase=phase, since=since, forget=round(now + MEMORY, 3))

    def at_rest(self, node: Node, now: float) -> Self:
        """In the phase that follows a step which has ended, failed or been called off."""
        if call := self.call(node, now):
            phase = Phase.OVERDUE if call.result is Result.FAILED or now > call.deadline else Phase.BACKOFF
            return self.but(step=call.step).entering(phase, now)
        spent = tuple(attempt.but(call=None) for attempt in self.attempts)
        phase = Phase.HELD if self.hold else Phase.CORDONED if self.cordon else Phase.IDLE
        return self.but(attempts=spent).entering(phase, now)

    def with_attempt(self, attempt: Attempt) -> Self:
        return self.but(step=attempt.step, attempts=(*self.without(attempt.step).attempts, attempt))

    def without(self, step: Step) -> Self:
        return self.but(attempts=tuple(attempt for attempt in self.attempts if attempt.step is not step))

    def with_request_ended(self, outcome: RepairPhase, why: str) -> Self:
        return self.but(request=self.request.but(outcome=outcome, why=clip(why, 550)) if self.request else None)

    def ended(self, now: float) -> Self:
        """Between repairs. The attempts that were made stay, for a relapse to go on from. A hold keeps its cordon."""
        made = tuple(
            attempt.but(call=None, over=attempt.over or round(now, 3))
            for attempt in self.attempts
            # A step that was asked for, and only took too long, shows nothing about a later fault.
            if attempt.result is Result.CURED or (attempt.result is Result.FAILED and not attempt.requested)
        )
        over = dict.fromkeys(("step", "began", "draining", "cause", "fault", "repeat_offender", "by_request"))
        ended = self.but(attempts=made, cordon=self.cordon if self.hold else None, **over)
        return ended.entering(Phase.HELD if self.hold else Phase.IDLE, now)


@lru_cache(maxsize=2048)
def _last_read(uid: str) -> dict[str | None, RepairRecord | UnreadableError]:
    """One entry for each node. A cache by text would fill up with the records that each write has replaced."""
    return {}


def _read(text: str | None, uid: str) -> RepairRecord | UnreadableError:
    if text not in (known := _last_read(uid)):
        known.clear()
        known[text] = _parse(text, uid)
    return known[text]


def _parse(text: str | None, uid: str) -> RepairRecord | UnreadableError:
    try:
        record = RepairRecord.load(text, earlier_releases.repair_record) if text is not None else None
    except UnreadableError as error:
        return UnreadableError(str(error))  # A copy with no traceback, since it is cached.
    if record and record.uid != uid:
        return RepairRecord(uid=uid, forget=0)  # Copied from another node, with its manifest: it is not about this one.
    return record or RepairRecord(uid=uid)


def why_unreadable(node: Node) -> str | None:
    record = _read(node.annotations.get(names.REPAIR_ANNOTATION), node.uid)
    return str(record) if isinstance(record, UnreadableError) else None


def read_record(node: Node) -> RepairRecord:
    """The node's record. It is empty if the node has none, or if `why_unreadable`."""
    record = _read(node.annotations.get(names.REPAIR_ANNOTATION), node.uid)
    if isinstance(record, UnreadableError):
        record = RepairRecord(uid=node.uid)
    if node.cordoned_by_us and not record.cordon:
        # The record was removed, but the API server still knows whose the cordon is.
        cordon = Cordon(at=node.condition.changed if node.condition else node.created, ours=True)
        return record.but(cordon=cordon, phase=Phase.CORDONED if record.phase.is_at_rest else record.phase)
    return record


def is_overridden(node: Node) -> bool:
    """Whether someone has ended the node's repair by uncordoning it."""
    return read_record(node).phase is Phase.OVERRIDDEN
