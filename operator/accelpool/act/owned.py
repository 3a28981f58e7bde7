"""Creating and deleting the operator's own objects, without ever touching someone else's of the same name."""

import logging

from accelpool.api.text import sentences
from accelpool.facts.base import Body, Fact
from accelpool.facts.objects import Owned
from accelpool.kube.errors import KubeError
from accelpool.kube.paths import path
from accelpool.observe.observer import Observer
from accelpool.observe.reflector import Reflector

log = logging.getLogger(__name__)


class NameTakenError(Exception):
    """An object that is not ours has the name that we need."""


def path_of(store: Reflector, fact: Fact) -> str:
    return path(store.api, store.kind.plural, fact.name, namespace=fact.namespace)


async def create(observer: Observer, store: Reflector, namespace: str, body: Body) -> None:
    name, where = body["metadata"]["name"], path(store.api, store.kind.plural, namespace=namespace)
    try:
        store.offer(await observer.client.create(where, body, strict=True))
    except KubeError as error:
        if error.status != 409:
            raise
        await store.look(f"metadata.name={name}")
        if getattr(store.kind.table(observer.cluster).get(f"{namespace}/{name}"), "pool", ""):
            raise
        taken = f"{store.kind.name} {namespace}/{name} exists, and accelpool did not make it"
        raise NameTakenError(sentences(taken, "Delete it, or give the pool another name")) from None
    log.info("created %s %s/%s", store.kind.name, namespace, name)


async def store_config_map(observer: Observer, namespace: str, read: Owned | None, body: Body) -> None:
    """Creates it, or replaces its data if it is still the version that was `read`."""
    store, name = observer.config_maps, body["metadata"]["name"]
    if read is None:
        await create(observer, store, namespace, body)
        return
    try:
        patch = {"metadata": {"resourceVersion": read.version}, "data": body["data"]}
        store.offer(await observer.client.patch(store.path(name), patch))
    except KubeError as error:
        if error.status == 409:
            await store.look(f"metadata.name={name}")
        raise


async def delete(observer: Observer, store: Reflector, fact: Fact, why: str) -> None:
    await observer.client.delete(path_of(store, fact), fact.uid, fact.version)
    store.drop(fact.key)
    log.info("deleted %s %s: %s", store.kind.name, fact.key, why)
