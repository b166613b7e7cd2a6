"""Marks our trials, so that an agent can sandbox them and their traces are not taken for traffic."""

import secrets
from collections.abc import Mapping
from typing import Any

HEADER = "X-Coalmine-Source"
VARIABLE = "COALMINE_SOURCE"
MODEL_VARIABLE = "COALMINE_MODEL"  # the candidate of `compare --model`
ATTRIBUTE = "coalmine.source"
# We cannot set the resource attributes of an agent's server. But it keeps the trace id that we send, so that is marked.
TRACE_PREFIX = "c0a1c0a1c0a1"


def is_ours(trace_id: str, attributes: Mapping[str, Any]) -> bool:
    """Return whether a trace comes from one of our trials.

    `trace_id` is in hex, and `attributes` are those of its resource or of one of its spans.
    """
    return trace_id.lower().startswith(TRACE_PREFIX) or attributes.get(ATTRIBUTE) in ("canary", "gate")


def mark_headers(source: str) -> dict[str, str]:
    """Return the headers that mark one run's requests. Each call starts a new trace."""
    return {
        HEADER: source,
        "traceparent": f"00-{TRACE_PREFIX}{secrets.token_hex(10)}-{secrets.token_hex(8)}-01",
        "baggage": f"{ATTRIBUTE}={source}",
    }


def mark_environment(environment: Mapping[str, str], source: str) -> dict[str, str]:
    """Return the environment with the variables that mark a process's runs."""
    attributes = filter(None, [environment.get("OTEL_RESOURCE_ATTRIBUTES"), f"{ATTRIBUTE}={source}"])
    return {**environment, VARIABLE: source, "OTEL_RESOURCE_ATTRIBUTES": ",".join(attributes)}
