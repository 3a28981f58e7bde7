"""What every fact has, and the table that holds facts of one kind."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from sys import intern
from types import MappingProxyType
from typing import Any, Generic, Self, TypeVar

from accelpool.api.values import parse_time

Body = dict[str, Any]
EMPTY: Mapping[str, Any] = MappingProxyType({})
_LAST_MOMENT = parse_time("9000-01-01T00:00:00Z")


@dataclass(frozen=True, slots=True, kw_only=True)
class Fact:
    name: str
    namespace: str = ""
    uid: str = ""
    version: str = field(default="", compare=False)

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    @property
    def group(self) -> str:
        """What a table indexes this fact by, if anything."""
        return ""

    def as_seen(self, known: Self | None, now: float, *, listed: bool) -> Self:
        """This fact, with the times that a kubelet wrote replaced by ours, since a node's clock can be hours out.

        `known` is the same object as last seen. `listed` says that it comes from a list, so it may be of any age.
        """
        return self


def identity(body: Body) -> dict[str, Any]:
    meta = body["metadata"]
    if meta["name"] in (None, ""):
        raise ValueError("it has no name")
    name, namespace = intern(str(meta["name"])), intern(str(meta.get("namespace") or ""))
    return {
        "name": name,
        "namespace": namespace,
        "uid": str(meta.get("uid") or f"{namespace}/{name}"),
        "version": str(meta.get("resourceVersion") or ""),
    }


def part(body: Body, *path: str) -> Any:
    """A nested mapping or list, empty where any step is absent or null."""
    for step in path:
        body = body.get(step) or {}
    return body


def text(body: Body, name: str) -> str:
    return intern(str(body.get(name) or ""))


def moment(value: object) -> float:
    """0 for no time, which Go also writes as the year 1."""
    seconds = parse_time(value) if value else 0.0
    if seconds > _LAST_MOMENT:
        raise ValueError(f"{value} is too far in the future")
    return max(seconds, 0.0)


def strings(mapping: Mapping[Any, Any]) -> Mapping[str, str]:
    """Labels as text, shared between objects. Hand-written YAML leaves `true` and `8` unquoted."""
    return {
        intern(str(key)): intern(value if type(value) is str else str(value).lower()) for key, value in mapping.items()
    } or EMPTY


F = TypeVar("F", bound=Fact)


class Table(Generic[F]):
    """For groups of a few facts, such as the pods on one node. A tuple is the smallest thing that can hold those."""

    def __init__(self) -> None:
        self._rows: dict[str, F] = {}
        self._groups: dict[str, tuple[F, ...]] = {}

    def __iter__(self) -> Iterator[F]:
        return iter(self._rows.values())

    def __len__(self) -> int:
        return len(self._rows)

    def get(self, key: str) -> F | None:
        return self._rows.get(key)

    def of(self, group: str) -> Collection[F]:
        return self._groups.get(group, ())

    def put(self, fact: F) -> None:
        key = fact.key
        self.drop(key)
        self._rows[key] = fact
        if group := fact.group:
            self._join(group, fact)

    def drop(self, key: str) -> None:
        if (fact := self._rows.pop(key, None)) and (group := fact.group):
            self._leave(group, fact)

    def _join(self, group: str, fact: F) -> None:
        self._groups[group] = (*self.of(group), fact)

    def _leave(self, group: str, fact: F) -> None:
        if rest := tuple(other for other in self._groups.pop(group) if other is not fact):
            self._groups[group] = rest


class WideTable(Table[F]):
    """For groups of thousands, in which a change to one fact must not copy the rest."""

    def __init__(self) -> None:
        super().__init__()
        self._members: dict[str, dict[str, F]] = {}

    def of(self, group: str) -> Collection[F]:
        return self._members.get(group, EMPTY).values()

    def _join(self, group: str, fact: F) -> None:
        self._members.setdefault(group, {})[fact.key] = fact

    def _leave(self, group: str, fact: F) -> None:
        del self._members[group][fact.key]
        if not self._members[group]:
            del self._members[group]
