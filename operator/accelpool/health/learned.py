"""What a node should have where nobody has said: the most that it has had, and what like nodes have.

Each node remembers its own peak, and that is what its peers are compared with. So a fleet that loses a device on one
node after another still expects the whole count.
"""

import math
from dataclasses import replace

from accelpool.api.reasons import Reason
from accelpool.api.text import counted, fingerprint
from accelpool.facts.census import ENOUGH_PEERS, Subject, Usual
from accelpool.facts.observed import Memory, Peak, PeersCount
from accelpool.facts.record import read_record
from accelpool.health.finding import NodeContext
from accelpool.vendors.counting import Count

SEEN: Subject = ("seen",)
"""The census's subject for the most accelerators that a node's driver has seen."""
_WHOLE = (Reason.EXPECTED_COUNT_UNKNOWN, Reason.ALL_ADVERTISED)
_SMALLEST_CHANGE_OF_LAYOUT = 3 / 4
"""From four slices of each device to three."""


def _is_firm(peers: PeersCount, context: NodeContext) -> bool:
    """Until then it follows the peers, which may themselves be in the middle of joining or changing."""
    joined = context.node.created + context.pool.spec.health.startup_grace
    return context.now >= max(peers.since + context.grace, joined)


def with_peers(peak: Peak, has: int, usual: Usual | None, context: NodeContext, *, sizes_vary: bool) -> Peak:
    """The peak, with what like nodes say of a node that has `has` now.

    With `sizes_vary`, a node that has always had a half or a quarter of the usual count is taken to be built so.
    """
    before, peak = peak.peers, peak.but(peers=None) if peak.peers else peak
    if before and has < before.capacity and _is_firm(before, context):
        return peak.but(peers=before)
    if not usual:
        return peak
    has_fallen = has < peak.capacity
    if has == usual.value or not (has or usual.is_general):
        return peak if has_fallen or peak.agreed is not None else peak.but(agreed=int(context.now))
    # If the peers have gained something, a change is rolling through. A node that it has yet to reach is sound.
    was_normal = peak.agreed is not None and context.now >= peak.agreed + context.pool.spec.health.startup_grace
    is_smaller = sizes_vary and peak.capacity > 0 and usual.value % peak.capacity == 0
    others = usual.nodes - (peak.capacity == usual.value)
    if has > usual.value or others < ENOUGH_PEERS or (peak.capacity < usual.value and (was_normal or is_smaller)):
        return peak
    is_known = before and before.capacity == usual.value
    peers = before if is_known else PeersCount(capacity=usual.value, nodes=others, since=int(context.now))
    return peak.but(peers=peers, agreed=peak.agreed if has_fallen else None)


def whose_word(peak: Peak) -> str:
    by_peers = peak.peers and peak.peers.capacity >= peak.capacity
    return f"as on {counted(peak.peers.nodes, 'like node')}" if peak.peers and by_peers else "as it had before"


# The accelerators.


def _hides_partitions(context: NodeContext) -> bool:
    """Whether the devices can be partitioned out of our sight, so that each new plugin pod may find another number."""
    ours = context.supply.ours
    return ours is not None and context.vendor.hides_partitions(context.node, ours.pod.sharing)


def _sharing(context: NodeContext, *, with_pod: bool = True) -> str:
    plugins = [
        (plugin.pod.sharing or (plugin.pod.template if with_pod else ""), plugin.container.only_devices)
        for plugin in context.supply.serving
    ]
    labels = [context.node.labels.get(key) for key in context.vendor.sharing_labels]
    known = [context.count.resource, plugins, labels]
    return fingerprint([*known, context.plugin_uid] if with_pod and _hides_partitions(context) else known)


def _knows_sharing(context: NodeContext) -> bool:
    ours, vendor = context.supply.ours, context.vendor
    settings_show_it = ours and not vendor.split_on_machine and (ours.pod.sharing or not vendor.can_share)
    return bool(settings_show_it) or context.count.resource == vendor.dra_driver or vendor.is_unshared(context.node)


def count_subject(peak: Peak) -> Subject:
    """Counts are compared only between nodes that share and partition their devices alike."""
    return "count", peak.sharing


def _was_short(context: NodeContext) -> bool:
    """Whether it was found to have lost a device, and has not been found whole since."""
    observed, record = context.node.observed, read_record(context.node)
    has_symptom = observed is not None and any(each.reason is Reason.DEVICES_MISSING for each in observed.symptoms)
    return has_symptom or (record.under_repair and record.cause == Reason.DEVICES_MISSING)


