"""The dashboard page Failures: the kinds of failure, each with its trend, its runs and a way to promote one."""

from dataclasses import replace

import streamlit as st

from coalmine.app.dashboard import charts, parts
from coalmine.app.dashboard.nothing_yet import explain_no_runs
from coalmine.app.dashboard.promotion import offer_promotion
from coalmine.app.dashboard.reader import Reader, choose, open_page
from coalmine.app.dashboard.run_card import build_run_card
from coalmine.app.display import colours
from coalmine.app.display.cells import Cell, Table
from coalmine.app.display.failure_tables import make_users_cell, tabulate_kinds
from coalmine.core.grade import NOT_DETERMINISTIC
from coalmine.core.words import format_count
from coalmine.evals.failures.listing import CountedKind
from coalmine.monitor.project.context import Monitor
from coalmine.monitor.views import runs
from coalmine.monitor.views.failures import FailureTrends, count_decided, read_trends
from coalmine.monitor.views.view import View

BARS = "▁▂▃▄▅▆▇█"
MOST_BARS = 24


def show(monitor: Monitor) -> None:
    """Show the totals, the table of kinds, and the kind that the URL names or else the largest."""
    reader = open_page(monitor, "Failures")
    view = reader.build_view()
    seen = read_trends(monitor, view)
    if not seen.listed.kinds:
        _explain_no_failures(reader, view, seen)
        return
    parts.show("stats", _list_totals(seen))
    parts.show_table(_tabulate(reader, seen), "Kinds of failure", "A run counts under its first fault.")
    kinds = {kind.id: kind for kind in seen.listed.kinds}
    with st.container(horizontal=True, vertical_alignment="bottom"):
        parts.show("heading", "One kind", "Its failed runs over time, and a recent one.")
        with st.container(width=520):
            chosen = choose("Kind", "kind", list(kinds), next(iter(kinds)), words=lambda id: kinds[id].title)
    _show_kind(reader, view, seen, kinds[chosen or ""])


def _explain_no_failures(reader: Reader, view: View, seen: FailureTrends) -> None:
    if not seen.runs:
        explain_no_runs(reader)
    elif graded := count_decided(reader.monitor, view.agent, view.source, view.since, view.until):
        parts.show("empty", "No run failed in this time range", f"{format_count(graded, 'run')} passed.")
    else:
        advice = "Give the agent cases with expectations, or rules, which need no expected answer."
        parts.show("empty", f"No {view.source} run was graded in this time range", advice)


def _list_totals(seen: FailureTrends) -> list[tuple[str, Cell]]:
    kinds = seen.listed.kinds
    totals = [
        ("Failed runs", Cell(f"{seen.listed.failed:,}", f"of {seen.runs:,}, with those that the judge failed")),
        ("Kinds", Cell(f"{len(kinds):,}", f"{sum(kind.is_new for kind in kinds):,} new")),
    ]
    if seen.listed.scope.source == "traffic":
        totals.append(("Users touched", make_users_cell(seen.users)))
    return totals


def _tabulate(reader: Reader, seen: FailureTrends) -> Table:
    sides = (("The range before", seen.runs_before), ("This range", seen.runs))
    table = tabulate_kinds(seen.listed.kinds, *sides, lambda id: reader.link_to("failures", kind=id))
    rows = [
        [*row, _draw_trend(seen.counts[kind.id]), Cell("Runs", href=reader.link_to("runs", kind=kind.id), number=True)]
        for row, kind in zip(table.values, seen.listed.kinds, strict=True)
    ]
    return replace(table, columns=[*table.columns, "Trend", "Open"], values=rows)


def _draw_trend(counts: list[int]) -> Cell:
    """Return a cell with a bar for each few periods. Only a time with no failed run gets the lowest."""
    width = -(-len(counts) // MOST_BARS)
    sums = [sum(counts[max(end - width, 0) : end]) for end in range(len(counts), 0, -width)][::-1]
    top = max(sums) or 1
    bars = "".join(BARS[-(-count * (len(BARS) - 1) // top)] for count in sums)
    return Cell(bars, number=True, exported={"": " ".join(map(str, sums))})


def _show_kind(reader: Reader, view: View, seen: FailureTrends, kind: CountedKind) -> None:
    bars = {
        "type": "bar",
        "x": [charts.format_local_time(start, reader.zone) for start in seen.starts],
        "y": seen.counts[kind.id],
        "offset": 0,
        "marker": {"color": colours.INCIDENT},
        "hovertemplate": "%{y:,} failed from %{x}<extra></extra>",
    }
    yaxis = {"rangemode": "tozero", "fixedrange": True, "tickformat": ",~r", "title": {"text": "Failed runs"}}
    xaxis = charts.build_time_axis(view, reader.zone) | {"autorange": True}
    layout = charts.build_layout(200, False, xaxis=xaxis, yaxis=yaxis)
    parts.show_chart({"data": [bars], "layout": layout}, "trend", "The failed runs of this kind over time")
    run_id = seen.listed.run_ids[kind.id]
    if run_id and (run := runs.get_run(reader.monitor, view.agent, run_id)):
        left, right = st.columns([2, 1], gap="medium")
        with left:
            with_judge = kind.grader in NOT_DETERMINISTIC or run.label is not None
            link = reader.link_to("runs", kind=kind.id, run=run.id)
            parts.show("run", build_run_card(reader, run, "A recent run", with_judge=with_judge, href=link))
        with right:
            offer_promotion(reader, run)
