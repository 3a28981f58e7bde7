"""accept, hold, pause and rolling repairs, through the commands and under the chart's own rights."""

import json

from sandbox.harness.waiting import stays, wait_for, wait_until_equal
from tests.cluster.repairs import (
    P5,
    PATIENCE,
    accelpool,
    built_in,
    evictions,
    record,
    repairing,
    request,
    settled,
    told,
)
from tests.cluster.test_cases import run

UNSAFE = "accelpool.io/unsafe"


def taints(machine):
    return {taint["key"] for taint in machine.node["spec"].get("taints", ()) if taint["key"].startswith("accelpool")}


def fleet(cluster, size, **remediation):
    machines = cluster.start_aws().group("gpu", P5, size, **built_in()).machines
    settled(*machines)
    cluster.start_operator()
    pool = repairing(cluster, startup="3s", **remediation)
    pool.wait_healthy(size)
    return pool, machines


def test_the_unsafe_taint_outlasts_an_uncordon_locks_out_no_plugin_and_goes_with_accept(cluster):
    machine = cluster.add_node("p5", P5, labels={"team": "gpu"})
    operator = cluster.start_operator()
    pool = repairing(cluster, steps=["Cordon"])
    pool.edit(plugin={"tolerations": [{"key": "example.com/gpu", "operator": "Exists"}]})
    pool.wait_healthy(1)
    machine.xid(48)
    wait_until_equal(lambda: taints(machine), {UNSAFE})
    cluster.kubectl("uncordon", "p5")
    cluster.kubectl("delete", "pod", "-n", "accelpool-system", machine.plugin_pod_history[-1])
    assert "8 of 8" in told(machine, "which its restart does not cure") and taints(machine) == {UNSAFE}
    assert "Phase Overridden, since" in accelpool(cluster, "explain", "p5")

    assert "created" in accelpool(cluster, "accept", "p5", "--reason", "a known false alarm")
    wait_until_equal(lambda: taints(machine), set())
    explained = accelpool(cluster, "explain", "p5")
    assert "(unverified) at 20" in explained and '"a known false alarm"' in explained
    assert not cluster.audit.denied() and "Traceback" not in operator.log


def test_a_hold_is_kept_through_an_uncordon_and_unhold_can_test_first(cluster):
    pool, (machine,) = fleet(cluster, 1, steps=["Cordon"])
    pool.edit(health={"selfTest": {"image": "registry.example/test:fails", "command": ["test"]}})
    assert "is not on hold" in run(cluster, "unhold", machine.name).stderr
    accelpool(cluster, "hold", machine.name, "--reason", "a new fan", "--for", "3d")
    wait_until_equal(lambda: taints(machine), {"accelpool.io/hold"})
    cluster.kubectl("uncordon", machine.name)
    wait_for(lambda: machine.cordoned)
    explained = accelpool(cluster, "explain", machine.name)
    assert "Phase Held" in explained and '"a new fan". It is due back at' in explained

    failed = run(cluster, "unhold", machine.name, "--test")
    assert (failed.returncode, "stays on hold" in failed.stderr, record(machine)["phase"]) == (1, True, "Held")
    pool.edit(health={"selfTest": {"image": "registry.example/test:1"}})
    wait_until_equal(lambda: machine.condition()["reason"], "AllAdvertised")
    assert run(cluster, "unhold", machine.name, "--test").returncode == 0
    wait_for(lambda: not machine.cordoned and not taints(machine))


def test_unhold_promises_no_reopening_of_a_node_that_is_still_broken(cluster):
    _, (machine,) = fleet(cluster, 1, steps=["Cordon"])
    accelpool(cluster, "hold", machine.name, "--reason", "a new GPU")
    machine.xid(48)
    wait_until_equal(lambda: machine.condition()["reason"], "DevicesUnhealthy")
    assert "still has the fault DevicesUnhealthy" in run(cluster, "unhold", machine.name).stderr


