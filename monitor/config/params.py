"""`params`: the user's own arguments for litellm, and through it for a model's provider."""

import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, JsonValue, WithJsonSchema

_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD|AUTHORIZATION|CREDENTIAL", re.IGNORECASE)
# Coalmine's deadlines, counts and readers of replies depend on these.
_RESERVED = {
    *("model", "messages", "tools", "n", "stream", "timeout", "drop_params"),
    *("max_retries", "num_retries", "fallbacks", "caching", "mock_response"),
}
_OWN_KEYS = {"api_base": "api_base", "base_url": "api_base", "api_key": "api_key"}


def _check_params(params: dict[str, Any]) -> dict[str, Any]:
    for name in params:
        if name in _OWN_KEYS:
            raise ValueError(f"{name} does not go here; write `{_OWN_KEYS[name]}` beside `params`")
        if name in _RESERVED:
            raise ValueError(f"{name} cannot be passed on, since Coalmine sets it itself")
    headers = params.get("extra_headers") or {}
    if not isinstance(headers, dict) or not all(isinstance(value, str) for value in headers.values()):
        raise ValueError("extra_headers takes names with text; put a number in quotes")
    return params


Params = Annotated[dict[str, JsonValue], AfterValidator(_check_params), WithJsonSchema({"type": "object"})]


def list_secrets(values: Mapping[str, Any]) -> Iterator[str]:
    """Yield the texts, at any depth, whose name suggests a key."""
    for name, value in values.items():
        if isinstance(value, Mapping):
            yield from list_secrets(value)
        elif _is_secret(name, value):
            yield value


def identify_params(params: Mapping[str, Any]) -> list[Any]:
    """Return what the params add to the hash of a judge or a probe.

    Without params that is nothing, so that stored hashes still match. A new key does not change it.
    """
    settings = _drop_secrets(params)
    return [settings] if settings else []


def _drop_secrets(values: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: _drop_secrets(value) if isinstance(value, Mapping) else value
        for name, value in values.items()
        if not _is_secret(name, value)
    }


def _is_secret(name: str, value: Any) -> bool:
    return isinstance(value, str) and bool(_SECRET_NAME.search(name))  # `max_tokens` is a number
