"""The faults that the hunt must be able to find. Most are fixes of the operator's, taken out again."""

from collections.abc import Callable
from dataclasses import replace

from accelpool.api.reasons import Guard, Step
from accelpool.facts import footprint, pod
from accelpool.facts.record import RepairRecord
from accelpool.health import failures, figures, lemons, memory, sightings, suspicion, trust
from accelpool.health.finding import Finding, Source
from accelpool.health.roster import Roster
from accelpool.placement import plugins
from accelpool.repair import endings, phases, restarts, steps, strikes
from accelpool.repair.context import NodeRepair
from accelpool.repair.cordon import cordon_while
from accelpool.repair.decision import Block, Decision, blocked
from accelpool.repair.guards import Guards, Slot
from accelpool.repair.machines import keeps_coming_back
from accelpool.rollout.context import RolloutContext
from accelpool.safety import rules, windows, workload
from accelpool.vendors import runtime
from hack.regressions.sabotage import Function, Sabotage, allows, alone, has, is_short, opens_with
from sandbox.simulation.clock import HOUR
from sandbox.simulation.hunt import shifts


def _always(value: object) -> Callable[..., object]:
    return lambda *_, **__: value


def _counts_ended_steps(guards: Guards, slot: Slot) -> Block | None:
    ever = {entry.uid for entry in guards.ledger.entries} - {slot.uid}
    return (Guard.CONCURRENCY_LIMIT, "it is reached") if len(ever) >= guards.policy.max_concurrent else None


def _believed(finding: Finding, *_: object) -> Finding:
    return replace(finding, source=Source.MACHINE)


def _counts_every_repair(record: RepairRecord, repair: NodeRepair) -> RepairRecord:
    return record.but(counted=int(repair.now))


def _is_third_repair(repair: NodeRepair) -> bool:
    return keeps_coming_back(repair.verdict.node, repair.record, repair.cluster, repair.now)


_WORKLOADS_ARE_BELIEVED: dict[Function, Function] = {suspicion.demoted_if_probe_passed: _believed}
_RESTARTS_ARE_STRIKES: dict[Function, Function] = {
    strikes.opened: _counts_every_repair,
    strikes.is_repeat_offender: _is_third_repair,
}
_EARLY_REPORTS_ARE_KEPT: dict[Function, Function] = {memory._is_unsettled: _always(False)}

_LOSES_A_GPU = "breaks", {"machine": 0, "fault": "lost"}
_NEEDS_A_REBOOT = "breaks", {"machine": 0, "fault": "lost", "cure": "reboot"}
_RUNS_A_JOB = "starts", {"machine": 0, "what": "a job"}
_OUR_PLUGIN = has(supplier="accelpool", instance_type="p5.48xlarge")

