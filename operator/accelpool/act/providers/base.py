"""What a provider is asked, and how it fails."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from accelpool.api.pool import Pool
from accelpool.api.reasons import Step
from accelpool.api.text import clip, printable
from accelpool.facts.attempt import Failure
from accelpool.facts.node import Node
from accelpool.kube.errors import KubeError
from accelpool.observe.observer import Observer
from accelpool.repair.providers import ProviderTraits


class ProviderError(Exception):
    def __init__(self, failure: Failure, message: str) -> None:
        super().__init__(clip(printable(message), 400))
        self.failure = failure


def failure(error: KubeError, *, acting: bool) -> ProviderError:
    """A write may have gone through, unless its answer says that the request was at fault."""
    if acting and not 400 <= error.status < 500:
        return ProviderError(Failure.DOUBTFUL, str(error))
    # A full quota is answered with 403 too, and is no word on what we may do.
    definite = error.status in (400, 403, 422) and "quota" not in str(error)
    return ProviderError(Failure.REFUSED if definite else Failure.TRANSIENT, str(error))


@dataclass(frozen=True)
class Order:
    node: Node
    pool: Pool
    step: Step
    attempt: float
    """When the step was first tried. With the node's UID, it names the attempt."""
    reason: str = ""
    """The verdict's, or Requested."""
    message: str = ""


class Provider(ABC):
    """One instance serves one order. Its methods raise ProviderError, or KubeError if the API server has failed.

    Raise Failure.REFUSED or Failure.UNSUITABLE only for a definite no: they let the node go on to a dearer step.
    """

    traits: ClassVar[ProviderTraits]

    def __init__(self, order: Order, observer: Observer, namespace: str) -> None:
        self.order, self.observer, self.namespace = order, observer, namespace

    @classmethod
    async def preflight(cls, pool: Pool, observer: Observer, namespace: str) -> list[str]:
        """Only reads: what is known to stand in the way of this pool's steps, whichever node needs one.

        It is called for every pool, whichever provider that has chosen.
        """
        return []

    @abstractmethod
    async def check(self) -> bool:
        """Only reads: makes sure that `act` would reach this very machine. True if it is already under way."""

    async def rehearse(self) -> None:  # noqa: B027
        """Tries `act` as a dry run, where there is such a thing. Called after `check`, and before any eviction."""

    async def can_cancel(self) -> bool:
        """Whether `act` has queued work that has not begun."""
        return False

    async def cancel(self) -> None:  # noqa: B027
        """Called only after `can_cancel` has returned True."""

    async def may_still_act(self) -> bool:
        """Whether it has a call for this machine that it has yet to carry out."""
        return self.order.step.replaces_machine and await self.check()

    @abstractmethod
    async def act(self) -> None:
        """Called once at most, and only after `check` has returned False."""
