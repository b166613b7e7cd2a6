"""Schedules, which say when something recurs.

Time is cut into slots that every process computes alike, whenever it started.
"""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property, lru_cache
from itertools import islice, takewhile
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
GOLDEN_SECTION = (5**0.5 - 1) / 2  # each multiple of it falls into the largest gap that the earlier ones have left
CRON_NAMES = {"@hourly": "0 * * * *", "@daily": "0 0 * * *", "@weekly": "0 0 * * 0", "@monthly": "0 0 1 * *"}


@dataclass(frozen=True)
class Schedule:
    """A series of times: either `every` so often, or those of a `crontab` line in `zone`."""

    every: timedelta | None = None
    crontab: str = ""
    zone: str = "UTC"
    offset: timedelta = timedelta(0)  # by which the times of `every` follow its whole multiples

    @classmethod
    def from_crontab(cls, line: str, zone: str = "UTC") -> "Schedule":
        """Return the schedule of a crontab line. Raise ValueError if the line is wrong or never fires."""
        schedule = cls(crontab=CRON_NAMES.get(line.lower(), line), zone=zone)
        if len(schedule.crontab.split()) != 5:
            raise ValueError(f"{line!r} is neither a duration such as 15m nor a crontab line of five fields")
        try:
            schedule.find_next_slot(EPOCH)
        except (CronSimError, StopIteration) as error:
            raise ValueError(f"{line!r} is no valid crontab line: {error or 'it never fires'}") from None
        return schedule

    def find_slot(self, moment: datetime) -> datetime:
        """Return the last scheduled time at or before `moment`."""
        if self.every:
            return moment.astimezone(UTC) - (moment - EPOCH - self.offset) % self.every
        return _find_cron_slot(self.crontab, self.zone, moment.astimezone(UTC).replace(second=0, microsecond=0))

    def find_next_slot(self, moment: datetime) -> datetime:
        """Return the first scheduled time after `moment`."""
        if self.every:
            return self.find_slot(moment) + self.every
        return next(CronSim(self.crontab, moment.astimezone(ZoneInfo(self.zone)))).astimezone(UTC)

    def stagger(self, place: int) -> "Schedule":
        """Return the schedule with its times moved by an amount that belongs to this place in a list.

        The first place is not moved, nor are the times of a crontab line. However long the list grows, its places are
        spread evenly over the interval, and the earlier ones keep their times.
        """
        if not self.every:
            return self
        return replace(self, offset=timedelta(seconds=int(place * GOLDEN_SECTION % 1 * self.every.total_seconds())))

    @cached_property
    def interval(self) -> timedelta:
        """The mean time between two slots."""
        if self.every:
            return self.every
        start = datetime(2029, 1, 1, tzinfo=ZoneInfo(self.zone))
        _, _, day, month, _ = self.crontab.split()
        # A line that names no day or month repeats every week. Any other is counted over four years.
        span = timedelta(days=7 if day == month == "*" else 1461)
        times = takewhile(lambda time: time <= start + span, CronSim(self.crontab, start))
        return span / max(1, sum(1 for _ in islice(times, 100_000)))

    @property
    def per_day(self) -> float:
        """The mean number of slots in a day."""
        return timedelta(days=1) / self.interval


@lru_cache(maxsize=1024)
def _find_cron_slot(crontab: str, zone: str, minute: datetime) -> datetime:
    just_after = (minute + timedelta(seconds=1)).astimezone(ZoneInfo(zone))
    return next(CronSim(crontab, just_after, reverse=True)).astimezone(UTC)
