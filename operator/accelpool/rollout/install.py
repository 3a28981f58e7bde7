"""What a pool's plugin should look like in the cluster, and what must be taken from which node to get there."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from accelpool.api import names
from accelpool.api.pool import Pool
from accelpool.api.reasons import PluginState
from accelpool.api.spec import PluginSettings
from accelpool.api.text import fingerprint, listed, sentences
from accelpool.facts.base import Body
from accelpool.facts.cluster import Cluster
from accelpool.facts.objects import DaemonSet, parse_daemonset
from accelpool.facts.scheduling import parse_scheduling
from accelpool.health.roster import Roster
from accelpool.health.verdict import Verdict
from accelpool.placement.installed import (
    Installed,
    RolloutRecord,
    copied_record,
    installed,
    is_being_recreated,
    revision,
)
from accelpool.placement.plugins import needs_idle_node
from accelpool.rollout import manifests, orphans, progress, reverts, swaps
from accelpool.rollout.awaiting import awaiting_template, template_must_stay
from accelpool.rollout.canaries import Canaries
from accelpool.rollout.context import RolloutContext, is_current
from accelpool.rollout.handover import Handovers
from accelpool.rollout.settings import default_image, flaw_of, wanted_settings
from accelpool.safety.removal import Removal, WithdrawPlugin
from accelpool.vendors import vendor_of


def _external(pool: Pool) -> progress.Progress:
    return (
        PluginState.EXTERNAL,
        "Vendor Other installs nothing" if pool.spec.resource else "spec.plugin.mode is External",
    )


@dataclass(frozen=True)
class Install:
    state: PluginState
    message: str
    ours: Installed | None
    image: str | None = None
    updated: int = 0
    record: RolloutRecord | None = None
    """With `spec` and `config`, what to write. None leaves whatever is there alone."""
    spec: Body | None = None
    config: Body | None = None
    removals: Mapping[str, Removal] = field(default_factory=dict)
    """By node. They follow from the stored record, never from the one that is yet to be written."""
    swapping: frozenset[str] = frozenset()
    """Nodes that are short, or about to be, by our own doing. Repair leaves them alone."""
    being_tried: bool = False
    """Whether some node runs settings that may yet fail, and that a restarted plugin or a new node would get too."""

    def stamp(self, generation: int) -> str:
        """Kept on the DaemonSet. Anyone's edit of the spec moves its generation on, and so shows as drift."""
        return f"{fingerprint(self.spec)}/{generation}"

    @property
    def spec_applied(self) -> bool:
        live = self.ours.daemonset if self.ours else None
        return live is not None and live.annotations.get(names.APPLIED_ANNOTATION) == self.stamp(live.generation)

    @property
    def drifted(self) -> bool:
        """Whether this very spec was applied, and someone has edited it since."""
        stamp = self.ours.daemonset.annotations.get(names.APPLIED_ANNOTATION, "") if self.ours else ""
        return not self.spec_applied and stamp.partition("/")[0] == fingerprint(self.spec)

    @property
    def in_trial(self) -> frozenset[str]:
        return frozenset(self.ours.record.canaries if self.ours and self.ours.record else ())

    def removal_for(self, verdict: Verdict, cluster: Cluster) -> Removal | None:
        node = verdict.node
        if names.PLUGIN_LABEL not in node.labels or verdict.supply.label is not None:
            return self.removals.get(node.name)
        previous = self.ours.returns(node.name, cluster) if self.ours else None
        return WithdrawPlugin(node, successor=cluster.own_daemonset(previous or ""))


