"""What like nodes have, so that each can be compared with its peers. One node's change costs the same at any size."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache

Likeness = tuple[object, ...]
"""The same for nodes that should be alike."""
Subject = tuple[str, ...]
"""What is compared, such as the count of one resource or the rate of one port."""
Readings = tuple[tuple[Subject, int], ...]
"""One node's values. A node that has none of something gives no reading for it."""

ENOUGH_PEERS = 3
_FEW_IS_ONE_IN = 5


@dataclass(frozen=True, slots=True)
class Usual:
    value: int
    nodes: int
    """How many have that value."""
    is_general: bool
    """Whether the odd nodes are still few when those with no reading count as odd."""


def are_few(odd: int, total: int) -> bool:
    return odd <= max(1, total // _FEW_IS_ONE_IN)


@dataclass(slots=True)
class _Peers:
    most_is_enough: bool = False
    members: set[str] = field(default_factory=set)
    values: dict[Subject, Counter[int]] = field(default_factory=dict)
    announced: frozenset[tuple[Subject, int, bool]] = frozenset()
    """The usual values as they were when the members were last judged."""
    answers: dict[Readings, bool] = field(default_factory=dict)
    """What has been concluded about these readings, since the group last changed."""

    def usual(self, subject: Subject) -> Usual | None:
        if not (values := self.values.get(subject)):
            return None
        value, nodes = values.most_common(1)[0]
        # If some node has more, and sharing cannot explain that, the many may be the ones that are short.
        is_outdone = not self.most_is_enough and value > 0 and any(other > value and other % value for other in values)
        if nodes < ENOUGH_PEERS or is_outdone or not are_few(values.total() - nodes, values.total()):
            return None
        return Usual(value, nodes, are_few(len(self.members) - nodes, len(self.members)))

    def usual_values(self) -> frozenset[tuple[Subject, int, bool]]:
        found = ((subject, self.usual(subject)) for subject in self.values)
        return frozenset((subject, usual.value, usual.is_general) for subject, usual in found if usual)


_NO_PEERS = _Peers()


@lru_cache(maxsize=1024)
def _shared(entry: tuple[Likeness, Readings]) -> tuple[Likeness, Readings]:
    return entry


class Census:
    def __init__(self, *, most_is_enough: bool = False) -> None:
        """With `most_is_enough`, a node that has more than the many, such as a spare port, casts no doubt on them."""
        self._most_is_enough = most_is_enough
        self._entries: dict[str, tuple[Likeness, Readings]] = {}
        self._groups: dict[Likeness, _Peers] = {}
        self._touched: set[Likeness] = set()
        self._everywhere: Counter[Subject] = Counter()

    def put(self, node: str, likeness: Likeness, readings: Readings) -> None:
        if self._entries.get(node) == (likeness, readings):
            return
        self.drop(node)
        self._entries[node] = _shared((likeness, readings))
        peers = self._groups.setdefault(likeness, _Peers(self._most_is_enough))
        peers.members.add(node)
        for subject, value in readings:
            peers.values.setdefault(subject, Counter())[value] += 1
        self._everywhere.update(subject for subject, _ in readings)
        self._touched.add(likeness)
        peers.answers.clear()

    def drop(self, node: str) -> None:
        if node not in self._entries:
            return
        likeness, readings = self._entries.pop(node)
        peers = self._groups[likeness]
        peers.members.remove(node)
        for subject, value in readings:
            peers.values[subject] -= Counter((value,))
            if not peers.values[subject]:
                del peers.values[subject]
            self._everywhere[subject] -= 1
            if not self._everywhere[subject]:
                del self._everywhere[subject]
        self._touched.add(likeness)
        peers.answers.clear()

    def take_outdated(self) -> set[str]:
        """The nodes whose peers' usual values have changed since this was last asked."""
        outdated: set[str] = set()
        while self._touched:
            peers = self._groups[likeness := self._touched.pop()]
            if (present := peers.usual_values()) != peers.announced:
                peers.announced = present
                outdated |= peers.members
            if not peers.members:
                del self._groups[likeness]
        return outdated

    def _peers_of(self, node: str) -> _Peers:
        return self._groups[self._entries[node][0]] if node in self._entries else _NO_PEERS

    def answers(self, node: str) -> dict[Readings, bool]:
        """For a caller to keep a costly answer in. Like nodes mostly have the same readings."""
        return self._peers_of(node).answers if node in self._entries else {}

    def usual(self, node: str, subject: Subject) -> Usual | None:
        """The value on which at least three nodes like this one agree, if those that differ are few."""
        return self._peers_of(node).usual(subject)

    def most_have(self, node: str, subject: Subject, value: int) -> bool:
        """Whether over half of the nodes like this one have that value, and at least three."""
        peers = self._peers_of(node)
        nodes = peers.values.get(subject, Counter())[value]
        return nodes >= ENOUGH_PEERS and 2 * nodes > len(peers.members)

    def at_least(self, node: str, subject: Subject, value: int) -> int:
        """How many nodes like this one have that value or more."""
        return sum(nodes for each, nodes in self._peers_of(node).values.get(subject, {}).items() if each >= value)

    def reached_by_most(self, node: str, subject: Subject) -> int:
        """The highest value that over half of the nodes like this one reach."""
        peers = self._peers_of(node)
        values = peers.values.get(subject, ())
        return max((each for each in values if 2 * self.at_least(node, subject, each) > len(peers.members)), default=0)

    def most(self, node: str, subject: Subject) -> int:
        """The highest value on any node like this one."""
        return max(self._peers_of(node).values.get(subject, ()), default=0)

    def subjects(self, node: str) -> Iterable[Subject]:
        return self._peers_of(node).values.keys()

    def others(self, node: str, subject: Subject | None = None) -> int:
        """How many other nodes are like this one. With a subject, only those that have a reading of it."""
        if node not in self._entries:
            return 0
        peers, (_, readings) = self._peers_of(node), self._entries[node]
        if subject is None:
            return len(peers.members) - 1
        return peers.values.get(subject, Counter()).total() - (subject in dict(readings))

    def is_anywhere(self, subject: Subject) -> bool:
        return subject in self._everywhere

    def count_anywhere(self, subject: Subject) -> int:
        """How many nodes have a reading of it, whether or not they are alike."""
        return self._everywhere[subject]
