"""The tables that both the dashboard and the report show."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import tzinfo

from coalmine.core.words import format_count, shorten_version
from coalmine.evals.stats.compare import Shift
from coalmine.monitor.views.case_states import CaseCondition
from coalmine.monitor.views.cases import CaseRecord
from coalmine.monitor.views.versions import CaseEdition, Comparison, Version
from coalmine.store.sums.spending import Spent, sum_known

from .cells import (
    Cell,
    Table,
    format_clock,
    format_label,
    format_usd,
    make_change_cell,
    make_count_cell,
    make_estimate_cell,
    make_tag,
    make_value_cell,
)

Link = Callable[[str], str | None]  # from an id or a name to its page
PURPOSES = {"agent": "Canaries", "judge": "Judge", "probe": "Probes", "simulated_user": "Simulated users"}


def omit_link(_: str) -> None:
    """Return no address. This is the `Link` for a table whose names lead nowhere."""
    return


def name_case_key(source: str) -> str:
    """Return what a case key is called in this source: "segment" or "case"."""
    return "segment" if source == "traffic" else "case"


def make_case_cell(case_key: str, link: Link) -> Cell:
    """Return a cell for a case key, with its link."""
    return Cell(case_key, href=link(case_key)) if case_key else Cell("(none)")


def tabulate_comparison(comparison: Comparison, source: str, before: str, after: str) -> Table:
    """Return a table of the metrics that could be compared. `before` and `after` are the titles of two columns.

    The plain figures come first, and then the difference that is left for the same mix of cases.
    """

    def make_side_cell(metric: str, value: float | None, runs: int) -> Cell:
        return Cell(make_value_cell(metric, value).text, f"n = {runs:,}", number=True, exported={"": value, " n": runs})

    def make_verdict_cell(metric: str) -> Cell:
        plain, paired = comparison.plain[metric].conclusion, comparison.differences[metric].conclusion
        if comparison.is_due_to_mix(metric):
            return make_tag(plain, f"the mix of {name_case_key(source)}s explains most of it")
        is_other = paired != plain and paired in ("worse", "better")
        return make_tag(plain, f"but {paired} for the same mix" if is_other else "")

    rows: list[list[Cell | str]] = [
        [
            format_label(metric),
            make_side_cell(metric, plain.before, plain.runs_before),
            make_side_cell(metric, plain.after, plain.runs_after),
            make_change_cell(plain),
            make_verdict_cell(metric),
            make_change_cell(comparison.differences[metric]),
        ]
        for metric, plain in comparison.plain.items()
        if plain.change.n
    ]
    columns = ["Metric", before, after, "Difference", "Verdict", f"For the same mix of {name_case_key(source)}s"]
    return Table("Comparison", columns, rows, "Nothing to compare.")


def tabulate_shifts(shifts: Iterable[Shift[CaseEdition]], source: str, link: Link) -> Table:
    """Return a table of the cases that were lost or gained between two versions."""
    rows = [
        [
            make_case_cell(shift.case.case_key, link),
            make_tag("lost" if shift.change < 0 else "gained", "" if shift.clear else "may be chance"),
            make_estimate_cell("pass_rate", shift.before),
            make_estimate_cell("pass_rate", shift.after),
        ]
        for shift in shifts
    ]
    columns = [name_case_key(source).capitalize(), "Change", "Before", "After"]
    return Table("Lost and gained", columns, rows, f"No {name_case_key(source)} was lost or gained.")


def tabulate_cases(cases: Iterable[CaseRecord], source: str, zone: tzinfo, link: Link) -> Table:
    """Return a table of cases, with the state, pass rate and failures of each."""
    rows = [
        [
            make_case_cell(case.case_key, link),
            make_tag(case.state.kind, _explain_state(case.state, zone)),
            make_estimate_cell("pass_rate", case.pass_rate, bar=True),
            make_count_cell(case.counts[1] - case.counts[0]),
        ]
        for case in cases
    ]
    return Table("Cases", [name_case_key(source).capitalize(), "State", "Pass rate", "Failures"], rows)


def _explain_state(state: CaseCondition, zone: tzinfo) -> str:
    facts = []
    if state.broken_since:
        passes, trials = state.since_break
        facts.append(f"since {format_clock(state.broken_since, zone)}")
        if trials > 1:
            facts.append(f"{passes:,} of its last {trials:,} runs passed")
        elif trials:  # it may have had only re-runs
            facts.append(f"its last run {'passed' if passes else 'failed'}")
    return "; ".join([*facts, "an alert is firing"] if state.is_in_alert else facts)


def make_version_cell(version: Version, link: Link) -> Cell:
    """Return a cell for a version, which says if it ran during an incident."""
    causes = ", ".join(sorted({incident.cause for incident in version.incidents}))
    aside = f"ran during an incident ({causes})" if causes else ""
    href = link(version.name) if version.name else None
    return Cell(
        shorten_version(version.name) or "unknown", aside, href, exported={"": version.name or None, " note": aside}
    )


def describe_unpriced(unpriced: int, usd: float | None) -> str:
    """Return the words for the calls that a sum of money leaves out, or nothing if there are none."""
    return f"{'' if usd is None else 'plus '}{format_count(unpriced, 'call')} with no known price" if unpriced else ""


def tabulate_spending(columns: Mapping[str, Sequence[Spent]]) -> Table:
    """Return a table of spending by purpose, with one column for each entry of `columns`."""

    def make_total_cell(rows: Sequence[Spent], purpose: str | None) -> Cell:
        own = [row for row in rows if purpose in (None, row.purpose)]
        usd = sum_known(own)
        unpriced = sum(row.unpriced for row in own)
        aside = describe_unpriced(unpriced, usd)
        return Cell(format_usd(usd), aside, number=True, exported={"": usd, " unpriced calls": unpriced})

    rows: list[list[Cell | str]] = [
        [name, *(make_total_cell(each, purpose) for each in columns.values())]
        for purpose, name in [*PURPOSES.items(), (None, "Total")]
        if purpose != "simulated_user" or any(row.purpose == purpose for each in columns.values() for row in each)
    ]
    return Table("Spending", ["Purpose", *columns], rows)
