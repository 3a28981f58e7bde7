"""Reboot or recycle by running a CronJob's template once. The Job's name makes a second try do nothing."""

import copy
import math

from accelpool.act.providers.base import Provider, ProviderError
from accelpool.api import names
from accelpool.api.pool import Pool
from accelpool.api.reasons import Step
from accelpool.facts.attempt import Failure, job_name
from accelpool.facts.base import Body, part
from accelpool.facts.record import MEMORY
from accelpool.kube.client import Client
from accelpool.kube.errors import KubeError
from accelpool.kube.paths import path
from accelpool.observe.observer import Observer
from accelpool.repair.providers import ProviderTraits

# A Job that is restored from a backup has no status, and so runs again.
_NO_BACKUP = {"velero.io/exclude-from-backup": "true"}


def _has_begun(pod: Body) -> bool:
    """Whether any of its containers runs, or has run."""
    states = (*part(pod, "status", "initContainerStatuses"), *part(pod, "status", "containerStatuses"))
    return any("waiting" not in part(state, "state") or state.get("restartCount") for state in states)


async def find_queued(client: Client, namespace: str, name: str) -> Body | None:
    """The Job, if it is there and has not begun."""
    job = await client.find(path("batch/v1", "jobs", name, namespace=namespace))
    if not job or any(part(job, "status").get(count) for count in ("ready", "succeeded", "failed")):
        return None
    of_job = {"labelSelector": f"batch.kubernetes.io/controller-uid={job['metadata']['uid']}"}
    pods = await client.get(path("v1", "pods", namespace=namespace), of_job)
    return None if any(map(_has_begun, pods["items"] or ())) else job


async def call_off(client: Client, job: Body) -> None:
    meta = job["metadata"]
    where = path("batch/v1", "jobs", meta["name"], namespace=meta["namespace"])
    await client.delete(where, meta["uid"], propagationPolicy="Background")


class Job(Provider):
    traits = ProviderTraits(
        (Step.REBOOT, Step.RECYCLE),
        lambda _, choice, _cluster: choice.cron_job is not None,
        repeatable=True,
        in_place=True,
        queues_a_job=True,
        suggestion=lambda _node, _step: "Job, with a cronJob of your own",
    )
    _template: Body
    _queued: Body | None = None

    @property
    def _name(self) -> str:
        return job_name(self.order.step, self.order.node.uid, self.order.attempt)

    def _path(self, plural: str, *name: str) -> str:
        return path("batch/v1", plural, *name, namespace=self.namespace)

    @classmethod
    async def preflight(cls, pool: Pool, observer: Observer, namespace: str) -> list[str]:
        named = {step: pool.spec.remediation.choice(step).cron_job for step in (Step.REBOOT, Step.RECYCLE)}
        return [
            f"spec.remediation.{step.lower()}.cronJob: there is no CronJob {name} in namespace {namespace}"
            for step, name in named.items()
            if name and not await observer.client.find(path("batch/v1", "cronjobs", name, namespace=namespace))
        ]

    async def template(self) -> Body:
        wanted = self.order.pool.spec.remediation.choice(self.order.step).cron_job or ""
        if not (cron_job := await self.observer.client.find(self._path("cronjobs", wanted))):
            raise ProviderError(Failure.TRANSIENT, f"there is no CronJob {wanted} in namespace {self.namespace}")
        template: Body = cron_job["spec"]["jobTemplate"]
        return template

    async def check(self) -> bool:
        if await self.observer.client.find(self._path("jobs", self._name)):
            return True
        self._template = await self.template()
        return False

    async def may_still_act(self) -> bool:
        job = await self.observer.client.find(self._path("jobs", self._name))
        states = {each["type"] for each in part(job or {}, "status", "conditions") if each["status"] == "True"}
        return job is not None and not states & {"Complete", "Failed"}

    async def can_cancel(self) -> bool:
        self._queued = await find_queued(self.observer.client, self.namespace, self._name)
        return self._queued is not None

    async def cancel(self) -> None:
        if self._queued:
            await call_off(self.observer.client, self._queued)

    async def rehearse(self) -> None:
        await self.observer.client.create(self._path("jobs"), self._manifest(), dry_run=True)

    async def act(self) -> None:
        try:
            await self.observer.client.create(self._path("jobs"), self._manifest())
        except KubeError as error:
            if error.status != 409:
                raise

    def _manifest(self) -> Body:
        node, pool, step = self.order.node, self.order.pool, self.order.step
        spec, meta = copy.deepcopy(self._template["spec"]), part(self._template, "metadata")
        given = {
            "NODE_NAME": node.name,
            "PROVIDER_ID": node.provider_id,
            "REPAIR_REASON": self.order.reason,
            "REPAIR_MESSAGE": self.order.message,
        }
        pod = spec["template"]["spec"]
        for container in (*part(pod, "initContainers"), *pod["containers"]):
            # First, so that the template's own variables can refer to them. The kubelet reads $$ as a plain $.
            container["env"] = [{"name": name, "value": value.replace("$", "$$")} for name, value in given.items()] + [
                variable for variable in part(container, "env") if variable["name"] not in given
            ]
        # A Job that only got to run later would hit a node that has since been given back to its users.
        deadline = math.ceil(pool.spec.remediation.deadline(step))
        spec["activeDeadlineSeconds"] = min(spec.get("activeDeadlineSeconds") or deadline, deadline)
        spec["ttlSecondsAfterFinished"] = max(spec.get("ttlSecondsAfterFinished", MEMORY), deadline)
        pod_meta = spec["template"]["metadata"] = dict(part(spec["template"], "metadata"))
        pod_meta["labels"] = part(pod_meta, "labels") | _NO_BACKUP
        metadata = {
            "name": self._name,
            "labels": part(meta, "labels") | names.own_labels(pool.name, step.lower()) | _NO_BACKUP,
            "annotations": part(meta, "annotations") | {names.NODE_ANNOTATION: node.name},
        }
        return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}
