"""Plotly figures of metrics over time. Plotly renders some HTML, so every name is escaped."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta, tzinfo
from html import escape
from math import ceil
from typing import Any

from coalmine.app.display import colours
from coalmine.app.display.axes import choose_axis_range
from coalmine.app.display.cells import (
    format_clock,
    format_label,
    format_value,
    format_zone,
    localise_times,
    make_estimate_cell,
)
from coalmine.core.metrics import find_metric
from coalmine.monitor.views.timeline import Mark, Point, Series, Timeline
from coalmine.monitor.views.view import View

Figure = dict[str, Any]

MARKS = {"commit": ("Commit", "triangle-down"), "model": ("Model change", "diamond")}
MOST_RULED = 12  # with more marks of one kind than this, they get no vertical lines


def escape_text(text: str, longest: int = 120) -> str:
    """Return the text cut to `longest` characters, and escaped so that Plotly does not render it as HTML."""
    return escape(text if len(text) <= longest else text[: longest - 1] + "…", quote=False)


def build_layout(height: int, legend: bool = True, **more: Any) -> dict[str, Any]:
    """Return the layout that all charts share, with `more` added to it."""
    return {
        "height": height,
        "margin": {"l": 0, "r": 8, "t": 30 if legend else 6, "b": 0},
        "showlegend": legend,
        "legend": {"orientation": "h", "x": 0, "y": 1.01, "yanchor": "bottom", "font": {"size": 13}},
        "hoverlabel": {"font": {"size": 13}, "align": "left"},
        **more,
    }


def build_time_axis(view: View, zone: tzinfo) -> dict[str, Any]:
    """Return an axis that spans the view's time range, in the reader's time zone."""
    margin = max((view.until - view.since) / 80, timedelta(seconds=20))
    names = dict.fromkeys(format_zone(at.astimezone(zone)) for at in (view.since, view.until))
    return {
        "type": "date",
        "range": [format_local_time(view.since - margin, zone), format_local_time(view.until + margin, zone)],
        "title": {"text": f"Time ({' and '.join(names)})", "font": {"size": 12}, "standoff": 6},
        "tickformatstops": [
            {"dtickrange": [None, 59_000], "value": "%H:%M:%S\n%-d %b"},
            {"dtickrange": [59_000, 86_399_000], "value": "%H:%M\n%-d %b"},
            {"dtickrange": [86_399_000, 28 * 86_400_000], "value": "%-d %b"},
        ],
        "tickangle": 0,
    }


def build_value_axis(metric: str, values: Iterable[float]) -> dict[str, Any]:
    """Return an axis that fits these values of a metric, with ticks in the metric's unit."""
    low, high = choose_axis_range(metric, values)
    span = _scale(metric, high - low)
    return {
        "range": [_scale(metric, low) - span / 30, _scale(metric, high) + span / 12],
        "zeroline": False,
        "fixedrange": True,
        "nticks": 6,
        **_format_ticks(metric),
    }


def plot_over_time(
    lines: Sequence[Series],
    view: View,
    zone: tzinfo,
    *,
    height: int = 170,
    baseline: float | None = None,
    events: Timeline | None = None,
    names: Mapping[int, tuple[str, str]] | None = None,
) -> Figure:
    """Return a chart of lines in their 95% bands.

    `baseline` belongs to the first line. `events` adds commits, model changes and incidents. `names` gives the line at
    an index another name and dash.
    """
    metric = lines[0].metric
    traces = [band for series in lines for band in _draw_band(series, zone, series is lines[0] and not names)]
    names = names or {}
    drawn = [_draw_line(series, zone, *names.get(place, ())) for place, series in enumerate(lines)]
    ranked = [line | {"legendrank": place} for place, line in enumerate(drawn)]
    traces += reversed(ranked)  # so that the first line is drawn on top
    values = [end for series in lines for point in series.points for end in _list_bounds(point)]
    if baseline is not None:
        values.append(baseline)
        traces.append(_draw_baseline(metric, baseline, view, zone))
    if events:
        traces += _draw_incident_signs(events, zone)
    chart = {
        "data": traces,
        "layout": build_layout(
            height,
            legend=len(lines) > 1 or events is not None,
            xaxis=build_time_axis(view, zone),
            yaxis=build_value_axis(metric, values) | ({"nticks": 4} if height < 200 else {}),
            shapes=_shade_incidents(events, zone) if events else [],
            hovermode="closest",
            hoverdistance=40,
        ),
    }
    mark_versions(chart, events.marks if events else (), zone)
    return chart


