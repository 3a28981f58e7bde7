"""When plans are costly, verdicts are still written at once, and nothing else goes ahead of a plan."""

from sandbox.simulation.pool import GRACE, STARTUP_GRACE
from tests.simulation.scenarios import DRAIN, Repairs


def overloaded(**options):
    world = Repairs(**options)
    world.run(STARTUP_GRACE)
    world.operator.planning_takes = 0.1
    return world


def test_a_change_of_state_is_written_between_two_plans():
    world, unplanned = overloaded(), []
    node, changes = world.machines[0], world.operator.engine._changes

    def note(request):
        if request.method == "PATCH" and request.path.endswith(f"/{node.name}/status"):
            unplanned.append(node.name in changes.unplanned)

    world.operator.intercept = note
    node.breaks("lost")
    world.run(3)
    assert unplanned == [True]
    assert node.reason == "DevicesMissing" and "No step is taken before" in node.message


def test_the_limits_hold_and_every_repair_ends():
    world = overloaded(healthy=6, steps=["Cordon", "Reboot"], maxConcurrent=2, maxUnhealthy="100%")
    down = []
    world.on_effect.append(lambda _: down.append(sum(machine.rebooting for machine in world.machines)))
    for machine in world.machines[:4]:
        machine.breaks("lost", "reboot")
    world.run(GRACE + DRAIN)
    assert world.done().count("Reboot") == 2
    world.run_until(lambda: world.done().count("Uncordon") == 4)
    assert max(down) <= 2
