"""`accelpool run`, as far as it gets without a cluster."""

import subprocess
import sys


def test_the_kubernetes_package_is_loaded_only_when_a_login_needs_it(tmp_path):
    program = """
import atexit, sys
from accelpool.cli.main import main

@atexit.register
def tell():
    print("kopf" in sys.modules, "kubernetes" in sys.modules)
    import accelpool.kube.oidc
    print("kubernetes" in sys.modules)

main()
"""
    command = [sys.executable, "-c", program, "run", "--kubeconfig", tmp_path / "absent"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert ("absent" in result.stderr, result.stdout.split()) == (True, ["True", "False", "True"])
