"""How many of which resource a sound NVIDIA node advertises: plain, shared, renamed, or cut into MIG slices.

Feature discovery's labels lag by a minute, and outlive it when it is removed. So a label can explain a count, but
it never condemns a node whose count a change of sharing would explain as well.
"""

import math
import re
from dataclasses import dataclass, replace

from accelpool.api.reasons import Reason
from accelpool.api.spec import TimeSlicing
from accelpool.facts.node import Node
from accelpool.vendors.catalog import look_up
from accelpool.vendors.counting import Count, Expectation, compare, compare_resource, live_resource

GPU = "nvidia.com/gpu"
SHARED = "nvidia.com/gpu.shared"
MIG = "nvidia.com/mig-"
SEEN = "nvidia.com/gpu.count"
GKE_CLIENTS = "cloud.google.com/gke-max-shared-clients-per-gpu"

_GKE_PARTITION = "cloud.google.com/gke-gpu-partition-size"
_COMPUTE_UNITS = 7


@dataclass(frozen=True)
class Given:
    """What our own running plugin pod was told."""

    strategy: str
    replicas: int
    renamed: bool


def describe(strategy: str, slicing: TimeSlicing | None) -> str:
    """The pod annotation that `given` reads. It is stored, so its form stays."""
    replicas, renamed = (slicing.replicas, slicing.rename) if slicing else (1, False)
    return f"mig={strategy},replicas={replicas},rename={str(renamed).lower()}"


def given(sharing: str) -> Given | None:
    match = re.fullmatch(r"mig=(\w*),replicas=([1-9]\d{0,5}),rename=(true|false)", sharing)
    return Given(match[1], int(match[2]), match[3] == "true") if match else None


def replicas_of(node: Node, told: Given | None) -> int | None:
    return told.replicas if told else node.number(GKE_CLIENTS) or node.number("nvidia.com/gpu.replicas")


def count(node: Node, has: Expectation, told: Given | None) -> Count:
    result, hidden = _advertised(node, has, told), _hidden_gpus(node, has, replicas_of(node, told) or 1)
    return replace(result, hidden=hidden) if hidden else result


def _hidden_gpus(node: Node, has: Expectation, replicas: int) -> int:
    """How many may have MIG on and no slices. The layouts that come with the MIG manager fill every GPU."""
    if not _may_hide_gpus(node) or node.labels.get("nvidia.com/mig.config", "").startswith("all-"):
        return 0
    seen, names = node.number(SEEN) or 0, [name for name in node.capacity if name.startswith((GPU, MIG))]
    return max(seen - _least_gpus(node, names, replicas), 0) if seen == (has.devices or seen) else 0


def _advertised(node: Node, has: Expectation, told: Given | None) -> Count:
    whole = live_resource(node, (SHARED, GPU) if told and told.renamed else (GPU, SHARED))
    replicas = replicas_of(node, told)
    if any(name.startswith(MIG) and amount for name, amount in node.capacity.items()) and (
        mixed := _mixed(node, whole, has, replicas or 1)
    ):
        return replace(mixed, is_uneven=True)
    if _may_be_single(node, has, told):
        return _single(node, whole, has, replicas)
    return _whole_gpus(node, whole, has, replicas)


def _replicas_are_unknown(capacity: int, devices: int, replicas: int | None) -> bool:
    """Whether the GPUs are shared, and the label of replicas is missing or fits no number of GPUs.

    The label goes stale when the sharing is changed and only the plugin is restarted.
    """
    if replicas is None:
        return capacity > devices
    return bool(capacity % devices and (capacity % replicas or capacity > devices * replicas))


def _whole_gpus(node: Node, resource: str, has: Expectation, replicas: int | None) -> Count:
    capacity, seen, devices = node.capacity.get(resource, 0), node.number(SEEN), has.devices or 0
    if seen and seen < devices and capacity % seen == 0 and _replicas_are_unknown(capacity, devices, replicas):
        replicas = capacity // seen
    result = compare_resource(node, resource, has, replicas)
    if result.finding is Reason.DEVICES_UNHEALTHY and replicas and replicas == node.number(GKE_CLIENTS):
        # GKE's plugin withdraws every replica of a bad GPU, where NVIDIA's withdraws one.
        lost = math.ceil((max(result.expected or 0, capacity) - result.allocatable) / replicas)
        return replace(result, lost=lost, each_withdrawn=replicas)
    if result.finding is Reason.DEVICES_MISSING:
        if replicas and capacity % devices == 0 and (capacity % replicas or seen == devices):
            return result.unexplained(f"that fits all {devices} GPUs, but not at {replicas} replicas each")
        if why := why_gpus_may_be_hidden(node, has):
            return result.unexplained(why)
        if replicas and replicas > 1:
            return result.noting(f"at {replicas} replicas each")
    return result


def why_gpus_may_be_hidden(node: Node, has: Expectation) -> str:
    are_all_there = node.number(SEEN) == (has.devices or 0) and _may_hide_gpus(node)
    return f"the driver sees all {has.devices} GPUs; the rest may have MIG on and no slices" if are_all_there else ""


def _may_hide_gpus(node: Node) -> bool:
    """Under the mixed strategy, a GPU that has MIG on is advertised only through its slices."""
    get = node.labels.get
    return (
        get("nvidia.com/mig.strategy") == "mixed"
        and get("nvidia.com/mig.capable") != "false"
        and get("nvidia.com/mig.config") != "all-disabled"
    )


def shows_mig(node: Node) -> bool:
    has_slices = any(name.startswith(MIG) and amount for name, amount in node.capacity.items())
    return has_slices or "-MIG-" in node.labels.get("nvidia.com/gpu.product", "") or _may_hide_gpus(node)


