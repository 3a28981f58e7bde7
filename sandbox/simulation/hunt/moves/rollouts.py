"""The plugin's settings change, and its DaemonSet is tampered with."""

from dataclasses import replace

from sandbox.controlplane.api import Json
from sandbox.simulation.hunt.moves.base import move
from sandbox.simulation.hunt.scene import IMAGE, Scene
from sandbox.simulation.pool import Pool
from sandbox.simulation.replica import NAMESPACE
from sandbox.simulation.world import Effect

_PORT = {"containerPort": 8080, "hostPort": 8080}
_SIDECAR = {"name": "helper", "image": "registry.example/helper:1"}
_RUNTIME_CLASS = {"kind": "RuntimeClass", "metadata": {"name": "heavy"}, "handler": "nvidia"}


@move(4, tag=("v1", "v2", "v3", "silent", "silent", "crash", "missing"))
def gets_an_image(scene: Scene, pool: Pool, tag: str) -> str:
    if not pool.daemonset:  # A pool's first settings must work.
        return ""
    pool.edit(plugin={"image": f"{IMAGE}:{tag}"})
    return f"pool {pool.name} gets the plugin image :{tag}"


@move(3, replicas=(0, 2, 4), by=("timeSlicing", "timeSlicing", "config"))
def shares_gpus(scene: Scene, pool: Pool, replicas: int, by: str) -> str:
    file = f"sharing: {{timeSlicing: {{resources: [{{name: nvidia.com/gpu, replicas: {replicas}}}]}}}}"
    setting = {by: file if by == "config" else {"replicas": replicas}} if replicas else {}
    pool.edit(plugin={"nvidia": {"timeSlicing": None, "config": None} | setting})
    return f"pool {pool.name} gets {f'{replicas} replicas of each GPU, by {by}' if replicas else 'no time-slicing'}"


@move()
def gets_a_typo(scene: Scene, pool: Pool) -> str:
    if not pool.daemonset:
        return ""
    pool.edit(plugin={"nvidia": {"timeSlicing": None, "config": "sharing: ["}})
    return f"pool {pool.name} gets a config that is not YAML"


@move(team=(None, "a", "b"))
def gets_a_pod_template(scene: Scene, pool: Pool, team: str | None) -> str:
    pool.edit(plugin={"podTemplate": {"metadata": {"labels": {"team": team}}} if team else None})
    return f"pool {pool.name} gets {f'a pod template with the label team={team}' if team else 'no pod template'}"


@move()
def loses_its_variables(scene: Scene, pool: Pool) -> str:
    if not pool.daemonset:
        return ""
    pool.edit(plugin={"podTemplate": {"spec": {"containers": [{"name": "nvidia-device-plugin-ctr", "env": None}]}}})
    return f"pool {pool.name} gets a pod template that removes the plugin's variables"


@move(2, need=("CPU", "CPU for the whole pod", "a host port", "a sidecar", "nothing"))
def needs_room(scene: Scene, pool: Pool, need: str) -> str:
    if not pool.daemonset:
        return ""
    cpu = {"requests": {"cpu": "1"}}
    in_container: dict[str, Json] = {"CPU": {"resources": cpu}, "a host port": {"ports": [_PORT]}}
    container = {"name": "nvidia-device-plugin-ctr", **in_container.get(need, {})}
    containers = [container, _SIDECAR] if need == "a sidecar" else [container]
    spec = {"containers": containers, "resources": cpu if need == "CPU for the whole pod" else None}
    pool.edit(plugin={"podTemplate": {"spec": spec}})
    return f"pool {pool.name} gets a pod template that asks for {need}"


@move(name=("heavy", "heavy", None))
def gets_a_runtime_class(scene: Scene, pool: Pool, name: str | None) -> str:
    if not pool.daemonset:
        return ""
    scene.world.api.apply(_RUNTIME_CLASS)
    pool.edit(plugin={"runtimeClassName": name})
    return f"pool {pool.name} gets {'a RuntimeClass with an overhead' if name else 'no RuntimeClass'}"


@move(registry=("mirror.example", "mirror.example", ""))
def is_mirrored(scene: Scene, registry: str) -> str:
    operator = scene.world.operator
    operator.options = replace(operator.options, installation=replace(operator.options.installation, registry=registry))
    operator.stop(for_seconds=5)
    return f"a helm upgrade sets global.imageRegistry to {registry or 'nothing'}"


@move(2, replicas=(0, 4))
def is_edited_between_two_pods(scene: Scene, pool: Pool, replicas: int) -> str:
    def edit() -> None:
        if pool.name in scene.pools:
            shares_gpus(scene, pool, replicas, "timeSlicing")

    def plugin_taken(effect: Effect) -> None:
        if effect.what in ("RestartPlugin", "Withdraw"):
            scene.world.on_effect.remove(plugin_taken)
            scene.world.loop.after(0.01, edit)

    scene.world.on_effect.append(plugin_taken)
    return f"as soon as a plugin is next taken from a node, pool {pool.name} will get {replicas} replicas of each GPU"


@move()
def is_resumed(scene: Scene, pool: Pool) -> str:
    pool.resume()
    return f"pool {pool.name} is resumed"


@move()
def loses_its_daemonset(scene: Scene, pool: Pool) -> str:
    if not pool.daemonset:
        return ""
    scene.world.api.delete("DaemonSet", f"accelpool-{pool.name}", NAMESPACE)
    return f"someone deletes the DaemonSet of pool {pool.name}"
