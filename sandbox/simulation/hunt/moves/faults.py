"""Machines break, mend, join and leave."""

from sandbox.nodes.hardware import Cure, Fault
from sandbox.simulation.hunt.moves.base import move
from sandbox.simulation.hunt.scene import Scene
from sandbox.simulation.machine import Machine

_FAULTS = (
    "lost",
    "lost",
    "xid",
    "xid",
    "dark",
    "dark",
    "no driver",
    "driver mismatch",
    "no host plugin",
    "no runtime handler",
    "rejects pods",
)
_CURES = ("restart", "reboot", "reboot", None, None)


def _cure(cure: Cure) -> str:
    return f"which {f'a {cure}' if cure else 'only a new machine'} would cure"


def needs_reset(machine: Machine) -> bool:
    """A double-bit error does, however well the GPU seems afterwards."""
    return any(fault is Fault.BAD_MEMORY for fault, _ in machine.hardware.faults)


def mend(machine: Machine) -> None:
    """A machine whose driver is loaded has no pod that fails to load it."""
    machine.recovers()
    if machine.labels.get("driver") == "failing":
        machine.label("driver", None)


@move(6, fault=_FAULTS, cure=_CURES)
def breaks(scene: Scene, machine: Machine, fault: str, cure: Cure) -> str:
    machine.breaks(fault, cure)
    return f'{machine} gets the fault "{fault}", {_cure(cure)}'


@move(fault=("lost", "xid", "dark"), cure=_CURES, number=(2, 3, 9))
def several_break(scene: Scene, fault: str, cure: Cure, number: int) -> str:
    for machine in (hit := scene.world.machines[:number]):
        machine.breaks(fault, cure)
    return f'{len(hit)} machines get the fault "{fault}", {_cure(cure)}'


@move()
def recovers(scene: Scene, machine: Machine) -> str:
    if needs_reset(machine):
        return ""
    was_broken = machine.broken
    mend(machine)
    return f"{machine} recovers by itself" if was_broken else ""


@move(registers_after=(1, 20), fault=(None, None, "dark"))
def joins(scene: Scene, registers_after: int, fault: str | None) -> str:
    machine = scene.add_machine(age=0, fault=fault, registers_after=registers_after)
    return f"{machine} joins" + (f' with the fault "{fault}"' if fault else f", and is ready in {registers_after} s")


@move()
def joins_another_group(scene: Scene) -> str:
    if scene.setup.home == "rack":
        return ""
    return f"{scene.add_machine(age=0, group='other')} joins, in another node group"


@move(fault=("dark", "lost"))
def the_image_is_bad(scene: Scene, fault: str) -> str:
    scene.world.successor = {"fault": fault}
    return f'from now on, every replacement has the fault "{fault}"'
