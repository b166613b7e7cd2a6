"""The buttons that acknowledge, silence and accept an incident, and those that take each of these back."""

from datetime import UTC, datetime, time, timedelta

import streamlit as st

from coalmine.alerts.incident import Incident
from coalmine.alerts.lifecycle import Action, list_actions
from coalmine.core.errors import InputError
from coalmine.monitor.alerting import actions
from coalmine.monitor.alerting.acceptance import explain_refusal

from . import parts
from .reader import Reader

SILENCES = {"1 hour": 1, "4 hours": 4, "1 day": 24, "1 week": 168}
UNDO_LABELS: dict[Action, str] = {"ack": "Undo acknowledge", "silence": "End the silence", "accept": "Undo accept"}


def show_incident_buttons(reader: Reader, incident: Incident) -> None:
    """Show a button for each action that is possible now."""
    monitor, now = reader.monitor, reader.monitor.now()
    if not all(alert.acknowledged_at for alert in incident.firing):
        acknowledge = parts.make_callback(actions.acknowledge, monitor, incident.id)
        st.button("Acknowledge", type="primary", help="Someone is working on it. Reminders stop.", on_click=acknowledge)
    if not all(alert.is_silenced(now) for alert in incident.firing):
        _offer_silence(reader, incident)
    if incident.firing and not any(explain_refusal(monitor, alert) for alert in incident.firing):
        with st.popover("Accept"):
            st.text("This resolves the incident and makes\nthe present level the new baseline.")
            st.button("Accept as normal", on_click=parts.make_callback(actions.accept, monitor, incident.id))
    in_force = {action for alert in incident.alerts for action in list_actions(alert, now)}
    for action, label in UNDO_LABELS.items():
        if action in in_force:
            undo = parts.make_callback(actions.undo, monitor, incident.id, action)
            st.button(label, icon=":material/undo:", on_click=undo)


def _offer_silence(reader: Reader, incident: Incident) -> None:
    monitor = reader.monitor

    def silence_for(hours: int) -> None:
        actions.silence(monitor, incident.id, monitor.now() + timedelta(hours=hours))

    def silence_until() -> None:
        day, clock = st.session_state.silence_day, st.session_state.silence_time
        if day is None or clock is None:
            raise InputError("Choose the day and the time at which the silence ends.")
        actions.silence(monitor, incident.id, datetime.combine(day, clock, reader.zone).astimezone(UTC))

    with st.popover("Silence"):
        with st.container(horizontal=True):
            for label, hours in SILENCES.items():
                st.button(label, on_click=parts.make_callback(silence_for, hours))
        with st.form("silence", border=False):
            tomorrow = monitor.now().astimezone(reader.zone).date() + timedelta(days=1)
            st.date_input("Or until this day", tomorrow, key="silence_day", format="YYYY-MM-DD")
            st.time_input(f"At this time ({reader.zone.key})", time(9), key="silence_time")
            st.form_submit_button("Silence until then", on_click=parts.make_callback(silence_until))
