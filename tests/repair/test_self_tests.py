"""When a node is tested, and what follows."""

from dataclasses import replace

import pytest

from sandbox.nodes.self_tests import is_self_test
from sandbox.simulation import workloads
from sandbox.simulation.apiserver import policies
from sandbox.simulation.clock import HOUR, MINUTE
from sandbox.simulation.hunt.scene import PROVIDERS
from sandbox.simulation.machine import TAKES
from sandbox.simulation.pool import DEADLINE, GRACE, STARTUP_GRACE
from tests.simulation.scenarios import DO_NOT_REPAIR, DRAIN, SOON, Repairs

TAINT = "example.com/new"
TEST = 15
"""Enough for one run."""


def with_test(*when, healthy=2, settings=(), **options):
    world = Repairs(healthy=healthy, **options)
    world.pool.edit(health={"startupTaint": TAINT, "selfTest": {"when": when, "timeout": "1m", **dict(settings)}})
    return world


def own(tag):
    return {"image": f"registry.example/test:{tag}", "command": ["test"]}


def pods(world):
    return list(filter(is_self_test, world.server.store.all("Pod")))


def is_tainted(node):
    return bool(node.node["spec"].get("taints"))


def test_no_test_runs_unless_the_pool_asks():
    world = with_test()
    node = world.add(age=0, taints=[TAINT])
    world.run(MINUTE)
    assert (world.done(), is_tainted(node)) == ([], False)


def test_a_new_node_keeps_its_taint_until_it_has_passed_and_old_nodes_are_left_alone():
    world = with_test("Join")
    node = world.add(age=0, taints=[TAINT])
    world.run(SOON)
    assert (node.reason, is_tainted(node)) == ("Testing", True)
    world.run(TEST)
    assert (node.reason, is_tainted(node), pods(world)) == ("AllAdvertised", False, [])
    world.visit(HOUR)
    assert world.done() == world.done(node) == ["SelfTest"]


def test_a_failure_is_tried_once_more_and_counts_only_if_it_fails_again():
    world = with_test("Join", steps=[])
    flaky, bad = (world.add(age=0, taints=[TAINT], fault="bad memory") for _ in range(2))
    world.pool.edit(remediation={"maxUnhealthy": 2})
    world.run_until(lambda: "tried once more" in flaky.message)
    flaky.recovers()
    world.run(STARTUP_GRACE)
    assert [(node.reason, is_tainted(node)) for node in (flaky, bad)] == [
        ("AllAdvertised", False),
        ("SelfTestFailed", True),
    ]
    assert world.done() == ["SelfTest"] * 4
    assert "GPU 3 (GPU-3f2a): A row remap is pending" in bad.message


@pytest.mark.parametrize("tag", ["hangs", "crash", "missing", "refused"])
def test_a_test_that_could_not_run_is_a_warning_and_the_node_goes_on(tag):
    world = with_test("Join", settings=own(tag))
    if tag == "refused":
        world.server.admission.append(policies.refuse("Pod", "create", when=lambda write: is_self_test(write.body)))
    node = world.add(age=0, taints=[TAINT])
    world.run(MINUTE + TEST)
    assert (node.reason, is_tainted(node), pods(world)) == ("AllAdvertised", False, [])
    assert "Warning: its self-test could not run" in node.message


def test_after_a_repair_the_cordon_stays_until_it_passes_and_a_failure_leads_to_the_next_step():
    world = with_test("Idle", "AfterRepair", steps=["Reboot", "Recycle"], deadlines={"reboot": "1h"})
    node = world.machines[0]
    world.run(GRACE)
    world.effects.clear()
    node.breaks("lost", "reboot")
    node.breaks("bad memory")
    world.run(GRACE + DRAIN + TAKES + STARTUP_GRACE + GRACE + DRAIN)
    assert world.done(node) == ["Cordon", "Reboot", "SelfTest", "SelfTest", "Recycle"]


def test_a_count_that_lies_is_found_when_idle_and_cured_by_a_reboot_that_the_test_confirms():
    world = with_test("Idle")
    node = world.add(fault="bad memory", cured_by="reboot")
    world.run(5 * MINUTE)
    assert world.done(node) == ["SelfTest", "SelfTest", "Cordon", "Reboot", "SelfTest", "Uncordon"]


