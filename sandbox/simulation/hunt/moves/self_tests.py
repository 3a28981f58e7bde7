"""Counts that lie, and tests that are broken."""

from sandbox.controlplane.api import Json
from sandbox.nodes.hardware import Cure
from sandbox.nodes.self_tests import is_self_test
from sandbox.simulation.apiserver import policies
from sandbox.simulation.hunt.moves.base import move
from sandbox.simulation.hunt.scene import Scene
from sandbox.simulation.machine import Machine
from sandbox.simulation.pool import Pool

REPLACED_IMAGE = "registry.example/replaced:fails"


@move(3, cure=("reboot", None))
def has_a_lying_count(scene: Scene, machine: Machine, cure: Cure) -> str:
    machine.breaks("bad memory", cure)
    return f"a GPU of {machine} stops working, and is still advertised"


@move(2, tag=("1", "fails", "fails", "hangs", "crash", "missing"))
def gets_a_test(scene: Scene, pool: Pool, tag: str) -> str:
    pool.edit(health={"selfTest": {"image": f"registry.example/test:{tag}", "command": ["test"]}})
    return f"pool {pool.name} gets a self-test with the image :{tag}"


def _replace_image(pod: Json) -> None:
    if is_self_test(pod):
        pod["spec"]["containers"][0]["image"] = REPLACED_IMAGE


@move(2)
def the_test_breaks(scene: Scene) -> str:
    """The pool does not change, so the test's earlier passes still count."""
    what = "a self-test that always fails is pushed under the tag of the present one"
    return scene.admit_with(what, policies.mutate("Pod", _replace_image, verbs=("create",)))
