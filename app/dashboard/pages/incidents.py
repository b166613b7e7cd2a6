"""The dashboard page Incidents, which lists those of all agents."""

import streamlit as st

from coalmine.app.dashboard import parts
from coalmine.app.dashboard.reader import Reader, open_plain_page
from coalmine.app.display.incident_tables import tabulate_incidents
from coalmine.monitor.project.context import Monitor
from coalmine.monitor.views.incident_list import list_incidents


def show(monitor: Monitor, unknown_id: str | None = None) -> None:
    """Show the list, and keep it refreshed. `unknown_id` is that of an incident that was asked for and not found."""
    reader = open_plain_page(monitor, "Incidents")
    if unknown_id:
        parts.show("note", f"No incident has the id {unknown_id}. An import of history may have replaced it.", "warn")
    st.fragment(_show_list, run_every=None if reader.until else parts.REFRESH_SECONDS)(reader)


def _show_list(reader: Reader) -> None:
    with parts.show_faults():
        if found := list_incidents(reader.monitor, at=reader.until):
            now = reader.until or reader.monitor.now()
            table = tabulate_incidents(found, now, reader.zone, reader.link_to_incident)
            parts.show_table(table, "All agents", "The open ones come first, and then the newest.")
        elif reader.monitor.config.notify:
            advice = "When a protected metric gets worse, it is listed here and sent to your channels. To try them:"
            parts.show("empty", "No incidents so far", advice, "coalmine alerts test")
        else:
            advice = "No channel is set up, so an incident would be sent to nobody. Add one to coalmine.yaml:"
            parts.show(
                "empty", "No incidents so far", advice, "notify:\n  - apprise: https://hooks.slack.com/services/…"
            )
