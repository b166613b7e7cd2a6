"""What all dashboard pages share: the navigation, the style and the display of errors."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Literal

import streamlit as st

from coalmine.app.display import colours, html
from coalmine.app.server.login import COOKIE, LOGOUT_PATH
from coalmine.collectors.files.json_values import clean_text
from coalmine.core.words import format_duration
from coalmine.monitor.project.context import Monitor

from . import parts
from .pages import cases, cost, failures, incident, incidents, judge, now, report, runs, versions

PAGES: dict[str, tuple[str, Callable[[Monitor], None]]] = {
    "now": ("Now", now.show),
    "incidents": ("Incidents", incidents.show),
    "incident": ("Incident", incident.show),
    "failures": ("Failures", failures.show),
    "versions": ("Versions", versions.show),
    "cases": ("Cases", cases.show),
    "runs": ("Runs", runs.show),
    "judge": ("Judge", judge.show),
    "cost": ("Cost and speed", cost.show),
    "report": ("Weekly report", report.show),
}
LOGO = (html.FOLDER / "logo.svg").read_text("utf-8")
STYLE = """
[data-testid=stMainBlockContainer] { max-width: 100rem; padding-inline: clamp(1rem, 3vw, 3rem); }
[data-testid=stStatusWidget] { display: none; }
[data-stale=true] { opacity: 1 !important; }
.st-key-title-row > :first-child { flex: 1 1 12rem; }
[data-testid=stElementContainer]:has(.log-out) {
  position: fixed; top: 1.1rem; right: 3.5rem; z-index: 999991; width: auto;
}
@media (min-width: 80rem) {  /* beside the navigation, where it takes no room and never scrolls away */
  [data-testid=stElementContainer]:has(.simulated) {
    position: fixed; top: 1.2rem; right: 4rem; z-index: 999991; width: auto;
  }
  body:has(.log-out) [data-testid=stElementContainer]:has(.simulated) { right: 8rem; }
}
@media (max-width: 40rem) { .st-key-title-row { gap: .5rem; } }
[data-testid=stForm] textarea { font-family: monospace; font-size: .8rem; }
@media (pointer: coarse) { .js-plotly-plot .drag { pointer-events: none !important; } }  /* a swipe scrolls the page */
"""


def show(monitor: Monitor) -> None:
    """Show the navigation, and the dashboard page that the URL names."""
    if any("\0" in value for value in st.query_params.values()):  # PostgreSQL would refuse to look for it
        st.query_params.from_dict({name: clean_text(value) for name, value in st.query_params.items()})
    pages = [
        st.Page(
            partial(page, monitor), title=title, url_path=path, default=path == "now", visibility=_list_in_menu(path)
        )
        for path, (title, page) in PAGES.items()
    ]
    page = st.navigation(pages, position="top")
    st.set_page_config(f"{page.title} · Coalmine", LOGO, "wide")
    st.logo(LOGO, size="large")
    legend = colours.list_metric_colours()
    swatches = "".join(f".swatch.{metric} {{ background: {colour}; }}" for metric, colour in legend.items())
    st.html(f"<style>{html.STYLE}{STYLE}{swatches}</style>")
    if monitor.config.simulated:
        parts.show("simulated")
        if _is_in_the_past(monitor):
            st.fragment(_show_progress, run_every=2)(monitor)
    if COOKIE in st.context.cookies:
        parts.show("log_out", LOGOUT_PATH)
    with parts.show_faults():
        page.run()


def _is_in_the_past(monitor: Monitor) -> bool:
    """Say whether the monitor's clock is the demo's, on its way through the history."""
    return datetime.now(UTC) - monitor.now() > timedelta(seconds=30)


def _show_progress(monitor: Monitor) -> None:
    """Say how far the demo's history has come, and draw the whole page anew when it has reached the present."""
    if not _is_in_the_past(monitor):
        st.rerun()
    left = format_duration(datetime.now(UTC) - monitor.now())
    parts.show("note", f"The history is still being simulated, with {left} to go. This page follows it.", "info")


def _list_in_menu(path: str) -> Literal["visible", "hidden"]:
    """Hide the page of one incident. It is apart from the list, since a link to the open page would do nothing."""
    return "hidden" if path == "incident" else "visible"
