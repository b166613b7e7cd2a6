"""Whether a value, such as an id, occurs in what a user or a tool said."""

import json
import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

from .answer_checks import fold

# Only ASCII continues a word: Chinese and Japanese put no space around an id or a name.
_INSIDE_WORD = re.compile(r"(?<=[0-9a-z])[0-9a-z]")
_NUMBER = re.compile(r"(?<![0-9a-z])[0-9]+(?:,[0-9]{3}(?![0-9]))*(?:\.[0-9]+)?")


class Mentions:
    """All the text and numbers in the values added so far, keys too."""

    def __init__(self, *values: Any) -> None:
        self._texts: list[str] = []
        self._numbers: set[Decimal] = set()  # of the first `_scanned` texts
        self._scanned = 0
        self._unread = list(values)

    def add(self, value: Any) -> None:
        """Add a value. It is not read until something is looked up."""
        self._unread.append(value)

    def __contains__(self, value: object) -> bool:
        """Say whether the value occurs as a whole. AA12 is not in AA123, nor 5 in 5.75, but 1200 is in $1,200.00."""
        if self._unread:
            self._texts.append(fold("\n".join(map(str, walk_leaves(self._unread, keys=True)))))
            self._unread = []
        if isinstance(value, (int, float)):
            self._scan_for_numbers()
            return Decimal(str(value)).copy_abs() in self._numbers
        wanted = fold(str(value).strip())
        return not wanted or any(_has_whole_word(text, wanted) for text in reversed(self._texts))

    def _scan_for_numbers(self) -> None:
        for text in self._texts[self._scanned :]:
            for number in _NUMBER.findall(text):  # 101,102 may be one number or two
                self._numbers.update(map(Decimal, [number.replace(",", ""), *number.split(",")]))
        self._scanned = len(self._texts)


def _has_whole_word(text: str, wanted: str) -> bool:
    """Say whether `wanted` occurs in the text without beginning or ending inside a word."""
    start = -1
    while (start := text.find(wanted, start + 1)) >= 0:
        if not _INSIDE_WORD.match(text, start) and not _INSIDE_WORD.match(text, start + len(wanted)):
            return True
    return False


def walk_leaves(value: Any, keys: bool = False) -> Iterator[Any]:
    """Yield the single values inside a value. Text that is JSON is opened too, since its escapes hide what it says."""
    if isinstance(value, str):
        if "\\" in value and value.lstrip()[0] in '{["':
            try:
                yield from walk_leaves(json.loads(value), keys)
            except (ValueError, RecursionError):
                yield value
        else:
            yield value
    elif isinstance(value, (list, tuple)):
        for item in value:
            yield from walk_leaves(item, keys)
    elif isinstance(value, (dict, Mapping)):
        if keys:
            yield from value
        yield from walk_leaves(list(value.values()), keys)
    elif value is not None:
        yield value
