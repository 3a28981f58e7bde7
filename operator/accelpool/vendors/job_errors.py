"""The common errors of CUDA, NCCL, ROCm and Neuron in a job's output: whose doing each is, and its fix."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum


class Culprit(StrEnum):
    """Of two errors in one job, that of the earlier culprit here explains the other."""

    MACHINE = "the machine"
    IMAGE = "the image"
    SPEC = "the pod's spec"
    CODE = "the job's own code"
    UNCLEAR = "the job's code, or less often the machine"
    NETWORK = "the network, or the node at its other end"
    ANOTHER_RANK = "another rank"


@dataclass(frozen=True)
class JobError:
    pattern: str
    culprit: Culprit
    meaning: str
    fix: str
    proves_little: bool = False
    """Whether sound nodes show it too, so that it may raise a suspicion and never confirms one."""
    usual_at_boot: bool = False
    """Whether a sound node shows it while its services start."""
    is_damage: bool = False
    """Whether it tells of harm to this node's own device, which no other node and no lesser fault can cause."""


_REPORT = "Test the node. Meanwhile, run the job on another"
_LOOK_AT_THE_RANKS = "Find the rank that failed first, with accelpool why on the whole job"
NO_DRIVER_IN_SIGHT = JobError(
    r"Found no NVIDIA driver|lib(cuda|nvidia-ml)\.so(\.1)?: cannot open|nvidia-smi[^a-z]+(executable file|command|not) "
    r"|NVML Shared Library Not Found|couldn't find libnvidia-ml",
    Culprit.SPEC,
    "the container cannot see the NVIDIA driver",
    "Ask for nvidia.com/gpu, and set NVIDIA_DRIVER_CAPABILITIES=compute,utility",
)
GKE_LIBRARIES = (
    "Set LD_LIBRARY_PATH=/usr/local/nvidia/lib64, and add /usr/local/nvidia/bin to PATH. GKE puts the driver there"
)
DRIVER_ANYWHERE = (
    "Set NVIDIA_DRIVER_CAPABILITIES=compute,utility. On GKE, set LD_LIBRARY_PATH=/usr/local/nvidia/lib64. On k3s and "
    "MicroK8s, add runtimeClassName: nvidia"
)
GKE_LABEL = "cloud.google.com/gke-accelerator"

