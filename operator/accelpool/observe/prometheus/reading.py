"""One reading of the whole fleet, in at most six queries."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

from yarl import URL

from accelpool.facts.cluster import Cluster
from accelpool.facts.telemetry import FIGURES, Counters, Figure, Measurement
from accelpool.health.census import enrol
from accelpool.health.figures import DEVICES, counts_by_level, measure, shared
from accelpool.health.memory import stored
from accelpool.health.odd_figures import Comparison
from accelpool.kube.http import Web
from accelpool.observe.exporters import Target, target_on
from accelpool.observe.prometheus import promql
from accelpool.observe.prometheus.api import Labels, Prometheus, PrometheusError, Take
from accelpool.observe.prometheus.targets import TargetNodes
from accelpool.vendors import VENDORS
from accelpool.vendors.exporters import EXPORTERS, OF_VENDOR, PORTS
from accelpool.vendors.metrics import Exporter, is_a_value, rules_of

_MOST_IN_DETAIL = 500
_LOOKBACK = 5 * 60
"""For so long after a boot, Prometheus can still give the figures from before it."""
_BY_PORT = {str(exporter.port): exporter for exporter in EXPORTERS.values()}

Key = tuple[str, str]
"""A node, and an exporter's name."""


@dataclass(slots=True)
class _Totals:
    instance: str
    devices: int = 0
    levels: tuple[tuple[str, int, int], ...] = ()
    """A rule's name, a level, and how many devices have it."""


@dataclass
class _Round:
    prometheus: Prometheus
    web: Web
    cluster: Cluster
    now: float
    totals: dict[Key, _Totals] = field(default_factory=dict)
    fields: set[str] = field(default_factory=set)
    amiss: set[Key] = field(default_factory=set)
    grave: set[Key] = field(default_factory=set)
    """Those of `amiss` with a figure that can be more than a warning or a job's own error code."""
    rises: dict[tuple[str, ...], float] = field(default_factory=dict)
    figures: defaultdict[Key, list[Figure]] = field(default_factory=lambda: defaultdict(list))
    past: defaultdict[Key, list[Figure]] = field(default_factory=lambda: defaultdict(list))
    """Those of the last hour, which name the devices that are gone."""
    odd: set[Key] = field(default_factory=set)
    """Those that differ from their peers."""

    def __post_init__(self) -> None:
        specs = [pool.spec for pool in self.cluster.pools.values()]
        wanted = ((each, spec) for spec in specs for each in (OF_VENDOR.get(spec.vendor), PORTS) if each)
        self.rules = list(
            dict.fromkeys((each, rule) for each, spec in wanted for rule in rules_of(each, spec.health.metrics))
        )
        self.exporters = {metric: exporter for exporter, rule in self.rules for metric in rule.reads}
        tables = [*(vendor.code_cures for vendor in VENDORS.values()), *(spec.health.xids for spec in specs)]
        self.fatal_codes = {code for table in tables for code, cure in table.items() if cure in ("Reboot", "Recycle")}
        self._lookback = min([_LOOKBACK, *(spec.health.startup_grace for spec in specs)])
        self.nodes = TargetNodes(self.cluster)

    async def ask(self, query: str, take: Take) -> None:
        await self.prometheus.ask(self.web, query, take)

    def take_total(self, labels: Labels, value: float) -> None:
        port, _, rule = labels[promql.TAG].partition(" ")
        if node := self.nodes.of(labels):
            totals = self.totals.setdefault((node, _BY_PORT[port].name), _Totals(labels.get("instance", "")))
            if totals.instance != labels.get("instance", ""):
                return  # Two jobs scrape the same exporter.
            if not rule:
                totals.devices = int(value)
            elif is_a_value(level := float(labels["level"])):
                totals.levels = shared((*totals.levels, (rule, round(level), int(value))))

    def _rise_key(self, metric: str, labels: Labels, exporter: Exporter) -> tuple[str, ...]:
        keys = ("instance", *exporter.key_labels, *(rule.only_with[0] for rule in exporter.rules if rule.only_with))
        return metric, *(labels.get(key, "") for key in keys)

    def take_amiss(self, labels: Labels, value: float) -> None:
        kind, _, metric = labels[promql.TAG].rpartition(" ")
        self.amiss.add(key := (self.nodes.of(labels), self.exporters[metric].name))
        rules = (rule for _, rule in self.rules if metric in rule.metrics and rule.action != "Warn")
        if any(rule.when != "IsErrorCode" or f"{value:.0f}" in self.fatal_codes for rule in rules):
            self.grave.add(key)
        if kind == "rise" and is_a_value(value):
            self.rises[self._rise_key(metric, labels, self.exporters[metric])] = value

    def take_figure(self, into: defaultdict[Key, list[Figure]], labels: Labels, value: float) -> None:
        metric = labels["__name__"]
        exporter = self.exporters[metric]
        if is_a_value(value) and (node := self.nodes.of(labels)):
            rise = self.rises.get(self._rise_key(metric, labels, exporter), 0)
            into[node, exporter.name].append(Figure(metric, self._own_labels(labels, exporter), value, rise))

    def _own_labels(self, labels: Labels, exporter: Exporter) -> Labels:
        """Prometheus renames the labels for the pod that holds a device, and puts the exporter's pod in their place."""
        namespace, pod = (labels.get(f"exported_{key}") or labels.get(key, "") for key in ("namespace", "pod"))
        holder = {} if self.cluster.exporter_pods.get(f"{namespace}/{pod}") else {"namespace": namespace, "pod": pod}
        kept = (
            *exporter.key_labels,
            *exporter.identity_labels,
            *(rule.only_with[0] for rule in exporter.rules if rule.only_with),
            *(rule.search.label for rule in exporter.rules if rule.search),
        )
        return {key: labels[key] for key in kept if key in labels} | holder

    def targets(self) -> Iterator[tuple[Key, Target]]:
        for key in self.totals:
            target = target_on(key[0], EXPORTERS[key[1]], self.cluster)
            if target and target.node.ready and self.now >= target.node.started + self._lookback:
                yield key, target

    def blank(self, target: Target) -> Measurement:
        """Prometheus has the history of the node's counters since its boot, however new this process is."""
        return replace(target.blank(self.now), began=target.node.booted)

    def in_detail(self, key: Key, target: Target) -> Measurement:
        last = target.last(self.cluster)
        before = replace(last, counters=Counters()) if last else None  # The figures bring their own rises.
        if self.past[key]:
            titles = measure(self.blank(target), target.exporter, (), self.past[key], before).titles
            before = replace(before or self.blank(target), titles=titles)
        return measure(self.blank(target), target.exporter, target.rules, self.figures[key], before)

    def summary(self, key: Key, target: Target) -> Measurement:
        totals = self.totals[key]
        levels = [(DEVICES, totals.devices)] if totals.devices else []
        for rule in target.rules:
            levels += counts_by_level(rule, {level: n for name, level, n in totals.levels if name == rule.name})
        given = frozenset(rule.name for rule in target.rules if self.fields.intersection(rule.metrics))
        return replace(self.blank(target), rules=shared(given), levels=shared(tuple(levels)))


