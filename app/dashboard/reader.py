"""What the reader has chosen. The URL holds all of it, so that any view can be pasted into a chat."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cache
from urllib.parse import urlencode
from zoneinfo import ZoneInfo, available_timezones

import streamlit as st

from coalmine.app.display.cells import format_clock
from coalmine.monitor.project.context import Monitor
from coalmine.monitor.views.now import choose_first_agent
from coalmine.monitor.views.view import EARLIEST_YEAR, SOURCES, View, find_thinned_until, make_view, read_extents

from . import parts

RANGES = {
    "1h": ("1 hour", timedelta(hours=1)),
    "6h": ("6 hours", timedelta(hours=6)),
    "24h": ("24 hours", timedelta(days=1)),
    "3d": ("3 days", timedelta(days=3)),
    "7d": ("7 days", timedelta(days=7)),
    "14d": ("14 days", timedelta(days=14)),
    "30d": ("30 days", timedelta(days=30)),
    "90d": ("90 days", timedelta(days=90)),
    "all": ("All time", None),
}
DEFAULT_RANGE = "14d"
RESETS = {  # when one of these choices changes, the listed ones no longer apply and are cleared
    "agent": ("source", "run", "case", "commit", "model", "before", "a", "b", "kind", "session", "anchor"),
    "source": ("run", "case", "before", "kind"),
}


@dataclass(frozen=True)
class Reader:
    """One reader's choices: time zone, agent, source and time range."""

    monitor: Monitor
    zone: ZoneInfo
    agent: str = ""
    source: str = ""
    range: str = ""
    until: datetime | None = None  # None: now

    def build_view(self) -> View:
        """Return the view of the runs that the reader has chosen."""
        return make_view(self.monitor, self.agent, self.source, RANGES[self.range][1], self.until)

    def format_time(self, at: datetime) -> str:
        """Return the time in the reader's time zone."""
        return format_clock(at, self.zone)

    def link_to(self, page: str, **changes: str | None) -> str:
        """Return a link to a dashboard page that keeps the reader's choices, except for `changes`."""
        chosen = {"agent": self.agent, "source": self.source, "range": self.range, "tz": self.zone.key}
        chosen["until"] = _format_stamp(self.until) if self.until else ""
        query = {name: value for name, value in (chosen | changes).items() if value}
        return f"./{page}?{urlencode(query)}"

    def link_to_incident(self, id: str) -> str:
        """Return a link to an incident or an alert. It keeps only the time zone."""
        return Reader(self.monitor, self.zone).link_to("incident", id=id)

    def focus_on(self, view: View) -> "Reader":
        """Return a reader whose links cover this view. A view that ended in the past stays pinned to its end."""
        span = view.until - view.since
        fitting = next(name for name, (_, length) in RANGES.items() if length is None or length >= span)
        is_past = self.monitor.now() - view.until > timedelta(minutes=1)
        return Reader(self.monitor, self.zone, view.agent, view.source, fitting, view.until if is_past else None)


def open_page(monitor: Monitor, title: str) -> Reader:
    """Show the title beside the choice of agent, source, time range and time zone, and return the choices."""
    with show_title_row(title):
        agent = _choose_and_remember("Agent", "agent", list(monitor.config.agents), choose_first_agent(monitor), 160)
        sources = list(dict.fromkeys([*read_extents(monitor, agent), *SOURCES]))
        source = _choose_and_remember("Source", "source", sources, width=110, memory=f"source of {agent}")
        span = _choose_and_remember(
            "Time range", "range", list(RANGES), DEFAULT_RANGE, 125, words=lambda name: RANGES[name][0]
        )
        zone = _select_zone(monitor)
        until = choose_end(monitor, zone)
    keep_in_url({"agent": agent, "source": source, "range": span, "tz": zone.key})
    reader = Reader(monitor, zone, agent, source, span, until)
    point_out_thinning(reader, reader.build_view())
    return reader


def point_out_thinning(reader: Reader, view: View) -> None:
    """Say so if a view reaches back to where only the sums of the runs are left."""
    if until := find_thinned_until(reader.monitor, view):
        note = (
            f"Traffic up to {reader.format_time(until)}, {until.astimezone(reader.zone).year} has been thinned. "
            "Its runs still count in totals and rates, but are missing from lists, searches and examples."
        )
        parts.show("note", note, "info")


def open_plain_page(monitor: Monitor, title: str) -> Reader:
    """Show the title beside the choice of time zone and end, for a page that is about all agents."""
    with show_title_row(title):
        reader = choose_zone(monitor)
        return replace(reader, until=choose_end(monitor, reader.zone))


