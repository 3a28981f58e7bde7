"""What a node's last self-test showed."""

from collections.abc import Iterator

from accelpool.api.reasons import Reason, Step, cures_from
from accelpool.api.text import clock, quote
from accelpool.health.finding import Finding, NodeContext
from accelpool.health.jobs import failing_jobs
from accelpool.health.self_tests import has_failed

_FIXES = {
    "Reboot": "Reboot the node, which is then tested again",
    "Recycle": "Replace the machine",
    None: "Mend the test, and run accelpool repair with --step SelfTest",
}


def failed_twice(context: NodeContext) -> Iterator[Finding]:
    if (test := context.memory.test) and has_failed(context.memory):
        cures = cures_from(Step(test.cure)) if test.cure else ()
        evidence = f"it failed its self-test twice, last at {clock(test.at)}: {quote(test.message, 500)}"
        fix = f"{_FIXES[test.cure]}. To use it with this fault, run accelpool accept"
        yield Finding(Reason.SELF_TEST_FAILED, evidence, fix, bool(cures), cures=cures)


def doubts(context: NodeContext) -> Iterator[Finding]:
    if not (test := context.memory.test) or has_failed(context.memory):
        return
    node, pods, when = context.node, context.cluster.pods_on(context.node.name), clock(test.at)
    if test.outcome == "CouldNotRun":
        yield Finding(Reason.TESTING, f"its self-test could not run at {when}. {test.message}", warning=True)
    elif test.outcome == "Failed":
        yield Finding(
            Reason.TESTING, f"it failed its self-test at {when}, which is tried once more. {test.message}", warning=True
        )
    elif any(pod.created < test.at for pod in failing_jobs(pods, node, context.vendor, context.now)):
        evidence = f"accelerator pods fail on it, but it passed its self-test at {when}, so look at the pods"
        yield Finding(Reason.TESTING, evidence, warning=True)
