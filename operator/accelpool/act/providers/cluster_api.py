"""Recycle by deleting the node's Cluster API Machine, in this cluster or in a management cluster.

A deletion goes past what a MachineHealthCheck would respect, so the same marks are respected here.
"""

import base64
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from accelpool.act.providers.base import ProviderError
from accelpool.act.providers.machine_api import MachineDeleter
from accelpool.api.pool import Pool
from accelpool.api.reasons import Step
from accelpool.api.spec import ClusterApi
from accelpool.facts.attempt import Failure
from accelpool.facts.base import Body, part
from accelpool.facts.node import CLUSTER_API_MACHINE
from accelpool.kube.client import Client
from accelpool.kube.errors import AccessError, KubeError
from accelpool.kube.https import Https
from accelpool.kube.kubeconfig import context_in
from accelpool.kube.paths import path
from accelpool.observe.observer import Observer
from accelpool.repair.providers import ProviderTraits

_GROUP = "cluster.x-k8s.io"


def _settings(pool: Pool) -> ClusterApi:
    if not (settings := pool.spec.remediation.recycle.cluster_api):
        raise ProviderError(Failure.TRANSIENT, "the pool no longer has spec.remediation.recycle.clusterAPI")
    return settings


async def _connection(name: str, client: Client, namespace: str) -> Https:
    try:
        data = part(await client.get(path("v1", "secrets", name, namespace=namespace)), "data")
        text = base64.b64decode(data.get("value") or data.get("kubeconfig") or "")
        return Https(None, None, for_operator=True, chosen=context_in(text, f"in Secret {name}"))
    except AccessError as error:
        raise ProviderError(Failure.TRANSIENT, str(error)) from None
    except KubeError as error:
        fix = f"add {name} to the chart's providers.clusterAPI.kubeconfigSecrets, as " if error.status == 403 else ""
        raise ProviderError(Failure.TRANSIENT, f"{fix}{error}") from None


class ClusterAPI(MachineDeleter):
    apis = (f"{_GROUP}/v1beta2", f"{_GROUP}/v1beta1")
    traits = ProviderTraits(
        (Step.RECYCLE,),
        lambda node, _choice, _cluster: CLUSTER_API_MACHINE in node.annotations,
        repeatable=True,
        in_place=True,
        automatic=False,
    )

    @classmethod
    def machines_namespace(cls, pool: Pool) -> str:
        return _settings(pool).namespace

    @classmethod
    def how_to_get_rights(cls, pool: Pool) -> str:
        if _settings(pool).kubeconfig_secret:
            return "let the kubeconfig's user get Clusters, and get and delete Machines"
        return f"add {_settings(pool).namespace} to the chart's providers.clusterAPI.namespaces"

    @classmethod
    @asynccontextmanager
    async def client_for(cls, pool: Pool, observer: Observer, namespace: str) -> AsyncIterator[Client]:
        if not (secret := _settings(pool).kubeconfig_secret):
            yield observer.client
            return
        async with Client(await _connection(secret, observer.client, namespace), observer.clock) as client:
            client.fence = observer.client.fence
            yield client

    def machine_name(self) -> str:
        return self.order.node.annotations.get(CLUSTER_API_MACHINE, "")

    async def vet(self, machine: Body, client: Client) -> None:
        settings, meta = _settings(self.order.pool), machine["metadata"]
        name, annotations = f"Machine {meta['name']}", part(meta, "annotations")
        if machine["spec"]["clusterName"] != settings.cluster_name:
            raise ProviderError(Failure.UNSUITABLE, f"{name} is not of cluster {settings.cluster_name}")
        if f"{_GROUP}/control-plane" in part(meta, "labels"):
            raise ProviderError(Failure.UNSUITABLE, f"{name} is part of the control plane")
        if f"{_GROUP}/skip-remediation" in annotations:
            raise ProviderError(Failure.UNSUITABLE, f"{name} is marked {_GROUP}/skip-remediation")
        where = path(machine["apiVersion"], "clusters", settings.cluster_name, namespace=settings.namespace)
        cluster = await client.find(where) or {}
        marks = (*annotations, *part(cluster, "metadata", "annotations"))
        if f"{_GROUP}/paused" in marks or part(cluster, "spec").get("paused"):
            raise ProviderError(Failure.TRANSIENT, f"{name} or its Cluster is paused")
        if part(machine, "spec", "bootstrap", "configRef").get("kind") == "KubeadmConfig":
            await self._vet_version(name, str(machine["spec"].get("version") or self.order.node.kubelet))

    async def _vet_version(self, name: str, version: str) -> None:
        """A MachineSet creates no kubeadm worker whose minor version differs from the control plane's."""
        control_plane = (await self.observer.client.get("/version"))["gitVersion"]
        if version.split(".")[:2] != control_plane.split(".")[:2]:
            why = f"{name} has {version} and the control plane {control_plane}, so its MachineSet would not replace it"
            raise ProviderError(Failure.TRANSIENT, why)
