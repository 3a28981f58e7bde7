"""dcgm-exporter's figures. Release 4.9.0 renames many, so a rule lists both names."""

from accelpool.api.reasons import Reason
from accelpool.vendors.metrics import SEEN_TWICE, Exporter, Idle, MetricRule

_MEMORY, _SLOWDOWNS = "memory errors", "power brakes and slowdowns"
_HARDWARE_SLOWDOWN, _HARDWARE_THERMAL, _POWER_BRAKE = 0x8, 0x40, 0x80


def _fields(*names: str) -> tuple[str, ...]:
    return tuple(f"DCGM_FI_DEV_{name}" for name in names)


_CLOCK_EVENTS = _fields("CLOCKS_EVENT_REASONS", "CLOCK_THROTTLE_REASONS")

_RULES = (
    MetricRule(
        "RowRemapFailed",
        _fields("ROW_REMAP_FAILURE", "ROW_REMAP_FAILED"),
        "AtLeast",
        1,
        "Recycle",
        "has a memory row that could not be remapped",
        damage=True,
        shows="failed row remaps",
    ),
    MetricRule(
        "RowRemapPending",
        _fields("ROW_REMAP_PENDING"),
        "AtLeast",
        1,
        "Reboot",
        "has a memory row that waits for a reset to be remapped",
        damage=True,
        shows=_MEMORY,
    ),
    MetricRule(
        "DoubleBitError",
        _fields("ECC_DBE_VOL_TOTAL"),
        "AtLeast",
        1,
        "Reboot",
        "has had a double-bit ECC error since the driver was loaded",
        damage=True,
        shows=_MEMORY,
    ),
    # The pool's table of Xids decides on the cure. A sound GPU may give no series at all.
    MetricRule(
        "Xid", _fields("XID_ERRORS", "XID_ERROR"), "IsErrorCode", 0, "Reboot", "has had Xid {value}", damage=True
    ),
    MetricRule(
        "GpuSilent", (), "IsAbsent", 0, "Reboot", "has gone silent, while its neighbours report", lasting=SEEN_TWICE
    ),
    MetricRule(
        "PcieLinkNarrow",
        _fields("PCIE_LINK_WIDTH"),
        "BelowPeers",
        1,
        "Reboot",
        "has a PCIe link of x{value}, where like nodes have x{usual}",
        "Reboot the node, so that the link trains again. If it stays narrow, have the card reseated",
        SEEN_TWICE,
        # A link that saves power falls to generation 1, and may narrow too.
        idle=(Idle("DCGM_FI_DEV_PCIE_LINK_GEN", 1),),
        shows="narrow PCIe links",
    ),
    MetricRule(
        "PowerBrake",
        _CLOCK_EVENTS,
        "HasBits",
        _POWER_BRAKE,
        "Cordon",
        "is slowed by a hardware power brake",
        "Have the machine's power supplies and their feeds checked. No reboot cures this",
        300,
        shows=_SLOWDOWNS,
    ),
    MetricRule(
        "HardwareSlowdown",
        _CLOCK_EVENTS,
        "HasBits",
        _HARDWARE_SLOWDOWN | _HARDWARE_THERMAL,
        "Cordon",
        "is under a hardware slowdown",
        "Have the machine's cooling and power checked. No reboot cures this",
        300,
        needs_load=True,
        idle=(Idle("DCGM_FI_DEV_GPU_UTIL", 10), Idle("DCGM_FI_DEV_GPU_UTIL_RATIO", 0.1)),
        shows=_SLOWDOWNS,
    ),
    MetricRule("GpuHot", _fields("GPU_TEMP", "GPU_TEMP_CELSIUS"), "AtLeast", 90, "Warn", "runs hot"),
    MetricRule(
        "MemoryHot", _fields("MEMORY_TEMP", "MEMORY_TEMP_CELSIUS"), "AtLeast", 95, "Warn", "has memory that runs hot"
    ),
    MetricRule(
        "RowsRemapped",
        _fields("UNCORRECTABLE_REMAPPED_ROWS", "ROW_REMAP_UNCORRECTABLE_TOTAL"),
        "Rises",
        1,
        "Warn",
        "has had a memory row remapped in the last hour",
    ),
    # DCGM's own limit is 16 a minute on a Gen4 x16 link.
    MetricRule(
        "PcieReplays",
        _fields("PCIE_REPLAY_COUNTER", "PCIE_REPLAY_TOTAL"),
        "Rises",
        960,
        "Warn",
        "has had many PCIe replays in the last hour",
    ),
)

EXPORTER = Exporter(
    "dcgm-exporter",
    "dcgm-exporter",
    9400,
    Reason.DEVICE_FAULT_MEASURED,
    "GPU",
    key_labels=("gpu",),
    identity_labels={
        "UUID": "uuid",
        "pci_bus_id": "pci_address",
        "DCGM_FI_DEV_SERIAL": "serial",
        "DCGM_FI_DEV_VBIOS_VERSION": "vbios",
        "DCGM_FI_DRIVER_VERSION": "driver",
        "DCGM_FI_SYSTEM_DRIVER_VERSION": "driver",
    },
    prefixes=("DCGM_",),
    rules=_RULES,
    fields_file="deploy/dcgm-exporter-values.yaml",
)
