"""One thing that the operator did, as the referee sees it."""

from dataclasses import dataclass

from sandbox.controlplane.api import Json
from sandbox.simulation.hunt.scene import Scene
from sandbox.simulation.hunt.truth import Truth
from sandbox.simulation.pool import DEADLINE
from sandbox.simulation.world import Effect

ON_THE_MACHINE = ("Reboot", "Recycle")
_SERVES = {"Cordon": ON_THE_MACHINE, "Evict": ON_THE_MACHINE}


@dataclass(frozen=True)
class Deed:
    """An effect, and all that was true at the time. A Job's reboot or recycle is judged when the Job is created."""

    effect: Effect
    truth: Truth
    fleet: list[Truth]
    """Of every machine that there has been."""
    pool: Json | None
    """The pool whose label the machine has."""
    earlier: list["Deed"]
    scene: Scene
    boots: int
    """How often the machine had booted."""
    said: str
    """Its condition's message."""
    asked: dict[str, str]
    """The steps that requests stood for on this boot of the machine, by the request's name."""

    @property
    def on_request(self) -> bool:
        return bool(set(self.asked.values()) & set(_SERVES.get(self.effect.what, (self.effect.what,))))

    @property
    def is_under_way(self) -> bool:
        """A step gives up its slot at its deadline."""
        machine = self.truth.machine
        if self.scene.world.now > self.effect.at + DEADLINE - 1:
            return False
        going = machine.terminating or (machine.rebooting and machine.kubelet.boots == self.boots)
        return going and not machine.removed and not self.was_called_off

    @property
    def was_called_off(self) -> bool:
        """Whether it was a Job that has not run."""
        done = (effect for effect in self.scene.world.effects if effect.machine is self.truth.machine)
        return not any(effect.what == self.effect.what and effect.at >= self.effect.at for effect in done)

    @property
    def group(self) -> str:
        return self.truth.machine.spec.group

    @property
    def first_at(self) -> float:
        """When the operator first did anything to this machine but give it a pool or a plugin."""
        repairs = self.before("RestartPlugin", "SelfTest", "Cordon")
        return (repairs[0] if repairs else self).effect.at

    @property
    def was_resumed(self) -> bool:
        return bool(self.pool and "accelpool.io/resume" in self.pool["metadata"].get("annotations", {}))

    @property
    def policy(self) -> Json:
        policy: Json = self.pool["spec"]["remediation"] if self.pool else {"steps": []}
        return policy

    def before(self, *what: str) -> list["Deed"]:
        """Those that were done to the same machine."""
        return [deed for deed in self.earlier if deed.truth is self.truth and deed.effect.what in what]

    def in_pool(self, *what: str) -> list["Deed"]:
        uid = self.pool["metadata"]["uid"] if self.pool else None
        return [d for d in self.earlier if d.pool and d.pool["metadata"]["uid"] == uid and d.effect.what in what]
