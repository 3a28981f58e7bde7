"""How a probe's pod ends on a simulated machine, once its container has started."""

from sandbox.controlplane.api import Json
from sandbox.nodes.hardware import Fault, Hardware

DRIVER_SAYS = {
    Fault.DRIVER_MISMATCH: "NVML does not start: Driver/library version mismatch.",
    Fault.NO_DRIVER: "NVML does not start: Driver Not Loaded.",
    Fault.LOST_DEVICE: "GPU 3: GPU is lost.",
    Fault.SILENT_GPU: "GPU 3: The driver lists it but cannot reach it.",
}


def is_probe(pod: Json) -> bool:
    return "accelpool.io/probe" in pod["metadata"].get("labels", {})


def probe_result(container: Json, hardware: Hardware) -> tuple[int, str]:
    """Its exit code and termination message. It runs no kernel, so bad memory passes."""
    complaints = (said for fault, said in DRIVER_SAYS.items() if hardware.count(fault))
    if "--vendor=Other" not in container.get("args", ()) and (complaint := next(complaints, None)):
        return 10, complaint
    return 0, "The container started, and found its devices."
