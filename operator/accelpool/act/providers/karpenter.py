"""Recycle by deleting the node's NodeClaim."""

from accelpool.act.providers.base import Provider, ProviderError
from accelpool.api.reasons import Step
from accelpool.facts.attempt import Failure
from accelpool.facts.objects import NodeClaim, parse_claim
from accelpool.repair.providers import ProviderTraits


def _is_same_machine(one: str, other: str) -> bool:
    """Azure's IDs ignore case, and its Karpenter writes the resource group in lower case."""
    return bool(one) and (one.lower() == other.lower() if one.startswith("azure://") else one == other)


class Karpenter(Provider):
    traits = ProviderTraits(
        (Step.RECYCLE,), lambda node, _, cluster: bool(cluster.claims.of(node.name)), repeatable=True
    )
    _claim: NodeClaim

    async def check(self) -> bool:
        node, store = self.order.node, self.observer.claims
        for known in self.observer.cluster.claims.of(node.name):
            body = await self.observer.client.find(store.path(known.name))
            claim = parse_claim(body) if body else None
            if claim and claim.node == node.name and _is_same_machine(claim.provider_id, node.provider_id):
                self._claim = claim
                return claim.deleting
        raise ProviderError(Failure.UNSUITABLE, "no NodeClaim has both this node's name and its providerID")

    async def rehearse(self) -> None:
        await self.observer.client.delete(self.observer.claims.path(self._claim.name), self._claim.uid, dry_run=True)

    async def act(self) -> None:
        await self.observer.client.delete(self.observer.claims.path(self._claim.name), self._claim.uid)
