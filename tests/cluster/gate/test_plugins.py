"""No node loses a working plugin that it cannot get back, and no job has the devices changed under it."""

import time
from contextlib import suppress

import pytest

from sandbox.controlplane.api import ApiError
from sandbox.controlplane.servers import CommandError
from sandbox.harness.admission import policy, webhook
from sandbox.harness.operators import NAMESPACE
from sandbox.harness.pools import Pool
from sandbox.harness.waiting import stays, wait_for, wait_until_equal
from tests.cluster.repairs import NEEDS_POLICIES, P5, phases, settled, told, undisturbed

OLD, NEW, SILENT = (f"registry.example/k8s-device-plugin:{tag}" for tag in ("v1", "v2", "silent"))


def served(cluster, names, deadline="30s", **spec):
    """Healthy nodes that run our plugin, and their pool."""
    machines = [cluster.add_node(name, P5) for name in names]
    cluster.start_operator()
    remediation = {"maxUnhealthy": "100%", "deadlines": {"restartPlugin": deadline}}
    pool = Pool(cluster.api, health={"grace": "1s"}, plugin={"image": OLD}, remediation=remediation, **spec)
    pool.wait_healthy(len(machines))
    return pool, machines


def test_a_change_of_sharing_waits_for_each_node_to_be_idle_while_repairs_go_on(cluster):
    pool, (busy, idle) = served(cluster, ["busy", "idle"])
    job = cluster.workloads.job(busy, devices=8)

    pool.edit(plugin={"nvidia": {"timeSlicing": {"replicas": 2}}})
    idle.wait_advertised(16)
    wait_for(lambda: "to be idle: busy" in pool.condition("PluginReady")["message"], timeout=10)
    idle.lose_registration()
    wait_until_equal(lambda: phases(idle), {"RestartPlugin": "Cured"})
    assert busy.advertised() == (8, 8) and undisturbed(cluster, job)

    busy.finish_pod(job)
    busy.wait_advertised(16)


def job_that_fills_the_node(cluster, **spec):
    limits = {"nvidia.com/gpu": "8", "cpu": "47900m"}
    container = {"name": "main", "image": "registry.example/app:1", "resources": {"limits": limits}}
    cluster.api.create(
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "job"}, "spec": {"containers": [container], **spec}}
    )
    wait_for(lambda: cluster.api.get("Pod", "job")["status"]["phase"] == "Running")
    return cluster.api.get("Pod", "job")


def test_a_plugin_that_admission_would_make_larger_preempts_no_job(cluster):
    pool, (node,) = served(cluster, ["full"])
    job, limits = job_that_fills_the_node(cluster), [{"type": "Container", "defaultRequest": {"cpu": "250m"}}]
    defaults = {"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "defaults"}, "spec": {"limits": limits}}
    cluster.api.create(defaults, NAMESPACE)
    try:
        pool.edit(plugin={"image": NEW})
        assert "could preempt a job" in pool.wait_condition("PluginReady", "False", "PluginRejected")
        assert undisturbed(cluster, job) and node.plugin_image_history == [OLD]
        node.finish_pod(job)
        wait_until_equal(lambda: node.plugin_image_history, [OLD, NEW])
    finally:
        cluster.api.delete("LimitRange", "defaults", NAMESPACE)


def test_a_plugin_that_needs_more_room_preempts_no_job(cluster):
    pool, (node,) = served(cluster, ["full"])
    job, heavy = job_that_fills_the_node(cluster), {"handler": "nvidia", "overhead": {"podFixed": {"cpu": "250m"}}}
    cluster.api.create({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "heavy"}, **heavy})

    pool.edit(plugin={"runtimeClassName": "heavy"})
    wait_for(lambda: "to be idle: full" in pool.condition("PluginReady")["message"])
    assert undisturbed(cluster, job) and len(node.plugin_pod_history) == 1


def test_an_edit_does_not_reach_a_busy_node_that_is_moving_between_pools(cluster):
    _, (node,) = served(cluster, ["busy"])
    cluster.workloads.job(node, devices=8)
    node.timings.termination = 2
    other = Pool(cluster.api, "other", priority=1, health={"grace": "1s"}, plugin={"image": NEW})
    wait_for(lambda: "accelpool.io/plugin" not in node.labels)

    other.edit(plugin={"nvidia": {"timeSlicing": {"replicas": 4}}})
    wait_for(lambda: "to be idle: busy" in other.condition("PluginReady")["message"])
    assert (node.plugin_image_history, node.advertised()) == ([OLD, NEW], (8, 8))


