"""The next step for one node that needs repair."""

from dataclasses import replace

from accelpool.api.phases import Phase
from accelpool.api.reasons import Guard, Step
from accelpool.api.text import clock, sentences
from accelpool.facts.attempt import Result
from accelpool.facts.node import Node
from accelpool.facts.pod import Pod
from accelpool.repair.advice import was_made_in_vain
from accelpool.repair.attempts import opened
from accelpool.repair.context import NodeRepair
from accelpool.repair.cordon import cordon_while
from accelpool.repair.decision import Decision, Write, blocked
from accelpool.repair.disruption import Disruption
from accelpool.repair.ladder import no_provider, provider_for, steps_left
from accelpool.repair.restart_plugin import restart_plugin, why_no_restart
from accelpool.repair.strikes import is_repeat_offender

THIRD_REPAIR = "this machine has needed three repairs in 30 days"


def kept_as_offender(node: Node) -> Decision:
    way_out = (
        "Replace it, or run accelpool accept"
        if node.is_in_a_cloud
        else f"Call the vendor: accelpool collect DIR --node {node.name} makes the case. Once it is mended, run "
        f"accelpool unhold {node.name} --test"
    )
    why_not = f"{THIRD_REPAIR}, so it stays cordoned. {way_out}"
    return replace(blocked(None, (Guard.REPEAT_OFFENDER, why_not), "Its return"), step=Step.RECYCLE, parks=True)


def _disrupt(repair: NodeRepair, step: Step, first: Step, remedies: tuple[Step, ...], pods: list[Pod]) -> Decision:
    verdict = repair.verdict
    inspection = repair.cluster.inspections.get(verdict.node.name)
    if not (provider := provider_for(step, repair)):
        return cordon_while(repair, replace(blocked(step, (Guard.NO_PROVIDER, no_provider(step, repair))), parks=True))
    if inspection and inspection.failed and not verdict.count.allocatable:
        unread = f"what could not be read may name a cause that no {step} cures ({'; '.join(inspection.gaps)})"
        return cordon_while(repair, blocked(step, (Guard.INSPECTION_FAILED, unread)))
    then_recycle = not step.replaces_machine and Step.RECYCLE in remedies
    return Disruption(repair, step, first, provider, pods, then_recycle).decide()


def _nothing_left(repair: NodeRepair, remedies: tuple[Step, ...]) -> Decision:
    if (recycle := repair.record.attempt(Step.RECYCLE)) and recycle.result is Result.FAILED:
        why_not = f"{recycle.provider} was asked to recycle it at {clock(recycle.at)}, but the node is still here"
        return blocked(Step.RECYCLE, (Guard.PROVIDER_FAILED, why_not))
    if not repair.verdict.node.ready:
        is_allowed = Step.RECYCLE in repair.policy.steps
        why_not = "its fault is no ground for a new machine" if is_allowed else "this pool may not replace it"
        lost = f"it did not come back from its reboot, and {why_not}. Look at the machine's console"
        return blocked(Step.RECYCLE, (Guard.NO_PROVIDER, lost))
    untried = (step for step in remedies if not was_made_in_vain(step, repair.verdict, repair.guards.roster))
    more = [step for step in untried if step not in repair.policy.steps]
    if not more:
        return Decision()
    if limit := repair.cluster.installation.limit:
        return Decision(note=f"No further step is taken, as {limit}")
    dear = next((step for step in more if step.disruptive), None)
    command = f", or run accelpool repair {repair.node.name} --step {dear} --reason TEXT"
    ask = command if dear and provider_for(dear, repair) else ""
    return Decision(note=f"Add {' or '.join(more)} to spec.remediation.steps to go further{ask}")


def _cheapest(repair: NodeRepair, left: list[Step], remedies: tuple[Step, ...], pods: list[Pod]) -> Decision:
    if not left:
        return cordon_while(repair, replace(_nothing_left(repair, remedies), parks=True))
    if repair.context.install.being_tried:
        return cordon_while(repair, Decision(note=f"{left[0]} waits for the plugin's rollout", step=left[0]))
    if Step.RESTART_PLUGIN in left and (restart := restart_plugin(repair)):
        return cordon_while(repair, restart) if restart.guard or repair.obstacle else restart
    # A restart that waits for the node to be idle is still made first, once a drain has emptied the node.
    if dearer := next((step for step in left if step.disruptive), None):
        return _disrupt(repair, dearer, left[0], remedies, pods)
    note = f"The plugin will be restarted once the node is idle: {why_no_restart(repair)}"
    return cordon_while(repair, Decision(note=note, step=Step.RESTART_PLUGIN))


def _by_ladder(repair: NodeRepair, remedies: tuple[Step, ...], pods: list[Pod]) -> Decision:
    if repair.verdict.only_cordons:
        note = "Another tool reported this, so it is only cordoned. For more, set spec.health.reportedFaults to Repair"
        return cordon_while(repair, Decision(note=note if remedies else "", parks=True))
    ladder = steps_left(repair, remedies)
    return _passing_over(_cheapest(repair, ladder.steps, remedies, pods), ladder.passed_over)


def _passing_over(decision: Decision, why: str) -> Decision:
    return replace(decision, note=sentences(decision.note, why), passed_over=why) if why else decision


def _for_repeat_offender(repair: NodeRepair, remedies: tuple[Step, ...], pods: list[Pod]) -> Decision | None:
    """None in a pool that can neither replace it nor cordon it."""
    allowed = Step.RECYCLE in remedies and not repair.verdict.only_cordons and provider_for(Step.RECYCLE, repair)
    if allowed and Step.RECYCLE in repair.policy.steps:
        decision = _cheapest(repair, steps_left(repair, (Step.RECYCLE,)).steps, remedies, pods)
        return _passing_over(decision, f"Cheaper steps are passed over, as {THIRD_REPAIR} ({Guard.REPEAT_OFFENDER})")
    if repair.record.cordon and not repair.record.repeat_offender:
        return replace(kept_as_offender(repair.node), action=Write(opened(repair, Phase.PARKED)))
    return cordon_while(repair, kept_as_offender(repair.node)) if Step.CORDON in repair.policy.steps else None


def next_step(repair: NodeRepair, remedies: tuple[Step, ...], pods: list[Pod]) -> Decision:
    offends = is_repeat_offender(repair)
    decision = _for_repeat_offender(replace(repair, marks_as_offender=True), remedies, pods) if offends else None
    return decision or _by_ladder(repair, remedies, pods)


def requested_step(repair: NodeRepair, step: Step, pods: list[Pod]) -> Decision:
    """The step of `repair.request`, or what it waits for."""

    def waits(why_not: str) -> Decision:
        return Decision(note=f"{step} waits: {why_not}", step=step)

    if repair.context.install.being_tried and step is not Step.REBOOT:
        return waits("the plugin's rollout is trying new settings")
    if step.disruptive:
        provider = provider_for(step, repair)
        return Disruption(repair, step, step, provider, pods).decide() if provider else waits(no_provider(step, repair))
    if not (restart := restart_plugin(repair)):
        return waits(why_no_restart(repair))
    is_rolling = repair.record.request and repair.record.request.batch
    return (
        restart if not is_rolling or repair.guards.admit_restart(repair.node) else waits("others have their turn first")
    )
