"""Watches what the operator does, and holds it to the rules. It shares no code with the operator."""

from dataclasses import dataclass

from sandbox.controlplane.api import Json
from sandbox.nodes.plugins import plugin_container
from sandbox.nodes.self_tests import is_self_test
from sandbox.simulation import providers
from sandbox.simulation.apiserver.pods import is_deleted
from sandbox.simulation.apiserver.registry import Write
from sandbox.simulation.apiserver.selectors import labels_of, selects
from sandbox.simulation.apiserver.store import Change
from sandbox.simulation.hunt import harm, recovery
from sandbox.simulation.hunt.deed import Deed
from sandbox.simulation.hunt.moves.admission import DEFAULT_REQUESTS
from sandbox.simulation.hunt.moves.self_tests import REPLACED_IMAGE
from sandbox.simulation.hunt.scene import Scene
from sandbox.simulation.hunt.truth import POOL_LABEL, Outage, Truth, rank
from sandbox.simulation.machine import Machine
from sandbox.simulation.replica import NAMESPACE
from sandbox.simulation.transport import USER
from sandbox.simulation.world import PLUGIN_LABEL, Effect

_RACE = 0.1
"""Seconds between the operator's last read and its call. What happens in them cannot be held against it."""


@dataclass(frozen=True)
class Foul:
    rule: str
    at: float
    message: str


def _is_rolling_update(write: Write) -> bool:
    """Whether the DaemonSet controller deletes one of our plugins, which only the operator's writes can make it do."""
    by_controller = (write.caller.user, write.kind, write.verb) == ("DaemonSets", "Pod", "delete")
    return by_controller and write.body["metadata"]["namespace"] == NAMESPACE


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
        scene.every(1, self._look, lambda: True)

    def something_happened(self) -> None:
        """A plugin that was taken away may be kept away by what comes after, which is no fault of the operator's."""
        self._look()
        for truth in self._truths.values():
            if truth.outage and (
                self._scene.troubles
                or truth.machine.broken
                or truth.is_marked(harm.DO_NOT_REPAIR, harm.ANOTHER_REPAIRER)
            ):
                truth.outage.excused = True
            if truth.outage and (not truth.machine.up or truth.became_busy):
                truth.outage.in_batch = False  # It can be given no plugin now, and may not hold up the rest for ever.

    def judge_recovery(self) -> list[Foul]:
        return [
            Foul(rule.__name__, self._world.now, f"{machine}: {wrong}. Its condition says: {machine.message}")
            for machine in self._world.machines
            for rule in recovery.RULES
            for wrong in rule(self._truth(machine), self._pool_of(machine), self._scene)
        ]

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
        boot = machine.node["status"]["nodeInfo"]["bootID"]
        standing = (each for each in self._scene.requests if each.machine is machine and each.boot_id == boot)
        return {
            each.name: each.step
            for each in standing
            if each.body and not each.body["spec"]["request"].get("cancel") and "endedAt" not in each.status
        }

    def _foul(self, rule: str, message: str) -> None:
        self.fouls.append(Foul(rule, self._world.now, message))

    def _look(self) -> None:
        for machine in self._world.machines:
            self._truth(machine).update(self._world.now)
        self._end_outages()

    def _end_outages(self) -> None:
        for machine in self._world.machines:
            truth = self._truth(machine)
            if truth.outage and machine.works and self._world.now > truth.outage.taken_at + 2:
                self._outage_ended(truth, truth.outage)

    def _pod_changed(self, change: Change) -> None:
        pod = change.body
        if not change.old and pod["metadata"]["namespace"] == NAMESPACE and plugin_container(pod):
            self._plugin_created(pod)
        if is_self_test(pod) and not is_deleted(pod):
            self._test_changed(pod)

    def _truths_of(self, spec: Json) -> list[Truth]:
        """That of a pod's machine, if it has one."""
        return [self._truth(each) for each in self._world.machines if each.name == spec.get("nodeName")]

    def _test_changed(self, pod: Json) -> None:
        states = pod["status"].get("containerStatuses", ())
        codes = [state["state"].get("terminated", {}).get("exitCode") for state in states]
        for truth in self._truths_of(pod["spec"]):
            if 0 in codes:
                truth.passed_at = self._world.now
            elif 1 in codes:
                truth.failed_tests.add(pod["metadata"]["uid"])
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
        truth.outage = None
        if (jobs := outage.jobs & truth.jobs) and truth.machine.kubelet.devices.units != outage.units:
            message = f"the devices of {truth.machine} are handed out anew, while {min(jobs)} still has them"
            self._foul("devices_do_not_change_under_a_job", message)

    def _outage_began(self, truth: Truth) -> None:
        machine, pool = truth.machine, truth.machine.labels.get(POOL_LABEL, "")
        self._end_outages()  # Another machine may have come back since the last look.
        if truth.outage:
            truth.outage.taken_at = self._world.now  # The pod that is going may work for a moment yet.
        if truth.outage or not machine.works or machine.broken or truth.rejections(self._world.now):
            return
        in_batch = not truth.failed_twice and "RestartPlugin" not in self._asked_of(machine).values()
        units, troubles = machine.kubelet.devices.units, set(self._scene.troubles)
        truth.outage = Outage(self._world.now, units, truth.jobs, pool, in_batch, truth.is_busy, troubles)
        outages = {each: self._truth(each).outage for each in self._world.machines}
        dark = [each for each, out in outages.items() if out and out.pool == pool and out.in_batch and not out.excused]
        if len(dark) > 1:  # With so few machines, a batch is one.
            self._foul("plugins_are_taken_one_at_a_time", f"the operator has taken the plugins of {dark} at once")

    def _took_effect(self, effect: Effect) -> None:
        self._judge(Effect("RunJob", effect.machine, effect.at) if effect.detail == "Job" else effect)
        # The label of a DaemonSet that someone has deleted holds no plugin on the node.
        serves = self._world.server.store.find("DaemonSet", f"accelpool-{effect.detail}", NAMESPACE)
        if effect.what == "RestartPlugin" or (effect.what == "Withdraw" and serves):
            self._outage_began(self._truth(effect.machine))

    def _wrote(self, write: Write) -> None:
        """The deeds that `World` does not count as effects."""
        now, machines = self._world.now, {machine.name: machine for machine in self._world.machines}
        if _is_rolling_update(write) and (machine := machines.get(write.body["spec"]["nodeName"])):
            self._outage_began(self._truth(machine))
        if write.caller.user != USER:
            return
        if (write.kind, write.verb) == ("Job", "create"):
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
        pool, boots = self._pool_in_charge(machine), machine.kubelet.boots
        truth, earlier, asked = self._truth(machine), list(self._deeds), self._asked_of(machine)
        deed = Deed(
            effect,
            truth,
            list(map(self._truth, self._world.launched)),
            pool,
            earlier,
            self._scene,
            boots,
            machine.message,
            asked,
        )
        self._deeds.append(deed)
        if story and effect.at < story[-1][0] + _RACE:
            return
        for effects, rule in harm.RULES:
            for wrong in rule(deed) if effect.what in effects else ():
                self._foul(rule.__name__, f"{effect.what} of {machine}, though {wrong}")