def hold_still(line: Timeline) -> Timeline:
    """Round the end of the time range up, so that a chart's right edge moves in steps and not at each refresh.

    Streamlit draws a chart anew if anything in it differs.
    """
    step = line.view.choose_step(400)
    edge = datetime.fromtimestamp(ceil(line.view.until.timestamp() / step) * step, UTC)
    return replace(line, view=replace(line.view, until=edge))


def mark_versions(chart: Figure, marks: Sequence[Mark], zone: tzinfo) -> None:
    """Add the signs and the vertical lines for commits and model changes to a chart over time."""
    chart["data"] += _draw_marks(marks, zone)
    chart["layout"]["shapes"] = [*chart["layout"].get("shapes", ()), *_draw_vertical_lines(marks, zone)]
    chart["layout"]["yaxis2"] = {"overlaying": "y", "range": [0, 1], "visible": False, "fixedrange": True}


def mark_moment(chart: Figure, at: datetime, name: str, colour: str, zone: tzinfo) -> None:
    """Add a named vertical line to the chart."""
    place = {
        "x": format_local_time(at, zone),
        "y": 0.04,
        "yref": "paper",
        "xanchor": "right",
        "yanchor": "bottom",
        "xshift": -6,
    }
    words = {"text": f"<b>{name}</b> {format_clock(at, zone)}", "font": {"color": colour, "size": 13}}
    chart["layout"]["annotations"] = [{**place, **words, "showarrow": False}]
    chart["layout"]["shapes"].append(_draw_vertical_line(at, zone, {"color": colour, "width": 2}))


def format_local_time(at: datetime, zone: tzinfo) -> str:
    """Return the time as a clock in `zone` shows it, because Plotly knows nothing of time zones."""
    return f"{at.astimezone(zone):%Y-%m-%d %H:%M:%S}"


def _scale(metric: str, value: float) -> float:
    """Convert a value to the unit that the metric's axis shows."""
    return value / find_metric(metric).unit.axis_divisor


def _format_ticks(metric: str) -> dict[str, str]:
    unit = find_metric(metric).unit
    if not unit.is_amount:
        return {} if metric == "kappa" else {"tickformat": ".1~%"}
    return {"tickprefix": unit.axis_prefix, "ticksuffix": unit.axis_suffix, "tickformat": ",.3~r"}


def _list_bounds(point: Point) -> list[float]:
    """List the known ones among a point's low bound, value and high bound."""
    return [end for end in (point.estimate.low, point.estimate.value, point.estimate.high) if end is not None]


def _draw_band(series: Series, zone: tzinfo, is_named: bool) -> list[dict[str, Any]]:
    """Draw the interval as one closed outline for each stretch. That of a lone point looks like an error bar."""
    x: list[str | None] = []
    y: list[float | None] = []
    for stretch in series.stretches:
        outline = [(point.at, max(_list_bounds(point))) for point in stretch]
        outline += [(point.at, min(_list_bounds(point))) for point in reversed(stretch)]
        x += [*(format_local_time(at, zone) for at, _ in outline), None]
        y += [*(_scale(series.metric, value) for _, value in outline), None]
    colour = colours.choose_colour(series.metric)
    lone = all(len(stretch) == 1 for stretch in series.stretches)
    edge = {"color": colours.fade(colour, 0.35 if lone else 0.12), "width": 4 if lone else 1}
    fill = {"fill": "toself", "fillcolor": colours.fade(colour, 0.16), "line": edge, "mode": "lines"}
    entry = {"name": "95% interval", "showlegend": is_named and not lone, "legendrank": 100}
    return [{"x": x, "y": y, **fill, "hoverinfo": "skip", **entry}]


