"""Why a node lacks a network resource, or another that its pool expects. The plugin's diagnosis is the usual one."""

from collections.abc import Iterator
from dataclasses import replace

from accelpool.api.reasons import Reason, Step
from accelpool.api.text import counted, listed
from accelpool.facts.record import read_record
from accelpool.health.detectors import absent, chain, failing, shortfall
from accelpool.health.finding import Basis, Finding, NodeContext, Shortfall, Source
from accelpool.health.networks import HAD, OFFERS, OPEN_AND_SHORT, is_driver_loading, is_network
from accelpool.placement.membership import stated_resources
from accelpool.placement.networks import daemonsets_of
from accelpool.placement.plugins import Plugin, is_behind_template
from accelpool.vendors.networks import AWAITS_DRIVER, EFA, awaits_network_driver

_INSTANCE_TYPE_LABELS = ("node.kubernetes.io/instance-type", "beta.kubernetes.io/instance-type")
_FIXES_BY_PREFIX = {
    "hugepages-": "Reserve the pages in the kernel's settings, and then restart the kubelet",
    "cpu": "Check what the kubelet reserves, and the machine's processors",
    "memory": "Check what the kubelet reserves, and the machine's memory modules",
    "ephemeral-storage": "Check what the kubelet reserves, and the disk under its directory",
    "": "Check the device plugin that offers it",
}


def _is_fault_of_set_up(resource: str, amount: int, context: NodeContext) -> bool:
    """Whether no like node has enough.

    A node that we have cordoned for it was the odd one then. It takes another that falls short to show otherwise: peers
    that are down or gone show nothing.
    """
    census, name, record = context.cluster.census, context.node.name, read_record(context.node)
    if census.most(name, (OFFERS, resource)) >= amount:
        return False
    was_the_odd_one = record.is_cordoned_for_a_fault and record.cause == Reason.RESOURCE_MISSING
    return not was_the_odd_one or census.others(name, OPEN_AND_SHORT) > 0


def _is_lost_everywhere(resource: str, context: NodeContext) -> bool:
    """Whether several nodes have had it and none offers it now. That points to their plugin, and not to a card."""
    census = context.cluster.census
    return census.count_anywhere((HAD, resource)) > 1 and not census.is_anywhere((OFFERS, resource))


def _plugin_fault(about: NodeContext) -> Finding | None:
    has_pods = about.cluster.knows_pods_on(about.node.name)
    missing = (each for each in absent.no_plugin_pod(about) if has_pods or each.reason is not Reason.PLUGIN_REJECTED)
    failures = (*failing.plugin_set_up_wrongly(about), *failing.plugin_fails_on_node(about), *chain.plugin_stuck(about))
    return next(missing, None) or next(iter(failures), None)


def _too_few(about: NodeContext) -> Finding:
    count, vendor = about.count, about.vendor
    if about.supply.serving and not count.allocatable:
        return shortfall.with_log(shortfall.nothing_registered(vendor, about.supply, count), about)
    evidence = (
        f"{counted(count.lost, vendor.unit)} cannot be {'used' if count.capacity > count.allocatable else 'seen'}"
    )
    fix = f"If the fault stays, reboot the node. Failing that, check the card with {vendor.driver_check} on the node"
    restart = f"Once the node is idle, restart its {vendor.title} plugin"
    return Finding(Reason.RESOURCE_MISSING, evidence, fix, restart_first=restart)


def _cause(short: Shortfall, about: NodeContext) -> Finding:
    ceiling, expected = short.network.ceiling(about.node), short.count.expected or 0
    if ceiling and short.count.allocatable >= ceiling < expected:
        fix = "Correct spec.expected.resources, or give this type an entry in spec.expected.resourcesByInstanceType"
        return Finding(Reason.RESOURCE_MISSING, f"the catalog says that it can have only {ceiling}", fix, curable=False)
    return _plugin_fault(about) or _too_few(about)


def _may_be_an_old_pods_fault(about: NodeContext) -> bool:
    """Whether its DaemonSet is yet to replace the plugin's pod, and that pod has never worked here."""
    if about.count.allocatable:
        return False  # A pod that offers some interfaces works.
    health, observed = about.pool.spec.health, about.node.observed
    fell_short = (observed.short_since if observed else None) or about.now
    peak = (about.memory.networks or {}).get(about.count.resource)

    def has_worked(plugin: Plugin) -> bool:
        if not peak or not peak.capacity:
            return False
        brought_them = peak.capacity == about.count.expected and plugin.pod.created <= peak.since < fell_short
        return brought_them or plugin.has_run_for(health.startup_grace + health.grace, fell_short)

    old = (each for each in about.supply.serving if each.daemonset and is_behind_template(each.pod, each.daemonset))
    return not all(map(has_worked, old))


