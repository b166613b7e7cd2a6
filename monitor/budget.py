"""The limit on what Coalmine itself spends, `daily_budget_usd`, paced over the UTC day.

The cost of production traffic does not count.
"""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal, NamedTuple

from pydantic import BaseModel

from coalmine.alerts.alert import Topic
from coalmine.core.words import format_dollars, format_time
from coalmine.store.alerting import alerts
from coalmine.store.checkpoints import Checkpoint
from coalmine.store.database import Tx
from coalmine.store.sums import spending, trends

from .notify import transitions
from .project.context import Monitor

Work = Literal["traffic_judge", "canary_judge", "anchors", "probe", "rerun", "canary", "trial"]
HOUR, DAY = timedelta(hours=1), timedelta(days=1)
PROJECTED_FROM = timedelta(days=7)


class HeldBack(BaseModel):
    """When the budget last held some work back."""

    refused_at: datetime


LAST_REFUSAL = Checkpoint("budget {}", HeldBack)


class Line(NamedTuple):
    """The spending below which some work may start. It rises evenly over the day, between two shares of the cap."""

    at_start: float
    at_end: float
    work: str


# Work with a lower line stops first. The gap between two lines is money that is kept for the more important work.
LINES: dict[Work, Line] = {
    "traffic_judge": Line(0.05, 0.80, "judging of traffic"),
    "canary_judge": Line(0.15, 0.90, "judging of canaries"),
    "anchors": Line(0.20, 0.95, "anchors"),
    "probe": Line(0.20, 0.95, "probes"),
    "rerun": Line(0.25, 1.00, "re-runs"),
    "canary": Line(0.25, 1.00, "scheduled canary rounds"),
    "trial": Line(1.00, 1.00, "canaries"),  # in a round that has begun, or that a person asked for
}


@dataclass(frozen=True)
class Day:
    """The state of today's budget."""

    cap: float
    elapsed: float  # the share of the day that has passed
    spent: float
    canaries_to_come: float  # USD, estimated from yesterday; money must be left for a round that runs once a day

    def allows(self, purpose: Work) -> bool:
        """Say whether today's spending is still under the line for this kind of work."""
        line = LINES[purpose]
        if purpose == "traffic_judge" and self.spent + self.canaries_to_come >= self.cap:
            return False
        share = line.at_start + (line.at_end - line.at_start) * self.elapsed
        # Rounded, since in floating point ten runs at 0.10 add up to less than 1.
        return round(self.spent - self.cap * share, 9) < 0


@dataclass(frozen=True)
class Outlook:
    """Today's spending, and a projection for a month.

    Sums leave out calls whose price is unknown, and are None if that is all of them.
    """

    daily_budget_usd: float | None
    today_usd: float | None
    unpriced_today: int
    projected_monthly_usd: float | None  # for 30 days
    projected_from_hours: float
    unpriced_in_projection: int

    def __str__(self) -> str:
        today = "unknown" if self.today_usd is None else format_dollars(self.today_usd)
        budget = "" if self.daily_budget_usd is None else f" (budget {format_dollars(self.daily_budget_usd)})"
        month = "unknown"
        if self.projected_monthly_usd is not None:
            month = f"{format_dollars(self.projected_monthly_usd)}, from the last {self.projected_from_hours:.0f} h"
        unpriced = self.unpriced_in_projection
        left_out = f" Calls with no known price, which are not counted: {unpriced:,}." if unpriced else ""
        return f"Spent today (UTC): {today}{budget}. Projected for 30 days: {month}.{left_out}"


def allows(monitor: Monitor, purpose: Work) -> bool:
    """Say whether such work may start now. Every process reads the same spending, and a refusal raises a notice."""
    cap, now = monitor.config.daily_budget_usd, monitor.now()
    if cap is None:
        return True
    with monitor.store.read() as tx:
        day = _read_day(tx, cap, now)
        if day.allows(purpose):
            return True
        subject = "cap" if not day.allows("trial") else "canaries" if purpose == "canary" else "pace"
        refused_at = _read_last_refusal(tx, subject)
    # Sampling may be refused many times a second, so a refusal is written down only once an hour, and after midnight.
    if refused_at is None or refused_at < max(now - timedelta(hours=1), _floor_to_day(now)):
        with monitor.store.write() as tx:
            _report_refusal(monitor, tx, subject, day, LINES[purpose].work)
    return False


def allows_quietly(monitor: Monitor, purpose: Work) -> bool:
    """Say whether such work may start now, without a notice. It is for work that may turn out not to be needed."""
    if (cap := monitor.config.daily_budget_usd) is None:
        return True
    with monitor.store.read() as tx:
        return _read_day(tx, cap, monitor.now()).allows(purpose)


