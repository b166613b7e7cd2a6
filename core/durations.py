"""Reads a duration as people write it."""

import re
from datetime import timedelta

SECONDS = {
    unit: seconds
    for seconds, units in {
        0.001: "ms",
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        86400: "d day days",
        604800: "w week weeks",
    }.items()
    for unit in units.split()
}
DURATION_PART = re.compile(r"(\d+(?:\.\d+)?)\s*([a-z]+)\s*")
LONGEST = timedelta(days=36500)


def parse_duration(value: object) -> timedelta:
    """Read `90s`, `1h30m` or `2 days`. A bare number is seconds."""
    if isinstance(value, timedelta):
        return value
    text = str(value).strip().lower()
    if re.fullmatch(r"\d+(\.\d+)?", text):
        text += "s"
    parts = DURATION_PART.findall(text)
    if not parts or DURATION_PART.sub("", text) or any(unit not in SECONDS for _, unit in parts):
        raise ValueError(f"{value!r} is not a duration; write it like 500ms, 90s, 15m, 6h or 30d")
    seconds = sum(float(amount) * SECONDS[unit] for amount, unit in parts)
    if not 0 < seconds <= LONGEST.total_seconds():
        raise ValueError(f"{value!r} must be longer than zero and at most 100 years")
    return timedelta(seconds=seconds)
