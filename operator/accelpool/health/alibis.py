"""A workload that has the same error on another node, with nothing there to explain it, says nothing about this one."""

from collections.abc import Iterator, Sequence

from accelpool.api.reasons import Reason
from accelpool.facts.observed import JobFailure
from accelpool.health.failures import REMEMBERED_FOR
from accelpool.health.finding import NodeContext

_ONE_SPELL = 24 * 3600


def _is_a_lemon(name: str, context: NodeContext) -> bool:
    said = node.condition if (node := context.cluster.nodes.get(name)) else None
    return said is not None and said.reason is Reason.WORKLOADS_FAILING and said.status == "False"


def _alibis(failure: JobFailure, failures: Sequence[JobFailure], context: NodeContext) -> Iterator[JobFailure]:
    """The workload's failures on other nodes that clear this one.

    Some other machine will fail one day, so one that comes over a day after this node's last failure does not count.
    Nor does one from over a day before, on a node that is itself Degraded for its failures.
    """
    if failure.kind != "Device":
        return
    last = max(each.at for each in failures)
    for name, other in context.cluster.failures.elsewhere(failure, context.node.name):
        first = last - (_ONE_SPELL if _is_a_lemon(name, context) else REMEMBERED_FOR)
        if other.meaning == failure.meaning and not other.is_explained and first < other.at <= last + _ONE_SPELL:
            yield other


def has_alibi(failure: JobFailure, context: NodeContext) -> bool:
    return bool(failure.has_alibi) or any(_alibis(failure, context.memory.failures or (), context))


def any_is_fresh(context: NodeContext) -> bool:
    """Whether there is one that has yet to be stored."""
    return any(has_alibi(each, context) and not each.has_alibi for each in context.memory.failures or ())


def with_alibis(failures: list[JobFailure], context: NodeContext) -> list[JobFailure]:
    """An alibi is stored, since the other node may go. That node first gets two graces to show a fault of its own."""

    def is_firm(failure: JobFailure) -> bool:
        return any(context.now >= each.at + 2 * context.grace for each in _alibis(failure, failures, context))

    return [each.but(has_alibi=True) if not each.has_alibi and is_firm(each) else each for each in failures]
