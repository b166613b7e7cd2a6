"""Watching the channels: a notice for one that keeps failing, and a heartbeat for an outside dead-man's switch."""

import logging
from datetime import timedelta

from coalmine.alerts.alert import Topic
from coalmine.alerts.channels import DeliveryError
from coalmine.alerts.channels.request import request
from coalmine.core.words import format_time
from coalmine.monitor.project.context import Monitor
from coalmine.store.alerting import alerts, outbox
from coalmine.store.database import Tx

from . import transitions

log = logging.getLogger(__name__)

FAILING_TRIES = 3
FAILING_SPAN = timedelta(minutes=5)
GIVE_UP_AFTER = timedelta(days=7)


def check_channels(monitor: Monitor) -> None:
    """Fire a notice for each channel that keeps failing, and resolve those of channels that work or are gone."""
    with monitor.store.write() as tx:
        alerts.lock(tx)
        if dropped := outbox.drop_unsent(tx, monitor.now() - GIVE_UP_AFTER):
            log.error("gave up on %d messages that could not be sent for %d days", dropped, GIVE_UP_AFTER.days)
        failures = _list_failures(monitor, tx)
        first_lasting = {each.channel: each for each in reversed(failures) if _is_lasting(each)}
        for name, failure in first_lasting.items():
            summary = f"Channel {name} has been failing since {format_time(failure.first_at)}"
            details = (f"After {failure.tries} tries: {failure.cause}", "Its messages are kept and tried again.")
            topic = Topic("", "monitor", "channel", name)
            transitions.fire(monitor, tx, topic, summary, details=details, onset_at=failure.first_at)
        failing = {failure.channel for failure in failures}
        for alert in alerts.list_alerts(tx, agent="", firing=True):
            if alert.metric == "channel" and alert.subject not in failing:
                transitions.resolve(monitor, tx, alert.topic)


def send_heartbeat(monitor: Monitor) -> None:
    """Call `heartbeat_url`, unless a page is reaching nobody.

    In that case the missing heartbeat is the only way left to tell someone.
    """
    if monitor.config.heartbeat_url is None:
        return
    with monitor.store.read() as tx:
        stuck = {each.key for each in _list_failures(monitor, tx) if each.severity == "page" and _is_lasting(each)}
        unheard = [key for key in stuck if not outbox.has_arrived(tx, key) and _is_firing(tx, key)]
    if unheard:
        log.warning("the heartbeat is not sent, because a page has reached no channel")
        return
    try:
        request("GET", monitor.config.heartbeat_url.get_secret_value(), monitor.now())
    except DeliveryError as error:
        log.warning("the heartbeat failed: %s", error)


def _list_failures(monitor: Monitor, tx: Tx) -> list[outbox.Failure]:
    names = {channel.name for channel in monitor.config.notify}
    return [failure for failure in outbox.list_failures(tx) if failure.channel in names]


def _is_lasting(failure: outbox.Failure) -> bool:
    return failure.tries >= FAILING_TRIES and failure.last_at - failure.first_at >= FAILING_SPAN


def _is_firing(tx: Tx, key: str) -> bool:
    incident = alerts.get_incident(tx, key)
    return incident is not None and incident.state == "firing"
