"""Versions: scores by commit and by model version, and any two compared."""

from collections.abc import Sequence

import streamlit as st

from ....alerts.wording import count
from ....monitor.context import Monitor
from ....monitor.views.versions import Comparison, Label, Version, compare_versions, versions
from ....monitor.views.view import View
from ...display import colours, tables
from ...display.cells import TONES, Table, change, figure, label, when
from .. import charts, parts
from ..nothing_yet import no_runs
from ..reader import Reader, choose, keep_in_url, open_page

KINDS: dict[str, tuple[Label, str]] = {"commit": ("version", "Commit"), "model": ("model_version", "Model version")}
MOST_CHARTED = 30
LISTED = ("pass_rate", "score", "judge", "cost", "timeouts")


def show(monitor: Monitor) -> None:
    reader = open_page(monitor, "Versions")
    view = reader.view()
    found = {kind: versions(monitor, view, label) for kind, (label, _) in KINDS.items()}
    if not found["commit"]:
        no_runs(reader)
        return
    for column, (kind, (_, noun)) in zip(st.columns([2, 1], gap="medium"), KINDS.items(), strict=True):
        with column:
            newest = f"The newest {MOST_CHARTED}, in" if len(found[kind]) > MOST_CHARTED else "In"
            parts.show("heading", f"By {noun.lower()}", f"{newest} order of first appearance, with 95% intervals.")
            parts.chart(_chart(found[kind][-MOST_CHARTED:]), f"by-{kind}", f"Pass rate and score by {noun.lower()}")
    _compare(reader, view, found)
    for kind, (_, noun) in KINDS.items():
        parts.table(_table(reader, kind, found[kind]), f"{noun}s", "In order of first appearance.")


def _chart(shown: Sequence[Version]) -> charts.Figure:
    traces, ends = [], []
    for metric, nudge, symbol in (("pass_rate", -0.12, "circle"), ("score", 0.12, "diamond")):
        cells = [
            (place, version, cell.bar, cell)
            for place, version in enumerate(shown)
            if (cell := figure(metric, version.totals.estimate(metric), bar=True)).bar
        ]
        bars = [bar for _, _, bar, _ in cells if bar]
        ends += [low for low, _, _ in bars]
        traces.append(
            {
                "name": label(metric),
                "x": [place + nudge for place, *_ in cells],
                "y": [value for _, value, _ in bars],
                "error_y": {
                    "array": [high - value for _, value, high in bars],
                    "arrayminus": [value - low for low, value, _ in bars],
                    "color": colours.of_metric(metric),
                    "width": 3,
                },
                "mode": "markers",
                "marker": {"color": colours.of_metric(metric), "size": 9, "symbol": symbol},
                "hovertext": [
                    f"{charts.plain(version.name or 'unknown')}<br><b>{label(metric)} {cell.text}</b><br>{cell.aside}"
                    for _, version, _, cell in cells
                ],
                "hoverinfo": "text",
            }
        )
    longest = max(12, 90 // len(shown) // 2)
    names = [f"{charts.plain(each.name or 'unknown', longest)}<br>n = {each.totals.decided:,}" for each in shown]
    xaxis = {
        "tickvals": list(range(len(shown))),
        "ticktext": names if len(shown) <= 12 else [name.partition("<br>")[0] for name in names],
        "range": [-0.6, len(shown) - 0.4],
        "zeroline": False,
        "fixedrange": True,
    }
    return {"data": traces, "layout": charts.layout(300, xaxis=xaxis, yaxis=charts.value_axis("pass_rate", ends))}


def _compare(reader: Reader, view: View, found: dict[str, list[Version]]) -> None:
    parts.show("heading", "Compare two", f"Paired, on the {tables.noun(view.source)}s that both ran.")
    columns = st.columns([1, 2, 2])
    with columns[0]:
        kind = choose("Kind", "by", list(KINDS), "commit", words=lambda it: KINDS[it][1], resets=("a", "b")) or "commit"
    names = [version.name for version in found[kind] if version.name]
    if len(names) < 2:
        field = "commit or release" if kind == "commit" else "served_model"
        parts.show("blank", f"Comparing needs two, and this time range has {len(names)}. Runs name theirs in {field}.")
        return
    with columns[1]:
        before = choose("Before", "a", names, names[-2]) or ""
    with columns[2]:
        after = choose("After", "b", names, names[-1]) or ""
    keep_in_url({"by": kind, "a": before, "b": after})
    comparison = compare_versions(reader.monitor, view, KINDS[kind][0], before, after)
    _verdict(comparison, before, after, tables.noun(view.source))
    if comparison.shared:
        left, right = st.columns(2, gap="medium")
        with left:
            parts.table(tables.differences_table(comparison.differences.values(), "Before", "After"), "Every metric")
        with right:
            table = tables.shifts_table(
                comparison.shifts, view.source, lambda item: reader.link("runs", case=item, **{kind: after})
            )
            parts.table(table, "Lost and gained")


def _verdict(comparison: Comparison, before: str, after: str, noun: str) -> None:
    passing = comparison.differences["pass_rate"]
    verdict, cell = passing.verdict, change(passing)
    words = f"{after} is {verdict} than {before}"
    if verdict not in ("worse", "better"):
        words = f"{verdict.capitalize()} between {before} and {after}"
    aside = f"They have no graded {noun} in common."
    if passing.change.n:
        aside = f"Pass rate {cell.text} (95% interval {cell.aside}) on {count(passing.change.n, f'shared {noun}')}."
    if comparison.unshared:
        aside += f" Left out: {count(comparison.unshared, noun)} that only one of them ran."
    parts.show("verdict", words, TONES.get(verdict, "idle"), aside)


def _table(reader: Reader, kind: str, listed: Sequence[Version]) -> Table:
    rows = [
        [
            tables.version_cell(version, lambda name: reader.link("runs", **{kind: name})),
            when(version.first_at, reader.zone),
            *(figure(metric, version.totals.estimate(metric)) for metric in LISTED),
        ]
        for version in listed
    ]
    return Table(f"{KINDS[kind][1]}s", [KINDS[kind][1], "First seen", *map(label, LISTED)], rows)
