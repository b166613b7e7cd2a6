"""What the report says, in order."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, tzinfo

from coalmine.app.display import tables
from coalmine.app.display.cells import (
    Cell,
    Table,
    capitalise,
    format_clock,
    format_label,
    make_change_cell,
    make_count_cell,
    make_estimate_cell,
    make_tag,
    make_time_cell,
    make_value_cell,
)
from coalmine.app.display.failure_tables import make_share_cell, tabulate_kinds
from coalmine.app.display.incident_tables import tabulate_incidents
from coalmine.core.metrics import ROLLED_UP
from coalmine.monitor.project.context import Monitor
from coalmine.monitor.views.timeline import Timeline
from coalmine.monitor.views.week import SourceWeek, Week, read_week
from coalmine.monitor.views.week_in_brief import describe_changes, summarise_week
from coalmine.store.alerting.anchors import AnchorRound

MOST_KINDS = MOST_IN_MIX = 10


@dataclass(frozen=True)
class ReportSection:
    """One part of the report: a heading, a remark under it, perhaps a chart, and tables."""

    title: str
    aside: str
    tables: list[Table]
    chart: Timeline | None = None


@dataclass(frozen=True)
class Document:
    """The whole report as plain values, before it is written in any format."""

    period: str
    simulated: bool
    since: datetime
    zone: tzinfo
    brief: list[str]
    sections: list[ReportSection]


def build_document(
    monitor: Monitor, zone: tzinfo, until: datetime | None = None, link: tables.Link | None = None
) -> Document:
    """Build the report on the seven days up to `until`, which is now by default.

    `link` gives an incident's address. By default that is under `public_url`, if it is set.
    """

    def make_public_link(id: str) -> str | None:
        address = monitor.config.public_url
        return address and f"{address.rstrip('/')}/incident?id={id}"

    seen = read_week(monitor, until)
    incidents = tabulate_incidents(seen.incidents, seen.until, zone, link or make_public_link)
    sections = [
        ReportSection("What happened", "", [incidents, _tabulate_model_changes(seen, zone)]),
        *(_build_source_section(each, zone) for each in seen.sources),
        ReportSection("The judge and spending", "", list(_tabulate_judges_and_spending(seen))),
    ]
    year = seen.until.astimezone(zone).year
    period = (
        f"{year}: {format_clock(seen.since, zone)} to {format_clock(seen.until, zone)}, against the seven days before"
    )
    brief = list(summarise_week(seen, lambda at: format_clock(at, zone)))
    return Document(period, monitor.config.simulated, seen.since, zone, brief, sections)


def _build_source_section(seen: SourceWeek, zone: tzinfo) -> ReportSection:
    source = seen.view.source
    noun = tables.name_case_key(source)
    compared = tables.tabulate_comparison(seen.comparison, source, "The week before", "This week")
    shown = [replace(compared, name="What changed (99% intervals)")]
    if not compared.values:
        rows: list[list[Cell | str]] = [
            [format_label(it), make_estimate_cell(it, seen.totals.estimate(it))] for it in ROLLED_UP
        ]
        shown = [Table("This week", ["Metric", "Value"], rows)]
    elif seen.mix:
        shown.append(_tabulate_mix(seen))
    if kinds := seen.failures.kinds:
        sides = (("The week before", seen.runs_before), ("This week", seen.totals.runs))
        name = (
            f"The {MOST_KINDS} largest of {len(kinds):,} kinds of failure" if kinds[MOST_KINDS:] else "Kinds of failure"
        )
        shown.append(replace(tabulate_kinds(kinds[:MOST_KINDS], *sides, tables.omit_link), name=name))
    if seen.commits:
        shown.append(_tabulate_commits(seen))
    for name, cases in ((f"Newly failing {noun}s", seen.newly_failing), (f"Flaky {noun}s", seen.flaky)):
        # Flaky segments are not listed: among a segment's many requests, some always fail.
        if source == "canary" or cases is seen.newly_failing:
            shown.append(replace(tables.tabulate_cases(cases, source, zone, tables.omit_link), name=name))
    return ReportSection(f"{seen.view.agent}: {source}", capitalise(describe_changes(seen)), shown, seen.timeline)


def _tabulate_mix(seen: SourceWeek) -> Table:
    """Return a table of the cases or segments whose share of the runs moved most."""
    noun = tables.name_case_key(seen.view.source)
    rows: list[list[Cell | str]] = [
        [
            Cell(key or "(none)", "" if weeks.before.runs else "new this week"),
            make_share_cell(weeks.before.runs, seen.runs_before),
            make_share_cell(weeks.after.runs, seen.totals.runs),
            *(make_estimate_cell("pass_rate", totals.estimate("pass_rate")) for totals in weeks),
            make_value_cell("cost", weeks.after.estimate("cost").value),
        ]
        for key, weeks in list(seen.mix.items())[:MOST_IN_MIX]
    ]
    columns = ["Runs before", "Runs this week", "Pass rate before", "Pass rate this week", "Cost per run this week"]
    part = f": the {MOST_IN_MIX} largest of {len(seen.mix):,} changes" if len(seen.mix) > MOST_IN_MIX else ""
    return Table(f"The mix of {noun}s changed{part}", [noun.capitalize(), *columns], rows)


def _tabulate_commits(seen: SourceWeek) -> Table:
    rows: list[list[Cell | str]] = [
        [
            rank.capitalize(),
            tables.make_version_cell(each.version, tables.omit_link),
            make_estimate_cell("pass_rate", each.version.totals.estimate("pass_rate")),
            make_change_cell(each.against_rest),
            make_tag(each.against_rest.conclusion),
        ]
        for rank, each in seen.commits.items()
    ]
    return Table(
        "Best and worst commits", ["Rank", "Commit", "Pass rate", "Against the rest of the week", "Verdict"], rows
    )


def _tabulate_model_changes(seen: Week, zone: tzinfo) -> Table:
    rows: list[list[Cell | str]] = [
        [each.agent, each.words, make_time_cell(each.first_seen_at, zone)] for each in seen.model_changes
    ]
    return Table("Model changes", ["Agent", "Change", "First seen"], rows, "None was seen.")


def _tabulate_judges_and_spending(seen: Week) -> Iterator[Table]:
    rows: list[list[Cell | str]] = [
        [
            agent,
            make_tag(health.state, health.failure or health.doubt or ""),
            make_estimate_cell("judge_agreement", health.agreement),
            make_estimate_cell("kappa", health.calibration.kappa),
            _make_flipped_cell(health.last_round),
        ]
        for agent, health in seen.judges.items()
    ]
    yield Table(
        "The judge at the end of the week",
        ["Agent", "State", "Agreement", "Kappa", "Anchors flipped in its last check"],
        rows,
        "No agent has a judge.",
    )
    spending = tables.tabulate_spending({"The week before": seen.spent_before, "This week": seen.spent})
    yield replace(spending, name="Coalmine's own spending")


def _make_flipped_cell(check: AnchorRound | None) -> Cell:
    if check is None or not check.compared:
        return Cell("unknown", number=True, exported={"": None})
    return replace(make_count_cell(check.compared - check.kept), aside=f"of {check.compared:,}")