def _may_be_single(node: Node, has: Expectation, told: Given | None) -> bool:
    """Whether nvidia.com/gpu may count slices. The GPU Operator sets the single strategy even with MIG off."""
    product = node.labels.get("nvidia.com/gpu.product")
    if told and told.strategy != "single":
        return False
    if "-MIG-" in (product or "") or node.labels.get(_GKE_PARTITION):
        return True
    if not told and node.labels.get("nvidia.com/mig.strategy") != "single":
        return False
    return product is None or (node.number(SEEN) or 0) > (has.devices or 0) or _uniform_profile(node) is not None


def _uniform_profile(node: Node) -> re.Match[str] | None:
    """The profile that fills every GPU, where the layout is known to be of that kind."""
    applied = node.labels.get("nvidia.com/mig.config.state", "success") == "success"
    layout = node.labels.get("nvidia.com/mig.config", "") if applied else ""
    profile = layout.removeprefix("all-") if layout.startswith("all-") else node.labels.get(_GKE_PARTITION, "")
    return re.fullmatch(r"([1-7])g\.([1-9]\d{0,3})gb", profile)


def _slices_per_gpu(node: Node) -> int | None:
    if not (profile := _uniform_profile(node)):
        return None
    by_compute, known = _COMPUTE_UNITS // int(profile[1]), look_up(node.instance_type)
    if known and known.memory_mib:
        return min(by_compute, round(known.memory_mib / 1024 / int(profile[2]))) or None
    return by_compute if by_compute == 1 else None


def _product_agrees(node: Node) -> bool:
    """mig.config changes before mig.config.state does, so for a moment it names a layout that is not there yet."""
    _, sliced, actual = node.labels.get("nvidia.com/gpu.product", "").partition("-MIG-")
    profile = _uniform_profile(node)
    return not sliced or bool(profile and actual.startswith(profile[0]))


def _single(node: Node, resource: str, has: Expectation, replicas: int | None) -> Count:
    """Slices need not be spread evenly, so an odd total proves nothing unless the layout is known to be uniform."""
    capacity, devices, slices = node.capacity.get(resource, 0), has.devices or 0, _slices_per_gpu(node)
    sliced = "-MIG-" in node.labels.get("nvidia.com/gpu.product", "") or _GKE_PARTITION in node.labels
    seen, whole = node.number(SEEN), compare_resource(node, resource, has, None)
    if sliced and seen and capacity % seen == 0 and capacity < seen * (replicas or 1) and not whole.short:
        return whole.unexplained(f"that fits all {seen} slices, but not at {replicas} replicas each")
    if slices and _product_agrees(node) and (sliced or capacity != devices * (replicas or 1)):
        each = slices * (replicas or 1)
        all_seen = capacity % (devices * slices or 1) == 0 and seen == devices * slices
        if capacity % each == 0 and capacity < devices * each and not all_seen:
            return compare_resource(node, resource, has, each).noting(f"at {each} for each GPU")
    if replicas and capacity < devices * replicas:
        return _whole_gpus(node, resource, has, replicas)
    if whole.finding is Reason.COUNT_UNEXPLAINED:
        return whole.unexplained("the MIG slices do not divide evenly between the GPUs, which can be deliberate")
    return whole


def _slice_replicas(node: Node, resource: str) -> int:
    return node.number(f"{resource.removesuffix('.shared')}.replicas") or 1


def _least_gpus(node: Node, resources: list[str], replicas: int) -> int:
    """The fewest GPUs that could give these resources."""
    units = 0
    for name in resources:
        size = re.match(rf"{re.escape(MIG)}(?:(\d)c\.)?(\d)g", name)
        shared_by = _slice_replicas(node, name) if size else replicas
        units += node.capacity[name] // shared_by * (int(size[1] or size[2]) if size else _COMPUTE_UNITS)
    return math.ceil(units / _COMPUTE_UNITS)


def _mixed(node: Node, whole: str, has: Expectation, replicas: int) -> Count | None:
    """None where the MIG resources are only what an earlier layout left behind."""
    names = sorted(name for name, amount in node.capacity.items() if amount and (name == whole or name.startswith(MIG)))
    live = [name for name in names if node.allocatable.get(name)]
    # The kubelet keeps a withdrawn resource in capacity for five minutes. If the GPUs could not hold it beside the
    # live ones, that is what it is.
    if live and has.devices and _least_gpus(node, names, replicas) > has.devices:
        names = live
    if names == [whole]:
        return None
    capacity = sum(node.capacity[name] for name in names)
    allocatable = sum(node.allocatable.get(name, 0) for name in names)
    resource = names[0] if len(names) == 1 else "nvidia.com/*"
    result = replace(compare(resource, capacity, allocatable, has, None), expected=capacity)
    if result.short and allocatable < capacity:
        return replace(result, may_be_leftover=allocatable == sum(node.capacity[name] for name in live) > 0)
    if not has.devices:
        return replace(result, expected=None)

    seen, slices, profile = node.number(SEEN), _slices_per_gpu(node), _uniform_profile(node)
    if not seen and slices and profile and names == [MIG + profile[0]] and capacity % slices == 0:
        seen = capacity // slices
    if not seen or seen >= has.devices or _least_gpus(node, names, replicas) > seen:
        return Count(resource, capacity, capacity, allocatable, Reason.ALL_ADVERTISED)
    finding = Reason.DEVICES_MISSING if has.trusted else Reason.EXPECTED_COUNT_UNKNOWN
    expected, lost = math.ceil(capacity * has.devices / seen), has.devices - seen if has.trusted else 0
    return Count(resource, expected, capacity, allocatable, finding, lost, f"the slices come from {seen} GPUs")