def allows_gate(monitor: Monitor) -> bool:
    """Say whether the gate may run. Only its own runs count, so that monitoring never blocks a build."""
    if (cap := monitor.config.daily_budget_usd) is None:
        return True
    scopes = [trends.Scope(agent, "gate", _floor_to_day(monitor.now())) for agent in monitor.config.agents]
    with monitor.store.read() as tx:
        spent = sum(trends.sum_all(tx, scope).get_sums("cost")[1] for scope in scopes)
    return round(spent - cap, 9) < 0


def check_budget(monitor: Monitor) -> None:
    """Raise a notice if the cap is reached, and resolve the budget's notices that no longer hold."""
    cap, now = monitor.config.daily_budget_usd, monitor.now()
    capped = not allows(monitor, "trial")
    with monitor.store.write() as tx:
        for alert in alerts.list_alerts(tx, agent="", firing=True):
            if alert.metric != "budget":
                continue
            # Pacing starts and stops from minute to minute, so its notice lasts until a day has passed without it.
            paced = cap is not None and (_read_last_refusal(tx, alert.subject) or now) > now - DAY
            if not (capped if alert.subject == "cap" else paced):
                transitions.resolve(monitor, tx, alert.topic)
                LAST_REFUSAL.remove(tx, alert.subject)


def compute_outlook(monitor: Monitor) -> Outlook:
    """Return what was spent today, and what 30 days will cost if each agent goes on at its recent rate."""
    now = monitor.now()
    intervals = {name: agent.schedule.interval for name, agent in monitor.config.agents.items() if agent.kind}
    with monitor.store.read() as tx:
        longest = max([PROJECTED_FROM, *intervals.values()])
        hours = spending.list_between(tx, now - longest, now + timedelta(seconds=1), origin="own", step=3600)
    counted: list[spending.Spent] = []
    monthly, spans = 0.0, [HOUR]
    for agent in {row.agent for row in hours}:
        interval = intervals.get(agent, HOUR)
        since = now - max(PROJECTED_FROM, interval)
        if own := [row for row in hours if row.agent == agent and row.start + HOUR > since]:
            # One round of a daily schedule is a whole day's spending, however recently it ran.
            spans.append(max(now - own[0].start, HOUR, interval))
            monthly += sum(row.usd for row in own) * (30 * DAY / spans[-1])
            counted += own
    today = [row for row in hours if row.start >= _floor_to_day(now)]
    return Outlook(
        daily_budget_usd=monitor.config.daily_budget_usd,
        today_usd=spending.sum_known(today),
        unpriced_today=sum(row.unpriced for row in today),
        projected_monthly_usd=monthly if counted and spending.sum_known(counted) is not None else None,
        projected_from_hours=max(spans) / HOUR,
        unpriced_in_projection=sum(row.unpriced for row in counted),
    )


def _read_day(tx: Tx, cap: float, now: datetime) -> Day:
    midnight = _floor_to_day(now)
    rows = spending.list_between(tx, midnight - DAY, midnight + DAY, origin="own")
    # What canaries cost yesterday, less what they have cost today.
    of_canaries = [row for row in rows if row.purpose in ("agent", "simulated_user")]
    canaries = sum(row.usd if row.start < midnight else -row.usd for row in of_canaries)
    spent = sum(row.usd for row in rows if row.start == midnight)
    return Day(cap, (now - midnight) / DAY, spent, max(canaries, 0.0))


def _report_refusal(monitor: Monitor, tx: Tx, subject: str, day: Day, work: str) -> None:
    now, cap = monitor.now(), format_dollars(day.cap)
    if subject == "cap":
        tomorrow = _floor_to_day(now) + DAY
        summary = (
            f"The daily budget of {cap} is spent: only the gate can run or use the judge until {format_time(tomorrow)}"
        )
    else:
        summary = f"The daily budget of {cap} is holding back {work}"
    details = (
        f"{format_dollars(day.spent)} spent today by {format_time(now)}. "
        "Traffic is still counted and gets the free graders.",
        "Raise daily_budget_usd, or lower traffic.sample, trials or how often rounds run.",
    )
    transitions.fire(monitor, tx, Topic("", "monitor", "budget", subject), summary, details=details)
    LAST_REFUSAL.put(tx, subject, value=HeldBack(refused_at=now))


def _read_last_refusal(tx: Tx, subject: str) -> datetime | None:
    saved = LAST_REFUSAL.get(tx, subject)
    return saved.refused_at if saved else None


def _floor_to_day(now: datetime) -> datetime:
    return now.astimezone(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
