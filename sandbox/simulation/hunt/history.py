"""A history: a set-up and some moves, all drawn from one seed."""

import itertools
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from random import Random

from sandbox.controlplane.api import Json
from sandbox.simulation.hunt import shifts
from sandbox.simulation.hunt.moves import MOVES
from sandbox.simulation.hunt.moves.base import MoveKind
from sandbox.simulation.hunt.scene import PROVIDERS, UNLISTED, Setup, Supplier
from sandbox.simulation.pool import SHIPPED, SHORT

_STEPS = (
    ["RestartPlugin", "Cordon", "Reboot", "Recycle"],
    ["RestartPlugin", "Cordon", "Reboot", "Recycle"],
    ["Cordon", "Reboot", "Recycle"],
    ["Cordon", "Recycle"],
    ["RestartPlugin", "Cordon"],
)
_SUPPLIERS: tuple[Supplier, ...] = ("accelpool", "a DaemonSet", "Bottlerocket", "a host service", "a DRA driver")
THEMES = sorted({kind.theme for kind in MOVES.values()})
_WAITS = (0, 1, 3, 10, 25, 35, 50, 70, 100, 160)
"""Under the short clocks. They grow with the grace."""
_LARGE = 20
"""The smallest pool in which a rollout's batches double."""


@dataclass(frozen=True)
class Move:
    kind: str
    arguments: Json
    wait: int
    """Seconds until the next."""


@dataclass(frozen=True)
class History:
    seed: int
    setup: Setup
    moves: tuple[Move, ...]


def _setup(random: Random, themes: list[str]) -> Setup:
    remediation = {
        "steps": random.choice(_STEPS),
        "drain": {"policy": random.choice(["WhenIdle", "Evict"])},
        "maxUnhealthy": random.choice(["20%", 2, "100%"]),
        "maxConcurrent": random.choice([1, 1, 2]),
        "maxRecyclesPerDay": random.choice([2, 20]),
    }
    has_detectors = {"reports", "drivers", "exporters"} & set(themes)
    health: Json = {"reportedFaults": random.choice(["Cordon", "Repair", "Warn"])} if has_detectors else {}
    is_large = random.random() < (0.08 if {"rollouts", "rivals"} & set(themes) else 0.01)
    clocks = SHIPPED if not is_large and random.random() < 0.12 else SHORT
    if "self_tests" in themes:
        often = {"every": "4m", "timeout": "1m"} if clocks == SHORT and not is_large else {}
        health["selfTest"] = {"when": ["Join", "AfterRepair", "Suspicion", "Idle"], **often}
    about_our_plugin = "rollouts" in themes or ("rivals" in themes and random.random() < 0.7)
    needs_peers = bool({"peers", "networks", "exporters", "lemons"} & set(themes))
    is_unlisted = "peers" in themes or (about_our_plugin and random.random() < 0.25)
    return Setup(
        machines=_LARGE if is_large else random.randint(4, 6) if needs_peers else random.randint(2, 5),
        home=random.choice(["group", "karpenter", *PROVIDERS]),
        supplier="accelpool" if about_our_plugin else random.choice(_SUPPLIERS),
        instance_type=UNLISTED if is_unlisted else Setup.instance_type,
        spec={"remediation": remediation, "health": health},
        clocks=clocks,
        has_efa_plugin="networks" in themes,
        has_exporters="exporters" in themes,
    )


def _of_some_themes(random: Random) -> tuple[list[str], dict[str, MoveKind]]:
    """A few themes at a time go deeper than all of them at once."""
    themes = random.sample(THEMES, random.randint(2, 3))
    themes += ["faults"] * (random.random() < 0.7)
    return themes, {name: kind for name, kind in MOVES.items() if kind.theme in themes}


def _of_a_shift(random: Random) -> tuple[list[str], dict[str, MoveKind]]:
    kinds = {
        name: MoveKind(MOVES[name].play, {**MOVES[name].choices, **choices}, weight)
        for name, (weight, choices) in shifts.SHIFT.items()
    }
    return random.choice([["exporters"], ["exporters", "self_tests"]]), kinds


def draw(seed: int) -> History:
    random = Random(seed)
    themes, kinds = (_of_a_shift if seed >= shifts.FIRST_SEED else _of_some_themes)(random)
    setup, moves = _setup(random, themes), []
    for name in random.choices(list(kinds), [kind.weight for kind in kinds.values()], k=random.randint(5, 14)):
        arguments = {key: random.choice(values) for key, values in kinds[name].choices.items()}
        moves.append(Move(name, arguments, random.choice(_WAITS) * setup.clocks.grace // SHORT.grace))
    return History(seed, setup, tuple(moves))


def histories(first_seed: int, themes: Collection[str] = ()) -> Iterator[History]:
    """Seed after seed, less those with no move of one of the themes."""
    for history in map(draw, itertools.count(first_seed)):
        if {MOVES[move.kind].theme for move in history.moves}.issuperset(themes):
            yield history
