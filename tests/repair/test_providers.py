"""Which provider a node gets, and what follows when it fails or the operator dies around the call."""

from itertools import pairwise

import pytest

from sandbox.simulation.clock import DAY, HOUR, MINUTE
from sandbox.simulation.machine import TAKES
from sandbox.simulation.pool import DEADLINE, GRACE, RESTART_DEADLINE
from tests.simulation.scenarios import DRAIN, REPAIR, SOON, Repairs

ID = "i-0123456789abcdef0"
AUTO_MODE = {"eks.amazonaws.com/compute-type": "auto"}
REBOOT, REIMAGE = {"cronJob": "reboot"}, {"cronJob": "reimage"}


@pytest.mark.parametrize(
    ("provider_id", "label", "region"),
    [
        (f"aws:///us-west-2a/{ID}", "", "us-west-2"),
        (f"aws:///us-west-2-lax-1a/{ID}", "", "us-west-2"),
        (f"aws:///us-gov-east-1b/{ID}", "eu-west-1", "us-gov-east-1"),
        (f"aws:////{ID}", "eu-west-1", "eu-west-1"),
        (f"aws:///{ID}", "eu-west-1", "eu-west-1"),
        (f"aws:////{ID}", "", None),
        ("aws:///us-west-2a/0a1b/fargate-ip-10-0-0-1", "", None),
        (f"aws:///usw2-az1/sagemaker/cluster/hyperpod-abc-{ID}", "us-west-2", None),
        ("aws:///us-west-2a/", "", None),
        ("gce://project/us-central1-a/gpu", "us-west-2", None),
        ("", "us-west-2", None),
    ],
)
def test_an_instance_is_read_only_from_a_plain_ec2_provider_id(provider_id, label, region):
    world = Repairs(healthy=0, steps=["Reboot"])
    node = world.add(fault="lost", labels={"topology.kubernetes.io/region": label})
    node.instance_id = ID
    world.api.patch("Node", node.name, {"spec": {"providerID": provider_id}})
    world.run(GRACE + DRAIN)
    expected = ({region}, True, None) if region else (set(), False, "NoProvider")
    assert (world.aws.regions, node.rebooting, world.guard(node)) == expected


@pytest.mark.parametrize(
    ("node", "reboot", "recycle", "chosen"),
    [
        ({"home": "group"}, {}, {}, ("EC2", "AutoScalingGroup")),
        ({"home": "karpenter"}, {}, {}, ("EC2", "Karpenter")),
        ({"home": "karpenter", "labels": AUTO_MODE}, {}, {}, (None, "Karpenter")),
        ({"home": "group", "labels": AUTO_MODE}, {"provider": "EC2"}, {}, (None, None)),
        ({"home": "rack"}, {}, {}, (None, None)),
        ({"home": "rack"}, REBOOT, REIMAGE, ("Job", "Job")),
        ({"home": "group"}, REBOOT, {"provider": "Job", **REIMAGE}, ("EC2", "Job")),
        ({"home": "group"}, {}, {"provider": "Karpenter", **REIMAGE}, ("EC2", None)),
        ({"home": "karpenter"}, {}, {"provider": "AutoScalingGroup"}, ("EC2", None)),
    ],
)
def test_each_node_gets_a_provider_that_fits_it(node, reboot, recycle, chosen):
    world = Repairs(healthy=0, steps=["Reboot", "Recycle"], reboot=reboot, recycle=recycle)
    world.add(fault="lost", **node)
    world.visit(HOUR)
    providers = {effect.what: effect.detail for effect in world.effects}
    assert (providers.get("Reboot"), providers.get("Recycle")) == chosen


def test_a_node_with_no_provider_is_cordoned_and_not_drained():
    world = Repairs()
    node = world.add(fault="lost", home="rack")
    world.place(node)
    world.run(2 * GRACE + RESTART_DEADLINE + DRAIN)
    assert (world.done(), world.guard(node)) == (["RestartPlugin", "Cordon"], "NoProvider")


