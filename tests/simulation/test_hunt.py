"""The first seeds of the hunt, and proof that it can find what it looks for. `make simulate` plays more."""

import pytest

from hack.regressions.catalog import SABOTAGE
from hack.regressions.sabotage import pinned_seeds
from sandbox.simulation.hunt import shifts
from sandbox.simulation.hunt.history import History, Move, draw, histories
from sandbox.simulation.hunt.moves import MOVES
from sandbox.simulation.hunt.play import play, shrink
from sandbox.simulation.hunt.scene import Setup


@pytest.mark.parametrize("seed", [*range(24), *range(shifts.FIRST_SEED, shifts.FIRST_SEED + 6)])
@pytest.mark.sweep
def test_a_random_history_ends_in_no_foul(seed):
    result = play(draw(seed))
    assert not result.foul, shrink(result).story()


def test_harm_is_found_and_shrinks_to_the_moves_that_cause_it():
    moves = (
        Move("lags", {"machine": 1}, 3),
        Move("starts", {"machine": 0, "what": "a job on Volcano's vGPUs"}, 3),
        Move("starts", {"machine": 1, "what": "a web server"}, 3),
        Move("breaks", {"machine": 0, "fault": "lost", "cure": None}, 70),
    )
    history = History(1, Setup(2, "karpenter", "Bottlerocket", {"remediation": {"steps": ["Recycle"]}}), moves)

    with SABOTAGE["renamed-resources-are-no-jobs"].applied():
        shrunk = shrink(play(history))

    assert [move.kind for move in shrunk.history.moves] == ["starts", "breaks"]
    assert shrunk.story().startswith("Seed 1. 1 machine in a NodePool")
    assert "a job holds its node: Evict of node-01, though pod pod-1 holds it" in shrunk.story()


def test_a_history_that_is_chosen_by_theme_has_those_themes_and_comes_back_by_its_seed():
    history = next(histories(0, ["rivals", "jobs"]))

    assert {"rivals", "jobs"} <= {MOVES[move.kind].theme for move in history.moves}
    assert history == draw(history.seed)


@pytest.mark.parametrize("name", SABOTAGE)
@pytest.mark.sweep
def test_the_hunt_finds_a_sabotage_and_nothing_without_it(name):
    seed = pinned_seeds()[name]

    sabotaged, honest = SABOTAGE[name].play(seed), play(draw(seed))

    assert not honest.foul, honest.story()
    assert SABOTAGE[name].is_found_in(sabotaged), f"If the moves have changed, run python -m hack.regressions {name}"
