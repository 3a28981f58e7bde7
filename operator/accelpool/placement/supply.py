"""Whose plugin serves a member, and so whether it should carry our plugin label.

Two working plugins must never overlap, so the label is set only on a node that has been seen to hold no plugin.
Taking it off again in favour of another plugin is a rollout: see rollout/handover.py.
"""

from dataclasses import dataclass, replace

from accelpool.api import names
from accelpool.api.pool import Pool
from accelpool.api.reasons import Reason
from accelpool.facts.cluster import Cluster
from accelpool.facts.node import Node
from accelpool.facts.objects import DaemonSet
from accelpool.facts.pod import Pod
from accelpool.placement.installed import installed, is_being_recreated, owed_labels
from accelpool.placement.plugins import Plugin, needs_idle_node, plugins_on
from accelpool.placement.supplier import UNSEEN, Supplier, SupplierKind, dra_slices, other_suppliers
from accelpool.vendors import dra_container, plugin_container, vendor_of
from accelpool.vendors.base import Vendor

_WITH_NO_PLUGIN = (
    Reason.PLUGIN_NOT_INSTALLED,
    Reason.TAINT_NOT_TOLERATED,
    Reason.PLUGIN_REJECTED,
    Reason.NOT_ADVERTISED,
)
_LATE_LABELS = ("feature.node.kubernetes.io/", "kmm.node.kubernetes.io/")


@dataclass(frozen=True, slots=True)
class Supply:
    plugins: tuple[Plugin, ...]
    """The pods of device plugins and DRA drivers on the node, terminating ones included."""
    serving: tuple[Plugin, ...]
    """Those that could be offering the devices that we count."""
    superseded: tuple[Plugin, ...]
    """Those that crash-loop on a retired image, and so serve nothing."""
    selecting: tuple[DaemonSet, ...]
    """The device plugin DaemonSets that select the node, whether or not they tolerate its taints."""
    others: tuple[Supplier, ...]
    """Everyone else who serves the node or is about to."""
    supplier: Supplier | None = None
    """Who serves it: ourselves if it has our label, and otherwise the first of `others`."""
    rival: Supplier | None = None
    """Someone else who has appeared beside our plugin."""
    label: str | None = None
    """What accelpool.io/plugin should be, unless a rollout says otherwise."""
    wanted: bool = False
    """Our plugin belongs here, and is not placed yet."""
    awaits_idle: bool = False
    """The pool's present plugin would advertise the devices differently from the one here, or needs more room."""
    rollback_needs_idle_node: bool = False
    """It is due a new plugin that it could not give back beside a job, should that fail. So it awaits idle too."""

    def other(self, kind: SupplierKind) -> Supplier | None:
        return next((supplier for supplier in self.others if supplier.kind is kind), None)

    @property
    def ours(self) -> Plugin | None:
        """Our own pod among those that serve, whoever else is there."""
        return next((plugin for plugin in self.serving if plugin.ours), None)

    @property
    def only_plugin(self) -> Plugin | None:
        return self.serving[0] if len(self.serving) == 1 else None

    @property
    def elsewhere(self) -> str:
        """The name of whoever supplies the plugin in our place."""
        return self.supplier.name if self.supplier and self.supplier.kind is not SupplierKind.MANAGED else ""

    @property
    def platform(self) -> str:
        platform = self.other(SupplierKind.PLATFORM)
        return platform.name if platform else ""

    @property
    def dra(self) -> bool:
        return self.other(SupplierKind.DRA) is not None

    @property
    def operator(self) -> bool:
        return self.other(SupplierKind.OPERATOR) is not None

    @property
    def overlap(self) -> bool:
        return self.rival is not None


def _advertises(node: Node, vendor: Vendor) -> bool:
    by_usual_name = any(amount and vendor.owns(resource) for resource, amount in node.allocatable.items())
    return by_usual_name or bool(vendor.other_name(node))


def _is_superseded(plugin: Plugin, node: Node, pool: Pool, now: float) -> bool:
    if not plugin.retired or plugin.ours:
        return False
    if names.PLUGIN_LABEL in node.labels:
        return not plugin.has_run_for(pool.spec.health.grace, now)
    return plugin.backing_off and not _advertises(node, vendor_of(pool))


def _serving(node: Node, vendor: Vendor, plugins: tuple[Plugin, ...], superseded: tuple[Plugin, ...]) -> list[Plugin]:
    live = [plugin for plugin in plugins if plugin.pod.deleted is None]
    working = [plugin for plugin in live if not plugin.dra and plugin not in superseded]
    if working or names.PLUGIN_LABEL in node.labels:
        return working
    drivers = [] if _advertises(node, vendor) else [plugin for plugin in live if plugin.dra]
    return drivers or [plugin for plugin in live if plugin in superseded]


