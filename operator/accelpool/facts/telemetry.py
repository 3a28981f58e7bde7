"""The exporters on the nodes, and what is kept of their figures. That is little, since a fleet has millions."""

from array import array
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from accelpool.facts.base import Fact
from accelpool.facts.census import Readings, Subject

FIGURES = "exporters' figures"
"""The key in `Cluster.gaps` that says why none could be read."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ExporterPod(Fact):
    """One that runs, and has host access. Whether its DaemonSet exists is asked when it is read."""

    node: str
    exporter: str
    image: str
    owner_name: str
    owner_uid: str
    address: str
    port: int

    @property
    def group(self) -> str:
        return self.node


@dataclass(frozen=True, slots=True)
class Figure:
    """One sample. It lives only until its scrape has been measured."""

    metric: str
    labels: Mapping[str, str]
    value: float
    rise: float = 0
    """By how much it has risen in the last hour, where the source knows that."""


@dataclass(frozen=True, slots=True)
class Alarm:
    """A figure of one device that meets a rule."""

    rule: str
    device: str
    value: float
    errors: int = 0
    """For damage, the figure itself. More of it is a new fault, where the first was accepted."""
    is_implausible: bool = False
    """Whether every device shows this damage at once. That says more of the exporter than of any machine."""


@dataclass(frozen=True, slots=True)
class Counters:
    """The last values of the counters whose rise matters."""

    keys: tuple[tuple[str, str], ...] = ()
    """Each one's metric and device. Like nodes share this tuple."""
    values: "array[float]" = field(default_factory=lambda: array("d"))
    rises: tuple[tuple[tuple[str, str], float, float], ...] = ()
    """Those of the last hour: the key, the time and the amount."""


class Title(NamedTuple):
    """What an exporter's labels say of one device."""

    key: str
    holder: str = ""
    """The pod that has it."""
    uuid: str = ""
    pci_address: str = ""
    serial: str = ""
    vbios: str = ""
    driver: str = ""


@dataclass(frozen=True, slots=True)
class Measurement:
    """What one exporter last said about one node."""

    exporter: str
    boot_id: str
    at: float = field(compare=False)
    error: str = ""
    """Why it could not be read. There are then no figures."""
    hangs: bool = False
    """Whether the error is that it took too long."""
    began: float = 0
    """Since when rises have been followed without a break."""
    rules: frozenset[str] = frozenset()
    """The rules whose figures it gives."""
    blanks: frozenset[tuple[str, str]] = frozenset()
    """The devices that lack the figure of one of those rules, each after the rule's name."""
    idle: frozenset[tuple[str, str]] = frozenset()
    """The devices that are idle as a rule defines it, each after the rule's name."""
    alarms: tuple[Alarm, ...] = ()
    levels: Readings = ()
    """What is compared with peers."""
    had: Readings = ()
    """The levels that an earlier scrape showed, and that are lower now."""
    devices: tuple[str, ...] = ()
    """Those that report. Empty if only the node's totals were read."""
    titles: str = ""
    """A line for each device that has reported in this boot, with the fields of a `Title`. One string costs least."""
    figures: tuple[tuple[str, str], ...] = field(default=(), compare=False)
    """For each device that has an alarm, its figures that are not ordinary."""
    counters: Counters = field(default=Counters(), compare=False)
    image: str = field(default="", compare=False)
    """Of the exporter's pod. Another version may count differently."""
    digest: int = field(default=0, compare=False)
    """Of the scrape that this was made from. The next one need not be parsed if its digest is the same."""

    def reading(self, subject: Subject) -> int:
        """A node that has no device at exactly a level may still have some above it."""
        if subject[0] != "at least":
            return dict(self.levels).get(subject, 0)
        higher = (n for each, n in self.levels if each[:2] == subject[:2] and int(each[2]) >= int(subject[2]))
        return max(higher, default=0)

    def following(self, before: Self | None) -> Self:
        """With what it has lost since that one."""
        if not before or (before.levels == self.levels and not before.had):
            return self
        earlier = dict(before.levels) | dict(before.had)
        return replace(self, had=tuple(each for each in earlier.items() if self.reading(each[0]) < each[1]))

    @property
    def is_summary(self) -> bool:
        """Whether only the node's totals were read, which show no alarm."""
        return bool(self.levels) and not self.devices

    @property
    def gone(self) -> list[str]:
        """The devices that have reported in this boot, and no longer do."""
        return sorted({line.partition("\t")[0] for line in self.titles.splitlines()} - {"", *self.devices})

    def identity(self, device: str) -> str | None:
        title = self.described.get(device, Title(device))
        return title.uuid or title.serial or None

    @property
    def described(self) -> dict[str, Title]:
        return {title.key: title for title in (Title(*line.split("\t")) for line in self.titles.splitlines())}
