"""Whether the machines that were recycled have been replaced by ones that work."""

from collections.abc import Iterable

from accelpool.api.reasons import Reason, State
from accelpool.facts.cluster import Cluster
from accelpool.health.ports import ports_up
from accelpool.health.verdict import Verdict


class Replacements:
    """The members that have joined each node group, for one pass over a pool."""

    def __init__(self, roster: Iterable[Verdict], cluster: Cluster, now: float) -> None:
        self._roster, self._cluster, self._now = roster, cluster, now
        self._newest: dict[tuple[str, int, bool], float] = {}

    def newest(self, group: str, ports: int, *, proven: bool) -> float:
        """When the last member joined that works, and has so many ports up. 0 if none has.

        A new node is Healthy by its count long before its figures are judged. Only then is it `proven`.
        """
        if (key := (group, ports, proven)) not in self._newest:
            members = (each for each in self._roster if each.node.node_group == group)
            passes = self._has_proved_sound if proven else self._may_have_ports
            self._newest[key] = _newest_working(each for each in members if passes(each, ports))
        return self._newest[key]

    def _may_have_ports(self, verdict: Verdict, ports: int) -> bool:
        shown = ports_up(verdict.node, self._cluster)
        return shown is None or shown >= ports

    def _has_proved_sound(self, verdict: Verdict, ports: int) -> bool:
        health = verdict.pool.spec.health
        is_young = self._now < verdict.node.created + health.startup_grace + health.grace
        is_in_doubt = is_young or verdict.awaits_figures or verdict.inquiry is not None
        return not is_in_doubt and (ports_up(verdict.node, self._cluster) or 0) >= ports


def _newest_working(verdicts: Iterable[Verdict]) -> float:
    members = [each for each in verdicts if not each.count.short]
    most = max((each.count.capacity for each in members), default=0)

    def works(verdict: Verdict) -> bool:
        """Where no count is known, it must have the most in its group, or a whole fraction of that."""
        if verdict.state is State.UNKNOWN:
            return most % max(verdict.count.capacity, 1) == 0
        is_whole_in_other_hands = verdict.reason.in_other_hands and verdict.count.finding is Reason.ALL_ADVERTISED
        return verdict.state is State.HEALTHY or verdict.cause.shared or is_whole_in_other_hands

    return max((each.node.created for each in members if works(each)), default=0)
