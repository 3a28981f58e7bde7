"""What the planner knows beyond the cluster's objects, and all that it knows about one node under repair."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from accelpool.api.reasons import Guard, State, Step
from accelpool.api.spec import Remediation
from accelpool.facts.attempt import Attempt
from accelpool.facts.cluster import Cluster
from accelpool.facts.node import Node
from accelpool.facts.record import RepairRecord
from accelpool.facts.repair import Repair
from accelpool.health.verdict import Verdict
from accelpool.repair.guards import Guards
from accelpool.repair.providers import Providers
from accelpool.rollout.install import Install


@dataclass(frozen=True)
class Obstacle:
    """Why the last try at a write came to nothing. It is kept in memory, until a try works or none is due."""

    guard: Guard
    message: str


@dataclass(frozen=True)
class RepairContext:
    providers: Providers
    install: Install
    quiet_until: float = 0
    """Nothing starts before this: the spec has just changed, or the API server has just come back."""
    obstacles: Mapping[str, Obstacle] = field(default_factory=dict)
    """By node."""


@dataclass(frozen=True)
class NodeRepair:
    verdict: Verdict
    record: RepairRecord
    guards: Guards
    context: RepairContext
    cluster: Cluster
    now: float
    request: Repair | None = None
    """The request whose step is being planned, if it is not one of the pool's own."""
    marks_as_offender: bool = False
    """Whether the step being planned puts on record that the machine is a repeat offender."""

    @property
    def node(self) -> Node:
        return self.verdict.node

    @property
    def policy(self) -> Remediation:
        return self.verdict.pool.spec.remediation

    @property
    def grace(self) -> float:
        return self.verdict.pool.spec.health.grace

    @property
    def grace_ends(self) -> float:
        """When the present verdict, good or bad, has lasted long enough to be acted on."""
        return max(self.verdict.since, self.node.started) + self.grace

    @property
    def is_spared(self) -> bool:
        """Whether it is Degraded through no fault of its own, such as one of set-up that all like nodes share."""
        return self.guards.roster.is_spared(self.verdict)

    @property
    def is_broken(self) -> bool:
        """Whether it has a fault of its own."""
        return self.verdict.state is State.DEGRADED and not self.is_spared

    @property
    def is_surely_broken(self) -> bool:
        """Whether that is more than the few seconds for which every kubelet's restart makes it look so."""
        return self.is_broken and bool(self.verdict.fatal or self.record.cause or self.now >= self.grace_ends)

    @property
    def is_fit(self) -> bool:
        """Whether there is no reason to keep jobs off it."""
        return self.verdict.reason.sound or self.is_spared

    @property
    def obstacle(self) -> Obstacle | None:
        return self.context.obstacles.get(self.node.name)

    @property
    def pending_call(self) -> Attempt | None:
        """The attempt whose call to the provider can still land."""
        return self.record.call(self.node, self.now)

    @property
    def is_wanted_down(self) -> bool:
        """Whether it is serving a request for a reboot or a recycle."""
        return self.record.open_request is not None and self.record.open_request.step in (Step.REBOOT, Step.RECYCLE)

    @property
    def is_kept_as_offender(self) -> bool:
        return bool(self.record.repeat_offender) and self.verdict.state is not State.IGNORED

    @property
    def is_planned(self) -> bool:
        """Whether the step being planned was asked for, on a node that could take jobs, or may in a moment."""
        if not self.request or self.is_surely_broken:
            return False
        may_be_restarting = self.now < self.verdict.since + self.verdict.pool.spec.health.startup_grace
        return self.node.ready or (bool(self.request.batch) and may_be_restarting)
