"""Assessing what has come in for an agent: every run, verdict and score once, whenever it came."""

import threading
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta

from coalmine.alerts.round_values import RoundValues
from coalmine.alerts.watch import Decision, Stream, Watch, compute_allowance
from coalmine.core.round_kinds import find_round_kind
from coalmine.monitor.config import AgentConfig
from coalmine.monitor.project.context import Monitor
from coalmine.monitor.providers import model_changes
from coalmine.store.alerting import alerts
from coalmine.store.database import Tx
from coalmine.store.runs import inbox, rounds
from coalmine.store.sql import lock_agent
from coalmine.store.traffic import unassessed

from . import closer_look, replay, watches
from .portions import Consumed, Portion, Portions
from .round_alerts import AssessedPortion, update_alerts

SOON = timedelta(minutes=15)  # long enough for a brief fault to pass
# Deciding only computes. Many at once would be no quicker, and would leave the other threads little of the core.
_DECIDING = threading.Lock()


@dataclass
class _Work:
    """A batch of portions, decided but not yet saved."""

    progress: watches.Progress
    consumed: Consumed
    watches: dict[Stream, Watch] = field(default_factory=dict)
    assessed: list[AssessedPortion] = field(default_factory=list)

    @property
    def fired(self) -> set[str]:
        """The metrics that fired in live portions."""
        changes = (change for each in self.assessed if each.live for change in each.decision.changes)
        return {change.metric for change in changes if change.kind == "fired"}

    @property
    def suspicious(self) -> set[str]:
        """The metrics that look worse after live portions, but have not fired."""
        streams = {each.portion.stream for each in self.assessed if each.live}
        return {metric for stream in streams for metric in self.watches[stream].detector.suspicious}


def assess(monitor: Monitor, agent: str, *, notify: bool = True) -> tuple[str, ...]:
    """Assess all that is due for the agent. Return the task ids to run again, each as often as it should run.

    1. Decide, from a snapshot, what a batch of portions has shown. This is slow, so it holds no write lock.
    2. Save the watches, the alerts and their messages together. If another process was first, start again.
    3. If something looks worse, send the page, and only then ask the probes and the judge for its cause.
    """
    if not notify:
        replay.begin_if_history_changed(monitor, agent)
    is_history_checked = not notify
    while True:
        with _DECIDING, monitor.store.read() as tx:
            work = _decide(monitor, tx, agent)
        if not (work.consumed.rounds or work.consumed.late or work.progress.replay_until is not None):
            return tuple(work.progress.rerun)
        if not is_history_checked and any(round.imported for round in work.consumed.rounds):
            is_history_checked = True
            replay.begin_if_history_changed(monitor, agent)
            continue
        fired, suspicious = (work.fired, work.suspicious) if notify else (set(), set())
        asked = closer_look.ask_before_paging(monitor, agent, fired)
        with monitor.store.write() as tx:
            lock_agent(tx, agent)
            if watches.read_progress(tx, agent).revision != work.progress.revision:
                continue
            _save(monitor, tx, agent, work, notify)
        if fired or suspicious:
            closer_look.look_closer(monitor, agent, fired, suspicious, asked)


def find_second_look_time(monitor: Monitor, agent: str) -> datetime | None:
    """Return when to run the canaries early, if the last round was alarming and the next is still far off."""
    with monitor.store.read() as tx:
        time = watches.read_progress(tx, agent).look_again_at
    if time is None:
        return None
    at = datetime.fromtimestamp(time, UTC)
    return at if monitor.config.resolve_schedule(agent).find_next_slot(at - SOON) > at + SOON else None


