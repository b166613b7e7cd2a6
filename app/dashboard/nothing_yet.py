"""What a page says when there are no runs to show: why, and what to do next."""

import json
import shlex
from urllib.parse import urljoin, urlsplit

import streamlit as st

from coalmine.app.display.cells import Cell
from coalmine.app.server.access import name_token_for_runs
from coalmine.monitor.views.view import read_extents

from . import parts
from .reader import Reader


def explain_no_runs(reader: Reader) -> None:
    """Say why the reader's view has no runs, and how to get some."""
    agent, source = reader.agent, reader.source
    found = read_extents(reader.monitor, agent)
    settings = reader.monitor.config.agents[agent]
    if source in found:
        last = found[source][1]
        link = Cell("Show all time", href=reader.link_to(_get_page_name(), range="all", until=None))
        advice = f"The last one started at {reader.format_time(last)}, {last.astimezone(reader.zone).year}."
        parts.show("empty", f"No {source} runs in this time range", advice, link=link)
        return
    option = f"--agent {shlex.quote(agent)}"
    if source == "traffic" or not settings.kind:
        advice = (
            "Post run records, export OpenTelemetry traces to /v1/traces, or load recorded runs with "
            "`coalmine import`. This command sends one example run:"
        )
        command = _write_curl(reader)
    elif not settings.golden:
        advice = "Name the agent's cases with the key `golden` in coalmine.yaml, and try them:"
        command = "coalmine check"
    elif source == "gate":
        advice = "The gate tries the agent before a change is merged."
        command = f"coalmine gate {option}"
    else:
        advice = "Rounds run on the agent's schedule. To run one now:"
        command = f"coalmine run {option}"
    other = next((Cell(f"Show its {it} runs", href=reader.link_to(_get_page_name(), source=it)) for it in found), None)
    missing = f"{source} runs" if found else "runs"
    parts.show("empty", f"{agent} has no {missing} yet", advice, command, other)


def _write_curl(reader: Reader) -> str:
    """Return a command that posts one run of the reader's agent, with the token if the server asks for one."""
    address = urljoin(reader.monitor.config.public_url or st.context.url or "", "/api/v1/runs")
    record = json.dumps({"agent": reader.agent, "input": "Hello", "final_answer": "Hi."}, ensure_ascii=False)
    token = name_token_for_runs()
    options = [f'-H "Authorization: Bearer ${token}"'] if token else []
    options += ["-H 'Content-Type: application/json'", f"-d {shlex.quote(record)}"]
    return " \\\n  ".join([f"curl {shlex.quote(address)}", *options])


def _get_page_name() -> str:
    return urlsplit(st.context.url or "").path.rpartition("/")[2]