def test_accept_and_unhold_say_at_once_what_a_held_node_on_seven_gpus_needs(cluster):
    _, (machine,) = fleet(cluster, 1, steps=["Cordon"])
    accelpool(cluster, "hold", machine.name, "--reason", "a new GPU")
    machine.lose_device()
    wait_until_equal(lambda: machine.condition()["reason"], "DevicesMissing")
    assert f"run accelpool unhold {machine.name}" in run(cluster, "accept", machine.name, "--reason=no part").stderr
    wait_until_equal(lambda: machine.condition()["reason"], "Accepted")
    refused = run(cluster, "unhold", machine.name, "--test")
    assert (refused.returncode, "leave out --test" in refused.stderr, record(machine)["phase"]) == (2, True, "Held")


def test_a_case_does_not_call_a_node_sound_that_has_yet_to_be_judged(cluster, tmp_path):
    pool, (machine,) = fleet(cluster, 1, steps=["Cordon"])
    pool.edit(health={"startupGrace": "10m"})
    machine.lose_device()
    wait_until_equal(lambda: machine.condition()["reason"], "Starting")
    accelpool(cluster, "collect", str(tmp_path / "case"), "--node", machine.name)
    assert "Seen now\n  No verdict (Starting): 7 of 8" in (tmp_path / "case/case.txt").read_text()


def test_unhold_promises_no_reopening_of_a_node_that_someone_else_had_cordoned(cluster):
    _, (machine,) = fleet(cluster, 1, steps=["Cordon"])
    cluster.kubectl("cordon", machine.name)
    accelpool(cluster, "hold", machine.name, "--reason", "a new fan")
    wait_until_equal(lambda: taints(machine), {"accelpool.io/hold"})
    assert f"until you run kubectl uncordon {machine.name}" in run(cluster, "unhold", machine.name).stderr
    wait_until_equal(lambda: taints(machine), set())
    assert machine.cordoned


def test_a_hold_that_cannot_take_effect_says_so_and_stands(cluster):
    pool, (machine,) = fleet(cluster, 1, steps=["Cordon"])
    pool.edit(dryRun=True)
    asked = run(cluster, "hold", machine.name, "--reason", "a new fan")
    assert (asked.returncode, "jobs may still start there. It waits, as the pool has dryRun" in asked.stderr) == (
        1,
        True,
    )
    assert (machine.cordoned, "asks for a Hold" in accelpool(cluster, "explain", machine.name)) == (False, True)
    pool.edit(dryRun=False)
    wait_for(lambda: machine.cordoned)


def test_a_pause_shows_wherever_the_pool_does_and_resume_names_dry_run(cluster):
    pool, (machine,) = fleet(cluster, 1, steps=["Cordon"])
    assert "there is no pool gpus" in run(cluster, "pause", "gpus", "--reason=x").stderr
    accelpool(cluster, "pause", "gpu", "--reason", "a change freeze")
    assert '"a change freeze"' in pool.wait_condition("Paused", "True", "Paused")
    machine.lose_device()
    told(machine, "Paused: would cordon it")
    assert "a change freeze" in accelpool(cluster, "check") and "was paused by" in accelpool(
        cluster, "explain", machine.name
    )
    assert cluster.kubectl("get", "accelpool").split()[-2] == "True"
    asked = run(cluster, "repair", machine.name, "--step=RestartPlugin", "--reason=x")
    assert "nothing starts in pool gpu for now, as the pool is paused" in asked.stderr
    cluster.kubectl("delete", asked.stdout.split()[0])

    pool.edit(dryRun=True)
    assert "still has spec.dryRun set" in accelpool(cluster, "resume", "gpu")
    stays(lambda: not machine.cordoned, 2)
    pool.edit(dryRun=False)
    wait_for(lambda: machine.cordoned)


