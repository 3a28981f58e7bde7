"""After a trial has failed: which nodes need their earlier plugin back, and what must wait for that.

A node is called dark when it advertises no device at all.
"""

from dataclasses import dataclass

from accelpool.api import names
from accelpool.api.reasons import State
from accelpool.health.verdict import Verdict
from accelpool.placement.installed import Canary, Halt, RolloutRecord, revision
from accelpool.rollout.awaiting import awaiting_template
from accelpool.rollout.context import RolloutContext, pod_revision, pod_uid


def halted(record: RolloutRecord, message: str, resume: str, now: float | None = None) -> RolloutRecord:
    batch = {node: canary.previous_pool for node, canary in (record.trials or {}).items()}
    halt = Halt(revision=revision(record.target), message=message, resume=resume, nodes=batch, at=now)
    return record.but(trials=None, halt=halt)


@dataclass(frozen=True)
class Aftermath:
    context: RolloutContext

    def failed_nodes(self) -> list[Verdict]:
        """After a halt, those that should have the last good settings back.

        They are the batch that failed, and any node that this trial or an earlier one left dark, or that joined in some
        trial and has never worked. One that goes dark with older settings has a fault of its own.
        """
        record, roster = self.context.record, self.context.roster
        if not (halt := record.halt) or halt.revision == revision(record.good):
            return []

        def is_dark_from_a_trial(verdict: Verdict) -> bool:
            was_tried = pod_revision(verdict) == halt.revision or verdict.node.name in (record.stranded or ())
            return not verdict.count.allocatable and (was_tried or verdict.never_advertised)

        suspects = (roster.members[name] for name in sorted({*halt.nodes, *roster.notable}) if name in roster.members)
        return [
            verdict
            for verdict in suspects
            if pod_revision(verdict) not in ("", revision(record.good))
            and verdict.node.labels.get(names.PLUGIN_LABEL) == verdict.pool.name
            and (verdict.node.name in halt.nodes or is_dark_from_a_trial(verdict))
        ]

    def _is_coming_back(self, verdict: Verdict, previous: str | None) -> bool:
        if previous and self.context.cluster.own_daemonset(previous):
            return True
        if names.PLUGIN_LABEL not in verdict.node.labels:
            return False
        # A count may be the last pod's, or a DRA driver's.
        time_to_start = self.context.grace if verdict.count.allocatable else self.context.deadline
        return not (ours := verdict.supply.ours) or self.context.now < ours.pod.created + time_to_start

    def is_undoing(self) -> bool:
        """Whether a node on which the settings failed has yet to get its earlier plugin back, or to start it."""
        halt, members = self.context.record.halt, self.context.roster.members
        batch = ((members[name], pool) for name, pool in (halt.nodes if halt else {}).items() if name in members)
        return bool(self.failed_nodes()) or any(self._is_coming_back(verdict, pool) for verdict, pool in batch)

    def _is_restoring(self) -> bool:
        """Whether a node on which the settings failed is still dark, and not yet given up. No trial begins then."""
        context, halt = self.context, self.context.record.halt
        if not halt:
            return False
        batch = filter(None, map(context.roster.members.get, halt.nodes))
        dark_since = (halt.at or verdict.since for verdict in batch if not verdict.count.allocatable)
        return any(context.now < since + 2 * context.deadline for since in dark_since)

    def template_must_stay(self) -> bool:
        """Whether new settings, or another try at halted ones, have to wait."""
        return self._is_restoring() or bool(awaiting_template(self.context))

    def never_restored(self, halt: Halt) -> dict[str, Canary]:
        """The first batch after a halt ends: the nodes that still run the failed settings, and advertise nothing.

        As canaries they are left alone by repair, which would otherwise take them for broken.
        """
        return {
            verdict.node.name: Canary(
                uid=verdict.node.uid,
                old_pod=pod_uid(verdict),
                began=round(self.context.now, 3),
                healthy=self.context.roster.count(State.HEALTHY) > 0,
                previous_pool=halt.nodes.get(verdict.node.name),
            )
            for verdict in self.failed_nodes()
            if not verdict.count.allocatable
        }

    def less_returned(self, halt: Halt) -> Halt:
        """A node is owed its earlier pool's plugin only once. After that, a handover may take that plugin away."""

        def is_back(name: str, previous: str | None) -> bool:
            node = self.context.cluster.nodes.get(name)
            return node is not None and node.labels.get(names.PLUGIN_LABEL) == previous

        return halt.but(nodes={name: None if is_back(name, pool) else pool for name, pool in halt.nodes.items()})

    def less_rescued(self, record: RolloutRecord) -> RolloutRecord:
        """The record without the stranded nodes that have since left, got another pod, or begun to advertise."""

        def is_still_dark(name: str, pod: str) -> bool:
            verdict = self.context.roster.members.get(name)
            return verdict is not None and pod_uid(verdict) == pod and not verdict.count.allocatable

        left = {name: pod for name, pod in (record.stranded or {}).items() if is_still_dark(name, pod)}
        return record.but(stranded=left or None)
