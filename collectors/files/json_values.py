"""Looks safely into JSON values from outside, and makes them fit for any database."""

import dataclasses
import hashlib
import json
import math
import re
from collections.abc import Mapping
from datetime import date, time
from decimal import Decimal
from enum import Enum
from typing import Any

from coalmine.core.errors import InputError

MAX_DEPTH = 100
MAX_NAME = 200  # characters; names and ids become index keys
TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def clean(value: Any, depth: int = 0) -> Any:
    """Return the value as plain JSON that PostgreSQL and orjson accept.

    NaN becomes null, and an integer past 64 bits becomes text. Raises InputError if it is nested too deeply.
    """
    kind = type(value)
    if kind is str:
        return value if value.isascii() and "\0" not in value else clean_text(value)  # spares most texts a call
    if value is None or kind is bool:
        return value
    if kind is int:
        return value if -(2**63) <= value < 2**63 else str(Decimal(value))
    if kind is float:
        return value if math.isfinite(value) else None
    if depth >= MAX_DEPTH:
        raise InputError(TOO_DEEP)
    if kind is dict:
        return {clean_text(str(key)): clean(item, depth + 1) for key, item in value.items()}
    if kind is list:
        return [clean(item, depth + 1) for item in value]
    plain = _convert_object(value)
    return clean(plain, depth if type(plain) in (dict, list) else depth + 1)


def clean_part(value: Any) -> Any:
    """Clean a call's arguments or result. If it is nested too deeply, a note replaces it and the run is kept."""
    try:
        return clean(value, depth=3)  # as deep as they stand in a record
    except InputError:
        return f"[{TOO_DEEP}]"


def clean_text(text: str) -> str:
    """Replace the characters that databases refuse: NUL and lone surrogates."""
    return text if text.isascii() and "\0" not in text else _UNSTORABLE.sub("\ufffd", text)


def _convert_object(value: Any) -> Any:
    """Return the nearest JSON type to an object that a Python agent returned."""
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="replace")
    if isinstance(value, float | Decimal):
        return float(value)
    if isinstance(value, int):
        return int(value)
    if not isinstance(value, type):
        if dataclasses.is_dataclass(value):
            return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        for method in ("model_dump", "_asdict", "tolist"):  # pydantic, named tuples, numpy
            if hasattr(value, method):
                return getattr(value, method)()
    if isinstance(value, list | tuple | set | frozenset):
        return list(value)
    return "".join(str(value))  # an exact str, also for a subclass


def cap_name(name: str) -> str:
    """Shorten a name to MAX_NAME characters. Names that differ still differ."""
    if len(name) <= MAX_NAME:
        return name
    return f"{name[: MAX_NAME - 17]}~{digest(name)[:16]}"


def digest(text: str) -> str:
    """Return a hash of the text, as 32 hex digits."""
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=16).hexdigest()


def decode_json(value: Any) -> Any:
    """Return the object or array that a string holds. Anything else, such as cut-off JSON, is returned as it is."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        try:
            return json.loads(value)
        except (ValueError, RecursionError):
            pass
    return value


def as_text(value: Any) -> str:
    """Return text as it is, and any other value as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def as_dict(value: Any) -> dict[str, Any]:
    """Return the value if it is a dict, or else an empty one."""
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    """Return the value if it is a list, or else an empty one."""
    return value if isinstance(value, list) else []


def as_str(value: Any) -> str | None:
    """Return the value if it is text that is not empty, or else None."""
    return value if isinstance(value, str) and value else None


def dig(value: Any, *keys: str) -> Any:
    """Return the value under these nested keys, or None if the path does not exist."""
    for key in keys:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def get_first(values: Mapping[str, Any], *keys: str) -> Any:
    """Return the value of the first of these keys whose value is not None."""
    for key in keys:
        if key in values and (value := values[key]) is not None:  # `in` is quicker than `get`, and most keys are absent
            return value
    return None


def as_name(value: Any) -> str | None:
    """Return text or a whole number as a name that is fit to store, or None for anything else."""
    return cap_name(clean_text(str(value).strip())) or None if type(value) in (str, int) else None
