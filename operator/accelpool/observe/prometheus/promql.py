"""The rules as PromQL. Prometheus sums up each node, and gives single devices only where something is amiss."""

import json
import re
from collections.abc import Collection, Iterable, Iterator

from accelpool.vendors.metrics import RISE_WINDOW, Exporter, MetricRule

TAG = "accelpool"
"""A label that says which part of a query a series answers."""
HOST_LABELS = ("Hostname", "hostname")
_BY = ", ".join(("instance", *HOST_LABELS))
_HAS_A_VALUE = "< 2147483632"
"""DCGM's numbers for "no value" begin here. Of the figures that peers compare, only a port's rate is larger."""

Rules = Collection[tuple[Exporter, MetricRule]]


def _named(metrics: Iterable[str], more: str = "") -> str:
    """A metric's name has no character that a pattern or a string would take for its own."""
    return f'{{__name__=~"{"|".join(sorted(set(metrics)))}"{more}}}'


def _all(rules: Rules) -> str:
    return _named(metric for _, rule in rules for metric in rule.metrics)


def _tagged(parts: Iterable[tuple[str, str]]) -> str:
    return " or ".join(f'label_replace({query}, "{TAG}", "{tag}", "", "")' for tag, query in dict.fromkeys(parts))


def _searches(rules: Rules) -> list[str]:
    """A target that has looked for devices and found none has no other series."""
    searches = dict.fromkeys(rule.search for _, rule in rules if rule.search)
    return [f'{each.metric}{{{each.label}="{each.value}"}} == 1' for each in searches]


def targets(rules: Rules) -> str:
    """The labels of `up` come from Prometheus' own settings, and not from what the target says."""
    return f"up and on (job, instance) count by (job, instance) ({' or '.join((_all(rules), *_searches(rules)))})"


def fields(rules: Rules) -> str:
    return f"count by (__name__) ({_all(rules)})"


def _totals(rules: Rules) -> Iterator[tuple[str, str]]:
    for exporter in dict.fromkeys(exporter for exporter, _ in rules):
        its_own, by = [each for each in rules if each[0] is exporter], ", ".join((_BY, *exporter.key_labels))
        none = "".join(f" or 0 * count by ({_BY}) ({search})" for search in _searches(its_own))
        yield f"{exporter.port}", f"count by ({_BY}) (count by ({by}) ({_all(its_own)} {_HAS_A_VALUE})){none}"
    for exporter, rule in (each for each in rules if each[1].is_by_peers and each[1].metrics):
        by = ", ".join((_BY, *exporter.key_labels))
        levels = _named(rule.metrics) + (f" {_HAS_A_VALUE}" if rule.scale == 1 else "")
        where = f" and on ({by}) ({rule.only_where[0]} == {rule.only_where[1]})" if rule.only_where else ""
        yield f"{exporter.port} {rule.name}", f'count_values by ({_BY}) ("level", max by ({by}) ({levels}){where})'


def totals(rules: Rules) -> str:
    """For each node, how many devices report, and how many have each level. The tag is a port, and a rule's name."""
    return _tagged(_totals(rules))


def _amiss(rule: MetricRule, metric: str) -> str:
    match rule.when:
        case "Rises":
            return f"{metric} - min_over_time({metric}[{RISE_WINDOW}s]) >= {max(rule.value, 1)}"
        case "AtMost":
            return f"{metric} <= {rule.value}"
        case "HasBits":
            bits = (1 << place for place in range(rule.value.bit_length()) if rule.value >> place & 1)
            return " or ".join(f"floor({metric} / {bit}) % 2 == 1" for bit in bits) or f"{metric} < 0"
    least = 1 if rule.when == "IsErrorCode" else rule.value
    return f"{metric} >= {least} {_HAS_A_VALUE if rule.value < 2**30 else ''}"


def amiss(rules: Rules) -> str:
    """The devices that may meet a rule. The tag is the metric, after "rise" where the value is a counter's rise."""
    tests = ((rule, metric) for _, rule in rules if not rule.is_by_peers for metric in rule.metrics)
    return _tagged((f"{'rise ' * (rule.when == 'Rises')}{metric}", _amiss(rule, metric)) for rule, metric in tests)


def details(rules: Rules, instances: Iterable[str]) -> str:
    """Every figure of these targets."""
    pattern = json.dumps("|".join(map(re.escape, sorted(instances))), ensure_ascii=False)
    return _named((metric for _, rule in rules for metric in rule.reads), f", instance=~{pattern}")


def past(rules: Rules, instances: Iterable[str]) -> str:
    return f"last_over_time({details(rules, instances)}[{RISE_WINDOW}s])"
