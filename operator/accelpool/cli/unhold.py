"""`accelpool unhold`."""

import asyncio
from shlex import quote

import click

from accelpool.api.reasons import Reason, State
from accelpool.api.repair import ACCEPT, HOLD, SELF_TEST
from accelpool.api.text import printable
from accelpool.cli import asking
from accelpool.cli.connection import Failure, connection_options
from accelpool.facts.node import Node, parse_node
from accelpool.facts.record import read_record
from accelpool.health.memory import stored
from accelpool.kube.client import Client
from accelpool.kube.paths import path


async def _passes_test(client: Client, name: str) -> bool:
    node, by = await asking.member(client, name), await asking.user_name(client)
    is_accepted = node.condition and node.condition.reason is Reason.ACCEPTED
    if is_accepted and (acceptance := stored(node).acceptance) and acceptance.lost:
        raise Failure(f"the test needs every device, and node {name} is accepted with fewer; leave out --test")
    request = await asking.ask(client, node, SELF_TEST, reason="Before its return to service", by=by)
    return await asking.follow(client, {request: name})


async def _forgive(client: Client, name: str) -> bool:
    """An acceptance clears a machine's strikes. It would tolerate a fault too, so the node must have none."""
    node = await asking.member(client, name)
    if not node.condition or not node.condition.reason or not node.condition.reason.sound:
        click.echo(printable(f"It is not sound yet; accelpool explain {name} says why."), err=True)
        return False
    await asking.ask(client, node, ACCEPT, reason="The machine has been mended", by=await asking.user_name(client))
    return True


def _outlook(node: Node | None, has_passed: bool) -> str:
    if node and node.unschedulable and not read_record(node).has_our_cordon:
        return f"Its cordon is someone else's, so it stays closed until you run kubectl uncordon {quote(node.name)}"
    if node and node.condition and (reason := node.condition.reason) and reason.state is State.DEGRADED:
        first = "It passed, but it" if has_passed else "It"
        return f"{first} still has the fault {reason}, so its repair goes on. That may reboot it, if its pool allows"
    first = "It passed, and" if has_passed else "If it has a fault, its repair begins. Otherwise it"
    return f"{first} reopens by itself within the pool's grace (90 seconds by default)"


async def _unhold(client: Client, name: str, test: bool) -> bool:
    async with client:
        repairs = (await asking.open_repairs(client)).values()
        holds = [each for each in repairs if (each.spec.node, each.step) == (name, HOLD) and not each.is_withdrawn]
        body = await client.find(path("v1", "nodes", name))
        node = parse_node(body) if body else None
        is_offender = bool(node and read_record(node).repeat_offender)
        if not holds and not is_offender:
            raise Failure(f"node {name} is not on hold; accelpool explain {name} says what it waits for")
        if (test and not await _passes_test(client, name)) or (is_offender and not await _forgive(client, name)):
            click.echo(f"Node {name} stays {'on hold' if holds else 'cordoned'}.", err=True)
            return False
        node = await asking.member(client, name) if test else node
        for each in holds:
            await asking.cancel(client, each.name)
            click.echo(f"acceleratorrepair/{each.name} ended")
    click.echo(printable(f"{_outlook(node, test)}. See: accelpool explain {name}"), err=True)
    return True


@click.command()
@click.argument("node")
@click.option(
    "--test", is_flag=True, help="Run the self-test first, and wait. Unless it passes, keep the hold and exit 1."
)
@connection_options
def unhold(node: str, test: bool, kubeconfig: str | None, context: str | None) -> None:
    """End a node's hold, or bring back a repeat offender that has been mended.

    If a node on hold is Degraded, its repair begins.
    """
    if not asyncio.run(_unhold(asking.connect(kubeconfig, context), node.removeprefix("node/"), test)):
        raise click.exceptions.Exit(1)
