"""Dividing what is not yet assessed into the portions that a watch is shown, one at a time.

A round's first assessment takes all that the round has by then. A run, verdict or score that comes afterwards is late,
and waits in the inbox. It is then shown to its watch in one of three ways:

- with the next round of its source;
- in a portion for each interval, if it is part of a backlog;
- with the other late values alone, if no round is coming.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from coalmine.alerts.rules.backlog import is_backlog
from coalmine.alerts.watch import Stream
from coalmine.core.grade import JUDGE
from coalmine.core.metrics import find_metric
from coalmine.core.run import AgentRun
from coalmine.monitor.config import AgentConfig
from coalmine.store.database import Tx
from coalmine.store.runs import activity, inbox, rounds, runs
from coalmine.store.runs.inbox import THE_RUN, LateEntry
from coalmine.store.runs.rounds import Round

from . import replay
from .watches import LateRun, Progress, choose_stream, list_watched_metrics

MOST_ROUNDS, MOST_RUNS = 200, 20_000  # in one transaction


class Portion(NamedTuple):
    """What one watch is shown at one time."""

    stream: Stream
    at: datetime  # when its round began, or else its first run
    round: Round | None  # None if all of it is late
    own: Sequence[AgentRun]  # the round's runs
    late: Sequence[LateRun]
    graders: Sequence[Mapping[str, str]]  # the versions of the configured graders under which its runs arrived


@dataclass
class Consumed:
    """What the portions were made of, which is marked as assessed when the decisions are saved."""

    rounds: list[Round] = field(default_factory=list)
    late: list[LateEntry] = field(default_factory=list)
    last_seen: int = 0  # the number of the newest entry in the inbox
    left_out: int = 0  # runs that a huge round's sample does not hold


class Portions:
    """One agent's portions that are due, read from one snapshot. Reading them updates `progress` and `consumed`."""

    def __init__(self, tx: Tx, agent: str, settings: AgentConfig, progress: Progress, now: datetime) -> None:
        self._tx, self._agent, self._settings, self._progress, self._now = tx, agent, settings, progress, now
        self._watched = set(list_watched_metrics(settings))
        self._waiting: dict[Stream, list[LateEntry]] = defaultdict(list)
        self.consumed = Consumed()

    def __iter__(self) -> Iterator[Portion]:
        self._read_late_entries()
        size = 0
        for round in rounds.list_due(self._tx, self._agent, self._now, MOST_ROUNDS):
            is_past_replay = self._progress.replay_until is not None and replay.is_past(self._progress, round)
            if size >= MOST_RUNS or is_past_replay:
                return
            size += round.totals.runs
            yield from self._take_round(round)
        for stream in list(self._waiting):
            yield from self._take_without_round(stream)

    def _read_late_entries(self) -> None:
        if self._progress.replay_until is not None:
            return  # a replay reads every round whole again
        for entry in inbox.list_late(self._tx, self._agent, MOST_RUNS):
            if entry.metric in (THE_RUN, JUDGE) or entry.metric in self._watched:
                self._waiting[choose_stream(entry.source, entry.metric or "pass_rate")].append(entry)
            else:
                self.consumed.late.append(entry)  # a score that nothing watches

    def _take_round(self, round: Round) -> Iterator[Portion]:
        """Yield a round's portions. Traffic has two, since its verdicts and scores have a watch of their own."""
        if not self.consumed.rounds:
            self.consumed.last_seen = inbox.find_last_number(self._tx, self._agent)
        self.consumed.rounds.append(round)
        if round.imported:
            self._progress.imported_runs += round.totals.runs
        own = self._read_runs(round)
        is_inbox_empty = not self.consumed.last_seen  # as it is for imported history
        graders = [] if is_inbox_empty else inbox.list_grader_versions(self._tx, self._agent, round.source, round.id)
        has_scores = any(find_metric(name).late for name in self._watched - {JUDGE})  # or named criteria
        streams: list[Stream] = ["canary"] if round.source == "canary" else ["traffic", "verdicts"]
        for stream in streams:
            entries: list[LateEntry] = []
            if not (round.rerun or round.imported):
                yield from self._take_backlog(stream)
                entries = self._take_waiting(stream)
                self._progress.usually_late[stream] = self._progress.late_since_round.pop(stream, 0)
            if stream != "verdicts" or has_scores or round.totals.judged or entries:
                late = self._read_late_runs(entries)
                yield Portion(stream, round.started_at, round, own, late, [*graders, *_list_graders(entries)])

    def _take_without_round(self, stream: Stream) -> Iterator[Portion]:
        """Yield a stream's late values once they have stopped coming, unless they can wait for an open round."""
        if not (entries := self._waiting[stream]):
            return
        is_quiet = self._now - entries[-1].arrived_at >= self._settings.traffic.settle
        if not is_quiet and self._now - entries[0].arrived_at < self._settings.schedule.interval:
            return
        yield from self._take_backlog(stream)
        if self._waiting[stream] and not rounds.has_open(self._tx, self._agent, entries[0].source, self._now):
            yield self._make_late_portion(stream, self._take_waiting(stream))

    def _take_backlog(self, stream: Stream) -> Iterator[Portion]:
        """Yield a portion for each interval, oldest first, if the stream's late values are a backlog."""
        by_interval = defaultdict(list)
        for entry in self._waiting[stream]:
            by_interval[self._settings.schedule.find_slot(entry.ended_at)].append(entry)
        if is_backlog(len(self._waiting[stream]), len(by_interval), self._progress.usually_late.get(stream, 0)):
            self._take_waiting(stream)
            for slot in sorted(by_interval):
                yield self._make_late_portion(stream, by_interval[slot])

    def _take_waiting(self, stream: Stream) -> list[LateEntry]:
        entries, self._waiting[stream] = self._waiting[stream], []
        self.consumed.late += entries
        self._progress.late_since_round[stream] = self._progress.late_since_round.get(stream, 0) + len(entries)
        return entries

    def _make_late_portion(self, stream: Stream, entries: Sequence[LateEntry]) -> Portion:
        late = self._read_late_runs(entries)
        at = min(each.run.started_at or self._now for each in late)
        return Portion(stream, at, None, (), late, _list_graders(entries))

    def _read_runs(self, round: Round) -> list[AgentRun]:
        """Return a round's runs, or a sample of a huge round of traffic, where more runs would add no evidence."""
        if round.source == "traffic" and round.totals.runs > MOST_RUNS:
            sample = activity.sample(self._tx, round, MOST_RUNS)
            if not round.imported and self._progress.replay_until is None:
                self.consumed.left_out += round.totals.runs + round.totals.skipped - len(sample)
            return sample
        return runs.list_of_round(self._tx, round.agent, round.source, round.id)

    def _read_late_runs(self, entries: Sequence[LateEntry]) -> list[LateRun]:
        metrics = defaultdict(set)
        for entry in entries:
            metrics[entry.run_id].add(entry.metric)
        return [LateRun(run, metrics[str(run.id)]) for run in runs.list_by_id(self._tx, self._agent, list(metrics))]


def _list_graders(entries: Sequence[LateEntry]) -> list[Mapping[str, str]]:
    return [entry.graders for entry in entries if entry.graders is not None]
