"""A pool's verdicts taken together: tallies, peers and remedies. One node's change costs the same at any size."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import TypeVar

from accelpool.api import names
from accelpool.api.reasons import Reason, State, Step
from accelpool.facts.base import EMPTY
from accelpool.facts.cluster import Cluster
from accelpool.facts.observed import TestResult
from accelpool.facts.record import read_record
from accelpool.health import links, self_tests, service
from accelpool.health.census import enrol
from accelpool.health.clock import MAY_BE_A_RESTART
from accelpool.health.common_cause import SoundNodes
from accelpool.health.finding import Source
from accelpool.health.verdict import Verdict, judge
from accelpool.placement.membership import expectation
from accelpool.placement.supplier import SupplierKind
from accelpool.vendors import only_reported, vendor_of
from accelpool.vendors.base import Move
from accelpool.vendors.networks import kind_by_name

K = TypeVar("K")


class Roster:
    def __init__(self) -> None:
        self.members: dict[str, Verdict] = {}
        self.notable: dict[str, Verdict] = {}
        """Members that time alone can change: those not sound, under repair, or waiting for a change of plugin."""
        self.reasons: Counter[Reason] = Counter()
        self.shown: Counter[tuple[State, Reason]] = Counter()
        """Members as the operator reports them. Those under suspicion are Unknown here, and those on hold Ignored."""
        self.devices: Counter[str] = Counter()
        """expected and advertised. In physical devices: faulty, and out (on members that take no new jobs)."""
        self.out: set[str] = set()
        """Members that take no new jobs."""
        self.suppliers: Counter[str] = Counter()
        self.superseded: Counter[str] = Counter()
        self.outbid: Counter[str] = Counter()
        self.revisions: Counter[tuple[str, str]] = Counter()
        """Members with our plugin label, by that label and their pod's revision."""
        self.is_k3s_counts: Counter[bool] = Counter()
        """Members that get no plugin elsewhere, by whether they are k3s or RKE2."""
        self.moves: Counter[tuple[str, Move]] = Counter()
        """Members under another DaemonSet's plugin, by what they advertise and what ours would change."""
        self._healthy_builds: Counter[tuple[str, ...]] = Counter()
        self.tests: Counter[str] = Counter()
        """Members by the outcome of their last run of the pool's present self-test."""
        self._passed_builds: Counter[tuple[str, ...]] = Counter()
        self._last_pass: dict[tuple[str, ...], float] = {}
        self._failed_at: dict[tuple[str, ...], dict[str, float]] = {}
        """By test and build, then by member."""
        self._judged_builds: Counter[tuple[str, ...]] = Counter()
        self._have_advertised = 0
        """Members on which the pool's resource has ever been registered."""
        self._never_advertised: Counter[tuple[str, ...]] = Counter()
        self._fallen: Counter[tuple[str, ...]] = Counter()
        """Members that are short, by their cause and their build: those that have never advertised, and the rest."""
        self._worked_on: Counter[tuple[str, ...]] = Counter()
        """By build, the members that are down in a person's hands, and have not been for too long."""
        self._plugins: Counter[tuple[str, bool]] = Counter()
        """Members that have a plugin, by `_others_plugin` and by whether they offer a device."""
        self._healthy_drivers: Counter[tuple[str, ...]] = Counter()
        """By driver version and build."""
        self._sound = SoundNodes()
        self._domains: dict[str, dict[str, links.DeviceFault]] = {}
        """By NVLink domain, then by member."""

    def __iter__(self) -> Iterator[Verdict]:
        return iter(self.members.values())

    def __len__(self) -> int:
        return len(self.members)

    @property
    def all_get_their_plugin_elsewhere(self) -> bool:
        return bool(self.members) and not self.is_k3s_counts

    def put(self, verdict: Verdict) -> None:
        name, supply = verdict.node.name, verdict.supply
        self.drop(name)
        self.members[name] = verdict
        if (
            not verdict.reason.sound
            or names.REPAIR_ANNOTATION in verdict.node.annotations
            or supply.wanted
            or verdict.node.cordoned_by_us
            or verdict.node.own_taints
            or supply.overlap
            or supply.awaits_idle
            or verdict.inquiry
            or verdict.suspicion
            or verdict.is_unsettled
            or any(warning.source is Source.WORKLOADS for warning in verdict.warnings)
            or verdict.memory.expires
            or verdict.memory.test_owed
            or verdict.memory.test_requested
        ):
            self.notable[name] = verdict
        self._tally(verdict, 1)

    def drop(self, name: str) -> None:
        if verdict := self.members.pop(name, None):
            self.notable.pop(name, None)
            self._tally(verdict, -1)

    def _tally(self, verdict: Verdict, sign: int) -> None:
        node, count, supply, state = verdict.node, verdict.count, verdict.supply, verdict.state
        _add(self.reasons, verdict.reason, sign)
        _add(self.shown, verdict.tallied, sign)
        if state is not State.IGNORED:
            expected = count.allocatable if state is State.UNKNOWN or count.expected is None else count.expected
            _add(self.devices, "expected", sign * expected)
            _add(self.devices, "advertised", sign * count.allocatable)
        if state is State.DEGRADED:
            _add(self.devices, "faulty", sign * service.faulty_devices(verdict))
        if service.is_out(verdict):
            (self.out.add if sign > 0 else self.out.remove)(node.name)
            _add(self.devices, "out", sign * service.physical_devices(verdict))
        if state is State.HEALTHY:
            _add(self._healthy_builds, verdict.build, sign)
            _add(self._healthy_drivers, (verdict.driver, *verdict.build), sign)
        if state in (State.HEALTHY, State.UNKNOWN) and verdict.reason is not Reason.ACCEPTED:
            self._sound.tally(verdict, sign)
        if verdict.device_fault and (domain := verdict.memory.domain):
            self._tally_domain(domain, node.name, verdict.device_fault, sign)
        if verdict.reason.short or state in (State.HEALTHY, State.UNKNOWN):
            _add(self._judged_builds, verdict.build, sign)
        if (test := verdict.memory.test) and test.revision == self_tests.revision(verdict.pool):
            self._tally_test(verdict, test, sign)
        if supply.serving:
            _add(self._plugins, (_others_plugin(verdict), count.allocatable > 0), sign)
        if not verdict.never_advertised:
            self._have_advertised += sign
        if verdict.reason.short:
            _add(self._never_advertised if verdict.never_advertised else self._fallen, _cause_and_build(verdict), sign)
        if masked := _masked_cause(verdict):
            _add(self._fallen, (masked, *verdict.build), sign)
        if verdict.reason is Reason.NODE_NOT_READY and state is State.WAITING and _a_person_has(verdict):
            _add(self._worked_on, verdict.build, sign)
        if move := _move(verdict):
            _add(self.moves, (f"{count.capacity} {count.resource}", move), sign)
        if supply.elsewhere:
            _add(self.suppliers, supply.elsewhere, sign)
        else:
            rancher = node.instance_type in ("k3s", "rke2") or "+k3s" in node.kubelet or "+rke2" in node.kubelet
            _add(self.is_k3s_counts, rancher, sign)
        if label := node.labels.get(names.PLUGIN_LABEL):
            _add(self.revisions, (label, supply.ours.pod.revision if supply.ours else ""), sign)
        for plugin in supply.superseded:
            _add(self.superseded, plugin.source, sign)
        for pool in verdict.outbid:
            _add(self.outbid, pool, sign)

    def _tally_domain(self, domain: str, node: str, fault: links.DeviceFault, sign: int) -> None:
        if sign > 0:
            self._domains.setdefault(domain, {})[node] = fault
        elif self._domains[domain].pop(node) and not self._domains[domain]:
            del self._domains[domain]

    def _tally_test(self, verdict: Verdict, test: TestResult, sign: int) -> None:
        key = _test_and_build(verdict)
        _add(self.tests, test.outcome, sign)
        if test.outcome == "Passed":
            _add(self._passed_builds, key, sign)
            self._last_pass[key] = max(self._last_pass.get(key, 0), test.at)
        elif test.outcome == "Failed" and sign > 0:
            self._failed_at.setdefault(key, {})[verdict.node.name] = test.at
        elif test.outcome == "Failed":
            del self._failed_at[key][verdict.node.name]

    def count(self, *states: State) -> int:
        return sum(number for reason, number in self.reasons.items() if reason.state in states)

    def count_shown(self, *states: State) -> int:
        return sum(number for (state, _), number in self.shown.items() if state in states)

    def has_healthy_peer(self, verdict: Verdict) -> bool:
        """Whether another member shows that a new node of this type and image can work."""
        tallied = self.members.get(verdict.node.name, verdict)
        return self._healthy_builds[verdict.build] > (tallied.state is State.HEALTHY)

    def image_is_at_fault(self, verdict: Verdict) -> bool:
        """Whether no member of its type and image has ever advertised, and several fail alike."""
        alike = self._never_advertised[_cause_and_build(verdict)] if verdict.never_advertised else 0
        return alike > 1 and alike == self._judged_builds[verdict.build]

    def _has_new_driver(self, verdict: Verdict) -> bool:
        """Whether its healthy peers are healthy under another driver, and so show nothing about this one."""
        drivers, build = self._healthy_drivers, verdict.build
        is_comparable = bool(verdict.driver) and self._healthy_builds[build] > drivers["", *build]
        is_untried = is_comparable and not drivers[verdict.driver, *build]
        return is_untried or vendor_of(verdict.pool).failed_upgrade(verdict.node)

    def _has_untried_plugin(self, verdict: Verdict) -> bool:
        """Whether it advertises nothing under a plugin that works nowhere, in a pool that has another."""
        plugin = _others_plugin(verdict) if verdict.reason is Reason.NOT_ADVERTISED else ""
        return bool(plugin) and not self._plugins[plugin, True] and any(each != plugin for each, _ in self._plugins)

    def _is_shared(self, verdict: Verdict) -> bool:
        """Whether like members have its fault too.

        Devices do fail on two machines at once, and a few new nodes do start badly, so such a fault is shared only if
        it outnumbers the healthy. Software that breaks alike on two nodes that worked is a change that is under way.
        """
        fallen = self._fallen[key := _cause_and_build(verdict)]
        alike = fallen + self._never_advertised[key]
        return (alike > 1 and alike > self._healthy_builds[verdict.build]) or (fallen > 1 and verdict.reason.witnessed)

    def why_no_recycle(self, verdict: Verdict) -> str:
        """Why a new machine would have the same fault, if it would."""
        if self._has_new_driver(verdict):
            return "the fault has come with a new driver version"
        if self._has_untried_plugin(verdict):
            return "its plugin works on no other member"
        if self._is_shared(verdict):
            return f"other members like it are {verdict.reason} too"
        may_be_shared = verdict.reason.witnessed and not verdict.never_advertised and self._worked_on[verdict.build]
        return "someone is working on a member like it, which may have the same fault" if may_be_shared else ""

    def resource_is_unproven(self, verdict: Verdict) -> bool:
        """Whether the pool names a resource that no member has ever had, and which may thus be misspelt."""
        return bool(verdict.pool.spec.resource) and verdict.reason.short and not self._have_advertised

    def last_pass(self, verdict: Verdict) -> float:
        """When a member of its type and image last passed the test that it has had, or 0."""
        return self._last_pass.get(_test_and_build(verdict), 0)

    def test_is_unproven(self, verdict: Verdict) -> bool:
        """Whether the test that it has failed may itself be at fault.

        That is so if no member of its type and image has passed it, or if several have failed it since one last did.
        """
        if verdict.reason is not Reason.SELF_TEST_FAILED:
            return False
        if not self._passed_builds[key := _test_and_build(verdict)]:
            return True
        return sum(at > self._last_pass[key] for at in self._failed_at.get(key, {}).values()) > 1

    def echo(self, verdict: Verdict) -> links.Echo | None:
        """Set if its fault may only be that of another node in its NVLink domain."""
        domain = self._domains.get(verdict.memory.domain or "", {}) if verdict.state is State.DEGRADED else {}
        return links.echo(verdict.node.name, domain)

    def is_spared(self, verdict: Verdict) -> bool:
        """Whether it is Degraded through no fault of its own, and so is not cordoned or counted as unhealthy."""
        return self._is_fault_of_set_up(verdict) or (not verdict.fatal and self.echo(verdict) is not None)

    def _is_fault_of_set_up(self, verdict: Verdict) -> bool:
        """A pool of vendor Other can count a network resource as its devices. That makes a node no more to blame."""
        has_none = verdict.state is State.DEGRADED and not verdict.count.allocatable
        lacks_a_network = has_none and kind_by_name(verdict.count.resource) is not None
        return verdict.cause.shared or (lacks_a_network and not self.has_healthy_peer(verdict))

    def common_causes(self) -> dict[Reason, str]:
        """For each reason, what the Degraded members with that reason share and the sound members lack."""
        short: dict[Reason, list[Verdict]] = {}
        for verdict in self.notable.values():
            if verdict.state is State.DEGRADED:
                short.setdefault(verdict.reason, []).append(verdict)
        causes = ((reason, self._sound.common_cause(verdicts)) for reason, verdicts in sorted(short.items()))
        return {reason: cause for reason, cause in causes if cause}

    def own_remedies(self, verdict: Verdict) -> tuple[Step, ...]:
        """What would cure it if the fault were this machine's alone."""
        pool_may_be_wrong = self.test_is_unproven(verdict) or self.resource_is_unproven(verdict)
        if not verdict.cause.curable or only_reported(verdict.node) or pool_may_be_wrong:
            return ()
        restartable = (plugin := verdict.supply_at_fault.only_plugin) and plugin.comes_back(verdict.node)
        steps = tuple(step for step in verdict.cause.remedies if restartable or step is not Step.RESTART_PLUGIN)
        if self.image_is_at_fault(verdict) or self._is_fault_of_set_up(verdict) or self.echo(verdict):
            return tuple(step for step in steps if not step.disruptive)
        given_a_peer = (verdict.reason.witnessed or verdict.cause.recycle_given_a_peer) and Step.RECYCLE not in steps
        return (*steps, Step.RECYCLE) if given_a_peer and self.has_healthy_peer(verdict) else steps

    def remedies(self, verdict: Verdict) -> tuple[Step, ...]:
        steps = self.own_remedies(verdict)
        is_futile = Step.RECYCLE in steps and self.why_no_recycle(verdict)
        return tuple(step for step in steps if not (is_futile and step.replaces_machine))


