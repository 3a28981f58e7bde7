"""A failed self-test closes a node at once, unless the fault was accepted, or may have been mended since."""

import pytest

from sandbox.simulation.clock import DAY, MINUTE
from tests.repair.test_dark_after_a_failed_step import fleet
from tests.repair.test_kept_closed import is_open, upgrade_driver
from tests.simulation.scenarios import EVERY_STEP


def accepted_with(fault, when):
    world, node = fleet(health={"selfTest": {"when": when}}, remediation={"steps": EVERY_STEP})
    node.breaks(fault)
    world.run(8 * MINUTE)
    world.ask(node, "Accept")
    world.run(3 * MINUTE)
    return world, node


@pytest.mark.parametrize("occasion", ["AfterRepair", "Idle", "a request"])
def test_an_accepted_narrow_link_costs_no_reboot(occasion):
    world, node = accepted_with("narrow link", [] if occasion == "a request" else [occasion])
    if occasion == "a request":
        world.ask(node, "SelfTest")
    world.later(DAY, 10 * MINUTE)
    assert "SelfTest" in world.done(node) and "Reboot" not in world.done(node)
    assert (node.reason, is_open(node)) == ("Accepted", True)


def test_an_accepted_port_excuses_no_bad_memory():
    world, node = accepted_with("port down", ["Idle"])
    node.breaks("bad memory")
    world.later(DAY, 3 * MINUTE)
    assert not is_open(node)


def test_the_test_counts_again_once_the_accepted_fault_has_gone():
    world, node = accepted_with("narrow link", ["AfterRepair", "Idle"])
    node.recovers()
    world.run(5 * MINUTE)
    assert node.reason == "AllAdvertised"
    node.breaks("bad memory")
    world.later(DAY, 3 * MINUTE)
    assert not is_open(node)


def test_a_new_node_that_has_failed_twice_waits_for_no_grace():
    world, _ = fleet(health={"selfTest": {"when": ["Join", "Idle"]}})
    node = world.add(age=0, fault="bad memory")
    world.run(MINUTE)
    assert (node.reason, is_open(node)) == ("SelfTestFailed", False)


def failed_under(how):
    """As when a driver is reloaded by hand, and its fabric manager is started some minutes later."""
    world, node = fleet(health={"selfTest": {"when": ["AfterRepair", "Idle"]}}, remediation={"steps": EVERY_STEP})
    hold = world.ask(node, "Hold") if how == "hold" else node.cordon()
    node.breaks("driver mismatch")
    world.run(4 * MINUTE)
    node.recovers()
    node.breaks("bad memory")
    world.run_until(lambda: node.reason == "SelfTestFailed")
    world.run(MINUTE)
    return world, node, hold.cancel if hold else node.uncordon


@pytest.mark.parametrize("how", ["hold", "cordon"])
def test_a_node_that_was_mended_since_is_tested_again_when_it_is_given_back(how):
    world, node, give_back = failed_under(how)
    node.recovers()
    give_back()
    world.run(5 * MINUTE)
    assert is_open(node) and "Reboot" not in world.done()


@pytest.mark.parametrize("how", ["hold", "cordon"])
def test_one_that_was_not_mended_is_never_open_and_gets_its_reboot(how):
    world, node, give_back = failed_under(how)
    give_back()
    for _ in range(5 * MINUTE):
        world.run(1)
        assert not is_open(node)
    assert "Reboot" in world.done()


def test_no_routine_test_runs_under_someones_cordon():
    world, node = fleet(health={"selfTest": {"when": ["Idle"]}})
    node.cordon()
    world.later(DAY, 3 * MINUTE)
    assert [world.done(each).count("SelfTest") for each in world.machines[:2]] == [1, 2]


def test_an_accept_covers_a_failure_that_is_being_tested_again():
    world, node, give_back = failed_under("hold")
    give_back()
    world.run_until(lambda: node.reason == "Testing")
    world.ask(node, "Accept")
    world.later(DAY, 10 * MINUTE)
    assert (node.reason, is_open(node), "Reboot" in world.done()) == ("Accepted", True, False)


@pytest.mark.parametrize(("event", "reason"), [("upgrade", "SelfTestFailed"), ("boot", "Testing")])
def test_an_open_node_whose_job_keeps_the_next_test_away_is_not_called_sound(event, reason):
    world, node = fleet(health={"selfTest": {"when": ["Idle"]}})
    world.machines[1].breaks("lost")
    node.breaks("bad memory")
    world.later(DAY, 5 * MINUTE)
    assert (node.reason, is_open(node)) == ("SelfTestFailed", True)
    if event == "boot":
        node.reboot()
        world.run_until(lambda: node.works)
    world.place(node, gpus=8)
    if event == "upgrade":
        upgrade_driver(world, node)
    world.run(12 * MINUTE)
    assert node.reason == reason
