"""The change to a pool's own plugin: which nodes try new settings next, and when those count as good.

A node that runs another pool's plugin is rolled the same way, by taking that pool's label off it.
"""

from dataclasses import dataclass, replace
from functools import cached_property

from accelpool.api import names
from accelpool.api.phases import SwapPhase
from accelpool.api.reasons import Reason, State
from accelpool.api.spec import PluginSettings
from accelpool.facts.objects import DaemonSet
from accelpool.health.verdict import Verdict
from accelpool.placement.installed import RolloutRecord, Swap, is_being_recreated, owed_labels, revision
from accelpool.rollout import reverts
from accelpool.rollout.awaiting import template_must_stay
from accelpool.rollout.context import RolloutContext, is_current, pod_revision, pod_uid
from accelpool.rollout.swaps import advertises, new_swap
from accelpool.safety.removal import DeletePluginPod, Removal, WithdrawPlugin


def _has_working_plugin(verdict: Verdict) -> bool:
    """A fault of the network, or one that only a monitor sees, leaves a node with a plugin to lose."""
    is_whole = advertises(verdict) and not verdict.count.short and verdict.reason is not Reason.TESTING
    return verdict.reason.sound or is_whole


@dataclass(frozen=True)
class Canaries:
    """The `Change` to the target in `context.record`, which is what the API server has stored."""

    context: RolloutContext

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

    def removal(self, verdict: Verdict, *, undoing: bool = False) -> Removal | None:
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
            undoing = undoing or (node.name in self.context.record.swaps and self.context.is_dark_from_a_trial(verdict))
            removal = DeletePluginPod(node, ours.pod, daemonset, undoing)
        # The kubelet would drop a second plugin along with ours. Such a node is a matter for a handover, unless
        # settings that were never proven may be why it is dark.
        is_ours_to_mend = undoing or self.context.is_dark_with_unproven_settings(verdict)
        two_plugins = not is_ours_to_mend and any(not plugin.ours for plugin in verdict.supply.serving)
        would_offer_damage = not undoing and verdict.memory.has_plugins_report and verdict.count.allocatable > 0
        if not removal or two_plugins or would_offer_damage:
            return None
        return removal if self.context.allows(removal, verdict) else None

    @cached_property
    def _replaceable(self) -> list[Verdict]:
        if not self.outdated:
            return []
        return [verdict for verdict in self.context.roster if self._is_outdated(verdict) and self.removal(verdict)]

    def is_untouched(self, verdict: Verdict, swap: Swap) -> bool:
        return pod_uid(verdict) == swap.old_pod and self._is_outdated(verdict)

    def is_stopping(self, verdict: Verdict, swap: Swap) -> bool:
        return any(plugin.pod.uid == swap.old_pod for plugin in verdict.supply.plugins)

    def _started(self, verdict: Verdict) -> float | None:
        """With no label, the pod is that of the pool which the node is leaving, and is about to go."""
        plugin, is_labelled = verdict.supply.ours, names.PLUGIN_LABEL in verdict.node.labels
        return plugin.running_since if plugin and is_labelled and plugin.pod.revision == self.target else None

    def runs_since(self, verdict: Verdict, swap: Swap) -> float | None:
        started = self._started(verdict)
        return None if started is None else max(started, verdict.since if swap.must_be_healthy else 0)

    def has_own_fault(self, verdict: Verdict, swap: Swap) -> bool:
        """For a node that was born short, once another shows that the settings are not why."""
        return not swap.old_pod and self._works_somewhere()

    def _works_somewhere(self, for_seconds: float = 0) -> bool:
        starts = (self._started(verdict) for verdict in self.context.roster if advertises(verdict))
        return any(at is not None and (not for_seconds or self.context.now >= at + for_seconds) for at in starts)

    def _next_batch(self, proven: int) -> dict[str, Swap]:
        candidates = [verdict for verdict in self._replaceable if _has_working_plugin(verdict)]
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
            back_to = label if label != verdict.pool.name else None
            batch[verdict.node.name] = new_swap(verdict, self.context.now, old_pod=pod_uid(verdict), back_to=back_to)
        return batch

    def _born_short(self) -> dict[str, Swap]:
        """Where no working node could try the settings first, a node that is Degraded with them is the canary."""
        for name, verdict in sorted(self.context.roster.notable.items()):
            if (
                pod_revision(verdict) == self.target
                and verdict.state is State.DEGRADED
                and not verdict.count.allocatable
            ):
                canary = new_swap(verdict, self.context.now, phase=SwapPhase.STARTING)
                return {} if self._works_somewhere() else {name: canary}
        return {}

    def _has_worked(self, record: RolloutRecord) -> bool:
        return bool(record.proven) or self._works_somewhere(self.context.grace)

    def could_move_on_to(self, successor: DaemonSet) -> bool:
        """Whether every node in mid-trial could be given that template at once.

        One that could not, such as a busy node when the sharing changes, would be left with unproven settings and no
        way back. So would one that has left the pool. Then the trial must end first.
        """
        context = self.context
        afterwards = Canaries(replace(context, daemonset=successor))
        if any(map(context.has_left, context.record.canaries)):
            return False
        batch = ((context.member(name, each.uid), each) for name, each in context.record.canaries.items())
        replaced = (verdict for verdict, swap in batch if verdict and pod_uid(verdict) not in ("", swap.old_pod))
        return all(map(afterwards.removal, replaced))

    def with_next_batch(self, record: RolloutRecord, *, may_start: bool) -> RolloutRecord:
        """For a record whose swaps have been moved on. With no batch left, the target becomes the good settings."""
        context = self.context
        if record.halt:
            is_resumed = may_start and context.record.halt and context.pool.resume not in ("", record.halt.resume)
            return reverts.after_halt(record, context) if is_resumed and not template_must_stay(context) else record
        if record.canaries or context.pool.spec.dry_run or not context.template_is(self.target):
            return record
        if may_start and not record.trials and (batch := self._next_batch(record.proven)):
            return record.but(swaps=record.swaps | batch)
        if revision(record.good) != self.target and not self._has_worked(record):
            # New nodes get the template even while no batch may start, so they are judged then too.
            return record.but(swaps=self._born_short() | record.swaps)
        # The target is not good until the rollout has finished: a later batch may need the old settings back.
        return record if self.outdated or not may_start else record.but(good=record.target, proven=0)

    def retarget(self, wanted: PluginSettings) -> RolloutRecord:
        """Nodes in the middle of a trial go first with the new settings too, so that no further node is put at risk."""
        record, members = self.context.record, self.context.roster.members
        if record.halt:
            return reverts.after_halt(record, self.context).but(target=wanted)
        good = record.target if not record.canaries and self._has_worked(record) else record.good
        afresh = {"phase": SwapPhase.PENDING, "began": round(self.context.now, 3), "working_since": None}
        for name, swap in record.canaries.items():
            again = swap.but(old_pod=pod_uid(members[name]) or swap.old_pod, **afresh) if name in members else None
            record = record.with_swap(name, again)
        return record.but(good=good, target=wanted, proven=0)

    def _followers(self) -> list[Verdict]:
        """Nodes whose count is wrong. Their own faults must not halt the rollout, so they are never canaries."""
        record = self.context.record
        untested = (each for each in self._replaceable if each.reason is not Reason.TESTING)
        unsound = [each for each in untested if not _has_working_plugin(each)]
        if record.proven:
            return unsound
        if record.canaries:
            return []
        return [verdict for verdict in unsound if not verdict.count.allocatable]  # They have nothing to lose.

    def _stuck_on_old_registry(self) -> list[Verdict]:
        """A mirror is no part of the settings, so no rollout brings a corrected one to the pods that cannot pull."""
        daemonset, trials = self.context.daemonset, self.context.record.canaries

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
            canaries = record.canaries
            chosen += [verdict for verdict in self._replaceable if verdict.node.name in canaries]
            chosen += self._followers() if settled else []
        # An edit that is yet to be stored may end the halt, and start a trial beside a node that is being restored.
        failed = (each for each in reverts.failed_nodes(self.context) if settled or not _has_working_plugin(each))
        restores = (self.removal(verdict, undoing=True) for verdict in failed)
        return list(filter(None, (*map(self.removal, chosen), *restores)))

    def is_being_tried(self) -> bool:
        """Whether some node runs settings that may yet fail. It ends even if the record cannot be moved on."""
        context = self.context
        patience = 2 * (context.deadline + context.grace)
        recent = ((context.member(name, swap.uid), swap) for name, swap in context.record.canaries.items())
        return any(
            context.now < swap.began + patience and not (verdict and self.is_untouched(verdict, swap))
            for verdict, swap in recent
        )