def _expected(short: Shortfall, about: NodeContext) -> Finding | None:
    cause, count, node = _cause(short, about), short.count, about.node
    peak = (about.memory.networks or {}).get(count.resource)
    has_had_some = count.resource in node.capacity or (peak and peak.had_some)
    is_peers_word = short.basis is Basis.LEARNED and not has_had_some
    if cause.reason is Reason.DEVICES_MISSING and is_peers_word and not node.has_node_group:
        return None  # Its plugin finds no device. With no node group, nothing says that it was launched with one.
    allowed = (Step.RESTART_PLUGIN,) if _may_be_an_old_pods_fault(about) else Reason.RESOURCE_MISSING.remedies
    cures = tuple(step for step in cause.remedies if step in allowed)
    # Only the pool's word holds for every like node. Any other holds for those that have had the resource.
    # But if its peers had it too, those that came after them may offer none for the same reason as this one.
    is_for_all = (peak and peak.peers and not count.allocatable) or count.resource in stated_resources(node, about.pool)
    is_alone = not about.cluster.census.others(node.name, None if is_for_all else (HAD, count.resource))
    may_be_its_own = is_alone and cures and not _is_lost_everywhere(count.resource, about)
    return replace(
        cause,
        reason=Reason.RESOURCE_MISSING,
        evidence=f"it has {count.allocatable} of {count.expected} {count.resource}, {count.source}: {cause.evidence}",
        curable=bool(cures),
        cures=cures,
        recycle_given_a_peer=False,
        shortfall=short,
        shared=_is_fault_of_set_up(count.resource, count.expected or 0, about) and not may_be_its_own,
    )


def _unproven(short: Shortfall, about: NodeContext) -> Finding | None:
    """Only a fault of the plugin's set-up counts. A plugin that runs and finds nothing shows that there is nothing."""
    cause, resource = _plugin_fault(about), short.count.resource
    if not cause or cause.reason is Reason.DEVICES_MISSING:
        return None
    if short.basis is Basis.ASKED_FOR:
        evidence = f"pods wait for {resource}, which no node offers: {cause.evidence}"
        return Finding(Reason.RESOURCE_MISSING, evidence, cause.fix, False, source=Source.WORKLOADS, shortfall=short)
    plugins = daemonsets_of(EFA, about.cluster)
    lists_types = any(each.scheduling.asks_for(key) for each in plugins for key in _INSTANCE_TYPE_LABELS)
    if cause.reason is Reason.TAINT_NOT_TOLERATED or (cause.reason is Reason.PLUGIN_NOT_INSTALLED and lists_types):
        evidence = (
            f"it offers no {resource}, though its type can have {short.network.ceiling(about.node)}: {cause.evidence}"
        )
        return Finding(
            Reason.RESOURCE_MISSING, evidence, f"{cause.fix}, unless it was launched without EFA", warning=True
        )
    return None


def network_short(context: NodeContext) -> Iterator[Finding]:
    for short in context.shortfalls:
        explain = _unproven if short.count.expected is None else _expected
        if finding := explain(short, context.about(short)):
            if short.network.kind is not EFA and awaits_network_driver(context.node):
                is_early = finding.warning or is_driver_loading(context)
                finding = replace(finding, fix=AWAITS_DRIVER, restart_first="", warning=is_early)
            yield finding


def stated_short(context: NodeContext) -> Iterator[Finding]:
    """For the entries of spec.expected.resources that are no network's, such as hugepages."""
    node = context.node
    stated = sorted(stated_resources(node, context.pool).items())
    short = [
        (resource, amount, field)
        for resource, (amount, field) in stated
        if node.allocatable.get(resource, 0) < amount and resource not in node.unreadable
        if not is_network(resource, context)
    ]
    if short:
        resource, _, field = short[0]
        fix = next(fix for prefix, fix in _FIXES_BY_PREFIX.items() if resource.startswith(prefix))
        numbers = [f"{name} is {node.allocatable.get(name, 0)}, not {amount}" for name, amount, _ in short]
        shared = all(_is_fault_of_set_up(name, amount, context) for name, amount, _ in short)
        evidence = f"allocatable {listed(numbers)}"
        yield Finding(Reason.RESOURCE_MISSING, evidence, f"{fix}, or correct {field}", curable=False, shared=shared)
