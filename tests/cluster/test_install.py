"""The chart's modes and options, an upgrade from the first release, and the install with no Helm."""

import json
import shutil
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
import yaml

from hack.manifest import MANIFEST, manifest
from hack.rbac.grants import read_grants, render_chart
from sandbox.cluster import CHART, Cluster
from sandbox.controlplane import tools
from sandbox.controlplane.api import Api, ApiError
from sandbox.harness.operators import NAMESPACE
from sandbox.harness.pools import Pool, pool_manifest
from sandbox.harness.waiting import wait_for
from tests.cluster.repairs import NEEDS_POLICIES, P5, built_in, request, settled, told

READS = ("get", "list", "watch")
OWN = ("acceleratorpools/status", "acceleratorrepairs", "acceleratorrepairs/status", "events", "leases")
EVERYTHING = {"steps": ["RestartPlugin", "Cordon", "Reboot", "Recycle"]}


def as_operator(cluster, namespace=NAMESPACE):
    return closing(
        Api(cluster.url, cluster.api.ca, cluster.kubectl("create", "token", "accelpool", "-n", namespace).strip())
    )


def is_refused(api, method, path, body):
    kind = "application/strategic-merge-patch+json" if method == "PATCH" else "application/json"
    try:
        api.request(method, path, body, {"dryRun": "All"} if method == "PATCH" else {}, kind)
    except ApiError as error:
        return "accelpool may" in error.message
    return False


@pytest.mark.parametrize(("mode", "more"), [("observe", ()), ("cordon", ("configmaps",))])
def test_a_lesser_mode_can_write_only_its_own_objects_and_nodes(mode, more):
    every_provider = ("providers.openShift.enabled=true", "providers.clusterAPI.namespaces={a}")
    grants = read_grants(render_chart(f"rbac.mode={mode}", *every_provider))
    assert {grant.resource for grant in grants if grant.verb not in READS} == {*OWN, *more, "nodes", "nodes/status"}


@NEEDS_POLICIES
def test_a_lesser_mode_ends_no_pod_through_a_node_and_the_rest_of_a_pool_works(fresh_cluster):
    cluster = fresh_cluster
    node = cluster.add_node("p5", P5, **built_in())
    settled(node)
    pool = Pool(cluster.api, remediation=EVERYTHING)
    owner = {"apiVersion": "v1", "kind": "Namespace", "name": "gone", "uid": "0"}
    ways_to_end_pods = [
        ("", {"spec": {"taints": [{"key": "out", "effect": "NoExecute"}]}}),
        ("", {"metadata": {"labels": {"team": None}}}),
        ("", {"metadata": {"labels": {"accelpool.io/plugin": "gpu"}}}),
        ("", {"metadata": {"ownerReferences": [owner]}}),
        ("/status", {"metadata": {"labels": {"team": "other"}}}),
        ("/status", {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}),
        ("/status", {"status": {"allocatable": {"pods": "0"}}}),
    ]
    node.lose_device()
    for mode in ("observe", "cordon"):
        cluster.install_chart({"rbac": {"mode": mode}})
        with as_operator(cluster) as api:
            cordon = {"spec": {"unschedulable": True}}
            wait_for(
                lambda mode=mode, api=api, cordon=cordon: (
                    is_refused(api, "PATCH", "/api/v1/nodes/p5", cordon) == (mode == "observe")
                )
            )
            assert [
                patch
                for part, patch in ways_to_end_pods
                if not is_refused(api, "PATCH", f"/api/v1/nodes/p5{part}", patch)
            ] == []
        cluster.audit.mark()
        operator = cluster.start_operator(f"--rbac-mode={mode}", identity="only")
        assert "7 of 8" in told(node, f"as the chart's rbac.mode is {mode}")
        wait_for(lambda mode=mode: f"is {mode}, this is left out" in pool.condition("RepairReady")["message"])
        cluster.api.create(request(node, "Recycle", mode))
        wait_for(lambda mode=mode: cluster.api.get("AcceleratorRepair", mode)["status"]["phase"] == "Failed")
        assert (node.cordoned, pool.daemonset, cluster.audit.denied()) == (mode == "cordon", None, [])
        assert "may change only" not in operator.log
        operator.kill()


def test_the_charts_options_are_accepted_and_leave_out_what_they_say(cluster):
    values = {
        "global": {"imageRegistry": "mirror.example/all"},
        "image": {"repository": "registry.example/team/accelpool"},
        "networkPolicy": {"enabled": True},
        "openShift": {"privilegedPlugins": True},
        "extraVolumes": [{"name": "ca", "configMap": {"name": "ca"}}],
        "extraVolumeMounts": [{"name": "ca", "mountPath": "/ca"}],
    }
    rendered = cluster.render(values)
    cluster.kubectl("apply", "--dry-run=server", "--server-side", "--force-conflicts", "-f", "-", stdin=rendered)
    objects = {each["kind"]: each for each in yaml.safe_load_all(rendered) if each}
    pod = objects["Deployment"]["spec"]["template"]["spec"]
    assert {"NetworkPolicy", "PodDisruptionBudget"} <= objects.keys() and "runAsUser" not in json.dumps(pod)
    assert pod["containers"][0]["image"] == "mirror.example/all/team/accelpool:0.1.0"
    assert "--image-registry=mirror.example/all" in pod["containers"][0]["args"] and "ca" in str(pod["volumes"])
    bare = cluster.render(
        {"crds": {"install": False}, "rbac": {"create": False}, "podDisruptionBudget": {"enabled": False}}
    )
    assert {each["kind"] for each in yaml.safe_load_all(bare) if each} == {
        "ServiceAccount",
        "Deployment",
        "PriorityClass",
    }


