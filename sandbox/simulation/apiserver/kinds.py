"""The kinds that the simulated API server serves, and the defaults that it gives to each."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import yaml

from sandbox.controlplane.api import Json
from sandbox.simulation.apiserver.patches import copied

_POOL_CRD = Path(__file__).parents[3] / "deploy/chart/files/acceleratorpools.yaml"


@dataclass(frozen=True)
class Kind:
    name: str
    plural: str
    api_version: str
    namespaced: bool = False
    has_status: bool = False
    """Whether its status is written only through the subresource."""
    has_generation: bool = False

    @property
    def custom(self) -> bool:
        group = self.api_version.rpartition("/")[0]
        return "." in group and not group.endswith(".k8s.io")


KINDS = {
    kind.name: kind
    for kind in (
        Kind("Node", "nodes", "v1", has_status=True),
        Kind("Pod", "pods", "v1", namespaced=True, has_status=True),
        Kind("Event", "events", "v1", namespaced=True),
        Kind("ConfigMap", "configmaps", "v1", namespaced=True),
        Kind("ServiceAccount", "serviceaccounts", "v1", namespaced=True),
        Kind("DaemonSet", "daemonsets", "apps/v1", namespaced=True, has_status=True, has_generation=True),
        Kind("ReplicaSet", "replicasets", "apps/v1", namespaced=True, has_status=True, has_generation=True),
        Kind("Job", "jobs", "batch/v1", namespaced=True, has_status=True, has_generation=True),
        Kind("CronJob", "cronjobs", "batch/v1", namespaced=True, has_status=True, has_generation=True),
        Kind("PodDisruptionBudget", "poddisruptionbudgets", "policy/v1", namespaced=True, has_status=True),
        Kind("Lease", "leases", "coordination.k8s.io/v1", namespaced=True),
        Kind("RuntimeClass", "runtimeclasses", "node.k8s.io/v1"),
        Kind("PriorityClass", "priorityclasses", "scheduling.k8s.io/v1"),
        Kind("ResourceClaim", "resourceclaims", "resource.k8s.io/v1", namespaced=True),
        Kind("ResourceSlice", "resourceslices", "resource.k8s.io/v1", has_generation=True),
        Kind("ClusterRoleBinding", "clusterrolebindings", "rbac.authorization.k8s.io/v1"),
        Kind("SubjectAccessReview", "subjectaccessreviews", "authorization.k8s.io/v1"),
        Kind("NodeClaim", "nodeclaims", "karpenter.sh/v1", has_status=True, has_generation=True),
        Kind("Machine", "machines", "cluster.x-k8s.io/v1beta2", namespaced=True, has_status=True),
        Kind("OpenShiftMachine", "machines", "machine.openshift.io/v1beta1", namespaced=True, has_status=True),
        Kind("ClusterPolicy", "clusterpolicies", "nvidia.com/v1", has_generation=True),
        Kind("AcceleratorPool", "acceleratorpools", "accelpool.io/v1alpha1", has_status=True, has_generation=True),
        Kind("AcceleratorRepair", "acceleratorrepairs", "accelpool.io/v1alpha1", has_status=True),
    )
}


def set_defaults(body: Json) -> None:
    match body["kind"]:
        case "Pod":
            _default_pod_spec(body["spec"])
            body["spec"].setdefault("serviceAccountName", "default")
            body.setdefault("status", {"phase": "Pending"})
        case "DaemonSet":
            _default_pod_spec(body["spec"]["template"]["spec"])
            rolling = {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}
            body["spec"].setdefault("updateStrategy", rolling)
        case "Node":
            body["spec"] = {key: value for key, value in body.get("spec", {}).items() if value}
        case "AcceleratorPool":
            _default_by_schema(body, _pool_schema())
    if KINDS[body["kind"]].has_status:
        body.setdefault("status", {})
    for key in ("labels", "annotations", "finalizers", "ownerReferences"):
        if not body["metadata"].get(key):
            body["metadata"].pop(key, None)


def _default_pod_spec(spec: Json) -> None:
    spec.setdefault("restartPolicy", "Always")
    spec.setdefault("dnsPolicy", "ClusterFirst")
    spec.setdefault("schedulerName", "default-scheduler")
    spec.setdefault("securityContext", {})
    spec.setdefault("terminationGracePeriodSeconds", 30)
    for container in spec["containers"]:
        container.setdefault("resources", {})
        container.setdefault("terminationMessagePath", "/dev/termination-log")


def _default_by_schema(value: Json, schema: Json) -> None:
    for name, field in schema.get("properties", {}).items():
        if value.get(name) is None:
            value.pop(name, None)
            if "default" in field:
                value[name] = copied(field["default"])
        if isinstance(value.get(name), dict):
            _default_by_schema(value[name], field)


@cache
def _pool_schema() -> Json:
    crd = yaml.load(_POOL_CRD.read_text(), yaml.CSafeLoader)
    schema: Json = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    return schema
