"""The dashboard page Runs, where a reader finds a run, reads it, labels it or makes a case of it."""

from dataclasses import replace
from datetime import datetime

import streamlit as st

from coalmine.app.dashboard import parts
from coalmine.app.dashboard.nothing_yet import explain_no_runs
from coalmine.app.dashboard.promotion import offer_promotion
from coalmine.app.dashboard.reader import Reader, choose, copy_to_url, open_page, set_in_url
from coalmine.app.dashboard.run_card import build_run_card, tag_outcome
from coalmine.app.display import tables
from coalmine.app.display.cells import Cell, Table, make_tag, make_time_cell, make_value_cell, shorten_version
from coalmine.app.display.html import to_text
from coalmine.core.errors import InputError
from coalmine.core.grade import NOT_DETERMINISTIC
from coalmine.core.run import AgentRun
from coalmine.core.words import format_count, quote
from coalmine.monitor.judge import anchors
from coalmine.monitor.project.context import Monitor
from coalmine.monitor.views import runs
from coalmine.monitor.views.lookup import parse_kind
from coalmine.monitor.views.transcript import list_steps
from coalmine.monitor.views.view import SOURCES, View, find_thinned_until
from coalmine.store.runs.search import OUTCOMES, Found, Place, Wanted

FILTERS = ("q", "outcome", "case", "commit", "model", "user", "kind", "before")


def show(monitor: Monitor) -> None:
    """Show the run that the URL names, or else the runs that match the filters."""
    reader = open_page(monitor, "Runs")
    if asked := st.query_params.get("run"):
        if run := runs.get_run(monitor, reader.agent, asked):
            _show_run(reader, run)
            return
        parts.show("note", f"{reader.agent} has no run with the id {asked}.", "warn")
    elif session_id := st.query_params.get("session"):
        _show_session(reader, session_id)
        return
    view = reader.build_view()
    _show_filters(monitor, view)
    wanted = _read_wanted()
    before = Place.from_cursor(st.query_params.get("before", ""))
    found = runs.find(monitor, view, wanted, before)
    if found.runs or wanted != Wanted() or before or find_thinned_until(monitor, view):
        _point_to_other_sources(reader, wanted)
        _show_list(reader, found)
        _show_paging(reader, view, wanted, found)
    else:
        explain_no_runs(reader)


def _show_filters(monitor: Monitor, view: View) -> None:
    """Show the search box and the filters, whose values are kept in the URL."""
    known = runs.read_filters(monitor, view)
    columns = st.columns([3, 2, 2, 2, 2, 2])
    st.session_state.q = st.query_params.get("q", "")
    hint = 'Words, a "phrase" or an id'
    columns[0].text_input("Search", key="q", placeholder=hint, on_change=copy_to_url, args=("q", "before"))
    st.session_state.user = st.query_params.get("user", "")
    hint = "Id, e-mail or phone"
    columns[1].text_input("User", key="user", placeholder=hint, on_change=copy_to_url, args=("user", "before"))
    if st.query_params.get("kind"):
        st.button("Only one kind of failure", icon=":material/close:", on_click=set_in_url, args=({"kind": None},))
    boxes = [
        ("Outcome", "outcome", list(OUTCOMES)),
        (tables.name_case_key(view.source).capitalize(), "case", known.case_keys),
        ("Commit", "commit", known.versions),
        ("Model version", "model", known.model_versions),
    ]
    for column, (label, name, options) in zip(columns[2:], boxes, strict=True):
        with column:
            choose(label, name, options, resets=("before",))


def _read_wanted() -> Wanted:
    """Return what the filters in the URL ask for."""
    asked = {name: st.query_params.get(name) or None for name in FILTERS}
    if asked["outcome"] and asked["outcome"] not in OUTCOMES:
        raise InputError(f"There is no outcome called {asked['outcome']!r}. Choose another.")
    user = (asked["user"] or "").strip()
    return Wanted(
        outcome=asked["outcome"],
        case_key=asked["case"],
        version=asked["commit"],
        model_version=asked["model"],
        text=(asked["q"] or "").strip(),
        user_ids=(user,) if user else (),
        kinds=parse_kind(asked["kind"]),
    )


def _point_to_other_sources(reader: Reader, wanted: Wanted) -> None:
    """Say if the text or the user that is searched for also occurs in another source."""
    views = (replace(reader, source=source).build_view() for source in SOURCES if source != reader.source)
    for source in runs.list_sources_with_matches(reader.monitor, views, wanted):
        link = reader.link_to("runs", source=source, q=wanted.text, user=next(iter(wanted.user_ids), None))
        parts.show("hint", f"There are matches in the {source} runs.", Cell("Show them", href=link))


def _show_list(reader: Reader, found: Found) -> None:
    filters = {name: st.query_params.get(name) for name in FILTERS}
    rows: list[list[Cell | str]] = [
        [
            _make_start_cell(reader, run, run.started_at, filters),
            tag_outcome(run),
            (run.segment if run.source == "traffic" else run.task_id) or "–",
            Cell(quote(_read_request(run))[:140], quote(_explain_failure(run))[:140]),
            Cell(shorten_version(run.version or "–"), number=True, exported={"": run.version}),
            make_value_cell("latency", run.latency_ms),
            make_value_cell("cost", run.cost_usd),
            make_tag(run.label) if run.label else "",
        ]
        for run in found.runs
        if run.started_at
    ]
    columns = [
        "Started",
        "Outcome",
        tables.name_case_key(reader.source).capitalize(),
        "Input",
        "Commit",
        "Latency",
        "Cost",
        "Label",
    ]
    empty = (
        "None of the runs examined so far matches."
        if found.stopped_at
        else "No run matches. Try fewer filters or a longer time range."
    )
    parts.show_table(Table("Runs", columns, rows, empty), "Newest first")


