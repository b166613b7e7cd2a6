"""What a span says of its run's setting: the session, the user, the environment, and the application's own values."""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

from coalmine.collectors.files.json_values import as_dict, as_name, as_text, cap_name, decode_json, get_first
from coalmine.core.run import CALLS_UNREAD, CONTENT_MISSING

MOST_CUSTOM = 32  # values in one run
LONGEST_CUSTOM = 1000  # characters

# The keys of a step's `about`, and the attributes for each. Frameworks make up a conversation's id if they are given
# none, so it counts only where no span names a session.
_ATTRIBUTES = {
    "session_id": ("session.id", "langfuse.session.id"),
    "conversation_id": ("pydantic_ai.root_conversation_id", "gen_ai.conversation.id"),
    "user_id": ("user.id", "langfuse.user.id", "enduser.id", "enduser.pseudo.id", "user.email"),
    "environment": ("deployment.environment.name", "deployment.environment", "langfuse.environment"),
}
# The same among the application's own values.
_OWN_KEYS = {
    "session_id": ("session_id", "sessionId", "langfuse_session_id"),
    "conversation_id": ("thread_id", "conversation_id"),
    "user_id": ("user_id", "userId", "langfuse_user_id", "trace_user_id"),
    "environment": ("environment", "trace_environment"),
}
_READ = frozenset(key for keys in _ATTRIBUTES.values() for key in keys)
_LIFTED = frozenset(key for name, keys in _OWN_KEYS.items() for key in keys if name != "conversation_id")
_OURS = frozenset({CALLS_UNREAD, CONTENT_MISSING, "earlier_tools", "llm_calls", "service", "trace_ids"})

# Under these prefixes, libraries pass on what the application gave them.
_WRAPPERS = (
    "langfuse.trace.metadata.",
    "traceloop.association.properties.",
    "ai.telemetry.metadata.",
    "langsmith.metadata.",
    "metadata.",
)
_OBJECTS = ("metadata", "langfuse.trace.metadata", "logfire.metadata")
_TAGS = ("langfuse.trace.tags", "tag.tags")
_FRAMEWORK_KEYS = ("langgraph_", "ls_", "lc_", "checkpoint_")  # which LangChain adds to the application's
# The first parts of the keys that conventions and libraries define.
_NAMESPACES = """
    agent agent_name ai anthropic aws client cloud coalmine code container db deployment embedding enduser error event
    event_loop exception final_result gcp gen_ai git graph host http input k8s langfuse langsmith llm logfire mcp
    message messaging model_name model_request_parameters net network openai openinference operation os otel output
    process prompt pydantic_ai request_data reranker resource response_data retrieval rpc server service system_prompt
    tag telemetry thread tool tool_arguments tool_response traceloop url user_agent vcs all_messages_events events
    annotations trace
"""
_STANDARD = frozenset(_NAMESPACES.split())


def read_context(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keys of a step's `about` that these attributes give. The application's own are under `metadata`."""
    own: dict[str, Any] = {}
    for key, value in attributes.items():
        if key.startswith("gen_ai."):  # most are, so this spares them the tests below
            continue
        if key in _OBJECTS:
            own |= as_dict(decode_json(value))
        elif key.startswith(_WRAPPERS):
            name = next(key.removeprefix(prefix) for prefix in _WRAPPERS if key.startswith(prefix))
            own[name] = _unquote(value) if key.startswith("langfuse.") else value
        elif key in _TAGS:
            own["tags"] = decode_json(value)
        elif key.partition(".")[0] not in _STANDARD and key not in _READ:
            own[key] = value
    context = read_own_values(own) if own else {}
    if not _READ.isdisjoint(attributes):
        context |= _read_names(attributes, _ATTRIBUTES)
    return context


def read_own_values(own: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keys of a step's `about` for an application's own values, some of which may name its user."""
    rest = (
        (cap_name(key), _cap_value(value))
        for key, value in own.items()
        if value not in (None, "") and key not in _LIFTED and key not in _OURS and not key.startswith(_FRAMEWORK_KEYS)
    )
    custom = dict(islice(rest, MOST_CUSTOM))
    return _read_names(own, _OWN_KEYS) | ({"metadata": custom} if custom else {})


def merge_abouts(abouts: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """Return what several steps say of their run, as fields of its record. Where they differ, the first counts."""
    merged: dict[str, Any] = {}
    custom: dict[str, Any] = {}
    for about in filter(None, abouts):
        merged = {**about, **merged}
        for key, value in as_dict(about.get("metadata")).items():
            if len(custom) < MOST_CUSTOM:
                custom.setdefault(key, value)
    if conversation_id := merged.pop("conversation_id", None):
        merged.setdefault("session_id", conversation_id)
    return merged | {"metadata": custom}


def read_environment(value: Any) -> str | None:
    """Return an environment's name. Langfuse writes `default` where none was set."""
    return None if value == "default" else as_name(value)


def _read_names(values: Mapping[str, Any], keys: Mapping[str, tuple[str, ...]]) -> dict[str, Any]:
    found = {name: as_name(get_first(values, *spellings)) for name, spellings in keys.items()}
    found["environment"] = read_environment(found["environment"])
    return {name: value for name, value in found.items() if value}


def _unquote(value: Any) -> Any:
    """Return a value that Langfuse's SDK has written as JSON. Earlier versions write text as it is."""
    held = decode_json(f"[{value}]") if isinstance(value, str) and value.startswith(('"', "{", "[")) else None
    return held[0] if isinstance(held, list) and len(held) == 1 else value


def _cap_value(value: Any) -> Any:
    """Leave out a long value as a whole, since redaction would not recognise half an address."""
    length = len(as_text(value)) if isinstance(value, str | list | dict | bytes) else 0
    return value if length <= LONGEST_CUSTOM else f"[{length:,} characters were left out]"