def _draw_line(series: Series, zone: tzinfo, name: str = "", dash: str = "solid") -> dict[str, Any]:
    name = escape_text(name or format_label(series.metric))
    colour = colours.choose_colour(series.metric)
    points = [point for stretch in series.stretches for point in (*stretch, None)]  # None breaks the line
    few = len(points) < 30

    def describe_point(point: Point) -> str:
        cell = make_estimate_cell(series.metric, point.estimate)
        period = " to ".join(dict.fromkeys(format_clock(at, zone) for at in (point.first_at, point.last_at)))
        return f"<b>{name} {cell.text}</b><br>{cell.aside}<br>{period}"

    return {
        "name": name,
        "x": [point and format_local_time(point.at, zone) for point in points],
        "y": [point and _scale(series.metric, point.estimate.value or 0.0) for point in points],
        "hovertext": [point and describe_point(point) for point in points],
        "hoverinfo": "text",
        "mode": "lines+markers",
        "line": {"color": colour, "width": 2.5 if series.metric == "pass_rate" else 2, "dash": dash},
        "marker": {
            "size": [6 if few or len(stretch) == 1 else 0 for stretch in series.stretches for _ in (*stretch, None)],
            "opacity": 1,
            "line": {"width": 0},
        },
    }


def _draw_baseline(metric: str, value: float, view: View, zone: tzinfo) -> dict[str, Any]:
    return {
        "name": f"Baseline {format_value(metric, value)}",
        "x": [format_local_time(view.since, zone), format_local_time(view.until, zone)],
        "y": [_scale(metric, value)] * 2,
        "mode": "lines",
        "line": {"color": colours.GREY, "width": 1.5, "dash": "dash"},
        "hoverinfo": "skip",
    }


def _draw_marks(marks: Sequence[Mark], zone: tzinfo) -> list[dict[str, Any]]:
    return [
        _draw_signs(
            name,
            [(mark.at, f"<b>{name}</b> {escape_text(mark.name)}") for mark in own],
            {"symbol": symbol, "color": colours.MARKS[kind], "size": 10},
            zone,
        )
        for kind, (name, symbol) in MARKS.items()
        if (own := [mark for mark in marks if mark.kind == kind])
    ]


def _draw_incident_signs(events: Timeline, zone: tzinfo) -> list[dict[str, Any]]:
    signs = [
        (max(each.onset_at, events.view.since), escape_text(localise_times(each.summary, zone, each.fired_at)))
        for each in events.incidents
    ]
    marker = {"symbol": "square", "color": colours.fade(colours.INCIDENT, 0.55), "size": 9}
    return [_draw_signs("Incident", signs, marker, zone, 0.015)] if signs else []


def _draw_signs(
    name: str, signs: Sequence[tuple[datetime, str]], marker: dict[str, Any], zone: tzinfo, height: float = 0.975
) -> dict[str, Any]:
    """Draw a row of markers with hover texts. `height` is a share of the chart's height."""
    return {
        "name": name,
        "x": [format_local_time(at, zone) for at, _ in signs],
        "y": [height] * len(signs),
        "yaxis": "y2",
        "hovertext": [f"{words}<br>{format_clock(at, zone)}" for at, words in signs],
        "hoverinfo": "text",
        "mode": "markers",
        "marker": marker,
    }


def _draw_vertical_lines(marks: Sequence[Mark], zone: tzinfo) -> list[dict[str, Any]]:
    return [
        _draw_vertical_line(mark.at, zone, {"color": colours.fade(colours.MARKS[kind], 0.7), "width": 1, "dash": "dot"})
        for kind in MARKS
        if len(own := [mark for mark in marks if mark.kind == kind]) <= MOST_RULED
        for mark in own
    ]


def _draw_vertical_line(at: datetime, zone: tzinfo, line: dict[str, Any]) -> dict[str, Any]:
    return {"type": "line", **_place_upright(at, at, zone), "line": line}


def _shade_incidents(events: Timeline, zone: tzinfo) -> list[dict[str, Any]]:
    fill = {"type": "rect", "fillcolor": colours.fade(colours.INCIDENT, 0.11), "line": {"width": 0}}
    return [
        fill | _place_upright(each.onset_at, each.resolved_at or events.view.until, zone) for each in events.incidents
    ]


def _place_upright(start: datetime, end: datetime, zone: tzinfo) -> dict[str, Any]:
    """Return the position of a shape that spans the chart's whole height, from `start` to `end`."""
    return {
        "x0": format_local_time(start, zone),
        "x1": format_local_time(end, zone),
        "y0": 0,
        "y1": 1,
        "yref": "paper",
        "layer": "below",
    }
