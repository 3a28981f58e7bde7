"""A self-test whose container is given no devices says nothing by itself. A probe tells whose fault that is."""

from sandbox.simulation.clock import MINUTE
from tests.repair.test_bad_roll import roll
from tests.repair.test_dark_after_a_failed_step import fleet
from tests.repair.test_kept_closed import is_open

TAINT = "startup-taint.cluster-autoscaler.kubernetes.io/accelpool"


def test_a_roll_stops_at_a_kernel_that_breaks_the_runtimes_hook():
    world, first = fleet(health={"selfTest": {"when": ["AfterRepair"]}})
    requests = roll(world, "broken hook")
    world.run(30 * MINUTE)
    assert [each.phase for each in requests] == ["Failed"] + ["Cancelled"] * 4
    assert (first.reason, "Uncordon" in world.done()) == ("ContainerStartFailing", False)


def join_with_a_broken_hook(**health):
    world, _ = fleet(health={"startupTaint": TAINT, "selfTest": {"when": ["Join"]}, **health})
    return world, world.add(age=0, fault="broken hook", taints=[f"{TAINT}:NoSchedule"])


def test_a_new_node_keeps_its_startup_taint():
    world, node = join_with_a_broken_hook()
    world.run(30 * MINUTE)
    assert (node.reason, TAINT in node.taints) == ("ContainerStartFailing", True)


def test_a_node_whose_hook_works_again_is_opened_by_the_probe():
    world, node = join_with_a_broken_hook()
    world.run_until(lambda: "must pass our probe" in node.message)
    node.recovers()
    world.run(2 * MINUTE)
    assert is_open(node) and TAINT not in node.taints and "Cordon" not in world.done()


def test_with_no_probe_it_is_only_a_warning():
    world, node = join_with_a_broken_hook(probe=False)
    world.run(2 * MINUTE)
    assert TAINT not in node.taints
