"""How much of each network resource a node should have, and where it falls short.

The pool's word comes first, then the NodeClaim's, then what was learned from the node's past and its peers. The catalog
is only a ceiling: a machine can be launched with fewer interfaces, or with none.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import filterfalse, islice

from accelpool.api.reasons import Reason
from accelpool.facts.cluster import Cluster
from accelpool.facts.observed import Peak
from accelpool.health.finding import Basis, NodeContext, Shortfall
from accelpool.health.learned import whose_word, with_peers
from accelpool.placement.membership import stated_resources
from accelpool.placement.networks import amounts, daemonsets_of, network_for, network_resources, network_supply
from accelpool.vendors.counting import Count
from accelpool.vendors.networks import EFA, EFA_RESOURCE, Network, awaits_network_driver, kind_by_name

HAD, OFFERS = "has had", "offers"
"""The two readings that a node gives of a resource: its peak, and what is allocatable now."""
OPEN_AND_SHORT = ("is open, and short",)
"""The reading of a node that is up and lacks a resource, and that nobody has cordoned for it."""
# No machine has more cards than this, so a larger count is of slots or virtual functions, which a setting decides.
_MOST_CARDS = 64
# When a resource is renamed, the new one comes at most so long after the old one has gone.
_LONGEST_RENAMING = 20 * 60
# A network driver is compiled on the node before it is loaded.
_LONGEST_LOADING = 30 * 60
# Any tenant can make pods wait, so only so many are looked at.
_MOST_ASKED_FOR, _MOST_WAITING_PODS = 8, 20


def _launched_with(context: NodeContext) -> Mapping[str, int] | None:
    return next((claim.resources for claim in context.cluster.claims.of(context.node.name)), None)


def _is_launched_to_order(network: Network, context: NodeContext) -> bool:
    """Karpenter attaches EFA only to a machine that it launches for a pod which asks for it."""
    return network.kind is EFA and "karpenter.sh/nodepool" in context.node.labels


def _is_uninstalled(network: Network, cluster: Cluster) -> bool:
    is_gone = "daemonsets" not in cluster.gaps and not daemonsets_of(network.kind, cluster)
    return is_gone and not cluster.census.is_anywhere((OFFERS, network.resource))


def _is_a_setting(network: Network, usable: int, expected: int) -> bool:
    """Whether a count that is lower, and not 0, is likelier the plugin's config than a fault."""
    kind = network.kind
    return (
        usable > 0 and kind.is_named_freely and (kind.counts_slots or expected > _MOST_CARDS or not expected % usable)
    )


def _peak(network: Network, context: NodeContext, kept: Peak | None) -> Peak | None:
    node, cluster = context.node, context.cluster
    if not node.ready or not (found := amounts(network.resource, node, cluster)):
        return kept
    has, usable = (network.capped(node, amount) for amount in found)
    if not usable and _is_uninstalled(network, cluster):
        had_some = kept and (kept.capacity or kept.had_some)
        return Peak(since=kept.since, capacity=0, had_some=True) if kept and had_some else None
    # The kubelet keeps a resource's capacity for five minutes after its plugin has dropped it.
    peak = kept or Peak(since=int(context.now if usable else node.created), capacity=has)
    if not (kept or has) and network.kind is EFA and network.resource in node.capacity:
        peak = peak.but(had_some=True)  # EFA's plugin registers only where it finds an interface.
    if peak.had_some and not (peak.capacity or usable):
        peak = peak.but(capacity=has)  # The plugin was installed again within those five minutes.
    has_grown = has > peak.capacity and usable
    if has_grown or (has < peak.capacity and has == usable and _is_a_setting(network, has, peak.capacity)):
        peak = peak.but(since=int(context.now), capacity=has, agreed=None, peers=peak.peers if has_grown else None)
    usual = cluster.census.usual(node.name, (HAD, network.resource))
    is_optional = not (peak.capacity or peak.had_some) and _is_launched_to_order(network, context)
    if is_optional or (usual and usable < usual.value and _is_a_setting(network, usable, usual.value)):
        usual = None
    if usual and peak.had_some and not peak.capacity and network_supply(node, network, cluster).selecting:
        # It had some under the old plugin, and the new one selects it. So it is held to its peers' count, even if
        # several like nodes were launched with none, and even if it was found sound while no plugin selected it.
        usual, peak = replace(usual, is_general=True), peak.but(agreed=None)
    peak = with_peers(peak, usable, usual, context, sizes_vary=not node.has_node_group)
    return peak if peak.expected or peak.had_some or peak.agreed is not None else None


