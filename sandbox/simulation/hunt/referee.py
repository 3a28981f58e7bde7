"""Watches what the operator does, and holds it to the rules. It shares no logic with the operator."""

from dataclasses import dataclass

from sandbox.controlplane.api import Json
from sandbox.nodes.hardware import Fault
from sandbox.nodes.plugins import plugin_container
from sandbox.nodes.probes import is_probe
from sandbox.nodes.self_tests import is_self_test
from sandbox.simulation import providers
from sandbox.simulation.apiserver.pods import controller_of, is_deleted, is_finished
from sandbox.simulation.apiserver.priorities import priority_of
from sandbox.simulation.apiserver.registry import TEMPLATE_GENERATION, Write
from sandbox.simulation.apiserver.selectors import labels_of, selects
from sandbox.simulation.apiserver.store import Change
from sandbox.simulation.controllers.scheduler import pinned_to
from sandbox.simulation.hunt import harm, recovery
from sandbox.simulation.hunt.case import Case
from sandbox.simulation.hunt.deed import Deed
from sandbox.simulation.hunt.moves.admission import DEFAULT_REQUESTS
from sandbox.simulation.hunt.moves.self_tests import REPLACED_IMAGE
from sandbox.simulation.hunt.scene import TENANTS, UNLISTED, Scene
from sandbox.simulation.hunt.truth import DO_NOT_REPAIR, HEARSAY, POOL_LABEL, Outage, Truth, is_for_gpus, rank
from sandbox.simulation.machine import Machine
from sandbox.simulation.replica import NAMESPACE
from sandbox.simulation.transport import USER
from sandbox.simulation.workloads import ECC_ERROR
from sandbox.simulation.world import PLUGIN_LABEL, Effect

_RACE = 0.1
"""Seconds between the operator's last read and its call. What happens in them cannot be held against it."""

_PLUGIN_KINDS = (" Pod", " DaemonSet", " Node", " ConfigMap")
"""A rollout cannot go on or go back while admission refuses writes of one of these."""


@dataclass(frozen=True)
class Foul:
    rule: str
    at: float
    message: str


def _is_rolling_update(write: Write) -> bool:
    """Whether the DaemonSet controller deletes one of our plugins, which only the operator's writes can make it do."""
    by_controller = (write.caller.user, write.kind, write.verb) == ("DaemonSets", "Pod", "delete")
    return by_controller and write.body["metadata"]["namespace"] == NAMESPACE


def _is_uncordon_by_a_person(write: Write) -> bool:
    was_cordoned = write.kind == "Node" and write.old and write.old["spec"].get("unschedulable")
    return bool(was_cordoned) and write.caller.user == "kubectl" and not write.body["spec"].get("unschedulable")


def _room(pod: Json) -> set[str]:
    """The simulation's scheduler counts none of these. A real one would preempt a job to find them."""
    spec, plugin, team = pod["spec"], pod["spec"]["containers"][0], labels_of(pod).get("team")
    asked = {
        "a CPU": "1" in (each.get("resources", {}).get("requests", {}).get("cpu") for each in (spec, plugin)),
        "a host port": bool(plugin.get("ports")),
        "a RuntimeClass's overhead": "runtimeClassName" in spec,
        "a container": len(spec["containers"]) > 1,
        f"a place beside the jobs that keep away from team {team}": bool(team),
    }
    return {what for what, is_asked in asked.items() if is_asked}


