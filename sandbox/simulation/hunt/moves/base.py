"""How a move is declared."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sandbox.simulation.hunt.scene import Scene

Play = Callable[..., str]
"""Takes the scene and the move's arguments. Returns a line of the story, or nothing if the move does not apply."""

# Harm needs several things to happen to one machine, so most moves go to the first.
_MACHINES = (0, 0, 0, 0, 0, 1, 1, 2, 3)


@dataclass(frozen=True)
class MoveKind:
    play: Play
    choices: Mapping[str, Sequence[Any]]
    weight: int

    @property
    def theme(self) -> str:
        return self.play.__module__.rpartition(".")[2]

    def apply(self, scene: Scene, arguments: Mapping[str, Any]) -> str:
        given, machines = dict(arguments), scene.world.machines
        if "machine" in given:
            if not machines:
                return ""
            given["machine"] = machines[given["machine"] % len(machines)]
        if "pool" in inspect.signature(self.play).parameters:
            if not scene.pool:
                return ""
            given["pool"] = scene.pool
        return self.play(scene, **given)


MOVES: dict[str, MoveKind] = {}


def move(weight: int = 1, **choices: Sequence[Any]) -> Callable[[Play], Play]:
    """Each keyword lists what one argument may be. An argument named `machine` or `pool` needs no list.

    A move of weight 0 is drawn only in a shift.
    """

    def declare(play: Play) -> Play:
        machine = {"machine": _MACHINES} if "machine" in inspect.signature(play).parameters else {}
        MOVES[play.__name__] = MoveKind(play, choices | machine, weight)
        return play

    return declare
