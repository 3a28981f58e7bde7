"""Reducing one exporter's figures for one node to a Measurement. A scrape, Prometheus and a saved file all end here."""

from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import replace
from functools import lru_cache
from typing import TypeVar

from accelpool.api.text import clip, printable
from accelpool.facts.census import Readings, Subject
from accelpool.facts.telemetry import Alarm, Counters, Figure, Measurement, Title
from accelpool.vendors.exporters import PORTS
from accelpool.vendors.metrics import RISE_WINDOW, Exporter, MetricRule

DEVICES: Subject = ("devices",)
PRESENT = "present"
MOST_DEVICES = 512
TOO_MANY_AT_ONCE = 4
"""If all of a node's devices show the same damage, and there are at least this many, the exporter is doubted."""

T = TypeVar("T")
ByDevice = list[tuple[str, Figure]]


@lru_cache(maxsize=2048)
def shared(value: T) -> T:
    """One copy for all the nodes that have the same."""
    return value


def at_least(rule: str, level: int) -> Subject:
    """How many devices reach a level. Peers are compared by these counts, as their devices' names can differ."""
    return "at least", rule, str(level)


def of_device(rule: str, device: str) -> Subject:
    """One device's level. It only helps to name the device that is short."""
    return "device", rule, device


def has_lost_every_port(measurement: Measurement) -> bool:
    """Whether node_exporter answers with no InfiniBand or RoCE port, on a node where it has shown some."""
    is_empty = not (measurement.levels or measurement.error)
    return measurement.exporter == PORTS.name and is_empty and bool(measurement.had)


def counts_by_level(rule: MetricRule, levels: Mapping[int, int]) -> Iterator[tuple[Subject, int]]:
    """`levels` says how many devices have each value."""
    for level in sorted(level for level in levels if level >= rule.value):
        yield at_least(rule.name, level), sum(number for other, number in levels.items() if other >= level)


def _device(figure: Figure, exporter: Exporter) -> str:
    return clip(printable("/".join(filter(None, map(figure.labels.get, exporter.key_labels)))), 40)


def _title_line(device: str, figure: Figure, exporter: Exporter) -> str:
    labels = figure.labels
    given = {field: labels[key] for key, field in exporter.identity_labels.items() if key in labels}
    identity = {field: clip(printable(value), 60) for field, value in given.items()}
    holder = f"{labels.get('namespace', '')}/{labels['pod']}" if labels.get("pod") else ""
    return "\t".join(Title(device, clip(printable(holder), 320), **identity))


def _titles(figures: ByDevice, exporter: Exporter, before: str) -> str:
    """A device that has gone silent keeps its line."""
    lines = {line.partition("\t")[0]: line for line in before.splitlines()}
    lines |= {device: _title_line(device, figure, exporter) for device, figure in dict(figures).items()}
    titles = "\n".join(list(lines.values())[:MOST_DEVICES])
    return titles if exporter.identity_labels else shared(titles)


def _for_rule(rule: MetricRule, figures: ByDevice) -> ByDevice:
    found = [(device, figure) for device, figure in figures if figure.metric in rule.metrics]
    if rule.stops_at:
        found = [(device, figure) for device, figure in found if figure.value != rule.stops_at]
    if rule.only_with:
        label, ending = rule.only_with
        found = [(device, figure) for device, figure in found if figure.labels.get(label, "").endswith(ending)]
    if rule.only_where:
        able = {device for device, figure in figures if (figure.metric, figure.value) == rule.only_where}
        found = [(device, figure) for device, figure in found if device in able]
    if rule.unused:
        sign = rule.unused.other_metric, rule.unused.other_value
        unused = {(device, rule.unused.value) for device, figure in figures if (figure.metric, figure.value) == sign}
        found = [(key, replace(each, value=rule.value) if (key, each.value) in unused else each) for key, each in found]
    return found


def _has_searched(rule: MetricRule, figures: ByDevice) -> bool:
    if not (search := rule.search):
        return False
    seen = ((each.metric, each.labels.get(search.label), each.value) for _, each in figures)
    return (search.metric, search.value, 1) in seen


def _idle(rules: Sequence[MetricRule], figures: ByDevice) -> Iterator[tuple[str, str]]:
    for name, sign in ((rule.name, sign) for rule in rules for sign in rule.idle):
        yield from ((name, key) for key, each in figures if each.metric == sign.metric and each.value <= sign.at_most)


def _levels(rule: MetricRule, figures: ByDevice) -> Iterator[tuple[Subject, int]]:
    by_device = {device: round(figure.value) for device, figure in figures}  # Under MIG, a GPU's figures repeat.
    yield from counts_by_level(rule, Counter(by_device.values()))
    if rule.when == "BelowPeers":
        yield from ((of_device(rule.name, device), level) for device, level in sorted(by_device.items()))


