"""One thing that the operator did, as the referee sees it."""

from dataclasses import dataclass

from sandbox.nodes.hardware import Fault
from sandbox.simulation.hunt.case import ON_THE_MACHINE, Case
from sandbox.simulation.hunt.scene import UNLISTED
from sandbox.simulation.world import Effect

_SERVES = {"Cordon": ON_THE_MACHINE, "Evict": ON_THE_MACHINE}


@dataclass(frozen=True)
class Deed(Case):
    """An effect, and what was true at the time. A Job's reboot or recycle is judged when the Job is created."""

    effect: Effect
    boots: int
    """How often the machine had booted."""
    broke_at: float
    """When its latest fault had begun."""
    was_broken: bool
    was_down: bool
    was_hardware: bool
    """Whether it had a fault of its hardware."""
    is_for_rollout: bool
    """Whether its plugin was outdated, or had a rival."""

    @property
    def is_for_a_hold(self) -> bool:
        return self.effect.what == "Cordon" and self.truth.is_on_hold

    @property
    def on_request(self) -> bool:
        return self.is_for_a_hold or bool(
            set(self.asked.values()) & set(_SERVES.get(self.effect.what, (self.effect.what,)))
        )

    @property
    def batch(self) -> str | None:
        """The rolling repair that it is for, if no other request asks for the same step."""
        asking = (each for each in self.scene.requests if self.asked.get(each.name) == self.effect.what)
        batches = {each.fields.get("batch") for each in asking}
        return batches.pop() if len(batches) == 1 else None

    @property
    def plain_faults(self) -> set[Fault]:
        """Those that the machine has now, and that show whatever its load: in its count, or in sound exporters."""
        is_short = self.machine.hardware.count(Fault.LOST_DEVICE) and self.machine.spec.instance_type != UNLISTED
        shown = {Fault.LOST_DEVICE} if is_short else set()
        if self.scene.setup.has_exporters and not self.scene.exporters_were_disturbed:
            shown |= self.truth.measured_faults & {Fault.PORT_DOWN, Fault.PORT_GONE}
        return shown

    @property
    def has_left_it_worse(self) -> bool:
        """Whether the boot that followed has brought a plain fault."""
        return self.truth.boots == self.boots + 1 and bool(self.truth.came_back_with & self.plain_faults)

    @property
    def is_back_and_no_worse(self) -> bool:
        """For a machine that was broken before it."""
        return self.was_broken and not (self.is_under_way or self.has_left_it_worse)

    @property
    def would_be_out_anyway(self) -> bool:
        return self.truth.is_on_hold or (self.was_down and self.on_request)

    @property
    def is_under_way(self) -> bool:
        """Until the machine has booted or gone. Past the deadline, a person's uncordon ends it too."""
        machine = self.machine
        was_ended = self.truth.uncordoned_at > self.now and self.is_overdue(self.scene.world.now)
        is_unchanged = machine.terminating or machine.kubelet.boots == self.boots
        return is_unchanged and not (machine.removed or self.was_called_off or was_ended)

    def is_overdue(self, now: float) -> bool:
        return now > self.now + self.scene.clocks.deadline - 1

    @property
    def was_called_off(self) -> bool:
        """Whether it was a Job that has not run."""
        done = (effect for effect in self.scene.world.effects if effect.machine is self.machine)
        return not any(effect.what == self.effect.what and effect.at >= self.now for effect in done)

    @property
    def first_at(self) -> float:
        """When the operator first did anything to this machine but give it a pool or a plugin."""
        repairs = self.before("RestartPlugin", "SelfTest", "Cordon")
        return (repairs[0] if repairs else self).now
