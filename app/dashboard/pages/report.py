"""The dashboard page Weekly report, which suits a projector."""

from datetime import date, datetime, time, timedelta
from functools import partial
from urllib.parse import urljoin

import streamlit as st

from coalmine.app.dashboard import charts, parts
from coalmine.app.dashboard.reader import Reader, choose_end, choose_zone, pin, show_title_row
from coalmine.app.display import colours
from coalmine.app.report.document import build_document
from coalmine.app.report.markdown import to_markdown
from coalmine.app.report.page import to_html
from coalmine.monitor.project.context import Monitor
from coalmine.monitor.views.view import EARLIEST_YEAR
from coalmine.monitor.views.week import WEEK


def show(monitor: Monitor) -> None:
    """Show the weekly report, with buttons to download it as HTML or Markdown."""
    with show_title_row("Weekly report"):
        reader = choose_zone(monitor)
        base = st.context.url or ""  # so that the links of a download work too
        until = choose_end(monitor, reader.zone)
        report = build_document(monitor, reader.zone, until, lambda id: urljoin(base, reader.link_to_incident(id)))
        for name, write, suffix in (("HTML", to_html, "html"), ("Markdown", to_markdown, "md")):
            data = partial(write, report)
            st.download_button(name, data, f"coalmine-report.{suffix}", on_click="ignore", icon=":material/download:")
    _choose_week(reader, until, report.period)
    parts.show("brief", report.brief)
    for place, section in enumerate(report.sections):
        parts.show("heading", section.title, section.aside)
        if (line := section.chart) and line.totals.decided:
            lines = [line.build_series("pass_rate"), line.build_series("score")]
            chart = charts.plot_over_time(lines, line.view, reader.zone, height=300, events=line)
            charts.mark_moment(chart, report.since, "This week since", colours.GREY, reader.zone)
            parts.show_chart(chart, f"weeks-{place}", "Pass rate and score over both weeks")
        for table in section.tables:
            parts.show_table(table, table.name, minor=True, key=f"{place} {table.name}")
    parts.show("key")


def _choose_week(reader: Reader, until: datetime | None, period: str) -> None:
    """Show the buttons for the week before and the week after, and the choice of a week's last day."""
    now = reader.monitor.now()
    end = (until or now).astimezone(reader.zone)

    def open_week(new_end: datetime) -> None:
        pin(new_end if new_end < now else None)

    def open_chosen_week() -> None:
        if day := st.session_state.last_day:
            open_week(datetime.combine(day + timedelta(days=1), time(), reader.zone))

    with st.container(horizontal=True, vertical_alignment="center"):
        st.button("Earlier week", icon=":material/chevron_left:", on_click=open_week, args=(end - WEEK,))
        st.session_state.last_day = (end - timedelta(seconds=1)).date()
        st.date_input(
            "Last day of the week",
            min_value=date(EARLIEST_YEAR - 1, 1, 1),
            max_value=now.astimezone(reader.zone).date(),
            key="last_day",
            format="YYYY-MM-DD",
            on_change=open_chosen_week,
            width=150,
            label_visibility="collapsed",
        )
        st.button(
            "Later week", icon=":material/chevron_right:", disabled=not until, on_click=open_week, args=(end + WEEK,)
        )
        parts.show("note", period)