def _decide(monitor: Monitor, tx: Tx, agent: str) -> _Work:
    """Show the due portions to the agent's watches, and return what they decided. Nothing is written."""
    settings = monitor.config.agents[agent]
    progress = watches.read_progress(tx, agent)
    portions = Portions(tx, agent, settings, progress, monitor.now())
    work = _Work(progress, portions.consumed)
    for portion in portions:
        stream, round = portion.stream, portion.round
        if not (portion.own or portion.late):
            continue
        if stream not in work.watches:
            work.watches[stream] = watches.load(tx, agent, settings, stream)
        kind = find_round_kind(round.id) if round and stream == "canary" else None
        is_rerun = round is not None and round.rerun and kind != "chosen"
        interval = _advance_pace(progress, portion, is_rerun, settings.schedule.interval)
        allowance = compute_allowance(monitor.config.false_pages_per_year, interval, stream, progress.last)
        values = watches.collect_values(portion.at, portion.own, portion.late, portion.graders, settings, is_rerun)
        if kind:
            suite = [case.task_id for case in monitor.load_cases(agent)] or values.keys
            values = replace(values, suite=suite, is_chosen=kind != "in-turn")
        decision = work.watches[stream].observe(values, allowance)
        live = not (round and round.imported) and progress.replay_until is None
        work.assessed.append(AssessedPortion(agent, portion, decision, live))
        if progress.replay_until is not None:
            _accept_again(progress, portion, work.watches[stream])
        _note_progress(progress, portion, values, settings)
        if stream == "canary" and round:
            _note_wishes(progress, decision if live else Decision(), round.ended_at)
    return work


def _accept_again(progress: watches.Progress, portion: Portion, watch: Watch) -> None:
    """In a replay, accept again what a person accepted at this point."""
    previous = progress.last.get(portion.stream, 0)
    for each in progress.accepted:
        if each.stream == portion.stream and previous < each.after <= portion.at.timestamp():
            watch.accept(each.rule, each.name, each.since, each.until, each.keys)


def _note_progress(progress: watches.Progress, portion: Portion, values: RoundValues, settings: AgentConfig) -> None:
    """Record how far the stream has been assessed, and its latest figures."""
    progress.last[portion.stream] = max(portion.at.timestamp(), progress.last.get(portion.stream, 0))
    if not (values.rerun or values.is_chosen):
        sums = {name: values.sum_values(name) for name in watches.list_watched_metrics(settings)}
        figures = progress.figures.setdefault("canary" if portion.stream == "canary" else "traffic", {})
        figures.update({name: (total, n) for name, (total, n) in sums.items() if n})


def _note_wishes(progress: watches.Progress, decision: Decision, ended_at: datetime) -> None:
    """Record the re-runs and the early round that a canary round asks for."""
    progress.rerun = list(decision.rerun)
    progress.doubt, progress.suspects = decision.doubt, list(decision.suspects)
    progress.look_again_at = (ended_at + SOON).timestamp() if decision.alarming else None


def _advance_pace(progress: watches.Progress, portion: Portion, is_rerun: bool, interval: timedelta) -> timedelta:
    """Note a canary round's time in `progress`, and return the span of time that the portion covers.

    The span decides its share of the year's false pages. It is at most the schedule's interval, and less when
    rounds come sooner: on a daily schedule, a round that a person starts by hand does not use up a whole day's share.
    """
    if portion.stream != "canary":
        return interval
    if portion.round and not is_rerun:
        time = portion.at.timestamp()
        previous = progress.scheduled_at
        progress.gap = previous and time - previous
        progress.scheduled_at = time
    return min(interval, max(SOON, timedelta(seconds=progress.gap or 0)))


def _save(monitor: Monitor, tx: Tx, agent: str, work: _Work, notify: bool) -> None:
    """Store a batch's decisions: what has been assessed, changes of model, the alerts and the watches."""
    unassessed.count(tx, agent, "round_too_large", work.consumed.left_out)
    alerts.lock(tx)
    rounds.mark_assessed(tx, *work.consumed.rounds)
    inbox.clear_rounds(tx, work.consumed.rounds, work.consumed.last_seen)
    inbox.remove(tx, work.consumed.late)
    models = model_changes.ModelTracker(monitor, tx, agent, work.consumed.rounds)
    for assessed in work.assessed:
        if assessed.portion.round and assessed.portion.stream != "verdicts":
            models.note_round(assessed.portion.round, notify=notify and assessed.live)
        update_alerts(monitor, tx, assessed, notify=notify and assessed.live, ignoring=work.progress.kept)
    models.save()
    replay.end_if_done(monitor, tx, agent, work.progress)
    watches.save(tx, agent, work.progress, list(work.watches.values()))
