"""The results of `confirm`, as pages show them."""

from coalmine.alerts.confirmation import Confirmation
from coalmine.monitor.alerting.experiments import CONFIRMATION
from coalmine.monitor.project.context import Monitor


def read_confirmation(monitor: Monitor, incident_id: str) -> Confirmation | None:
    """Return what `confirm` has shown about an incident, if it has been tried."""
    with monitor.store.read() as tx:
        return CONFIRMATION.get(tx, incident_id)
