"""A step that is called off never lands, and a node is not given back while one may."""

from datetime import UTC, datetime

import pytest

from sandbox.controlplane.api import ApiError
from sandbox.simulation.clock import HOUR, MINUTE
from sandbox.simulation.hunt.scene import PROVIDERS
from sandbox.simulation.pool import DEADLINE, GRACE
from tests.simulation.scenarios import DRAIN, REPAIR, SOON, Repairs

REBOOT_LABEL, REPLACE_LABEL = "cloud.google.com/perform-reboot", "example.com/replace"
PAST_DEADLINE = DRAIN + DEADLINE + 3 * GRACE


def at_home(home, **remediation):
    world = Repairs(**PROVIDERS[home] | remediation)
    node = world.add(home=home)
    node.takes, world.label_obeyer.is_asleep, world.jobs.start_delay = 2 * HOUR, True, 150
    world.run(GRACE + SOON)
    return world, node


def queue_a_reboot(world, node):
    world.ask(node, "Reboot")
    world.run_until(lambda: world.api.list("Job"))
    world.run(SOON)


@pytest.mark.parametrize("home", ["cluster api", "openshift"])
@pytest.mark.parametrize("crashes", [False, True])
def test_a_machine_that_was_deleted_unseen_stays_cordoned_when_the_request_is_cancelled(home, crashes):
    world, node = at_home(home)
    request = world.ask(node, "Recycle")

    def lose_the_answer(call):
        if call.method == "DELETE" and "/machines/" in call.path and "dryRun" not in f"{call.query}{call.body}":
            world.server.handle("accelpool", call.method, call.path, call.query, call.body, call.content_type)
            request.cancel()
            if crashes:
                world.operator.stop(2)
            raise ApiError(504, "Timeout")

    world.operator.intercept = lose_the_answer
    world.run(PAST_DEADLINE)
    assert node.terminating and node.cordoned_by == "accelpool"


def test_a_label_that_was_set_just_before_a_crash_keeps_the_cordon():
    world, node = at_home("gke")
    request = world.ask(node, "Reboot")
    world.die_when(lambda: REBOOT_LABEL in node.labels)
    request.cancel()
    world.run(PAST_DEADLINE)
    assert REBOOT_LABEL in node.labels and node.cordoned_by == "accelpool"


def test_a_recycle_whose_label_the_platform_has_changed_keeps_the_cordon():
    world, node = at_home("gke")
    world.ask(node, "Recycle")
    world.run_until(lambda: REPLACE_LABEL in node.labels)
    node.label(REPLACE_LABEL, "in-progress")
    world.run(PAST_DEADLINE)
    assert (node.cordoned_by, world.guard(node)) == ("accelpool", "ProviderFailed")


def test_a_node_that_the_label_takes_out_of_its_pool_keeps_its_slot():
    world, first = at_home("gke", maxUnhealthy=2)
    world.pool.edit(nodeSelector={"matchExpressions": [{"key": REBOOT_LABEL, "operator": "DoesNotExist"}]})
    second = world.add(home="gke")
    world.ask(first, "Reboot")
    world.run_until(lambda: REBOOT_LABEL in first.labels)
    world.ask(second, "Reboot")
    world.run(PAST_DEADLINE)
    assert world.guard(second) == "ConcurrencyLimit"


def test_a_later_request_that_comes_to_nothing_does_not_give_back_a_machine_that_is_being_deleted():
    world, node = at_home("cluster api")
    first = world.ask(node, "Recycle")
    world.run(PAST_DEADLINE)
    first.delete()

    def throttle(call):
        if "/machines/" in call.path:
            raise ApiError(429, "TooManyRequests")

    world.operator.intercept = throttle
    again = world.ask(node, "Recycle")
    world.run_until(lambda: world.phases(node)["Recycle"] == "Refused")
    again.cancel()
    world.run(3 * GRACE)
    assert node.terminating and node.cordoned_by == "accelpool"


def test_an_uncordon_calls_off_the_requests_that_wait_in_line_too():
    world, node = at_home("gke")
    job = world.place(node, gpus=8)
    requests = [world.ask(node, "Recycle") for _ in range(2)]
    world.run(GRACE)
    node.uncordon()
    world.run(GRACE)
    node.finish(job)
    world.run(2 * MINUTE)
    assert (world.done(), [request.phase for request in requests]) == (["Cordon"], ["Cancelled"] * 2)


MEANWHILE = {
    "its pool is deleted": lambda world, node: world.pool.delete(),
    "it leaves its pool": lambda world, node: world.pool.edit(nodeSelector={"matchLabels": {"team": "other"}}),
    "its record is removed": lambda world, node: node.annotate(REPAIR, None),
}


@pytest.mark.parametrize("meanwhile", MEANWHILE)
def test_a_job_that_has_not_begun_is_deleted_when_nobody_looks_after_it(meanwhile):
    world, node = at_home("openshift")
    queue_a_reboot(world, node)
    MEANWHILE[meanwhile](world, node)
    world.run(3 * MINUTE)
    assert "Reboot" not in world.done(node)


def test_a_busy_mark_calls_off_a_job_though_the_node_is_not_ready():
    world, node = at_home("rack")
    node.set_ready(False)
    queue_a_reboot(world, node)
    node.label("accelpool.io/busy")
    world.run(3 * MINUTE)
    assert "Reboot" not in world.done(node)


def test_a_job_that_has_not_begun_when_the_window_closes_waits_for_the_next():
    world, node = at_home("openshift")
    start = datetime.fromtimestamp(world.now, UTC)
    world.pool.edit(remediation={"windows": [{"schedule": f"{start.minute} {start.hour} * * *", "duration": "2m"}]})
    queue_a_reboot(world, node)
    world.run(3 * MINUTE)
    assert (world.done(), world.guard(node)) == (["Cordon", "Uncordon"], "OutsideWindow")


def test_a_recycle_job_that_a_boot_has_overtaken_is_not_counted_as_made():
    world, node = at_home("rack", steps=["Cordon", "Recycle"])
    node.takes = GRACE
    node.breaks("no driver")
    world.run_until(lambda: world.api.list("Job"))
    node.reboot()
    world.run(30 * MINUTE)
    assert (world.done(), node.works) == (["Cordon", "Recycle", "Uncordon"], True)


def test_a_deleted_machine_keeps_its_slot_when_someone_reboots_and_uncordons_it():
    world, node = at_home("cluster api", maxUnhealthy="100%")
    other = world.add(home="cluster api")
    world.run(GRACE + SOON)
    world.ask(node, "Recycle")
    world.run_until(lambda: "Recycle" in world.done())
    node.takes = 10
    node.reboot()
    world.run(GRACE)
    node.uncordon()
    world.ask(other, "Recycle")
    world.run(GRACE)
    assert (world.done().count("Recycle"), world.guard(other)) == (1, "ConcurrencyLimit")
