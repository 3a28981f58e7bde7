"""When it is too soon to call a node sound, as its figures are missing, or amiss and no fault yet."""

from accelpool.health.figures import DEVICES
from accelpool.health.finding import NodeContext
from accelpool.health.sightings import current, is_odd
from accelpool.vendors.exporters import EXPORTERS
from accelpool.vendors.metrics import SEEN_TWICE, rules_of


def _its_exporters(context: NodeContext) -> set[str]:
    """Those that it has had. An operator that has started since its boot must go by the DaemonSets."""
    cluster, node = context.cluster, context.node
    known = {each.exporter for each in cluster.measurements.get(node.name, ())}
    known.update(cluster.last_levels.get(node.name, ()))
    if node.booted < cluster.first_figures_due:
        known.update(each.exporter for each in cluster.daemonsets if each.exporter and each.scheduling.selects(node))
    return known


def _awaits_an_exporter(context: NodeContext) -> bool:
    """One of its own that works on other nodes, and has yet to answer in this boot."""
    if context.now >= context.node.booted + context.pool.spec.health.startup_grace:
        return False
    silent = (each for each in _its_exporters(context) if not current(each, context))
    return any(context.cluster.figure_censuses[each].is_anywhere(DEVICES) for each in silent)


def _is_amiss_while_settling(context: NodeContext) -> bool:
    health = context.pool.spec.health
    for each in context.cluster.measurements.get(context.node.name, ()):
        alarms = {alarm.rule for alarm in each.alarms}
        rules = (rule for rule in rules_of(EXPORTERS[each.exporter], health.metrics) if rule.action != "Warn")
        waits = [rule.lasting for rule in rules if rule.name in alarms and not rule.damage]
        waits += [SEEN_TWICE] if is_odd(each, context) else []
        if waits and context.now < context.node.started + health.startup_grace + max(waits) + 2 * health.grace:
            return True
    return False


def _has_a_fault_that_must_yet_last(context: NodeContext) -> bool:
    return any(not each.lasted and not each.unseen_since for each in context.memory.measured or ())


def is_too_soon_to_tell(context: NodeContext) -> bool:
    if context.pool.spec.health.reported_faults == "Warn":
        return False
    return (
        context.now < context.cluster.first_figures_due
        or _awaits_an_exporter(context)
        or _is_amiss_while_settling(context)
        or _has_a_fault_that_must_yet_last(context)
    )
