"""Rolling new settings out: which plugin pods to replace next, judged by what their nodes advertise afterwards.

A node that runs another pool's plugin is rolled the same way, by taking that pool's label off it.
A node is called dark when it advertises no device at all.
"""

from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property

from accelpool.api import names
from accelpool.api.reasons import Reason, State
from accelpool.api.spec import PluginSettings
from accelpool.facts.objects import DaemonSet
from accelpool.health.verdict import Verdict
from accelpool.placement.installed import Canary, RolloutRecord, is_being_recreated, owed_labels, revision
from accelpool.rollout.aftermath import Aftermath, halted
from accelpool.rollout.context import RolloutContext, is_current, pod_revision, pod_uid
from accelpool.safety.removal import DeletePluginPod, Removal, WithdrawPlugin


class _Result(Enum):
    NOT_REPLACED_YET = auto()
    DROPPED = auto()
    """It proves nothing either way."""
    LEFT = auto()
    NOT_BACK_YET = auto()
    FAILED = auto()
    WORKING = auto()
    PASSED = auto()


@dataclass(frozen=True)
class Canaries:
    """The rollout of the target in `context.record`, which is what the API server has stored."""

    context: RolloutContext

    @property
    def aftermath(self) -> Aftermath:
        return Aftermath(self.context)

    @cached_property
    def target(self) -> str:
        return revision(self.context.record.target)

    @cached_property
    def outdated(self) -> int:
        context = self.context
        counts = context.roster.revisions.items()
        return sum(n for key, n in counts if not is_current(*key, context.pool, self.target, context.cluster))

    def _is_outdated(self, verdict: Verdict) -> bool:
        label = verdict.node.labels.get(names.PLUGIN_LABEL)
        running = pod_revision(verdict)
        return label is not None and not is_current(label, running, verdict.pool, self.target, self.context.cluster)

    def _is_dark_from_earlier_target(self, verdict: Verdict) -> bool:
        record = self.context.record
        untried = verdict.node.name in (record.trials or ()) and pod_revision(verdict) != revision(record.good)
        return untried and not verdict.count.allocatable

    def _replacement(self, verdict: Verdict, *, undoing: bool = False) -> Removal | None:
        """What would give the node the DaemonSet's present template, if that is allowed now."""
        node, daemonset, cluster = verdict.node, self.context.daemonset, self.context.cluster
        label = node.labels.get(names.PLUGIN_LABEL, "")
        removal: Removal | None = None
        if label != verdict.pool.name:
            if verdict.supply.others or node.name in owed_labels(cluster):
                return None  # Without its label it would be left to someone else's plugin, or get the old label back.
            if is_being_recreated(label, cluster):
                return None  # There is no way back just now.
            removal = WithdrawPlugin(node, daemonset, fallback=cluster.own_daemonset(label))
        elif ours := verdict.supply.ours:
            undoing = undoing or self._is_dark_from_earlier_target(verdict)
            removal = DeletePluginPod(node, ours.pod, daemonset, undoing)
        # The kubelet would drop a second plugin along with ours. Such a node is a matter for a handover.
        two_plugins = not undoing and any(not plugin.ours for plugin in verdict.supply.serving)
        return removal if removal and not two_plugins and self.context.allows(removal, verdict) else None

    @cached_property
    def _replaceable(self) -> list[Verdict]:
        if not self.outdated:
            return []
        return [verdict for verdict in self.context.roster if self._is_outdated(verdict) and self._replacement(verdict)]

    def _works(self, verdict: Verdict, *, must_be_healthy: bool = False) -> bool:
        plugin = verdict.supply.ours
        if not plugin or plugin.pod.revision != self.target or plugin.running_since is None:
            return False
        if names.PLUGIN_LABEL not in verdict.node.labels:
            return False  # That is the pod of the pool which it is leaving, and it is about to go.
        if must_be_healthy:
            return verdict.state is State.HEALTHY
        return verdict.node.ready and verdict.count.allocatable > 0

    def _has_held(self, verdict: Verdict, *, must_be_healthy: bool = False) -> bool:
        now, started = self.context.now, verdict.supply.ours.running_since if verdict.supply.ours else None
        return now >= max(started or now, verdict.since if must_be_healthy else 0) + self.context.grace

    def _result(self, verdict: Verdict | None, canary: Canary) -> _Result:
        now, deadline = self.context.now, self.context.deadline
        if verdict and pod_uid(verdict) == canary.old_pod and self._is_outdated(verdict):
            # That is no failure of the new settings. It is chosen afresh before half of its time has gone.
            still_due = now < canary.began + deadline / 2 and self._replacement(verdict)
            return _Result.NOT_REPLACED_YET if still_due else _Result.DROPPED
        if not verdict or verdict.state is State.IGNORED:
            # An autoscaler or a health check may have taken it away for the very reason that the plugin broke it.
            return _Result.DROPPED if canary.worked else _Result.LEFT
        if not canary.old_pod and any(map(self._works, self.context.roster)):
            return _Result.DROPPED  # It was born short, and another node shows that the settings are not why.
        if not self._works(verdict, must_be_healthy=canary.healthy):
            return _Result.FAILED if now > canary.began + deadline else _Result.NOT_BACK_YET
        return _Result.PASSED if self._has_held(verdict, must_be_healthy=canary.healthy) else _Result.WORKING

    def _judged(self, record: RolloutRecord) -> RolloutRecord:
        canaries, proven, tried, resume = {}, record.proven, record.what_is_new, self.context.pool.resume
        stranded, now = dict(record.stranded or {}), self.context.now
        for name, canary in (record.trials or {}).items():
            verdict = self.context.member(name, canary.uid)
            result = self._result(verdict, canary)
            if result is _Result.LEFT:
                return halted(record, f"node {name} left before it had been seen to work with {tried}", resume, now)
            if result is _Result.FAILED and verdict:
                return halted(record, f"node {name} did not come back with {tried}: {verdict.finding}", resume, now)
            if result is _Result.PASSED:
                proven += 1
            elif result is not _Result.DROPPED:
                canaries[name] = canary.but(worked=result is _Result.WORKING or None)
            elif verdict and pod_uid(verdict) == canary.old_pod and self._is_dark_from_earlier_target(verdict):
                stranded[name] = canary.old_pod
        return record.but(trials=canaries or None, proven=proven, stranded=stranded or None)

    def _next_batch(self, proven: int) -> dict[str, Canary]:
        candidates = [verdict for verdict in self._replaceable if verdict.reason.sound]
        if candidates and not proven:
            # While a node cannot pull the image that it has, there may be no way back for one that works.
            stranded = [each for each in self._replaceable if each.reason is Reason.PLUGIN_IMAGE_PULL_FAILED]
            candidates = stranded or candidates
        elif not proven:
            # A node with a fault of its own is a poor canary, but better than none.
            candidates = [verdict for verdict in self._replaceable if verdict.count.allocatable]
        batch = {}
        for verdict in self.context.next_batch(candidates, proven):
            label = verdict.node.labels[names.PLUGIN_LABEL]
            batch[verdict.node.name] = Canary(
                uid=verdict.node.uid,
                old_pod=pod_uid(verdict),
                began=self.context.now,
                healthy=verdict.state is State.HEALTHY,
                previous_pool=label if label != verdict.pool.name else None,
            )
        return batch

    def _born_short(self) -> dict[str, Canary]:
        """Where no working node could try the settings first, a node that is Degraded with them is the canary."""
        roster = self.context.roster
        for name, verdict in sorted(roster.notable.items()):
            if (
                pod_revision(verdict) == self.target
                and verdict.state is State.DEGRADED
                and not verdict.count.allocatable
            ):
                canary = Canary(uid=verdict.node.uid, old_pod="", began=self.context.now, healthy=False)
                return {} if any(map(self._works, roster)) else {name: canary}
        return {}

    def _seen_to_work(self) -> bool:
        return any(self._works(verdict) and self._has_held(verdict) for verdict in self.context.roster)

    def could_move_on_to(self, successor: DaemonSet) -> bool:
        """Whether every node in mid-trial could be given that template at once.

        One that could not, such as a busy node when the sharing changes, would be left with unproven settings and no
        way back. So the trial must end first.
        """
        context = self.context
        afterwards = Canaries(replace(context, daemonset=successor))
        batch = ((context.member(name, each.uid), each) for name, each in (context.record.trials or {}).items())
        replaced = (verdict for verdict, canary in batch if verdict and pod_uid(verdict) not in ("", canary.old_pod))
        return all(map(afterwards._replacement, replaced))

    def advance(self, record: RolloutRecord, *, may_start: bool) -> RolloutRecord:
        """The record after judging the present batch and, if `may_start`, choosing the next."""
        record = self.aftermath.less_rescued(record)
        if record.halt:
            resumed = may_start and self.context.pool.resume not in ("", record.halt.resume)
            if resumed and not self.aftermath.template_must_stay():
                return record.but(halt=None, proven=0, trials=self.aftermath.never_restored(record.halt) or None)
            return record.but(halt=self.aftermath.less_returned(record.halt))
        record = self._judged(record)
        if record.halt or record.trials or self.context.pool.spec.dry_run or not self.context.template_is(self.target):
            return record
        if may_start and not record.handovers and (batch := self._next_batch(record.proven)):
            return record.but(trials=batch)
        if revision(record.good) != self.target and not (record.proven or self._seen_to_work()):
            # New nodes get the template even while no batch may start, so they are judged then too.
            return record.but(trials=self._born_short() or None)
        if self.outdated or not may_start:
            # The target is not good until the rollout has finished: a later batch may need the old settings back.
            return record
        return record.but(good=record.target, proven=0)

    def retarget(self, wanted: PluginSettings) -> RolloutRecord:
        """Nodes in the middle of a trial go first with the new settings too, so that no further node is put at risk."""
        record, members, now = self.context.record, self.context.roster.members, round(self.context.now, 3)
        if record.halt:
            canaries = self.aftermath.never_restored(record.halt)
        else:
            canaries = {
                name: canary.but(began=now, old_pod=pod_uid(members[name]) or canary.old_pod, worked=None)
                for name, canary in (record.trials or {}).items()
                if name in members
            }
        went_as_far_as_it_could = not (record.trials or record.halt) and (record.proven or self._seen_to_work())
        good = record.target if went_as_far_as_it_could else record.good
        return record.but(good=good, target=wanted, proven=0, halt=None, trials=canaries or None)

    def _followers(self) -> list[Verdict]:
        """Nodes that are not sound. Their own faults must not halt the rollout, so they are never canaries."""
        record = self.context.record
        unsound = [each for each in self._replaceable if not each.reason.sound and each.reason is not Reason.TESTING]
        if record.proven:
            return unsound
        if record.trials:
            return []
        return [verdict for verdict in unsound if not verdict.count.allocatable]  # They have nothing to lose.

    def _stuck_on_old_registry(self) -> list[Verdict]:
        """A mirror is no part of the settings, so no rollout brings a corrected one to the pods that cannot pull."""
        daemonset, trials = self.context.daemonset, self.context.record.trials or ()

        def is_stuck(verdict: Verdict) -> bool:
            if verdict.reason is not Reason.PLUGIN_IMAGE_PULL_FAILED or not (ours := verdict.supply.ours):
                return False
            has_these_settings = (ours.pod.owner_uid, ours.pod.revision) == (daemonset.uid, daemonset.revision)
            return has_these_settings and ours.pod.template_generation not in ("", daemonset.template_generation)

        return [each for name, each in self.context.roster.notable.items() if is_stuck(each) and name not in trials]

    def removals(self, *, may_start: bool, settled: bool) -> list[Removal]:
        """`settled` says that no change to the record is waiting to be stored."""
        record = self.context.record
        if not self.context.template_is(revision(record.current)):
            return []
        chosen = self._stuck_on_old_registry() if may_start and settled else []
        if may_start and not record.halt:
            chosen += [verdict for verdict in self._replaceable if verdict.node.name in (record.trials or ())]
            chosen += self._followers() if settled else []
        restores = (self._replacement(verdict, undoing=True) for verdict in self.aftermath.failed_nodes())
        return list(filter(None, (*map(self._replacement, chosen), *restores)))

    def is_being_tried(self) -> bool:
        """Whether some node runs settings that may yet fail. It ends even if the record cannot be moved on."""
        context = self.context
        for name, canary in (context.record.trials or {}).items():
            verdict = context.member(name, canary.uid)
            replaced = not verdict or pod_uid(verdict) != canary.old_pod or not self._is_outdated(verdict)
            if replaced and context.now < canary.began + 2 * (context.deadline + context.grace):
                return True
        return False
