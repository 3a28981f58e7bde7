"""The one gate for everything that takes something from a node: a pod, our plugin's label, or the machine itself.

Whoever asks, the order is the same: the rules in safety/rules.py; dry runs of all that must work afterwards; a fresh
read, on which the removal must still be due and allowed; the caller's intent, on record; a second fresh read; and only
then the removal. No other module may make these calls, and a test holds that.
"""

from dataclasses import replace
from typing import Protocol, assert_never

from accelpool.act import dry_runs
from accelpool.act.providers.base import Provider, failure
from accelpool.api import names
from accelpool.api.reasons import Guard
from accelpool.api.text import listed, quote
from accelpool.facts.cluster import Cluster
from accelpool.facts.footprint import exceeds
from accelpool.facts.objects import DaemonSet
from accelpool.facts.pod import Pod
from accelpool.health.verdict import Verdict
from accelpool.kube.errors import FencedError, KubeError
from accelpool.kube.paths import path
from accelpool.observe.observer import Observer
from accelpool.repair.context import Obstacle
from accelpool.safety.removal import DeletePluginPod, DisruptMachine, EvictPods, Removal, WithdrawPlugin, covers
from accelpool.safety.rules import must_come_back, needs_current_pods, objection, pod_making_room
from accelpool.safety.workload import uses_accelerator, why_busy

# KubeVirt refuses to evict a virtual machine until it has moved, and only a real eviction starts that move.
_STARTS_A_MIGRATION = "Eviction triggered evacuation of VMI"


class BlockedError(Exception):
    """A dry run was refused, so nothing was taken."""

    def __init__(self, guard: Guard, message: str) -> None:
        super().__init__(message)
        self.obstacle = Obstacle(guard, message)


class Judge(Protocol):
    def verdict(self, name: str) -> Verdict | None: ...

    async def refresh(self, name: str, *, consistent: bool) -> None:
        """Reads the pools, the node and its pods from the API server, and decides everything about it again."""

    async def peek(self, name: str, *, consistent: bool) -> Cluster:
        """A copy of the facts, with the node's pods read afresh. Unlike `refresh`, it changes no verdict."""


class RemovalRequest:
    """The caller's side of `Gate.take`.

    `due` returns the removal that the current plan wants. Set `has_intent` and override `store_intent` to persist it
    first.
    """

    provider: Provider | None = None
    """What will reboot or replace the machine, if that is what this leads to."""
    has_intent = False

    def due(self) -> Removal | None:
        """What the latest decisions ask for."""
        raise NotImplementedError

    async def store_intent(self) -> bool:
        """False if the removal may not go ahead after all."""
        return True

    async def withdraw_intent(self) -> None:
        """Nothing was taken."""


