"""What a repair's record keeps about the machine, for when it is gone."""

import re
from collections.abc import Iterable, Iterator, Sequence

from accelpool.api.reasons import Reason, State
from accelpool.api.repair import LONGEST_TEXT, MOST_ACCELERATORS, Accelerator, Machine
from accelpool.api.text import clip, printable, quote, rfc3339
from accelpool.facts.cluster import Cluster
from accelpool.facts.telemetry import Measurement
from accelpool.health.output import first_match, output_lines
from accelpool.health.verdict import Verdict
from accelpool.placement.membership import expectation
from accelpool.vendors import vendor_of
from accelpool.vendors.exporters import PORTS

_LINES_OF_A_LOG = 4
_FIRST_SEEN = re.compile(r", first seen at \S+")
_BLAMELESS_TEST = re.compile(r"Self-test at \S+, (Passed|CouldNotRun)")


def short(text: str) -> str:
    return clip(printable(text), LONGEST_TEXT)


def _measurements(verdict: Verdict, cluster: Cluster) -> Iterator[Measurement]:
    return (each for each in cluster.measurements.get(verdict.node.name, ()) if each.exporter != PORTS.name)


def driver_of(verdict: Verdict, cluster: Cluster) -> str:
    titles = (title for each in _measurements(verdict, cluster) for title in each.described.values())
    return short(next((title.driver for title in titles if title.driver), verdict.driver))


def _seen_now(verdict: Verdict, cluster: Cluster) -> Iterator[Accelerator]:
    for measurement in _measurements(verdict, cluster):
        for key, title in measurement.described.items():
            fields = {field: value for field, value in title._asdict().items() if field in Accelerator.model_fields}
            yield Accelerator(index=key, figures=short(dict(measurement.figures).get(key, "")), **fields)
    yield from (verdict.memory.test.failed if verdict.memory.test else None) or ()


def accelerators_of(verdict: Verdict, cluster: Cluster, known: Sequence[Accelerator]) -> tuple[Accelerator, ...]:
    """What is known stays, since a device can vanish, and a reboot resets its figures."""
    found: dict[str, Accelerator] = {}
    for each in (*known, *(each for each in _seen_now(verdict, cluster) if each.index)):
        first = found.get(key := each.uuid or each.index, each)
        found[key] = first.but(**{field: value for field, value in each if not getattr(first, field)})
    return tuple(found.values())[:MOST_ACCELERATORS]


def machine_of(verdict: Verdict, cluster: Cluster) -> Machine:
    node = verdict.node
    return Machine(
        providerID=short(node.provider_id),
        systemUUID=short(node.system_uuid),
        instance_type=short(node.instance_type),
        zone=short(node.zone),
        image=short(", ".join(filter(None, verdict.build[1:]))),
        devices=expectation(node, verdict.pool).devices or verdict.count.lost,
        driver=driver_of(verdict, cluster),
    )


def _log_lines(verdict: Verdict, cluster: Cluster) -> Iterator[str]:
    """These are where a plugin gives the UUID of the device that it has withdrawn."""
    vendor = vendor_of(verdict.pool)
    for plugin in verdict.supply.serving:
        lines = output_lines(cluster.log_of(plugin.pod, plugin.container.name) or "", vendor)
        for line in [line for line in lines if first_match(vendor.signatures, [line])][-_LINES_OF_A_LOG:]:
            yield f"Log of {plugin.pod.key}: {quote(line, 500)}"


def evidence_of(verdict: Verdict, cluster: Cluster) -> Iterator[str]:
    if verdict.state is State.DEGRADED:
        yield f"{verdict.reason}: {verdict.finding}"
        yield from _log_lines(verdict, cluster)
    elif verdict.reason is Reason.ACCEPTED:
        yield f"A fault that has been accepted, with {verdict.count.allocatable} {verdict.count.resource} in service"
    for fault in verdict.memory.faults:
        source = f"Condition {fault.source}={fault.status} ({fault.reason})" if fault.source else "The plugin"
        yield f"{source}, first seen at {rfc3339(fault.since)}: {fault.message}"
    measured = (each for each in verdict.memory.measured or () if each.lasted)
    yield from (f"{each.exporter}, first seen at {rfc3339(each.since)}: {each.message}" for each in measured)
    if test := verdict.memory.test:
        yield f"Self-test at {rfc3339(test.at)}, {test.outcome}: {test.message}"
    if (probe := verdict.memory.probe) and probe.confirmed and probe.outcome == "Failed":
        yield f"Probe, failing since {rfc3339(probe.failing_since or probe.at)}: {probe.message}"


def is_of_a_test(line: str) -> bool:
    return line.startswith(("Self-test", "Probe"))


def is_blameless(line: str) -> bool:
    return bool(_BLAMELESS_TEST.match(line))


def new_evidence(lines: Iterable[str], known: Iterable[str]) -> Iterator[str]:
    """A fault that is noticed again, as after an acceptance, is not a second fault."""
    seen = {_FIRST_SEEN.sub("", line) for line in known}
    for line in lines:
        if (fault := _FIRST_SEEN.sub("", line)) not in seen:
            seen.add(fault)
            yield line
