"""`status`, and the advice of `check`, for what the operator has made of a simulated cluster."""

import json

import pytest

from accelpool.api.text import rfc3339
from accelpool.cli import terminal
from sandbox.simulation.clock import DAY, MINUTE
from sandbox.simulation.pool import GRACE
from sandbox.simulation.workloads import Workload
from tests.objects import GPU, NOON, accelpool, node
from tests.simulation.scenarios import Repairs, Shipped, close_worlds  # noqa: F401

KINDS = ("Node", "Pod", "DaemonSet", "AcceleratorPool", "AcceleratorRepair", "ConfigMap", "Lease", "CronJob")


def run(world, command, *flags):
    objects = [each for kind in KINDS for each in world.server.store.all(kind)]
    return accelpool(command, "-f", "-", "--now", rfc3339(world.now), *flags, stdin=json.dumps(objects)).stdout


def on_a_screen(monkeypatch, columns, lines=50):
    monkeypatch.setattr(terminal, "is_terminal", lambda: True)
    monkeypatch.setenv("COLUMNS", str(columns))
    monkeypatch.setenv("LINES", str(lines))


def out(world):
    return {each["name"]: each for each in json.loads(run(world, "status", "-o", "json"))["nodes"]}


def test_every_closed_node_and_no_other_is_listed_with_people_first():
    world = Repairs(10, steps=["Cordon"], maxUnhealthy=6)
    queued, broken, cordoned, held, down, tainted, *_ = world.machines
    world.place(queued, "train", gpus=8)
    world.run(5 * MINUTE)
    broken.breaks("lost")
    cordoned.cordon()
    down.set_ready(False)
    world.ask(held, "Hold", reason="a new fan")
    world.ask(queued, "Reboot")
    world.api.patch("Node", tainted.name, {"spec": {"taints": [{"key": "team", "effect": "NoSchedule"}]}})
    world.run(5 * MINUTE)
    found = out(world)
    assert [(name, each["closedBy"], each["whoMustAct"], each["next"]) for name, each in found.items()] == [
        (down.name, "NotReady", "platform team", f"kubectl describe node {down.name}"),
        (broken.name, "accelpool", "platform team", f"accelpool repair {broken.name} --step Reboot --reason TEXT"),
        (queued.name, "accelpool", "job's owner", f"accelpool explain {queued.name}"),
        (cordoned.name, "a cordon", "who cordoned it", f"kubectl uncordon {cordoned.name}"),
        (held.name, "hold", "who holds it", f"accelpool unhold {held.name} --test"),
    ]
    assert "default/train" in found[queued.name]["waitsFor"] and "a new fan" in found[held.name]["why"]
    assert found[held.name]["since"] == rfc3339(world.now - 5 * MINUTE)
    assert "gpu 5 of 10 40 of 80 active" in " ".join(run(world, "status").split())
    assert "Closed to new jobs: 40 accelerators on 5 nodes" in run(world, "check")
    assert world.api.get("AcceleratorPool", "gpu")["status"]["out"] == {"nodes": 5, "devices": 40}


def test_a_request_that_has_ended_is_no_reason_and_a_dead_operator_is_no_actor():
    world = Repairs(steps=["Cordon"])
    machine = world.machines[0]
    world.run(5 * MINUTE)
    world.ask(machine, "Reboot")
    world.run(5 * MINUTE)
    world.operator.stop()
    world.api.patch("Lease", "accelpool", {"spec": {"holderIdentity": ""}}, "accelpool-system")
    world.api.patch_status("Node", machine.name, {"allocatable": {GPU: "0"}})
    [found] = out(world).values()
    assert ("asked for" in found["why"], found["needsPerson"]) == (False, True)


def test_a_node_that_the_taint_keeps_closed_after_an_uncordon_needs_a_person():
    world = Repairs(steps=["Cordon"])
    machine = world.machines[0]
    machine.kubelet.xid_code = 79
    machine.breaks("xid")
    world.run(5 * MINUTE)
    machine.uncordon()
    world.run(5 * MINUTE)
    assert out(world)[machine.name]["whoMustAct"] == "platform team"
    assert f"--step STEP, or accelpool accept {machine.name} --reason TEXT" in machine.message


@pytest.mark.parametrize(("steps", "who"), [(["Cordon"], "platform team"), (["Cordon", "Reboot"], "accelpool")])
def test_damage_that_the_pool_cannot_cure_needs_a_person_from_the_start(steps, who):
    world = Repairs(steps=steps)
    machine = world.machines[0]
    machine.kubelet.xid_code = 48
    machine.breaks("xid", "reboot")
    world.run(GRACE / 2)
    [found] = out(world).values()
    assert (found["whoMustAct"], "is taken before" in machine.message) == (who, who == "accelpool")


