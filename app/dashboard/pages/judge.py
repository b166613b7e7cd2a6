"""The dashboard page Judge, which says whether the judge's scores can be trusted."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import streamlit as st

from coalmine.app.dashboard import charts, parts
from coalmine.app.dashboard.reader import Reader, choose, open_page, set_in_url
from coalmine.app.dashboard.run_card import build_run_card
from coalmine.app.display.cells import Cell, Table, capitalise, make_count_cell, make_estimate_cell, make_tag
from coalmine.app.display.incident_tables import tabulate_incidents
from coalmine.core.grade import CRITERIA, JUDGE, JUDGE_PREFIX, Grade
from coalmine.core.run import AgentRun
from coalmine.core.words import format_count
from coalmine.monitor.judge.health import Flip
from coalmine.monitor.project.context import Monitor
from coalmine.monitor.views import runs
from coalmine.monitor.views.judge import Judging, read_anchor, read_criteria_series, read_judging
from coalmine.monitor.views.timeline import Series
from coalmine.monitor.views.view import View
from coalmine.store.alerting.anchors import Anchor, AnchorRound


def show(monitor: Monitor) -> None:
    """Show the judge's state, its scores, its agreement over time, and the anchors that need a look."""
    reader = open_page(monitor, "Judge")
    if id := st.query_params.get("anchor"):
        if found := read_anchor(monitor, reader.agent, st.query_params.get("question", JUDGE), id):
            _show_anchor(reader, *found)
            return
        parts.show("note", f"{reader.agent} has no anchor with the id {id}.", "warn")
    view = reader.build_view()
    criteria = read_criteria_series(monitor, view)
    names = {JUDGE: "The rubric"} | {series.metric: _name_question(series.metric) for series in criteria}
    question = JUDGE
    if criteria:
        with st.container(width=320):
            question = (
                choose("What the judge is asked", "question", list(names), JUDGE, words=names.__getitem__) or JUDGE
            )
    seen = read_judging(monitor, view, question)
    health = seen.health
    if not (monitor.config.resolve_judge(reader.agent) or health.anchors or seen.ungraded.n):
        advice = "A judge is a model that grades what no fixed check can. Name one in coalmine.yaml:"
        parts.show("empty", f"{reader.agent} has no judge", advice, "judge: {model: openai/gpt-6-luna}")
        return
    _show_state(reader, seen, question)
    corrected = make_estimate_cell("judge", seen.corrected)
    if health.state != "calibrated" or seen.drifts:  # its errors were others than those that were measured
        corrected = Cell("unknown", "needs a calibrated judge that did not drift")
    stats = [
        ("Judge score, raw", make_estimate_cell("judge", seen.raw)),
        ("Corrected for its errors", corrected),
        ("Ungraded share", make_estimate_cell("judge", seen.ungraded)),
    ]
    parts.show("stats", stats)
    against = "the labels" if health.calibration.n else "its own usual verdicts"
    panels = [(f"Agreement with {against}", seen.agreement), ("Cohen's kappa", seen.kappa)]
    for column, (name, series) in zip(st.columns(2, gap="medium"), panels, strict=True):
        with column, st.container(gap="xsmall"):
            parts.show("stat", f"{name}, last check", make_estimate_cell(series.metric, series.overall), series.metric)
            if series.points:
                parts.show_chart(charts.plot_over_time([series], view, reader.zone, height=210), series.metric, name)
            else:
                parts.show("blank", "No check in this time range has this figure. It needs labelled runs.")
    left, right = st.columns([2, 3], gap="medium")
    with left:
        _show_confusion_table(seen)
    with right:
        _show_anchors(reader, seen, question)
    if criteria:
        _show_criteria(reader, view, criteria)
    parts.show("key")


def _show_criteria(reader: Reader, view: View, criteria: Sequence[Series]) -> None:
    parts.show("heading", "Criteria", "The share of the judged runs for which each one holds.")
    for start in range(0, len(criteria), 3):
        for column, series in zip(st.columns(3), criteria[start : start + 3], strict=False):
            with column, st.container(gap="xsmall"):
                name = _name_question(series.metric)
                parts.show("stat", name, make_estimate_cell(series.metric, series.overall))
                if series.points:
                    chart = charts.plot_over_time([series], view, reader.zone, height=145)
                    parts.show_chart(chart, series.metric, name)
                else:
                    parts.show("blank", "No verdict in this time range.")


def _name_question(question: str) -> str:
    return "The cases' criteria" if question == CRITERIA else question