def test_idle_nodes_are_tested_once_in_each_period_a_few_at_a_time_and_busy_or_held_ones_never():
    world = with_test("Idle", healthy=9, settings={"every": "10m"}, maxUnhealthy="100%")
    busy, held, marked, *idle = world.machines
    world.place(busy, gpus=1, resource="volcano.sh/vgpu-number")
    held.label(DO_NOT_REPAIR)
    marked.label("accelpool.io/busy")
    at_once = []
    world.server.store.watchers["Pod"].append(lambda _: at_once.append(len(pods(world))))
    world.run(2 * MINUTE)
    world.skip(9 * MINUTE)
    world.run(2 * MINUTE)
    assert [len(world.done(node)) for node in world.machines] == [0, 0, 0, *[2] * len(idle)]
    assert max(at_once) == 4


def test_a_test_makes_way_for_work_that_the_scheduler_cannot_see():
    world = with_test("Idle", healthy=1, settings=own("hangs"))
    world.run_until(lambda: pods(world))
    world.place(world.machines[0], claim=True)
    world.run(GRACE)
    assert (pods(world), world.machines[0].message) == ([], "8 of 8 nvidia.com/gpu on p5.48xlarge.")


@pytest.mark.parametrize("fault", [None, "bad memory"])
def test_pods_that_keep_failing_get_their_node_tested(fault):
    world = with_test("Suspicion", steps=[])
    node = world.add(fault=fault)
    for _ in range(3):
        assert world.done() == []
        run = node.kubelet.pods[world.place(node, gpus=1)["metadata"]["uid"]]
        with node.kubelet.acting():
            run.finish(0, succeeded=False)
        world.run(SOON)
    world.run(GRACE + 2 * TEST)
    assert node.reason == ("SelfTestFailed" if fault else "AllAdvertised")
    assert fault or "passed its self-test" in node.message


def test_a_test_that_fails_everywhere_stops_and_gets_no_node_rebooted_until_it_is_mended():
    world = with_test("Idle", healthy=10, settings=own("fails"))
    world.run(4 * MINUTE)
    assert set(world.done()) <= {"SelfTest", "Cordon"}
    assert world.done().count("Cordon") <= 2
    assert [node.reason for node in world.machines].count("SelfTestFailed") == 3
    world.pool.edit(health={"selfTest": own("1")})
    world.run(4 * MINUTE)
    assert {(node.reason, node.cordoned_by) for node in world.machines} == {("AllAdvertised", None)}
    assert "Reboot" not in world.done()


@pytest.mark.parametrize("meanwhile", ["nothing", "the pool is deleted", "the test is turned off", "dryRun"])
def test_a_pod_is_cleaned_up_after_a_crash(meanwhile):
    world = with_test("Idle", healthy=1)
    world.die_when(lambda: pods(world))
    if meanwhile == "the pool is deleted":
        world.pool.delete()
    elif meanwhile != "nothing":
        world.pool.edit(**{"dryRun": True} if meanwhile == "dryRun" else {"health": {"selfTest": None}})
    world.skip(TEST)
    world.run(GRACE)
    assert (world.done(), pods(world)) == (["SelfTest"], [])


def test_a_node_under_dra_is_tested_through_a_claim_on_every_device():
    world = with_test("Join", healthy=0)
    world.api.create(workloads.dra_driver("dra"))
    node = world.add(age=0, taints=[TAINT], labels={"needs-plugin": "false"})
    world.run_until(lambda: world.server.store.all("ResourceClaim"))
    (claim,) = world.server.store.all("ResourceClaim")
    assert claim["spec"]["devices"]["requests"][0]["exactly"]["allocationMode"] == "All"
    world.run(GRACE)
    assert (is_tainted(node), "Warning" in node.message) == (False, False)


def asked_for(pod):
    (container,) = pod["spec"]["containers"]
    return container["resources"]["limits"]["nvidia.com/gpu"], container["args"][-1]


def test_the_pools_timeout_reaches_the_test_and_a_shared_gpu_gets_a_light_one():
    world = with_test("Idle", healthy=1)
    world.add(labels={"nvidia.com/gpu.sharing-strategy": "mps"})
    world.run_until(lambda: len(pods(world)) == 2)
    assert sorted(map(asked_for, pods(world))) == [("1", "--light"), ("8", "--timeout=40")]


def test_a_test_that_is_refused_several_shares_asks_for_one_from_then_on(monkeypatch):
    world, asked = with_test("Idle", healthy=1, settings={"every": "2m"}), []
    (node,) = world.machines

    def allocate(pod, wanted):
        asked.extend(wanted.values())
        return "maximum request size for shared resources is 1" if sum(wanted.values()) > 1 else None

    monkeypatch.setattr(node.kubelet.devices, "allocate", allocate)
    world.run(4 * MINUTE)
    assert (asked, node.reason, "Warning" in node.message) == ([8, 1, 1], "AllAdvertised", False)


