"""An AcceleratorRepair."""

from dataclasses import dataclass

from pydantic import ValidationError

from accelpool.api import names
from accelpool.api.intent import Intent
from accelpool.api.model import first_error
from accelpool.api.repair import ACCEPT, HOLD, Machine, RepairPhase, RepairSpec, RepairStatus
from accelpool.api.text import fingerprint, rfc3339
from accelpool.api.values import parse_duration
from accelpool.facts import earlier_releases
from accelpool.facts.base import Body, Fact, identity, moment, part
from accelpool.facts.node import Node

_RESTORED = "It had ended, and was restored from a backup without its status."


@dataclass(frozen=True, slots=True, kw_only=True)
class Repair(Fact):
    created: float
    deleting: bool
    archived: bool
    """Whether it has the label that takes it out of the operator's sight."""
    spec: RepairSpec
    status: RepairStatus

    @property
    def group(self) -> str:
        return self.spec.node

    @property
    def step(self) -> str:
        """What it asks for. Empty for a mere record."""
        return self.spec.request.step if self.spec.request else ""

    @property
    def machine(self) -> Machine:
        return self.status.machine or Machine()

    @property
    def began(self) -> float:
        return moment(self.status.started_at) or self.created

    @property
    def ended(self) -> float:
        """0 while it is open."""
        return moment(self.status.ended_at)

    @property
    def is_withdrawn(self) -> bool:
        return not self.spec.request or self.spec.request.cancel or self.deleting or self.status.phase.ended

    @property
    def token(self) -> str:
        """Names the request. It is the same for a copy that was restored from a backup, though that has another UID."""
        boot_id = self.spec.request.boot_id if self.spec.request else ""
        return fingerprint([self.name, self.spec.node_uid, self.step, boot_id])

    @property
    def asks_for_a_step(self) -> bool:
        return self.step not in ("", ACCEPT, HOLD)

    @property
    def intent(self) -> Intent:
        request = self.spec.request
        return Intent(by=request.by or "" if request else "", at=self.created, reason=request.reason if request else "")

    @property
    def batch(self) -> str | None:
        return self.spec.request.batch if self.spec.request else None

    @property
    def evict_after(self) -> float | None:
        text = self.spec.request.evict_after if self.spec.request else None
        return None if text is None else parse_duration(text)

    def asks_of(self, node: Node) -> bool:
        """Whether it is a request that stands, for this very node. Only a hold outlasts the node's present boot."""
        request, subject = self.spec.request, (self.spec.node, self.spec.node_uid)
        is_in_time = request is not None and (request.boot_id == node.boot_id or request.step == HOLD)
        return is_in_time and subject == (node.name, node.uid) and not self.is_withdrawn

    def is_new_to(self, node: Node) -> bool:
        """Whether it stands, and the node has never taken it up."""
        return self.asks_of(node) and not self.status.started_at and self.token not in node.spent_requests

    def data(self, until: float, since: float = 0) -> Body:
        """As the commands print it, with the time lost in this period."""
        return {"name": self.name, **self.spec.wire(), **self.status.wire(), **self.status.lost(until, since).data()}


def parse_repair(body: Body) -> Repair:
    meta = body["metadata"]
    try:
        spec, status = RepairSpec.model_validate(body["spec"]), RepairStatus.model_validate(body.get("status") or {})
    except ValidationError as error:
        raise ValueError(first_error(error)) from None
    status = earlier_releases.repair_status(status)
    created, deleting = moment(meta.get("creationTimestamp")), bool(meta.get("deletionTimestamp"))
    archived = names.CLOSED_LABEL in part(meta, "labels")
    if archived and not body.get("status"):
        status = status.but(phase=RepairPhase.CANCELLED, ended_at=rfc3339(created), message=_RESTORED)
    return Repair(**identity(body), created=created, deleting=deleting, archived=archived, spec=spec, status=status)
