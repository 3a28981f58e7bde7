"""A plugin that has crashed, and waits to be started again.

A plugin crashes for as long as someone has the driver out, and the kubelet then waits up to five minutes between
tries. So an old crash says nothing about the machine as it is now.
"""

from accelpool.api.reasons import Reason
from accelpool.facts.observed import HandBack, Memory
from accelpool.facts.pod import ContainerState
from accelpool.facts.record import read_record
from accelpool.health.finding import NodeContext
from accelpool.placement.supply import Supply

_LONGEST_BACK_OFF = 330
"""The kubelet's five minutes, and time for the container to start."""
_FRESH_FOR = 60


def _next_try_may_work(state: ContainerState, now: float) -> bool:
    """A crash that is older than any back-off holds nothing up: the kubelet has stopped trying, or its clock is off."""
    if not state.exit:
        return False
    if state.running_since is not None:
        return 0 <= now - state.running_since < _FRESH_FOR  # Its devices may be on their way to the Node.
    return state.waiting == "CrashLoopBackOff" and _FRESH_FOR < now - state.exit.at < _LONGEST_BACK_OFF


def rests_on_an_old_crash(supply: Supply, now: float) -> bool:
    """Whether the plugin's next try has yet to come, or to show its result."""
    return any(_next_try_may_work(state, now) for plugin in supply.serving for state in plugin.pod.states)


def _last_crash(context: NodeContext) -> float | None:
    """That of a plugin which has neither registered since, nor run for a grace."""
    plugins = (each for each in context.supply.serving if not each.has_run_for(context.grace, context.now))
    states = (state for plugin in plugins for state in plugin.pod.states)
    crashes = (state.exit.at for state in states if state.exit and state.exit.code)
    return None if context.count.allocatable else max(crashes, default=None)


def _is_worked_on(context: NodeContext) -> bool:
    node, exemption = context.node, context.vendor.exemption(context.node)
    is_being_changed = exemption is not None and exemption[0] is Reason.RECONFIGURING
    return is_being_changed or read_record(node).is_in_a_persons_hands(node)


def hand_back(context: NodeContext, kept: Memory) -> HandBack | None:
    """What to remember of a node that a person, or a driver's upgrade, has had while its plugin crashed."""
    if (crashed := _last_crash(context)) is None:
        return None
    if _is_worked_on(context):
        return HandBack()
    if not kept.hand_back:
        return None
    at = kept.hand_back.at or int(context.now)
    return HandBack(at=at) if crashed <= at and context.now < at + _LONGEST_BACK_OFF else None


def is_untried_since_hand_back(context: NodeContext) -> bool:
    return context.memory.hand_back is not None and context.memory.hand_back.at is not None