def _still_lacks_a_device(context: NodeContext, kept: Peak) -> bool:
    """Whether a node that was short shows a count that no sharing explains. Only the pod may have changed."""
    count = context.count
    may_share_less = not _knows_sharing(context) and kept.expected % count.capacity == 0
    fits_a_layout = count.is_uneven or count.capacity <= _SMALLEST_CHANGE_OF_LAYOUT * kept.expected
    is_explained = may_share_less or (fits_a_layout and _hides_partitions(context))
    return _was_short(context) and count.capacity < kept.expected and not is_explained


def _is_no_cure(context: NodeContext, kept: Peak) -> bool:
    """Whether a node with a fault is as short as before, and has only lost its plugin, got a second, or gone to DRA."""
    count, has_fault = context.count, _was_short(context) or read_record(context.node).is_cordoned_for_a_fault
    has_other_supplier = count.resource == context.vendor.dra_driver or len(context.supply.serving) != 1
    return has_fault and has_other_supplier and count.capacity < kept.expected < 2 * count.capacity


def _has_just_started(context: NodeContext) -> bool:
    """Whether the node or its plugin is less than a grace old, so that its count may be from before that start."""
    has_new_pod = any(not plugin.has_run_for(context.grace, context.now) for plugin in context.supply.serving)
    return has_new_pod or context.now < context.node.started + context.grace


def _was_larger(context: NodeContext, memory: Memory) -> bool:
    """Whether its driver sees fewer devices than it once did."""
    return 0 < (context.vendor.devices_seen(context.node) or 0) < (memory.most_seen or 0)


def _is_unsettled(context: NodeContext, kept: Peak) -> bool:
    """After a change of sharing, the count and the labels take a while to follow."""
    return context.now < kept.since + context.grace


def _count_is_an_old_plugins(context: NodeContext, kept: Peak | None) -> bool:
    """Whether its plugin's pod, or its DRA driver's, is being replaced and has left its count behind."""
    supply = context.supply
    if supply.selecting and not any(plugin.running_since for plugin in supply.serving):
        is_unread = not context.cluster.watched and not supply.plugins
        if kept or not is_unread:
            return True
    has_only_a_slice = context.count.resource == context.vendor.dra_driver and not supply.serving
    return kept is not None and has_only_a_slice and kept.sharing != _sharing(context)


def _replicas(context: NodeContext) -> int | None:
    ours = context.supply.ours
    if not ours or len(context.supply.serving) > 1 or ours.container.only_devices:
        return None
    return context.vendor.replicas_of_whole_devices(ours.pod.sharing)


def _devices_so_far(context: NodeContext, kept: Peak) -> int | None:
    is_settled = not (_is_unsettled(context, kept) or kept.may_be_leftover)
    return kept.capacity // kept.replicas if kept.replicas and is_settled else kept.devices


def _with_every_device(context: NodeContext, peak: Peak) -> Peak:
    """Keeps a lost device in the peak when the replicas change.

    Say that a node had 8 GPUs, and now offers 28 at 4 replicas. No sharing of 8 gives 28, so its peak is 32.
    """
    if peak.devices and peak.replicas and context.count.capacity % peak.devices:
        return peak.but(capacity=max(peak.capacity, peak.devices * peak.replicas))
    return peak


def _with_new_sharing(context: NodeContext, kept: Peak | None) -> Peak:
    """The first peak, or the first since the sharing has changed. Such a change mends no lost device."""
    capacity, sharing, settings = context.count.capacity, _sharing(context), _sharing(context, with_pod=False)
    peak = Peak(sharing=sharing, settings=settings, since=context.now, capacity=capacity, replicas=_replicas(context))
    if not kept:
        # A count from a plugin that has long been running is dated back, so that it is settled at once.
        return peak if _has_just_started(context) else peak.but(since=context.now - context.grace)
    if kept.settings == settings and _still_lacks_a_device(context, kept):
        return kept.but(sharing=sharing)
    if _is_no_cure(context, kept):
        return kept
    peak = peak.but(devices=_devices_so_far(context, kept) if peak.replicas else None)
    if kept.capacity != capacity:
        return peak
    is_the_same = kept.settings == settings and not _hides_partitions(context)
    return peak.but(agreed=kept.agreed) if is_the_same else peak.but(may_be_leftover=True)


