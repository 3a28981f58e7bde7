"""NVIDIA GPUs."""

import re
from collections.abc import Mapping

from accelpool.api.reasons import Reason
from accelpool.api.spec import Nvidia as NvidiaSettings
from accelpool.api.spec import PluginSettings, VendorName
from accelpool.facts.node import Node
from accelpool.facts.objects import DaemonSet, Device
from accelpool.facts.pod import Container
from accelpool.vendors.base import Advice, ConditionRule, FailedChange, Move, Recipe, Signature, Vendor, image_name
from accelpool.vendors.counting import Count, Expectation
from accelpool.vendors.nvidia import chain, changes, counting, faults, recipe, signatures
from accelpool.vendors.nvidia.config import read_config
from accelpool.vendors.nvidia.counting import GPU, MIG, SHARED

_HARDWARE_LABELS = (
    "nvidia.com/gpu.present",
    "feature.node.kubernetes.io/pci-10de.present",
    "feature.node.kubernetes.io/pci-0300_10de.present",
    "feature.node.kubernetes.io/pci-0302_10de.present",
)
_ACCELERATOR_LABELS = (
    "cloud.google.com/gke-accelerator",
    "kubernetes.azure.com/accelerator",
    "accelerator",
    "k8s.amazonaws.com/accelerator",
)
# These share the plugin's image, labels or name, and advertise nothing.
_COMPANIONS = ("feature-discovery", "mps-control", "config-manager", "validat", "sandbox", "kubevirt", "exporter")
_COMPANION_PROGRAMS = ("gpu-feature-discovery", "mps-control-daemon", "config-manager")
# What GPU-sharing schedulers, forks of the plugin and KubeVirt call the same devices.
_OTHER_NAMES = re.compile(
    r"nvidia\.com/([A-Z]|[pv]gpu|gpu-|[abhltv]\d)|(volcano\.sh|aliyun\.com|k8s\.amazonaws\.com)/v?gpu|tencent\.com/vcuda"
    r"|(?!nvidia\.com/)[^/]+/(mig-)?\dg\.\d+gb"
)


