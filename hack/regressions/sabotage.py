"""One fault that is put into the operator on purpose, and how to look for a history that shows it."""

import json
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any
from unittest.mock import patch

from sandbox.simulation.hunt.history import History, draw
from sandbox.simulation.hunt.moves import MOVES
from sandbox.simulation.hunt.play import Result, play
from sandbox.simulation.pool import SHORT

SEEDS = Path(__file__).with_name("seeds.json")
Function = Callable[..., Any]
Clue = Callable[[History], object]


@dataclass(frozen=True)
class Sabotage:
    rule: str
    """The referee's rule that it must break first."""
    changes: Mapping[Function, Function]
    """The operator's functions and methods, each with what runs instead."""
    clues: tuple[Clue, ...]
    """What a history must have to be worth playing. They only shorten the search."""
    first_seed: int = 0

    @contextmanager
    def applied(self) -> Iterator[None]:
        with ExitStack() as patches:
            for real, instead in self.changes.items():
                for holder, name in _holders(real):
                    patches.enter_context(patch.object(holder, name, instead))
            yield

    def play(self, seed: int) -> Result:
        with self.applied():
            return play(draw(seed))

    def is_found_in(self, result: Result) -> bool:
        return result.foul is not None and result.foul.rule == self.rule

    def candidates(self) -> Iterator[int]:
        """The seeds of the histories that have every clue, and the short clocks, which keep a test quick."""
        histories = map(draw, count(self.first_seed))
        return (each.seed for each in histories if each.setup.clocks == SHORT and all(has(each) for has in self.clues))


def _holders(function: Function) -> list[tuple[object, str]]:
    """A method's class, or each module of the operator that has imported the function."""
    owner, _, name = function.__qualname__.rpartition(".")
    if owner:
        return [(getattr(sys.modules[function.__module__], owner), name)]
    modules = (module for key, module in sys.modules.items() if key.startswith("accelpool."))
    return [(module, name) for module in modules if getattr(module, name, None) is function]


def pinned_seeds() -> dict[str, int]:
    seeds: dict[str, int] = json.loads(SEEDS.read_text())
    return seeds


# Clues.


def opens_with(*moves: str | tuple[str, Mapping[str, object]]) -> Clue:
    """Its first moves are of these kinds, in any order, with these arguments where some are given."""
    wanted = [(each, {}) if isinstance(each, str) else each for each in moves]

    def clue(history: History) -> bool:
        opening = history.moves[: len(wanted) + 1]
        return all(
            any(move.kind == kind and arguments.items() <= move.arguments.items() for move in opening)
            for kind, arguments in wanted
        )

    return clue


def alone(kind: str) -> Clue:
    """It has no other kind of move from this one's theme, to which the foul could be due."""
    return lambda history: (
        {move.kind for move in history.moves if MOVES[move.kind].theme == MOVES[kind].theme} == {kind}
    )


def allows(*steps: str) -> Clue:
    return lambda history: set(steps) <= set(history.setup.spec["remediation"]["steps"])


def has(**fields: object) -> Clue:
    """Each keyword is a field of the set-up, or of its pool's remediation or health."""

    def clue(history: History) -> bool:
        setup = history.setup
        present = vars(setup) | setup.spec["remediation"] | setup.spec["health"]
        return all(present.get(key) == value for key, value in fields.items())

    return clue


def is_short(history: History) -> bool:
    return len(history.moves) <= 7 and history.setup.machines <= 4