ERRORS = (
    JobError(
        r"uncorrectable ECC error|ECC_?UNCORRECTABLE|NRT_EXEC_HW_ERR_(HBM|NC|REPAIRABLE_HBM)_UE",
        Culprit.MACHINE,
        "a device's memory has had an uncorrectable ECC error",
        _REPORT,
        is_damage=True,
    ),
    JobError(
        r"uncorrectable NVLink error|NVLINK_?UNCORRECTABLE",
        Culprit.MACHINE,
        "an NVLink has had an uncorrectable error",
        _REPORT,
    ),
    JobError(
        r"over nvlink or a hardware error",
        Culprit.MACHINE,
        "a GPU has had a hardware error, or the job made a bad access to another GPU's memory",
        _REPORT,
        proves_little=True,
    ),
    JobError(
        r"GPU is lost|fallen off the bus|Unable to determine the device handle|GPU requires reset",
        Culprit.MACHINE,
        "a GPU is lost, or needs a reset",
        _REPORT,
        is_damage=True,
    ),
    JobError(
        r"Error 802|system not yet initialized|SYSTEM_NOT_READY",
        Culprit.MACHINE,
        "the node's NVLink fabric manager is not running",
        _REPORT,
        usual_at_boot=True,
    ),
    JobError(
        r"Driver/library version mismatch",
        Culprit.MACHINE,
        "the node's driver was upgraded, and it has not been rebooted",
        _REPORT,
        proves_little=True,  # Any upgrade does this to a job that still runs. The probe shows whether it has lasted.
    ),
    JobError(
        r"Failed to initialize NVML: Unknown Error",
        Culprit.MACHINE,
        "the container has lost its GPUs, as it can when systemd reloads on the node",
        "Delete the pod, so that a new one gets them. The platform team can prevent this with CDI",
        proves_little=True,
    ),
    JobError(
        r"no kernel image is available|NO_BINARY_FOR_GPU|NoBinaryForGpu|invalid device function"
        r"|not compatible with the current PyTorch",
        Culprit.IMAGE,
        "the image was not built for this model of GPU",
        "Use a build for this GPU's architecture, or select another model",
    ),
    JobError(
        r"driver version is insufficient|driver on your system is too old|unsatisfied condition: cuda"
        r"|compiled with an unsupported toolchain",
        Culprit.IMAGE,
        "the image needs a newer CUDA than the node's driver has",
        "Use an image with an older CUDA, or ask the platform team for a newer driver",
    ),
    JobError(
        r"unsupported display driver / cuda driver combination|forward compatibility was attempted",
        Culprit.IMAGE,
        "the image brings a libcuda of its own, which does not fit the node's driver",
        "Take /usr/local/cuda/compat out of the image, or out of LD_LIBRARY_PATH",
    ),
    JobError(
        r"lib(cudart|cudnn|cublas|nccl|amdhip|nrt)\w*\.so[\d.]*: cannot open|not compiled with CUDA enabled",
        Culprit.IMAGE,
        "the image lacks a library that the program needs",
        "Install it in the image, or use one that was built for this accelerator",
    ),
    JobError(
        r"NRT_UNSUPPORTED_NEFF_VERSION|NEFF version mismatch",
        Culprit.IMAGE,
        "the model was compiled for a newer Neuron runtime",
        "Upgrade aws-neuronx-runtime-lib in the image, or compile the model again",
    ),
    JobError(
        r"exec format error",
        Culprit.IMAGE,
        "the image is for another CPU architecture",
        "Build it for this node's architecture, or select on kubernetes.io/arch",
    ),
    NO_DRIVER_IN_SIGHT,
    JobError(
        r"no (CUDA|ROCm)-capable device is detected|No (CUDA|HIP) GPUs are available|CUDA_ERROR_NO_DEVICE",
        Culprit.SPEC,
        "the container sees no device",
        "Ask for the device in this container's resources.limits, and do not empty CUDA_VISIBLE_DEVICES",
    ),
    JobError(
        r"invalid device ordinal|Duplicate GPU detected|NeuronCore\(s\) not available",
        Culprit.SPEC,
        "the job uses more devices than its pod asks for",
        "Make the processes in each pod match its resources.limits",
    ),
    JobError(
        r"Error while (creating|attaching to) shared memory|insufficient shared memory|/dev/shm.*No space left",
        Culprit.SPEC,
        "/dev/shm is too small",
        "Mount an emptyDir with medium: Memory at /dev/shm",
    ),
    JobError(
        r"ibv_(reg_mr|create_qp|create_cq)\w* failed.*(Cannot allocate memory|Operation not permitted)",
        Culprit.SPEC,
        "the container may not lock enough memory for RDMA",
        "Add the capability IPC_LOCK",
    ),
    JobError(
        r"(CUDA|HIP)( error:)? out of memory|OutOfMemoryError|ERROR_OUT_OF_MEMORY|RESOURCE_EXHAUSTED: Out of memory",
        Culprit.CODE,
        "the job has run out of device memory",
        "Use a smaller batch or model, or a device with more memory",
    ),
    JobError(
        r"device-side assert|illegal memory access|misaligned address|Memory access fault by GPU|NRT_EXEC_OOB",
        Culprit.CODE,
        "a kernel of the job has gone out of bounds",
        "Check indices and shapes. CUDA_LAUNCH_BLOCKING=1 shows which call it is",
    ),
    JobError(
        r"ncclInvalid(Usage|Argument)",
        Culprit.CODE,
        "the job calls NCCL wrongly",
        "Run it with NCCL_DEBUG=WARN, which says how",
    ),
    JobError(
        r"unspecified launch failure|CUDA (unknown error|error: unknown error)|HW Exception by GPU"
        r"|busy or unavailable|NRT_EXEC_HW_ERR_DMA_ABORT",
        Culprit.UNCLEAR,
        "the device has stopped the job, and does not say why",
        "Run it on another node. If it works there, tell the platform team which node failed",
    ),
    JobError(
        r"NET/IB ?: Got (completion|async event)|NET/OFI.*(completed with error|Unresponsive receiver)"
        r"|IBV_WC_RETRY_EXC_ERR|ibv_modify_qp failed|NCCL WARN.*(No route to host|Connection timed out)",
        Culprit.NETWORK,
        "a transfer between two nodes has failed",
        "Check the ports and cables of both nodes. Meanwhile, run the job without them",
    ),
    JobError(
        r"ncclRemoteError|remote process exited|Connection (closed|reset) by (remote )?peer",
        Culprit.ANOTHER_RANK,
        "another rank has gone",
        _LOOK_AT_THE_RANKS,
        proves_little=True,
    ),
    JobError(
        r"collective operation timeout|NRT_EXEC_HW_ERR_COLLECTIVES|DistStoreError|RendezvousTimeoutError",
        Culprit.ANOTHER_RANK,
        "it has waited in vain for another rank",
        _LOOK_AT_THE_RANKS,
        proves_little=True,
    ),
)
# Matching in lower case is several times faster than ignoring case.
_PATTERNS = tuple(re.compile(error.pattern.lower()) for error in ERRORS)


def first_error(lines: Sequence[str]) -> tuple[JobError, str] | None:
    """The error that explains the most, and the first line that shows it."""
    lowered = "\n".join(line.lower() for line in lines)
    for error, pattern in zip(ERRORS, _PATTERNS, strict=True):
        if found := pattern.search(lowered):
            return error, lines[lowered.count("\n", 0, found.start())]
    return None
