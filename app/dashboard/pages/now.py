"""The dashboard page Now: whether anything is wrong, and how the scores have moved."""

from dataclasses import replace

import streamlit as st

from coalmine.alerts.incident import Incident
from coalmine.app.dashboard import charts, parts
from coalmine.app.dashboard.nothing_yet import explain_no_runs
from coalmine.app.dashboard.reader import Reader, open_page
from coalmine.app.dashboard.version_charts import show_version_charts
from coalmine.app.display.cells import (
    Cell,
    Table,
    format_label,
    localise_times,
    make_cost_cell,
    make_count_cell,
    make_estimate_cell,
    make_tag,
    make_time_cell,
)
from coalmine.app.display.incident_tables import list_incident_tags, localise_incident
from coalmine.core.words import format_duration, shorten_version
from coalmine.monitor.project.context import Monitor
from coalmine.monitor.views.incident_list import describe_cause, describe_suspect
from coalmine.monitor.views.now import AgentCard, Overview, read_overview
from coalmine.monitor.views.timeline import Series

MOST_INCIDENTS, MOST_DEPLOYS = 5, 10


def show(monitor: Monitor) -> None:
    """Show every agent's state, the open incidents and the chosen agent's charts, and keep them refreshed."""
    reader = open_page(monitor, "Now")
    st.fragment(_show_overview, run_every=None if reader.until else parts.REFRESH_SECONDS)(reader)


def _show_overview(reader: Reader) -> None:
    with parts.show_faults():
        seen = read_overview(reader.monitor, reader.build_view())
        cards = [_build_card(reader, agent, seen) for agent in seen.agents]
        if reader.until:
            parts.show("note", f"This is how things stood at {reader.format_time(reader.until)}, not now.", "info")
        parts.show("agents", cards, None if reader.until else f"{seen.at.astimezone(reader.zone):%H:%M:%S %Z}")
        with st.container(gap="xsmall") if seen.incidents or seen.silenced else st.empty():
            _show_incidents(reader, seen)
        if not seen.timeline.periods:
            explain_no_runs(reader)
            return
        if len(cards) > 1 or seen.incidents:
            parts.show("heading", f"{reader.agent}: {reader.source} runs")
        seen = replace(seen, timeline=charts.hold_still(seen.timeline))
        main, beside = st.columns([11, 9], gap="medium")
        with main:
            _show_scores(reader, seen)
        with beside:
            _show_small_charts(reader, seen)
        if seen.timeline.totals.decided:
            show_version_charts(seen.versions, height=240)
        _show_deploys(reader, seen)
        if plan := next(each.plan for each in seen.agents if each.name == reader.agent):
            parts.show("note", plan, "info")
        parts.show("key")


def _show_deploys(reader: Reader, seen: Overview) -> None:
    if deploys := seen.timeline.deploys:
        rows = [
            [
                make_tag(each.verdict),
                Cell(
                    shorten_version(each.version),
                    href=reader.link_to_incident(each.alert_id) if each.alert_id else None,
                ),
                make_time_cell(each.at, reader.zone),
                make_count_cell(each.runs),
                Cell(each.reason),
            ]
            for each in reversed(deploys[-MOST_DEPLOYS:])
        ]
        aside = f"The latest {len(rows)} of {len(deploys):,} in this time range."
        parts.show_table(Table("Deploys", ["Verdict", "Version", "When", "Runs", "Reason"], rows), "Deploys", aside)


def _show_without_zoom(chart: charts.Figure, key: str, alt: str) -> None:
    chart["layout"]["dragmode"] = False  # a refresh would undo a zoom, whereas the URL's time range is kept
    parts.show_chart(chart, key, alt)