def choose_zone(monitor: Monitor) -> Reader:
    """Show the choice of time zone, and return a reader who has chosen nothing else."""
    zone = _select_zone(monitor)
    keep_in_url({"tz": zone.key})
    return Reader(monitor, zone)


def choose(
    label: str,
    name: str,
    options: Sequence[str],
    default: str | None = None,
    *,
    words: Callable[[str], str] = str,
    resets: Sequence[str] = (),
) -> str | None:
    """Show a select box whose value is `name` in the URL, and return the value.

    With no default it may be left empty. A change clears the values in the URL that `resets` names.
    """
    asked = st.query_params.get(name)
    if asked and asked not in options and default is None:
        options = [asked, *options]  # a filter that matches nothing must not show everything
    elif asked and asked not in options:
        st.toast(f"The link's choice for “{label}” is not in this view, so this is another.", icon=":material/warning:")
    st.session_state[name] = asked if asked in options else default
    index = None if default is None else 0
    return st.selectbox(
        label, options, index, words, name, on_change=copy_to_url, args=(name, *resets), placeholder="Any"
    )


def copy_to_url(name: str, *resets: str) -> None:
    """Copy a widget's value to the URL, and clear the values that `resets` names."""
    set_in_url({name: st.session_state[name], **dict.fromkeys(resets)})


def set_in_url(values: Mapping[str, str | None]) -> None:
    """Set these values in the URL. An empty value is removed."""
    merged = {**st.query_params, **values}
    st.query_params.from_dict({name: value for name, value in merged.items() if value})


def show_title_row(title: str) -> st.delta_generator.DeltaGenerator:
    """Show the title, and return its row so that choices can be put beside it."""
    row = st.container(horizontal=True, vertical_alignment="center", key="title-row")
    with row:
        parts.show("title", title)
    return row


def _choose_and_remember(
    label: str,
    name: str,
    options: Sequence[str],
    default: str | None = None,
    width: int = 170,
    *,
    words: Callable[[str], str] = str,
    memory: str = "",
) -> str:
    """Show a select box whose value is also kept in the session, because a change of page clears the URL."""
    kept = st.session_state.setdefault("kept", {})
    asked = st.query_params.get(name) or kept.get(memory or name) or default or options[0]
    if asked not in options:
        st.toast(f"The link names an unknown {label.lower()}, so this is another.", icon=":material/warning:")
        asked = default or options[0]
    st.session_state[name] = kept[memory or name] = asked
    st.selectbox(
        label,
        options,
        format_func=words,
        key=name,
        on_change=copy_to_url,
        args=(name, *RESETS.get(name, ())),
        width=width,
        label_visibility="collapsed",
    )
    return asked


def _select_zone(monitor: Monitor) -> ZoneInfo:
    likely = [zone for zone in (monitor.config.timezone, "UTC", st.context.timezone) if zone in _list_zones()]
    return ZoneInfo(_choose_and_remember("Time zone", "tz", list(dict.fromkeys([*likely, *_list_zones()]))))


@cache
def _list_zones() -> list[str]:
    return sorted(available_timezones() - {"localtime", "Factory"})


def choose_end(monitor: Monitor, zone: ZoneInfo) -> datetime | None:
    """Show the Pin button, and return the fixed end of the time range, or None if it ends now.

    With a fixed end, a link shows tomorrow what it shows today.
    """
    until = None
    with suppress(ValueError, OverflowError):
        asked = datetime.fromisoformat(st.query_params.get("until", ""))
        until = min(asked.replace(tzinfo=asked.tzinfo or zone).astimezone(UTC), monitor.now())
        until = until if until.year >= EARLIEST_YEAR else None
    st.button(
        f"Until {format_clock(until, zone)}" if until else "Pin",
        icon=":material/close:" if until else ":material/keep:",
        type="primary" if until else "secondary",
        help="Follow the present again" if until else "End the range at this moment, for a link that stays true",
        on_click=lambda: pin(None if until else monitor.now()),
    )
    return until


def pin(until: datetime | None) -> None:
    """Make the time range end at this moment, or with None follow the present."""
    set_in_url({"until": _format_stamp(until) if until else None})


def _format_stamp(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y%m%dT%H%M%SZ}"


def keep_in_url(values: Mapping[str, str]) -> None:
    """Set these values in the URL, unless it has them all already."""
    if any(st.query_params.get(name) != value for name, value in values.items()):
        set_in_url(values)
