"""The dashboard page of one incident: what broke, since when, why, and what to do about it. Alerts link to it."""

from dataclasses import replace

import streamlit as st

from coalmine.alerts.alert import Alert
from coalmine.alerts.incident import Incident
from coalmine.app.dashboard import charts, parts
from coalmine.app.dashboard.incident_buttons import show_incident_buttons
from coalmine.app.dashboard.reader import Reader, choose, choose_zone, point_out_thinning
from coalmine.app.dashboard.run_card import build_run_card
from coalmine.app.display import colours, tables
from coalmine.app.display.cells import (
    Cell,
    Table,
    capitalise,
    format_label,
    format_usd,
    format_value,
    make_estimate_cell,
    make_time_cell,
    shorten_version,
)
from coalmine.app.display.failure_tables import make_users_cell, tabulate_kinds
from coalmine.app.display.incident_tables import (
    describe_duration,
    list_incident_tags,
    localise_incident,
    make_state_cell,
)
from coalmine.core.grade import NOT_DETERMINISTIC
from coalmine.core.metrics import TOOL_MIX, find_metric
from coalmine.core.words import format_count, format_duration
from coalmine.evals.call_diff import find_differing_calls
from coalmine.evals.stats.intervals import estimate_rate
from coalmine.monitor.project.context import Monitor
from coalmine.monitor.views import runs
from coalmine.monitor.views.experiments import read_confirmation
from coalmine.monitor.views.failures import count_incident_users, read_incident_growth
from coalmine.monitor.views.incident import (
    BrokenCase,
    Setting,
    find_canary_twin,
    read_setting,
)
from coalmine.monitor.views.incident_list import describe_suspect, find_incident
from coalmine.monitor.views.judge import list_drifted_anchors

from . import incidents
from .judge import tabulate_flips


def show(monitor: Monitor) -> None:
    """Show the incident that the URL names, and keep it refreshed. Without one, show the list of all."""
    asked = st.query_params.get("id")
    if asked and find_incident(monitor, asked):
        st.fragment(_show_refreshed, run_every=parts.REFRESH_SECONDS)(monitor, asked)
    else:
        incidents.show(monitor, asked)


def _show_refreshed(monitor: Monitor, asked: str) -> None:
    with parts.show_faults():
        if incident := find_incident(monitor, asked):
            _show_incident(monitor, incident, asked)
        else:
            st.rerun()


def _show_incident(monitor: Monitor, incident: Incident, asked: str) -> None:
    now = monitor.now()
    with st.container(horizontal=True, vertical_alignment="center", key="title-row"):
        tags, buttons = st.container(), st.container(horizontal=True, width="content")
        reader = choose_zone(monitor)
    with tags:
        updated = f"{now.astimezone(reader.zone):%H:%M:%S %Z}"
        parts.show("tags", list_incident_tags(incident, now, reader.zone), updated)
    with buttons:
        show_incident_buttons(reader, incident)
    incident = localise_incident(incident, reader.zone)
    # The link may name one alert of the incident, and not the incident itself.
    named = tuple(each for each in incident.alerts if each.id == asked and asked != incident.id)
    shown = replace(incident, alerts=named or incident.alerts)
    alert = shown.lead
    parts.show("title", alert.summary)
    with st.container():  # it keeps the rest of the page in place
        parts.show_refusal()
    setting = read_setting(monitor, alert)
    parts.show("glance", _list_key_figures(reader, shown, setting), _make_cause_cell(incident))
    if setting:
        point_out_thinning(reader, setting.timeline.view)
        left, right = st.columns([3, 2], gap="medium")
        with left:
            _show_onset_chart(reader, alert, setting)
        with right:
            _show_evidence(incident, alert)
        focused = reader.focus_on(setting.timeline.view)
        _show_confirmation(monitor, incident)
        _show_growth(focused, alert)
        _show_anchors(focused, alert)
        twin = None if named else find_canary_twin(incident, alert)
        if twin and (clearer := read_setting(monitor, twin)) and clearer.cases:
            alert, setting = twin, clearer
        _show_cases(reader.focus_on(setting.timeline.view), alert, setting)
    else:
        _show_evidence(incident, alert)
    if len(incident.alerts) > 1:
        _show_alerts(reader, incident)