def _build_card(reader: Reader, agent: AgentCard, seen: Overview) -> dict[str, object]:
    last_runs = (f"Last {it} run {format_duration(abs(seen.at - at))} ago." for it, at in agent.last_runs.items())
    is_plain = agent.state in ("healthy", "firing")  # an open incident has a card of its own
    return {
        "name": agent.name,
        "state": agent.state,
        "note": " ".join(last_runs) if is_plain else localise_times(agent.note, reader.zone, seen.at),
        "href": reader.link_to("", agent=agent.name, source=None),
        "chosen": agent.name == reader.agent,
    }


def _show_incidents(reader: Reader, seen: Overview) -> None:
    def rank(incident: Incident) -> tuple[bool, bool]:
        """Put pages before notices, and within each, those that nobody has muted first."""
        return incident.severity != "page", incident.is_muted(seen.at)

    for incident in sorted(seen.incidents, key=rank)[:MOST_INCIDENTS]:
        shown = localise_incident(incident, reader.zone)
        suspect, evidence = describe_suspect(shown) or ("", describe_cause(shown))
        _show_incident(reader, seen, shown, suspect, evidence)
    if len(seen.incidents) > MOST_INCIDENTS:
        parts.show("note", f"{len(seen.incidents) - MOST_INCIDENTS} more are open. The Incidents page lists them all.")
    for incident in seen.silenced:
        warning = "Its silence still holds. If this trouble comes back, nobody is told until the silence ends."
        _show_incident(reader, seen, localise_incident(incident, reader.zone), "", warning)


def _show_incident(reader: Reader, seen: Overview, incident: Incident, suspect: str, evidence: str) -> None:
    since = f"began {format_duration(abs(seen.at - incident.onset_at))} {'earlier' if reader.until else 'ago'}"
    tags = list_incident_tags(incident, seen.at, reader.zone)
    parts.show("incident", incident.summary, tags, suspect, evidence, since, reader.link_to_incident(incident.id))


def _show_scores(reader: Reader, seen: Overview) -> None:
    line = seen.timeline
    lines = [line.build_series("pass_rate"), line.build_series("score")]
    stats = [("Pass rate, last round", make_estimate_cell("pass_rate", seen.last_round.estimate("pass_rate")))]
    stats += [
        (f"{format_label(each.metric)}, whole range", make_estimate_cell(each.metric, each.overall)) for each in lines
    ]
    parts.show("stats", stats, boxed=False)
    if not lines[0].points:
        advice = "Give the agent cases with expectations, or rules, which need no expected answer."
        parts.show("empty", "Nothing grades these runs", advice)
        return
    baseline = seen.baselines.get("pass_rate")
    chart = charts.plot_over_time(lines, line.view, reader.zone, height=385, baseline=baseline, events=line)
    _show_without_zoom(chart, "scores", "Pass rate and score over time, with commits, model changes and incidents")


def _show_small_charts(reader: Reader, seen: Overview) -> None:
    line = seen.timeline
    judge = seen.judge
    no_judge = "" if judge else "Set `judge.model` to have a model grade runs."
    no_anchors = no_judge or "The judge has not been checked in this time range."
    score_name = f"Judge score ({judge.state})" if judge and judge.state != "calibrated" else "Judge score"
    agreement_name = "Judge agreement, last check"
    panels: list[tuple[str, Series, str]] = [
        (score_name, line.build_series("judge"), no_judge),
        (agreement_name, seen.agreement, no_anchors),
        ("Cost per run", line.build_series("cost"), "Runs need a cost, or tokens and a model whose price is known."),
        ("Timeout rate", line.build_series("timeouts"), ""),
    ]
    for row in (panels[:2], panels[2:]):
        for column, (name, series, advice) in zip(st.columns(2), row, strict=True):
            with column, st.container(gap="xsmall"):
                cell = make_estimate_cell(series.metric, series.overall)
                parts.show(
                    "stat", name, make_cost_cell(line.totals) if series.metric == "cost" else cell, series.metric
                )
                if series.points:
                    chart = charts.plot_over_time([series], line.view, reader.zone, height=145)
                    _show_without_zoom(chart, series.metric, f"{name} over time")
                else:
                    parts.show("blank", advice or "Nothing in this time range.")
