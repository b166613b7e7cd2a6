"""The dashboard page Versions: scores by commit and by model version, and any two compared."""

from collections.abc import Sequence

import streamlit as st

from coalmine.app.dashboard import parts
from coalmine.app.dashboard.nothing_yet import explain_no_runs
from coalmine.app.dashboard.reader import Reader, choose, keep_in_url, open_page
from coalmine.app.dashboard.version_charts import NOUNS, show_version_charts
from coalmine.app.display import tables
from coalmine.app.display.cells import (
    TONES,
    Table,
    capitalise,
    format_label,
    format_value,
    make_change_cell,
    make_estimate_cell,
    make_time_cell,
)
from coalmine.core.words import format_count, shorten_version
from coalmine.monitor.project.context import Monitor
from coalmine.monitor.views.versions import Comparison, Version, VersionKind, compare_versions, list_all_versions
from coalmine.monitor.views.view import View

KINDS: dict[str, VersionKind] = {"commit": "version", "model": "model_version"}  # by their name in the URL
LISTED = ("pass_rate", "score", "judge", "cost", "timeouts")


def show(monitor: Monitor) -> None:
    """Show the charts by version, a comparison of two versions, and tables of them all."""
    reader = open_page(monitor, "Versions")
    view = reader.build_view()
    found = list_all_versions(monitor, view)
    if not found["version"]:
        explain_no_runs(reader)
        return
    show_version_charts(found)
    _compare(reader, view, found)
    for kind in KINDS:
        parts.show_table(
            _tabulate_versions(reader, kind, found[KINDS[kind]][::-1]),
            f"{_name_kind(kind)}s",
            "The last to appear comes first.",
        )
    parts.show("key")


def _name_kind(kind: str) -> str:
    return capitalise(NOUNS[KINDS[kind]])


def _compare(reader: Reader, view: View, found: dict[VersionKind, list[Version]]) -> None:
    parts.show("heading", "Compare two", f"The verdict goes by the {tables.name_case_key(view.source)}s that both ran.")
    columns = st.columns([1, 2, 2])
    with columns[0]:
        kind = choose("Kind", "by", list(KINDS), "commit", words=_name_kind, resets=("a", "b")) or "commit"
    names = [version.name for version in found[KINDS[kind]] if version.name]
    if len(names) < 2:
        field = "commit or release" if kind == "commit" else "served_model"
        parts.show("blank", f"Comparing needs two, and this time range has {len(names)}. Runs name theirs in {field}.")
        return
    with columns[1]:
        before = choose("Before", "a", names, names[-2], words=shorten_version) or ""
    with columns[2]:
        after = choose("After", "b", names, names[-1], words=shorten_version) or ""
    keep_in_url({"by": kind, "a": before, "b": after})
    comparison = compare_versions(reader.monitor, view, KINDS[kind], before, after)
    _show_conclusion(
        comparison, shorten_version(before), shorten_version(after), tables.name_case_key(view.source), kind
    )
    parts.show_table(tables.tabulate_comparison(comparison, view.source, "Before", "After"), "Every metric")
    if comparison.shared:
        table = tables.tabulate_shifts(
            comparison.shifts, view.source, lambda key: reader.link_to("runs", case=key, **{kind: after})
        )
        parts.show_table(table, "Lost and gained")


def _show_conclusion(comparison: Comparison, before: str, after: str, noun: str, kind: str) -> None:
    """Say whether the pass rate changed, and warn if the other kind of version may be the reason."""
    passing = comparison.differences["pass_rate"]
    conclusion = passing.conclusion
    cell = make_change_cell(passing)
    words = f"{after} is {conclusion} than {before}"
    if conclusion not in ("worse", "better"):
        words = f"{conclusion.capitalize()} between {before} and {after}"
    aside = f"They have no graded {noun} in common."
    if passing.change.n:
        shared = format_count(passing.change.n, noun)
        aside = f"On the {shared} that both ran: {cell.text} (95% interval {cell.aside})."
    if (plain := comparison.plain["pass_rate"]).change.n:
        old, new = (format_value("pass_rate", value) for value in (plain.before, plain.after))
        aside = f"The pass rate went from {old} to {new}. {aside}"
    if comparison.unshared:
        aside += f" Left out: {format_count(comparison.unshared, noun)} that only one of them ran."
    tone = TONES.get(conclusion, "idle")
    if conclusion in ("worse", "better") and (alike := comparison.like_for_like):
        other = NOUNS["model_version" if kind == "commit" else "version"]
        if alike.change.n:
            fair = make_change_cell(alike)
            aside += f" On the same {other}: {fair.text} ({fair.aside})."
        else:
            aside += f" They never ran with the same {other}, so either may be the reason."
        is_under_half = abs(alike.change.value or 0.0) < abs(passing.change.value or 0.0) / 2
        if alike.conclusion != conclusion or is_under_half:
            words = f"{words}, but the {other} changed too"
            tone = "warn"
    parts.show("banner", words, tone, aside)


def _tabulate_versions(reader: Reader, kind: str, listed: Sequence[Version]) -> Table:
    rows = [
        [
            tables.make_version_cell(version, lambda name: reader.link_to("runs", **{kind: name})),
            make_time_cell(version.first_at, reader.zone),
            *(make_estimate_cell(metric, version.totals.estimate(metric)) for metric in LISTED),
        ]
        for version in listed
    ]
    return Table(f"{_name_kind(kind)}s", [_name_kind(kind), "First seen", *map(format_label, LISTED)], rows)
