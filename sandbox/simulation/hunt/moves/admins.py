"""What people do to nodes."""

from sandbox.simulation.hunt.moves.base import move
from sandbox.simulation.hunt.moves.faults import mend, needs_reset
from sandbox.simulation.hunt.scene import Scene
from sandbox.simulation.machine import Machine
from sandbox.simulation.replica import NAMESPACE


@move()
def cordons(scene: Scene, machine: Machine) -> str:
    machine.uncordon()
    machine.cordon()
    return f"an admin cordons {machine}"


@move(2)
def uncordons(scene: Scene, machine: Machine) -> str:
    cordoned = machine.cordoned_by
    machine.uncordon()
    return f"an admin uncordons {machine}" if cordoned else ""


@move(0)
def is_rebooted_by_hand(scene: Scene, machine: Machine) -> str:
    machine.reboot()
    return f"an admin reboots {machine}"


@move(2, key=("accelpool.io/do-not-repair", "accelpool.io/do-not-repair", "accelpool.io/ignore"))
def holds(scene: Scene, machine: Machine, key: str) -> str:
    held = key in machine.labels
    machine.label(key, None if held else "true")
    return f"an admin {'takes the label' if held else 'labels'} {key} {'off' if held else 'on'} {machine}"


@move(2)
def mends_and_tidies(scene: Scene, machine: Machine) -> str:
    if needs_reset(machine):
        return ""
    mend(machine)
    machine.annotate("accelpool.io/repair", None)
    return f"an admin mends {machine}, and removes its repair record"


@move(what=("record", "ledger"))
def tidies_up(scene: Scene, machine: Machine, what: str) -> str:
    """Deleting the ledger resets its limits on recycles, and frees no slot."""
    if what == "record":
        machine.annotate("accelpool.io/repair", None)
        return f"an admin removes the repair record of {machine}"
    for pool in scene.pools:
        scene.world.api.delete("ConfigMap", f"accelpool-{pool}-ledger", NAMESPACE)
    scene.ledger_lost_at = scene.world.now
    return "an admin deletes the ledger"
