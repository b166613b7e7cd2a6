"""Numbers, times and other people's text, as they stand in a sentence."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

MOST_NAMED = 8  # items that a sentence lists before it says "and 3 more"
LONGEST_QUOTE = 300


def format_time(time: datetime) -> str:
    """Write a time in UTC, such as `5 Mar 09:30 UTC`."""
    time = time.astimezone(UTC)
    return f"{time.day} {time:%b %H:%M} UTC"


def format_duration(length: timedelta) -> str:
    """Write a duration in the largest unit of which it has at least two, such as `3 h`."""
    seconds = length.total_seconds()
    for unit, size in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} s"


def format_count(number: int, noun: str) -> str:
    """Write a number with its noun, such as `1 run` or `1,200 runs`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def format_dollars(usd: float) -> str:
    """Write a sum of money that was spent, in cents unless it is under ten cents."""
    return f"${usd:,.2f}" if usd >= 0.1 or usd == 0 else f"${usd:.2g}"


def quote(text: str) -> str:
    """Put someone else's words on one short line."""
    line = " ".join(text[: 10 * LONGEST_QUOTE].split())
    return line if len(line) <= LONGEST_QUOTE else line[: LONGEST_QUOTE - 1] + "…"


def name_some(names: Sequence[str]) -> str:
    """List the first few of someone else's names, and count the rest."""
    more = f" and {len(names) - MOST_NAMED:,} more" if len(names) > MOST_NAMED else ""
    return ", ".join(map(quote, names[:MOST_NAMED])) + more


def shorten_version(version: str) -> str:
    """Return the version, with a full commit hash shortened as git does it."""
    return re.sub(r"^([0-9a-f]{7})(?:[0-9a-f]{33}|[0-9a-f]{57})\b", r"\1", version)