def test_a_step_with_no_provider_is_passed_over():
    world = Repairs(steps=["Reboot", "Recycle"], recycle=REIMAGE)
    world.add(fault="lost", home="rack")
    world.run(GRACE + DRAIN)
    assert world.done() == ["Cordon", "Recycle"]


@pytest.mark.parametrize(("failure", "tries"), [("denied", 3), ("not found", 1)])
def test_a_provider_that_keeps_refusing_is_passed_over(failure, tries):
    world = Repairs(steps=["Reboot", "Recycle"])
    world.aws.failing["Reboot"] = failure
    world.add(fault="lost")
    world.run(3 * MINUTE)
    assert world.done() == ["Cordon", *["Refused"] * tries, "Recycle"]


def test_the_last_step_left_is_retried_ever_more_slowly_and_spends_no_budget():
    world = Repairs(steps=["Recycle"], maxRecyclesPerDay=1)
    world.aws.failing["Recycle"] = "denied"
    node = world.add(fault="lost")
    world.run_until(lambda: world.done().count("Refused") == 9)
    gaps = [b.at - a.at for a, b in pairwise(world.effects[1:])]
    least = [DEADLINE / 40 * 2**n for n in range(6)] + [DEADLINE] * 2
    assert all(-0.1 <= gap - wait < SOON for gap, wait in zip(gaps, least, strict=True)), gaps
    world.run(SOON)
    assert "Recycle is held back (ProviderFailed): AutoScalingGroup said" in node.message
    assert "UnauthorizedOperation" in node.message
    assert world.entries == []
    world.aws.failing.clear()
    world.run(DEADLINE)
    assert world.done()[-1] == "Recycle"


def test_a_call_with_no_answer_counts_as_a_recycle():
    world = Repairs(steps=["Recycle"], maxRecyclesPerDay=1)
    world.aws.failing["Recycle"] = "timeout"
    world.add(fault="lost")
    world.visit(HOUR)
    second = world.add(fault="lost")
    world.run(GRACE + DRAIN)
    assert world.guard(second) == "DailyLimit"


def test_a_call_with_no_answer_keeps_its_slot_and_its_cordon_until_the_deadline():
    world = Repairs(steps=["Recycle"])
    world.aws.failing["Recycle"] = "timeout"
    first = world.add(fault="lost")
    world.run_until(lambda: world.done().count("Refused") == 3)
    world.aws.failing.clear()
    first.recovers()
    second = world.add(fault="lost")
    world.run(DEADLINE - SOON)
    assert (first.cordoned_by, world.guard(second)) == ("accelpool", "ConcurrencyLimit")
    world.run(DRAIN)
    assert (first.cordoned_by, world.done(second)) == (None, ["Cordon", "Recycle"])


def test_one_unanswered_call_does_not_hold_the_slot_through_endless_refusals():
    world = Repairs(steps=["Recycle"])
    world.aws.failing["Recycle"] = "timeout"
    world.add(fault="lost")
    world.run_until(lambda: "Refused" in world.done())
    world.aws.failing["Recycle"] = "denied"
    world.run(4 * DEADLINE)
    assert world.entries == []


def test_a_reboot_whose_answer_was_lost_is_not_repeated():
    world = Repairs(steps=["Reboot"])
    world.aws.failing["Reboot"] = "answer lost"
    world.add(fault="lost", cured_by="reboot")
    world.run(GRACE + DEADLINE + DRAIN)
    assert world.done() == ["Cordon", "Reboot", "Uncordon"]


def killed_after(what, step):
    """The operator dies once it has claimed the slot, recorded its intent, or called the provider."""
    world = Repairs(steps=[step])
    node = world.add(fault="lost", cured_by="reboot")
    if what == "call":
        world.on_effect.append(lambda effect: effect.what == step and world.operator.stop())
        world.run_until(lambda: step in world.done())
    else:
        world.die_when(lambda: world.entries if what == "claim" else world.phases(node).get(step) == "Intended")
    return world, node


