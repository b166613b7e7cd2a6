"""What a search for text matches in a run's stored contents."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import orjson

from coalmine.core.escapes import unescape_json

_TERM = re.compile(r'"([^"]+)"|(\S+)')
_NOT_WORDS = frozenset({"model_calls", "latency_ms", "after_turn"})  # figures that Coalmine keeps among the contents


class TextMatch:
    """Matches contents that hold every word of a text, in any order and letter case, or else any of its disguises.

    Words in double quotes must stand together. Only values count, since every run has keys such as `error`.
    """

    def __init__(self, text: str, disguises: Iterable[str] = ()) -> None:
        terms = [phrase or word for phrase, word in _TERM.findall(text.casefold())]
        others = [[each.casefold()] for each in disguises if each != text and not each.startswith("<user:")]
        self._choices = [terms, *others]
        self._escaped = [[orjson.dumps(term).decode()[1:-1] for term in terms] for terms in self._choices]

    def matches(self, contents: str) -> bool:
        """Say whether a run's contents match. They are given as their stored JSON."""
        # Parsing is slow, so the JSON's own text first rules out nearly all runs.
        if not _holds_any(unescape_json(contents).casefold(), self._escaped):
            return False
        return _holds_any("\n".join(_list_values(orjson.loads(contents))).casefold(), self._choices)


def _holds_any(text: str, choices: list[list[str]]) -> bool:
    return any(all(term in text for term in terms) for terms in choices)


def _list_values(document: Any) -> Iterator[str]:
    waiting = [document]
    while waiting:
        value = waiting.pop()
        if isinstance(value, str):
            yield unescape_json(value)
        elif isinstance(value, dict):
            waiting += [each for key, each in value.items() if key not in _NOT_WORDS]
        elif isinstance(value, list):
            waiting += value
        elif value is not None:
            yield str(value)