@pytest.mark.parametrize(
    ("plugin", "says"),
    [
        ({"podTemplate": {"spec": {"nodeSelector": {"a": "b"}}}}, "podTemplate.spec.nodeSelector is not allowed"),
        ({"podTemplate": {"spec": {"tolerations": []}}}, "use plugin.tolerations"),
        ({"podTemplate": {"spec": {"volumes": [{"name": "sockets"}]}}}, "use plugin.kubeletRoot"),
        ({"podTemplate": {"metadata": {"annotations": {"accelpool.io/revision": "1"}}}}, "podTemplate.metadata"),
        ({"nvidia": {"config": "version: v1", "timeSlicing": {"replicas": 2}}}, "config excludes timeSlicing"),
    ],
)
def test_what_would_defeat_placement_or_the_rollout_is_refused_by_its_field(cluster, plugin, says):
    with pytest.raises(ApiError, match=says):
        cluster.api.create(pool_manifest("gpu", {"vendor": "NVIDIA", "plugin": plugin}))


def test_a_pod_template_a_config_file_and_a_mirror_reach_the_plugins_pod(cluster):
    node = cluster.add_node("p5", P5)
    cluster.start_operator("--image-registry=mirror.example")
    container = {"name": "nvidia-device-plugin-ctr", "securityContext": {"privileged": True}}
    template = {"metadata": {"labels": {"team": "a"}}, "spec": {"hostNetwork": True, "containers": [container]}}
    config = "version: v1\nsharing: {timeSlicing: {resources: [{name: nvidia.com/gpu, replicas: 2}]}}"
    Pool(cluster.api, plugin={"podTemplate": template, "nvidia": {"config": config}})
    told(node, "16 of 16")
    [pod] = node.plugin_pods()
    assert (pod["metadata"]["labels"]["team"], pod["spec"]["hostNetwork"]) == ("a", True)
    assert pod["spec"]["containers"][0]["image"].startswith("mirror.example/nvidia/k8s-device-plugin")


@pytest.mark.parametrize("when", ["at first", "later"])
@pytest.mark.parametrize(
    ("fields", "field"),
    [({"securityContex": {}}, "securityContex"), ({"securityContext": {"privileged": "yes"}}, "privileged")],
)
def test_a_mistake_in_a_pod_template_is_named_and_reaches_no_node(cluster, fields, field, when):
    node = cluster.add_node("p5", P5)
    cluster.start_operator()
    plugin = {"podTemplate": {"spec": {"containers": [{"name": "nvidia-device-plugin-ctr", **fields}]}}}
    pool = Pool(cluster.api, plugin=plugin if when == "at first" else {})
    if when == "later":
        pool.wait_healthy(1)
        pool.edit(plugin=plugin)
    said = pool.wait_condition("PluginReady", "False", "ApplyFailed")
    assert field in said and len(said) < 300, said
    assert len(node.plugin_pod_history) == (when == "later")


@pytest.mark.parametrize(("flags", "has_policy"), [((), True), (("--kube-version=1.29",), False)])
def test_a_chart_that_is_only_rendered_has_its_admission_policy(flags, has_policy):
    rendered = subprocess.check_output([tools.helm(), "template", "accelpool", CHART, *flags], text=True)
    assert ("kind: ValidatingAdmissionPolicy" in rendered) == has_policy


def test_the_manifest_is_current():
    assert MANIFEST.read_text() == manifest(), "run `make generate`"


@NEEDS_POLICIES
def test_kustomize_can_move_the_operator_and_helm_can_upgrade_the_first_release_with_its_values(tmp_path):
    shutil.copytree(MANIFEST.parent, tmp_path / "base")
    overlay = {"resources": ["base"], "namespace": "moved", "replicas": [{"name": "accelpool", "count": 0}]}
    (tmp_path / "kustomization.yaml").write_text(yaml.safe_dump(overlay))
    built = subprocess.run([tools.kustomize(), "build", tmp_path], capture_output=True, text=True, check=True).stdout
    with Cluster() as cluster:
        cluster.kubectl("apply", "-f", "-", stdin=built)
        with as_operator(cluster, "moved") as api:
            api.create(
                {"apiVersion": "v1", "kind": "Event", "metadata": {"name": "e"}, "involvedObject": {"kind": "Node"}}
            )
            pod = {"metadata": {"generateName": "p"}, "spec": {"containers": [{"name": "c", "image": "i"}]}}
            wait_for(lambda: is_refused(api, "POST", "/api/v1/namespaces/default/pods", pod))
        cluster.kubectl("delete", "--wait=false", "-f", "-", stdin=built)
        wait_for(lambda: not cluster.api.list("CustomResourceDefinition"))

        where = ("--namespace", NAMESPACE)
        first = Path(__file__).parent / "released/chart-e9bffa0.tgz"
        cluster.helm("install", "accelpool", first, *where, "--create-namespace", "--set=replicaCount=0,logFormat=json")
        cluster.helm("upgrade", "accelpool", CHART, *where, "--reuse-values")
        [container] = cluster.api.get("Deployment", "accelpool", NAMESPACE)["spec"]["template"]["spec"]["containers"]
        assert {"--log-format=json", "--rbac-mode=full", "--history-retention=90d"} <= set(container["args"])
        assert len(cluster.api.list("CustomResourceDefinition")) == 2
        assert "acceleratorrepairs" in str(cluster.api.get("ClusterRole", "accelpool"))
