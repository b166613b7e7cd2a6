"""Whether a value, such as an id, occurs in what a user or a tool said."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from .answer import fold

# Only ASCII continues a word: Chinese and Japanese put no space around an id or a name.
_WORD = "0-9a-z"
_GROUPED_DIGITS = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")


def searchable(value: Any) -> str:
    """All the text and numbers in a value, keys too, made ready for `mentions`."""
    return fold("\n".join(str(leaf) for leaf in leaves(value, keys=True)))


def mentions(text: str, value: str | float) -> bool:
    """Whether `value` stands in `text` as a whole: AA12 is not in AA123, nor 5 in 5.75."""
    if isinstance(value, str):
        wanted = fold(value.strip())
        before = f"(?<![{_WORD}])" if re.match(f"[{_WORD}]", wanted) else ""
        after = f"(?![{_WORD}])" if re.match(f"[{_WORD}]", wanted[-1:]) else ""
        return wanted in text and re.search(before + re.escape(wanted) + after, text) is not None
    digits = str(value).removesuffix(".0")
    zeros = "0*" if "." in digits else r"(\.0+)?"
    number = re.compile(rf"(?<![{_WORD}])(?<!\d\.)0{{0,3}}{re.escape(digits)}{zeros}(?!\.?\d)")
    return bool(number.search(text) or number.search(_GROUPED_DIGITS.sub("", text)))


def leaves(value: Any, keys: bool = False) -> Iterator[Any]:
    """The single values inside a value. Text that is JSON is opened too, since its escapes hide what it says."""
    if isinstance(value, Mapping):
        if keys:
            yield from value
        value = list(value.values())
    if isinstance(value, (list, tuple)):
        for item in value:
            yield from leaves(item, keys)
    elif isinstance(value, str) and "\\" in value and value.lstrip()[0] in '{["':
        try:
            yield from leaves(json.loads(value), keys)
        except (ValueError, RecursionError):
            yield value
    elif value is not None:
        yield value