def test_a_reboot_that_may_have_been_asked_for_is_given_time_to_show():
    world, _ = killed_after("intent", "Reboot")
    world.run(DEADLINE / 3 - 2)
    assert world.done() == ["Cordon"]
    world.run(2 + SOON)
    assert world.done() == ["Cordon", "Reboot"]


@pytest.mark.parametrize("step", ["Reboot", "Recycle"])
@pytest.mark.parametrize("after", ["claim", "intent"])
@pytest.mark.parametrize("record", ["kept", "removed"])
def test_an_intent_left_by_a_dead_operator_does_not_harm_a_node_that_recovered(step, after, record):
    world, node = killed_after(after, step)
    node.recovers()
    if record == "removed":
        node.annotate(REPAIR, None)
    world.skip(1)
    world.run(GRACE)
    world.visit(HOUR, times=1)
    assert world.done() == ["Cordon", "Uncordon"]


def test_a_recycle_that_a_dead_operator_has_made_keeps_its_cordon_though_its_record_is_removed():
    world = Repairs(steps=["Recycle"])
    node = world.add(fault="lost")
    node.takes = 3 * DEADLINE
    world.on_effect.append(lambda effect: effect.what == "Recycle" and world.operator.stop())
    world.run_until(lambda: "Recycle" in world.done())
    node.recovers()
    node.annotate(REPAIR, None)
    world.skip(1)
    world.run(2 * DEADLINE)
    assert (node.terminating, world.done()) == (True, ["Cordon", "Recycle"])


@pytest.mark.parametrize("then", ["refused", "died again"])
def test_a_recycle_that_a_dead_operator_may_have_made_stays_in_the_ledger(then):
    world, node = killed_after("call", "Recycle")
    assert node.terminating
    if then == "refused":
        world.aws.failing["Describe"] = "not found"
    else:
        world.operator.writes_left = 1
        world.run_until(lambda: world.operator.deaths)
        world.pool.edit(dryRun=True)
    world.run(TAKES + MINUTE)
    assert [entry["uid"] for entry in world.entries] == [node.uid]


def test_a_slot_that_was_claimed_and_never_used_is_given_back():
    world = Repairs(steps=["Recycle"])
    node = world.add(fault="lost")

    def recover_at_the_last_moment(request):
        if world.phases(node).get("Recycle") == "Intended":
            node.recovers()
            node.kubelet.sync_now()

    world.operator.intercept = recover_at_the_last_moment
    world.run(3 * GRACE + DRAIN)
    assert (world.done(node), world.entries) == (["Cordon", "Uncordon"], [])


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("home", "done"),
    [
        ("group", ["RestartPlugin", "Cordon", "Evict", "Reboot", "Recycle"]),
        ("karpenter", ["Cordon", "Evict", "Recycle"]),
    ],
)
def test_dying_after_any_write_ends_the_same_way(home, done):
    steps = [step for step in done if step != "Evict"]

    def survives(writes):
        world = Repairs(healthy=1, steps=steps, deadlines={"restartPlugin": "10s", "reboot": "20s"})
        world.pool.edit(health={"grace": "5s", "startupGrace": "5s"})
        node = world.add(fault="lost", home=home)
        node.takes = 5
        world.place(node)
        world.operator.writes_left = writes
        world.run_until(lambda: node.removed, within=5 * MINUTE)
        world.run(SOON)
        assert world.done() == done
        assert [entry["step"] for entry in world.entries] == done[done.index("Evict") + 1 :]
        assert not any(each.cordoned_by or each.broken for each in world.machines)
        return not world.operator.deaths

    assert next(writes for writes in range(1, 100) if survives(writes)) > 15


def test_a_node_replaced_under_the_same_name_starts_afresh():
    world, node = killed_after("intent", "Recycle")
    annotations = node.annotations
    node.remove()
    successor = world.add(node.name, age=0, annotations=annotations)
    world.run(GRACE)
    world.visit(DAY)
    assert world.done(successor) == []
    assert REPAIR not in successor.annotations
