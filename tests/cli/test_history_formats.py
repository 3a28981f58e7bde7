"""What `history` prints, as tables, as a sheet and as a page."""

import csv
import io
import json
from dataclasses import replace
from html.parser import HTMLParser

import pytest

from accelpool.api.repair import Request
from accelpool.cli import history as command
from accelpool.cli.page import page
from accelpool.cli.period import Period
from accelpool.facts.repair import parse_repair
from tests.objects import accelpool

HOSTILE = "=cmd|' /C calc'!A0 <script>alert(1)</script> $x^$ \x1b[31m 机器"


def record(node, start, end, reason="DevicesUnhealthy", kind="p5.48xlarge", faulty=1, idled=7):
    status = {
        "phase": "Succeeded",
        "pool": "gpu",
        "reason": reason,
        "message": kind,
        "startedAt": start,
        "endedAt": end,
        "machine": {"instanceType": kind, "providerID": f"aws:///a/i-{node}", "devices": 8},
        "steps": [{"step": "Cordon", "outcome": "Lifted", "startedAt": start, "endedAt": end}],
        "losses": [{"since": start, "faulty": faulty, "idled": idled}],
    }
    return parse_repair({"metadata": {"name": node + start}, "spec": {"node": node, "nodeUID": "1"}, "status": status})


@pytest.fixture
def history(monkeypatch):
    records = [
        record("a", "2025-11-30T22:00:00Z", "2025-12-01T01:00:00Z"),
        record("b", "2025-12-05T00:00:00Z", "2025-12-05T00:00:09Z", "NotAdvertised", HOSTILE, idled=0),
        record("a", "2025-12-31T23:30:00Z", "2026-01-02T00:00:00Z"),
        record("c", "2026-01-03T00:00:00Z", "2026-01-04T00:00:00Z"),
    ]
    monkeypatch.setattr(command, "Https", lambda *_: None)
    monkeypatch.setattr(command, "Client", lambda _: None)
    monkeypatch.setattr(command, "read_repairs", lambda _, wanted: (list(filter(wanted, records)), []))
    return lambda *flags: accelpool("history", "--since=2025-12-01", "--until=2026-01-01", *flags)


def test_only_the_part_of_a_repair_in_the_period_counts_in_every_format(history):
    data = json.loads(history("-o", "json").stdout)
    assert (data["faultyDeviceSeconds"], data["idledDeviceSeconds"]) == (5409, 37800)
    assert [each["lostDeviceSeconds"] for each in data["repairs"]] == [28800, 9, 14400]
    assert "3 repairs. Lost, summed over devices: 12.0 h, of which 1.5 h faulty and 10.5 h idled." in history().stdout
    assert ">12.0 h<" in history("-o", "html").stdout
    assert history("--by=node", "-o", "csv").stdout.splitlines()[1] == "a,2,0,1.5,10.5,12.0"
    assert json.loads(history("--since=1h", "-o", "json").stdout)["lostDeviceSeconds"] == 14400


def test_requests_add_up_alike_in_rows_and_totals_and_show_only_the_steps_that_were_made(history, monkeypatch):
    def request(step, day):
        made = record("a", f"2025-12-0{day}T00:00:00Z", f"2025-12-0{day}T01:00:00Z", "Requested")
        return replace(made, spec=made.spec.but(request=Request(step=step, bootID="1")))

    records = [request("Hold", 2), request("Accept", 3), request("Reboot", 4)]
    monkeypatch.setattr(command, "read_repairs", lambda *_: (records, []))
    rows, totals = (
        list(csv.DictReader(io.StringIO(history("-o", "csv", *flags).stdout_bytes.decode("utf-8-sig"))))
        for flags in ([], ["--by=reason"])
    )
    assert [(each["reason"], each["steps"]) for each in rows][2] == ("Requested", "Cordon")
    assert {each["reason"]: each["requests"] for each in totals} == {each["reason"]: "1" for each in rows}
    assert "0 repairs and 3 requests" in history().stdout


def test_a_short_loss_is_not_rounded_to_nothing(history):
    assert [" ".join(line.split()) for line in history("--by=node").stdout.splitlines()[:3]] == [
        "NODE REPAIRS REQUESTS FAULTY IDLED",
        "a 2 0 1.5 h 10.5 h",
        "b 1 0 9 s -",
    ]


def test_a_sheet_keeps_a_clusters_text_as_text(history):
    rows = list(csv.DictReader(io.StringIO(history("-o", "csv").stdout_bytes.decode("utf-8-sig"))))
    assert rows[1]["type"].startswith("'=cmd") and rows[1]["type"].endswith(" [31m 机器")
    assert rows[0]["began (UTC)"] == "2025-11-30 22:00:00"


def test_a_page_keeps_a_clusters_text_as_text_and_loads_nothing(history):
    tags, parser, result = [], HTMLParser(), history("-o", "html")
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(result.stdout)
    names = [tag for tag, _ in tags]
    assert (names.count("svg"), names.count("details"), "script" in names, result.stderr) == (3, 3, False, "")
    links = [value for _, each in tags for key, value in each.items() if key.endswith(("src", "href"))]
    assert all(link.startswith("#") for link in links)
    assert "No repair is on record" in history("nobody", "-o", "html").stdout


@pytest.mark.parametrize(("faulty", "is_listed"), [(8, True), (0, False)])
def test_a_held_machine_is_among_the_worst_only_if_it_was_faulty(faulty, is_listed):
    held = record("held-1", "2025-12-01T00:00:00Z", "2025-12-02T00:00:00Z", faulty=faulty, idled=8 - faulty)
    held = replace(held, spec=held.spec.but(request=Request(step="Hold", bootID="1")))
    worst = page(Period(0, held.ended, [held])).decode().partition("The worst machines")[2].partition("</table>")[0]
    assert ("held-1" in worst) is is_listed


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--since=yesterday"], '--since "yesterday" is not a duration'),
        (["--since=2026-02-01"], "is not before --until"),
        (["--until=0001-01-01T00:00:00+14:00"], "is not a duration"),
        (["--by=node", "-o", "html"], "leave out --by"),
    ],
)
def test_a_period_that_makes_no_sense_is_refused(history, flags, words):
    result = history(*flags)
    assert (result.exit_code, words in result.stderr) == (2, True), result.output
