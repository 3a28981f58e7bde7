"""A drain, a reboot or a recycle starts only on a recent failure.

A step can wait days for a job, a window or a pause, and someone may mend the machine meanwhile. Counts then change by
themselves. The failures here show nothing new until they are tried again, and each says how that is done.
"""

from accelpool.api.reasons import Guard, Reason, Step
from accelpool.api.text import clock
from accelpool.facts.pod import ContainerState
from accelpool.health.hand_back import LONGEST_BACK_OFF
from accelpool.repair.context import NodeRepair
from accelpool.repair.decision import Decision
from accelpool.repair.restart_plugin import restart_plugin

_RECENT = 60
"""Seconds for which a failure is recent, and which a restarted plugin gets to register."""


def _next_start_may_work(state: ContainerState, now: float) -> bool:
    """A crash that is older than any back-off holds nothing up: the kubelet has stopped trying, or its clock is off."""
    if not state.exit:
        return False
    if state.running_since is not None:
        return 0 <= now - state.running_since < _RECENT  # Its devices may be on their way to the Node.
    return state.waiting == "CrashLoopBackOff" and _RECENT < now - state.exit.at < LONGEST_BACK_OFF


def _of_a_crash(repair: NodeRepair, step: Step) -> Decision | None:
    """The kubelet tries it again, within five minutes."""
    states = (state for plugin in repair.verdict.supply_at_fault.serving for state in plugin.pod.states)
    if not any(_next_start_may_work(state, repair.now) for state in states):
        return None
    return Decision(note=f"{step} waits up to five minutes, in case the plugin's next start works", step=step)


def _of_a_probe(repair: NodeRepair, step: Step) -> Decision | None:
    last, inquiry = repair.verdict.memory.probe, repair.verdict.inquiry
    if not (last and last.confirmed and inquiry) or inquiry.why_cannot_start or repair.now < last.at + _RECENT:
        return None
    return Decision(note=f"{step} waits for one more probe, which may pass", step=step, awaits_probe=True)


def _of_a_monitor(repair: NodeRepair, step: Step) -> Decision | None:
    """Its word may be from before someone finished their work on the node."""
    given = repair.verdict.memory.hand_back
    if not (given and given.at and repair.verdict.reason.is_a_monitors_word):
        return None
    until = clock(given.at + LONGEST_BACK_OFF)
    return Decision(note=f"{step} waits until {until}, as someone has just worked on the node", step=step)


def _of_a_start(repair: NodeRepair) -> Decision | None:
    """A plugin that keeps running looks for the driver only as it starts, so it takes a restart."""
    verdict, restart = repair.verdict, Step.RESTART_PLUGIN
    may_help = verdict.reason is Reason.DRIVER_MISSING and restart in verdict.cause.remedies
    age = repair.policy.deadlines.restart_plugin + repair.grace
    is_old = any(plugin.has_run_for(age, repair.now) for plugin in verdict.supply_at_fault.serving)
    return restart_plugin(repair) if may_help and is_old and restart in repair.policy.steps else None


def second_try(repair: NodeRepair, step: Step) -> Decision | None:
    """What must come before the step, if its grounds are old. A refused eviction is only being repeated."""
    has_other_grounds = repair.request or repair.verdict.fatal
    if has_other_grounds or (repair.obstacle and repair.obstacle.guard is Guard.DRAIN_BLOCKED):
        return None
    return _of_a_crash(repair, step) or _of_a_probe(repair, step) or _of_a_monitor(repair, step) or _of_a_start(repair)
