"""Reboot or recycle by setting a label that the platform obeys, as GKE and SageMaker HyperPod do."""

import re

from accelpool.act.providers.base import Provider, ProviderError
from accelpool.api.reasons import Step
from accelpool.api.spec import NodeLabel as Label
from accelpool.api.spec import ProviderChoice
from accelpool.facts.attempt import Failure
from accelpool.facts.node import Node
from accelpool.repair.providers import ProviderTraits

_HYPERPOD = "sagemaker.amazonaws.com/node-health-status"
_GKE_LABEL = "cloud.google.com/perform-reboot"
# On earlier versions, the label and the taint can stay for good.
_GKE_REBOOTS_SINCE = (1, 37, 0, 3503000)
_GKE_TAINT = "cloud.google.com/impending-node-termination"


def _is_too_old_for_gke_reboots(node: Node) -> bool:
    version = re.fullmatch(r"v(\d+)\.(\d+)\.(\d+)-gke\.(\d+)", node.kubelet)
    return version is not None and tuple(map(int, version.groups())) < _GKE_REBOOTS_SINCE


def _known_label(node: Node, step: Step) -> str:
    if _HYPERPOD in node.labels:
        return f"{_HYPERPOD}=UnschedulablePending{'Replacement' if step.replaces_machine else 'Reboot'}"
    on_gke = "cloud.google.com/gke-nodepool" in node.labels and not _is_too_old_for_gke_reboots(node)
    return f"{_GKE_LABEL}=true" if on_gke and not step.replaces_machine else ""


def _suggestion(node: Node, step: Step) -> str:
    return f"NodeLabel, with {label}" if (label := _known_label(node, step)) else ""


def _marks(choice: ProviderChoice) -> tuple[str, ...]:
    return (choice.label.key, _GKE_TAINT) if choice.label else ()


class NodeLabel(Provider):
    """Nothing shows whether the platform has begun, so the label is never taken back."""

    traits = ProviderTraits(
        (Step.REBOOT, Step.RECYCLE),
        lambda _node, choice, _cluster: choice.label is not None,
        repeatable=True,
        in_place=True,
        automatic=False,
        suggestion=_suggestion,
        marks=_marks,
        label=lambda choice: (choice.label.key, choice.label.value) if choice.label else None,
    )

    @property
    def _label(self) -> Label | None:
        return self.order.pool.spec.remediation.choice(self.order.step).label

    async def may_still_act(self) -> bool:
        return self._label is not None and self.order.node.labels.get(self._label.key) == self._label.value

    async def check(self) -> bool:
        if self._label and self._label.key == _GKE_LABEL and _is_too_old_for_gke_reboots(self.order.node):
            needed = "{}.{}.{}-gke.{}".format(*_GKE_REBOOTS_SINCE)
            raise ProviderError(Failure.UNSUITABLE, f"GKE reboots a node by label only from {needed}")
        return await self.may_still_act()

    async def _set(self, *, dry_run: bool) -> None:
        if not self._label:
            raise ProviderError(Failure.TRANSIENT, "the pool no longer names a label")
        node, store = self.order.node, self.observer.nodes
        patch = {"metadata": {"uid": node.uid, "labels": {self._label.key: self._label.value}}}
        await self.observer.client.patch(store.path(node.name), patch, dry_run=dry_run)

    async def rehearse(self) -> None:
        await self._set(dry_run=True)

    async def act(self) -> None:
        await self._set(dry_run=False)
