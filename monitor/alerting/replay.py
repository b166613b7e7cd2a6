"""Assessing all of an agent's rounds again, when imported history belongs among those already assessed."""

from coalmine.alerts.alert import Alert
from coalmine.monitor.notify import transitions
from coalmine.monitor.project.context import Monitor
from coalmine.store.alerting import alerts
from coalmine.store.database import Tx
from coalmine.store.runs import rounds
from coalmine.store.runs.retention import find_thinned_until
from coalmine.store.runs.rounds import Round
from coalmine.store.sql import lock_agent

from . import watches

SOURCES = ("canary", "traffic")


def begin_if_history_changed(monitor: Monitor, agent: str) -> None:
    """Begin a replay if imported runs have joined an assessed round, or are older than the last one.

    A replay forgets what was learned, and removes the alerts that no person has heard of or acted on. It keeps
    those from before the end of thinning, since it cannot raise them again.
    """
    with monitor.store.write() as tx:
        lock_agent(tx, agent)
        old = watches.read_progress(tx, agent)
        if not old.last:
            return
        until = max(*old.last.values(), old.replay_until or 0)
        imported = [round for source in SOURCES for round in rounds.list_between(tx, agent, source) if round.imported]
        grown = sum(round.totals.runs for round in imported if round.assessed) != old.imported_runs
        older = any(not round.assessed and round.started_at.timestamp() < max(old.last.values()) for round in imported)
        if not (grown or older):
            return

        alerts.lock(tx)
        kept: list[Alert] = []
        unheard: list[Alert] = []
        for incident in alerts.list_incidents(tx, agent):
            for alert in incident.alerts:
                if alert.agent == agent and alert.rule != "check":
                    known = incident.notified_at or alert.acknowledged_at or alert.silenced_until or alert.accepted_at
                    known = known or find_thinned_until(tx, agent, alert.source, alert.onset_at)
                    is_kept = alert.id in old.kept if old.replay_until is not None else known
                    (kept if is_kept else unheard).append(alert)
        alerts.remove(tx, unheard)
        for source in SOURCES:
            rounds.unmark_assessed(tx, agent, source)
        for stream in old.last:
            watches.WATCH_STATE.remove(tx, stream, agent)
        kept_ids = [alert.id for alert in kept]
        fresh = watches.Progress(old.revision, accepted=old.accepted, replay_until=until, kept=kept_ids)
        watches.save(tx, agent, fresh)


def is_past(progress: watches.Progress, round: Round) -> bool:
    """Say whether a round is later than all that the replay covers."""
    return round.started_at.timestamp() > (progress.replay_until or 0)


def end_if_done(monitor: Monitor, tx: Tx, agent: str, progress: watches.Progress) -> None:
    """End the replay if none of its rounds is still due.

    Where the replay has raised again an alert that was kept, the new alert is removed and the kept one stays.
    """
    if progress.replay_until is None:
        return
    if any(not is_past(progress, round) for round in rounds.list_due(tx, agent, monitor.now(), 1)):
        return
    found = [alert for alert in alerts.list_alerts(tx, agent) if alert.rule != "check"]
    again = [alert for alert in found if alert.id not in progress.kept]
    for kept in (alert for alert in found if alert.id in progress.kept):
        twins = [alert for alert in again if _is_twin(alert, kept)]
        alerts.remove(tx, twins)
        if kept.state == "firing" and twins and all(twin.resolved_at for twin in twins):
            transitions.resolve_alerts(monitor, tx, [kept], max(twin.resolved_at or twin.fired_at for twin in twins))
    progress.replay_until, progress.kept = None, []


def _is_twin(new: Alert, kept: Alert) -> bool:
    """Say whether an alert that the replay raised is about the same trouble as one that was kept."""
    if new.topic != kept.topic:
        return False
    if new.state == "firing":  # it must remain, unless the kept one still fires or a person has accepted that one
        return kept.state == "firing" or (kept.accepted_at is not None and new.onset_at <= kept.fired_at)
    return new.onset_at <= (kept.resolved_at or new.onset_at) and kept.onset_at <= (new.resolved_at or kept.onset_at)
