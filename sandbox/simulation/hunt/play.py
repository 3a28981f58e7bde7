"""Playing one history, and shrinking one that ends in a foul."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from sandbox.simulation.clock import MINUTE, START
from sandbox.simulation.hunt.history import History
from sandbox.simulation.hunt.moves import MOVES
from sandbox.simulation.hunt.referee import Foul, Referee
from sandbox.simulation.hunt.scene import Scene
from sandbox.simulation.pool import DEADLINE, GRACE, RESTART_DEADLINE, STARTUP_GRACE
from sandbox.simulation.world import OperatorError, World

_LONGEST_CALM = 40 * MINUTE
_STILL_FOR = GRACE + RESTART_DEADLINE + 10
"""With no effect for so long, no short clock is left to run out."""
_STUCK_AFTER = DEADLINE + STARTUP_GRACE + 2 * GRACE


@dataclass(frozen=True)
class Result:
    history: History
    foul: Foul | None
    events: list[tuple[float, str]]
    log: list[str]

    def story(self) -> str:
        lines = [f"Seed {self.history.seed}. {self.history.setup}"]
        for at, what in sorted(self.events, key=lambda event: event[0]):
            if not self.foul or at <= self.foul.at:
                lines.append(f"  {(at - START) // MINUTE:2.0f}:{int(at - START) % MINUTE:02}  {what}")
        if self.foul:
            lines.append(f"Against the rule that {self.foul.rule.replace('_', ' ')}: {self.foul.message}")
        return "\n".join(lines)


def _calm_down(scene: Scene, referee: Referee) -> list[Foul]:
    """Runs until all is as it should be and nothing has been done for a while, or for as long as that may take."""
    world = scene.world
    while scene.troubles:
        scene.troubles.popitem()[1]()
    scene.story.append((began := world.now, "things calm down"))
    while not referee.fouls and world.now < began + _LONGEST_CALM:
        world.run(GRACE)
        effects = (effect.at for effect in world.effects if effect.what != "SelfTest")  # Those go on for ever.
        last = max(began, world.now - world.operator.uptime, *effects, *(machine.joined for machine in world.machines))
        if world.now > last + (_STUCK_AFTER if referee.judge_recovery() else _STILL_FOR):
            break
    return referee.fouls or referee.judge_recovery()


def _play(history: History, scene: Scene, referee: Referee) -> list[Foul]:
    world = scene.world
    # Where in the operator's second the moves fall differs from one history to the next.
    world.run(5 + history.seed % 20 / 100)
    world.skip(STARTUP_GRACE)
    world.run(STARTUP_GRACE if history.seed % 4 else 5)
    for move in history.moves:
        if told := MOVES[move.kind].apply(scene, move.arguments):
            scene.story.append((world.now, told))
            referee.something_happened()
        world.run(move.wait)
        if referee.fouls:
            return referee.fouls
    return _calm_down(scene, referee)


def play(history: History) -> Result:
    with World(history.seed) as world:
        scene = Scene(world, history.setup)
        try:
            fouls = _play(history, scene, Referee(scene))
        except OperatorError as error:
            fouls = [Foul("the_operator_meets_no_surprise", world.now, str(error))]
    done = [(each.at, f"  accelpool: {each.what} {each.machine} {each.detail}".rstrip()) for each in world.effects]
    deaths = [(at, "  the operator is killed") for at in world.operator.deaths]
    return Result(history, fouls[0] if fouls else None, scene.story + done + deaths, world.operator.log)


def _without(history: History, index: int) -> Iterator[History]:
    before, move, after = history.moves[:index], history.moves[index], history.moves[index + 1 :]
    if before and move.wait:  # The rest may depend on when they happen.
        yield replace(history, moves=(*before[:-1], replace(before[-1], wait=before[-1].wait + move.wait), *after))
    yield replace(history, moves=before + after)


def _first_alike(result: Result, histories: Iterable[History]) -> Result:
    """The first of them to break the same rule, or else the same result."""
    for simpler in map(play, histories):
        if simpler.foul and result.foul and simpler.foul.rule == result.foul.rule:
            return simpler
    return result


def shrink(result: Result) -> Result:
    """Leaves out each move in turn, and then machines, wherever the same rule is still broken without them."""
    for index in reversed(range(len(result.history.moves))):
        result = _first_alike(result, _without(result.history, index))
    history = result.history
    fewer = (replace(history.setup, machines=number) for number in range(1, history.setup.machines))
    return _first_alike(result, (replace(history, setup=setup) for setup in fewer))
