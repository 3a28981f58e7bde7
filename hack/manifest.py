"""The chart with its default values, as one file for those who do not use Helm."""

import subprocess
from pathlib import Path

import yaml

from sandbox.cluster import CHART
from sandbox.controlplane import tools
from sandbox.harness.operators import NAMESPACE

MANIFEST = Path(__file__).parents[1] / "deploy/manifests/accelpool.yaml"


def manifest() -> str:
    command = [str(tools.helm()), "template", "accelpool", str(CHART), f"-n={NAMESPACE}", "--kube-version=1.30.0"]
    rendered = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    by_helm = "app.kubernetes.io/managed-by: Helm"
    objects = yaml.safe_load_all("\n".join(line for line in rendered.splitlines() if line.strip() != by_helm))
    # Device plugins mount host paths.
    metadata = {"name": NAMESPACE, "labels": {"pod-security.kubernetes.io/enforce": "privileged"}}
    documents = [{"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}, *filter(None, objects)]
    header = "# Written by `make generate`, for Kubernetes 1.30 or later. Change the chart, not this file.\n"
    return header + yaml.safe_dump_all(documents, width=120)
