"""Faults that workloads first showed, and that our probe or a second namespace has confirmed."""

from collections.abc import Iterator
from dataclasses import replace

from accelpool.api.reasons import Reason, Step
from accelpool.api.text import clock, quote
from accelpool.health import probes
from accelpool.health.detectors.claims import not_prepared
from accelpool.health.detectors.symptoms import no_allocation
from accelpool.health.detectors.workloads import cannot_start
from accelpool.health.finding import Finding, NodeContext, Source


def _driver_fault(said: str) -> Finding:
    """The probe fails only for faults that a reboot may cure, so its words need no signature."""
    return Finding(
        Reason.CONTAINER_START_FAILING,
        f"the driver reports a fault to our probe: {quote(said)}",
        "Reboot the node. If that does not help, replace it",
        cures=(Step.REBOOT,),
    )


def failed(context: NodeContext) -> Iterator[Finding]:
    """The cause and the cure come from what our own pod met, and never from what a workload said."""
    if not (result := probes.standing_failure(context)):
        return
    if result.reason is Reason.ALLOCATION_FAILING and context.count.resource == context.vendor.dra_driver:
        finding = not_prepared("our probe", result.message, context)
    elif result.reason is Reason.ALLOCATION_FAILING:
        finding = no_allocation("the kubelet rejects our probe, on devices that are free", [result.message])
    elif result.by_driver:
        finding = _driver_fault(result.message)
    else:
        finding = cannot_start("our probe", result.message, context)
    yield replace(finding, fix=f"{finding.fix}. It is back in service once it passes the probe")


def accused(context: NodeContext) -> Iterator[Finding]:
    if said := context.memory.accusation:
        yield Finding(
            said.reason,
            f"at {clock(said.at)}, workloads of two namespaces failed here that run on other nodes: {said.message}",
            "Their word justifies only a cordon. Look at the node, and then reboot it or run accelpool accept",
            curable=False,
            source=Source.TWO_NAMESPACES,
        )
