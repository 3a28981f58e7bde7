"""What the planner must know about a provider. The providers themselves are in act/providers, and declare this."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from accelpool.api.reasons import Step
from accelpool.api.spec import ProviderChoice
from accelpool.facts.cluster import Cluster
from accelpool.facts.node import Node


@dataclass(frozen=True)
class ProviderTraits:
    steps: tuple[Step, ...]
    fits: Callable[[Node, ProviderChoice, Cluster], bool]
    repeatable: bool = False
    """Whether a call may be made again at once, because the provider can tell that it was already asked."""
    in_place: bool = False
    """Whether a machine that it replaces may come back as the same Node."""
    queues_a_job: bool = False
    """Whether its call only makes a Job, which can be cancelled and which Kubernetes ends at the step's deadline."""
    automatic: bool = True
    """Whether Auto may choose it."""
    suggestion: Callable[[Node, Step], str] | None = None
    """How to name it to a pool that has not chosen it, where `fits` cannot tell without its settings."""
    marks: Callable[[ProviderChoice], tuple[str, ...]] = lambda _: ()
    """The keys of the labels and taints that it puts on a node, which must not be taken for someone else's.

    A provider that has any is a platform, so an uncordon between the boot and the step's end is taken for its doing.
    """
    label: Callable[[ProviderChoice], tuple[str, str] | None] = lambda _: None
    """The label that asks for the step, if that is how it is asked for."""


Providers = Mapping[str, ProviderTraits]
"""By name, in the order in which Auto tries them."""


def choose_provider(
    step: Step, choice: ProviderChoice, node: Node, cluster: Cluster, providers: Providers
) -> str | None:
    for name, traits in providers.items():
        is_chosen = choice.provider == name or (choice.provider == "Auto" and traits.automatic)
        if is_chosen and step in traits.steps and traits.fits(node, choice, cluster):
            return name
    return None


def why_none(step: Step, choice: ProviderChoice, node: Node, cluster: Cluster, providers: Providers) -> str:
    """For a node that `choose_provider` has none for: which would fit it."""

    def suggest(name: str, traits: ProviderTraits) -> str:
        if traits.suggestion:
            return traits.suggestion(node, step)
        return name if traits.fits(node, choice, cluster) else ""

    fitting = filter(None, (suggest(name, traits) for name, traits in providers.items() if step in traits.steps))
    return f"no provider fits this node; set spec.remediation.{step.lower()}.provider to {'; or '.join(fitting)}"