def _never_delivers(daemonset: DaemonSet, node: Node, pool: Pool, cluster: Cluster, now: float) -> bool:
    """Whether someone else's DaemonSet has had its time on a new node, and still has no pod there or anywhere.

    Any tenant can write a DaemonSet that looks like a plugin's, and it must not keep ours away. Half of the startup
    grace is left for ours to start in.
    """
    health, vendor = pool.spec.health, vendor_of(pool)
    if not (pool.manages_plugin and cluster.watched) or cluster.has_admitted_pod(daemonset):
        return False
    is_waiting = any(taint.key != health.startup_taint for taint in daemonset.scheduling.untolerated(node))
    has_had_its_time = node.ready and not is_waiting and now >= node.started + health.startup_grace / 2
    return has_had_its_time and not vendor.has_worked_on(node)


def _survey(node: Node, pool: Pool, cluster: Cluster, now: float) -> Supply:
    vendor = vendor_of(pool)
    plugins = plugins_on(node, vendor, cluster)
    superseded = tuple(plugin for plugin in plugins if _is_superseded(plugin, node, pool, now))
    placed = [ds for ds in cluster.daemonsets if not ds.deleting and ds.scheduling.selects(node)]
    placed.sort(key=lambda daemonset: daemonset.key)
    dead = [plugin.daemonset for plugin in superseded]
    dead += [ds for ds in placed if not ds.pool and _never_delivers(ds, node, pool, cluster, now)]
    foreign_pods = [plugin for plugin in plugins if not plugin.ours and plugin not in superseded]
    foreign_daemonsets = [ds for ds in placed if not ds.pool and ds not in dead]
    return Supply(
        plugins=plugins,
        serving=tuple(_serving(node, vendor, plugins, superseded)),
        superseded=superseded,
        selecting=tuple(ds for ds in placed if plugin_container(vendor, ds.containers)),
        others=tuple(other_suppliers(node, pool, foreign_pods, foreign_daemonsets, cluster)),
    )


def retained_label(node: Node, cluster: Cluster) -> str | None:
    """The label of a node that no Managed pool wants: the deletionPolicy of the pool that set it decides."""
    current = node.labels.get(names.PLUGIN_LABEL) or owed_labels(cluster).get(node.name) or ""
    held = installed(current, cluster)
    return current if (held and not held.goes_with_pool(cluster)) or is_being_recreated(current, cluster) else None


def _rival(node: Node, vendor: Vendor, seen: Supply, cluster: Cluster) -> Supplier | None:
    """One that is really on the node, and not only expected."""

    def is_present(supplier: Supplier) -> bool:
        if supplier.kind is SupplierKind.DRA:
            return any(entry.devices for entry in dra_slices(node, vendor, cluster))
        return bool(supplier.pods) or (supplier.kind is SupplierKind.PLATFORM and vendor.podless(node))

    # A second device plugin comes first: it must be dealt with whoever else is there.
    present = sorted(filter(is_present, seen.others), key=lambda supplier: supplier.kind is SupplierKind.DRA)
    return present[0] if present else None


def _label_to_keep(node: Node, pool: Pool, rival: Supplier | None, cluster: Cluster) -> str | None:
    current = node.labels[names.PLUGIN_LABEL]
    ours = installed(current, cluster)
    if current == pool.name and ours and ours.returns(node.name, cluster):
        return None  # Our plugin failed here, and the node goes back to the one that it had.
    if pool.spec.dry_run or (rival and current == pool.name):
        return current
    if not pool.manages_plugin:
        return retained_label(node, cluster)
    # Where another pool's plugin runs, it is the rollout that moves the node.
    return current if ours or current == pool.name or is_being_recreated(current, cluster) else None


def _rollback_needs_idle_node(node: Node, pool: Pool, ours: tuple[Plugin, ...], cluster: Cluster) -> bool:
    vendor, next_plugin = vendor_of(pool), installed(pool.name, cluster)
    if not next_plugin or not _advertises(node, vendor):
        return False
    if all(plugin.pod.revision == next_plugin.daemonset.revision for plugin in ours):
        return False
    if (label := node.labels[names.PLUGIN_LABEL]) != pool.name:
        previous = cluster.own_daemonset(label)
        return previous is not None and needs_idle_node(next_plugin.daemonset, previous, vendor)
    return bool(next_plugin.record and next_plugin.record.rollback_needs_idle_node and not next_plugin.record.halt)


def _labelled(node: Node, pool: Pool, seen: Supply, cluster: Cluster) -> Supply:
    vendor, daemonset = vendor_of(pool), cluster.own_daemonset(pool.name)
    ours = tuple(plugin for plugin in seen.serving if plugin.ours)
    rival, rollback_needs_idle_node = (
        _rival(node, vendor, seen, cluster),
        _rollback_needs_idle_node(node, pool, ours, cluster),
    )
    differs = daemonset is not None and any(needs_idle_node(plugin.pod, daemonset, vendor) for plugin in ours)
    return replace(
        seen,
        supplier=Supplier(SupplierKind.MANAGED, "accelpool", ours),
        rival=rival,
        label=_label_to_keep(node, pool, rival, cluster),
        awaits_idle=differs or rollback_needs_idle_node,
        rollback_needs_idle_node=rollback_needs_idle_node,
    )