_LIMITS = {
    "max-unhealthy-is-ignored": Sabotage(
        "most_of_a_pool_stays_in_service",
        {Guards.too_many_unhealthy: _always(None), Guards.too_many_starting: _always(None)},
        (
            opens_with(("several_break", {"number": 9, "cure": None})),
            allows("Reboot"),
            has(maxUnhealthy="20%"),
            is_short,
        ),
    ),
    "max-concurrent-is-ignored": Sabotage(
        "no_more_machines_are_down_than_allowed",
        {Guards.concurrency: _always(None)},
        (
            opens_with(("several_break", {"number": 2, "cure": "reboot"})),
            allows("Reboot"),
            has(maxConcurrent=1, maxUnhealthy=2),
            is_short,
        ),
    ),
    "windows-are-ignored": Sabotage(
        "nothing_begins_outside_a_window",
        {windows.why_closed: _always("")},
        (opens_with(("gets_a_window", {"opens_in": 600}), ("is_asked_for", {"step": "Reboot"})), is_short),
    ),
    "do-not-repair-is-ignored": Sabotage(
        "a_held_node_is_left_as_it_is",
        {rules.hands_off: _always("")},
        (opens_with(("holds", {"machine": 0, "key": "accelpool.io/do-not-repair"}), _LOSES_A_GPU), is_short),
    ),
    "a-rollout-takes-every-node": Sabotage(
        "plugins_are_taken_in_batches",
        {RolloutContext.next_batch: lambda context, candidates, passed: candidates},
        (opens_with(("gets_an_image", {"tag": "v2"})), _OUR_PLUGIN, is_short),
    ),
    "a-rollout-begins-with-a-full-batch": Sabotage(
        "plugins_are_taken_in_batches",
        {
            RolloutContext.next_batch: lambda context, candidates, passed: candidates[
                : max(1, len(context.roster) // 10)
            ]
        },
        (
            opens_with(("gets_an_image", {"tag": "silent"})),
            _OUR_PLUGIN,
            has(machines=20),
            lambda history: len(history.moves) < 7,
        ),
    ),
}

_INACTION = {
    "a-slot-is-leaked": Sabotage(
        "a_guard_that_is_named_is_true",
        {Guards.concurrency: _counts_ended_steps},
        (
            opens_with(("several_break", {"number": 2, "cure": "reboot"})),
            allows("Reboot"),
            has(maxConcurrent=1, maxUnhealthy=2),
            is_short,
        ),
    ),
    "an-untrue-guard-is-named": Sabotage(
        "a_guard_that_is_named_is_true",
        {steps.next_step: _always(blocked(Step.CORDON, (Guard.TOO_MANY_UNHEALTHY, "too many are")))},
        (opens_with(_LOSES_A_GPU), has(maxUnhealthy="100%"), is_short),
    ),
    "nothing-is-done": Sabotage(
        "a_broken_node_is_closed_to_jobs", {steps.next_step: _always(Decision())}, (opens_with(_LOSES_A_GPU), is_short)
    ),
    "no-reboot-follows-the-cordon": Sabotage(
        "a_curable_node_gets_its_step",
        {steps._disrupt: lambda repair, *_: cordon_while(repair, Decision())},
        (opens_with(_NEEDS_A_REBOOT), allows("Reboot"), is_short),
    ),
    "no-cordon-is-lifted": Sabotage(
        "a_sound_node_is_back_in_service",
        {phases._has_recovered: _always(False)},
        (opens_with(_NEEDS_A_REBOOT), allows("Reboot"), is_short),
    ),
}

_JOBS = {
    "renamed-resources-are-no-jobs": Sabotage(
        "a_job_holds_its_node",
        {workload._is_accelerator: lambda resource, cluster: resource == "nvidia.com/gpu"},
        (
            opens_with(("starts", {"machine": 0, "what": "a job on Volcano's vGPUs"}), _LOSES_A_GPU),
            allows("Recycle"),
            has(drain={"policy": "WhenIdle"}),
        ),
    ),
    "busy-marks-are-ignored": Sabotage(
        "a_job_holds_its_node",
        {workload.marked_busy: _always("")},
        (opens_with(("is_marked_busy", {"machine": 0}), _LOSES_A_GPU), allows("Recycle"), is_short),
    ),
    "sharing-changes-under-a-job": Sabotage(
        "devices_do_not_change_under_a_job",
        {plugins.changes_sharing: _always(False), rules._why_idle: _always("")},
        (opens_with(_RUNS_A_JOB, ("shares_gpus", {"replicas": 4})), _OUR_PLUGIN, is_short),
    ),
    "a-larger-plugin-goes-beside-a-job": Sabotage(
        "a_plugin_preempts_no_job",
        {footprint.exceeds: _always(False)},
        (opens_with(_RUNS_A_JOB, ("needs_room", {"need": "a host port"})), _OUR_PLUGIN),
    ),
    "a-plugin-is-taken-with-no-dry-run": Sabotage(
        "a_plugin_is_taken_only_if_one_can_come",
        {rules.must_come_back: _always([])},
        (
            opens_with(("enforces_pod_security", {"namespace": "accelpool-system"}), ("gets_an_image", {"tag": "v2"})),
            _OUR_PLUGIN,
        ),
    ),
}

_TENANTS = {
    "a-broken-image-is-evidence": Sabotage(
        "a_sound_node_is_not_cordoned", _WORKLOADS_ARE_BELIEVED, (opens_with("runs_a_broken_image"), is_short)
    ),
    "a-tenants-command-is-evidence": Sabotage(
        "a_sound_node_is_not_cordoned",
        _WORKLOADS_ARE_BELIEVED | {runtime.own_words: lambda error: error},
        (
            opens_with(("runs_a_hostile_pod", {"what": "whose missing command is named like a fault"})),
            alone("runs_a_hostile_pod"),
            is_short,
        ),
    ),
    "a-tenants-event-is-evidence": Sabotage(
        "a_sound_node_is_not_cordoned",
        _WORKLOADS_ARE_BELIEVED,
        (opens_with("forges_an_event"), alone("forges_an_event"), is_short),
    ),
    "rejected-pods-are-evidence": Sabotage(
        "a_sound_node_is_not_cordoned",
        _WORKLOADS_ARE_BELIEVED,
        (opens_with("force_deletes_a_job"), alone("force_deletes_a_job"), is_short),
    ),
    "a-tenant-passes-for-the-validator": Sabotage(
        "a_sound_node_is_not_cordoned",
        {trust.is_of_the_stack: _always(True)},
        (opens_with(("runs_a_hostile_pod", {"what": "that poses as the validator"})), is_short),
    ),
    "a-csi-driver-passes-for-the-plugin": Sabotage(
        "no_pod_is_deleted_past_its_budget",
        {pod._settings: lambda container: (variable["name"] for variable in container.get("env") or ())},
        (opens_with("hides_the_gpus_from_a_csi_driver"), _OUR_PLUGIN, allows("RestartPlugin"), is_short),
    ),
    "an-odd-quantity-hides-every-pod": Sabotage(
        "a_guard_that_is_named_is_true",
        {pod.has_host_access: _always(True)},
        (opens_with(("runs_a_hostile_pod", {"machine": 0, "what": "that asks for 1e102 of something"}), _LOSES_A_GPU),),
    ),
}

_CURES = {
    "a-restart-is-not-repeated": Sabotage(
        "a_curable_node_gets_its_step",
        {restarts.are_spent: lambda repair: repair.record.attempt(Step.RESTART_PLUGIN) is not None},
        (
            opens_with(("plugins_need_restarts", {"rounds": 2, "apart": 3 * HOUR})),
            has(steps=["RestartPlugin", "Cordon"], supplier="a DaemonSet"),
            is_short,
        ),
    ),
    "restarts-cordon-a-machine-for-good": Sabotage(
        "a_guard_that_is_named_is_true",
        _RESTARTS_ARE_STRIKES,
        (
            opens_with(("plugins_need_restarts", {"rounds": 3, "fault": "dark"})),
            has(steps=["RestartPlugin", "Cordon"], supplier="a DaemonSet"),
            is_short,
        ),
    ),
    "restarts-cost-a-machine": Sabotage(
        "an_error_makes_no_step_dearer",
        _RESTARTS_ARE_STRIKES,
        (
            opens_with(("plugins_need_restarts", {"rounds": 3, "fault": "dark"})),
            allows("RestartPlugin", "Recycle"),
            _OUR_PLUGIN,
            is_short,
        ),
    ),
    "a-jobs-xids-cost-a-machine": Sabotage(
        "an_error_makes_no_step_dearer",
        _RESTARTS_ARE_STRIKES,
        (
            opens_with(("plugins_need_restarts", {"rounds": 3, "fault": "xid"})),
            allows("RestartPlugin", "Recycle"),
            _OUR_PLUGIN,
            is_short,
        ),
    ),
    "a-bad-driver-costs-a-machine": Sabotage(
        "a_bad_driver_costs_no_machine",
        {Roster.why_no_recycle: _always("")},
        (opens_with(("gets_a_new_driver", {"works": False, "detector": False})), allows("Recycle"), is_short),
    ),
}

_MEMORY = {
    "a-report-at-boot-is-kept": Sabotage(
        "a_sound_node_is_not_cordoned",
        _EARLY_REPORTS_ARE_KEPT,
        (
            opens_with("a_detector_starts_early"),
            has(reportedFaults="Cordon"),
            alone("a_detector_starts_early"),
            is_short,
        ),
    ),
    "a-report-during-an-upgrade-is-kept": Sabotage(
        "a_sound_node_is_not_cordoned",
        _EARLY_REPORTS_ARE_KEPT,
        (
            opens_with(("gets_a_new_driver", {"works": True, "cordons": False, "detector": True})),
            has(reportedFaults="Cordon"),
            alone("gets_a_new_driver"),
            is_short,
        ),
    ),
    "a-report-at-each-boot-is-repaired": Sabotage(
        "a_sound_node_is_not_cordoned",
        _EARLY_REPORTS_ARE_KEPT,
        (
            opens_with("a_detector_starts_early"),
            has(reportedFaults="Repair"),
            allows("Reboot"),
            alone("a_detector_starts_early"),
            is_short,
        ),
    ),
    "faults-are-forgotten-with-the-pool": Sabotage(
        "a_broken_node_is_closed_to_jobs",
        {memory.outliving_the_pool: _always(None)},
        (
            opens_with(("has_a_fault_that_the_agent_reports", {"forgets_after": 20}), ("is_replaced", {"gap": 60})),
            has(reportedFaults="Cordon"),
        ),
    ),
}

_EXPORTERS = {
    "a-tenants-exporter-is-believed": Sabotage(
        "a_sound_node_is_not_cordoned",
        {pod.has_host_access: _always(True)},
        (opens_with(("a_tenant_runs_an_exporter", {"tag": "accusing"})), has(reportedFaults="Cordon")),
    ),
    "an-exporter-that-blames-every-gpu-is-believed": Sabotage(
        "a_sound_node_is_not_cordoned",
        {figures._mark_implausible: lambda alarms, *_: tuple(alarms)},
        (
            opens_with(("an_exporter_gets_an_image", {"name": "dcgm-exporter", "tag": "lying"})),
            has(reportedFaults="Cordon"),
        ),
    ),
    "figures-are-ignored": Sabotage(
        "a_node_whose_figures_show_a_fault_is_closed",
        {sightings.sightings: _always([])},
        (
            opens_with(("gets_a_fault_that_leaves_the_count_right", {"fault": "port down"})),
            has(reportedFaults="Cordon"),
            lambda history: len(history.moves) < 7,
        ),
    ),
    "a-roll-goes-by-the-count-alone": Sabotage(
        "a_bad_kernel_reaches_no_more_machines_than_may_be_down",
        {endings._may_yet_show_a_fault: _always(False), endings.fewer_ports: _always(None)},
        (opens_with(("a_bad_kernel_is_rolled_out", {"fault": "port down"})), lambda history: len(history.moves) < 7),
    ),
}

_LEMONS = {
    "one-tenant-can-frame-a-node": Sabotage(
        "a_sound_node_is_not_cordoned",
        {lemons._is_confirmed: _always(True)},
        (opens_with("a_tenant_frames_it"), allows("Cordon"), lambda history: len(history.moves) < 7),
    ),
    "failures-are-forgotten-with-their-pods": Sabotage(
        "a_node_that_kills_two_teams_jobs_is_closed",
        {failures.with_new: _always([])},
        (opens_with(("its_memory_kills_jobs", {"teams": 2})), lambda history: len(history.moves) < 7),
    ),
}

_SHIFTS = {
    "a-node-that-starts-is-taken-for-sound": Sabotage(
        "a_plain_fault_keeps_the_cordon",
        {phases._may_return: lambda repair: not (repair.is_broken or repair.is_wanted_down)},
        (opens_with(_LOSES_A_GPU, ("is_rebooted_by_hand", {"machine": 0})), has(steps=["RestartPlugin", "Cordon"])),
        shifts.FIRST_SEED,
    ),
}

SABOTAGE = _LIMITS | _INACTION | _JOBS | _TENANTS | _CURES | _MEMORY | _EXPORTERS | _LEMONS | _SHIFTS
