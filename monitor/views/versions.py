"""Scores by commit and by model version, and any two of them compared."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple

from ...alerts.incident import Incident
from ...evals.compare import Difference, Shift, difference, shifts
from ...evals.intervals import Z
from ...evals.totals import Totals
from ...store import trends
from ..context import Monitor
from .timeline import incidents_in
from .view import View

Label = Literal["version", "model_version"]
COMPARED = ("pass_rate", "score", "judge", "cost", "latency", "timeouts", "errors")


class CaseKey(NamedTuple):
    item: str
    case_hash: str  # an edited case is another case


@dataclass(frozen=True)
class Version:
    name: str  # empty if it is unknown
    first_at: datetime
    last_at: datetime
    totals: Totals
    incidents: list[Incident]  # while it ran: its figures may be their doing


@dataclass(frozen=True)
class Comparison:
    differences: dict[str, Difference]
    shifts: list[Shift[CaseKey]]
    shared: int
    unshared: int


def versions(monitor: Monitor, view: View, label: Label) -> list[Version]:
    """In order of first appearance."""
    with monitor.store.read() as tx:
        groups = trends.groups(tx, view.scope, (label,))
    incidents = incidents_in(monitor, view)
    return [
        Version(
            getattr(group, label),
            group.first_at,
            group.last_at,
            group.totals,
            [
                it
                for it in incidents
                if it.onset_at <= group.last_at and group.first_at < (it.resolved_at or view.until)
            ],
        )
        for group in groups
    ]


def compare_versions(monitor: Monitor, view: View, label: Label, before: str, after: str) -> Comparison:
    return compare(by_case(monitor, view, {label: before}), by_case(monitor, view, {label: after}))


def by_case(monitor: Monitor, view: View, only: dict[str, str] | None = None) -> dict[CaseKey, Totals]:
    with monitor.store.read() as tx:
        groups = trends.groups(tx, view.scope, ("item", "case_hash"), step=None, offset=0, reruns=False, **only or {})
    return {CaseKey(group.item or "", group.case_hash or ""): group.totals for group in groups}


def compare(before: dict[CaseKey, Totals], after: dict[CaseKey, Totals], z: float = Z) -> Comparison:
    differences = {metric: difference(metric, before, after, z) for metric in COMPARED}
    return Comparison(differences, shifts(before, after), len(before.keys() & after), len(before.keys() ^ after))
