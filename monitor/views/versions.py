"""Scores by commit and by model version, and any two of them compared."""

from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal, NamedTuple, get_args

from coalmine.alerts.incident import Incident
from coalmine.core.metrics import ROLLED_UP
from coalmine.evals.stats.compare import Difference, Shift, estimate_difference, find_shifts
from coalmine.evals.stats.intervals import Z
from coalmine.evals.stats.totals import Totals
from coalmine.monitor.project.context import Monitor
from coalmine.store.sums import trends
from coalmine.store.sums.trends import Group

from .timeline import list_paging_incidents
from .view import View

VersionKind = Literal["version", "model_version"]


class CaseEdition(NamedTuple):
    """A case in one form, between two edits."""

    case_key: str
    case_hash: str  # an edited case is another case


@dataclass(frozen=True)
class Version:
    """A commit or a model version, with the totals of its runs."""

    name: str  # empty if it is unknown
    first_at: datetime
    last_at: datetime
    totals: Totals
    incidents: list[Incident]  # those that were open while it ran, and may explain its figures


@dataclass(frozen=True)
class Comparison:
    """How two sets of runs differ."""

    plain: dict[str, Difference]  # by metric, over all the runs
    differences: dict[str, Difference]  # by metric, on the cases that both ran and with the same weights for both
    shifts: list[Shift[CaseEdition]]
    shared: int
    unshared: int
    # If the model also changed between two commits: the difference in pass rate on the same model versions.
    # For two model versions, it is the difference on the same commits.
    like_for_like: Difference | None = None

    def is_due_to_mix(self, metric: str) -> bool:
        """Say whether a metric changed plainly, and less than half of that change is left for the same mix of cases."""
        plain, paired = self.plain[metric], self.differences[metric]
        if plain.conclusion not in ("worse", "better") or paired.change.value is None or not plain.change.value:
            return False
        return paired.change.value / plain.change.value < 0.5


def list_versions(monitor: Monitor, view: View, label: VersionKind) -> list[Version]:
    """Return the view's commits or model versions, in order of first appearance."""
    with monitor.store.read() as tx:
        groups = trends.sum_groups(tx, view.scope, (label,))
    incidents = list_paging_incidents(monitor, view)
    return [
        Version(
            getattr(group, label),
            group.first_at,
            group.last_at,
            group.totals,
            [one for one in incidents if _has_run_during(group, one)],
        )
        for group in groups
    ]


def _has_run_during(version: Group, incident: Incident) -> bool:
    """Say whether a version ran during an incident that may have affected its figures."""
    if incident.cause == "commit" and incident.fired_at < version.first_at:
        return False  # an earlier commit caused it, and this one may have mended it
    ended = incident.resolved_at
    return incident.onset_at <= version.last_at and (ended is None or version.first_at < ended)


def list_all_versions(monitor: Monitor, view: View) -> dict[VersionKind, list[Version]]:
    """Return both the commits and the model versions of a view."""
    return {label: list_versions(monitor, view, label) for label in get_args(VersionKind)}


def compare_versions(monitor: Monitor, view: View, label: VersionKind, before: str, after: str) -> Comparison:
    """Compare two commits, or two model versions."""
    other: VersionKind = "model_version" if label == "version" else "version"
    sides = [_sum_by_case_and_version(monitor, view, other, {label: name}) for name in (before, after)]
    found = compare(_merge_versions(sides[0]), _merge_versions(sides[1]))
    if len({name for side in sides for _, name in side if name}) < 2:
        return found
    old, new = ({key: totals for key, totals in side.items() if key[1]} for side in sides)
    return replace(found, like_for_like=estimate_difference("pass_rate", old, new))


def _sum_by_case_and_version(
    monitor: Monitor, view: View, label: VersionKind, only: dict[str, str]
) -> dict[tuple[CaseEdition, str], Totals]:
    with monitor.store.read() as tx:
        groups = trends.sum_groups(tx, view.scope, ("case_key", "case_hash", label), step=None, reruns=False, **only)
    return {
        (CaseEdition(group.case_key or "", group.case_hash or ""), getattr(group, label)): group.totals
        for group in groups
    }


def _merge_versions(side: dict[tuple[CaseEdition, str], Totals]) -> dict[CaseEdition, Totals]:
    parts = defaultdict(list)
    for (case, _), totals in side.items():
        parts[case].append(totals)
    return {case: Totals.sum(each) for case, each in parts.items()}


def sum_by_case(monitor: Monitor, view: View, only: dict[str, str] | None = None) -> dict[CaseEdition, Totals]:
    """Return each case's totals without re-runs. `only` narrows them to a version."""
    with monitor.store.read() as tx:
        groups = trends.sum_groups(tx, view.scope, ("case_key", "case_hash"), step=None, reruns=False, **only or {})
    return {CaseEdition(group.case_key or "", group.case_hash or ""): group.totals for group in groups}


def compare(before: dict[CaseEdition, Totals], after: dict[CaseEdition, Totals], z: float = Z) -> Comparison:
    """Compare two sets of totals, in each metric that is rolled up: plainly, and case by case."""
    differences = {metric: estimate_difference(metric, before, after, z) for metric in ROLLED_UP}
    pooled = [{"": Totals.sum(side.values())} for side in (before, after)]
    plain = {metric: estimate_difference(metric, pooled[0], pooled[1], z) for metric in ROLLED_UP}
    return Comparison(
        plain, differences, find_shifts(before, after), len(before.keys() & after), len(before.keys() ^ after)
    )
