"""Members that show no InfiniBand or RoCE port at all, as after a new kernel or image that lacks the driver.

Such a machine may have been built with none, so that alone closes no node. But a roll must not make more of them.
"""

from collections import defaultdict

from accelpool.facts.cluster import Cluster
from accelpool.health.roster import Roster
from accelpool.vendors.exporters import PORTS

NO_PORT = "shows no InfiniBand or RoCE port, where most members of its type do"


def portless(roster: Roster, cluster: Cluster) -> set[str]:
    """The names of those whose node_exporter answers with none, while most of their instance type show some."""
    by_type: defaultdict[str, dict[str, bool]] = defaultdict(dict)
    for node in (verdict.node for verdict in roster):
        ports = cluster.measurement(node.name, PORTS.name)
        if ports and ports.boot_id == node.boot_id and not ports.error:
            by_type[node.instance_type][node.name] = bool(ports.levels)
    wired = (members for members in by_type.values() if sum(members.values()) > len(members) / 2)
    return {name for members in wired for name, has_a_port in members.items() if not has_a_port}
