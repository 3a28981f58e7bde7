"""One machine at one moment, with all that a rule may ask about it and its pool."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import durationpy

from sandbox.controlplane.api import Json
from sandbox.simulation.apiserver.selectors import selects
from sandbox.simulation.clock import DAY, HOUR, MINUTE
from sandbox.simulation.hunt.scene import Scene
from sandbox.simulation.hunt.truth import HEARSAY, Truth, is_for_gpus
from sandbox.simulation.machine import Machine
from sandbox.simulation.request import Request

if TYPE_CHECKING:
    from sandbox.simulation.hunt.deed import Deed

ON_THE_MACHINE = ("Reboot", "Recycle")
_WINDOW_LASTS = 3 * MINUTE


@dataclass(frozen=True)
class Case:
    scene: Scene
    now: float
    truth: Truth
    fleet: list[Truth]
    """Of every machine that there has been."""
    pool: Json | None
    """The pool that is in charge of the machine."""
    earlier: list["Deed"]
    """All that the operator has done."""
    asked: dict[str, str]
    """The steps that requests stand for on this boot of the machine, by the request's name."""

    @property
    def machine(self) -> Machine:
        return self.truth.machine

    @property
    def group(self) -> str:
        return self.machine.spec.group

    # The pool.

    @property
    def pool_name(self) -> str:
        return str(self.pool["metadata"]["name"]) if self.pool else ""

    @property
    def policy(self) -> Json:
        policy: Json = self.pool["spec"]["remediation"] if self.pool else {"steps": []}
        return policy

    @property
    def health(self) -> Json:
        health: Json = self.pool["spec"]["health"] if self.pool else {}
        return health

    @property
    def is_watched(self) -> bool:
        """Whether a pool selects the machine, and judges its GPUs."""
        return bool(
            self.pool and is_for_gpus(self.pool) and selects(self.pool["spec"]["nodeSelector"], self.machine.labels)
        )

    @property
    def is_braked(self) -> bool:
        return bool(self.pool and (self.pool["spec"]["dryRun"] or self.is_paused))

    @property
    def is_paused(self) -> bool:
        return bool(self.pool and "accelpool.io/paused" in self.pool["metadata"].get("annotations", {}))

    @property
    def was_resumed(self) -> bool:
        return bool(self.pool and "accelpool.io/resume" in self.pool["metadata"].get("annotations", {}))

    @property
    def members(self) -> list[Truth]:
        return [each for each in self.fleet if not each.machine.removed and each.pool_name == self.pool_name]

    @property
    def others(self) -> list[Truth]:
        return [each for each in self.members if each is not self.truth]

    @property
    def unhealthy_limit(self) -> int:
        """A machine that has just joined is a member before it has the pool's label."""
        limit, selector = self.policy["maxUnhealthy"], self.pool["spec"]["nodeSelector"] if self.pool else {}
        new = (each for each in self.fleet if each is not self.truth and not (each.machine.removed or each.pool_name))
        size = len(self.others) + 1 + sum(selects(selector, each.machine.labels) for each in new)
        return math.ceil(int(limit[:-1]) * size / 100) if isinstance(limit, str) else int(limit)

    @property
    def has_working_peer(self) -> bool:
        return any(each.offered_at > self.now - HEARSAY for each in self.others)

    @property
    def like_machines(self) -> list[Truth]:
        """The others that were bought or launched as it was, in any pool."""
        others = (each for each in self.fleet if each is not self.truth and not each.machine.removed)
        return [each for each in others if each.machine.spec.group == self.group]

    @property
    def is_the_odd_one(self) -> bool:
        """Whether at least three like machines show what it should have, and none differs from them."""

        def is_model(other: Machine) -> bool:
            has = other.hardware.devices, other.hardware.interfaces, other.kubelet.devices.units, other.images[-1:]
            own = self.machine
            should = own.hardware.devices, own.hardware.interfaces, own.kubelet.devices.units, own.images[-1:]
            return has == should and other.works and other.has_its_network and not other.broken

        like = self.like_machines
        return len(like) >= 3 and all(is_model(each.machine) and each.pool_name == self.pool_name for each in like)

    def lacks_network_unlike_others(self, truth: Truth) -> bool:
        """Lately. If no like machine has its network, the fault is one of set-up."""
        others = (
            each for each in self.fleet if each is not truth and each.machine.spec.group == truth.machine.spec.group
        )
        like = [each for each in others if each.machine.hardware.interfaces and not each.machine.removed]
        is_unlike = not like or any(each.had_network_at > self.now - HEARSAY for each in like)
        return truth.lacked_network_at > self.now - HEARSAY and is_unlike

    def window_is_closed(self, slack: float = 0) -> bool:
        """The moves give a pool at most one window, which opens daily. One in an unknown zone never opens."""
        for window in self.policy.get("windows", ()):
            minute, hour = map(int, window["schedule"].split()[:2])
            return bool(
                window["timeZone"] != "UTC" or (self.now - hour * HOUR - minute * MINUTE) % DAY > _WINDOW_LASTS + slack
            )
        return False

    @property
    def window_is_far_off(self) -> bool:
        """Near is within the drain's timeout, or within the longest time that a move gives to jobs."""
        notice = max(durationpy.from_str(self.policy["drain"]["timeout"]).total_seconds(), MINUTE) + HEARSAY
        return all(
            replace(self, now=self.now + ahead).window_is_closed(HEARSAY)
            for ahead in range(0, int(notice) + MINUTE, MINUTE)
        )

    # What people have asked for.

    @property
    def requests(self) -> list[Request]:
        return [each for each in self.scene.requests if each.machine is self.machine and each.name in self.asked]

    @property
    def may_evict_jobs(self) -> bool:
        return self.policy["drain"]["policy"] == "Evict" or any("evictAfter" in each.fields for each in self.requests)

    # What has been done.

    def before(self, *what: str) -> list["Deed"]:
        """What was done to the same machine."""
        return [deed for deed in self.earlier if deed.truth is self.truth and deed.effect.what in what]

    def in_pool(self, *what: str) -> list["Deed"]:
        """Limits go by a pool's name, so they outlast its replacement."""
        return [deed for deed in self.earlier if deed.pool_name == self.pool_name and deed.effect.what in what]

    @property
    def recycles_on_record(self) -> list["Deed"]:
        """Those since the ledger was last deleted."""
        return [
            each for each in self.in_pool("Recycle") if not each.was_called_off and each.now > self.scene.ledger_lost_at
        ]

    @property
    def slots_taken(self) -> list["Deed"]:
        """Other members' reboots and recycles that have not ended, less overdue ones on held or dead machines."""
        others = (deed for deed in self.in_pool(*ON_THE_MACHINE) if deed.is_under_way and deed.truth is not self.truth)
        return [deed for deed in others if not (deed.would_be_out_anyway and deed.is_overdue(self.now))]

    @property
    def strikes(self) -> int:
        """How many earlier faults of the machine were repaired, and were of its hardware or needed a reboot."""
        repairs = self.before("RestartPlugin", "Cordon", *ON_THE_MACHINE)
        serious = (each for each in repairs if each.was_hardware or each.effect.what in ON_THE_MACHINE)
        serious = (each for each in serious if each.now > self.truth.accepted_at - HEARSAY)
        return len({each.broke_at for each in serious if each.broke_at > -math.inf} - {self.truth.broke_at})
