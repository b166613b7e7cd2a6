"""The dashboard page Cost and speed."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from datetime import date, datetime, timedelta
from itertools import cycle
from typing import Any

import streamlit as st

from coalmine.app.dashboard import charts, parts
from coalmine.app.dashboard.nothing_yet import explain_no_runs
from coalmine.app.dashboard.reader import Reader, open_page
from coalmine.app.display import colours, tables
from coalmine.app.display.cells import (
    Cell,
    Table,
    format_label,
    format_usd,
    format_value,
    make_cost_cell,
    make_count_cell,
    make_estimate_cell,
)
from coalmine.core.metrics import find_metric
from coalmine.monitor.budget import Outlook
from coalmine.monitor.project.context import Monitor
from coalmine.monitor.views.cost import Costs, read_costs
from coalmine.monitor.views.cost_splits import Split
from coalmine.store.sums.spending import Spent, sum_known

DASHES = ("solid", "dash", "dot")


def show(monitor: Monitor) -> None:
    """Show the runs' cost, latency and failures, then the models and the tools, and then Coalmine's own spending."""
    reader = open_page(monitor, "Cost and speed")
    seen = read_costs(monitor, reader.build_view())
    if seen.timeline.periods:
        _show_run_charts(reader, seen)
        _show_models(reader, seen)
        if seen.tools:
            _show_tools(reader, seen)
    else:
        explain_no_runs(reader)
    if seen.own_days:
        left, right = st.columns([3, 2], gap="medium")
        with left:
            parts.show(
                "heading", "Spending against the budget", "What Coalmine itself spends on all agents, without traffic."
            )
            if sum_known(seen.own_days) is None:
                parts.show(
                    "blank", "No call has a known price, so the spending is unknown. Add `prices` to coalmine.yaml."
                )
            else:
                chart = _plot_spending(seen.own_days, monitor.config.daily_budget_usd)
                parts.show_chart(chart, "spending", "Spending by day")
        with right:
            parts.show_table(
                tables.tabulate_spending({"Spent": seen.own_days}), "By purpose", "In the days of the chart."
            )
            if seen.outlook:
                parts.show("stats", _describe_outlook(seen.outlook))
    if seen.timeline.periods:
        parts.show("key")


def _show_run_charts(reader: Reader, seen: Costs) -> None:
    line = seen.timeline
    totals = line.totals
    latencies = [
        (f"Latency, p{share}", make_estimate_cell("latency", each.overall)) for share, each in seen.percentiles.items()
    ]
    # For each metric: the figures above its chart, the chart's lines, and the lines' names and dashes.
    panels = {
        "cost": (
            [
                ("Cost per run", make_cost_cell(totals)),
                ("Per passed run", make_estimate_cell("cost", seen.per_passed_run)),
            ],
            [line.build_series("cost")],
            {},
        ),
        "latency": (
            latencies,
            list(seen.percentiles.values()),
            {place: (f"p{share}", DASHES[place]) for place, share in enumerate(seen.percentiles)},
        ),
        **{
            metric: (
                [(format_label(metric), make_estimate_cell(metric, totals.estimate(metric)))],
                [line.build_series(metric)],
                {},
            )
            for metric in ("timeouts", "errors")
        },
    }
    columns = [*st.columns(2, gap="medium"), *st.columns(2, gap="medium")]
    for column, (metric, (stats, lines, names)) in zip(columns, panels.items(), strict=True):
        with column, st.container(gap="xsmall"):
            parts.show("stats", stats, boxed=False)
            if lines[0].points:
                chart = charts.plot_over_time(lines, line.view, reader.zone, height=210, names=names)
                charts.mark_versions(chart, line.marks, reader.zone)
                parts.show_chart(chart, metric, f"{format_label(metric)} over time")
            elif metric == "cost":
                parts.show("blank", "Runs need `cost_usd`, or tokens and a model whose price is known.")
            elif metric == "latency":
                parts.show("blank", "Runs need `latency_ms`.")
            else:
                parts.show("blank", "Every run was skipped.")


def _plot_spending(days: Sequence[Spent], budget: float | None) -> charts.Figure:
    usd: dict[str, dict[date, float]] = defaultdict(lambda: defaultdict(float))
    unpriced: Counter[date] = Counter()
    for day in days:
        unpriced[day.start.date()] += day.unpriced
        if day.unpriced < day.calls:
            usd[day.purpose][day.start.date()] += day.usd
    bars: list[dict[str, Any]] = [
        {
            "type": "bar",
            "name": tables.PURPOSES[purpose],
            "x": list(usd[purpose]),
            "y": list(usd[purpose].values()),
            "marker": {"color": colour},
            "hovertext": [f"{tables.PURPOSES[purpose]}: {format_usd(each)}" for each in usd[purpose].values()],
            "hoverinfo": "x+text",
        }
        for purpose, colour in colours.PURPOSES.items()
        if purpose in usd
    ]
    dates = {day: sum(each.get(day, 0.0) for each in usd.values()) for day in unpriced}
    top = max(dates.values())
    if unknown := +unpriced:
        bars.append(
            {
                "name": "Also calls with no known price",
                "x": list(unknown),
                "y": [dates[day] for day in unknown],
                "mode": "markers",
                "marker": {"symbol": "triangle-up-open", "size": 12, "color": colours.VERMILION},
                "cliponaxis": False,
                "hovertext": [tables.describe_unpriced(count, None) for count in unknown.values()],
                "hoverinfo": "x+text",
            }
        )
    # A budget far above the spending would flatten the bars; it is stated beside the chart.
    shown = [budget] if budget is not None and budget <= 5 * top else []
    line = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "line": {"color": colours.VERMILION, "dash": "dash"}}
    layout = charts.build_layout(
        280,
        barmode="stack",
        xaxis={"type": "date", "tickformat": "%-d %b", "title": {"text": "Day (UTC)", "font": {"size": 12}}}
        | ({"dtick": 86_400_000} if len(dates) < 10 else {}),
        yaxis=charts.build_value_axis("cost", [top, *shown]),
        shapes=[line | {"y0": each, "y1": each, "name": "Daily budget", "showlegend": True} for each in shown],
    )
    return {"data": bars, "layout": layout}


def _describe_outlook(outlook: Outlook) -> list[tuple[str, Cell]]:
    def make_cell(usd: float | None, unpriced: int, basis: str) -> Cell:
        return Cell(format_usd(usd), "; ".join(filter(None, (tables.describe_unpriced(unpriced, usd), basis))))

    budget = outlook.daily_budget_usd
    limit = "no daily budget is set" if budget is None else f"the budget is {format_usd(budget)}"
    basis = "at each agent's recent rate"
    return [
        ("Today (UTC)", make_cell(outlook.today_usd, outlook.unpriced_today, limit)),
        ("Projected for 30 days", make_cell(outlook.projected_monthly_usd, outlook.unpriced_in_projection, basis)),
    ]


def _show_models(reader: Reader, seen: Costs) -> None:
    parts.show("heading", "By model version", "Each bar is the average run, in parts. A part that grows caused a rise.")
    splits = {"Cost per run": ("cost", seen.splits.cost_by_model), "Latency": ("latency", seen.splits.latency_by_model)}
    _show_splits(reader, seen, "model", splits)
    rows: list[list[Cell | str]] = [
        [
            model.model_version or "unknown",
            make_count_cell(model.totals.runs),
            make_cost_cell(model.totals),
            make_estimate_cell("latency", model.totals.estimate("latency")),
        ]
        for model in seen.models
    ]
    table = Table("Models", ["Model version", "Runs", "Cost per run", "Mean latency"], rows)
    parts.show_table(table, "Models", minor=True)


def _show_tools(reader: Reader, seen: Costs) -> None:
    parts.show(
        "heading", "By tool", "Each bar is the average run, in parts. More calls also mean more tokens to pay for."
    )
    splits = {
        "Calls per run": ("behaviour.tool_calls", seen.splits.calls_by_tool),
        "Time in tools per run": ("latency", seen.splits.latency_by_tool),
    }
    _show_splits(reader, seen, "tool", splits)
    rows: list[list[Cell | str]] = [
        [
            tool.name,
            make_count_cell(tool.tally.n),
            make_estimate_cell("errors", tool.tally.rate),
            make_estimate_cell("latency", tool.tally.latency),
        ]
        for tool in seen.tools
    ]
    table = Table("Tools", ["Tool", "Calls", "Error rate", "Mean latency"], rows)
    parts.show_table(table, "Tools", minor=True)


def _show_splits(reader: Reader, seen: Costs, noun: str, splits: Mapping[str, tuple[str, Split]]) -> None:
    """Show charts side by side, each with a title and the metric of its axis. A name has one colour in all."""
    names = dict.fromkeys(name for _, split in splits.values() for name in split if name is not None)
    palette: dict[str | None, str] = {None: colours.GREY, **dict(zip(names, cycle(colours.PARTS)))}
    for column, (title, (metric, split)) in zip(st.columns(2, gap="medium"), splits.items(), strict=True):
        with column, st.container(gap="xsmall"):
            parts.show("subheading", title)
            if split:
                chart = _plot_split(reader, seen, metric, split, palette)
                parts.show_chart(chart, f"{metric}-by-{noun}", f"{title} by {noun}, over time")
            else:
                parts.show("blank", "No run in this time range has this figure.")


def _plot_split(
    reader: Reader, seen: Costs, metric: str, split: Split, palette: Mapping[str | None, str]
) -> charts.Figure:
    step, view = timedelta(seconds=seen.splits.step), seen.timeline.view
    divisor = find_metric(metric).unit.axis_divisor
    bars = []
    heights: dict[datetime, float] = defaultdict(float)
    for name, values in split.items():
        label = "all others" if name is None else charts.escape_text(name or "unknown", 40)
        periods = [(max(start, view.since), min(start + step, view.until)) for start in values]
        bars.append(
            {
                "type": "bar",
                "name": label,
                "x": [charts.format_local_time(start + (end - start) / 2, reader.zone) for start, end in periods],
                "width": [900 * (end - start).total_seconds() for start, end in periods],  # nine tenths, in ms
                "y": [value / divisor for value in values.values()],
                "marker": {"color": palette[name]},
                "hovertext": [f"{label}: {format_value(metric, value)}" for value in values.values()],
                "hoverinfo": "x+text",
            }
        )
        for start, value in values.items():
            heights[start] += value
    xaxis, yaxis = charts.build_time_axis(view, reader.zone), charts.build_value_axis(metric, heights.values())
    chart = {"data": bars, "layout": charts.build_layout(280, barmode="stack", xaxis=xaxis, yaxis=yaxis)}
    charts.mark_versions(chart, seen.timeline.marks, reader.zone)
    return chart