def _has_unseen_plugin(node: Node, pool: Pool, now: float) -> bool:
    """Whether something that we cannot see serves the node, or did so until just now and may only be restarting.

    Half of each grace is left for our own plugin to start in.
    """
    stored, health = node.condition, pool.spec.health
    if _advertises(node, vendor_of(pool)):
        return True
    if not stored or not (node.observed and node.observed.unknown_plugin):
        return False
    cause = node.observed.symptoms[-1].reason if node.observed.symptoms else stored.reason
    was_dark = node.ready and cause in _WITH_NO_PLUGIN
    return not was_dark or now < max(stored.since + health.grace / 2, node.started + health.startup_grace / 2)


def _shows_a_host_plugin(peer: Node, vendor: Vendor, cluster: Cluster) -> bool:
    """Whether the node, in a pool or not, gets its devices from something that is neither a pod nor its platform."""
    if peer.observed and peer.observed.unknown_plugin:
        return True
    return not plugins_on(peer, vendor, cluster) and _advertises(peer, vendor) and not vendor.platform(peer)


def _may_yet_select(daemonset: DaemonSet, node: Node, pool: Pool, now: float) -> bool:
    """Whether someone else's DaemonSet may only be waiting for a label to appear on the node, or for a taint to go.

    A DRA driver is given longer where a labeller must run first. Beside ours, it would give a device to two pods.
    """
    vendor, health = vendor_of(pool), pool.spec.health
    is_dra = dra_container(vendor, daemonset.containers) is not None
    awaits_labeller = is_dra and any(map(daemonset.scheduling.asks_for, (*_LATE_LABELS, *vendor.late_labels)))
    wait = max(health.grace, health.startup_grace / 2 if awaits_labeller else 0)
    is_new = not node.ready or now - node.started < wait
    return is_new and (is_dra or plugin_container(vendor, daemonset.containers) is not None)


def _another_may_come(node: Node, pool: Pool, seen: Supply, cluster: Cluster, now: float) -> bool:
    """Whether the node is so new that a plugin or DRA driver which serves other nodes may be on its way to it."""
    vendor, health, age = vendor_of(pool), pool.spec.health, now - node.started
    dead = [plugin.daemonset for plugin in seen.superseded]
    foreign = (ds for ds in cluster.daemonsets if not ds.pool and not ds.deleting and ds not in dead)
    if any(_may_yet_select(daemonset, node, pool, now) for daemonset in foreign):
        return True
    peers = (peer for peer in cluster.nodes.of(node.os_image) if peer.name != node.name)
    host_plugin_may_start = not node.ready or age < health.startup_grace / 2
    return host_plugin_may_start and any(_shows_a_host_plugin(peer, vendor, cluster) for peer in peers)


def claim_holder(node: Node, vendor: Vendor, cluster: Cluster) -> Pod | None:
    """A pod that may hold devices from a DRA driver which has gone. A device plugin would hand them out again."""
    pods = cluster.pods_on(node.name) if vendor.dra_driver else ()
    return next((pod for pod in pods if pod.has_claim and not pod.finished and not pod.node_bound), None)


def _unlabelled(node: Node, pool: Pool, seen: Supply, cluster: Cluster, now: float) -> Supply:
    vendor, ours = vendor_of(pool), installed(pool.name, cluster)
    occupied = len(seen.plugins) > len(seen.superseded)
    supplier = seen.others[0] if seen.others else None
    if not supplier and not occupied and _has_unseen_plugin(node, pool, now):
        supplier = UNSEEN
    if owed := owed_labels(cluster).get(node.name):
        return replace(seen, supplier=supplier, label=owed)
    # It goes back even beside a newcomer, which the kubelet may have dropped along with the plugin that failed.
    previous = ours.returns(node.name, cluster) if ours else None
    if previous and not any(plugin.ours for plugin in seen.plugins):
        return replace(seen, supplier=supplier, label=previous)
    # Whatever is reconfiguring a node has paused its plugin, and will bring that back.
    unfit = node.windows or node.deleting or vendor.exemption(node) or vendor.is_paused(node)
    if supplier or unfit or not pool.manages_plugin:
        return replace(seen, supplier=supplier)
    if occupied or not ours or not cluster.knows_pods_on(node.name) or claim_holder(node, vendor, cluster):
        return replace(seen, wanted=True)
    on_trial = ours.record is not None and node.name in ours.record.canaries
    if not on_trial and (pool.spec.dry_run or _another_may_come(node, pool, seen, cluster, now)):
        return replace(seen, wanted=True)
    return replace(seen, wanted=True, label=pool.name)


def supply(node: Node, pool: Pool, cluster: Cluster, now: float) -> Supply:
    seen = _survey(node, pool, cluster, now)
    if names.PLUGIN_LABEL in node.labels:
        return _labelled(node, pool, seen, cluster)
    return _unlabelled(node, pool, seen, cluster, now)
