"""The checks of an answer's text and of its JSON, for a case's `expect_answer` and for the `rules`."""

import json
import re
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NoReturn

from coalmine.core.errors import InputError
from coalmine.core.matching import format_value, list_differences, matches

if TYPE_CHECKING:
    from .json_schemas import JsonSchema

_AS_TYPED = {"\xa0": " ", "\u202f": " ", "\u2018": "'", "\u2019": "'", "\u201c": '"', "\u201d": '"', "\u2011": "-"}
_LANGUAGE = re.compile(r"[A-Za-z][\w-]*(?=\s*[\n{\[])")  # as in ```json
_NO_JSON: Any = object()


def find_answer_faults(answer: str, checks: Mapping[str, Any]) -> Iterator[str]:
    """Yield a reason for each check that the answer fails. Raises TimeoutError when a pattern takes too long."""
    folded, got = fold(answer), format_value(answer)
    for text in checks.get("contains", ()):
        if fold(text) not in folded:
            yield f"expected an answer containing {format_value(text)}, got {got}"
    for text in checks.get("not_contains", ()):
        if fold(text) in folded:
            yield f"expected an answer without {format_value(text)}, got {got}"
    json_checks = {key: checks[key] for key in ("equals", "json", "json_schema") if key in checks}
    if isinstance(checks.get("equals"), str) and json_checks.pop("equals").strip() != answer.strip():
        yield f"expected the answer {format_value(checks['equals'])}, got {got}"
    if json_checks:
        yield from _find_json_faults(answer, json_checks)
    for pattern in checks.get("regex", ()):
        if not matches({"$regex": pattern}, answer):
            yield f"expected an answer that matches {format_value(pattern)}, got {got}"


def load_answer_schema(schema: Any) -> "JsonSchema":
    """Return an answer's schema, ready for use. Raises InputError if it is no valid schema."""
    if isinstance(schema, str):
        raise InputError(f"the schema in {schema} was not read; load the case with load_cases")
    return _compile_schema(json.dumps(schema))


def fold(text: str) -> str:
    """Normalise text, so that letter case, typography and the encoding of accents do not count."""
    if text.isascii():
        return text.lower()
    text = unicodedata.normalize("NFC", text.casefold())
    for printed, typed in _AS_TYPED.items():
        text = text.replace(printed, typed)
    return text


def _find_json_faults(answer: str, checks: Mapping[str, Any]) -> Iterator[str]:
    value = _parse_json(answer)
    if value is _NO_JSON:
        wanted = format_value(checks["equals"]) if "equals" in checks else "JSON"
        yield f"expected {wanted} as the answer, got {format_value(answer)}"
        return
    if "equals" in checks and not _is_same_json(checks["equals"], value):
        yield f"expected the answer {format_value(checks['equals'])}, got {format_value(value)}"
    if "json" in checks:
        yield from list_differences(checks["json"], value, "answer")
    if "json_schema" in checks and (fault := load_answer_schema(checks["json_schema"]).find_fault(value)):
        yield fault


def _parse_json(answer: str) -> Any:
    """Return the JSON that is the whole answer, or else that of its last code fence which holds JSON."""
    fenced = [_strip_language(block) for block in answer.split("```")[1:-1:2]]
    # The JSON may itself hold a fence, in a text. So all between the first mark and the last is tried too.
    outermost = _strip_language(answer.partition("```")[2].rpartition("```")[0])
    for text in (answer, outermost, *reversed(fenced)):
        with suppress(ValueError, RecursionError):
            return json.loads(text, parse_constant=_refuse_constant)
    return _NO_JSON


def _strip_language(block: str) -> str:
    return block[named.end() :] if (named := _LANGUAGE.match(block)) else block


def _refuse_constant(word: str) -> NoReturn:
    raise ValueError(f"{word} is not JSON")


def _is_same_json(one: Any, other: Any) -> bool:
    """Say whether two JSON values are equal. 1 equals 1.0, but not true."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_is_same_json(one[key], other[key]) for key in one)
    if isinstance(one, (list, tuple)) and isinstance(other, list):
        return len(one) == len(other) and all(map(_is_same_json, one, other))
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


@lru_cache(maxsize=256)
def _compile_schema(text: str) -> "JsonSchema":
    from .json_schemas import JsonSchema

    return JsonSchema(json.loads(text), "the answer")
