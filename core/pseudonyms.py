"""What stands in for a redacted value, such as `<email:3f2a9c1b7d04>`."""

import re
from collections.abc import Mapping
from typing import Any

import orjson

PSEUDONYM = re.compile(r"<(?:email|phone|card|key|user|redacted|withheld):[0-9a-f]{12}>")


def make_pseudonym(kind: str, digest: bytes) -> str:
    """Return the text that replaces a redacted value of this kind and hash."""
    return f"<{kind}:{digest[:6].hex()}>"


def find_pseudonyms(value: Any) -> set[str]:
    """Return the pseudonyms that occur anywhere in a JSON value."""
    return set(PSEUDONYM.findall(write_json(value)))


def write_json(value: Any) -> str:
    """Return a value as JSON, in which all of its texts can be searched at once."""
    return orjson.dumps(value, default=_make_plain, option=orjson.OPT_NON_STR_KEYS).decode()


def _make_plain(value: Any) -> Any:
    return dict(value) if isinstance(value, Mapping) else str(value)
