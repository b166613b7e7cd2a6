"""Deploys and the results of `confirm`, as pages show them."""

from coalmine.alerts.confirmation import Confirmation
from coalmine.monitor.alerting.experiments import CONFIRMATION
from coalmine.monitor.project.context import Monitor
from coalmine.store.alerting import deploys
from coalmine.store.alerting.deploys import Deploy

from .view import View


def list_deploys(monitor: Monitor, view: View) -> list[Deploy]:
    """Return the agent's deploys in the view's span of time, oldest first."""
    with monitor.store.read() as tx:
        return deploys.list_between(tx, view.agent, view.since, view.until)


def read_confirmation(monitor: Monitor, incident_id: str) -> Confirmation | None:
    """Return what `confirm` has shown about an incident, if it has been tried."""
    with monitor.store.read() as tx:
        return CONFIRMATION.get(tx, incident_id)