@dataclass(frozen=True)
class _Planner:
    pool: Pool
    roster: Roster
    cluster: Cluster
    now: float
    ours: Installed | None
    stored: RolloutRecord | None
    """The DaemonSet's record, or failing that, the copy of it."""
    wanted: PluginSettings

    @property
    def live(self) -> bool:
        """Whether the pool's settings are to be put into effect."""
        is_paused = self.pool.pause and self.ours and self.ours.record  # A pause leaves no node without a plugin.
        return self.pool.manages_plugin and not (self.pool.spec.dry_run or is_paused or self._flaw)

    @cached_property
    def _flaw(self) -> str:
        """Why the settings are known not to work, so that no node need try them."""
        name = self.wanted.runtime_class_name
        if name is not None and self.cluster.lacks_runtime_class(name):
            return f"RuntimeClass {name} does not exist. Create it, or remove spec.plugin.runtimeClassName"
        return flaw_of(self.pool, self.wanted)

    def _updated(self, settings: PluginSettings) -> int:
        target, counts = revision(settings), self.roster.revisions.items()
        return sum(n for (label, has), n in counts if has and is_current(label, has, self.pool, target, self.cluster))

    def _why_not_live(self) -> progress.Progress:
        if not self.pool.manages_plugin:
            return _external(self.pool)
        if self.pool.spec.dry_run and not flaw_of(self.pool, self.wanted):
            return progress.preview(self.wanted.image, self._updated(self.wanted), self.roster)
        if self.pool.pause and not self._flaw:
            return PluginState.PAUSED, "The pool is paused, so no running plugin is replaced"
        return PluginState.PLUGIN_REJECTED, self._flaw

    def _writing(self, install: Install, record: RolloutRecord) -> Install:
        spec = manifests.daemonset_spec(self.pool, record.current, self.cluster.installation)
        config = manifests.config_map(self.pool.name, vendor_of(self.pool), record.current)
        return replace(install, record=record, spec=spec, config=config)

    def first(self) -> Install:
        """For a pool that has no DaemonSet, or one with no record."""
        pool, wanted = self.pool, self.wanted
        if pool.manages_plugin and not self.ours and self.roster.all_get_their_plugin_elsewhere:
            return Install(PluginState.EXTERNAL, "Nothing to install", None)
        if not self.live and not (self.stored and is_being_recreated(pool.name, self.cluster)):
            return Install(*self._why_not_live(), self.ours)
        policy, image = pool.spec.plugin.deletion_policy, default_image(pool, self.stored)
        record = RolloutRecord(
            vendor=pool.spec.vendor, deletion_policy=policy, default_image=image, good=wanted, target=wanted
        )
        if copy := self.stored:
            # Every node is about to get a new pod at once, so it must be one that is known to work.
            record = copy.but(target=copy.target if copy.halt else copy.good, recreated=round(self.now, 3))
        message = f"DaemonSet {names.plugin_name(pool.name)} runs {record.current.image}"
        swapping = frozenset([*self._labelled(), *record.swaps] if self.stored else ())
        return self._writing(
            Install(PluginState.APPLIED, message, self.ours, record.current.image, swapping=swapping), record
        )

    def _labelled(self) -> dict[str, Verdict]:
        """The members that are not plainly sound, and get their plugin from this pool's DaemonSet."""
        notable = self.roster.notable.items()
        return {name: v for name, v in notable if v.node.labels.get(names.PLUGIN_LABEL) == self.pool.name}

    def _is_recovering(self, context: RolloutContext) -> bool:
        """Whether nodes are still getting their plugin back after the DaemonSet was deleted."""
        if (recreated := context.record.recreated) is None or self.now >= recreated + context.deadline:
            return False
        return self.now < recreated + context.grace or any(v.reason.short for v in self._labelled().values())

    def _daemonset_with(self, settings: PluginSettings) -> DaemonSet:
        spec = manifests.daemonset_spec(self.pool, settings, self.cluster.installation)
        metadata = {"name": names.plugin_name(self.pool.name), "labels": spec["selector"]["matchLabels"]}
        return parse_daemonset({"metadata": metadata, "spec": spec})

    def _may_retarget(self, canaries: Canaries) -> bool:
        return not template_must_stay(canaries.context) and canaries.could_move_on_to(self._daemonset_with(self.wanted))

    def _rollback_needs_idle_node(self, record: RolloutRecord) -> bool:
        if record.good == record.target:
            return False
        target, good = self._daemonset_with(record.target), self._daemonset_with(record.good)
        return needs_idle_node(target, good, vendor_of(self.pool))

    def _next_record(self, context: RolloutContext, canaries: Canaries, on_target: bool) -> RolloutRecord:
        """Progress comes before a new target, so that a target that is refused holds up nothing else."""
        pool, stored, recovering = self.pool, context.record, self._is_recovering(context)
        handovers = Handovers(context)
        record = swaps.advance(reverts.advance(stored, context), canaries, handovers, context)
        record = canaries.with_next_batch(record, may_start=on_target)
        # Nodes that a failed trial has left without a plugin come first, so that no second batch loses its own too.
        is_undoing = record.halt and (record.failed or reverts.failed_nodes(context))
        record = handovers.with_next_batch(record, may_start=not (pool.brake or is_undoing or recovering))
        # Once the pool is gone, only the record says what becomes of its plugin. So Retain must always reach it.
        if not pool.spec.dry_run or pool.spec.plugin.deletion_policy == "Retain":
            record = record.but(deletion_policy=pool.spec.plugin.deletion_policy)
        if not recovering:
            record = record.but(recreated=None)
        is_at_a_standstill = record == stored and not recovering
        if not (is_at_a_standstill and self.live and (on_target or self._may_retarget(canaries))):
            return record
        record = stored if on_target else canaries.retarget(self.wanted)
        return record.but(
            default_image=default_image(pool, stored),
            rollback_needs_idle_node=self._rollback_needs_idle_node(record) or None,
        )

    def _swapping(self, context: RolloutContext, planned: RolloutRecord) -> set[str]:
        recreated = self._labelled() if context.record.recreated else ()
        failed = (
            verdict.node.name for verdict in (*reverts.failed_nodes(context), *reverts.awaiting_our_plugin(context))
        )
        return {*context.record.swaps, *planned.swaps, *recreated, *failed}

    def _progress(self, context: RolloutContext, record: RolloutRecord, outdated: int) -> progress.Progress:
        """`record` is the planned one, since the status is written after it."""
        if not self.pool.manages_plugin and not (record.trials or record.handover_halt):
            return _external(self.pool)
        is_behind = self.live and revision(record.target) != revision(self.wanted)
        return (
            progress.halt(self.pool, record)
            or progress.rejected(context)
            or progress.under_way(record, outdated)
            or progress.postponed(awaiting_template(context) if is_behind else [])
            or (progress.at_rest(context, outdated) if self.live else self._why_not_live())
        )

    def next(self, context: RolloutContext) -> Install:
        canaries, stored = Canaries(context), context.record
        on_target = self.live and revision(self.wanted) == canaries.target
        record = self._next_record(context, canaries, on_target)
        removals = [
            *canaries.removals(may_start=on_target, settled=record == stored),
            *Handovers(context).removals(may_start=not self.pool.brake),
        ]
        by_node = {removal.node.name: removal for removal in removals}
        install = Install(
            *self._progress(context, record, canaries.outdated),
            self.ours,
            image=stored.current.image,
            updated=self._updated(self.wanted),
            record=record,
            removals=by_node,
            swapping=frozenset(self._swapping(context, record).union(by_node)),
            being_tried=canaries.is_being_tried(),
        )
        # A trial that is under way must still end, in success or in a restore, whatever stops new ones.
        return self._writing(install, record) if self.live or record.canaries or record.halt else install


