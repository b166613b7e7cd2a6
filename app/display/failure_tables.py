"""The table of kinds of failure, which the dashboard and the report show."""

from collections.abc import Iterable

from coalmine.core.words import format_count
from coalmine.evals.failures.listing import CountedKind
from coalmine.store.runs.failure_counts import UsersTouched

from .cells import Cell, Table, make_tag
from .tables import Link

Side = tuple[str, int]  # a column's title, and the runs of its span of time


def tabulate_kinds(kinds: Iterable[CountedKind], before: Side, after: Side, link: Link) -> Table:
    """Return a table of kinds, with the runs of each in two spans of time."""
    rows: list[list[Cell | str]] = [
        [
            Cell(kind.title, kind.name_tools() if len(kind.tools) > 1 else "", link(kind.id)),
            kind.grader or "–",
            make_share_cell(kind.before, before[1]),
            make_share_cell(kind.count, after[1]),
            make_tag("new") if kind.is_new else "",
        ]
        for kind in kinds
    ]
    return Table("Kinds of failure", ["Kind", "Grader", before[0], after[0], "New"], rows, "No run failed.")


def make_users_cell(touched: UsersTouched) -> Cell:
    """Return a cell for the number of users, which also says how many failed runs name none."""
    unnamed = f"{format_count(touched.runs_without_user, 'failed run')} with no user_id"
    return Cell(touched.format_users() if touched.users else "unknown", unnamed if touched.runs_without_user else "")


def make_share_cell(count: int, runs: int) -> Cell:
    """Return a cell for a number of runs, with its share of all `runs`."""
    if not runs:
        return Cell("–", "no runs", number=True, exported={"": None, " n": 0})
    return Cell(f"{count:,}", f"{count / runs:.1%} of {runs:,}", number=True, exported={"": count, " n": runs})