def _make_cause_cell(incident: Incident) -> Cell | None:
    if (suspect := describe_suspect(incident)) is None:
        return None
    why = incident.explanation
    named = f": {shorten_version(why.suspect)}" if why and why.suspect and why.cause != "unknown" else ""
    confirmed = "An experiment has confirmed it. " if why and why.confirmed else ""
    return Cell(capitalise(suspect[0]) + named, confirmed + suspect[1])


def _list_key_figures(reader: Reader, incident: Incident, setting: Setting | None) -> list[tuple[str, Cell]]:
    """List the figures at the top. The times and the duration all come from the same alerts, so they add up."""
    now, alert = reader.monitor.now(), incident.lead
    metric = setting.series.metric if setting else alert.series
    stats = []
    if alert.after is not None and (setting or alert.subject != TOOL_MIX):
        start = ""
        if alert.before is not None and alert.rule in ("drift", "outage", "improvement", "behaviour"):
            start = f"{format_value(metric, alert.before)} → "
        facts = [
            f"{alert.agent} {alert.source}",
            alert.n and f"n = {alert.n:,} in the alert",
            alert.cases and f"{format_count(len(alert.cases), tables.name_case_key(alert.source))} changed",
        ]
        aside = ", ".join(str(fact) for fact in facts if fact)
        of_all = f", all {tables.name_case_key(alert.source)}s" if alert.cases and alert.rule == "drift" else ""
        stats.append((format_label(metric) + of_all, Cell(start + format_value(metric, alert.after), aside)))
    noticed = "noticed at once"
    if alert.fired_at > alert.onset_at:
        noticed = f"noticed after {format_duration(alert.fired_at - alert.onset_at)}"
    age = format_duration(abs(now - alert.onset_at))
    stats.append(("Since", Cell(reader.format_time(alert.onset_at), f"{age} ago, {noticed}")))
    if incident.resolved_at and incident.resolved_at > incident.fired_at:
        lasted = f"after {describe_duration(incident, now)}"
        stats.append(("Ended", Cell(reader.format_time(incident.resolved_at), lasted)))
    if touched := count_incident_users(reader.monitor, incident):
        stats.append(("Users touched", make_users_cell(touched)))
    return stats


def _show_onset_chart(reader: Reader, alert: Alert, setting: Setting) -> None:
    series, line = setting.series, charts.hold_still(setting.timeline)
    if not series.points:
        parts.show(
            "blank", f"No {line.view.source} runs around the onset have a {format_label(series.metric).lower()}."
        )
        return
    baseline = alert.before if alert.rule in ("drift", "outage", "behaviour") else None
    chart = charts.plot_over_time([series], line.view, reader.zone, height=310, baseline=baseline, events=line)
    charts.mark_moment(chart, alert.onset_at, "Onset", colours.INCIDENT, reader.zone)
    parts.show_chart(chart, "onset", "The metric around the onset")


def _show_evidence(incident: Incident, alert: Alert) -> None:
    why = incident.explanation
    lists = [("What the alert said", alert.details)]
    link = None
    if why:
        lists = [
            ("More evidence for the cause", why.evidence_for),
            ("Candidates", why.candidates),
            ("Ruled out" if why.cause == "unknown" else "Evidence against", why.evidence_against),
            *lists,
        ]
        link = Cell("Compare the two commits", href=why.compare_url) if why.compare_url else None
    parts.show("evidence", lists, link)


def _show_confirmation(monitor: Monitor, incident: Incident) -> None:
    if (found := read_confirmation(monitor, incident.id)) and found.trials:
        rows = [
            [Cell(shorten_version(it.commit)), make_estimate_cell("pass_rate", estimate_rate(it.passed, it.runs))]
            for it in found.trials
        ]
        table = Table("Commits tried", ["Commit", "Pass rate of the broken cases"], rows)
        parts.show_table(table, "Commits that were tried", f"The oldest first. Cost: {format_usd(found.spent_usd)}.")


