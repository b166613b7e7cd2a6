"""Keeping what a deploy's test or `confirm` has shown, when an incident's cause is worked out again."""

from datetime import datetime

from coalmine.alerts.alert import Alert, Explanation
from coalmine.alerts.cause.explanation import SUSPECTS
from coalmine.alerts.confirmation import Confirmation
from coalmine.alerts.incident import Incident
from coalmine.core.words import format_time, quote
from coalmine.monitor.project.context import Monitor
from coalmine.store.checkpoints import Checkpoint
from coalmine.store.database import Tx

from .explain import explain
from .watches import is_from_deploy

CONFIRMATION = Checkpoint("confirmation {}", Confirmation)  # by incident


def explain_with_experiments(monitor: Monitor, tx: Tx, incident: Incident, at: datetime) -> Explanation:
    """Return an incident's cause. `confirm` outweighs a deploy's test, and that outweighs the other evidence."""
    own = [alert for alert in incident.alerts if alert.agent == incident.lead.agent]
    if of_deploy := next(filter(is_from_deploy, own), None):
        guess = blame_deploy(of_deploy)
    else:
        guess = explain(monitor, tx, own, max(at, incident.fired_at))
    confirmation = CONFIRMATION.get(tx, incident.id)
    return confirmation.amend(guess) if confirmation else guess


def blame_deploy(alert: Alert) -> Explanation:
    """Return the explanation of an alert that a deploy's test raised."""
    deploy = f"the deploy of {quote(alert.subject)} at {format_time(alert.onset_at)}"
    headline = f"Likeliest cause: {SUSPECTS['commit']}: {deploy}."
    return Explanation(
        "commit", headline, ("the cases were tested right after it, and did worse",), suspect=alert.subject
    )
