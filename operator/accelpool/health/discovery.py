"""Feature discovery takes its labels off a node while it restarts. That mends no lost device.

Without them, 28 time slices or a learned count would no longer read as one device short. So a node that is short keeps
a copy, which fills the gap for as long as its count is the same.
"""

from dataclasses import replace

from accelpool.api.reasons import Reason
from accelpool.facts.node import Node
from accelpool.facts.observed import Discovered
from accelpool.health.finding import NodeContext
from accelpool.health.memory import stored
from accelpool.vendors.base import Vendor


def _capacity(node: Node, vendor: Vendor) -> int:
    return sum(amount for resource, amount in node.capacity.items() if vendor.owns(resource))


def with_last_labels(node: Node, vendor: Vendor) -> Node:
    kept = stored(node).discovered
    if not kept or _capacity(node, vendor) not in (0, kept.capacity):
        return node
    return replace(node, labels={**kept.labels, **node.labels})


def to_remember(context: NodeContext, reason: Reason) -> Discovered | None:
    node, vendor = context.node, context.vendor
    if context.count.finding is not Reason.DEVICES_MISSING:
        return None if reason.sound else stored(node).discovered
    labels = {key: node.labels[key] for key in vendor.discovered_labels if key in node.labels}
    return Discovered(labels=labels, capacity=_capacity(node, vendor)) if labels else None