def test_passes_of_an_earlier_built_in_test_do_not_vouch_for_a_new_one():
    world = Repairs()
    world.pool.edit(health={"selfTest": {"when": ["Idle"]}})
    world.run(3 * MINUTE)
    assert world.done().count("SelfTest") == 4
    options = world.operator.options
    world.skip(1)
    world.operator.options = replace(options, installation=replace(options.installation, image="accelpool:fails"))
    new = world.add()
    world.run(8 * MINUTE)
    assert (new.reason, world.done(new)) == ("SelfTestFailed", ["SelfTest", "SelfTest", "Cordon"])


@pytest.mark.parametrize(
    ("fault", "old", "new", "ends_as"),
    [("bad memory", "1", "crash", ("SelfTestFailed", True)), (None, "fails", "1", ("AllAdvertised", False))],
)
def test_a_second_try_ends_although_the_test_is_changed(fault, old, new, ends_as):
    world = with_test("Join", settings=own(old), steps=["Cordon"])
    node = world.add(age=0, fault=fault)
    world.run_until(lambda: world.done(node) == ["SelfTest", "SelfTest"])
    world.pool.edit(health={"selfTest": own(new)})
    world.run(5 * MINUTE)
    assert (node.reason, "Cordon" in world.done(node)) == ends_as


def test_a_test_that_begins_to_fail_everywhere_costs_no_machine_on_the_word_of_an_old_pass(monkeypatch):
    world = with_test("Idle", healthy=4, settings=own("latest") | {"every": "1h"})
    world.run(3 * MINUTE)
    busy, *idle = world.machines
    world.place(busy, gpus=8)
    world.skip(HOUR)
    monkeypatch.setattr("sandbox.nodes.pods.self_test_result", lambda *_: (1, "no licence server"))
    world.run(10 * MINUTE)
    assert not {"Reboot", "Recycle"} & set(world.done())
    assert all("check the test before the machine" in node.message for node in idle)


def test_a_test_that_breaks_after_it_has_passed_costs_one_machine_and_not_each_successor(monkeypatch):
    world = with_test("Idle", "Join", healthy=6, settings=own("1") | {"every": "1h"})
    world.run(3 * MINUTE)
    for busy in world.machines[1:]:
        world.place(busy, gpus=8)
    world.skip(HOUR)
    monkeypatch.setattr("sandbox.nodes.pods.self_test_result", lambda *_: (1, "no licence server"))
    world.run(30 * MINUTE)
    assert [step for step in world.done() if step in ("Reboot", "Recycle")] == ["Reboot", "Recycle"]
    assert world.guards() == ["ReplacementsFailing"] and "Check the test" in world.machines[-1].message


def test_two_nodes_that_have_failed_do_not_each_wait_for_the_other():
    world = with_test("Join", healthy=0, steps=["Cordon"], maxConcurrent=2, maxUnhealthy="100%")
    for fault in (None, "bad memory", None, "bad memory"):
        world.add(age=0, taints=[TAINT], fault=fault, cured_by="reboot")
        world.run(STARTUP_GRACE + 2 * GRACE)
    world.operator.planning_takes = 0.1
    world.pool.edit(remediation={"steps": ["Cordon", "Reboot"]})
    world.run(GRACE + DRAIN)
    assert world.done().count("Reboot") == 1
    world.run_until(lambda: world.done().count("Uncordon") == 2)


def test_a_test_that_fails_on_a_machine_that_is_being_terminated_does_not_free_its_slot():
    world = with_test("Join", "AfterRepair", "Idle", maxUnhealthy="100%", **PROVIDERS["cluster api"])
    world.run(STARTUP_GRACE)
    slow = world.add(home="cluster api", age=0, fault="bad memory")
    slow.takes = DEADLINE + 2 * GRACE
    world.run_until(lambda: "Reboot" in world.done(slow))
    waiting = world.add(home="cluster api", fault="lost", cured_by="reboot")
    world.run_until(lambda: "Recycle" in world.done(slow) or "Reboot" in world.done(waiting))
    world.run(DEADLINE - GRACE)
    assert (slow.reason, world.guard(waiting)) == ("SelfTestFailed", "ConcurrencyLimit")


def test_a_failure_stands_when_a_pool_with_no_test_takes_the_node_over():
    world = with_test("Join", steps=["Cordon"])
    node = world.add(age=0, fault="bad memory")
    world.run(5 * MINUTE)
    world.add_pool("above", priority=9, plugin={"mode": "External"})
    world.run(5 * MINUTE)
    assert (node.labels["accelpool.io/pool"], node.reason) == ("above", "SelfTestFailed")
    assert "Uncordon" not in world.done()
