"""Tables as plain values. Their text is never markup: each format escapes it in its own way."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, tzinfo
from typing import Literal

from coalmine.core.metrics import find_metric
from coalmine.core.units import POINTS
from coalmine.core.words import format_count
from coalmine.evals.stats.compare import Difference
from coalmine.evals.stats.intervals import Estimate
from coalmine.evals.stats.totals import Totals

# A colour always comes with a word and a sign of its own, for readers who cannot tell the colours apart.
Tone = Literal["good", "bad", "warn", "info", "idle"]

TONES: dict[str, Tone] = {
    **dict.fromkeys(["healthy", "pass", "passed", "better", "gained", "steady", "resolved", "calibrated"], "good"),
    **dict.fromkeys(["firing", "fail", "failed", "error", "timeout", "worse", "lost", "broken", "drifting"], "bad"),
    **dict.fromkeys(["always failing", "failing", "regression"], "bad"),
    **dict.fromkeys(["new", "stale", "suspect", "flaky", "notice", "uncalibrated", "not checked"], "warn"),
    **{"ok": "good", "unmeasured": "warn", "pending": "info"},
    **dict.fromkeys(["learning", "recovered", "acknowledged", "silenced", "accepted"], "info"),
}
NO_DATA = "no data"
_TIME_IN_UTC = re.compile(r"\b(\d{1,2} [A-Z][a-z]{2} \d\d:\d\d) UTC\b(?![+-])")  # as `format_time` writes it


@dataclass(frozen=True)
class Cell:
    """One value as it is shown, with what a CSV export holds for it."""

    text: str
    aside: str = ""  # in small print
    href: str | None = None
    tone: Tone | None = None
    number: bool = False
    bar: tuple[float, float, float] | None = None  # an interval and the value in it, as shares of the bar's width
    exported: Mapping[str, str | float | None] = field(default_factory=dict)  # for CSV, by the column's suffix
    is_message: bool = False  # Coalmine wrote it, so backticks in it mark code


@dataclass(frozen=True)
class Table:
    """A named table. `empty` is the text to show when it has no rows."""

    name: str
    columns: Sequence[str]
    values: Sequence[Sequence[Cell | str]]
    empty: str = "None."

    @property
    def rows(self) -> list[list[Cell]]:
        """The rows, with every plain string made a cell."""
        return [[Cell(each) if isinstance(each, str) else each for each in row] for row in self.values]


def format_label(metric: str) -> str:
    """Return a metric's label, starting with a capital."""
    return capitalise(find_metric(metric).label)


def format_value(metric: str, value: float | None) -> str:
    """Return a value in its metric's unit, or words that say that it is not known."""
    if value is None:
        return "unknown" if metric == "cost" else NO_DATA
    return f"{value:.2f}" if metric == "kappa" else find_metric(metric).format(value)


def capitalise(words: str) -> str:
    """Make the first letter a capital, and leave the others as they are."""
    return words[:1].upper() + words[1:]


def format_usd(usd: float | None) -> str:
    """Return an amount in dollars and cents. One that is unknown or under ten cents is shown like a run's cost."""
    return format_value("cost", usd) if usd is None or usd < 0.1 else f"${usd:,.2f}"


def format_clock(at: datetime, zone: tzinfo) -> str:
    """Return the day, the time and the zone's name, as in "3 Mar 14:05 UTC"."""
    local = at.astimezone(zone)
    return f"{local.day} {local:%b %H:%M} {format_zone(local)}"


def localise_times(text: str, zone: tzinfo, near: datetime) -> str:
    """Return a stored sentence with its times in `zone`. They name no year, so each is taken to be close to `near`."""

    def convert(found: re.Match[str]) -> str:
        times = []
        for year in (near.year - 1, near.year, near.year + 1):
            with suppress(ValueError):
                times.append(datetime.strptime(f"{year} {found[1]} +0000", "%Y %d %b %H:%M %z"))
        return format_clock(min(times, key=lambda at: abs(at - near)), zone) if times else found[0]

    return _TIME_IN_UTC.sub(convert, text)


def format_zone(local: datetime) -> str:
    """Return the name of a local time's zone."""
    name = local.tzname() or ""
    return name if name.isalpha() else f"UTC{name}"  # many zones are called just "+04"


def make_tag(word: str, aside: str = "") -> Cell:
    """Return a cell that shows a word in the colour of its meaning."""
    return Cell(word, aside, tone=TONES.get(word, "idle"))


def make_count_cell(value: int) -> Cell:
    """Return a cell for a whole number."""
    return Cell(f"{value:,}", number=True, exported={"": value})


def make_value_cell(metric: str, value: float | None) -> Cell:
    """Return a cell for one value of a metric, or with a dash if it is unknown."""
    return Cell("–" if value is None else format_value(metric, value), number=True, exported={"": value})


def make_time_cell(at: datetime, zone: tzinfo, href: str | None = None) -> Cell:
    """Return a cell for a time. Its export is in ISO 8601."""
    return Cell(
        format_clock(at, zone), href=href, number=True, exported={"": at.astimezone(zone).isoformat("T", "seconds")}
    )


def make_estimate_cell(metric: str, estimate: Estimate, *, bar: bool = False) -> Cell:
    """Return a cell for a value with its interval and its sample size."""
    value, low, high = estimate.value, estimate.low, estimate.high
    exported = {"": value, " low": low, " high": high, " n": estimate.n}
    size = f"n = {estimate.n:,}"
    if value is None or low is None or high is None:
        return Cell(format_value(metric, value), "" if value is None else size, number=True, exported=exported)
    aside = f"{format_value(metric, low)} to {format_value(metric, high)}, {size}"
    return Cell(
        format_value(metric, value), aside, number=True, bar=(low, value, high) if bar else None, exported=exported
    )


def make_cost_cell(totals: Totals) -> Cell:
    """Return a cell for the cost per run, which also says how many runs have no known price."""
    estimate = totals.estimate("cost")
    cell = make_estimate_cell("cost", estimate)
    unpriced = totals.runs - estimate.n
    note = f"{format_count(unpriced, 'run')} with no known price left out" if unpriced else ""
    return replace(cell, aside="; ".join(filter(None, (cell.aside, note))))


def make_change_cell(difference: Difference) -> Cell:
    """Return a cell for a difference with its interval. That of an amount is a percentage of the amount before."""
    value, low, high = difference.change.value, difference.change.low, difference.change.high
    exported = {"": value, " low": low, " high": high}
    if value is None or low is None or high is None:
        return Cell("–", number=True, exported=exported)
    scale, digits, unit = 100.0, 1, " points"
    metric = find_metric(difference.metric)
    if metric.unit.is_amount:
        if not difference.before:
            return Cell(f"+{format_value(difference.metric, value)}", number=True, exported=exported)
        scale, unit = 100 / difference.before, "%"
    elif metric.unit is POINTS:
        scale, digits, unit = 1.0, 3, ""
    text, start, end = (f"{scale * each:+z.{digits}f}".replace("-", "−") for each in (value, low, high))
    return Cell(text + unit, f"{start} to {end}", number=True, exported=exported)
