"""Which of the calls passing through the fault proxy a rule applies to."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import orjson


@dataclass
class Call:
    method: str  # the HTTP method, or WATCH
    path: str
    query: dict[str, str]
    body: bytes = field(repr=False)
    token: str = field(repr=False)
    status: int | None = None  # the API server's answer, once it has given one

    @property
    def is_write(self) -> bool:
        return self.method not in ("GET", "HEAD", "WATCH")

    @property
    def is_bookkeeping(self) -> bool:
        """Whether it concerns a Lease or an Event."""
        return re.search(r"/v1/namespaces/[^/]+/(leases|events)(/|$)", self.path) is not None

    def json(self) -> Any:
        return orjson.loads(self.body)


Hook = Callable[[Call], object]


@dataclass
class Rule:
    """In force until `remove`, the end of a `with` block, or `times` hits."""

    effect: Literal["fail", "lose", "hang", "stall", "before", "after"]
    method: str | None = None  # an HTTP method, WATCH, WRITE for any write, or None for everything
    path: str = ""  # a regular expression, searched for in the path
    times: int | None = None
    when: Callable[[Call], object] | None = None
    code: int = 500
    hook: Hook | None = None
    hits: int = 0
    removed: bool = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()

    def remove(self) -> None:
        self.removed = True

    def matches(self, call: Call) -> bool:
        return (
            not self.removed
            and (self.method in (None, call.method) or (self.method == "WRITE" and call.is_write))
            and re.search(self.path, call.path) is not None
            and (self.when is None or bool(self.when(call)))
        )

    def take(self, call: Call) -> bool:
        """Counts the call, and says whether the rule fires on it."""
        if self.hits == self.times or not self.matches(call):
            return False
        self.hits += 1
        return True
