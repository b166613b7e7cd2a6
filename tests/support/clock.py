"""A clock that moves only when it is told to."""

from datetime import UTC, datetime, timedelta

START = datetime(2026, 3, 2, 9, 0, tzinfo=UTC)


class Clock:
    def __init__(self, time=START):
        self.time = time

    def __call__(self):
        return self.time

    def advance(self, **span):
        self.time += timedelta(**span)
