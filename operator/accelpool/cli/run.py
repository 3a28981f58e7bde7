"""`accelpool run`."""

import asyncio
import secrets
import socket
import sys
from dataclasses import replace
from importlib import import_module
from typing import TYPE_CHECKING

import click

from accelpool.cli.connection import Days, Failure, connection_options
from accelpool.cli.prometheus import prometheus_options
from accelpool.facts.installation import Installation, Mode

if TYPE_CHECKING:
    from accelpool.observe.prometheus.api import Prometheus


def _load_kopf() -> None:
    """kopf loads the `kubernetes` package if it finds it. That takes 9 MiB, and only a login through OIDC needs it."""
    if sys.modules.setdefault("kubernetes", None) is None:  # type: ignore[arg-type]
        import_module("kopf")
        del sys.modules["kubernetes"]


@click.command()
@connection_options
@click.option(
    "--namespace",
    "-n",
    metavar="NS",
    help="Where plugins, ledgers and the Lease go.  [default: the pod's, else accelpool-system]",
)
@click.option(
    "--metrics-port",
    type=click.IntRange(1, 65535),
    default=8080,
    show_default=True,
    metavar="PORT",
    help="The port for /metrics, /healthz and /readyz.",
)
@click.option("--metrics-address", metavar="ADDRESS", help="The address to serve them on.  [default: all]")
@click.option(
    "--log-format",
    type=click.Choice(["text", "json"]),
    default="text",
    show_default=True,
    help="How log lines are written.",
)
@click.option(
    "--identity",
    metavar="NAME",
    help="This replica's name in the Lease. No two running replicas may share one.  [default: made up]",
)
@click.option(
    "--lease-duration",
    type=click.IntRange(2, 3600),
    default=15,
    show_default=True,
    metavar="SECONDS",
    help="How long a replica waits before it takes over from a leader that has died.",
)
@click.option("--own-pod", metavar="NAME", help="The operator's pod, whose image has the self-test and can reboot.")
@click.option("--own-image", default="", metavar="IMAGE", help="That image, for an operator that is not in a pod.")
@click.option("--image-registry", default="", metavar="HOST", help="A mirror for the images of plugins and self-tests.")
@click.option(
    "--rbac-mode",
    type=click.Choice(["full", "cordon", "observe"]),
    default="full",
    show_default=True,
    help="What its rights allow. Whatever a pool asks for beyond that is left out, and reported.",
)
@click.option(
    "--history-retention",
    type=Days(),
    default="90d",
    show_default=True,
    help="How long an AcceleratorRepair is kept after it has ended.",
)
@click.option("--allow-reboot-pods", is_flag=True, help="Let pools use the provider Pod.")
@prometheus_options
def run(
    kubeconfig: str | None,
    context: str | None,
    namespace: str | None,
    metrics_port: int,
    metrics_address: str | None,
    log_format: str,
    identity: str | None,
    lease_duration: int,
    own_image: str,
    own_pod: str | None,
    image_registry: str,
    rbac_mode: Mode,
    history_retention: float,
    allow_reboot_pods: bool,
    prometheus: "Prometheus | None",
) -> None:
    """Run the operator, in a pod or from a kubeconfig."""
    _load_kopf()
    from accelpool.controller import logs
    from accelpool.controller.options import Options
    from accelpool.controller.process import Settings, operate
    from accelpool.kube.access import own_namespace

    logs.configure(log_format)
    identity = identity or f"{socket.gethostname()}-{secrets.token_hex(3)}"
    installation = Installation(own_image, (), image_registry.rstrip("/"), rbac_mode, allow_reboot_pods)
    namespace, options = namespace or own_namespace(), Options(installation, history_retention)
    if prometheus:
        options = replace(options, web=prometheus.connect(), prometheus=prometheus)
    settings = Settings(
        kubeconfig, context, namespace, identity, metrics_address, metrics_port, lease_duration, options, own_pod
    )
    try:
        asyncio.run(operate(settings))
    except OSError as error:
        raise Failure(f"cannot serve metrics on port {metrics_port}: {error.strerror}") from None
