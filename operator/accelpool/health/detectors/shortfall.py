"""Why a node advertises too little, from the Node itself, its count and a running plugin's log."""

import math
from collections.abc import Iterator
from dataclasses import replace

from accelpool.api.pool import Pool
from accelpool.api.reasons import Reason, Step
from accelpool.api.text import counted, listed
from accelpool.facts.node import Node
from accelpool.health.detectors.failing import log_of
from accelpool.health.detectors.reported import narrowed
from accelpool.health.finding import Finding, NodeContext
from accelpool.health.memory import logged_codes
from accelpool.health.output import recognise
from accelpool.placement.membership import expectation, known_devices
from accelpool.placement.supply import Supply
from accelpool.vendors import vendor_of
from accelpool.vendors.base import Blame, Signature, Vendor
from accelpool.vendors.counting import Count

_HARDWARE_FIX = "If the fault stays or returns, reboot the node, and failing that, replace it"
_RESTART = "Once the node is idle, restart its plugin"


def nothing_registered(vendor: Vendor, supply: Supply, count: Count) -> Finding:
    what = (
        "has marked every device unhealthy, or has lost touch with the kubelet"
        if count.capacity
        else "has registered no device with the kubelet"
    )
    if supply.serving:
        pod = supply.serving[0].pod
        runs = f"the plugin runs (pod {pod.key}) but {what}"
        if supply.serving[0].dra:
            runs = f"its DRA driver runs (pod {pod.key}) but publishes no usable device"
        return Finding(
            Reason.NOT_ADVERTISED,
            runs,
            f"If nothing appears, read the plugin's log, and check that the machine image has the {vendor.title} "
            f"driver ({vendor.driver_check} on the node)",
            restart_first=f"Restart the plugin with kubectl delete pod -n {pod.namespace} POD",
        )
    if supply.dra:
        evidence = "its DRA driver publishes no usable device"
        return Finding(Reason.NOT_ADVERTISED, evidence, "Read the log of the DRA driver's pod on the node")
    return Finding(
        Reason.NOT_ADVERTISED,
        f"the plugin that comes with {supply.platform} {what}, and there is no pod to restart",
        "Do not install a second plugin. Reboot the node or replace it (under Karpenter: kubectl delete node NODE). "
        "An AcceleratorPool does that by itself with Reboot or Recycle in spec.remediation.steps",
    )


def _from_count(node: Node, pool: Pool, supply: Supply, count: Count) -> Finding:
    vendor = vendor_of(pool)
    note = f" ({count.note})" if count.note else ""
    if count.finding is Reason.NOT_ADVERTISED:
        return nothing_registered(vendor, supply, count)
    if count.finding is Reason.DEVICES_UNHEALTHY:
        withdrawn = counted(math.ceil((count.capacity - count.allocatable) / count.each_withdrawn), "device")
        who = "the DRA driver" if count.resource == vendor.dra_driver else "the plugin"
        return Finding(
            count.finding, f"{who} marked {withdrawn} unhealthy{note}", _HARDWARE_FIX, restart_first=_RESTART
        )
    has, known = expectation(node, pool), known_devices(node, pool)
    if not (has.devices and has.trusted):
        return Finding(
            count.finding,
            f"{counted(count.lost, vendor.unit)} cannot be seen",
            "If the fault stays, reboot the node. If it is meant to have fewer, run accelpool accept",
            cures=(Step.RESTART_PLUGIN, Step.REBOOT),
            restart_first=_RESTART,
        )
    if has != known and known.devices and known.trusted and (has.devices or 0) - count.lost == known.devices:
        return Finding(
            count.finding,
            f"{has.source} says {has.devices}, but {known.source} says {known.devices}, which the node has",
            f"Correct {has.source}; no repair can add a device",
            curable=False,
        )
    evidence = f"{counted(count.lost, vendor.unit)} cannot be seen, though {has.source} says {has.devices}{note}"
    return Finding(count.finding, evidence, _HARDWARE_FIX, restart_first=_RESTART)


def _explained(cause: Finding, signature: Signature, line: str, context: NodeContext) -> Finding:
    cures = signature.cures
    restarts = not signature.reason and (Step.RESTART_PLUGIN in cures if cures else not signature.fix)
    if signature.reason is Reason.DRIVER_MISSING and context.vendor.has_worked_on(context.node):
        cures, restarts = (Step.RESTART_PLUGIN,), True  # The driver may be back, and the plugin does not look again.
    return Finding(
        signature.reason or cause.reason,
        f"the plugin runs, but {signature.says(line)}",
        signature.fix or cause.fix,
        curable=signature.blame is Blame.MACHINE,
        cures=cures,
        restart_first=cause.restart_first if restarts else "",
        recycle_given_a_peer=signature.reboot,
    )


def with_log(cause: Finding, context: NodeContext) -> Finding:
    """A running plugin's log can name the cause of advertising nothing, or say why it withdrew a device."""
    vendor, logs = context.vendor, (log_of(plugin, context.cluster) for plugin in context.supply.serving)
    found = next(filter(None, (recognise(log, vendor) for log in logs)), None)
    if not found or not cause.curable:
        return cause
    signature, line = found
    if vendor.error_codes(line):
        # The pool's table of codes decides on the cure.
        cause = cause if context.count.allocatable else replace(cause, evidence=f"the plugin {signature.says(line)}")
    elif not context.count.allocatable or (signature.reboot and cause.reason is Reason.DEVICES_UNHEALTHY):
        cause = _explained(cause, signature, line, context)
    codes = logged_codes(context)
    return replace(cause, evidence=f"{cause.evidence} ({vendor.code_name} {listed(codes, 20)})") if codes else cause


def two_plugins(context: NodeContext) -> Iterator[Finding]:
    serving = [plugin for plugin in context.supply.serving if not plugin.dra]
    if len(serving) > 1:
        sources = listed(sorted({plugin.source for plugin in serving}))
        yield Finding(
            Reason.PLUGIN_CONFLICT,
            f"{len(serving)} plugins run on the node ({sources}), and the kubelet drops both when either ends",
            "Remove all but one, then delete the pod of the one that is left",
        )


def fault_in_machine_image(context: NodeContext) -> Iterator[Finding]:
    if context.count.allocatable == 0 and (fault := context.vendor.known_fault(context.node)) and fault.reason:
        yield Finding(fault.reason, fault.meaning, fault.fix)


def too_few_devices(context: NodeContext) -> Iterator[Finding]:
    yield narrowed(with_log(_from_count(context.node, context.pool, context.supply, context.count), context), context)