def test_a_hold_says_that_a_job_still_runs_and_that_it_is_overdue():
    world = Repairs(steps=["Cordon"])
    machine = world.machines[0]
    world.place(machine, "train", gpus=8)
    world.ask(machine, "Hold", until=rfc3339(world.now + MINUTE))
    world.run(5 * MINUTE)
    [found] = out(world).values()
    assert ("default/train" in found["waitsFor"], "overdue since" in found["waitsFor"]) == (True, True)
    assert found["next"] == f"accelpool explain {machine.name}"


def test_a_hold_shows_the_fault_of_its_node_and_claims_no_repair_when_it_ends():
    world = Repairs(steps=["Cordon"])
    broken, sound = world.machines[:2]
    holds = [world.ask(each, "Hold") for each in (broken, sound)]
    world.run(MINUTE)
    broken.breaks("lost")
    world.run(MINUTE)
    assert "7 of 8" in out(world)[broken.name]["why"] and "to be mended" in out(world)[broken.name]["waitsFor"]
    sound.reboot()
    world.run(1)
    world.run_until(lambda: sound.reason == "AllAdvertised")
    holds[1].cancel()
    world.run(5)
    assert out(world)[sound.name]["why"] == "Its hold or its request has ended."


def test_a_halted_rollout_shows_on_its_pools_line():
    world = Shipped(3, {"home": "rack"})
    world.run(12 * MINUTE)
    assert "halted" not in run(world, "status")
    world.pool.edit(plugin={"image": "example.com/k8s-device-plugin:crash"})
    world.run(30 * MINUTE)
    assert "active, with its rollout halted" in run(world, "status")


def test_an_accepted_loss_is_still_unusable_and_is_not_taken_for_a_device_in_use():
    world = Repairs(1, steps=["Cordon"])
    machine = world.machines[0]
    machine.breaks("xid")
    world.run(5 * MINUTE)
    world.ask(machine, "Accept")
    pod = Workload(gpus=8, owner=None).pod("waiting", "", "x")
    del pod["spec"]["nodeName"]
    world.api.create(pod, "default")
    world.run(5 * MINUTE)
    refused = {
        "type": "PodScheduled",
        "status": "False",
        "reason": "Unschedulable",
        "message": "0/1 nodes are available",
    }
    world.api.patch_status("Pod", "waiting", {"conditions": [refused]}, "default")
    assert "1 of 8 accelerators paid for and unusable" in run(world, "check")
    said = run(world, "why", "waiting", "-n", "default")
    assert ("Too few devices" in said, "in use" in said) == (True, False), said


def test_a_new_fault_is_not_said_to_have_outlasted_the_reboot_that_cured_another():
    world = Repairs(steps=["Cordon", "Reboot"])
    machine = world.machines[0]
    machine.breaks("lost", "reboot")
    world.run(30 * MINUTE)
    machine.kubelet.xid_code = 79
    machine.breaks("xid")
    world.run(5 * MINUTE)
    assert "cured an earlier fault" in advice(world, machine)


def test_a_pause_and_a_broken_node_that_it_leaves_open_both_show():
    world = Repairs()
    world.api.patch("AcceleratorPool", "gpu", {"metadata": {"annotations": {"accelpool.io/paused": "freeze"}}})
    world.machines[0].breaks("xid")
    world.run(5 * MINUTE)
    said = run(world, "status")
    assert all(words in said for words in ("paused by", "still open to jobs: 1 node", "No node is closed"))
    assert world.machines[0].name not in said


def test_a_repeat_offender_on_premises_is_the_vendors():
    world = Repairs(steps=["Cordon"])
    machine = world.add(home="rack")
    for _ in range(3):
        machine.kubelet.xid_code = 79
        machine.breaks("xid", "reboot")
        world.run(3 * GRACE)
        machine.reboot()
        world.visit(2 * DAY, times=1)
    [found] = out(world).values()
    assert (found["whoMustAct"], found["next"]) == (
        "vendor",
        f"accelpool collect case-{machine.name} --node {machine.name}",
    )
    assert "Call the vendor" in machine.message and f"unhold {machine.name} --test" in machine.message


@pytest.mark.parametrize("columns", [None, 80])
def test_no_line_is_wider_than_the_screen_whatever_the_cluster_holds(monkeypatch, columns):
    nodes = [node(resources={GPU: 0}, name=f"{number}{'n' * 250}") for number in range(3)]
    on_a_screen(monkeypatch, columns) if columns else None
    said = accelpool("status", "-f", "-", "--now", NOON, stdin=json.dumps(nodes)).stdout
    assert "no pool was found" in said and max(map(len, said.splitlines())) <= (columns or 120)


