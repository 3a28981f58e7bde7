"""The step that restarts a plugin, or what it waits for."""

from accelpool.api.phases import Phase
from accelpool.api.reasons import Step
from accelpool.api.text import clock
from accelpool.repair import restarts
from accelpool.repair.attempts import as_retry, backing_off, new_attempt, opened, why
from accelpool.repair.context import NodeRepair
from accelpool.repair.cordon import cordon_while
from accelpool.repair.decision import Decision, Take
from accelpool.safety.removal import DeletePluginPod
from accelpool.safety.rules import objection


def _removal(repair: NodeRepair) -> DeletePluginPod | None:
    plugin = repair.verdict.supply_at_fault.only_plugin
    return DeletePluginPod(repair.node, plugin.pod, plugin.daemonset) if plugin else None


def why_no_restart(repair: NodeRepair) -> str:
    removal = _removal(repair)
    return objection(removal, repair.verdict, repair.cluster, repair.now) if removal else "it has no single plugin pod"


def restart_plugin(repair: NodeRepair) -> Decision | None:
    """None while `why_no_restart`."""
    step, removal = Step.RESTART_PLUGIN, _removal(repair)
    if not removal or why_no_restart(repair):
        return None
    if waiting := backing_off(repair, step):
        return waiting
    if repair.now < (due := restarts.next_allowed(repair)):
        note = f"Its plugin keeps needing a restart, so the next waits until {clock(due)}"
        return cordon_while(repair, Decision(note=note, step=step))
    attempt = new_attempt(repair, step, removal.pod.uid).but(
        relapses=restarts.relapses(repair) or None, network=repair.verdict.network_at_fault
    )
    record = restarts.with_restart(opened(repair, Phase.RESTARTING), repair).with_attempt(attempt)
    take = Take(removal, attempt, record, why=why(repair))
    summary = f"restart the plugin (delete pod {removal.pod.key})"
    return as_retry(repair, step, Decision(take, "Restarting the plugin", step, step, starts=True, summary=summary))