def _fall_is_no_fault(context: NodeContext, kept: Peak) -> bool:
    """Whether a lower count is the true one for its sharing, so that the peak comes down to it."""
    is_a_fraction = kept.capacity % context.count.capacity == 0
    if _is_unsettled(context, kept):
        peers_have_confirmed_it = (kept.agreed or 0) >= int(kept.since)
        return is_a_fraction or not peers_have_confirmed_it
    # Where we cannot see the plugin's config, a fall to a half or a quarter is likelier fewer replicas than a fault.
    may_share_less = kept.may_be_leftover or not _knows_sharing(context)
    return may_share_less and is_a_fraction and not _was_short(context)


def _with_same_sharing(context: NodeContext, kept: Peak) -> Peak:
    capacity = context.count.capacity
    if capacity > kept.capacity or (capacity < kept.capacity and _fall_is_no_fault(context, kept)):
        return kept.but(capacity=capacity, agreed=None, may_be_leftover=None)
    return kept.but(may_be_leftover=None) if kept.may_be_leftover and not _is_unsettled(context, kept) else kept


def own_peak(context: NodeContext, memory: Memory) -> Peak | None:
    """The most accelerators that the node has advertised with its present sharing."""
    count, node, kept = context.count, context.node, memory.peak
    if not context.has_no_known_count:
        return None
    if context.vendor.is_being_partitioned(node):
        return kept if _was_short(context) or _was_larger(context, memory) else None
    if context.vendor.is_reconfiguring(node):
        return kept
    if kept and _is_unsettled(context, kept) and not count.allocatable:
        return None  # What was taken for the new plugin's count was still the old one's.
    if not node.ready or count.finding not in _WHOLE or _count_is_an_old_plugins(context, kept):
        return kept
    if kept and kept.sharing == _sharing(context):
        return _with_every_device(context, _with_same_sharing(context, kept))
    return _with_every_device(context, _with_new_sharing(context, kept))


def most_seen(context: NodeContext, kept: Memory) -> int:
    seen = max(context.vendor.devices_seen(context.node) or 0, kept.most_seen or 0)
    return seen if seen and context.has_no_known_count else 0


def _seen_by_peers(context: NodeContext) -> float:
    """Infinite where they do not agree."""
    usual = context.cluster.census.usual(context.node.name, SEEN)
    return usual.value if usual else math.inf


def accelerator_peak(context: NodeContext, kept: Memory) -> Peak | None:
    peak, node = own_peak(context, kept), context.node
    is_comparable = (
        node.ready and context.count.finding in _WHOLE and not context.vendor.has_unlabelled_partitions(node)
    )
    if not peak or not is_comparable:
        return peak
    usual = context.cluster.census.usual(node.name, count_subject(peak))
    was_like_its_peers = _was_larger(context, kept) and (kept.most_seen or 0) >= _seen_by_peers(context)
    return with_peers(peak, context.count.capacity, usual, context, sizes_vary=not was_like_its_peers)


def _may_have_every_device(context: NodeContext, peak: Peak, kept: Memory) -> bool:
    """Whether its driver sees all that it should, and less sharing or other partitions would explain its count."""
    count, seen = context.count, context.vendor.devices_seen(context.node)
    if not seen or _was_larger(context, kept) or (peak.expected > peak.capacity and seen < _seen_by_peers(context)):
        return False
    return count.is_uneven or count.hidden > 0 or count.capacity % seen == 0


def held_to_peak(context: NodeContext, peak: Peak | None, kept: Memory) -> Count:
    """With no known count, what was learned stands in for one."""
    count = context.count
    if not peak or (count.finding is not Reason.EXPECTED_COUNT_UNKNOWN and not count.short):
        return count
    if count.short:
        return replace(count, expected=count.expected or peak.expected)
    if count.capacity >= peak.expected:
        agreed = replace(count, finding=Reason.ALL_ADVERTISED, expected=count.capacity, source="as on like nodes")
        return count if peak.agreed is None else agreed
    if _may_have_every_device(context, peak, kept):
        return count.unexplained(
            f"it should have {peak.expected}, {whose_word(peak)}, but its driver sees every device"
        )
    replicas = context.vendor.replicas(context.node, ours.pod.sharing if (ours := context.supply.ours) else "")
    lost = math.ceil((peak.expected - count.capacity) / replicas)
    return replace(count, finding=Reason.DEVICES_MISSING, expected=peak.expected, lost=lost, source=whose_word(peak))
