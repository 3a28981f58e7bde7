"""A node that someone gives back, having worked on it while it showed a fault.

They may have mended it, and nothing has looked since: after a plugin's crash the kubelet waits up to five minutes,
after a failed probe we wait up to an hour, and an exporter or a detector takes minutes to notice.
"""

import math
from collections.abc import Iterator

from accelpool.facts.observed import HandBack, Memory, ProbeResult
from accelpool.facts.record import read_record
from accelpool.health.finding import NodeContext
from accelpool.placement.networks import network_for, network_resources, network_supply
from accelpool.placement.supply import Supply

LONGEST_BACK_OFF = 330
"""The kubelet's five minutes, and time for the container to start."""


def _supplies_that_offer_nothing(context: NodeContext, kept: Memory) -> Iterator[Supply]:
    node, cluster = context.node, context.cluster
    if not context.count.allocatable:
        yield context.supply
    for resource in {*network_resources(node, context.vendor, cluster), *(kept.networks or ())}:
        if not node.allocatable.get(resource):
            yield network_supply(node, network_for(resource, cluster), cluster)


def _failures(context: NodeContext, kept: Memory, probe: ProbeResult | None) -> Iterator[float]:
    """When the probe last failed, and each plugin crashed that has neither registered since nor run for a grace."""
    if probe and probe.confirmed:
        yield probe.at
    plugins = (plugin for supply in _supplies_that_offer_nothing(context, kept) for plugin in supply.serving)
    for plugin in (each for each in plugins if not each.has_run_for(context.grace, context.now)):
        yield from (state.exit.at for state in plugin.pod.states if state.exit and state.exit.code)


def is_worked_on(context: NodeContext) -> bool:
    node = context.node
    return context.vendor.is_reconfiguring(node) or read_record(node).is_in_a_persons_hands(node)


def recall(context: NodeContext, kept: Memory, probe: ProbeResult | None) -> HandBack | None:
    """What to remember of a node that a person, or a driver's upgrade, has had while it showed a fault."""
    is_reported = bool(kept.measured) or any(fault.source for fault in kept.faults)
    if is_worked_on(context):
        return HandBack() if is_reported or any(_failures(context, kept, probe)) else None
    if not kept.hand_back:
        return None
    at, failed = kept.hand_back.at or int(context.now), max(_failures(context, kept, probe), default=math.inf)
    if context.now >= at + LONGEST_BACK_OFF:
        return None
    if failed <= at:
        return HandBack(at=at)
    return HandBack(at=at, only_reported=True) if is_reported else None


def is_untried_since_hand_back(context: NodeContext) -> bool:
    given = context.memory.hand_back
    return given is not None and given.at is not None and not given.only_reported
