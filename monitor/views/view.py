"""Which runs a reader is looking at."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from coalmine.monitor.project.context import Monitor
from coalmine.store.runs import retention
from coalmine.store.sums import series
from coalmine.store.sums.trends import Scope

SOURCES = ("canary", "traffic", "gate")
EARLIEST_YEAR = 1971  # for the end of a view, whose start must still have a Unix time
MINUTE, HOUR, DAY = 60, 3600, 86_400
STEPS = (
    *(minutes * MINUTE for minutes in (1, 2, 5, 10, 15, 30)),
    *(hours * HOUR for hours in (1, 2, 3, 6)),
    *(days * DAY for days in (1, 2, 7, 28)),
)


@dataclass(frozen=True)
class View:
    """The runs of one agent and one source in a span of time.

    It has one source, since the figures of canaries and of traffic are never averaged together.
    """

    agent: str
    source: str
    since: datetime
    until: datetime  # a run that starts at this moment is not in the view
    is_pinned: bool = False  # the reader chose the end, so states are shown as they were then

    @property
    def pinned_at(self) -> datetime | None:
        """The end of a pinned view, or None for a view of the present."""
        return self.until if self.is_pinned else None

    @property
    def scope(self) -> Scope:
        """The same runs, in the form that the store's queries take."""
        return Scope(self.agent, self.source, self.since, self.until)

    def choose_step(self, most: int, least: int = MINUTE) -> int:
        """Return the seconds of the shortest period, from `least` up, that cuts the view into at most `most`."""
        seconds = (self.until - self.since).total_seconds()
        return next((step for step in STEPS if step >= least and seconds <= step * most), STEPS[-1])


def read_extents(monitor: Monitor, agent: str) -> dict[str, tuple[datetime, datetime]]:
    """Return when the first and the last run started, for each source that has runs."""
    with monitor.store.read() as tx:
        return {source: extent for source in SOURCES if (extent := series.find_extent(tx, agent, source))}


def find_thinned_until(monitor: Monitor, view: View) -> datetime | None:
    """Return up to when the view has only sums and no single runs, or None if it has all its runs."""
    with monitor.store.read() as tx:
        return retention.find_thinned_until(tx, view.agent, view.source, view.since)


def make_view(monitor: Monitor, agent: str, source: str, span: timedelta | None, until: datetime | None = None) -> View:
    """Return a view of the `span` up to `until` or now.

    It starts on a whole hour, as the roll-ups do, or else at the first run if that is within the span.
    """
    is_pinned = until is not None
    until = until or monitor.now()
    first, _ = read_extents(monitor, agent).get(source, (until, until))
    since = floor_to_hour(until - span) if span and until - first > span else first
    return View(agent, source, min(since, until), until, is_pinned)


def floor_to_hour(moment: datetime) -> datetime:
    """Return the start of the UTC hour that a time is in."""
    return moment.astimezone(UTC).replace(minute=0, second=0, microsecond=0)