def test_a_rolling_reboot_shows_its_progress_and_stops_at_a_node_that_does_not_come_back(cluster):
    _, machines = fleet(cluster, 3, steps=[], maxConcurrent=1, deadlines={"reboot": "10s"})
    arguments = "repair", "-l", "team=gpu", "--step=Reboot", "--reason=a new kernel", "--wait"
    done = run(cluster, *arguments)
    assert (done.returncode, [machine.reboots for machine in machines]) == (0, [1, 1, 1]), done
    assert "[3/3] " in done.stdout and done.stdout.endswith("3 Succeeded.\n")

    for machine in machines:
        machine.survives_reboot = False
    stopped = run(cluster, *arguments)
    assert (stopped.returncode, stopped.stdout.splitlines()[-1]) == (1, "2 Cancelled, 1 Failed."), stopped
    assert "no member of a pool matches team=cpu" in run(cluster, "repair", "-l", "team=cpu", *arguments[3:]).stderr


def test_a_roll_stops_for_every_node_when_one_comes_back_whole_and_then_fails(cluster):
    pool, machines = fleet(cluster, 3, steps=[], maxConcurrent=1, deadlines={"reboot": "30s"})
    first, second, protected = machines
    pool.edit(health={"grace": "12s"})
    cluster.api.patch("Node", protected.name, {"metadata": {"labels": {"accelpool.io/do-not-repair": "true"}}})

    def ask(machine):
        asked = request(machine, "Reboot")
        asked["spec"]["request"]["batch"] = "kernel"
        cluster.api.create(asked)

    def phases():
        return [cluster.api.get("AcceleratorRepair", each.name)["status"]["phase"] for each in machines]

    ask(first)
    wait_for(lambda: first.reboots, timeout=PATIENCE)
    ask(second)
    ask(protected)
    told(first, "must now stay sound")
    first.xid(48)
    wait_until_equal(phases, ["Failed", "Cancelled", "Cancelled"], timeout=PATIENCE)
    assert [machine.reboots for machine in machines] == [1, 0, 0]


def test_evict_after_frees_a_node_from_its_job_once_the_owner_has_been_told(cluster):
    _, (machine,) = fleet(cluster, 1, steps=[])
    job = cluster.workloads.job(machine)
    done = run(cluster, "repair", machine.name, "--step=Reboot", "--reason=it hangs", "--evict-after=6s", "--wait")
    assert (done.returncode, evictions(cluster)) == (0, [job["metadata"]["name"]]), done
    told_owner = cluster.api.list(
        "Event", "default", fields=f"involvedObject.name={job['metadata']['name']},reason=NodeRepairRequested"
    )
    assert "may be evicted from" in told_owner[0]["message"]
    [past] = json.loads(run(cluster, "history", "-o", "json").stdout)["repairs"]
    assert past["request"]["evictAfter"] == "6s" and past["request"]["by"]


def test_release_removes_the_taint_and_refuses_a_name_that_is_no_pools(cluster):
    machine = cluster.add_node("p5", P5, labels={"team": "gpu"})
    operator = cluster.start_operator()
    pool = repairing(cluster, steps=["Cordon"])
    pool.wait_healthy(1)
    machine.xid(48)
    wait_until_equal(lambda: taints(machine), {UNSAFE})
    pool.delete()
    wait_for(lambda: not machine.cordoned)
    operator.kill()
    cluster.api.delete("Lease", "accelpool", "accelpool-system")
    refused = run(cluster, "release", "gpus")
    assert (refused.returncode, "there is no pool gpus" in refused.stderr, taints(machine)) == (2, True, {UNSAFE})
    assert f"its taint {UNSAFE} removed" in run(cluster, "release", "gpu").stdout and not taints(machine)


def test_a_job_of_ours_that_comes_back_from_a_backup_is_deleted_before_it_runs(cluster):
    _, (machine,) = fleet(cluster, 1, steps=[])
    labels = {"app.kubernetes.io/managed-by": "accelpool", "accelpool.io/pool": "gpu"}
    metadata = {
        "name": "accelpool-reboot-0123456789",
        "labels": labels,
        "annotations": {"accelpool.io/node": machine.name},
    }
    pod = {"restartPolicy": "Never", "containers": [{"name": "reboot", "image": "registry.example/reboot:missing"}]}
    cluster.api.create(
        {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"template": {"spec": pod}}},
        "accelpool-system",
    )
    wait_until_equal(lambda: cluster.api.list("Job", "accelpool-system"), [])
