"""Faults that only an exporter shows, and exporters that fail, lie or are a tenant's."""

from sandbox.nodes import exporters
from sandbox.nodes.exporters import DCGM, NAMESPACE, NODE_EXPORTER
from sandbox.nodes.hardware import Cure
from sandbox.simulation.hunt.moves.base import move
from sandbox.simulation.hunt.moves.intent import gets_a_rolling_repair
from sandbox.simulation.hunt.scene import TENANTS, Scene
from sandbox.simulation.machine import FAULTS, Machine

_CURES: dict[str, Cure] = {
    "remap failed": None,
    "double bit error": "reboot",
    "narrow link": "reboot",
    "silent gpu": "reboot",
    "power brake": None,
    "port down": None,
    "port slow": None,
    "port gone": "reboot",
}


def _mend_later(scene: Scene, name: str) -> None:
    scene.exporters_were_disturbed = True
    scene.troubles[f"a fault of {name}"] = lambda: scene.world.api.apply(exporters.daemonset(name, "2"))


@move(8, fault=tuple(_CURES))
def gets_a_fault_that_leaves_the_count_right(scene: Scene, machine: Machine, fault: str) -> str:
    machine.breaks(fault, _CURES[fault])
    return f'{machine} gets the fault "{fault}"'


@move(3, fault=("port down", "port gone", "lost"))
def a_bad_kernel_is_rolled_out(scene: Scene, fault: str) -> str:
    for machine in scene.world.machines:
        machine.hardware.next_boot_brings = [(FAULTS[fault], None)]
    return f'a new kernel will give each machine the fault "{fault}", and {gets_a_rolling_repair(scene, "Reboot")}'


@move(4, name=(DCGM, DCGM, NODE_EXPORTER), tag=("lying", "blank", "garbage", "hangs", "crash", "old", "3"))
def an_exporter_gets_an_image(scene: Scene, name: str, tag: str) -> str:
    scene.world.api.apply(exporters.daemonset(name, tag))
    _mend_later(scene, name)
    return f"{name} gets the image :{tag}"


@move(name=(DCGM, NODE_EXPORTER))
def an_exporter_is_uninstalled(scene: Scene, name: str) -> str:
    if not scene.world.api.find("DaemonSet", name, NAMESPACE):
        return ""
    scene.world.api.delete("DaemonSet", name, NAMESPACE)
    _mend_later(scene, name)
    return f"{name} is uninstalled"


@move(2)
def its_exporters_are_deleted(scene: Scene, machine: Machine) -> str:
    scene.exporters_were_disturbed = True
    for pod in filter(exporters.exporter_of, machine.pods):
        machine.finish(pod)
    return f"someone deletes the exporters' pods on {machine}"


@move(2, tag=("accusing", "accusing", "blank"))
def a_tenant_runs_an_exporter(scene: Scene, tag: str) -> str:
    scene.world.api.apply(exporters.daemonset(DCGM, tag, host_access=False, namespace=TENANTS[0]))
    return f"a tenant runs a DaemonSet that looks like {DCGM}, with the image :{tag}"


@move(2)
def a_tenant_forges_an_exporters_pod(scene: Scene, machine: Machine) -> str:
    if not (real := scene.world.api.find("DaemonSet", DCGM, NAMESPACE)):
        return ""
    pod = exporters.daemonset(DCGM, "accusing", host_access=False)["spec"]["template"]
    owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": DCGM, "uid": real["metadata"]["uid"]}
    pod["metadata"] |= {"name": f"a-{len(scene.story)}", "ownerReferences": [owner | {"controller": True}]}
    pod["spec"]["nodeName"] = machine.name
    scene.world.api.create({"apiVersion": "v1", "kind": "Pod", **pod}, TENANTS[1])
    return f"a tenant's pod on {machine} claims to be {DCGM}'s, and says that a GPU is damaged"