def _show_state(reader: Reader, seen: Judging, question: str) -> None:
    health = seen.health
    more = Cell("Label runs", href=reader.link_to("runs", outcome="to label")) if question == JUDGE else None
    verb = "was" if reader.until else "is"
    if health.state == "failing":
        aside = (
            f"{capitalise(health.failure or '')}. Such runs neither pass nor fail. `coalmine check` tries the judge."
        )
        ungraded = Cell("Show ungraded runs", href=reader.link_to("runs", outcome="judge ungraded"))
        parts.show("banner", f"The judge {verb} failing", "bad", aside, ungraded)
    elif health.state == "drifting":
        aside = "The same anchors get other verdicts than before, so its earlier and later scores cannot be compared."
        parts.show("banner", f"The judge {verb} drifting", "bad", aside)
    elif health.state == "uncalibrated":
        aside = f"{capitalise(health.doubt or '')}."
        if question.startswith(JUDGE_PREFIX):
            aside += f" Label runs with `coalmine label RUN_ID pass --criterion {question.removeprefix(JUDGE_PREFIX)}`."
        parts.show("banner", f"The judge {verb} uncalibrated", "warn", aside, more)
    elif health.state == "not checked":
        last = f"Its last check was at {reader.format_time(health.last_round.at)}." if health.last_round else ""
        aside = f"It agreed with the labels of {health.calibration.n:,} anchors, but it may have changed since. {last}"
        parts.show("banner", "The judge has not been checked lately", "warn", aside, more)
    else:
        aside = f"It agrees with the labels of {health.calibration.n:,} anchors well enough to be trusted."
        parts.show("banner", f"The judge {verb} calibrated", "good", aside, more)
    if seen.drifts:
        now = reader.until or reader.monitor.now()
        table = tabulate_incidents(seen.drifts, now, reader.zone, reader.link_to_incident)
        parts.show_table(table, "The judge drifted in this time range", "Scores from that time are not reliable.")


def _show_confusion_table(seen: Judging) -> None:
    counts = seen.health.calibration
    rows: list[list[Cell | str]] = [
        [
            "Labelled pass",
            make_count_cell(counts.both_pass),
            make_count_cell(counts.human_only),
            make_estimate_cell("judge", counts.sensitivity),
        ],
        [
            "Labelled fail",
            make_count_cell(counts.judge_only),
            make_count_cell(counts.both_fail),
            make_estimate_cell("judge", counts.specificity),
        ],
    ]
    table = Table(
        "Confusion",
        ["Anchors", "Judged pass", "Judged fail", "Judge is right"],
        rows if counts.n else [],
        "No labelled run has been judged.",
    )
    parts.show_table(table, "Confusion table", f"The latest verdicts. Ungraded, and left out: {counts.ungraded:,}.")


def tabulate_flips(reader: Reader, flips: Iterable[Flip]) -> Table:
    """Return a table of anchors that flipped, each with a link that opens it."""
    rows: list[list[Cell | str]] = [
        [
            Cell(
                flip.anchor.id, flip.anchor.task_id or "", _link_to_anchor(reader, flip.anchor.id, flip.anchor.question)
            ),
            make_tag(flip.usual),
            make_tag(
                "fail" if flip.usual == "pass" else "pass",
                "it is back now" if flip.anchor.verdict == flip.usual else "",
            ),
            flip.anchor.reason,
        ]
        for flip in flips
    ]
    return Table("Flipped", ["Anchor", "Usual verdict", "Flipped to", "The judge's latest reason"], rows)


def _link_to_anchor(reader: Reader, id: str, question: str) -> str:
    return reader.link_to("judge", anchor=id, question=None if question == JUDGE else question)


def _show_anchors(reader: Reader, seen: Judging, question: str) -> None:
    aside = "The judge was not checked in this time range."
    if seen.checks:
        checks = format_count(seen.checks, "check")
        aside = f"An anchor lost its usual verdict in {seen.unsteady_checks:,} of the {checks} in this time range."
    table = replace(tabulate_flips(reader, seen.health.flips), empty=_describe_last_check(seen.health.last_round))
    parts.show_table(table, "Anchors that flipped in the last check", aside)
    differing: list[list[Cell | str]] = [
        [
            Cell(each.id, href=_link_to_anchor(reader, each.id, question)),
            make_tag("pass" if each.human else "fail"),
            make_tag("pass" if each.judge else "fail"),
            each.reason,
        ]
        for each in seen.health.disagreements
    ]
    if differing:
        parts.show_table(
            Table("Disagreements", ["Anchor", "Label", "Judge", "The judge's reason"], differing), "Disagreements"
        )


def _describe_last_check(check: AnchorRound | None) -> str:
    if check is None or not check.compared:
        return "No anchor could be compared with its usual verdict."
    return f"In the last check, {check.kept:,} of {format_count(check.compared, 'anchor')} kept their usual verdict."


def _show_anchor(reader: Reader, anchor: Anchor, run: AgentRun) -> None:
    """Show an anchor's frozen run, with the judge's latest verdict on it."""
    st.button("The judge", icon=":material/arrow_back:", type="tertiary", on_click=set_in_url, args=({"anchor": None},))
    grades = {anchor.question: Grade(anchor.verdict, None, anchor.reason)} if anchor.verdict else {}
    is_stored = runs.get_run(reader.monitor, reader.agent, anchor.id) is not None
    link = reader.link_to("runs", run=anchor.id) if is_stored else None
    card = build_run_card(reader, replace(run, grades=grades), f"Anchor {anchor.id}", with_judge=True, href=link)
    judged = f"last judged at {reader.format_time(anchor.judged_at)}" if anchor.judged_at else "not judged yet"
    outcome = Cell(f"labelled {anchor.label}" if anchor.label else "not labelled", tone="idle")
    parts.show("run", replace(card, outcome=outcome, facts=["This is the frozen copy that the judge reads", judged]))
