"""Pass rate and score by commit and by model version, which Now and Versions both show."""

from collections.abc import Mapping, Sequence
from textwrap import wrap
from typing import Any

import streamlit as st

from coalmine.app.display import colours
from coalmine.app.display.cells import format_label, make_estimate_cell
from coalmine.core.words import shorten_version
from coalmine.monitor.views.versions import Version, VersionKind

from . import charts, parts

NOUNS: dict[VersionKind, str] = {"version": "commit", "model_version": "model version"}
MOST_CHARTED: dict[VersionKind, int] = {"version": 24, "model_version": 8}


def show_version_charts(found: Mapping[VersionKind, Sequence[Version]], height: int = 280) -> None:
    """Show two charts of pass rate and score: one by commit, and one by model version."""
    for column, (kind, noun) in zip(st.columns([11, 9], gap="medium"), NOUNS.items(), strict=True):
        # Runs that timed out name no model, so beside the named ones they would look like a version that always fails.
        graded = [version for version in found[kind] if version.totals.decided]
        named = [version for version in graded if version.name] or graded
        shown = named[-MOST_CHARTED[kind] :]
        aside = f"The newest {len(shown)}, in" if len(shown) < len(named) else "In"
        aside += " order of first appearance, with 95% intervals."
        if unnamed := sum(version.totals.decided for version in graded if version not in named):
            aside += f" Runs that name none: {unnamed:,}."
        with column, st.container(gap="xsmall"):
            parts.show("heading", f"By {noun}", aside)
            if shown:
                parts.show_chart(_plot_versions(shown, height), f"by-{kind}", f"Pass rate and score by {noun}")
            else:
                parts.show("blank", "Nothing grades these runs.")


def _plot_versions(shown: Sequence[Version], height: int) -> charts.Figure:
    nudge = min(0.14, 0.02 * len(shown))
    traces = [_draw_metric(shown, "pass_rate", -nudge, "circle"), _draw_metric(shown, "score", nudge, "diamond")]
    lows = (each.totals.estimate(metric).low or 0.0 for each in shown for metric in ("pass_rate", "score"))
    crowded = len(shown) > 11
    xaxis = {
        "tickvals": list(range(len(shown))),
        "ticktext": [_format_tick(version, 16 if crowded else max(9, 60 // len(shown)), crowded) for version in shown],
        "tickangle": -45 if crowded else None,
        "range": [-0.6, len(shown) - 0.4],
        "zeroline": False,
        "fixedrange": True,
    }
    return {
        "data": traces,
        "layout": charts.build_layout(height, xaxis=xaxis, yaxis=charts.build_value_axis("pass_rate", lows)),
    }


def _draw_metric(shown: Sequence[Version], metric: str, nudge: float, symbol: str) -> dict[str, Any]:
    """Draw a metric's value and interval for each version, moved sideways by `nudge`."""
    cells = [make_estimate_cell(metric, version.totals.estimate(metric), bar=True) for version in shown]
    bars = {place: cell.bar for place, cell in enumerate(cells) if cell.bar}
    return {
        "name": format_label(metric),
        "x": [place + nudge for place in bars],
        "y": [value for _, value, _ in bars.values()],
        "error_y": {
            "array": [high - value for _, value, high in bars.values()],
            "arrayminus": [value - low for low, value, _ in bars.values()],
            "color": colours.choose_colour(metric),
            "width": 3,
        },
        "mode": "markers",
        "marker": {"color": colours.choose_colour(metric), "size": 9, "symbol": symbol},
        "hovertext": [
            f"{charts.escape_text(shown[place].name or 'unknown')}<br>"
            f"<b>{format_label(metric)} {cells[place].text}</b><br>" + cells[place].aside
            for place in bars
        ],
        "hoverinfo": "text",
    }


def _format_tick(version: Version, width: int, crowded: bool) -> str:
    """Return a version's label on the axis. A long name is cut in the middle, as models' names differ at the end."""
    name = shorten_version(version.name) or "unknown"
    room = width if crowded else 3 * width
    if len(name) > room:
        name = f"{name[: room // 2 - 1]}…{name[-room // 2 :]}"
    lines = [name] if crowded else [*wrap(name, width), f"n = {version.totals.decided:,}"]
    return "<br>".join(map(charts.escape_text, lines))
