"""What the API server itself accepts and refuses as a pool."""

import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from accelpool.api.pool import parse_pool
from sandbox.controlplane.api import ApiError
from sandbox.harness.pools import pool_manifest

PROJECT = Path(__file__).parents[2]
NVIDIA = {"vendor": "NVIDIA"}
BAD = [
    ({"vendor": "Intel"}, "spec.vendor"),
    ({}, "spec.vendor"),
    (NVIDIA | {"remediation": {"steps": ["Delete"]}}, "spec.remediation.steps[0]"),
    (NVIDIA | {"remediation": {"steps": ["Cordon", "Cordon"]}}, "spec.remediation.steps[1]"),
    (NVIDIA | {"nodeSelector": {"matchExpressions": [{"key": "a", "operator": "Is"}]}}, "matchExpressions[0].operator"),
    (NVIDIA | {"nodeSelector": {"matchExpressions": [{"key": "a", "operator": "In"}]}}, "values is required"),
    (NVIDIA | {"health": {"grace": "90"}}, "spec.health.grace"),
    (NVIDIA | {"health": {"startupGrace": "1d"}}, "spec.health.startupGrace"),
    (NVIDIA | {"health": {"grace": "-5s"}}, "spec.health.grace"),
    (NVIDIA | {"remediation": {"deadlines": {"reboot": "0"}}}, "spec.remediation.deadlines.reboot"),
    (NVIDIA | {"remediation": {"maxUnhealthy": "20 percent"}}, "spec.remediation.maxUnhealthy"),
    (NVIDIA | {"remediation": {"maxUnhealthy": "120%"}}, "spec.remediation.maxUnhealthy"),
    (NVIDIA | {"remediation": {"maxUnhealthy": -1}}, "spec.remediation.maxUnhealthy"),
    (NVIDIA | {"remediation": {"maxConcurrent": -1}}, "spec.remediation.maxConcurrent"),
    (NVIDIA | {"remediation": {"reboot": {"provider": "Job"}}}, "cronJob is required"),
    (NVIDIA | {"remediation": {"recycle": {"provider": "Job"}}}, "cronJob is required"),
    (NVIDIA | {"expected": {"byInstanceType": {"p9.large": -8}}}, "spec.expected.byInstanceType"),
    (NVIDIA | {"expected": {"resources": {"hugepages-2Mi": "lots"}}}, "spec.expected.resources"),
    (NVIDIA | {"expected": {"devices": 8}}, "expected.devices needs a non-empty nodeSelector"),
    (NVIDIA | {"expected": {"devices": 8}, "nodeSelector": {"matchLabels": {}}}, "expected.devices needs"),
    ({"vendor": "Neuron", "plugin": {"nvidia": {"migStrategy": "single"}}}, "plugin.nvidia is only allowed"),
]


def test_a_bad_pool_is_refused_by_the_name_of_its_field(cluster):
    for spec, named in BAD:
        with pytest.raises(ApiError) as refusal:
            cluster.api.create(pool_manifest("bad", spec))
        assert (refusal.value.code, named in refusal.value.message) == (422, True), refusal.value.message
    with pytest.raises(ApiError, match=r"metadata\.name must be at most 40"):
        cluster.api.create(pool_manifest("n" * 41, NVIDIA))


def test_a_vendor_alone_gets_the_same_defaults_as_in_a_file_and_cannot_be_changed(cluster):
    stored = cluster.api.create(pool_manifest("gpu", NVIDIA))
    assert stored["spec"]["health"].items() >= {"startupGrace": "10m", "grace": "90s"}.items()
    assert stored["spec"]["remediation"]["steps"] == ["RestartPlugin", "Cordon"]
    assert parse_pool(stored).spec == parse_pool(pool_manifest("gpu", NVIDIA)).spec
    assert "image" not in stored["spec"]["plugin"]
    with pytest.raises(ApiError, match="vendor is immutable"):
        cluster.api.patch("AcceleratorPool", "gpu", {"spec": {"vendor": "Neuron"}})


def test_the_example_pools_are_accepted_and_can_be_read(cluster):
    documents = [
        doc for path in (PROJECT / "deploy/examples").glob("*.yaml") for doc in yaml.safe_load_all(path.read_text())
    ]
    pools = [parse_pool(cluster.api.create(doc)) for doc in documents if doc.get("kind") == "AcceleratorPool"]
    assert len(pools) >= 4 and all(pool.spec.dry_run for pool in pools)


def test_kubectl_explains_the_fields_of_the_crd_that_the_command_prints(cluster):
    printed = subprocess.run([sys.executable, "-m", "accelpool", "crd"], capture_output=True, text=True, check=True)
    cluster.kubectl("apply", "--dry-run=server", "--server-side", "--force-conflicts", "-f", "-", stdin=printed.stdout)
    assert "shortfall must last" in cluster.kubectl("explain", "acceleratorpool.spec.health.grace")
