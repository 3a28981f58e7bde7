"""A node that a person gives back while its plugin waits to be started again.

A plugin crashes for as long as an admin has the driver out, and the kubelet then waits up to five minutes between
tries. So a crash from before the uncordon, or the end of the hold, says nothing about the machine as it is now.
"""

from accelpool.facts.observed import HandBack, Memory
from accelpool.facts.record import read_record
from accelpool.health.finding import NodeContext

_LONGEST_BACK_OFF = 330
"""The kubelet's five minutes, and time for the container to start."""


def _last_crash(context: NodeContext) -> float | None:
    """That of a plugin which has neither registered since, nor run for a grace."""
    plugins = (each for each in context.supply.serving if not each.has_run_for(context.grace, context.now))
    states = (state for plugin in plugins for state in plugin.pod.states)
    crashes = (state.exit.at for state in states if state.exit and state.exit.code)
    return None if context.count.allocatable else max(crashes, default=None)


def recall(context: NodeContext, kept: Memory) -> HandBack | None:
    if (crashed := _last_crash(context)) is None:
        return None
    if read_record(context.node).is_in_a_persons_hands(context.node):
        return HandBack()
    if not kept.hand_back:
        return None
    at = kept.hand_back.at or int(context.now)
    return HandBack(at=at) if crashed <= at and context.now < at + _LONGEST_BACK_OFF else None


def awaits_next_try(context: NodeContext) -> bool:
    return context.memory.hand_back is not None and context.memory.hand_back.at is not None
