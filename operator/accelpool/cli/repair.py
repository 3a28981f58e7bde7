"""`accelpool repair`."""

import asyncio
import secrets
from collections.abc import Iterable
from contextlib import suppress
from typing import get_args

import click

from accelpool.api import names
from accelpool.api.reasons import Step
from accelpool.api.repair import RequestedStep
from accelpool.cli import asking
from accelpool.cli.connection import Days, Failure, connection_options
from accelpool.cli.resume import read_pool
from accelpool.cli.terminal import warn
from accelpool.facts.node import Node
from accelpool.kube.client import Client
from accelpool.kube.errors import KubeError

_LONGEST_DEADLINE = 999_999


def _say_how_to_go_on(request: str, batch: str | None, *, wait: bool) -> None:
    subject = f"-l {names.BATCH_LABEL}={batch}" if batch else request
    if not wait:
        click.echo(f"Follow it with: kubectl get accelrepair {subject} -o wide --watch", err=True)
    patch = """--type=merge -p '{"spec":{"request":{"cancel":true}}}'"""
    requests = f"$(kubectl get accelrepair {subject} -o name)" if batch else f"accelrepair {request}"
    click.echo(f"Cancel {'them all' if batch else 'it'} with: kubectl patch {requests} {patch}", err=True)


async def _say_which_pools_wait(client: Client, nodes: Iterable[Node]) -> None:
    for name in sorted({node.labels[names.POOL_LABEL] for node in nodes}):
        with suppress(Failure, KubeError):  # The requests are made, and asking takes no right to read pools.
            if why := (await read_pool(client, name)).brake:
                warn(f"nothing starts in pool {name} for now, as {why}")


async def _repair(
    client: Client, given: tuple[str, ...], selector: str | None, step: str, wait: bool, **fields: object
) -> bool:
    async with client:
        found = (
            await asking.members(client, selector)
            if selector
            else [await asking.member(client, name) for name in given]
        )
        nodes = {node.name: node for node in found}
        batch, by = secrets.token_hex(4) if len(nodes) > 1 else None, await asking.user_name(client)
        asked = {
            await asking.ask(client, node, step, by=by, batch=batch, **fields): name for name, node in nodes.items()
        }
        await _say_which_pools_wait(client, found)
        _say_how_to_go_on(next(iter(asked)), batch, wait=wait)
        return not wait or await asking.follow(client, asked)


@click.command()
@click.argument("nodes", metavar="[NODE]...", nargs=-1)
@click.option("-l", "--selector", metavar="SELECTOR", help="In place of names: every member with these labels.")
@click.option("--step", type=click.Choice(get_args(RequestedStep)), required=True, help="What to do.")
@asking.reason_option
@click.option("--evict-after", type=Days(), help="Evict jobs so long after both the request and the cordon: 10m.")
@click.option("--wait", is_flag=True, help="Follow it to its end, and exit 1 unless it succeeded.")
@connection_options
def repair(
    nodes: tuple[str, ...],
    selector: str | None,
    step: RequestedStep,
    reason: str,
    evict_after: float | None,
    wait: bool,
    kubeconfig: str | None,
    context: str | None,
) -> None:
    """Ask the operator for one step on some nodes, Healthy or not.

    Several nodes take turns, idle ones first, and the rest are cancelled if one does not come back. The pool's drain
    policy, windows and limits apply, and so do dryRun, a pause and do-not-repair.
    """
    if bool(nodes) == bool(selector):
        raise click.UsageError("name the nodes, or give -l")
    if evict_after is not None and step not in (Step.REBOOT, Step.RECYCLE):
        raise click.UsageError("--evict-after is for a Reboot or a Recycle, since no other step drains a node")
    if (evict_after or 0) > _LONGEST_DEADLINE:
        raise click.UsageError("--evict-after may be at most 11d")
    deadline = None if evict_after is None else f"{evict_after:.0f}s"
    client = asking.connect(kubeconfig, context)
    if not asyncio.run(_repair(client, nodes, selector, step, wait, reason=reason, evict_after=deadline)):
        raise click.exceptions.Exit(1)
