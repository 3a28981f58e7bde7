"""Asking the API server what it would say, without changing anything. Admission runs in full on a dry run."""

from accelpool.api.text import clip
from accelpool.facts.base import Body, part
from accelpool.facts.footprint import Footprint, footprint
from accelpool.facts.objects import DaemonSet
from accelpool.facts.pod import Pod
from accelpool.kube.client import Client
from accelpool.kube.errors import KubeError
from accelpool.kube.paths import path


def _next_pod(daemonset: Body, node: str) -> Body:
    """As the DaemonSet controller makes it, since policies look at a pod's owner as well as at its spec."""
    meta, template = daemonset["metadata"], daemonset["spec"]["template"]
    owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": meta["name"], "uid": meta["uid"], "controller": True}
    on_node = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [on_node]}}
    given = {key: part(template, "metadata", key) for key in ("labels", "annotations")}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": given | {"generateName": f"{meta['name']}-", "ownerReferences": [owner]},
        "spec": template["spec"] | {"affinity": part(template, "spec", "affinity") | {"nodeAffinity": required}},
    }


async def try_next_pod(client: Client, daemonset: DaemonSet, node: str) -> Footprint | str:
    """What the DaemonSet's next pod on this node would need, once admitted; or why it could not be created."""
    namespace = daemonset.namespace
    body = await client.find(path("apps/v1", "daemonsets", daemonset.name, namespace=namespace))
    if not body or body["metadata"]["uid"] != daemonset.uid or body["metadata"].get("deletionTimestamp"):
        return "the DaemonSet has been deleted"
    pod = _next_pod(body, node)
    try:
        admitted = await client.create(path("v1", "pods", namespace=namespace), pod, dry_run=True)
    except KubeError as error:
        if error.retryable:
            raise
        # The refusal begins with the pod's random name, which would make each one look new.
        return str(error).partition(" is forbidden: ")[2] or str(error)
    return footprint(admitted["spec"])


async def eviction_refusal(client: Client, pod: Pod, *, dry_run: bool) -> str:
    """Why the API server said no, if it did. Without `dry_run`, only the gate may call this."""
    body = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod.name, "namespace": pod.namespace},
        "deleteOptions": {"preconditions": {"uid": pod.uid}} | ({"dryRun": ["All"]} if dry_run else {}),
    }
    try:
        await client.create(path("v1", "pods", pod.name, "eviction", namespace=pod.namespace), body, dry_run=dry_run)
    except KubeError as error:
        if error.status == 0:
            raise
        # With 404 or 409 the pod is gone, or another has taken its name.
        return "" if error.status in (404, 409) else f"{pod.key} cannot be evicted: {clip(str(error), 300)}"
    return ""
