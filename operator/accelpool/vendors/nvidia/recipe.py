"""The plugin's pod, as the Helm chart of k8s-device-plugin v0.20.0 would make it, and what it would advertise."""

import json
from dataclasses import replace

from accelpool.api.spec import Nvidia, PluginSettings
from accelpool.facts.node import Node
from accelpool.vendors.base import HostMount, Move, Recipe, is_set_elsewhere, overrides_of, runs_as_we_wrote_it
from accelpool.vendors.counting import Count, Expectation
from accelpool.vendors.nvidia import counting
from accelpool.vendors.nvidia.config import read_config
from accelpool.vendors.nvidia.counting import GPU, MIG, SHARED

CONTAINER = "nvidia-device-plugin-ctr"


def _config_text(nvidia: Nvidia) -> str:
    if not (slicing := nvidia.time_slicing):
        return nvidia.config or ""
    shared = {"renameByDefault": slicing.rename, "resources": [{"name": GPU, "replicas": slicing.replicas}]}
    return json.dumps({"version": "v1", "sharing": {"timeSlicing": shared}}, indent=2)


def recipe(settings: PluginSettings) -> Recipe:
    nvidia = settings.nvidia or Nvidia()
    text = _config_text(nvidia)
    config, overrides = read_config(text), overrides_of(settings, CONTAINER)
    # For the plugin, a variable wins over its config file.
    chosen = config.env | ({"MIG_STRATEGY": nvidia.mig_strategy} if nvidia.mig_strategy != "none" else {}) | overrides
    strategy = chosen.get("MIG_STRATEGY", "none")
    env = {
        "MPS_ROOT": "/run/nvidia/mps",
        "NVIDIA_VISIBLE_DEVICES": "all",
        "NVIDIA_DRIVER_CAPABILITIES": "compute,utility",
    }
    if strategy != "none":
        env |= {"MIG_STRATEGY": strategy, "NVIDIA_MIG_MONITOR_DEVICES": "all"}
    if text:
        env["CONFIG_FILE"] = "/config/config.yaml"
    mounts = [
        HostMount("mps", "/run/nvidia/mps", "/mps", "DirectoryOrCreate"),
        HostMount("mps-shm", "/run/nvidia/mps/shm", "/dev/shm"),
        HostMount("cdi", "/var/run/cdi", "/var/run/cdi", "DirectoryOrCreate"),
    ]
    if root := chosen.get("NVIDIA_DRIVER_ROOT"):
        mounts.append(HostMount("driver-root", root, "/driver-root", "Directory", read_only=True))
    # A config file that we are not shown can share GPUs in ways that we cannot see.
    is_known = config.is_uniform and "CONFIG_FILE" not in overrides and runs_as_we_wrote_it(settings, CONTAINER)
    is_known = is_known and not is_set_elsewhere("MIG_STRATEGY", settings, CONTAINER)
    plain = Recipe(
        container=CONTAINER,
        command=("nvidia-device-plugin",),
        env=tuple({"name": name, "value": value} for name, value in env.items()),
        mounts=tuple(mounts),
        config={"config.yaml": text} if text else {},
        sharing=counting.describe(strategy, config.slicing) if is_known else "",
    )
    if chosen.get("PASS_DEVICE_SPECS") == "true":
        return replace(plain, security_context={"privileged": True})
    if strategy != "none" or "volume-mounts" in chosen.get("DEVICE_LIST_STRATEGY", ""):
        return replace(plain, security_context={"capabilities": {"add": ["SYS_ADMIN"]}})
    return plain


def move(node: Node, has: Expectation, count: Count, sharing: str) -> Move | None:
    told = counting.given(sharing)
    is_mixed = count.resource.startswith((MIG, "nvidia.com/*"))
    is_single = "-MIG-" in node.labels.get("nvidia.com/gpu.product", "")
    devices = has.devices or (None if is_mixed or is_single else node.number("nvidia.com/gpu.count"))
    if not told or not devices:
        return None
    ours = f"{devices * told.replicas} {SHARED if told.renamed else GPU}"
    if is_mixed or is_single:
        strategy = "mixed" if is_mixed else "single"
        after = ours if told.strategy == "none" else "other MIG resources"
        return None if told.strategy == strategy else Move(after, f"spec.plugin.nvidia.migStrategy to {strategy}")
    replicas, renamed = count.capacity // devices, count.resource == SHARED
    if count.capacity % devices or (replicas, renamed) == (told.replicas, told.renamed):
        return None
    slicing = f"{{replicas: {replicas}{', rename: true' * renamed}}}" if replicas > 1 else "null"
    return Move(ours, f"spec.plugin.nvidia.timeSlicing to {slicing}")