class Nvidia(Vendor):
    name = VendorName.NVIDIA
    maker = "nvidia"
    unit = "GPU"
    resource = GPU
    image = "nvcr.io/nvidia/k8s-device-plugin:v0.20.0"
    driver_check = "nvidia-smi"
    dra_driver = "gpu.nvidia.com"
    runtime_class = "nvidia"
    has_operator = True
    has_own_checks = True
    late_labels = ("nvidia.com/gpu.",)
    policy_api = "nvidia.com/v1"
    repairer_labels = (
        (
            "NVSentinel",
            "dgxc.nvidia.com/nvsentinel-state",
            ("quarantined", "draining", "drain-succeeded", "remediating", "remediation-succeeded"),
        ),
    )
    operator_label = changes.DEPLOY_PLUGIN
    can_share = True
    advice = Advice(
        operator="the GPU Operator",
        operator_idle="Check that its own pod and its NFD worker run, and that the node gets the label "
        "nvidia.com/gpu.present",
        operator_label="Set the node's nvidia.com/gpu.deploy labels to true, or remove them so that the GPU Operator "
        "sets them again",
        operator_tolerations="In the GPU Operator's Helm values, add {entries} to both "
        "node-feature-discovery.worker.tolerations and daemonsets.tolerations, keeping their default entries, and run "
        "helm upgrade",
        runtime_handler="Install NVIDIA's container toolkit and add its handler to the runtime's config, with "
        "nvidia-ctk runtime configure",
    )
    count_labels = (
        ("karpenter.k8s.aws/instance-gpu-count", "karpenter.k8s.aws/instance-gpu-manufacturer"),
        ("eks.amazonaws.com/instance-gpu-count", "eks.amazonaws.com/instance-gpu-manufacturer"),
        ("karpenter.azure.com/sku-gpu-count", "karpenter.azure.com/sku-gpu-manufacturer"),
    )
    tolerations = (
        {"key": "CriticalAddonsOnly", "operator": "Exists"},
        {"key": GPU, "operator": "Exists", "effect": "NoSchedule"},
    )
    success = "Registered device plugin for"
    chain = chain.LINKS
    chain_signatures = signatures.CHAIN
    start_error = signatures.START_ERROR
    workload_error = signatures.WORKLOAD_ERROR
    signatures = signatures.ALL
    conditions = faults.CONDITIONS
    code_name = "Xid"
    code_cures = faults.XIDS
    machine_label = "nvidia.com/gpu.machine"
    sharing_labels = (
        *(f"nvidia.com/{name}" for name in ("gpu.replicas", "gpu.product", "mig.strategy", "mig.config")),
        "nvidia.com/device-plugin.config",
        counting.GKE_CLIENTS,
    )
    discovered_labels = tuple(
        f"nvidia.com/{name}"
        for name in ("gpu.count", "gpu.machine", "gpu.product", "gpu.replicas", "mig.capable", "mig.strategy")
    )
    product_labels = ("nvidia.com/gpu.product", "cloud.google.com/gke-accelerator")
    domain_labels = (
        "nvidia.com/gpu.clique",
        "topology.k8s.aws/ultraserver-id",
        "oci.oraclecloud.com/host.gpu_memory_fabric_id",
        "ds.coreweave.com/nvlink.domain",
    )
    link_codes = frozenset(map(str, (74, *range(144, 151))))
    link_report = "(?i)nvlink|fabric"

    def owns(self, resource: str) -> bool:
        return resource in (GPU, SHARED) or resource.startswith(MIG)

    def other_name(self, node: Node) -> str:
        return min(
            (name for name, amount in node.allocatable.items() if amount and _OTHER_NAMES.match(name)), default=""
        )

    def hides_partitions(self, node: Node, sharing: str) -> bool:
        told = counting.given(sharing)
        return told is not None and told.strategy in ("single", "mixed") and "nvidia.com/gpu.product" not in node.labels

    def has_unlabelled_partitions(self, node: Node) -> bool:
        return counting.shows_mig(node) and "nvidia.com/mig.config" not in node.labels

    def is_unshared(self, node: Node) -> bool:
        return node.labels.get("nvidia.com/gpu.replicas") == "1" and not counting.shows_mig(node)

    def labelled(self, node: Node) -> bool:
        return any(node.labels.get(key) == "true" for key in _HARDWARE_LABELS) or any(
            node.labels.get(key, "").startswith("nvidia") for key in _ACCELERATOR_LABELS
        )

    def is_plugin(self, container: Container) -> bool:
        image = image_name(container.image)
        words = f"{container.name} {image} {container.command}"
        if any(companion in f"{container.name} {image}" for companion in _COMPANIONS):
            return False
        if any(program in container.command for program in _COMPANION_PROGRAMS):
            return False
        if "nvidia-device-plugin" in words or "nvidia-gpu-device-plugin" in words:
            return True
        # Other makers, too, name their image k8s-device-plugin, so something must say that this one is NVIDIA's.
        makers = {"nvidia", "nvcr.io"} & set(container.image.split("/")[:-1])
        if image.endswith("k8s-device-plugin") and (makers or "nvidia" in words):
            return True
        return "plugin" in words and "NVIDIA_VISIBLE_DEVICES" in container.env

    def is_dra_driver(self, container: Container) -> bool:
        """The same image also serves compute domains, which are not GPUs."""
        return "gpu-kubelet-plugin" in container.command

    def platform(self, node: Node) -> str:
        labels = node.labels
        if node.auto_mode:
            return super().platform(node)
        if node.os_image.startswith("Bottlerocket") and "-nvidia" in node.os_image:
            return "Bottlerocket"
        if "cloud.google.com/gke-accelerator" in labels and (
            labels.get("gke-no-default-nvidia-gpu-device-plugin") != "true"
            or labels.get("cloud.google.com/gke-gpu-dra-driver") == "true"
        ):
            return "GKE"
        return "AKS" if labels.get("kubernetes.azure.com/dcgm-exporter") == "enabled" else ""

    def podless(self, node: Node) -> bool:
        return self.platform(node) not in ("", "GKE")

    def exemption(self, node: Node) -> tuple[Reason, str] | None:
        get = node.labels.get
        for key in ("nvidia.com/gpu.deploy.operands", changes.DEPLOY_PLUGIN):
            # Beside a plugin that the platform brings, these only keep the GPU Operator's off.
            if get(key) == "false" and not self.platform(node):
                return Reason.OPTED_OUT, f"{key}=false"
        if get(key := "nvidia.com/gpu.workload.config") in ("vm-passthrough", "vm-vgpu"):
            return Reason.NOT_APPLICABLE, f"its GPUs go to virtual machines ({key}={get(key)})"
        return (Reason.RECONFIGURING, label) if (label := changes.running(node)) else None

    def is_being_partitioned(self, node: Node) -> bool:
        return bool(changes.of_mig(node))

    def devices_seen(self, node: Node) -> int | None:
        counts_slices = "-MIG-" in node.labels.get("nvidia.com/gpu.product", "")
        return None if counts_slices else node.number(counting.SEEN)

    def is_paused(self, node: Node) -> bool:
        return bool(changes.paused(node))

    def failed_change(self, node: Node) -> FailedChange | None:
        return changes.failed(node)

    def known_fault(self, node: Node) -> Signature | None:
        if node.labels.get("nvidia.com/gpu.product", "").endswith("-MIG-INVALID"):
            return signatures.INVALID_MIG_LABEL
        if node.os_image.startswith("Bottlerocket") and "-nvidia" not in node.os_image and not node.auto_mode:
            return signatures.BOTTLEROCKET_WITHOUT_DRIVER
        return None

    def test_environment(self) -> Mapping[str, str]:
        """GKE mounts the driver's libraries, and leaves it to the container to look there."""
        return {"NVIDIA_DRIVER_CAPABILITIES": "compute,utility", "LD_LIBRARY_PATH": "/usr/local/nvidia/lib64"}

    def replicas(self, node: Node, sharing: str) -> int:
        return counting.replicas_of(node, counting.given(sharing)) or 1

    def replicas_of_whole_devices(self, sharing: str) -> int | None:
        told = counting.given(sharing)
        return told.replicas if told and told.strategy == "none" else None

    def gives_one_share(self, node: Node) -> bool:
        return bool(node.number(counting.GKE_CLIENTS)) or node.labels.get("nvidia.com/gpu.sharing-strategy") == "mps"

    def refuses_shares(self, rejection: str) -> bool:
        return "maximum request size for shared resources is 1" in rejection

    def driver_version(self, node: Node) -> str:
        parts = (node.labels.get(f"nvidia.com/cuda.driver.{part}") for part in ("major", "minor", "rev"))
        return node.labels.get("nvidia.com/cuda.driver-version.full") or ".".join(filter(None, parts))

    def failed_upgrade(self, node: Node) -> bool:
        return changes.upgrade_failed(node)

    def condition_rule(self, kind: str) -> ConditionRule | None:
        return super().condition_rule(kind) or (faults.NVSENTINEL if faults.DCGM_WATCH.fullmatch(kind) else None)

    def error_codes(self, text: str) -> list[str]:
        return faults.xids_in(text)

    def why_devices_may_be_unlisted(self, node: Node, has: Expectation, devices: list[Device]) -> str:
        """A GPU that a container has loses its vfio entry, and one that a virtual machine has loses its gpu entry."""
        if any(device.kind == "vfio" for device in devices):
            return "some devices may be listed only for passthrough, so they cannot be counted"
        return counting.why_gpus_may_be_hidden(node, has)

    def can_switch_off_platform(self, node: Node) -> bool:
        return self.platform(node) == "Bottlerocket"

    def is_operators(self, daemonset: DaemonSet) -> bool:
        return super().is_operators(daemonset) or (daemonset.node_labeller and "gpu-operator" in daemonset.key)

    def normalised(self, settings: PluginSettings) -> PluginSettings:
        nvidia = settings.nvidia and settings.nvidia.but(config=settings.nvidia.config or None)
        return settings.but(nvidia=None if nvidia == NvidiaSettings() else nvidia)

    def count(self, node: Node, has: Expectation, sharing: str) -> Count:
        return counting.count(node, has, counting.given(sharing))

    def physical(self, devices: list[Device]) -> dict[str, list[Device]] | None:
        """One GPU can be listed whole, as MIG slices and for passthrough, all at once."""
        gpus: dict[str, list[Device]] = {}
        for device in devices:
            if device.kind == "gpu":
                gpus.setdefault(device.uuid or device.name, []).append(device)
        by_uuid = all(entries[0].uuid for entries in gpus.values())
        for device in devices:
            if device.kind == "mig" and device.parent and by_uuid:
                gpus.setdefault(device.parent, []).append(device)
            elif device.kind not in ("gpu", "vfio"):
                return None
        # A GPU that is passed through to a virtual machine is listed only as vfio.
        passthrough = sum(device.kind == "vfio" for device in devices)
        return None if passthrough > len(gpus) else gpus

    def recipe(self, settings: PluginSettings) -> Recipe:
        return recipe.recipe(settings)

    def flaw(self, settings: PluginSettings) -> str:
        flaw = read_config(settings.nvidia.config or "").flaw if settings.nvidia else ""
        return (
            f"spec.plugin.nvidia.config is rejected, so the plugin stays as it is. {flaw[0].upper()}{flaw[1:]}"
            if flaw
            else ""
        )

    def move(self, node: Node, has: Expectation, count: Count, sharing: str) -> Move | None:
        return recipe.move(node, has, count, sharing)