def recall(context: NodeContext, kept: Mapping[str, Peak]) -> dict[str, Peak]:
    """What has been learned of each network resource that the node has, has had, or that its peers have."""
    node, cluster = context.node, context.cluster
    present = network_resources(node, context.vendor, cluster)
    of_peers = (subject[1] for subject in cluster.census.subjects(node.name) if subject[0] == HAD)
    peaks = {}
    for resource in sorted(filterfalse(context.vendor.owns, {*present, *kept, *of_peers})):
        if peak := _peak(network_for(resource, cluster), context, kept.get(resource)):
            peaks[resource] = peak
    has_arrived = any(peak.capacity and not (name in kept and kept[name].capacity) for name, peak in peaks.items())
    short_since = (node.observed and node.observed.short_since) or context.now
    is_settled = context.now >= node.started + context.pool.spec.health.startup_grace
    if has_arrived and is_settled and context.now < short_since + _LONGEST_RENAMING:
        # One resource that comes just as another has gone is that one under a new name.
        gone = [name for name in peaks if name in kept and not (amounts(name, node, cluster) or (1, 1))[1]]
        renamed = Peak(since=int(context.now), capacity=0, agreed=node.created)
        peaks |= {name: renamed for name in gone if kept[name].capacity}
    return peaks


def loading_since(context: NodeContext, kept: float | None) -> int | None:
    """When the node began to wait for its network driver. After a boot, the driver starts afresh."""
    return int(max(kept or context.now, context.node.booted)) if awaits_network_driver(context.node) else None


def is_driver_loading(context: NodeContext) -> bool:
    """Whether that wait may still explain a port or a resource that is missing."""
    since = loading_since(context, context.memory.network_loading_since)
    return since is not None and context.now < since + _LONGEST_LOADING


def asked_for_in_vain(cluster: Cluster) -> list[str]:
    """The network resources for which pods wait, and which no node offers."""
    asked = (name for name in cluster.waiting_pods.asking_for if kind_by_name(name))
    return sorted(islice((name for name in asked if not cluster.census.is_anywhere((OFFERS, name))), _MOST_ASKED_FOR))


def _is_wanted_here(resource: str, context: NodeContext) -> bool:
    """Whether a pod that waits for the resource could otherwise run on the node."""
    node, pods = context.node, islice(context.cluster.waiting_pods.asking_for[resource].values(), _MOST_WAITING_PODS)
    for pod in pods:
        has_the_rest = all(
            node.allocatable.get(name, 0) >= pod.requests[name] for name in pod.requests.keys() - {resource}
        )
        if has_the_rest and pod.scheduling and pod.scheduling.selects(node) and not pod.scheduling.untolerated(node):
            return True
    return False


def _unproven(context: NodeContext) -> Iterator[tuple[str, Basis]]:
    """For a node that has no network resource: those that it may have, if only a plugin ran on it."""
    node, cluster, asked = context.node, context.cluster, asked_for_in_vain(context.cluster)
    for resource in dict.fromkeys((*asked, EFA_RESOURCE)):
        network = network_for(resource, cluster)
        is_installed, ceiling = bool(daemonsets_of(network.kind, cluster)), network.ceiling(node) or 0
        if resource in node.capacity or (network.kind is EFA and _launched_with(context) is not None):
            continue
        if (
            resource in asked
            and (ceiling if network.kind is EFA else is_installed)
            and _is_wanted_here(resource, context)
        ):
            yield resource, Basis.ASKED_FOR
        elif is_installed and ceiling > 1:
            yield resource, Basis.POSSIBLE


def _expectations(context: NodeContext) -> dict[str, tuple[int | None, str, Basis]]:
    """By resource: how many, whose word that is, and of which kind."""
    peaks, found = context.memory.networks or {}, dict[str, tuple[int | None, str, Basis]]()
    if not any(peak.expected for peak in peaks.values()):
        found = {resource: (None, "", basis) for resource, basis in _unproven(context)}
    efa = (_launched_with(context) or {}).get(EFA_RESOURCE)
    if efa and not context.node.allocatable.get(EFA_RESOURCE) and daemonsets_of(EFA, context.cluster):
        found[EFA_RESOURCE] = efa, "as its NodeClaim says", Basis.STATED
    found |= {name: (peak.expected, whose_word(peak), Basis.LEARNED) for name, peak in peaks.items() if peak.expected}
    for resource, (amount, field) in stated_resources(context.node, context.pool).items():
        if is_network(resource, context):
            found[resource] = amount, f"as {field} says", Basis.STATED
    return found


def is_network(resource: str, context: NodeContext) -> bool:
    is_known = kind_by_name(resource) or resource in (context.memory.networks or ())
    return bool(is_known) and not context.vendor.owns(resource)


def _offers_another(network: Network, context: NodeContext) -> bool:
    node, cluster = context.node, context.cluster
    offered = filter(node.allocatable.get, network_resources(node, context.vendor, cluster))
    return any(network_for(resource, cluster).kind is network.kind for resource in offered)


def shortfalls(context: NodeContext) -> Iterator[Shortfall]:
    node, cluster = context.node, context.cluster
    for resource, (expected, source, basis) in sorted(_expectations(context).items()):
        if (found := amounts(resource, node, cluster)) and not context.vendor.owns(resource):
            capacity, usable = found
            if expected is None or usable < expected:
                network, lost = network_for(resource, cluster), (expected or 0) - usable
                count = Count(resource, expected, capacity, usable, Reason.RESOURCE_MISSING, lost, source=source)
                offers_any = bool(usable) or _offers_another(network, context)
                yield Shortfall(network, network_supply(node, network, cluster), count, basis, offers_any)
