"""How many InfiniBand or RoCE ports a node has up, to compare it with itself or with the machine that it replaces."""

from accelpool.facts.cluster import Cluster
from accelpool.facts.node import Node
from accelpool.health.figures import at_least
from accelpool.vendors.exporters import PORT_DOWN, PORTS


def ports_up(node: Node, cluster: Cluster) -> int | None:
    """None unless its node_exporter answers.

    No number is a fault by itself. But a new kernel or image can cost every node a port, and then no peer shows it.
    """
    ports = cluster.current_measurement(node, PORTS.name)
    return ports.reading(at_least(PORT_DOWN.name, round(PORT_DOWN.value))) if ports else None
