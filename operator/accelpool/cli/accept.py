"""`accelpool accept`."""

import asyncio

import click

from accelpool.api.reasons import State, Step
from accelpool.api.repair import ACCEPT, HOLD
from accelpool.api.text import listed
from accelpool.cli import asking
from accelpool.cli.connection import connection_options
from accelpool.facts.node import Node
from accelpool.facts.repair import Repair
from accelpool.kube.client import Client


def _outlook(node: Node, standing: list[Repair]) -> str:
    reason = node.condition.reason if node.condition else None
    if not node.ready:
        return "The node is NotReady. If it boots, this request is cancelled: accept it again once it is up"
    if any(each.step == HOLD for each in standing):
        return f"It is still on hold. To reopen it, run accelpool unhold {node.name}"
    if asked := [each.name for each in standing if each.step in (Step.REBOOT, Step.RECYCLE)]:
        return f"It reopens once {listed(asked)} has ended or been cancelled"
    if reason and reason.state is State.WAITING:
        return f"It reopens once it is no longer {reason}"
    return "Our cordon and taint are lifted within the pool's grace (90 seconds by default)"


async def _accept(client: Client, name: str, reason: str) -> None:
    async with client:
        node = await asking.member(client, name)
        await asking.ask(client, node, ACCEPT, reason=reason, by=await asking.user_name(client))
        standing = [each for each in (await asking.open_repairs(client)).values() if each.asks_of(node)]
    click.echo(f"{_outlook(node, standing)}. See: accelpool explain {node.name}", err=True)


@click.command()
@click.argument("node")
@asking.reason_option
@connection_options
def accept(node: str, reason: str, kubeconfig: str | None, context: str | None) -> None:
    """Tolerate a node's present fault until it changes, and put the node back in service.

    Remembered faults, a learned count and the machine's strikes are cleared.
    """
    asyncio.run(_accept(asking.connect(kubeconfig, context), node, reason))
