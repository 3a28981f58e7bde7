"""`accelpool collect`."""

import shlex
from functools import partial
from pathlib import Path

import click
import orjson

from accelpool.api.reasons import State
from accelpool.api.repair import Machine, RepairStatus
from accelpool.api.text import counted, printable, rfc3339
from accelpool.cli.case import CASE_FILE, case, tells_of_a_fault
from accelpool.cli.connection import Failure, connection_options
from accelpool.cli.terminal import progress, warn
from accelpool.facts.cluster import Cluster
from accelpool.facts.repair import Repair
from accelpool.facts.telemetry import ExporterPod
from accelpool.health.verdict import judge
from accelpool.kube.client import Client
from accelpool.kube.errors import KubeError
from accelpool.kube.https import Https
from accelpool.observe.collect import Recording, saved_logs, saved_objects
from accelpool.observe.history import read_repairs
from accelpool.observe.logs import LOG_FILE
from accelpool.observe.scrapes import SCRAPE_FILE
from accelpool.observe.snapshot import Scope, read_cluster
from accelpool.repair.evidence import accelerators_of, evidence_of, machine_of, short


def _save_scrape(folder: Path, node: str | None, pod: ExporterPod, scrape: bytes) -> None:
    """The API server allows no name that could lead out of the folder."""
    if node in (None, pod.node):
        own = folder / pod.namespace / pod.name
        own.mkdir(parents=True, exist_ok=True)
        (own / SCRAPE_FILE).write_bytes(scrape)


def _present(name: str, cluster: Cluster, now: float) -> RepairStatus | None:
    if not (node := cluster.nodes.get(name)) or not (verdict := judge(node, cluster, now)):
        return None
    evidence = tuple(map(short, evidence_of(verdict, cluster)))
    facts = {"machine": machine_of(verdict, cluster), "accelerators": accelerators_of(verdict, cluster, ())}
    is_judged = verdict.state not in (State.WAITING, State.STALLED, State.IGNORED)
    message = "" if is_judged else short(f"No verdict ({verdict.reason}): {verdict.finding}")
    return RepairStatus(started_at=rfc3339(now)).but(evidence=evidence, message=message, **facts)


def _concerns_the_vendor(repair: Repair) -> bool:
    """A fault does, and so does a step or a test that was made on request."""
    was_made = repair.step in (each.step for each in repair.status.steps)
    return repair.status.machine is not None and (tells_of_a_fault(repair) or was_made)


def _records(name: str, present: Machine | None, client: Client) -> list[Repair]:
    """Those of the machine that has this name or had it last, under whatever name."""
    try:
        repairs, _ = read_repairs(client, _concerns_the_vendor)
    except KubeError as error:
        if error.status not in (403, 404):
            raise
        warn(f"the case has no past repairs, as {'RBAC denies them' if error.status == 403 else 'none are kept'}")
        return []
    machine = present or next((each.machine for each in reversed(repairs) if each.spec.node == name), None)

    def is_its(repair: Repair) -> bool:
        identity = repair.machine.provider_id, repair.machine.system_uuid
        is_same = machine is not None and identity == (machine.provider_id, machine.system_uuid)
        return is_same and (repair.spec.node == name or bool(repair.machine.provider_id))

    return list(filter(is_its, repairs))


def _write_case(folder: Path, name: str, cluster: Cluster, client: Client) -> None:
    present = _present(name, cluster, now := client.clock.now())
    repairs = _records(name, present.machine if present else None, client)
    if not present and not repairs:
        what = "has no accelerators that accelpool judges" if cluster.nodes.get(name) else "does not exist"
        raise Failure(f"node {name} {what}, and no repair of it is on record")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / CASE_FILE).write_text(case(name, repairs, present, now), encoding="utf-8")
    click.echo(printable(f"Wrote {folder / CASE_FILE}, with {counted(len(repairs), 'record')}."))


def _write_facts(folder: Path, node: str | None, recording: Recording, cluster: Cluster, now: float) -> None:
    lists, logs = list(saved_objects(recording, cluster, node)), list(saved_logs(recording, cluster))
    folder.mkdir(parents=True, exist_ok=True)
    for each in lists:
        (folder / f"{each['kind'].lower()}.json").write_bytes(orjson.dumps(each, option=orjson.OPT_INDENT_2))
    (folder / LOG_FILE).write_text("".join(logs), encoding="utf-8")
    if denied := sorted(kind for kind, why in cluster.gaps.items() if "RBAC" in why):
        warn(f"RBAC denies reading {', '.join(denied)}, so they are not saved")
    saved = f"{counted(sum(len(each['items']) for each in lists), 'object')} and {counted(len(logs), 'log')}"
    click.echo(printable(f"Saved {saved} in {folder}. Read them before you share them."))
    click.echo(
        printable(f"To check these files offline: accelpool check -f {shlex.quote(str(folder))} --now {rfc3339(now)}")
    )


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--node",
    metavar="NODE",
    help=f"Save only this node, and write {CASE_FILE} for its vendor. The node may be gone.",
)
@connection_options
def collect(folder: Path, node: str | None, kubeconfig: str | None, context: str | None) -> None:
    """Save what check reads, logs and exporters' figures included, in a new or empty folder.

    For a bug report, or to check somewhere else with check -f DIR. Values in env that no verdict needs are left out.
    """
    name = None if node is None else node.removeprefix("node/")
    scope = Scope(
        None if name is None else frozenset([name]), every_member=True, save_scrape=partial(_save_scrape, folder, name)
    )
    try:
        if folder.exists() and any(folder.iterdir()):
            raise Failure(f"{folder} is not empty; name a new folder")
        recording = Recording(Https(kubeconfig, context))
        client = Client(recording)
        with progress("Connecting") as report:
            cluster = read_cluster(client, report, scope)
        if name is not None:
            _write_case(folder, name, cluster, Client(Https(kubeconfig, context)))
        if name is None or cluster.nodes.get(name):
            _write_facts(folder, name, recording, cluster, client.clock.now())
    except OSError as error:
        raise Failure(f"{error.filename} cannot be written: {error.strerror}") from None
