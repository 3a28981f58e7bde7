"""Telling the census what each member has, so that its peers can be compared with it.

A member's readings come from its Node and from what is stored on it, and never from its peers. So the order in which
nodes are judged changes no verdict.
"""

from collections.abc import Iterator

from accelpool.api.pool import Pool
from accelpool.api.reasons import Reason
from accelpool.facts.census import Likeness, Readings, Subject
from accelpool.facts.cluster import Cluster
from accelpool.facts.node import Node
from accelpool.facts.telemetry import Measurement
from accelpool.health import failures, learned, networks
from accelpool.health.count import context_of
from accelpool.health.figures import has_lost_every_port
from accelpool.health.memory import stored
from accelpool.health.shared_faults import alarm_subject, is_recent, old_codes, subject_of
from accelpool.placement.membership import candidates, expectation, likeness, stated_resources
from accelpool.placement.networks import amounts, network_for, network_resources
from accelpool.vendors import vendor_of

Reading = tuple[Subject, int]


def _accelerators(node: Node, pool: Pool, cluster: Cluster, now: float) -> Iterator[Reading]:
    has = expectation(node, pool)
    if (has.devices and has.trusted) or vendor_of(pool).has_unlabelled_partitions(node):
        return
    context = context_of(node, pool, cluster, now)
    yield learned.SEEN, learned.most_seen(context, stored(node))
    if peak := learned.own_peak(context, stored(node)):
        yield learned.count_subject(peak), peak.capacity


def _other_resources(node: Node, pool: Pool, cluster: Cluster) -> Iterator[Reading]:
    peaks = stored(node).networks or {}
    of_networks = {*network_resources(node, vendor_of(pool), cluster), *peaks}
    for resource in sorted({*of_networks, *stated_resources(node, pool)}):
        has, usable = amounts(resource, node, cluster) or (0, 0)
        if resource in of_networks:
            had = max(
                network_for(resource, cluster).capped(node, has), peaks[resource].capacity if resource in peaks else 0
            )
            yield (networks.HAD, resource), had
        yield (networks.OFFERS, resource), usable if node.ready else 0  # The numbers of a node that is down are stale.
    if node.ready and not node.unschedulable and node.condition and node.condition.reason is Reason.RESOURCE_MISSING:
        yield networks.OPEN_AND_SHORT, 1


def _figures(measurement: Measurement, node: Node, now: float) -> Readings:
    """A node that is known to be short speaks for what it should have, so that a fault never becomes the usual."""
    faults = [each for each in stored(node).measured or () if each.lasted and each.exporter == measurement.exporter]
    if not faults and not measurement.alarms:
        return measurement.levels
    alarms = set(map(subject_of, measurement.alarms))
    alarms |= {alarm_subject(fault.rule, fault.code) for fault in faults if fault.should_have}
    alarms -= {alarm_subject(fault.rule, fault.code) for fault in faults if not is_recent(fault, now)}
    alarms -= old_codes(stored(node), now)
    owed = dict(sorted(each for fault in faults for each in fault.should_have))  # Of two numbers, the higher.
    return tuple((dict(measurement.levels) | owed | dict.fromkeys(sorted(alarms), 1)).items())


def _enrol_figures(name: str, node: Node | None, like: Likeness, cluster: Cluster, now: float) -> None:
    comparable = (each for each in cluster.measurements.get(name, ()) if each.levels or has_lost_every_port(each))
    current = {each.exporter: each for each in comparable if node and each.boot_id == node.boot_id}
    for exporter in {*cluster.figure_censuses, *current}:
        if node and exporter in current:
            cluster.figure_censuses[exporter].put(name, like, _figures(current[exporter], node, now))
        else:
            cluster.figure_censuses[exporter].drop(name)


def enrol(name: str, cluster: Cluster, now: float) -> None:
    """Brings the census up to date with one node, which may have gone."""
    node = cluster.nodes.get(name)
    if not node or not (pools := candidates(node, cluster)):
        cluster.census.drop(name)
        cluster.failures.put(name, ())
        cluster.last_levels.pop(name, None)
        _enrol_figures(name, None, (), cluster, now)
        return
    readings = (*_accelerators(node, pools[0], cluster, now), *_other_resources(node, pools[0], cluster))
    like = likeness(node, vendor_of(pools[0]))
    cluster.census.put(name, like, tuple(each for each in readings if each[1] > 0))
    _enrol_figures(name, node, like, cluster, now)
    cluster.failures.put(name, tuple(failures.with_new(node, pools[0], stored(node), cluster, now)))


def take_outdated(cluster: Cluster) -> set[str]:
    """The nodes whose peers' usual values have changed since this was last asked."""
    return {name for census in (cluster.census, *cluster.figure_censuses.values()) for name in census.take_outdated()}


def take_census(cluster: Cluster, now: float) -> None:
    """Without it, `judge` compares no node with its peers."""
    for node in cluster.nodes:
        enrol(node.name, cluster, now)
