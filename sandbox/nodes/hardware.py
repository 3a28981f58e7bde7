"""What a machine has, and what is wrong with it."""

import csv
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cache
from pathlib import Path
from typing import Literal

Vendor = Literal["NVIDIA", "Neuron", "AMD"]
Cure = Literal["restart", "reboot"] | None

_CATALOG = Path(__file__).parents[2] / "operator/accelpool/vendors/instance-types.csv"
_VENDORS: dict[str, Vendor] = {"nvidia": "NVIDIA", "aws": "Neuron", "amd": "AMD"}


class Fault(Enum):
    LOST_DEVICE = auto()
    XID = auto()
    NO_REGISTRATION = auto()
    NO_DRIVER = auto()
    DRIVER_MISMATCH = auto()
    NO_HOST_PLUGIN = auto()
    NO_RUNTIME_HANDLER = auto()
    NO_ALLOCATION = auto()
    BROKEN_HOOK = auto()
    """The runtime cannot hand a device to a job's container."""
    BAD_MEMORY = auto()
    """Every device is advertised, and one does not work."""
    LOST_INTERFACE = auto()
    NO_NETWORK_REGISTRATION = auto()
    REMAP_FAILED = auto()
    DOUBLE_BIT_ERROR = auto()
    NARROW_LINK = auto()
    SILENT_GPU = auto()
    POWER_BRAKE = auto()
    PORT_DOWN = auto()
    PORT_SLOW = auto()
    PORT_GONE = auto()
    OVERHEATING = auto()
    DRIVER_HANGS = auto()
    """dcgm-exporter's scrape hangs, and no new container gets a device."""
    UNSEEN = auto()
    """Nothing in the cluster shows it."""


NETWORK_FAULTS = (Fault.LOST_INTERFACE, Fault.NO_NETWORK_REGISTRATION)
PORT_FAULTS = (Fault.PORT_DOWN, Fault.PORT_SLOW, Fault.PORT_GONE)
MEASURED_FAULTS = (
    Fault.REMAP_FAILED,
    Fault.DOUBLE_BIT_ERROR,
    Fault.NARROW_LINK,
    Fault.SILENT_GPU,
    Fault.POWER_BRAKE,
    Fault.OVERHEATING,
    *PORT_FAULTS,
)
"""They leave the counts right, and show only in an exporter's figures."""


@dataclass
class Hardware:
    vendor: Vendor | None
    devices: int
    cores_per_device: int = 0
    # Slices per GPU, by profile, with MIG on for every GPU. Empty means that MIG is off.
    mig: Mapping[str, int] = field(default_factory=dict)
    faults: list[tuple[Fault, Cure]] = field(default_factory=list)
    interfaces: int = 0
    """The EFA interfaces that it was launched with."""
    next_boot_brings: list[tuple[Fault, Cure]] = field(default_factory=list)
    """As a bad kernel does that has been installed, and is not running yet."""

    def count(self, fault: Fault) -> int:
        return sum(each is fault for each, _ in self.faults)

    @property
    def visible(self) -> int:
        """The devices that the driver sees."""
        return max(0, self.devices - self.count(Fault.LOST_DEVICE))

    @property
    def visible_interfaces(self) -> int:
        return max(0, self.interfaces - self.count(Fault.LOST_INTERFACE))

    def boot(self) -> None:
        self.faults = [(fault, cure) for fault, cure in self.faults if cure is None] + self.next_boot_brings
        self.next_boot_brings = []

    def get_new_plugin(self, *, for_network: bool = False) -> None:
        cured = [(fault, "restart") for fault in Fault if (fault in NETWORK_FAULTS) == for_network]
        self.faults = [each for each in self.faults if each not in cured]


def hardware_of(instance_type: str, vendor: Vendor | None = None, devices: int | None = None) -> Hardware:
    """The catalog's hardware unless overridden. A type that it does not list has no accelerator."""
    row = _catalog().get(instance_type, {})
    vendor = vendor or _VENDORS.get(row.get("vendor", "")) or ("NVIDIA" if devices else None)
    if devices is None:
        devices = int(row.get("devices") or 1) if vendor else 0
    cores = int(row.get("cores_per_device") or 2)
    # Chips with eight cores pair them into logical cores by default.
    return Hardware(vendor, devices, cores // 2 if cores == 8 else cores)


@cache
def _catalog() -> dict[str, dict[str, str]]:
    with _CATALOG.open(newline="") as rows:
        return {row["instance_type"]: row for row in csv.DictReader(rows)}
