"""Lost accelerator time. A repair's record holds the one account that `history` and the metrics both read."""

from collections.abc import Sequence
from dataclasses import dataclass

from accelpool.api.model import Model
from accelpool.api.status import Timestamp
from accelpool.api.text import duration, rfc3339
from accelpool.api.values import parse_time

MOST_LOSSES = 30


@dataclass(frozen=True, slots=True)
class Lost:
    """In device-seconds."""

    faulty: float = 0
    idled: float = 0

    def __add__(self, other: "Lost") -> "Lost":
        return Lost(self.faulty + other.faulty, self.idled + other.idled)

    def __sub__(self, other: "Lost") -> "Lost":
        return self + other * -1

    def __mul__(self, factor: float) -> "Lost":
        return Lost(self.faulty * factor, self.idled * factor)

    def __str__(self) -> str:
        # The parts are rounded so that they add up to the total as it is shown.
        unit = next((unit for least, unit in ((3600, 360), (60, 60)) if min(self.faulty, self.idled) >= least), 1)
        faulty, total = (round(seconds / unit) * unit for seconds in (self.faulty, self.total))
        parts = [f"{duration(each)} {kind}" for kind, each in Lost(faulty, total - faulty).by_kind.items() if each]
        return f"{duration(self.total)}, of which {' and '.join(parts)}" if len(parts) > 1 else "".join(parts) or "none"

    @property
    def by_kind(self) -> dict[str, float]:
        return {"faulty": self.faulty, "idled": self.idled}

    @property
    def total(self) -> float:
        return self.faulty + self.idled

    def data(self) -> dict[str, int]:
        faulty, idled = round(self.faulty), round(self.idled)
        return {"lostDeviceSeconds": faulty + idled, "faultyDeviceSeconds": faulty, "idledDeviceSeconds": idled}


class Loss(Model):
    since: Timestamp
    """When these numbers began to hold."""
    faulty: int
    """Devices that are broken."""
    idled: int
    """Sound devices that no job uses, on a node that takes no new jobs."""
    faulty_seconds: int = 0
    """The repair's faulty device-seconds until then."""
    idled_seconds: int = 0
    """Its idled device-seconds until then."""

    @property
    def before(self) -> Lost:
        return Lost(self.faulty_seconds, self.idled_seconds)


def lost_until(losses: Sequence[Loss], moment: float) -> Lost:
    later, later_at = None, 0.0
    for loss in reversed(losses):
        if (at := parse_time(loss.since)) <= moment:
            rate = (later.before - loss.before) * (1 / (later_at - at)) if later else Lost(loss.faulty, loss.idled)
            return loss.before + rate * (moment - at)
        later, later_at = loss, at
    return Lost()


def with_loss(losses: Sequence[Loss], faulty: int, idled: int, since: float) -> tuple[Loss, ...]:
    """When there are too many, an early one goes. Each has the totals until then, so those stay exact."""
    if (faulty, idled) == ((losses[-1].faulty, losses[-1].idled) if losses else (0, 0)):
        return tuple(losses)
    at = int(max([since, *(parse_time(each.since) for each in losses[-1:])]))
    before = lost_until(losses, at)
    new = Loss(
        since=rfc3339(at),
        faulty=faulty,
        idled=idled,
        faulty_seconds=round(before.faulty),
        idled_seconds=round(before.idled),
    )
    kept = [*(each for each in losses if each.since != new.since), new]
    return (kept[0], *kept[2:]) if len(kept) > MOST_LOSSES else tuple(kept)