async def _take_summaries(asking: _Round, changed: Callable[[str], None]) -> None:
    """A node that was last read in detail keeps that until it is read again, so that no verdict flickers meanwhile."""
    cluster, present = asking.cluster, set()
    for number, (key, target) in enumerate(asking.targets()):
        present.add(key)
        last = target.last(cluster)
        if not (last and last.devices) and cluster.put_measurement(*key, asking.summary(key, target)):
            enrol(key[0], cluster, asking.now)
            changed(key[0])
        if number % 200 == 0:
            await asyncio.sleep(0)
    _forget(cluster, present, changed)


async def _worth_details(asking: _Round) -> list[Key]:
    """Nodes with a fault that must be seen to end come first, then those that differ from their peers."""
    found = []
    for number, (key, target) in enumerate(asking.targets()):
        last, census = target.last(asking.cluster), asking.cluster.figure_censuses[key[1]]
        memory = stored(target.node)
        is_known = any(fault.exporter == key[1] for fault in memory.measured or ())
        differs = (
            last is not None
            and Comparison(key[0], asking.summary(key, target) if last.devices else last, census).differs
        )
        if differs:
            asking.odd.add(key)
        if is_known or differs or key in asking.amiss or memory.shared_alarms:
            found.append((not is_known, not differs, key not in asking.grave, key))
        if number % 200 == 0:
            await asyncio.sleep(0)
    return [key for *_, key in sorted(found)[:_MOST_IN_DETAIL]]


async def _read(asking: _Round, changed: Callable[[str], None]) -> None:
    cluster, rules = asking.cluster, asking.rules
    await asking.ask(promql.targets(rules), asking.nodes.add_target)
    await asking.ask(promql.fields(rules), lambda labels, _: asking.fields.add(labels["__name__"]))
    await asking.ask(promql.totals(rules), asking.take_total)
    if query := promql.amiss(rules):
        await asking.ask(query, asking.take_amiss)
    await _take_summaries(asking, changed)
    if keys := await _worth_details(asking):
        instances = {asking.totals[key].instance for key in keys}
        await asking.ask(promql.details(rules, instances), partial(asking.take_figure, asking.figures))
    if odd := {asking.totals[key].instance for key in asking.odd.intersection(keys)}:
        await asking.ask(promql.past(rules, odd), partial(asking.take_figure, asking.past))
    were_detailed = [
        (node, each.exporter) for node, all_ in cluster.measurements.items() for each in all_ if each.devices
    ]
    for key in {*keys, *were_detailed}:
        target, read = (
            target_on(key[0], EXPORTERS[key[1]], cluster),
            asking.in_detail if key in keys else asking.summary,
        )
        if target and cluster.put_measurement(*key, read(key, target)):
            changed(key[0])


def _forget(cluster: Cluster, present: set[Key], changed: Callable[[str], None]) -> None:
    for node, measurements in list(cluster.measurements.items()):
        for each in (each for each in measurements if (node, each.exporter) not in present):
            cluster.put_measurement(node, each.exporter, None)
            changed(node)


async def read_prometheus(
    prometheus: Prometheus, web: Web, cluster: Cluster, now: float, changed: Callable[[str], None]
) -> None:
    """If it cannot be asked, no node has a measurement, and `cluster.gaps` says why."""
    asking = _Round(prometheus, web, cluster, now)
    try:
        if asking.exporters:
            await _read(asking, changed)
    except PrometheusError as why:
        cluster.gaps[FIGURES] = f"Prometheus at {URL(prometheus.url).with_user(None)} cannot be asked, as {why}"
        _forget(cluster, set(), changed)
    else:
        cluster.gaps.pop(FIGURES, None)


async def look_once(prometheus: Prometheus, cluster: Cluster, now: float) -> None:
    web = prometheus.connect()
    try:
        await read_prometheus(prometheus, web, cluster, now, lambda _: None)
    finally:
        await web.close()
