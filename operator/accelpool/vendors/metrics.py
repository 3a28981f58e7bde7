"""How an exporter and the rules for its figures are declared."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

from accelpool.api.reasons import Reason
from accelpool.api.spec import MetricAction, MetricOverride, MetricTest

SEEN_TWICE = 1
"""A `lasting` that any second scrape meets. A command, which looks only once, takes one scrape for enough."""
RISE_WINDOW = 3600
# DCGM gives these, and larger numbers of the same kind, for "no value".
_BLANKS = ((0x7FFFFFF0, 0x7FFFFFFF), (140737488355328, 140737488355343), (0x7FFFFFFFFFFFF000, math.inf))


@dataclass(frozen=True)
class Unused:
    """How a device looks that is sound and merely not in use. It counts as having the value that the rule asks for."""

    value: int
    """Of the rule's own figure."""
    other_metric: str
    other_value: int


@dataclass(frozen=True)
class Idle:
    """Another figure of the same device, by which it shows that it has next to no work."""

    metric: str
    at_most: float


@dataclass(frozen=True)
class Search:
    """A figure that is 1 when the exporter has looked for devices, so that finding none is more than silence."""

    metric: str
    label: str
    value: str


@dataclass(frozen=True)
class MetricRule:
    name: str
    metrics: tuple[str, ...]
    """The names of one figure, old and new."""
    when: MetricTest | Literal["IsErrorCode", "IsAbsent"]
    """IsAbsent is about a device that like nodes have. With `metrics`, only devices that reach `value` are missed."""
    value: int
    action: MetricAction
    """The cheapest step that cures it. If a Reboot does not, a Recycle follows, unless only peers show the fault."""
    says: str
    """What follows the device's title. {value} and {usual} are filled in."""
    fix: str = ""
    lasting: float = 0
    """For how many seconds the figure must be so."""
    damage: bool = False
    """Whether it is the machine's own word of damage, which needs no grace. If a reboot cures it, a boot clears it."""
    needs_load: bool = False
    """Whether the figure of an idle device may look sound though nothing has been mended."""
    idle: tuple[Idle, ...] = ()
    """The figure of a device that is idle shows no cure if the rule `needs_load`, and otherwise no fault."""
    comes_in_bursts: bool = False
    """Whether it goes by itself with nothing mended, so that each burst counts against the machine."""
    shows: str = ""
    """The kind of fault, for telling a user what a cluster without this figure would not show.

    One rule that gets no figure has the whole kind named. So leave this empty if only some models give the figure.
    """
    only_with: tuple[str, str] | None = None
    """A label, and the ending that its value must have."""
    only_where: tuple[str, int] | None = None
    """Another figure of the same device, and the value that it must have."""
    unused: Unused | None = None
    search: Search | None = None
    stops_at: int | None = None
    """The value at which a counter is full. It then counts as absent."""
    scale: float = 1
    """Turns a figure into the unit of `says`."""

    @property
    def reads(self) -> tuple[str, ...]:
        """Its metrics, and the others that it looks at."""
        others = (
            self.only_where[0] if self.only_where else "",
            self.unused.other_metric if self.unused else "",
            self.search.metric if self.search else "",
        )
        return (*self.metrics, *filter(None, others), *(sign.metric for sign in self.idle))

    @property
    def is_by_peers(self) -> bool:
        return self.when in ("BelowPeers", "IsAbsent")

    def is_met_by(self, value: float) -> bool:
        """For the tests that need only the figure. For the others, True."""
        match self.when:
            case "AtLeast":
                return value >= self.value
            case "AtMost":
                return value <= self.value
            case "HasBits":
                return bool(int(value) & self.value)
            case "IsErrorCode":
                return value > 0
        return True


@dataclass(frozen=True, eq=False)
class Exporter:
    name: str
    containers: str
    """A pattern for its container's name or image."""
    port: int
    reason: Reason
    noun: str
    key_labels: tuple[str, ...]
    """Together they name a device, in the same way on like nodes."""
    identity_labels: Mapping[str, str]
    """The field of a `Title` that each label gives."""
    prefixes: tuple[str, ...]
    """Of its metrics' names. A pool's own rule belongs to the exporter whose prefix it has."""
    rules: tuple[MetricRule, ...]
    narrowed_by: Mapping[str, str] | None = None
    """A query that leaves out what the built-in rules do not need."""
    fields_file: str = ""
    """The project's file that turns on the figures which it leaves out by default."""


def is_a_value(value: float) -> bool:
    return math.isfinite(value) and not any(low <= value <= high for low, high in _BLANKS)


def _overridden(rule: MetricRule, override: MetricOverride) -> MetricRule:
    given = {field: value for field, value in override if value is not None}
    return replace(rule, **given, damage=rule.damage and override.action in (None, "Reboot", "Recycle"))


def new_rule(override: MetricOverride) -> MetricRule | None:
    """None if it lacks something that a rule needs."""
    if not override.metrics or not override.when or override.value is None:
        return None
    says = f"meets the pool's rule {override.name} ({override.metrics[0]} {override.when} {override.value})"
    return _overridden(MetricRule("", (), override.when, 0, "Warn", says), override)


@lru_cache(maxsize=256)
def rules_of(
    exporter: Exporter, overrides: tuple[MetricOverride, ...], *, may_be_unused: bool = True, reads_load: bool = True
) -> tuple[MetricRule, ...]:
    """The built-in rules as a pool has changed them, and then the pool's own."""
    by_name = {override.name: override for override in overrides}
    rules = [_overridden(rule, by_name.pop(rule.name)) if rule.name in by_name else rule for rule in exporter.rules]
    rules += (
        rule for rule in map(new_rule, by_name.values()) if rule and rule.metrics[0].startswith(exporter.prefixes)
    )
    rules = [replace(rule, idle=()) if rule.needs_load and not reads_load else rule for rule in rules]
    return tuple(rule if may_be_unused else replace(rule, unused=None) for rule in rules if rule.action != "Ignore")