class Gate:
    def __init__(self, observer: Observer, judge: Judge) -> None:
        self._observer, self._client, self._judge = observer, observer.client, judge

    async def take(self, request: RemovalRequest) -> Removal | None:
        """Returns what was taken, if anything.

        Raises BlockedError; ProviderError if the provider's check, or the last call, fails; or KubeError before that.
        """
        if not (planned := request.due()) or not self._allowed(planned):
            return None
        under_way = await self._rehearse(planned, request.provider)
        removal = await self._confirmed(planned, request, last=not request.has_intent)
        if removal and request.has_intent:
            if not await request.store_intent():
                return None
            if not (removal := await self._confirmed(planned, request, last=True)):
                await request.withdraw_intent()
        if not removal or (under_way and isinstance(removal, DisruptMachine)):
            return removal
        return await self._remove(removal, request.provider)

    def _allowed(self, removal: Removal) -> bool:
        verdict = self._judge.verdict(removal.node.name)
        return not objection(removal, verdict, self._observer.cluster, self._client.clock.now())

    def _needs_current_pods(self, removal: Removal) -> bool:
        return needs_current_pods(removal, self._judge.verdict(removal.node.name), self._client.clock.now())

    async def _rehearse(self, removal: Removal, provider: Provider | None) -> bool:
        """Returns whether the provider is at work on the machine already."""
        name = removal.node.name
        for daemonset in must_come_back(removal, self._judge.verdict(name)):
            await self._rehearse_pod(removal, daemonset)
        under_way = await _checked(provider, before_drain=isinstance(removal, EvictPods)) if provider else False
        if isinstance(removal, EvictPods):
            answers = [await dry_runs.eviction_refusal(self._client, pod, dry_run=True) for pod in removal.pods]
            if refusals := [said for said in answers if said and _STARTS_A_MIGRATION not in said]:
                raise BlockedError(Guard.DRAIN_BLOCKED, listed(refusals, 20))
        return under_way

    async def _rehearse_pod(self, removal: Removal, daemonset: DaemonSet) -> None:
        """Admission can refuse the next pod. It can also make it larger than its template, as a LimitRange does."""
        node, subject = removal.node, f"DaemonSet {daemonset.key}"
        needs = await dry_runs.try_next_pod(self._client, daemonset, node.name)
        if isinstance(needs, str):
            raise BlockedError(Guard.PLUGIN_CANNOT_RETURN, f"{subject} could not create its next pod: {quote(needs)}")
        leaving = pod_making_room(removal, daemonset, self._judge.verdict(node.name))
        if not leaving or not exceeds(needs, leaving.footprint):
            return
        if busy := why_busy(node, await self._judge.peek(node.name, consistent=True)):
            why = f"as admitted, the next pod of {subject} needs more room and could preempt a job, and {busy}"
            raise BlockedError(Guard.PLUGIN_CANNOT_RETURN, why)

    async def _confirmed(self, planned: Removal, request: RemovalRequest, *, last: bool) -> Removal | None:
        """Only the `last` read before the removal need be a consistent one, which can cost a scan of every pod."""
        consistent = last and self._needs_current_pods(planned)
        await self._judge.refresh(planned.node.name, consistent=consistent)
        removal = request.due()
        if not removal or not covers(planned, removal) or not self._allowed(removal):
            return None
        return removal if consistent or not last or not self._needs_current_pods(removal) else None

    async def _remove(self, removal: Removal, provider: Provider | None) -> Removal:
        match removal:
            case EvictPods():
                return await self._evict(removal)
            case WithdrawPlugin():
                node, store = removal.node, self._observer.nodes
                patch = {"metadata": {"resourceVersion": node.version, "labels": {names.PLUGIN_LABEL: None}}}
                store.offer(await self._client.patch(store.path(node.name), patch))
            case DeletePluginPod():
                await self._delete(removal.pod)
            case DisruptMachine():
                await self._act(provider)
            case _:
                assert_never(removal)
        return removal

    async def _act(self, provider: Provider | None) -> None:
        if provider is None:
            raise TypeError("a reboot or recycle needs a provider")
        try:
            self._client.fence()  # A provider's call need not go through our client.
            await provider.act()
        except FencedError:
            raise
        except KubeError as error:
            raise failure(error, acting=True) from None

    async def _evict(self, removal: EvictPods) -> EvictPods:
        """Dry runs take one pod at a time, so a budget that several share can still say no. Jobs go last for that."""
        evicted: list[Pod] = []
        for pod in sorted(removal.pods, key=lambda pod: uses_accelerator(pod, self._observer.cluster)):
            if refusal := await dry_runs.eviction_refusal(self._client, pod, dry_run=False):
                if not evicted:
                    raise BlockedError(Guard.DRAIN_BLOCKED, refusal)
                break
            evicted.append(pod)
        return replace(removal, pods=tuple(evicted))

    async def _delete(self, pod: Pod) -> None:
        try:
            body = await self._client.delete(path("v1", "pods", pod.name, namespace=pod.namespace), pod.uid)
        except FencedError:
            raise
        except KubeError as error:
            if error.status == 409:
                return  # Another pod has taken its name already.
            raise failure(error, acting=True) from None
        if store := self._observer.reflector_of(pod):
            if body and body.get("kind") == "Pod" and body["metadata"].get("deletionGracePeriodSeconds"):
                store.offer(body)
            else:
                store.drop(pod.key)


async def _checked(provider: Provider, *, before_drain: bool) -> bool:
    try:
        under_way = await provider.check()
        if before_drain and not under_way:
            await provider.rehearse()
    except KubeError as error:
        if error.retryable:
            raise
        raise failure(error, acting=False) from None
    return under_way
