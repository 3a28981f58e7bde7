"""Writes to a pool's DaemonSet.

Its spec is replaced whole, by compare-and-swap. An apply would leave in place whatever someone had added, and could
not keep two leaders from both moving the rollout's record on.
"""

import logging

from accelpool.act import owned
from accelpool.api import names
from accelpool.api.pool import Pool
from accelpool.api.spec import PoolSpec
from accelpool.facts.base import Body
from accelpool.facts.objects import DaemonSet, parse_daemonset
from accelpool.kube.client import JSON_PATCH
from accelpool.observe.observer import Observer
from accelpool.placement.installed import RolloutRecord
from accelpool.rollout import manifests
from accelpool.rollout.install import Install

log = logging.getLogger(__name__)


class MutatedError(Exception):
    """Admission would change our write into one that makes Kubernetes delete plugin pods by itself."""


def _annotation(key: str, value: str) -> Body:
    return {"op": "add", "path": f"/metadata/annotations/{key.replace('/', '~1')}", "value": value}


def _not_on_delete(daemonset: DaemonSet) -> MutatedError:
    return MutatedError(
        f"Admission changes the updateStrategy of DaemonSet {daemonset.key} from OnDelete, so Kubernetes would "
        "replace its pods with no check of the count. Nothing is rolled out until that webhook or policy exempts it."
    )


class DaemonSets:
    def __init__(self, observer: Observer, namespace: str) -> None:
        self._observer, self._namespace, self._store = observer, namespace, observer.daemonsets

    async def create(self, pool: str, install: Install, record: RolloutRecord) -> None:
        annotations = {names.ROLLOUT_ANNOTATION: record.dump(), names.APPLIED_ANNOTATION: install.stamp(1)}
        labels = names.own_labels(pool, manifests.PLUGIN)
        metadata = {"name": names.plugin_name(pool), "labels": labels, "annotations": annotations}
        body = {"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": metadata, "spec": install.spec}
        await owned.create(self._observer, self._store, self._namespace, body)

    async def store_record(self, live: DaemonSet, record: RolloutRecord) -> None:
        await self._patch(live, _annotation(names.ROLLOUT_ANNOTATION, record.dump()))

    async def update(self, live: DaemonSet, install: Install, record: RolloutRecord) -> None:
        stored = await self._patch(
            live,
            _annotation(names.ROLLOUT_ANNOTATION, record.dump()),
            {"op": "replace", "path": "/spec", "value": install.spec},
            _annotation(names.APPLIED_ANNOTATION, install.stamp(live.generation + 1)),
        )
        log.info("applied DaemonSet %s, with %s", live.key, record.current.image)
        if stored.generation == live.generation:  # The spec was what it is now already.
            await self._patch(stored, _annotation(names.APPLIED_ANNOTATION, install.stamp(live.generation)))

    async def restore(self, live: DaemonSet, record: RolloutRecord) -> None:
        """Puts back the last good settings of a pool that is gone. Only the DaemonSet still knows its tolerations."""
        spec = manifests.daemonset_spec(
            Pool(live.pool, PoolSpec(vendor=record.vendor)), record.good, self._observer.cluster.installation
        )
        tolerations = "/spec/template/spec/tolerations"
        await self._patch(
            live,
            _annotation(names.ROLLOUT_ANNOTATION, record.dump()),
            {"op": "move", "from": tolerations, "path": "/kept"},
            {"op": "replace", "path": "/spec", "value": spec},
            {"op": "move", "from": "/kept", "path": tolerations},
        )
        log.info("restored DaemonSet %s, whose pool was deleted during a trial", live.key)

    async def _patch(self, live: DaemonSet, *changes: Body) -> DaemonSet:
        """Admission can change any write, even of an annotation. So each is first tried as a dry run."""
        client, where = self._observer.client, owned.path_of(self._store, live)
        patch = [{"op": "replace", "path": "/metadata/resourceVersion", "value": live.version}, *changes]
        result = parse_daemonset(await client.patch(where, patch, JSON_PATCH, dry_run=True, strict=True))
        if result.generation != live.generation or any(change["path"] == "/spec" for change in changes):
            self._require_harmless(live, result)
        body = await client.patch(where, patch, JSON_PATCH)
        self._store.offer(body)
        return parse_daemonset(body)

    def _require_harmless(self, live: DaemonSet, result: DaemonSet) -> None:
        if not result.on_delete:
            raise _not_on_delete(live)
        for node in self._observer.cluster.nodes:
            serves = node.ready and node.labels.get(names.PLUGIN_LABEL) == live.pool
            if serves and live.scheduling.keeps_pod_on(node) and not result.scheduling.keeps_pod_on(node):
                raise MutatedError(
                    f"Admission changes where DaemonSet {live.key} runs, so that node {node.name} would lose its "
                    "plugin. Nothing is rolled out until that webhook or policy exempts it."
                )
