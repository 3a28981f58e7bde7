"""One machine's case for its vendor, as plain text. It is made from the repairs' records, and the node if it exists."""

import re
from collections.abc import Iterator, Sequence

from accelpool.api.repair import HOLD, Accelerator, Machine, RepairStatus
from accelpool.api.text import printable, rfc3339
from accelpool.cli.terminal import padded
from accelpool.facts.repair import Repair
from accelpool.repair.evidence import is_blameless, is_of_a_test, new_evidence

CASE_FILE = "case.txt"
_GPU_UUID = re.compile(r"GPU-[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_PCI_SLOT = re.compile(r"\b(?:0000)?([0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2})\b", re.IGNORECASE)
"""The kernel writes 0000:3b:00 in an Xid's line, for what NVML calls 00000000:3B:00.0."""
_BEFORE_THE_ID = re.compile(r"^(?:aws|gce)://.*/|^\w+://")
"""What comes before the instance's ID. Azure's is the whole path."""
_NOT_KNOWN = (
    "Some of this is not known. nvidia-smi -q on the machine has it all. accelpool reads it from dcgm-exporter, given "
    "the fields of deploy/dcgm-exporter-values.yaml."
)


def _section(title: str, lines: Sequence[str]) -> Iterator[str]:
    yield from ("", title, *(f"  {line}".rstrip() for line in lines or ["None is on record."]))


def _table(rows: Sequence[Sequence[object]]) -> list[str]:
    return ["".join(cells) for cells in padded(rows)] if rows else []


def _machine(machine: Machine) -> list[str]:
    fields = {
        "Instance ID": _BEFORE_THE_ID.sub("", machine.provider_id),
        "Provider ID": machine.provider_id,
        "System UUID": machine.system_uuid,
        "Instance type": machine.instance_type,
        "Zone": machine.zone,
        "Machine image": machine.image,
        "Accelerators": machine.devices,
        "Driver": machine.driver,
    }
    return _table([(title, value or "not known") for title, value in fields.items()])


def _devices(statuses: Sequence[RepairStatus], evidence: Sequence[str]) -> list[Accelerator]:
    """With those that only a log line names."""
    found = {uuid: Accelerator(index="", uuid=uuid) for line in evidence for uuid in _GPU_UUID.findall(line)}
    found |= {each.uuid or each.index: each for status in statuses for each in status.accelerators}
    return sorted(found.values(), key=lambda each: (len(each.index), each.index))


def _slots(text: str) -> set[str]:
    return {slot.lower() for slot in _PCI_SLOT.findall(text)}


def _evidence_names(status: RepairStatus, device: Accelerator) -> bool:
    """By its UUID or its PCI address. An index would not do, as the next device takes that of a lost one."""
    text = "\n".join(status.evidence)
    return bool((device.uuid and device.uuid in text) or _slots(device.pci_address) & _slots(text))


def _row(device: Accelerator, statuses: Sequence[RepairStatus]) -> tuple[str, ...]:
    """With the day of the last record that names it, since an old fault may long have been cured."""
    days = [(each.started_at or "")[:10] for each in statuses if _evidence_names(each, device)]
    state, day = ("FAILED", max(days)) if days else ("", "")
    return device.index, state, device.serial, device.uuid, device.pci_address, device.vbios, day


def _device_table(
    devices: Sequence[Accelerator], repairs: Sequence[Repair], statuses: Sequence[RepairStatus]
) -> list[str]:
    titles = ("INDEX", "STATE", "SERIAL", "UUID", "PCI ADDRESS", "VBIOS", "LAST FAULT")
    table = _table([titles, *(_row(each, statuses) for each in devices)]) if devices else []
    faults = (each for each in repairs if tells_of_a_fault(each))
    unnamed = [
        printable(f"The fault of {rfc3339(each.began)} is matched to no device: see record {each.name}, below.")
        for each in faults
        if not any(_evidence_names(each.status, device) for device in devices)
    ]
    return table + unnamed + [_NOT_KNOWN] * (not devices or not all(each.serial for each in devices))


def _xids(evidence: Sequence[str], repairs: Sequence[Repair]) -> list[str]:
    """Each with the day on which its first record began, so that an old one is not taken for the present fault."""
    days = {printable(line): rfc3339(each.began)[:10] for each in reversed(repairs) for line in each.status.evidence}
    return [f"{days.get(line, 'Now'):10}  {line}" for line in evidence if re.search(r"\bS?Xid", line, re.IGNORECASE)]


def tells_of_a_fault(repair: Repair) -> bool:
    """A fault that comes during a hold gets no repair of its own, so the hold has its evidence."""
    return not repair.step or (repair.step == HOLD and not all(map(is_blameless, repair.status.evidence)))


def _repair(repair: Repair) -> Iterator[str]:
    status = repair.status
    ended = f"until {status.ended_at}" if status.ended_at else "still open"
    # Its outcome, its message and a requester's reason are for our own people.
    lines = [f"On request: {repair.step}" if repair.step else f"Fault: {status.reason}"]
    words = {"Cured": "The node came back"} if repair.step else {}  # What was asked for may have had no fault to cure.
    for each in status.steps:
        lines.append(f"{each.started_at}  {each.step} began. Outcome: {words.get(each.outcome, each.outcome)}")
    lines += [f"Seen: {each}" for each in status.evidence if tells_of_a_fault(repair)]
    yield from _section(f"Record {repair.name}, from {rfc3339(repair.began)}, {ended}", list(map(printable, lines)))


def _seen_now(present: RepairStatus) -> list[str]:
    return [printable(line) for line in (present.message, *present.evidence) if line] or ["No fault."]


def case(node: str, repairs: Sequence[Repair], present: RepairStatus | None, now: float) -> str:
    """`present` has the machine, the devices and the evidence of a node that still exists."""
    statuses = [*(each.status for each in repairs), *filter(None, [present])]
    of_faults = [printable(line) for each in repairs if tells_of_a_fault(each) for line in each.status.evidence]
    seen_again = [printable(line) for status in statuses for line in status.evidence]
    evidence = list(dict.fromkeys((*of_faults, *new_evidence(seen_again, of_faults))))
    machines = [each.machine for each in statuses if each.machine]
    machine = machines[-1].but(driver=next((each.driver for each in reversed(machines) if each.driver), ""))
    figures = (
        printable(f"Device {device.index}, at {status.started_at}: {device.figures}")
        for status in statuses
        for device in status.accelerators
        if device.figures
    )
    lines = [
        printable(f"Case for node {node}{'' if present else ', which is gone'}, made at {rfc3339(now)}"),
        *_section("Machine", _machine(machine)),
        *_section("Accelerators", _device_table(_devices(statuses, evidence), repairs, statuses)),
        *_section("Xids (several sources may report the same one)", _xids(evidence, repairs)),
        *_section("Exporter's figures that were not ordinary", list(figures)),
        *_section("Tests", sorted(filter(is_of_a_test, evidence))),
        *(_section("Seen now", _seen_now(present)) if present else ()),
        *(line for repair in repairs for line in _repair(repair)),
    ]
    return "\n".join(lines) + "\n"
