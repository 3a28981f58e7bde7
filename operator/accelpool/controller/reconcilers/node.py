"""The writes for one node that take nothing away: its labels, its condition, its taints, and its release."""

from collections.abc import Awaitable, Callable
from functools import partial

from accelpool.act import fences, marks
from accelpool.act.nodes import Nodes, condition_says, condition_status
from accelpool.api import names
from accelpool.api.backoff import backoff
from accelpool.controller.queue import WorkQueue
from accelpool.controller.shared import Shared
from accelpool.facts.node import Node
from accelpool.facts.observed import annotation_of
from accelpool.health.memory import outliving_the_pool
from accelpool.health.verdict import Verdict
from accelpool.repair.decision import Decision, Write
from accelpool.repair.release import release, why_kept
from accelpool.repair.story import story

NodeWrite = Callable[[], Awaitable[None]]

# How long a write waits for the node's first inspection: briefly for news, longer for what a restart would repeat.
_PATIENCE = 0.4
_PATIENCE_IF_KNOWN = 30
_FREE_UNTAINTS, _LONGEST_PAUSE = 3, 600


def _is_news(verdict: Verdict | None) -> bool:
    """A change of state goes ahead of the mere updates to messages, of which a mass repair makes thousands."""
    stored = verdict.node.condition if verdict else None
    return verdict is not None and (not stored or stored.status != condition_status(verdict))