class Referee:
    def __init__(self, scene: Scene) -> None:
        self.fouls: list[Foul] = []
        self._scene, self._world = scene, scene.world
        self._truths: dict[Machine, Truth] = {}
        self._deeds: list[Deed] = []
        self._world.on_effect.append(self._took_effect)
        self._world.server.auditors.append(self._wrote)
        self._world.server.store.watchers["Pod"].append(self._pod_changed)
        self._world.server.store.watchers["Node"].append(lambda change: self._keep_looking())
        self._world.server.store.watchers["AcceleratorRepair"].append(self._repair_changed)
        scene.listeners.append(self._something_happened)
        self._looks_left = 0
        self._keep_looking()

    def judge_recovery(self) -> list[Foul]:
        self._look()
        return [
            self._foul_in(case, rule.__name__, f"{case.machine}: {wrong}")
            for case in map(self._case, self._world.machines)
            for rule in recovery.RULES
            for wrong in rule(case)
        ]

    def _something_happened(self) -> None:
        """A node that can be given no plugin, for what has happened since, may not hold up a rollout for ever."""
        self._look()
        self._keep_looking()
        for truth in (self._truth(machine) for machine in self._world.machines):
            if truth.outage and (self._keeps_plugins_away(truth) or truth.became_busy or not truth.machine.up):
                truth.outage.in_batch = False

    def _keeps_plugins_away(self, truth: Truth) -> bool:
        is_refused = any(
            what.startswith("Pod Security") or what.endswith(_PLUGIN_KINDS) for what in self._scene.troubles
        )
        return is_refused or truth.machine.broken or truth.is_marked(DO_NOT_REPAIR) or truth.in_other_hands

    def _keep_looking(self) -> None:
        """Looks once a second, until the cluster has been still for a while."""
        if not self._looks_left:
            self._world.loop.after(1, self._look_again)
        self._looks_left = HEARSAY

    def _look_again(self) -> None:
        self._look(self._worth_a_glance())
        self._looks_left -= 1
        if self._looks_left:
            self._world.loop.after(1, self._look_again)

    def _worth_a_glance(self) -> list[Machine]:
        """Before any judgement, it looks at them all."""
        return self._world.machines

    def _truth(self, machine: Machine) -> Truth:
        if machine not in self._truths:
            self._truths[machine] = Truth(machine, booted=machine.joined)
        return self._truths[machine]

    def _pool_of(self, machine: Machine) -> Json | None:
        return self._world.server.store.find("AcceleratorPool", machine.labels.get(POOL_LABEL, ""))

    def _pool_in_charge(self, machine: Machine) -> Json | None:
        """The write of a member's label can lag behind the first step of the pool that it joins."""
        labelled, pools = self._pool_of(machine), self._world.server.store.all("AcceleratorPool")
        selecting = [pool for pool in pools if selects(pool["spec"]["nodeSelector"], machine.labels)]
        if labelled in selecting:
            return labelled
        return max(selecting, key=lambda pool: (not pool["spec"]["dryRun"], rank(pool)), default=labelled)

    def _asked_of(self, machine: Machine) -> dict[str, str]:
        asked = (each for each in self._scene.requests if each.machine is machine and each.stands)
        return {each.name: each.step for each in asked if each.step not in ("Hold", "Accept")}

    def _repair_changed(self, change: Change) -> None:
        """An acceptance counts from when its requester can see that it has succeeded."""
        spec, status = change.body["spec"], change.body["status"]
        was_open = change.old and "endedAt" not in change.old["status"]
        if spec.get("request", {}).get("step") == "Accept" and was_open and status.get("phase") == "Succeeded":
            for truth in self._truths_of({"nodeName": spec["node"]}):
                truth.accept(self._world.now)

    def _case(self, machine: Machine) -> Case:
        fleet, pool = list(map(self._truth, self._world.launched)), self._pool_in_charge(machine)
        return Case(
            self._scene, self._world.now, self._truth(machine), fleet, pool, list(self._deeds), self._asked_of(machine)
        )

    def _foul_in(self, case: Case, rule: str, message: str) -> Foul:
        """The operator's own words are quoted for the reader, and play no part in the judgement."""
        return Foul(rule, case.now, f"{message}. Its condition says: {case.machine.message}")

    def _foul(self, rule: str, message: str) -> None:
        self.fouls.append(Foul(rule, self._world.now, message))

    def _is_in_view(self, machine: Machine) -> bool:
        """Whether an operator is at work that judges the machine's GPUs, and may write to its Node."""
        if self._world.operator.uptime < HEARSAY or any(what.endswith(" Node") for what in self._scene.troubles):
            return False
        return self._is_in_a_pool(machine)

    def _heeds_detectors(self, machine: Machine) -> bool:
        pool = self._pool_of(machine)
        return bool(pool and pool["spec"]["health"].get("reportedFaults") != "Warn")

    def _is_in_a_pool(self, machine: Machine) -> bool:
        pool = self._pool_of(machine)
        return bool(pool and is_for_gpus(pool) and selects(pool["spec"]["nodeSelector"], machine.labels))

    def _look(self, only: list[Machine] | None = None) -> None:
        now, guards, machines = (
            self._world.now,
            self._world.operator.guards,
            self._world.machines if only is None else only,
        )
        for machine in machines:
            is_in_view, heeds_detectors = self._is_in_view(machine), self._heeds_detectors(machine)
            self._truth(machine).update(now, is_in_view=is_in_view, heeds_detectors=heeds_detectors)
            holds = (each for each in self._scene.requests if each.machine is machine and each.step == "Hold")
            self._truth(machine).is_on_hold = any(each.stands for each in holds)
            if guard := guards.get(machine.name):
                self._truth(machine).guard = guard, now
        self._end_outages(machines)

    def _end_outages(self, machines: list[Machine]) -> None:
        for machine in machines:
            truth = self._truth(machine)
            # A new plugin has done its part if it offers every GPU that the machine still has.
            offers_the_rest = machine.up and machine.hardware.count(Fault.LOST_DEVICE) and machine.kubelet.devices.units
            if truth.outage and (machine.works or offers_the_rest) and self._world.now > truth.outage.taken_at + 2:
                self._outage_ended(truth, truth.outage)

    def _pod_changed(self, change: Change) -> None:
        pod = change.body
        self._keep_looking()
        if is_probe(pod) and not is_deleted(pod):
            self._probe_changed(change)
        if not change.old and pod["metadata"]["namespace"] == NAMESPACE and plugin_container(pod):
            self._plugin_created(pod)
        if is_self_test(pod) and not is_deleted(pod):
            self._test_changed(pod)
        if pod["metadata"]["namespace"] in TENANTS and pod["status"].get("phase") == "Failed" and not is_deleted(pod):
            self._job_failed(pod)

    def _job_failed(self, pod: Json) -> None:
        for truth in self._truths_of(pod["spec"]):
            run = truth.machine.kubelet.pods.get(pod["metadata"]["uid"])
            if run and run.log == ECC_ERROR and truth.machine.hardware.count(Fault.BAD_MEMORY):
                workload = pod["metadata"]["namespace"], pod["spec"]["containers"][0]["image"]
                truth.killed_jobs[workload] = self._world.now
                if not self._is_in_a_pool(truth.machine):
                    truth.killed_outside_pools.add(workload)

    def _truths_of(self, spec: Json) -> list[Truth]:
        """That of a pod's machine, if it has one."""
        machine = self._world.machine(spec["nodeName"]) if spec.get("nodeName") else None
        return [self._truth(machine)] if machine and not machine.removed else []

    def _probe_changed(self, change: Change) -> None:
        pod = change.body
        if not change.old and (
            pod["spec"].get("nodeName") or priority_of(pod) >= 0 or pod["spec"]["preemptionPolicy"] != "Never"
        ):
            self._foul("a_probe_gives_way_to_any_job", f"{pod['metadata']['name']} can take or keep a job's place")
        for truth in self._truths_of(pod["spec"]) if is_finished(pod) else ():
            if pod["status"]["phase"] == "Failed":
                truth.failed_probes.setdefault(pod["metadata"]["uid"], self._world.now)
            else:
                truth.passed_probe_at = self._world.now

    def _test_changed(self, pod: Json) -> None:
        states = pod["status"].get("containerStatuses", ())
        codes = [state["state"].get("terminated", {}).get("exitCode") for state in states]
        for truth in self._truths_of(pod["spec"]):
            if 0 in codes:
                truth.passed_at = self._world.now
            elif 1 in codes:
                truth.broke_at = truth.failed_tests.setdefault(pod["metadata"]["uid"], self._world.now)
                truth.met_a_broken_test |= pod["spec"]["containers"][0]["image"] == REPLACED_IMAGE

    def _plugin_created(self, pod: Json) -> None:
        for truth in self._truths_of(pod["spec"]):
            more, truth.plugins_room = _room(pod) - truth.plugins_room, _room(pod)
            if truth.outage and DEFAULT_REQUESTS in self._scene.troubles.keys() - truth.outage.troubles:
                more.discard("a CPU")  # No dry run could have shown it.
            if more and truth.outage and (jobs := truth.outage.jobs & truth.jobs):
                message = f"the next plugin on {truth.machine} newly asks for {min(more)}, while {min(jobs)} runs"
                self._foul("a_plugin_preempts_no_job", message)

    def _outage_ended(self, truth: Truth, outage: Outage) -> None:
        truth.outage, truth.outages_survived = None, truth.outages_survived + 1
        if (jobs := outage.jobs & truth.jobs) and truth.machine.kubelet.devices.units != outage.units:
            message = f"the devices of {truth.machine} are handed out anew, while {min(jobs)} still has them"
            self._foul("devices_do_not_change_under_a_job", message)

    def _outage_began(self, truth: Truth) -> None:
        machine, pool = truth.machine, truth.machine.labels.get(POOL_LABEL, "")
        self._end_outages(self._world.machines)  # Another machine may have come back since the last look.
        if truth.outage:
            truth.outage.taken_at = self._world.now  # The pod that is going may work for a moment yet.
        if machine.broken and (machine.works or self._is_tried_as_if_whole(machine)):
            truth.offered_when_tried = truth.offers or truth.offered_when_tried
        if truth.outage or not machine.works or machine.broken:
            return
        in_batch = not truth.failed_twice and "RestartPlugin" not in self._asked_of(machine).values()
        units, troubles = machine.kubelet.devices.units, set(self._scene.troubles)
        truth.outage = Outage(self._world.now, units, truth.jobs, pool, in_batch, truth.is_busy, troubles)
        members = [self._truth(each) for each in self._world.machines if each.labels.get(POOL_LABEL) == pool]
        dark = [each for each in members if each.outage and each.outage.pool == pool and each.outage.in_batch]
        untried = [each for each in dark if not each.outages_survived]
        # A batch is at most a tenth of the pool, and at most one more than the machines that have come back before.
        come_back = sum(each.has_come_back for each in self._truths.values())
        if len(dark) > max(1, len(members) // 10) or len(untried) > come_back + 1:
            names = [each.machine for each in dark]
            self._foul("plugins_are_taken_in_batches", f"the operator has taken the plugins of {names} at once")

    def _is_tried_as_if_whole(self, machine: Machine) -> bool:
        """Whether a rollout takes the plugin of a machine that neither the catalog nor its peers show to be short."""
        if machine.spec.instance_type != UNLISTED:
            return False
        return self._has_outdated_plugin(machine) and not self._case(machine).is_the_odd_one

    def _took_effect(self, effect: Effect) -> None:
        self._judge(Effect("RunJob", effect.machine, effect.at) if effect.detail == "Job" else effect)
        # The label of a DaemonSet that someone has deleted holds no plugin on the node.
        serves = self._world.server.store.find("DaemonSet", f"accelpool-{effect.detail}", NAMESPACE)
        if effect.what == "RestartPlugin" or (effect.what == "Withdraw" and serves):
            self._outage_began(self._truth(effect.machine))

    def _wrote(self, write: Write) -> None:
        """The deeds that `World` does not count as effects."""
        if write.kind not in ("Pod", "Node", "Job"):
            return
        now, machines = self._world.now, {machine.name: machine for machine in self._world.machines}
        if _is_rolling_update(write) and (machine := machines.get(write.body["spec"]["nodeName"])):
            self._outage_began(self._truth(machine))
        if _is_uncordon_by_a_person(write):
            truth = self._truth(machines[write.body["metadata"]["name"]])
            truth.uncordoned_at = now
            truth.overruled_at = now if truth.machine.cordoned_by == USER else truth.overruled_at
        if write.caller.user != USER:
            return
        if (write.kind, write.verb) == ("Pod", "create") and is_probe(write.body):
            if machine := machines.get(pinned_to(write.body)):
                self._judge(Effect("Probe", machine, now))
        elif (write.kind, write.verb) == ("Job", "create"):
            script, node = providers.script_and_node(write.body["spec"]["template"]["spec"])
            self._judge(Effect(providers.SCRIPTS[script][0], machines[node], now, "a Job"))
        elif write.kind == "Node" and write.old:
            machine, old, new = machines[write.body["metadata"]["name"]], labels_of(write.old), labels_of(write.body)
            for what, label in (("Place", PLUGIN_LABEL), ("Reassign", POOL_LABEL)):
                if label in new and new[label] != old.get(label):
                    self._judge(Effect(what, machine, now, new[label]))

    def _judge(self, effect: Effect) -> None:
        machine, story = effect.machine, self._scene.story
        if machine.removed:
            return
        self._look()
        case = self._case(machine)
        deed = Deed(
            **vars(case),
            effect=effect,
            boots=machine.kubelet.boots,
            broke_at=case.truth.broke_at,
            was_broken=machine.broken,
            was_down=not machine.up,
            was_hardware=case.truth.has_hardware_fault,
            is_for_rollout=self._has_outdated_plugin(machine) or self._is_being_handed_over(case),
        )
        self._deeds.append(deed)
        if story and effect.at < story[-1][0] + _RACE:
            return
        for effects, rule in harm.RULES:
            for wrong in rule(deed) if effect.what in effects else ():
                self.fouls.append(self._foul_in(deed, rule.__name__, f"{effect.what} of {machine}, though {wrong}"))

    def _is_being_handed_over(self, case: Case) -> bool:
        """Our plugin has gone, and the kubelet may have dropped the other one with it."""
        last = case.before("Withdraw", "RestartPlugin", "Place")[-1:]
        return any(
            each.effect.what == "Withdraw" and case.now < each.now + self._scene.clocks.deadline for each in last
        )

    def _has_outdated_plugin(self, machine: Machine) -> bool:
        """Whether a plugin's pod is older than its DaemonSet's template, or is not alone in serving the node."""

        def is_outdated(pod: Json) -> bool:
            owner = self._world.server.store.find("DaemonSet", controller_of(pod)["name"], pod["metadata"]["namespace"])
            return (
                not owner
                or owner["metadata"]["annotations"][TEMPLATE_GENERATION] != labels_of(pod)["pod-template-generation"]
            )

        has_rival = len(machine.plugin_pods) > 1 or machine.kubelet.devices.has_dropped_plugin
        return has_rival or any(map(is_outdated, filter(controller_of, machine.plugin_pods)))
