"""`history -o html`: one file that needs no network. Its charts are matplotlib's, as inline SVG."""

import io
import math
import warnings
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.resources import files

import jinja2
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.figure import Figure

from accelpool.api.loss import Lost
from accelpool.api.text import clip, duration, printable, rfc3339
from accelpool.api.values import parse_time
from accelpool.cli.period import Period, Total, amounts, reason_of, steps_made
from accelpool.facts.repair import Repair

_COLOURS = {"faulty": "#c2410c", "idled": "#94a3b8"}
_STYLE = {"svg.fonttype": "none", "text.parse_math": False, "font.size": 9, "font.family": "sans-serif"}
_BUCKETS = {"minute": 60, "hour": 3600, "day": 86400, "week": 7 * 86400}
_MOST_BUCKETS, _MOST_BARS = 120, 10


def _svg(figure: Figure, axes: Axes) -> str:
    axes.spines[["top", "right"]].set_visible(False)
    text = io.StringIO()
    figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return text.getvalue()[text.getvalue().index("<svg") :]


def _hours(losses: Sequence[Lost], kind: str) -> list[float]:
    return [each.by_kind[kind] / 3600 for each in losses]


def _over_time(period: Period, start: float) -> str:
    unit, size = next(
        (each for each in _BUCKETS.items() if period.until - start <= each[1] * _MOST_BUCKETS),
        ("week", _BUCKETS["week"]),
    )
    first = max(int(start // size), int(period.until // size) - 10 * _MOST_BUCKETS)
    losses = dict.fromkeys(range(first, int(period.until // size) + 1), Lost())
    for each in period.repairs:
        for bucket in range(
            max(int(each.began // size), first), math.ceil(min(each.ended or math.inf, period.until) / size)
        ):
            losses[bucket] += each.status.lost(min((bucket + 1) * size, period.until), max(bucket * size, period.since))
    figure = Figure(figsize=(10, 2.8), layout="constrained")
    axes, times = figure.subplots(), date2num([datetime.fromtimestamp(each * size, UTC) for each in losses])
    for kind, colour in _COLOURS.items():
        bottom = _hours([*losses.values()], "faulty") if kind == "idled" else 0
        heights = _hours([*losses.values()], kind)
        axes.bar(times, heights, 0.9 * size / 86400, bottom, align="edge", color=colour, label=kind)
    axes.xaxis.set_major_locator(locator := AutoDateLocator())
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator, show_offset=False))
    axes.set(ylabel=f"device-hours in each {unit}", ylim=(0, None))
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    return _svg(figure, axes)


def _bars(totals: Sequence[Total]) -> str:
    losses = [each.lost for each in totals]
    figure = Figure(figsize=(5, 0.7 + 0.3 * len(totals)), layout="constrained")
    axes, places = figure.subplots(), range(len(totals))
    for kind, colour in _COLOURS.items():
        left = _hours(losses, "faulty") if kind == "idled" else 0
        axes.barh(places, _hours(losses, kind), left=left, color=colour)
    axes.set_yticks(places, [clip(printable(each.name), 28) or "unknown" for each in totals])
    axes.set(xlabel="device-hours", xlim=(0, None), ylim=(max(len(totals), 1) - 0.5, -0.5))
    return _svg(figure, axes)


def _timeline(repair: Repair, until: float) -> list[dict[str, object]]:
    """Each step, with where it lies in the repair, in percent."""
    end = repair.ended or until
    length, rows = max(end - repair.began, 1), []
    for step in repair.status.steps:
        began, ended = parse_time(step.started_at), parse_time(step.ended_at) if step.ended_at else end
        left = min(max(100 * (began - repair.began) / length, 0), 99)
        width = min(max(100 * (ended - began) / length, 1), 100 - left)
        rows.append({"step": step, "took": duration(max(ended - began, 0)), "left": left, "width": width})
    return rows


def _plain(value: object) -> object:
    """Markup, which is a kind of str, is our own."""
    return printable(value) if type(value) is str else value


def page(period: Period) -> bytes:
    start = period.since or min((each.began for each in period.repairs), default=period.until)
    totals = {by: period.totals(by) for by in ("reason", "type", "node")}
    with rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph")  # The browser draws the text, with its own fonts.
        charts = {by: _bars(totals[by][:_MOST_BARS]) for by in ("reason", "type") if period.repairs}
        charts |= {"time": _over_time(period, start)} if period.repairs else {}
    source = files(__package__).joinpath("page.html").read_text("utf-8")
    settings = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined, finalize=_plain)
    helpers = {
        "amounts": amounts,
        "duration": duration,
        "time": rfc3339,
        "reason": reason_of,
        "steps": steps_made,
        "timeline": _timeline,
    }
    worst = [each for each in totals["node"] if each.faults or each.lost.faulty][:_MOST_BARS]
    machines = {each.spec.node: each.machine for each in period.repairs if each.status.machine}
    facts = {"period": period, "start": start, "charts": charts, "totals": totals, "worst": worst, "machines": machines}
    return settings.from_string(source).render(**facts, **helpers, colours=_COLOURS).encode()
