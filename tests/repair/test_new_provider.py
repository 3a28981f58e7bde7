"""A provider that does no more than the recipe in docs/architecture.md asks is as safe as our own."""

import pytest

from accelpool.act.gate import Gate
from accelpool.act.providers import PROVIDERS
from accelpool.act.providers.base import Provider, ProviderError
from accelpool.api.reasons import Step
from accelpool.facts.attempt import Failure
from accelpool.kube.errors import FencedError, KubeError
from accelpool.repair.providers import ProviderTraits
from sandbox.simulation.clock import MINUTE
from tests.simulation.scenarios import Repairs


@pytest.fixture
def bmc(monkeypatch):
    class Bmc(Provider):
        traits = ProviderTraits((Step.REBOOT,), lambda *_: True)
        calls, error = 0, None

        async def check(self):
            return False

        async def act(self):
            Bmc.calls += 1
            if Bmc.error:
                raise Bmc.error

    monkeypatch.setitem(PROVIDERS, "Bmc", Bmc)
    return Bmc


def broken_machine():
    world = Repairs(steps=["Cordon", "Reboot"], deadlines={"reboot": "20m"})
    return world, world.add(home="rack", fault="lost")


@pytest.mark.parametrize("status", [0, 204, 302, 500])
def test_a_call_that_may_have_worked_is_not_repeated_while_the_node_has_yet_to_go_down(bmc, status):
    bmc.error = KubeError("an odd answer", status)
    world, _ = broken_machine()
    world.run_until(lambda: bmc.calls)
    world.run(3 * MINUTE)
    assert bmc.calls == 1


def test_no_call_is_made_if_the_lease_is_lost_after_the_last_write(bmc, monkeypatch):
    remove = Gate._remove

    def lost():
        raise FencedError("the Lease is lost")

    async def remove_without_the_lease(gate, *arguments):
        gate._client.fence = lost
        return await remove(gate, *arguments)

    monkeypatch.setattr(Gate, "_remove", remove_without_the_lease)
    world, node = broken_machine()
    world.run(3 * MINUTE)
    assert (world.phase(node), bmc.calls) == ("Calling", 0)


@pytest.mark.parametrize("error", [KubeError("no answer"), ProviderError(Failure.TRANSIENT, "no answer")])
def test_a_preflight_that_fails_hides_no_other_providers_problem(bmc, monkeypatch, error):
    async def preflight(*_):
        raise error

    monkeypatch.setattr(bmc, "preflight", preflight)
    world = Repairs(recycle={"cronJob": "missing"})
    world.run(2 * MINUTE)
    assert "there is no CronJob missing" in world.pool.condition("RepairReady")["message"]


def test_a_node_stays_cordoned_while_the_platform_says_that_its_reboot_is_still_to_come(bmc, monkeypatch):
    is_queued = True

    async def may_still_act(_):
        return is_queued

    monkeypatch.setattr(bmc, "may_still_act", may_still_act)
    world, node = broken_machine()
    world.run_until(lambda: bmc.calls)
    node.recovers()
    node.reboot()
    world.run(30 * MINUTE)
    assert (node.reason, world.done()) == ("AllAdvertised", ["Cordon"])
    is_queued = False
    world.run(5 * MINUTE)
    assert (world.done(), bmc.calls) == (["Cordon", "Uncordon"], 1)