def test_it_fits_one_screen_and_counts_the_rest(monkeypatch):
    nodes = json.dumps([node(resources={GPU: 0}, name=f"n{number}") for number in range(40)])
    on_a_screen(monkeypatch, 120, 24)
    lines = accelpool("status", "-f", "-", "--now", NOON, stdin=nodes).stdout.splitlines()
    assert len(lines) < 24 and lines[-1].endswith("-o wide shows them all.")
    assert accelpool("status", "-f", "-", "--now", NOON, "-o", "wide", stdin=nodes).stdout.count("Next") == 40


def test_check_folds_healthy_nodes_and_wraps_on_a_screen(monkeypatch):
    nodes = [node(resources={GPU: 8 - (n == 0)}, name=f"ip-10-0-1-{n}.us-west-2.compute.internal") for n in range(30)]
    on_a_screen(monkeypatch, 100)
    lines = accelpool("check", "-f", "-", "--now", NOON, stdin=json.dumps(nodes)).stdout.splitlines()
    assert (lines[2], max(map(len, lines)) <= 100) == ("29 Healthy nodes; -o wide lists every node.", True)


def advice(world, machine):
    [row] = [each for each in json.loads(run(world, "check", "-o", "json"))["nodes"] if each["name"] == machine.name]
    return row["message"]


def test_check_advises_no_step_that_would_kill_a_job_is_queued_or_has_failed():
    world = Repairs(steps=["Cordon"])
    machine = world.machines[0]
    job = world.place(machine, "train", gpus=1)
    world.run(5 * MINUTE)
    machine.kubelet.xid_code = 79
    machine.breaks("xid")
    world.run(3 * GRACE)
    assert "Once the node is idle, reboot the node" in advice(world, machine)
    world.ask(machine, "Reboot")
    world.run(GRACE)
    assert advice(world, machine).endswith("a Reboot queued or under way, so do not make one by hand.")
    world.api.patch("Node", machine.name, {"metadata": {"labels": {"accelpool.io/do-not-repair": "true"}}})
    assert "queued" not in advice(world, machine)
    world.api.patch("Node", machine.name, {"metadata": {"labels": {"accelpool.io/do-not-repair": None}}})
    machine.finish(job)
    world.run(30 * MINUTE)
    assert advice(world, machine).endswith("the fault is still there. Replace the machine, or have it mended.")


@pytest.mark.parametrize("text", ["{{ .Values.image }}: [", '{"name": "a package"}', "\0\xff"])
def test_a_foreign_file_in_a_folder_is_a_warning(tmp_path, text):
    (tmp_path / "nodes.json").write_text(json.dumps(node(resources={GPU: 8})))
    (tmp_path / "other.yaml").write_text(text, "latin-1")
    result = accelpool("check", "-f", str(tmp_path), "--now", NOON)
    assert (result.exit_code, result.stderr.count("Warning"), "other.yaml" in result.stderr) == (0, 1, True)


def test_a_held_node_names_the_test_that_was_asked_for_and_gives_no_command_that_skips_it():
    world = Repairs(steps=["Cordon"])
    machine = world.machines[0]
    world.place(machine, "train", gpus=8)
    world.ask(machine, "Hold")
    world.run(MINUTE)
    world.ask(machine, "SelfTest")
    world.run(MINUTE)
    [found] = out(world).values()
    assert (found["whoMustAct"], found["next"]) == ("job's owner", f"accelpool explain {machine.name}")
    assert "self-test" in found["waitsFor"] and "unhold" not in run(world, "explain", machine.name)


def test_a_rebooted_node_whose_test_waits_for_a_pause_says_so():
    world = Repairs()
    world.pool.edit(health={"selfTest": {"when": ["AfterRepair"]}})
    machine = world.machines[0]
    world.run(5 * MINUTE)
    world.ask(machine, "Reboot")
    world.run_until(lambda: machine.rebooting)
    world.pool.pause("a freeze")
    world.run(15 * MINUTE)
    [found] = out(world).values()
    assert (found["whoMustAct"], found["next"]) == ("platform team", "accelpool resume gpu")
    assert "once the pool is resumed" in machine.message and "has until" not in run(world, "explain", machine.name)


def test_a_held_node_with_a_fault_is_told_the_step_that_may_cure_it():
    world = Repairs(steps=["Cordon"])
    held = world.machines[0]
    world.run(5 * MINUTE)
    world.ask(held, "Hold", reason="a new fan")
    world.run(MINUTE)
    held.breaks("lost")
    world.run(5 * MINUTE)
    assert out(world)[held.name]["next"] == f"accelpool repair {held.name} --step Reboot --reason TEXT"
