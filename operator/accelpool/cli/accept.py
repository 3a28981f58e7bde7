"""`accelpool accept`."""

import asyncio

import click

from accelpool.api.reasons import State, Step
from accelpool.api.repair import ACCEPT, HOLD
from accelpool.api.text import listed
from accelpool.cli import asking
from accelpool.cli.connection import connection_options
from accelpool.kube.client import Client


async def _accept(client: Client, name: str, reason: str) -> None:
    async with client:
        node = await asking.member(client, name)
        await asking.ask(client, node, ACCEPT, reason=reason, by=await asking.user_name(client))
        standing = [each for each in (await asking.open_repairs(client)).values() if each.asks_of(node)]
    closing = [each.name for each in standing if each.step in (HOLD, Step.REBOOT, Step.RECYCLE)]
    when = f"once {listed(closing)} has ended or been cancelled" if closing else "within the pool's health.grace"
    if not closing and node.condition and node.condition.reason and node.condition.reason.state is State.WAITING:
        when = f"once the node is no longer {node.condition.reason}"
    caveat = "" if node.ready else " If the node boots first, this request is cancelled: accept it again once it is up."
    click.echo(f"Our cordon and taint are lifted {when}.{caveat} See: accelpool explain {node.name}", err=True)


@click.command()
@click.argument("node")
@asking.reason_option
@connection_options
def accept(node: str, reason: str, kubeconfig: str | None, context: str | None) -> None:
    """Tolerate a node's present fault until it changes, and put the node back in service.

    Remembered faults, a learned count and the machine's strikes are cleared.
    """
    asyncio.run(_accept(asking.connect(kubeconfig, context), node, reason))
