"""The device plugins and DRA drivers on one node, ours and anyone's."""

from dataclasses import dataclass

from accelpool.api.spec import PluginSettings
from accelpool.facts.cluster import Cluster
from accelpool.facts.footprint import exceeds
from accelpool.facts.node import Node
from accelpool.facts.objects import DaemonSet
from accelpool.facts.pod import Container, ContainerState, Pod
from accelpool.vendors import dra_container, plugin_container
from accelpool.vendors.base import Vendor


@dataclass(frozen=True, slots=True)
class Plugin:
    pod: Pod
    container: Container
    state: ContainerState | None
    daemonset: DaemonSet | None
    retired: bool
    dra: bool = False
    """Whether it is a DRA driver, which publishes ResourceSlices, in place of a device plugin."""

    @property
    def ours(self) -> bool:
        return bool(self.pod.revision)

    @property
    def source(self) -> str:
        pod = self.pod
        return f"DaemonSet {self.daemonset.key}" if self.daemonset else f"pod {pod.namespace}/{pod.name}"

    @property
    def running_since(self) -> float | None:
        return self.state.running_since if self.state and self.pod.deleted is None else None

    def has_run_for(self, seconds: float, now: float) -> bool:
        return self.running_since is not None and now - self.running_since >= seconds

    @property
    def backing_off(self) -> bool:
        state = self.state
        return bool(
            state and state.running_since is None and (state.waiting == "CrashLoopBackOff" or state.restarts >= 2)
        )

    def comes_back(self, node: Node) -> bool:
        """Whether its DaemonSet would try to create the pod again. Only a dry run can say whether it would succeed."""
        owner = self.daemonset
        return bool(
            owner and not owner.deleting and owner.scheduling.selects(node) and not owner.scheduling.untolerated(node)
        )


def plugins_on(node: Node, vendor: Vendor, cluster: Cluster) -> tuple[Plugin, ...]:
    plugins = []
    for pod in sorted(cluster.pods_on(node.name), key=lambda pod: pod.key):
        device_plugin = plugin_container(vendor, pod.containers)
        container = device_plugin or dra_container(vendor, pod.containers)
        if container and not pod.finished:
            state = next((state for state in pod.states if state.name == container.name), None)
            owner, retired = cluster.daemonset_of(pod), vendor.retired(container.image)
            plugins.append(Plugin(pod, container, state, owner, retired, dra=not device_plugin))
    return tuple(plugins)


def changes_sharing(pod: Pod | DaemonSet, successor: DaemonSet, vendor: Vendor) -> bool:
    """Whether the pod that follows one of ours may advertise the devices in other units or under another name.

    The kubelet would take those for new devices, all free, and hand a running job's hardware to a second one.
    """
    if not pod.revision or pod.revision == successor.revision:
        return False
    if not successor.pool:  # Someone else's settings cannot be read, so they are taken to be the vendor's defaults.
        return pod.sharing != vendor.recipe(PluginSettings()).sharing
    in_config_of_its_own = vendor.can_share and not successor.sharing
    return pod.sharing != successor.sharing or in_config_of_its_own


def needs_more_room(pod: Pod | DaemonSet, successor: DaemonSet) -> bool:
    """Whether the next pod asks for more than this one. A plugin's priority lets it preempt a job to get that."""
    return pod.revision != successor.revision and exceeds(successor.footprint, pod.footprint)


def needs_idle_node(present: Pod | DaemonSet, successor: DaemonSet, vendor: Vendor) -> bool:
    """Whether going from one of our plugins to the next could harm a job."""
    return changes_sharing(present, successor, vendor) or needs_more_room(present, successor)


def is_behind_template(pod: Pod, daemonset: DaemonSet) -> bool:
    """Whether someone else's DaemonSet has been edited since it made the pod."""
    generations = pod.template_generation, daemonset.template_generation
    return not daemonset.pool and all(generations) and generations[0] != generations[1]
