"""The dashboard page Cases: which cases fail, when, and how reliably the rest pass."""

from collections import Counter
from datetime import UTC, datetime

import streamlit as st

from coalmine.app.dashboard import charts, parts
from coalmine.app.dashboard.nothing_yet import explain_no_runs
from coalmine.app.dashboard.reader import Reader, open_page
from coalmine.app.display import colours, tables
from coalmine.app.display.cells import Cell, Table, make_count_cell, make_estimate_cell
from coalmine.core.metrics import SCORE_PREFIX
from coalmine.monitor.project.context import Monitor
from coalmine.monitor.views import runs
from coalmine.monitor.views.case_states import KINDS, CaseKind
from coalmine.monitor.views.cases import CaseGrid, Reliability, estimate_reliability, read_case_grid
from coalmine.monitor.views.view import View

MOST_ROWS = 40
MEANINGS: dict[CaseKind, str] = {
    "broken": "passed before, and fails now",
    "always failing": "never passed",
    "suspect": "has just begun to fail",
    "flaky": "fails now and then",
    "recovered": "failed for a while",
    "too few runs": "too early to say",
    "steady": "passes reliably",
    "not run": "has no recent result",
    "removed": "is no longer in the suite",
}


def show(monitor: Monitor) -> None:
    """Show the number of cases of each kind, a heat map, and tables of the cases and their reliability."""
    reader = open_page(monitor, "Cases")
    view = reader.build_view()
    grid = read_case_grid(monitor, view)
    noun = tables.name_case_key(view.source)
    trials = estimate_reliability(monitor, view, grid)
    if not grid.cases and not trials:
        if runs.has_runs(monitor, view):
            advice = "Give the agent cases with expectations, or rules, which need no expected answer."
            parts.show("empty", f"No {view.source} run was graded in this time range", advice)
        else:
            explain_no_runs(reader)
        return
    if grid.stopped_at:
        last = reader.format_time(grid.stopped_at)
        parts.show("note", f"No run has been graded since {last}. The states below are those of that time.", "warn")
    if grid.cases:
        kinds = Counter(case.state.kind for case in grid.cases)
        shown = [kind for kind in KINDS if kinds[kind] or kind in ("broken", "flaky", "steady")]
        parts.show("stats", [(kind.capitalize(), Cell(f"{kinds[kind]:,}", MEANINGS[kind])) for kind in shown])
        worst = f"The worst {MOST_ROWS} of {len(grid.cases):,}" if len(grid.cases) > MOST_ROWS else "The worst first"
        parts.show("heading", f"Pass rate by {noun}", f"{worst}. A blank means that no run was graded.")
        parts.show_chart(_plot_heat_map(reader, view, grid), "heat-map", f"Pass rate by {noun} and time")
    left, right = st.columns([3, 2], gap="medium")
    with left:
        table = tables.tabulate_cases(
            grid.cases, view.source, reader.zone, lambda key: reader.link_to("runs", case=key)
        )
        aside = "A state goes by the last two weeks or more, whatever the time range. The figures are for the range."
        parts.show_table(table, f"{noun.capitalize()}s", aside)
    with right:
        aside = f"Of k tries at a {noun}, pass@k needs one to pass and pass^k all. n counts {noun}s."
        parts.show_table(_tabulate_reliability(trials), "Reliability", aside)
    parts.show("key")


def _plot_heat_map(reader: Reader, view: View, grid: CaseGrid) -> charts.Figure:
    shown = grid.cases[:MOST_ROWS]
    starts = [datetime.fromtimestamp(start, UTC) for start in (*grid.starts, grid.starts[-1] + grid.step)]
    counts = [[case.periods.get(start) for start in grid.starts] for case in shown]
    times = [reader.format_time(start) for start in starts]
    heat = {
        "type": "heatmap",
        "x": [
            charts.format_local_time(start, reader.zone) for start in starts
        ],  # the cells' edges: one more than cells
        "y": list(range(len(shown))),
        "z": [[each and each[0] / each[1] for each in row] for row in counts],
        "hovertext": [
            [
                each and f"<b>{each[0]} of {each[1]} passed</b><br>from {time}"
                for each, time in zip(row, times, strict=False)
            ]
            for row in counts
        ],
        "hoverinfo": "text",
        "hoverongaps": False,
        "zmin": 0,
        "zmax": 1,
        "xgap": 1,
        "ygap": 2,
        "colorscale": colours.PASSING,
        "colorbar": {"tickformat": ".0%", "thickness": 10, "len": 160, "lenmode": "pixels", "y": 1, "yanchor": "top"},
    }
    names = [
        charts.escape_text(case.case_key or "(none)", 28) + (" (removed)" if case.state.kind == "removed" else "")
        for case in shown
    ]
    yaxis = {"tickvals": heat["y"], "ticktext": names, "autorange": "reversed", "showgrid": False, "zeroline": False}
    xaxis = charts.build_time_axis(view, reader.zone) | {
        "range": [charts.format_local_time(at, reader.zone) for at in (starts[0], starts[-1])],
        "tickangle": None,  # the names leave little room on a phone
    }
    height = max(200, 70 + 21 * len(shown))
    return {
        "data": [heat],
        "layout": charts.build_layout(height, False, xaxis=xaxis, yaxis=yaxis | {"fixedrange": True}),
    }


def _tabulate_reliability(trials: list[Reliability]) -> Table:
    rows: list[list[Cell | str]] = [
        [
            each.metric.removeprefix(SCORE_PREFIX) if each.metric.startswith(SCORE_PREFIX) else "passed",
            make_count_cell(each.k),
            make_estimate_cell("score", each.any_pass),
            make_estimate_cell("score", each.all_pass),
        ]
        for each in trials
    ]
    return Table("Reliability", ["By", "k", "pass@k", "pass^k"], rows)
