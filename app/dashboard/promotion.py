"""The button that makes a golden case of a run, with the draft that the reader can edit first."""

import streamlit as st

from coalmine.core.run import AgentRun
from coalmine.monitor.commands import promote
from coalmine.monitor.commands.promote import Draft

from . import parts
from .reader import Reader


def offer_promotion(reader: Reader, run: AgentRun) -> None:
    """Show the button and, once it is pressed, the draft with a button that adds it."""
    parts.show("heading", "Promote", "Make a golden case of this run, so that every round tries it.")
    if st.button("Promote to a case"):
        st.session_state.promoting = (run.agent, run.id)
        st.session_state.drafts = {}
    if st.session_state.get("promoting") != (run.agent, run.id):
        return
    with parts.show_faults():
        hint = "Optional. A new one replaces the draft."
        criterion = st.text_input("What the agent should do", placeholder=hint).strip()
        drafts: dict[str, Draft] = st.session_state.drafts
        if criterion not in drafts:  # a draft may cost a call to the judge, and every click draws the page again
            criteria = [criterion] if criterion else []
            drafts[criterion] = promote.draft(reader.monitor, reader.agent, str(run.id), None, criteria)
        _offer_draft(reader, run, drafts[criterion])


def _offer_draft(reader: Reader, run: AgentRun, draft: Draft) -> None:
    if not promote.can_add_cases(reader.monitor, reader.agent):
        parts.show("note", "This agent's cases are not in a file that Coalmine can write to. Copy this one:", "info")
        st.code(draft.text, "yaml", wrap_lines=True)
        return
    with st.form("draft", border=False):
        text = st.text_area("The case, which you can edit", draft.text, height=360)
        is_sent = st.form_submit_button("Add to the golden file", type="primary")
    if is_sent:
        file = promote.promote_edited(reader.monitor, reader.agent, str(run.id), text)
        del st.session_state.promoting
        parts.show("note", f"Added to {file.name}.", "good")
