"""Fixes that keep the operator from doing harm, each with the edit that takes it out again."""

from dataclasses import dataclass
from pathlib import Path

PACKAGE = Path(__file__).parents[2] / "operator/accelpool"


@dataclass(frozen=True)
class Fix:
    themes: str
    """Of the moves that can bring the harm about, with spaces between them."""
    file: str
    code: str
    without: str

    def take_out(self, package: Path) -> None:
        path = package / self.file
        path.write_text(path.read_text().replace(self.code, self.without))


FIXES = {
    "renamed-resources": Fix(
        "jobs faults",
        "safety/workload.py",
        "not _NOT_ACCELERATORS.match(resource)",
        'resource.startswith("nvidia.com/gpu")',
    ),
    "daemonset-jobs": Fix(
        "jobs faults",
        "safety/workload.py",
        "(not pod.node_bound or uses_accelerator(pod, cluster))",
        "not pod.node_bound",
    ),
    "busy-marks": Fix("jobs faults", "safety/workload.py", "if node.flagged(key)", "if False"),
    "sharing-waits": Fix(
        "jobs rollouts", "safety/rules.py", "if any(changes_sharing(", "if False and any(changes_sharing("
    ),
    "errors-are-retried": Fix(
        "outages faults", "facts/record.py", "if fault in (Fault.REFUSED, Fault.UNSUITABLE)", "if True"
    ),
    "pod-dry-run": Fix(
        "admission rollouts", "act/gate.py", "in must_come_back(removal, self._judge.verdict(name))", "in ()"
    ),
    "giving-way-in-batches": Fix(
        "rivals",
        "rollout/handover.py",
        "context.next_batch(list(filter(self._withdrawal, contested)), record.handed_over or 0)",
        "list(filter(self._withdrawal, contested))",
    ),
    "giving-way-is-undone": Fix("rivals", "rollout/handover.py", "if handover.advertised else", "if False else"),
    "held-nodes-keep-our-plugin": Fix(
        "rivals admins",
        "safety/rules.py",
        "if held := hands_off(removal.node):",
        "if not isinstance(removal, WithdrawPlugin) and (held := hands_off(removal.node)):",
    ),
    "last-good-settings": Fix("rollouts", "rollout/install.py", "if copy := self.stored:", "if copy := None:"),
    "on-delete-is-checked": Fix("admission rollouts", "act/daemonsets.py", "if not result.on_delete:", "if False:"),
    "dry-run-keeps-members": Fix("pools", "placement/membership.py", " and pool.name != current", ""),
    "eviction-dry-runs": Fix(
        "jobs faults", "act/gate.py", "if refusals := list(filter(None, answers)):", "if refusals := []:"
    ),
    "provider-before-drain": Fix(
        "jobs outages faults",
        "act/gate.py",
        "if provider else False",
        "if provider and not isinstance(removal, EvictPods) else False",
    ),
    "evictions-are-bounded": Fix(
        "jobs faults", "repair/drain.py", "not begun or short_uid(pod.uid) in begun.pods", "True"
    ),
    "observed-time": Fix("kubelets", "observe/reflector.py", "        if fact:\n", "        if False:\n"),
    "dra-pods-are-diagnosed": Fix("faults", "placement/plugins.py", " or dra_container(vendor, pod.containers)", ""),
    "one-burst": Fix("kubelets jobs", "repair/steps.py", "if is_one_burst(repair):", "if False:"),
    "queued-jobs-are-cancelled": Fix(
        "outages admins faults", "repair/plan.py", "if repair.traits(attempt).deferred and", "if False and"
    ),
    "cordon-without-record": Fix("admins faults", "facts/record.py", "if node.cordoned_by_us and", "if False and"),
    "flapping-nodes": Fix("kubelets", "repair/ladder.py", "if not observed or now <", "if True or now <"),
    "slow-host-plugins": Fix("faults", "placement/supply.py", "return host_plugin_may_start and", "return False and"),
    "room-waits": Fix("jobs rollouts", "placement/plugins.py", " and exceeds(", " and False and exceeds("),
    "edits-wait-between-pods": Fix("jobs rollouts", "rollout/awaiting.py", "{*between, ", "{"),
    "labels-wait": Fix("jobs rollouts", "facts/footprint.py", "if key != names.POOL_LABEL", "if False"),
    "recreated-despite-a-typo": Fix(
        "rollouts", "rollout/install.py", "not (self.stored and is_being_recreated(pool.name, self.cluster))", "True"
    ),
    "admitted-room": Fix("admission jobs rollouts", "act/gate.py", "if not leaving or not", "if True or not"),
    "other-loses-ties": Fix("pools", "placement/membership.py", "pool.spec.vendor is VendorName.OTHER", "False"),
    "tests-in-doubt": Fix("self_tests", "repair/guards.py", "if slot.last_pass is None:", "if True:"),
    "groups-are-apart": Fix("faults", "repair/guards.py", " and v.node.node_group == slot.group", ""),
    "peaks-follow-sharing": Fix("rollouts", "health/memory.py", " or kept.sharing != sharing:", ":"),
}
