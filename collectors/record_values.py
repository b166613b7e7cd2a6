"""Reads the plain values of a record's fields. Each reader raises InputError with the value and what is wrong."""

import re
from collections.abc import Callable
from typing import Any, get_args

from coalmine.core.errors import InputError
from coalmine.core.grade import Grade, Outcome

from .files.json_values import as_dict, as_text, cap_name
from .files.timestamps import parse_time
from .transcripts.usage import MAX_COST_USD, MAX_COUNT, MAX_LATENCY_MS

MAX_SCORES = 50  # each name becomes a series of its own

_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_YES_NO = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def quote_value(value: Any) -> str:
    text = repr(value) if isinstance(value, str) else as_text(value)
    return text if len(text) <= 60 else f"{text[:60]}…"


def read_name(value: Any) -> str | None:
    if type(value) is str:
        return cap_name(value.strip()) or None
    if isinstance(value, dict | list | bool):
        raise InputError(f"{quote_value(value)} is not text or a number")
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return cap_name(str(value).strip()) or None


def make_choice_reader(choices: Any) -> Callable[[Any], str]:
    allowed = get_args(choices)

    def read(value: Any) -> str:
        if (word := str(value).strip().lower()) not in allowed:
            raise InputError(f"{quote_value(value)} is not one of {', '.join(allowed)}")
        return word

    return read


def _read_number(value: Any, limit: float) -> float:
    if isinstance(value, str):
        if limit > 1 and _THOUSANDS.fullmatch(value.strip()) and "," in value:
            raise InputError(
                f"{quote_value(value)} is ambiguous: write it with no thousands separator and a decimal point"
            )
        try:
            value = float(value.replace(",", "."))
        except ValueError:
            raise InputError(f"{quote_value(value)} is not a number") from None
    if type(value) not in (int, float) or not 0 <= value <= limit:
        raise InputError(f"{quote_value(value)} is not a number from 0 to {limit:,.0f}")
    return float(value)


def read_whole_number(value: Any) -> int:
    if type(value) is int and 0 <= value <= MAX_COUNT:
        return value
    if isinstance(value, str) and _THOUSANDS.fullmatch(value.strip()):
        value = re.sub("[.,]", "", value)  # a count has no decimals
    number = _read_number(value, MAX_COUNT)
    if not number.is_integer():
        raise InputError(f"{quote_value(value)} is not a whole number")
    return int(number)


def read_latency(value: Any) -> float:
    return _read_number(value, MAX_LATENCY_MS)


def read_cost(value: Any) -> float:
    return _read_number(value, MAX_COST_USD)


def read_flag(value: Any) -> bool:
    if (flag := _YES_NO.get(str(value).strip().lower())) is None:
        raise InputError(f"{quote_value(value)} is not true or false")
    return flag


def read_time(value: Any) -> Any:
    try:
        return parse_time(value)
    except InputError as error:
        raise InputError(f"{quote_value(value)} {error}") from None


def read_error(value: Any) -> str | None:
    return as_text(value) if value else None


def read_by_name(value: Any) -> dict[str, Any]:
    """Read an object of scores or grades, leaving out the empty ones."""
    if not isinstance(value, dict):
        raise InputError(f"{quote_value(value)} is not an object")
    if len(value) > MAX_SCORES:
        raise InputError(f"more than {MAX_SCORES} names")
    return {name: item for key, item in value.items() if item not in (None, "") and (name := read_name(key))}


def read_score(value: Any) -> float:
    return float(value) if isinstance(value, bool) else _read_number(value, 1)


def read_grade(value: Any) -> Grade:
    grade = as_dict(value)
    outcome: Any = make_choice_reader(Outcome)(grade.get("outcome", value))
    given = outcome == "pass" if grade.get("score") is None else grade["score"]
    score = None if outcome == "ungraded" else read_score(given)
    return Grade(outcome, score, as_text(grade.get("reason") or ""), read_name(grade.get("version") or "") or "")
