"""`accelpool hold`."""

import asyncio
import sys

import click

from accelpool.api.repair import HOLD
from accelpool.api.text import printable, rfc3339
from accelpool.cli import asking
from accelpool.cli.connection import Days, connection_options
from accelpool.kube.client import Client

_IS_HELD = "The node is cordoned, and its jobs run on."


async def _hold(client: Client, name: str, reason: str, seconds: float | None) -> bool:
    """Whether the node is closed. Whoever asks may be about to open the machine, and must not have to assume so."""
    async with client:
        node, by = await asking.member(client, name), await asking.user_name(client)
        until = None if seconds is None else rfc3339(client.clock.now() + seconds)
        request = await asking.ask(client, node, HOLD, reason=reason, by=by, until=until)
        why_not = await asking.why_not_begun(client, request)
    said = f"The hold is not in effect yet, so jobs may still start there. {why_not}" if why_not else _IS_HELD
    click.echo(printable(f"{said} End the hold with: accelpool unhold {node.name} [--test]"), err=True)
    return not why_not


@click.command()
@click.argument("node")
@asking.reason_option
@click.option("--for", "seconds", type=Days(), help="Alert if it is still held after so long, such as 3d.")
@connection_options
def hold(node: str, reason: str, seconds: float | None, kubeconfig: str | None, context: str | None) -> None:
    """Take a node out of service on purpose, through reboots and uncordons.

    It gets no step but those that you ask for, and raises no alert. Its jobs run on. Exits 1 if the hold is not in
    effect within 15 seconds. The request then still stands.
    """
    if not asyncio.run(_hold(asking.connect(kubeconfig, context), node, reason, seconds)):
        sys.exit(1)
