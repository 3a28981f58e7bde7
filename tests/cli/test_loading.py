"""What the commands load, each in a process of its own."""

import subprocess
import sys

import pytest

from accelpool.cli.main import COMMANDS


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_loads_by_itself(command):
    result = subprocess.run([sys.executable, "-m", "accelpool", command, "--help"], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")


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
