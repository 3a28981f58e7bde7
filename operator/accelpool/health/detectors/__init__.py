"""Each detector looks at one kind of evidence about a node. A new kind is one module, and one line here.

The first finding from the machine that is no warning is the verdict. So causes that no step can cure come first,
and the bare count comes last.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from accelpool.health import lemons
from accelpool.health.detectors import (
    absent,
    chain,
    changes,
    claims,
    failing,
    figures,
    probe,
    reported,
    resources,
    self_test,
    shortfall,
    symptoms,
    workloads,
)
from accelpool.health.finding import Finding, NodeContext

Detector = Callable[[NodeContext], Iterable[Finding]]

WHEN_SHORT: tuple[Detector, ...] = (
    chain.broken_link,
    changes.left_short,
    absent.no_plugin_pod,
    failing.plugin_set_up_wrongly,
    shortfall.two_plugins,
    shortfall.fault_in_machine_image,
    failing.plugin_fails_on_node,
    chain.plugin_stuck,
    absent.plugin_not_looked_at,
    shortfall.too_few_devices,
)
"""Each may explain those after it, so only the first to find something is heard."""
WHEN_TAKING_JOBS: tuple[Detector, ...] = (
    reported.hidden_by_restart,
    self_test.failed_twice,
    probe.failed,
    workloads.start_failing,
    chain.failed_validation,
    symptoms.allocation_failing,
    claims.prepare_failing,
    changes.left_whole,
    symptoms.runtime_unstable,
    symptoms.companion_resource_empty,
    lemons.keeps_killing_jobs,
)
"""For a node whose count is right, and for one that someone has put back in service on fewer devices."""
_NEED_EVERY_DEVICE = (reported.hidden_by_restart, self_test.failed_twice, chain.failed_validation, changes.left_whole)
"""Of those, the ones that would only repeat why a device is missing."""
ALWAYS: tuple[Detector, ...] = (
    reported.by_detectors,
    figures.of_devices,
    changes.upgrade_failed,
    workloads.vendor_errors,
    self_test.doubts,
    figures.unread,
)
OTHER_RESOURCES: tuple[Detector, ...] = (resources.network_short, resources.stated_short, figures.of_ports)
"""Not heard while the node awaits its accelerators. A kubelet that restarts loses every resource at once."""
WHILE_RECONFIGURED: tuple[Detector, ...] = (
    reported.hidden_by_restart,
    reported.by_detectors,
    figures.of_devices,
    figures.of_ports,
)
"""These do not rest on the count, which then means nothing."""


def detect_while_reconfigured(context: NodeContext) -> Iterator[Finding]:
    return (finding for detector in WHILE_RECONFIGURED for finding in detector(context))


def detect(context: NodeContext) -> list[Finding]:
    def findings(detectors: Iterable[Detector]) -> Iterator[Finding]:
        return (finding for detector in detectors for finding in detector(context))

    if context.awaits_devices:
        return [*islice(findings(WHEN_SHORT), 1), *findings(ALWAYS)]
    others = sorted(findings(OTHER_RESOURCES), key=lambda finding: finding.shared)
    if context.count.short:
        later = (each for each in WHEN_TAKING_JOBS if each not in _NEED_EVERY_DEVICE)
        return [*islice(findings(WHEN_SHORT), 1), *findings(ALWAYS), *findings(later), *others]
    return [*findings(WHEN_TAKING_JOBS), *findings(ALWAYS), *others]