def test_no_plugin_pod_is_deleted_while_pod_security_would_refuse_the_next(cluster):
    pool, (sound, faulty) = served(cluster, ["sound", "faulty"])
    key = "pod-security.kubernetes.io/enforce"
    cluster.kubectl("label", "namespace", NAMESPACE, "--overwrite", f"{key}=baseline")

    faulty.xid()
    assert "PodSecurity" in pool.wait_condition("RemediationBlocked", "True", "PluginCannotReturn", timeout=15)
    pool.edit(plugin={"image": NEW})
    assert "PodSecurity" in pool.wait_condition("PluginReady", "False", "PluginRejected")
    assert (sound.advertised(), faulty.advertised()) == ((8, 8), (8, 7))

    cluster.kubectl("label", "namespace", NAMESPACE, f"{key}-")
    wait_for(lambda: sound.plugin_image_history == faulty.plugin_image_history == [OLD, NEW])


@NEEDS_POLICIES
def test_the_operator_may_create_a_pod_only_as_a_dry_run(cluster):
    kubeconfig = cluster.start_operator().kubeconfig
    create = ("--kubeconfig", kubeconfig, "run", "anything", "-n", "kube-system", "--image", "registry.example/app:1")
    cluster.kubectl(*create, "--dry-run=server")
    with pytest.raises(CommandError, match="only as a dry run"):
        cluster.kubectl(*create)


def test_giving_way_to_a_plugin_that_serves_nothing_costs_one_node_a_moment_and_no_repair_step(cluster):
    pool, machines = served(cluster, "abc", deadline="5s")
    cluster.workloads.nvidia_plugin(image=SILENT)

    assert "Giving way is halted" in pool.wait_condition("PluginReady", "False", "RolloutHalted", timeout=20)
    pool.wait_healthy(3)
    assert sorted(machine.plugin_image_history.count(OLD) for machine in machines) == [1, 1, 2]
    assert not any(phases(machine) or machine.cordoned for machine in machines)


def test_our_plugin_gives_way_to_dra_one_idle_node_at_a_time_and_never_on_a_held_node(cluster):
    if not cluster.api.serves("ResourceSlice"):
        pytest.skip("this Kubernetes has no DRA")
    pool, (held, busy, first, second) = served(cluster, "abcd")
    cluster.kubectl("label", "node", held.name, "accelpool.io/do-not-repair=true")
    cluster.workloads.job(busy)
    for machine in (held, busy, first, second):
        cluster.workloads.publish(machine)

    wait_for(lambda: "accelpool.io/plugin" not in first.labels)
    assert "accelpool.io/plugin" in second.labels
    told(second, "8 of 8 gpu.nvidia.com")
    assert "publishes the same devices on a, b." in pool.wait_condition("PluginReady", "True", "Applied")
    assert held.advertised() == busy.advertised() == (8, 8)


def test_a_dra_drivers_pod_is_diagnosed_and_restarted_like_a_plugins(cluster):
    if not cluster.api.serves("ResourceSlice"):
        pytest.skip("this Kubernetes has no DRA")
    (machine,) = cluster.start_karpenter().node_pool("gpu", P5, 1).machines
    cluster.workloads.dra_driver("v1")
    cluster.workloads.publish(machine, devices=0)
    cluster.start_operator()
    Pool(cluster.api, remediation={"steps": ["RestartPlugin", "Recycle"]})
    wait_until_equal(lambda: phases(machine), {"RestartPlugin": "Started"}, timeout=15)
    cluster.workloads.publish(machine)
    wait_until_equal(lambda: phases(machine), {"RestartPlugin": "Cured"})

    cluster.workloads.dra_driver("missing")
    cluster.api.delete("ResourceSlice", machine.name)  # As the kubelet does once the driver is gone.
    wait_until_equal(lambda: machine.condition()["reason"], "PluginImagePullFailed")
    stays(lambda: not machine.cordoned, 3)


def test_a_daemonset_that_is_deleted_after_a_halt_comes_back_with_the_last_good_settings(cluster):
    pool, machines = served(cluster, "ab", deadline="3s")
    pool.edit(plugin={"image": SILENT})
    pool.wait_condition("PluginReady", "False", "RolloutHalted")
    pool.wait_healthy(2)

    cluster.api.delete("DaemonSet", "accelpool-gpu", NAMESPACE)
    wait_for(lambda: len(machines[1].plugin_image_history) == 2)
    assert machines[1].plugin_image_history == [OLD, OLD]
    pool.wait_healthy(2)
    assert pool.condition("PluginReady")["reason"] == "RolloutHalted"


