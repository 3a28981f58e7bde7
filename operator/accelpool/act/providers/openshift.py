"""Recycle by deleting the node's Machine in OpenShift's Machine API."""

from accelpool.act.providers.base import ProviderError
from accelpool.act.providers.machine_api import MachineDeleter
from accelpool.api.pool import Pool
from accelpool.api.reasons import Step
from accelpool.facts.attempt import Failure
from accelpool.facts.base import Body, part
from accelpool.facts.node import OPENSHIFT_MACHINE
from accelpool.kube.client import Client
from accelpool.repair.providers import ProviderTraits

_NAMESPACE = "openshift-machine-api"
_CONTROL_PLANE = ("master", "control-plane")


class OpenShift(MachineDeleter):
    apis = ("machine.openshift.io/v1beta1",)
    traits = ProviderTraits(
        (Step.RECYCLE,),
        lambda node, _choice, _cluster: node.annotations.get(OPENSHIFT_MACHINE, "").startswith(f"{_NAMESPACE}/"),
        repeatable=True,
        in_place=True,
        automatic=False,
    )

    @classmethod
    def machines_namespace(cls, pool: Pool) -> str:
        return _NAMESPACE

    @classmethod
    def how_to_get_rights(cls, pool: Pool) -> str:
        return "set the chart's providers.openShift.enabled=true"

    def machine_name(self) -> str:
        return self.order.node.annotations.get(OPENSHIFT_MACHINE, "").removeprefix(f"{_NAMESPACE}/")

    async def vet(self, machine: Body, client: Client) -> None:
        meta = machine["metadata"]
        name, annotations = f"Machine {meta['name']}", part(meta, "annotations")
        if part(meta, "labels").get("machine.openshift.io/cluster-api-machine-role") in _CONTROL_PLANE:
            raise ProviderError(Failure.UNSUITABLE, f"{name} is part of the control plane")
        if "cluster.x-k8s.io/skip-remediation" in annotations:
            raise ProviderError(Failure.UNSUITABLE, f"{name} is marked cluster.x-k8s.io/skip-remediation")
        in_other_hands = part(machine, "status").get("authoritativeAPI", "MachineAPI") != "MachineAPI"
        if in_other_hands or "cluster.x-k8s.io/paused" in annotations:
            raise ProviderError(Failure.TRANSIENT, f"{name} is paused, or has been handed to Cluster API")