def _move(verdict: Verdict) -> Move | None:
    pool, supplier = verdict.pool, verdict.supply.supplier
    could_be_ours = pool.manages_plugin and supplier and supplier.kind in (SupplierKind.DAEMONSET, SupplierKind.UNKNOWN)
    if not could_be_ours or not verdict.reason.sound or not verdict.count.capacity:
        return None
    vendor = vendor_of(pool)
    return vendor.move(
        verdict.node, expectation(verdict.node, pool), verdict.count, vendor.recipe(pool.spec.plugin).sharing
    )


def _others_plugin(verdict: Verdict) -> str:
    """The DaemonSet that serves the node, if that is someone else's and the only one."""
    plugin = verdict.plugin
    return plugin.daemonset.uid if plugin and plugin.daemonset and not plugin.ours else ""


def _a_person_has(verdict: Verdict) -> bool:
    return read_record(verdict.node).is_in_a_persons_hands(verdict.node)


def _masked_cause(verdict: Verdict) -> str:
    """The fault that it is cordoned for, while a restart of its kubelet or plugin, or a boot, hides that."""
    is_masked = verdict.state is State.WAITING or verdict.reason in MAY_BE_A_RESTART
    if not is_masked or verdict.never_advertised:
        return ""
    record = read_record(verdict.node)
    cause = record.fault.reason if record.fault and record.is_cordoned_for_a_fault else ""
    return "" if verdict.reason.short and cause == _cause_and_build(verdict)[0] else cause


def _test_and_build(verdict: Verdict) -> tuple[str, ...]:
    return (verdict.memory.test.image if verdict.memory.test else None) or "", *verdict.build


def _cause_and_build(verdict: Verdict) -> tuple[str, ...]:
    return verdict.cause.suspected or verdict.reason, *verdict.build


def _add(counter: Counter[K], key: K, amount: int) -> None:
    counter[key] += amount
    if not counter[key]:
        del counter[key]


def judge_cluster(cluster: Cluster, now: float, settled: Mapping[str, Verdict] = EMPTY) -> dict[str, Roster]:
    """`settled` has the verdicts that a look at a live cluster has already reached."""
    rosters = {name: Roster() for name in cluster.pools}
    for node in (each for each in cluster.nodes if each.name not in settled):
        enrol(node.name, cluster, now)
    for node in cluster.nodes:
        if verdict := settled.get(node.name) or judge(node, cluster, now):
            rosters[verdict.pool.name].put(verdict)
    return rosters
