"""`check` for people: a table, then each cause once with its fix, then what it all costs."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator

from accelpool.api.reasons import Reason, State
from accelpool.api.text import counted, listed, sentences
from accelpool.cli.report import Row
from accelpool.cli.terminal import COLOURS, Line, padded, paragraph, screen_width
from accelpool.facts.cluster import Cluster
from accelpool.health.service import is_out, physical_devices
from accelpool.placement.membership import expectation, is_assumed
from accelpool.vendors import ANY_VENDOR

_MOST_FINDINGS = 5
_COLUMNS: dict[str, Callable[[Row], object]] = {
    "NODE": lambda row: row.verdict.node.name,
    "POOL": lambda row: row.pool,
    "TYPE": lambda row: row.verdict.node.instance_type,
    "RESOURCE": lambda row: row.verdict.count.resource,
    "EXPECTED": lambda row: row.verdict.count.expected,
    "CAPACITY": lambda row: row.verdict.count.capacity,
    "ALLOCATABLE": lambda row: row.verdict.count.allocatable,
    "STATE": lambda row: row.verdict.state,
    "REASON": lambda row: row.verdict.reason,
    "REMEDIES": lambda row: ",".join(row.remedies),
    "PLUGIN": lambda row: row.plugin,
}
_WIDE_ONLY = ("CAPACITY", "REMEDIES", "PLUGIN")
_FIRST_TO_GO = ("RESOURCE", "TYPE", "EXPECTED", "ALLOCATABLE")


def _titles(rows: list[Row], wide: bool) -> list[str]:
    """A narrow terminal goes without the columns that the lines below the table repeat."""
    hidden = {*(() if wide else _WIDE_ONLY), *(() if any(row.pool for row in rows) else ("POOL",))}
    titles = [title for title in _COLUMNS if title not in hidden]
    widths = {title: 2 + max(len(title), *(len(str(_COLUMNS[title](row))) for row in rows)) for title in titles}
    for title in _FIRST_TO_GO if not wide and (room := screen_width()) else ():
        if sum(map(widths.__getitem__, titles)) - 2 > (room or 0):
            titles.remove(title)
    return titles


def _table(rows: list[Row], wide: bool) -> Iterator[Line]:
    titles = _titles(rows, wide)
    lines = padded([titles, *([_COLUMNS[title](row) for title in titles] for row in rows)])
    state = titles.index("STATE")
    yield [("".join(next(lines)), "bold")]
    for row, line in zip(rows, lines, strict=True):
        yield [("".join(line[:state]), ""), (line[state], COLOURS[row.verdict.state]), ("".join(line[state + 1 :]), "")]


def _causes(rows: list[Row], wide: bool) -> Iterator[Line]:
    groups: dict[tuple[Reason, str], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for row in (row for row in rows if row.verdict.state not in (State.HEALTHY, State.IGNORED)):
        groups[row.verdict.reason, row.fix][row.verdict.finding].append(row.verdict.node.name)
    for (reason, fix), findings in groups.items():
        yield []
        yield [(reason.value, COLOURS[reason.state]), (f" on {counted(sum(map(len, findings.values())), 'node')}", "")]
        ranked = sorted(findings.items(), key=lambda item: -len(item[1]))
        shown = ranked if wide else ranked[:_MOST_FINDINGS]
        for finding, nodes in shown:
            yield from paragraph(sentences(f"{listed(nodes, len(nodes) if wide else 5)}: {finding}"), "  ")
        if rest := sum(len(nodes) for _, nodes in ranked[len(shown) :]):
            yield from paragraph(f"And {counted(rest, 'more node')}; -o wide shows them all.", "  ")
        if fix:
            yield from paragraph(sentences(fix), "  Fix: ", "bold")


def _warnings(rows: list[Row], general: list[str], wide: bool) -> Iterator[Line]:
    nodes: dict[str, list[str]] = defaultdict(list)
    for row in rows:
        for text in row.warnings:
            nodes[text].append(row.verdict.node.name)
    by_node = [f"{listed(names, len(names) if wide else 5)}: {text}" for text, names in nodes.items()]
    shown = by_node if wide else by_node[: 2 * _MOST_FINDINGS]
    if general or shown:
        yield from ([], [("Warnings", "yellow")])
    for text in (*general, *shown):
        yield from paragraph(text, "  ")
    if rest := len(by_node) - len(shown):
        yield from paragraph(f"And {rest} more; -o wide shows them all.", "  ")


def _awaited(rows: list[Row]) -> str:
    short = [row.verdict.count for row in rows if row.verdict.reason.state is State.WAITING and row.verdict.count.short]
    if devices := sum(count.lost for count in short):
        return f" Still awaited: {counted(devices, 'accelerator')}, on {counted(len(short), 'Waiting node')}."
    return f" Still awaited: the accelerators of {counted(len(short), 'Waiting node')}." if short else ""


def _total(rows: list[Row]) -> str:
    """In physical devices, since replicas and slices are not what is billed."""
    verdicts = [row.verdict for row in rows]
    states = Counter(verdict.state for verdict in verdicts)
    tally = ", ".join(f"{number} {state}" for state, number in states.items())
    sizes = [expectation(v.node, v.pool).devices for v in verdicts if v.state is not State.IGNORED]
    degraded = [verdict for verdict in verdicts if verdict.state is State.DEGRADED]
    accepted = [verdict for verdict in verdicts if verdict.reason is Reason.ACCEPTED]
    lost, total = sum(verdict.count.lost for verdict in (*degraded, *accepted)), sum(size or 0 for size in sizes)
    of = f"{lost} of {counted(total, 'accelerator')}" if all(sizes) else counted(lost, "accelerator")
    line = f"{counted(len(rows), 'node')}: {tally}. {of} paid for and unusable"
    if uncounted := sum(not verdict.count.lost for verdict in degraded):
        return f"{line}. Not counted: {counted(uncounted, 'Degraded node')} with no device known to be missing."
    return f"{line}."


def _closed(rows: list[Row]) -> Iterator[Line]:
    """Only where that says more than the count of unusable devices."""
    out = [row.verdict for row in rows if is_out(row.verdict)]
    if any(verdict.count.allocatable for verdict in out):
        devices = counted(sum(map(physical_devices, out)), "accelerator")
        yield from paragraph(f"Closed to new jobs: {devices} on {counted(len(out), 'node')}. See accelpool status.")


def closing_lines(pending: int, for_broken: int, unseen: list[str]) -> Iterator[str]:
    if pending:
        broken = f"A broken node would take {for_broken}" if for_broken else "None waits for a broken node"
        yield f"Pending for over 15 minutes: {counted(pending, 'accelerator pod')}. {broken}. Run accelpool why POD."
    if unseen:
        yield f"Not checked: {'; '.join(unseen)}."


def render(rows: list[Row], warnings: list[str], closing: list[str], cluster: Cluster, wide: bool) -> Iterator[Line]:
    if not rows:
        assumed = any(map(is_assumed, cluster.pools.values()))
        what = f"shows {ANY_VENDOR} hardware" if assumed else "is a member of an AcceleratorPool"
        yield [(f"Of {counted(len(cluster.nodes), 'node')}, none {what}.", "")]
        yield from _warnings(rows, warnings, wide)
        return
    is_folded = screen_width() and not wide
    shown = [row for row in rows if not (is_folded and row.verdict.state is State.HEALTHY)]
    yield from _table(shown, wide) if shown else ()
    if healthy := len(rows) - len(shown):
        yield [(counted(healthy, "Healthy node"), COLOURS[State.HEALTHY]), ("; -o wide lists every node.", "")]
    yield from _causes(rows, wide)
    yield from _warnings(rows, warnings, wide)
    yield []
    yield from ([(text, "bold") for text, _ in line] for line in paragraph(_total(rows) + _awaited(rows)))
    yield from _closed(rows)
    for line in closing:
        yield from paragraph(line)
