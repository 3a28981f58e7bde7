"""Which of a node's devices fall short of those of like nodes: one that is absent, narrow, down or slow."""

from collections.abc import Iterator
from dataclasses import dataclass

from accelpool.facts.census import Census, Readings, Subject
from accelpool.facts.telemetry import Measurement
from accelpool.health.figures import DEVICES, PRESENT, at_least, of_device
from accelpool.vendors.metrics import MetricRule


@dataclass(frozen=True, slots=True)
class Oddity:
    devices: tuple[str, ...]
    """Those that are short, as far as their names are known."""
    value: int
    usual: int
    number: int
    """How many devices it is about."""
    should_have: Readings
    """The peers' readings that the node lacks. Once it has them, it is cured."""


@dataclass(frozen=True, slots=True)
class Comparison:
    node: str
    measurement: Measurement
    census: Census

    def _usual(self, subject: Subject) -> int:
        """0 unless the node is the odd one, or has lost what most of its peers still have."""
        usual, own = self.census.usual(self.node, subject), self._own(subject)
        if usual and usual.value > own and (own or usual.is_general):
            return usual.value
        had = dict(self.measurement.had).get(subject, 0)
        return had if had and self.census.most_have(self.node, subject, had) else 0

    def _own(self, subject: Subject) -> int:
        return self.measurement.reading(subject)

    def _of_peers(self, *prefix: str) -> list[Subject]:
        return [subject for subject in self.census.subjects(self.node) if subject[: len(prefix)] == prefix]

    @property
    def _absent(self) -> int:
        return max(self._usual(DEVICES) - self._own(DEVICES), 0)

    def _short_levels(self, rule: MetricRule) -> Iterator[tuple[int, int]]:
        """Highest first, each level that more of the peers' devices reach, with how many more."""
        for level in sorted((int(subject[2]) for subject in self._of_peers("at least", rule.name)), reverse=True):
            if usual := self._usual(subject := at_least(rule.name, level)):
                yield level, usual - self._own(subject)

    @property
    def differs(self) -> bool:
        """Whether any of its totals is short, so that its devices are worth reading one by one."""
        answers = {} if self.measurement.had else self.census.answers(self.node)
        levels = self.measurement.levels
        if levels not in answers:
            answers[levels] = bool(self._absent) or any(map(self._usual, self._of_peers("at least")))
        return answers[levels]

    def absent(self, rule: MetricRule) -> Oddity | None:
        short = next(self._short_levels(rule), None)
        if not self._absent or (rule.metrics and not short):
            return None
        of_peers = (subject[2] for subject in self._of_peers("device", PRESENT) if self._usual(subject))
        names = self.measurement.gone or sorted(of_peers)
        subject = at_least(rule.name, short[0]) if short else DEVICES
        usual = self._usual(subject)
        devices = tuple(names) if len(names) == self._absent else ()
        return Oddity(devices, self._own(subject), usual, self._absent, ((subject, usual),))

    def lower(self, rule: MetricRule) -> Oddity | None:
        """A device that only lacks the figure, or that is absent altogether, is not lower."""
        own = {subject[2]: value for subject, value in self.measurement.levels if subject[:2] == ("device", rule.name)}
        for level, missing in self._short_levels(rule):
            below = [device for device, value in own.items() if value < level]
            # Like nodes may all have a port that is unused, or a link that is wired narrow.
            unlike = [device for device in below if self._usual(of_device(rule.name, device))]
            varied = [device for device in below if not self.census.usual(self.node, of_device(rule.name, device))]
            if missing > self._absent and (unlike or varied):
                is_explained = len(unlike) >= missing - self._absent
                subject = at_least(rule.name, level)
                devices = tuple(unlike if is_explained else dict.fromkeys((*unlike, *varied)))
                number = min(len(devices), missing - self._absent)
                return Oddity(devices, own[devices[0]], level, number, ((subject, self._usual(subject)),))
        return None