class NodeReconciler:
    def __init__(self, shared: Shared, plugin_is_stalled: Callable[[str], bool], stepping: set[str]) -> None:
        self.queue = WorkQueue("node", self._reconcile, 16, shared.changes.node_changed)
        self._shared, self._state, self._recorder = shared, shared.state, shared.recorder
        self._nodes, self._plugin_is_stalled, self._stepping = Nodes(shared.observer), plugin_is_stalled, stepping
        self._awaiting_inspection: set[str] = set()
        self._awaiting_untaint: set[str] = set()
        self._untainted: dict[str, tuple[int, float]] = {}
        """By UID: how often a node's startup taint has been removed lately, and when last."""

    def queue_work(self, nodes: set[str]) -> None:
        for name in sorted(nodes | self._awaiting_inspection | self._awaiting_untaint):
            if self._due(name):
                self.queue.add(name, urgent=_is_news(self._state.verdicts.get(name)))
        if self._awaiting_inspection:
            self._shared.changes.wake_in(_PATIENCE / 4)

    def queue_news(self, nodes: set[str]) -> None:
        for verdict in filter(None, map(self._unplanned_news, sorted(nodes | self._awaiting_inspection))):
            if self._awaits_inspection(verdict):
                self._awaiting_inspection.add(verdict.node.name)
                self._shared.changes.wake_in(_PATIENCE / 4)
            else:
                self._awaiting_inspection.discard(verdict.node.name)
                self.queue.add(verdict.node.name, urgent=True)

    def _unplanned_news(self, name: str) -> Verdict | None:
        """A change of state is the one write that does not wait for the pool's next plan."""
        verdict = self._state.verdicts.get(name)
        if not verdict or verdict.pool.name not in self._state.decisions or not _is_news(verdict):
            return None
        return verdict if verdict.node.labels.get(names.POOL_LABEL) == verdict.pool.name else None

    async def _reconcile(self, name: str) -> None:
        self._shared.require_judged(name)
        verdict = None if self._shared.is_decided(name) else self._unplanned_news(name)
        if verdict and not self._awaits_inspection(verdict):
            decision = self._state.forecast(verdict, self._shared.now())
            await self._condition(
                verdict, decision, story(verdict, self._state.rosters[verdict.pool.name], self._state.cluster, decision)
            )
            return
        self._shared.require_decided(name)
        if writes := self._due(name):
            # Only one is made, as the node must then be judged again. One that keeps failing must not starve the rest.
            await writes[self.queue.failures[name] % len(writes)]()
            self._shared.changes.node_changed(name)

    def _due(self, name: str) -> list[NodeWrite]:
        self._awaiting_inspection.discard(name)
        self._awaiting_untaint.discard(name)
        state = self._state
        if name in state.strays and (node := state.cluster.nodes.get(name)):
            return self._release(node)
        verdict = state.verdicts.get(name)
        if not verdict or verdict.pool.name not in state.decisions:
            return []
        if self._awaits_inspection(verdict):
            self._awaiting_inspection.add(name)
            return []
        writes: list[NodeWrite] = []
        if labels := self._allowed(
            marks.labels_to_change(verdict, may_place=verdict.supply.wanted and self._may_place(verdict))
        ):
            writes.append(partial(self._label, verdict, labels))
        if (taint := marks.taint_to_remove(verdict)) and self._may_untaint(verdict.node):
            writes.append(partial(self._untaint, verdict, taint))
        writes += self._fences(verdict)
        decision = state.decision(verdict)
        # While a step is being made, a message would be outdated at once, and writing it would make the step retry.
        acting = name in self._stepping or (decision and decision.action and not decision.held_back)
        message = story(verdict, state.rosters[verdict.pool.name], state.cluster, decision)
        if not condition_says(verdict, None if acting else message):
            writes.append(partial(self._condition, verdict, decision, message))
        return writes

    def _fences(self, verdict: Verdict) -> list[NodeWrite]:
        node, cluster, writes = verdict.node, self._state.cluster, list[NodeWrite]()
        if not (fences.is_or_was_cordoned(node) or node.own_taints or names.SHIELD_ANNOTATION in node.annotations):
            return writes
        wanted = fences.taints_wanted(verdict, cluster, self._shared.now())
        if wanted != node.own_taints:
            writes.append(partial(self._taint, node, verdict.pool.name, wanted))
        may_shield = cluster.installation.mode != "observe"
        if changes := fences.shield_changes(node, cluster, wanted=may_shield and fences.needs_shield(verdict)):
            writes.append(partial(self._nodes.annotate, node, changes))
        return writes

    async def _taint(self, node: Node, pool: str, wanted: set[str]) -> None:
        added, removed = wanted - node.own_taints, node.own_taints - wanted
        await self._nodes.change_taints(node, added, removed)
        for key in sorted(added | removed):
            self._recorder.say(pool, node.name, "Tainted" if key in added else "Untainted", key)

    def _may_untaint(self, node: Node) -> bool:
        """A Machine API puts a MachineSet's taints back as fast as we can remove them, so we pause ever longer."""
        times, last = self._untainted.get(node.uid, (0, 0.0))
        pause = backoff(1, times - _FREE_UNTAINTS, _LONGEST_PAUSE) if times >= _FREE_UNTAINTS else 0
        if (left := last + pause - self._shared.now()) > 0:
            self._awaiting_untaint.add(node.name)
        return left <= 0

    def _allowed(self, labels: marks.Labels) -> marks.Labels:
        """The plugin's label makes a pod."""
        is_limited = self._state.cluster.installation.limit
        return {key: value for key, value in labels.items() if not is_limited or key != names.PLUGIN_LABEL}

    def _may_place(self, verdict: Verdict) -> bool:
        """Once its pods have been read since the last change, and the DaemonSet is as current as it is going to be."""
        pool, install = verdict.pool.name, self._state.installs[verdict.pool.name]
        current = install.spec is None or install.spec_applied or self._plugin_is_stalled(pool)
        return current and self._shared.inspector.is_current(verdict, self._shared.now())

    def _awaits_inspection(self, verdict: Verdict) -> bool:
        waited, stored = self._shared.inspector.awaited_for(verdict.node.name), verdict.node.condition
        known = stored and stored.reason and (stored.reason.short or stored.reason is verdict.reason)
        # Too many rejections are no fault on a node that is full, which only its pods can show.
        patient = known or verdict.suspicion or (stored and stored.suspicion)
        return waited is not None and waited < (_PATIENCE_IF_KNOWN if patient else _PATIENCE)

    async def _label(self, verdict: Verdict, labels: marks.Labels) -> None:
        await self._nodes.write(verdict.node, labels)
        if label := labels.get(names.PLUGIN_LABEL):
            self._recorder.say(
                verdict.pool.name, verdict.node.name, "PluginPlaced", f"it gets the plugin of pool {label}"
            )

    async def _untaint(self, verdict: Verdict, key: str) -> None:
        node, pool, now = verdict.node, verdict.pool.name, self._shared.now()
        await self._nodes.change_taints(node, (), (key,))
        self._recorder.say(pool, node.name, "StartupTaintRemoved", verdict.message)
        self._untainted = {uid: each for uid, each in self._untainted.items() if now < each[1] + 2 * _LONGEST_PAUSE}
        times = self._untainted.get(node.uid, (0, 0))[0] + 1
        self._untainted[node.uid] = times, now
        if times == _FREE_UNTAINTS:
            message = f"Something keeps putting the taint {key} back. Set it through the kubelet, not in a MachineSet."
            self._recorder.say(pool, node.name, "StartupTaintContested", message, warning=True)
            self._recorder.events.about_node(node, pool, "StartupTaintContested", message, warning=True)

    async def _condition(self, verdict: Verdict, decision: Decision | None, message: str) -> None:
        await self._nodes.set_condition(verdict, message, self._shared.now())
        self._recorder.condition_written(verdict, decision)

    def _release(self, node: Node) -> list[NodeWrite]:
        """The taint accelpool.io/unsafe stays, with the memory of its fault."""
        cluster, writes = self._state.cluster, list[NodeWrite]()
        labels, is_kept = (
            self._allowed(marks.release_labels(node, cluster)),
            why_kept(node, cluster, self._shared.now()),
        )
        if is_kept:
            # The pool's label stays for as long as the record does, so that `accelpool release` can find the node.
            labels = {key: value for key, value in labels.items() if value}
        # A verdict that nobody keeps up must not stay for others to act on.
        kept = outliving_the_pool(node)
        if node.condition or node.annotations.get(names.OBSERVED_ANNOTATION) != annotation_of(kept, node.uid):
            writes.append(partial(self._nodes.remove_condition, node, kept))
        if not is_kept and names.HOLD_TAINT in node.own_taints:
            writes.append(partial(self._nodes.change_taints, node, (), (names.HOLD_TAINT,)))
        if not is_kept and (changes := fences.shield_changes(node, cluster, wanted=False)):
            writes.append(partial(self._nodes.annotate, node, changes))
        if (write := None if is_kept else release(node)) or labels:
            writes.append(partial(self._unmark, node, labels, write))
        return writes

    async def _unmark(self, node: Node, labels: marks.Labels, write: Write | None) -> None:
        await self._nodes.write(node, labels, write)
        pool = node.labels.get(names.POOL_LABEL, "")
        self._recorder.say(pool, node.name, "Released", "it is in no pool")
        if write and write.outcome:
            self._recorder.outcome(node, pool, write.outcome)
