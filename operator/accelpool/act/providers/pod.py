"""Reboot by a pod on the node, which asks systemd to.

It is a Job's pod, so that Kubernetes itself removes it if it has not run by the step's deadline.
"""

from accelpool.act.providers.base import ProviderError
from accelpool.act.providers.job import Job
from accelpool.api.pool import Pool
from accelpool.api.reasons import Step
from accelpool.facts.attempt import Failure
from accelpool.facts.base import Body
from accelpool.facts.node import Node
from accelpool.kube.errors import KubeError
from accelpool.kube.paths import path
from accelpool.observe.observer import Observer
from accelpool.repair.providers import ProviderTraits

_TURNED_OFF = "set the chart's providers.pod.enabled=true"


def _has_systemd(node: Node) -> bool:
    return not node.windows and not node.os_image.startswith("Talos")


def _is_allowed(observer: Observer) -> bool:
    return observer.cluster.installation.allows_reboot_pods and bool(observer.cluster.installation.image)


def _template(node: str, boot_id: str, observer: Observer) -> Body:
    """Root may signal PID 1 with no capability. AppArmor's default profile would not let it."""
    container = {
        "name": "reboot",
        "image": observer.cluster.installation.image,
        "command": ["python3", "-m", "accelpool.reboot", boot_id.replace("$", "$$")],
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": {
            "runAsUser": 0,
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
            "appArmorProfile": {"type": "Unconfined"},  # Kubernetes 1.29 drops this, and goes by the annotation.
        },
    }
    spec = {
        "nodeName": node,
        "hostPID": True,
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 1,
        "automountServiceAccountToken": False,
        "tolerations": [{"operator": "Exists"}],
        "imagePullSecrets": [{"name": name} for name in observer.cluster.installation.pull_secrets],
        "containers": [container],
    }
    return {
        "metadata": {"annotations": {"container.apparmor.security.beta.kubernetes.io/reboot": "unconfined"}},
        "spec": spec,
    }


async def _try_pod(template: Body, observer: Observer, namespace: str) -> None:
    """Pod Security lets any Job be created, and refuses only its pods."""
    pod = template | {"apiVersion": "v1", "kind": "Pod"}
    pod["metadata"] = template["metadata"] | {"name": "accelpool-reboot"}
    await observer.client.create(path("v1", "pods", namespace=namespace), pod, dry_run=True)


class Pod(Job):
    traits = ProviderTraits(
        (Step.REBOOT,),
        lambda node, _choice, _cluster: _has_systemd(node),
        repeatable=True,
        queues_a_job=True,
        automatic=False,
    )

    @classmethod
    async def preflight(cls, pool: Pool, observer: Observer, namespace: str) -> list[str]:
        if pool.spec.remediation.reboot.provider != cls.__name__:
            return []
        if not _is_allowed(observer):
            return [f"Pod: {_TURNED_OFF}"]
        try:
            await _try_pod(_template("none", "none", observer), observer, namespace)
        except KubeError as error:
            if error.retryable:
                raise
            return [f"Pod: its pod would be refused: {error}"]
        return []

    async def template(self) -> Body:
        node = self.order.node
        if not _is_allowed(self.observer):
            raise ProviderError(Failure.TRANSIENT, _TURNED_OFF)
        if not node.ready or not node.boot_id:
            raise ProviderError(Failure.TRANSIENT, "its kubelet is not Ready, so it would not start the pod")
        template = _template(node.name, node.boot_id, self.observer)
        await _try_pod(template, self.observer, self.namespace)
        return {"spec": {"backoffLimit": 0, "template": template}}
