"""The kinds of failure in a span of time, with their counts and a run of each."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from coalmine.evals.failures.catalogue import FailureKind
from coalmine.evals.failures.faults import Fault
from coalmine.evals.failures.listing import CountedKind, list_kinds
from coalmine.store.database import Tx
from coalmine.store.sums.trends import Scope

from . import failure_counts, failure_kinds
from .failure_kinds import UNSORTED

NOT_SORTED = Fault("", "", "stored by an earlier release, and not yet sorted into kinds")
NEW_FOR = timedelta(days=1)  # in a span that reaches back to the agent's first run


@dataclass(frozen=True)
class FailureList:
    """The failed runs of one agent and source, by kind."""

    scope: Scope
    kinds: list[CountedKind]  # the commonest first
    run_ids: Mapping[str, str | None]  # the newest run, by the kind's id; None if all its runs have been thinned

    @property
    def failed(self) -> int:
        """The number of failed runs."""
        return sum(kind.count for kind in self.kinds)


def read_failures(tx: Tx, scope: Scope, now: datetime, before: datetime | None = None) -> FailureList:
    """Return the kinds that occur in a scope. With `before`, also count each from that time up to the scope's start."""
    counts = failure_counts.count_by_kind(tx, scope)
    if not counts:
        return FailureList(scope, [], {})
    earlier = failure_counts.count_by_kind(tx, replace(scope, since=before, until=scope.since)) if before else {}
    known = [*failure_kinds.list_by_number(tx, scope.agent, counts), FailureKind(UNSORTED, NOT_SORTED, now, now)]
    kinds = list_kinds(known, counts, earlier, _find_start_of_new(tx, scope, now))
    newest = failure_counts.find_newest_ids(tx, scope, [kind.numbers[0] for kind in kinds])
    return FailureList(scope, kinds, {kind.id: newest.get(kind.numbers[0]) for kind in kinds})


def _find_start_of_new(tx: Tx, scope: Scope, now: datetime) -> datetime | None:
    """Return the time from which a kind's first run makes it new. With no earlier runs to go by, none is."""
    if failure_counts.has_unsorted(tx, scope.agent):
        return None
    for start in (scope.since, (scope.until or now) - NEW_FOR):
        if start and failure_counts.has_run_before(tx, scope, start):
            return start
    return None