def _counters(totals: Mapping[tuple[str, str], float], before: Counters, damage: Set[str], now: float) -> Counters:
    """A counter of damage keeps its value while it is absent, since the error itself can take its device away."""
    earlier = dict(zip(before.keys, before.values, strict=True))
    absent = [key for key in earlier if key[0] in damage and key not in totals][:MOST_DEVICES]
    totals = {**totals, **{key: earlier[key] for key in absent}}
    risen = [(key, now, total - earlier[key]) for key, total in totals.items() if total > earlier.get(key, total)]
    recent = [rise for rise in before.rises if now < rise[1] + RISE_WINDOW]
    return Counters(shared(tuple(totals)), array("d", totals.values()), (*recent, *risen))


def _alarm(rule: MetricRule, device: str, value: float) -> Alarm:
    """Any other amount is left out, so that a figure which goes on changing is no news."""
    if rule.when == "IsErrorCode":
        return Alarm(rule.name, device, value)
    return Alarm(rule.name, device, 0, round(value) if rule.damage else 0)


def _rises(
    rules: Sequence[MetricRule], figures: ByDevice, before: Counters, now: float
) -> tuple[Counters, list[Alarm]]:
    totals: dict[tuple[str, str], float] = {}
    rises: dict[tuple[str, str], float] = {}
    for rule in (rule for rule in rules if rule.when == "Rises"):
        for device, figure in _for_rule(rule, figures):
            key = rule.name, device
            totals[key] = totals.get(key, 0) + figure.value
            rises[key] = rises.get(key, 0) + figure.rise
    by_name = {rule.name: rule for rule in rules}
    counters = _counters(totals, before, {rule.name for rule in rules if rule.damage}, now)
    for key, _, amount in (rise for rise in counters.rises if rise[0] in rises):
        rises[key] += amount
    risen = (key for key, rise in rises.items() if rise >= max(by_name[key[0]].value, 1))
    return counters, [_alarm(by_name[name], device, totals[name, device]) for name, device in risen]


def _alarms(rule: MetricRule, figures: ByDevice) -> list[Alarm]:
    """An error code is always of this boot: it lives in the exporter's memory."""
    alarms = (_alarm(rule, device, figure.value) for device, figure in figures if rule.is_met_by(figure.value))
    found = {(alarm.device, alarm.value): alarm for alarm in alarms}  # Under MIG, a GPU's figures repeat.
    return [found[key] for key in sorted(found)]


def _mark_implausible(alarms: list[Alarm], rules: Sequence[MetricRule], devices: int) -> tuple[Alarm, ...]:
    counts, too_many = Counter(alarm.rule for alarm in alarms), max(devices, TOO_MANY_AT_ONCE)
    damage = {rule.name for rule in rules if rule.damage and rule.when != "IsErrorCode"}
    return tuple(replace(each, is_implausible=each.rule in damage and counts[each.rule] >= too_many) for each in alarms)


def _of_alarmed(alarms: list[Alarm], figures: ByDevice) -> tuple[tuple[str, str], ...]:
    found: dict[str, dict[str, float]] = {alarm.device: {} for alarm in alarms}
    for device, figure in (each for each in figures if each[0] in found and each[1].value):
        found[device][figure.metric] = figure.value
    return tuple(
        (device, shared(", ".join(f"{metric} {value:g}" for metric, value in values.items())))
        for device, values in found.items()
    )


def measure(
    blank: Measurement,
    exporter: Exporter,
    rules: Sequence[MetricRule],
    figures: Iterable[Figure],
    before: Measurement | None,
) -> Measurement:
    """Fills in `blank`, which says only when and where. `before` is the last one of the same boot."""
    by_device = [(_device(figure, exporter), figure) for figure in figures]
    devices = tuple(sorted({device for device, _ in by_device} - {""}))
    if len(devices) > MOST_DEVICES:
        return replace(blank, error=f"it reports more than {MOST_DEVICES} devices")
    titles = _titles(by_device, exporter, before.titles if before else "")
    counters, alarms = _rises(rules, by_device, before.counters if before else Counters(), blank.at)
    levels, given = [(DEVICES, len(devices)), *((of_device(PRESENT, device), 1) for device in devices)], set()
    blanks: set[tuple[str, str]] = set()
    for rule in rules:
        found = _for_rule(rule, by_device) if rule.metrics else by_device
        if found or _has_searched(rule, by_device):
            given.add(rule.name)
            blanks |= {(rule.name, device) for device in set(devices).difference(dict(found))}
        if rule.is_by_peers and rule.metrics:
            levels += _levels(rule, found)
        elif not rule.is_by_peers and rule.when != "Rises":
            alarms += _alarms(rule, found)
    readings: Readings = shared(tuple(levels)) if devices else ()
    return replace(
        blank,
        began=before.began if before and not before.error else blank.began,
        rules=shared(frozenset(given)),
        blanks=shared(frozenset(blanks)),
        idle=shared(frozenset(_idle(rules, by_device))),
        alarms=_mark_implausible(alarms, rules, len(devices)) if alarms else (),
        levels=readings,
        devices=shared(devices),
        titles=titles,
        figures=_of_alarmed(alarms, by_device),
        counters=counters,
    )