def _read_request(run: AgentRun) -> str:
    """Return the run's input or, if that is a whole chat, the last thing that the user said in it."""
    asked = [step.said for step in list_steps(run, 0) if step.speaker == "User"]
    return to_text(run.input if isinstance(run.input, str) else asked[-1] if asked else "")


def _make_start_cell(reader: Reader, run: AgentRun, at: datetime, filters: dict[str, str | None]) -> Cell:
    cell = make_time_cell(at, reader.zone, reader.link_to("runs", run=run.id, **filters))
    return replace(cell, exported={**cell.exported, " run id": run.id})


def _explain_failure(run: AgentRun) -> str:
    """Return the run's error or first failing reason. The judge's is left out, as it would reveal the verdict."""
    reasons = (
        grade.reason for name, grade in run.grades.items() if grade.outcome == "fail" and name not in NOT_DETERMINISTIC
    )
    return run.error or next(reasons, "")


def _show_paging(reader: Reader, view: View, wanted: Wanted, found: Found) -> None:
    """Show the buttons for the newest and for older runs. A search goes back until it finds a run or has seen all."""
    with st.container(horizontal=True, vertical_alignment="center"):
        if "before" in st.query_params:
            st.button("Newest", on_click=set_in_url, args=({"before": None},))
        if place := found.stopped_at:
            further = st.button("Older" if len(found.runs) == runs.PAGE else "Search further back")
            progress = st.empty()
            while True:
                with progress:
                    parts.show("note", f"Looked back to {reader.format_time(place.started_at)}.")
                if not further:
                    return
                older = runs.find(reader.monitor, view, wanted, place)
                if older.runs or older.stopped_at is None:
                    set_in_url({"before": place.to_cursor()})
                    st.rerun()
                place = older.stopped_at


def _show_run(reader: Reader, run: AgentRun) -> None:
    with st.container(horizontal=True, horizontal_alignment="distribute"):
        st.button("All runs", icon=":material/arrow_back:", type="tertiary", on_click=set_in_url, args=({"run": None},))
        hint = "The next older run that matches the filters of the list"
        st.button(
            "Next run",
            icon=":material/arrow_forward:",
            help=hint,
            on_click=parts.make_callback(_open_next, reader, run),
        )
    parts.show_refusal()
    left, right = st.columns([2, 1], gap="medium")
    with right:
        with_judge = _offer_labels(reader, run)
        offer_promotion(reader, run)
    with left:
        title = " · ".join(filter(None, (run.task_id or run.segment, f"{run.source} run {run.id}")))
        parts.show("run", build_run_card(reader, run, title, with_judge=with_judge))


def _open_next(reader: Reader, run: AgentRun) -> None:
    source = str(run.source)
    found = runs.find_next(reader.monitor, replace(reader, source=source).build_view(), _read_wanted(), str(run.id))
    if found.runs:
        set_in_url({"run": found.runs[0].id, "source": source})
    elif found.stopped_at:  # the list can search further back
        set_in_url({"run": None, "source": source, "before": found.stopped_at.to_cursor()})
    else:
        raise InputError("This is the last run that matches the filters in this time range.")


def _show_session(reader: Reader, session_id: str) -> None:
    """Show the runs of a session as one conversation."""
    st.button("All runs", icon=":material/arrow_back:", type="tertiary", on_click=set_in_url, args=({"session": None},))
    turns = runs.read_session(reader.monitor, reader.agent, session_id)
    if not turns:
        parts.show("note", f"{reader.agent} has no session with the id {session_id}.", "warn")
        return
    count = f"Its last {len(turns):,} runs" if len(turns) == runs.MOST_TURNS else format_count(len(turns), "run")
    failed = sum(run.passed is False for run in turns)
    parts.show("heading", f"Session {turns[0].session_id}", f"{count}, oldest first; {failed:,} failed.")
    cards = [
        build_run_card(reader, run, _explain_failure(run), with_judge=False, href=reader.link_to("runs", run=run.id))
        for run in turns
    ]
    parts.show("conversation", list(zip(cards, runs.list_new_turns(turns), strict=True)))


def _offer_labels(reader: Reader, run: AgentRun) -> bool:
    """Show the buttons that label the run. Return whether the judge's verdict may be shown."""
    parts.show(
        "heading", "Label", "Did the agent do well? A labelled run becomes an anchor, which is used to check the judge."
    )
    with st.container(horizontal=True):
        for label, icon in (("pass", "check"), ("fail", "close")):
            st.button(
                label.capitalize(),
                icon=f":material/{icon}:",
                type="primary" if run.label == label else "secondary",
                on_click=parts.make_callback(anchors.label, reader.monitor, reader.agent, run.id, label),
            )
        if run.label:
            remove = parts.make_callback(anchors.remove_label, reader.monitor, reader.agent, run.id)
            st.button("Remove the label", type="tertiary", on_click=remove)
    if run.label:
        parts.show("note", f"Labelled {run.label}.")
        return True
    judged = any(name in NOT_DETERMINISTIC for name in run.grades)
    return judged and st.toggle("Show the judge's verdict without labelling", key=f"peek {run.id}")
