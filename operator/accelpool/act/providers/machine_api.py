"""What Cluster API and OpenShift share: a node is recycled by deleting the Machine that a MachineSet made for it."""

from abc import abstractmethod
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import ClassVar

from accelpool.act.providers.base import Provider, ProviderError, failure
from accelpool.api.pool import Pool
from accelpool.facts.attempt import Failure
from accelpool.facts.base import Body, part
from accelpool.kube.client import Client
from accelpool.kube.errors import FencedError, KubeError
from accelpool.kube.paths import path
from accelpool.observe.observer import Observer


class MachineDeleter(Provider):
    apis: ClassVar[tuple[str, ...]]
    """Best first."""
    _path: str
    _uid: str

    @classmethod
    @abstractmethod
    def machines_namespace(cls, pool: Pool) -> str:
        """Never the node's word, since a kubelet can write its own annotations."""

    @classmethod
    @abstractmethod
    def how_to_get_rights(cls, pool: Pool) -> str: ...

    @abstractmethod
    def machine_name(self) -> str:
        """The one that the node says is its own."""

    @abstractmethod
    async def vet(self, machine: Body, client: Client) -> None:
        """Raises ProviderError for a Machine that is this node's, and must not be deleted."""

    @classmethod
    @asynccontextmanager
    async def client_for(cls, pool: Pool, observer: Observer, namespace: str) -> AsyncIterator[Client]:
        """For the cluster that holds the Machines."""
        yield observer.client

    @classmethod
    async def preflight(cls, pool: Pool, observer: Observer, namespace: str) -> list[str]:
        """RBAC is checked before existence, so any name shows whether Machines may be read."""
        if pool.spec.remediation.recycle.provider != cls.__name__:
            return []
        try:
            async with cls.client_for(pool, observer, namespace) as client:
                await client.find(path(cls.apis[-1], "machines", "any-machine", namespace=cls.machines_namespace(pool)))
        except KubeError as error:
            return [f"{cls.__name__}: {cls._explained(error, pool)}"]
        return []

    @classmethod
    def _explained(cls, error: KubeError, pool: Pool) -> KubeError:
        lacks_right = error.status == 403 and " cannot " in str(error)
        return KubeError(f"{cls.how_to_get_rights(pool)}, as {error}", 403) if lacks_right else error

    @asynccontextmanager
    async def _client(self, *, acting: bool = False) -> AsyncIterator[Client]:
        try:
            async with self.client_for(self.order.pool, self.observer, self.namespace) as client:
                yield client
        except FencedError:
            raise
        except KubeError as error:
            raise failure(self._explained(error, self.order.pool), acting=acting) from None

    async def _find(self, client: Client) -> Body | None:
        name, namespace = self.machine_name(), self.machines_namespace(self.order.pool)
        for api in self.apis if name.strip(".") else ():
            self._path = path(api, "machines", name, namespace=namespace)
            if machine := await client.find(self._path):
                return machine
        return None

    def _is_this_nodes(self, machine: Body) -> bool:
        node, reference = self.order.node, part(machine, "status", "nodeRef")
        is_named = reference.get("name") == node.name and reference.get("uid", node.uid) == node.uid
        return is_named and bool(node.provider_id) and machine["spec"].get("providerID") == node.provider_id

    async def check(self) -> bool:
        async with self._client() as client:
            if not (machine := await self._find(client)):
                where = self.machines_namespace(self.order.pool)
                raise ProviderError(
                    Failure.UNSUITABLE, f"there is no Machine {self.machine_name()} in namespace {where}"
                )
            meta = machine["metadata"]
            if not self._is_this_nodes(machine):
                raise ProviderError(Failure.UNSUITABLE, f"Machine {meta['name']} has another nodeRef or providerID")
            if meta.get("deletionTimestamp"):
                return True
            await self.vet(machine, client)
        if not any(
            owner["kind"] == "MachineSet" and owner.get("controller") for owner in part(meta, "ownerReferences")
        ):
            raise ProviderError(
                Failure.UNSUITABLE, f"no MachineSet owns Machine {meta['name']}, so none would replace it"
            )
        self._uid = meta["uid"]
        return False

    async def may_still_act(self) -> bool:
        async with self._client() as client:
            machine = await self._find(client)
        return machine is not None and self._is_this_nodes(machine) and "deletionTimestamp" in machine["metadata"]

    async def rehearse(self) -> None:
        async with self._client() as client:
            await client.delete(self._path, self._uid, dry_run=True)

    async def act(self) -> None:
        async with self._client(acting=True) as client:
            await client.delete(self._path, self._uid)
