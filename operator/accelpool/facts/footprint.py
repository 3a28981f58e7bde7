"""What a pod needs on its node. The scheduler preempts other pods to find any of it for one of higher priority."""

from collections import Counter
from collections.abc import Mapping
from functools import lru_cache

from accelpool.api import names
from accelpool.api.values import parse_quantity
from accelpool.facts.base import EMPTY, Body, part

Footprint = tuple[tuple[str, int], ...]
"""Each thing that is needed, and how much of it. Resources are in thousandths."""


def _requests(owner: Body) -> Counter[str]:
    amounts = part(owner, "resources", "limits") | part(owner, "resources", "requests")
    return Counter({resource: parse_quantity(amount or 0, 1000) for resource, amount in amounts.items()})


def _resources(spec: Body) -> Counter[str]:
    """Sidecars run beside all that starts after them. Other init containers run one at a time, and then end."""
    running: Counter[str] = Counter()
    most = _requests(spec)
    for container in part(spec, "initContainers"):
        most |= running + _requests(container)
        if container.get("restartPolicy") == "Always":
            running += _requests(container)
    return most | sum(map(_requests, part(spec, "containers")), running)


@lru_cache(maxsize=256)
def _shared(needs: Footprint) -> Footprint:
    """One copy serves all the pods of a DaemonSet."""
    return needs


def footprint(spec: Body, labels: Mapping[str, str] = EMPTY) -> Footprint:
    containers, needs = (*part(spec, "initContainers"), *part(spec, "containers")), _resources(spec)
    needs += _requests({"resources": {"requests": part(spec, "overhead")}})
    for port in (port for container in containers for port in part(container, "ports")):
        if number := port.get("hostPort") or (spec.get("hostNetwork") and port.get("containerPort")):
            needs[f"port {number}/{port.get('protocol') or 'TCP'}"] = 1
    # A template does not show what admission adds: a LimitRange's default requests, and a RuntimeClass's overhead.
    needs["containers"] = len(containers)
    if runtime_class := spec.get("runtimeClassName"):
        needs[f"RuntimeClass {runtime_class}"] = 1
    # A label can fall under a job's anti-affinity.
    needs.update(f"label {key}={value}" for key, value in labels.items() if key != names.POOL_LABEL)
    return _shared(tuple(sorted(needs.items())))


def exceeds(wanted: Footprint, held: Footprint) -> bool:
    amounts = dict(held)
    return any(amount > amounts.get(what, 0) for what, amount in wanted)