def _show_growth(reader: Reader, alert: Alert) -> None:
    growth = read_incident_growth(reader.monitor, alert)
    if growth and growth.kinds:
        sides = (("Before the onset", growth.runs_before), ("During the incident", growth.runs))
        table = tabulate_kinds(growth.kinds, *sides, lambda id: reader.link_to("runs", kind=id))
        parts.show_table(table, "Kinds of failure that grew", "The largest first.")


def _show_anchors(reader: Reader, alert: Alert) -> None:
    if alert.metric == "judge_agreement":
        flips = list_drifted_anchors(reader.monitor, alert)
        empty = f"Only the anchors of the latest drift are kept. These were about: {', '.join(alert.cases)}."
        table = replace(tabulate_flips(reader, flips), empty=empty)
        parts.show_table(table, "Anchors that flipped", f"{format_count(len(flips), 'anchor')}." if flips else "")


def _show_cases(reader: Reader, alert: Alert, setting: Setting) -> None:
    if not (cases := setting.cases):
        return
    noun = tables.name_case_key(alert.source)
    by_case = {case.case_key: case for case in cases}
    is_share = not find_metric(setting.series.metric).unit.is_amount
    spans = ["Before the onset", "Since the onset"]
    if setting.recovered_at:
        spans[1:] = [
            "From the onset to the recovery",
            f"Since the recovery, {reader.format_time(setting.recovered_at)}",
        ]
    rows = [
        [
            tables.make_case_cell(case.case_key, lambda key: reader.link_to("runs", case=key)),
            *(
                make_estimate_cell(setting.series.metric, it, bar=is_share)
                for it in (case.before, case.after, case.recovered)
            ),
        ][: 1 + len(spans)]
        for case in cases
    ]
    table = Table("Cases that broke", [noun.capitalize(), *spans], rows)
    is_trouble = alert.rule not in ("improvement", "behaviour")
    changed = "broke" if is_trouble else "changed"
    is_canary = alert.source == "canary"
    reruns = ", with re-runs" if is_canary else ""
    aside = f"{format_label(setting.series.metric)} in the {alert.source} runs nearest the onset{reruns}."
    parts.show_table(table, f"{noun.capitalize()}s that {changed}", aside)
    marked = (
        "The calls that differ are marked." if is_canary else "Calls to tools that only one of them used are marked."
    )
    with st.container(horizontal=True, vertical_alignment="bottom"):
        parts.show("heading", "A good run and a bad one" if is_trouble else "A run before and a run since", marked)
        with st.container(width=320):
            key = choose(noun.capitalize(), "case", list(by_case), cases[0].case_key, words=lambda it: it or "(none)")
    _show_good_and_bad_run(reader, alert, by_case[key or ""])


def _show_good_and_bad_run(reader: Reader, alert: Alert, case: BrokenCase) -> None:
    good, bad = (runs.get_run(reader.monitor, alert.agent, id) if id else None for id in (case.good_run, case.bad_run))
    marks = find_differing_calls(good, bad) if good and bad else ({}, {})
    sides = zip(st.columns(2), (good, bad), ("Before the onset", "Since the onset"), marks, strict=True)
    for column, run, title, marked in sides:
        with column:
            if run is None:
                parts.show("blank", f"No run {title.lower()}.")
                continue
            with_judge = alert.metric in NOT_DETERMINISTIC or run.label is not None
            link = reader.link_to("runs", case=case.case_key, run=run.id)
            parts.show("run", build_run_card(reader, run, title, with_judge=with_judge, marks=marked, href=link))


def _show_alerts(reader: Reader, incident: Incident) -> None:
    rows = [
        [
            make_state_cell(replace(incident, alerts=(alert,)), reader.monitor.now(), reader.zone),
            Cell(alert.summary, href=reader.link_to_incident(alert.id), is_message=True),
            make_time_cell(alert.fired_at, reader.zone),
        ]
        for alert in incident.alerts
    ]
    parts.show_table(Table("Alerts", ["State", "Alert", "Fired"], rows), "Alerts in this incident")