def _keeping_plugins(install: Install, pool: Pool, cluster: Cluster) -> Install:
    """Tolerations apply to all nodes at once, so one that a working plugin depends on is not taken away."""
    if install.spec is None or install.spec_applied or not install.ours:
        return install
    pod = install.spec["template"]["spec"]
    before, after = install.ours.daemonset.scheduling, parse_scheduling(pod)
    served = (n for n in cluster.nodes if n.ready and n.labels.get(names.PLUGIN_LABEL) == pool.name)
    evicting = {
        taint
        for node in served
        for taint in after.untolerated(node)
        if taint.effect == "NoExecute" and taint not in before.untolerated(node)
    }
    if not (keys := sorted({taint.key for taint in evicting})):
        return install
    pod["tolerations"] = [*pod["tolerations"], *({"key": k, "operator": "Exists", "effect": "NoExecute"} for k in keys)]
    kept = f"It still tolerates the NoExecute taint {listed(keys)}, or running plugins would be evicted"
    return replace(install, message=sentences(install.message, kept))


def _unusable(pool: Pool, ours: Installed | None, cluster: Cluster) -> progress.Progress | None:
    """Why what is stored under the pool's name must be left as it is, if it must."""
    if ours and ours.unreadable:
        return PluginState.RECORD_UNREADABLE, (
            f"The annotation {names.ROLLOUT_ANNOTATION} on DaemonSet {ours.daemonset.key} cannot be read "
            f"({ours.unreadable}), so the DaemonSet is left as it is. Remove the annotation to go on."
        )
    if ours and ours.record and ours.record.vendor is not pool.spec.vendor:
        return PluginState.NAME_TAKEN, (
            f"DaemonSet {ours.daemonset.key} still runs the {ours.record.vendor} plugin of an earlier pool of this "
            "name. Give the pool another name."
        )
    if not (ours and ours.record) and (why := copied_record(pool.name, cluster)[1]):
        return PluginState.RECORD_UNREADABLE, (
            f"ConfigMap {names.rollout_copy_name(pool.name)}, which holds the last good settings, cannot be read "
            f"({why}). Delete it to go on."
        )
    return None