@NEEDS_POLICIES
def test_a_refused_update_stops_neither_new_nodes_nor_repairs(cluster):
    pool, (machine,) = served(cluster, "a")
    approved = "object.spec.template.spec.containers.all(c, c.image.startsWith('registry.example/'))"
    with policy(cluster.api, "approved-registries", "daemonsets", ["CREATE", "UPDATE"], approved):
        pool.edit(plugin={"image": "elsewhere.example/k8s-device-plugin:v2"})
        assert "approved-registries" in pool.wait_condition("PluginReady", "False", "ApplyFailed")
        new = cluster.add_node("new", P5)
        machine.lose_registration()
        wait_for(lambda: new.advertised() == (8, 8) and phases(machine) == {"RestartPlugin": "Cured"}, timeout=15)


def test_nothing_is_rolled_out_through_a_webhook_that_turns_on_rolling_updates(cluster):
    pool, machines = served(cluster, "ab")
    rolling = [{"op": "add", "path": "/spec/updateStrategy", "value": {"type": "RollingUpdate"}}]
    with webhook(cluster, "daemonsets", ["CREATE", "UPDATE"], lambda _: rolling):
        pool.edit(plugin={"image": NEW})
        assert "OnDelete" in pool.wait_condition("PluginReady", "False", "Mutated", timeout=10)
        assert [machine.plugin_image_history for machine in machines] == [[OLD], [OLD]]
    wait_for(lambda: all(machine.plugin_image_history == [OLD, NEW] for machine in machines))


def test_a_webhook_that_only_mirrors_the_image_holds_nothing_up(cluster):
    def mirror(spec):
        image = "mirror.example/" + spec["template"]["spec"]["containers"][0]["image"].rpartition("/")[2]
        return [{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": image}]

    with webhook(cluster, "daemonsets", ["CREATE", "UPDATE"], mirror):
        pool, (machine,) = served(cluster, "a")
        pool.edit(plugin={"image": NEW})
        wait_for(lambda: pool.status["plugin"]["updated"] == 1 and pool.condition("PluginReady")["reason"] == "Applied")
    assert machine.plugin_image_history[-1] == "mirror.example/k8s-device-plugin:v2"


def test_a_controller_that_keeps_editing_the_daemonset_is_reported_and_not_fought(cluster):
    pool, _ = served(cluster, "a")
    cluster.audit.mark()
    edit = {"spec": {"template": {"metadata": {"annotations": {"injected": "1"}}}}}
    end = time.monotonic() + 4
    while time.monotonic() < end:
        with suppress(ApiError):
            cluster.api.patch("DaemonSet", "accelpool-gpu", edit, NAMESPACE)
        time.sleep(0.05)
    assert sum(write.code == 200 for write in cluster.audit.writes("daemonsets")) <= 5
    assert "keeps editing" in pool.wait_condition("PluginReady", "True", "Contested")


def test_a_new_node_whose_peers_have_a_host_plugin_is_given_time_to_start_its_own(cluster):
    first = cluster.add_node("first", P5, host_plugin=True)
    settled(first)
    cluster.start_operator()
    pool = Pool(cluster.api, health={"grace": "90s", "startupGrace": "10m"})
    told(first, "does not recognise")
    bare = cluster.add_node("bare", P5, os_image="Ubuntu 24.04")
    cluster.timings.registration = 3
    slow = cluster.add_node("slow", P5, host_plugin=True)

    pool.wait_healthy(3)
    assert (len(slow.plugin_pod_history), len(bare.plugin_pod_history)) == (0, 1)


def test_a_label_in_the_pod_template_preempts_no_job_that_keeps_away_from_it(cluster):
    pool, (node,) = served(cluster, ["busy"])
    others = {"labelSelector": {"matchLabels": {"team": "platform"}}, "namespaceSelector": {}}
    term = others | {"topologyKey": "kubernetes.io/hostname"}
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    job = job_that_fills_the_node(cluster, affinity=apart)

    pool.edit(plugin={"podTemplate": {"metadata": {"labels": {"team": "platform"}}}})
    wait_for(lambda: "to be idle: busy" in pool.condition("PluginReady")["message"])
    assert undisturbed(cluster, job) and len(node.plugin_pod_history) == 1


def test_a_deleted_daemonset_comes_back_while_the_pools_settings_are_rejected(cluster):
    pool, (node,) = served(cluster, ["sound"])
    pool.edit(plugin={"nvidia": {"config": "sharing: [timeSlicing"}})
    pool.wait_condition("PluginReady", "False", "PluginRejected")

    cluster.api.delete("DaemonSet", "accelpool-gpu", NAMESPACE)
    wait_until_equal(lambda: (node.plugin_image_history, node.advertised()), ([OLD, OLD], (8, 8)))