def _with_newcomers(install: Install, pool: Pool, roster: Roster, cluster: Cluster) -> Install:
    """A node that came from another pool in mid-trial gets that pool's last good plugin back, even under dryRun."""
    swapping, removals = set(install.swapping), dict(install.removals)
    other_plugins = {label for label, _ in roster.revisions} - {pool.name}
    for verdict in filter(None, map(roster.members.get, orphans.tried_by(other_plugins, cluster))):
        if (node := verdict.node).labels.get(names.PLUGIN_LABEL) in other_plugins:
            if orphans.is_on_trial(node, cluster):
                swapping.add(node.name)
            if removal := orphans.failed_pod(node, cluster):
                removals.setdefault(node.name, removal)
    return replace(install, removals=removals, swapping=frozenset(swapping))


def plan_install(pool: Pool, roster: Roster, cluster: Cluster, now: float) -> Install:
    ours = installed(pool.name, cluster)
    if limit := cluster.installation.limit:
        left = f"No plugin is installed or changed, as {limit}"
        if ours and ours.record and (stranded := list(ours.record.trials)):
            stuck = (
                f"The rollout to {listed(stranded)} can neither end nor be undone: set rbac.mode to full until it has"
            )
            return Install(PluginState.ROLLOUT_HALTED, sentences(left, stuck), ours)
        return Install(PluginState.EXTERNAL, sentences(left, progress.elsewhere(roster)), ours)
    if unusable := _unusable(pool, ours, cluster):
        return Install(*(unusable if pool.manages_plugin else _external(pool)), ours)
    stored = (ours.record if ours else None) or copied_record(pool.name, cluster)[0]
    if stored and stored.vendor is not pool.spec.vendor:
        stored = None
    planner = _Planner(pool, roster, cluster, now, ours, stored, wanted_settings(pool, stored, roster, cluster))
    if ours and ours.record:
        install = planner.next(RolloutContext(pool, ours.daemonset, ours.record, roster, cluster, now))
    else:
        install = planner.first()
    install = replace(install, message=sentences(install.message, progress.elsewhere(roster), progress.moves(roster)))
    return _with_newcomers(_keeping_plugins(install, pool, cluster), pool, roster, cluster)
