"""Reads YAML strictly, and remembers where each value stood.

Only what JSON would call a number, true, false or null is one. `no`, `007`, `12:30` and `2026-01-02` stay the text that
was typed, which is what an agent sends.

PyYAML only parses, and the values are built here. The loaders of PyYAML and ruamel.yaml do not keep these rules, and
the one that knows each value's line is many times slower.
"""

import math
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from coalmine.core.errors import InputError

from .text_files import read_text

MAX_DEPTH = 64
MAX_ALIASED = 5_000_000  # characters and values that a file's aliases may expand to

Keys = tuple[str | int, ...]

_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,99}")
_DECIMAL = re.compile(r"-?((0|[1-9][0-9]*)?\.[0-9]+([eE][-+]?[0-9]+)?|[1-9][eE][-+][0-9]+)")
_NUMBER_SIGN = re.compile(r" (#[A-Za-z-]{0,9}\d[\w-]*)")  # as in: Where is order #A100?
_NO_COLON = re.compile(r" *[,}]")
_Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


@dataclass
class YamlFile:
    """A file's value, with the line and the spelling of each part."""

    value: Any = None
    lines: dict[Keys, int] = field(default_factory=dict)
    spellings: dict[Keys, str] = field(default_factory=dict)  # numbers and booleans as typed: 1.50, not 1.5

    def find_line(self, *keys: str | int) -> int:
        """Return the line of the value at these keys and indexes, or of the nearest one above it that exists."""
        while keys and keys not in self.lines:
            keys = keys[:-1]
        return self.lines.get(keys, 1)


class YamlError(InputError):
    """An error in YAML text, with its line."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line


def read_yaml(path: Path, free_text: Collection[str] = ()) -> YamlFile:
    """Read a YAML file. An InputError names the file and the line.

    Text that YAML has probably cut short is refused: anywhere, or only under the keys named as `free_text`.
    """
    try:
        return parse_yaml(read_text(path), free_text)
    except YamlError as error:
        raise InputError(f"{path}, line {error.line}: {error}") from None


def parse_yaml(text: str, free_text: Collection[str] = ()) -> YamlFile:
    """Parse YAML text as `read_yaml` does. Raises YamlError."""
    try:
        return _Builder(text, free_text).build_document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        start = f" ({error.context}, from line {error.context_mark.line + 1})" if error.context_mark else ""
        hint = _suggest_fix(text, str(error.problem))
        raise YamlError(line, f"not valid YAML: {error.problem}{start}{hint}") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, max(text.find(chr(error.character)), 0)) + 1
        raise YamlError(line, f"not valid YAML: it holds the control character {error.character:#04x}") from None


def _suggest_fix(text: str, problem: str) -> str:
    if re.search(r"^ *\t", text, re.MULTILINE):
        return "; indent with spaces, not tabs"
    if re.search(r"(?m)(^|[:-]) *\xa0", text):
        return "; YAML does not read a no-break space as a space"
    if "mapping values" in problem:
        return "; put text that holds a colon in quotes"
    return ""


class _Anchored(NamedTuple):
    """A value with an anchor, and what each alias to it adds to the file."""

    value: Any
    size: int  # characters and values
    height: int  # levels of nesting


class _Builder:
    """Builds values from the parser's events, so that nesting and aliases are refused before they cost anything."""

    def __init__(self, text: str, free_text: Collection[str]) -> None:
        self.free_text = free_text
        self.events: Iterator[Any] = yaml.parse(text, _Loader)
        self.rows = re.split("\r\n|[\r\n\x85\u2028\u2029]", text)
        self.file = YamlFile()
        self.anchors: dict[str, _Anchored] = {}
        self.size = 0  # characters and values so far, with aliases expanded
        self.aliased = 0  # the part of `size` that came from aliases
        self.deepest = 0  # the deepest level reached within the value that is being built

    def build_document(self) -> YamlFile:
        """Build the one document that the text may hold."""
        for event in self.events:
            if isinstance(event, yaml.DocumentStartEvent):
                first = next(self.events)
                if self.file.value is None:
                    self.file.value = self._build_value(first, ())
                elif self._build_value(first, ()) is not None:
                    raise YamlError(_get_line(event), "a second YAML document starts here; remove the ---")
        return self.file

    def _build_value(self, event: Any, keys: Keys) -> Any:
        self.file.lines.setdefault(keys, _get_line(event))
        if isinstance(event, yaml.AliasEvent):
            return self._expand_alias(event, keys)
        if event.tag not in (None, "!", "tag:yaml.org,2002:str"):
            raise YamlError(_get_line(event), f"the tag {event.tag} is not supported; if it is text, put it in quotes")
        size_before, deepest_before = self.size, self.deepest
        self.deepest = 0
        self._add_size(event, 1, len(keys))
        if isinstance(event, yaml.ScalarEvent):
            value = self._build_scalar(event, keys)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._build_value(item, (*keys, index)) for index, item in enumerate(self._read_children())]
        else:
            value = self._build_mapping(keys)
        if event.anchor:
            self.anchors[event.anchor] = _Anchored(value, self.size - size_before, self.deepest - len(keys))
        self.deepest = max(self.deepest, deepest_before)
        return value

    def _read_children(self) -> Iterator[Any]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield event

    def _build_scalar(self, event: Any, keys: Keys) -> Any:
        text: str = event.value
        self.size += len(text)
        if event.style or event.tag:
            return text
        value: Any
        if text.lower() in _WORDS:
            value = _WORDS[text.lower()]
        elif _INTEGER.fullmatch(text):
            value = int(text)
        elif _DECIMAL.fullmatch(text) and math.isfinite(float(text)):
            value = float(text)
        else:
            if cut := self._match_after(_NUMBER_SIGN, event):
                self._refuse_cut_text(
                    keys, f"{cut[1]} starts a comment; put the text in quotes, or a space after the #"
                )
            return text
        if value is not None:
            self.file.spellings[keys] = text
        return value

    def _build_mapping(self, keys: Keys) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for event in self._read_children():
            if not isinstance(event, yaml.ScalarEvent):
                raise YamlError(_get_line(event), "a key must be text; put a value that starts with { or [ in quotes")
            key = event.value
            if key in own:
                raise YamlError(
                    _get_line(event), f"the key {key!r} is already on line {self.file.find_line(*keys, key)}"
                )
            self.size += len(key)
            self.file.lines[(*keys, key)] = _get_line(event)
            value = self._build_value(next(self.events), (*keys, key))
            if value is None and self._match_after(_NO_COLON, event):
                self._refuse_cut_text((*keys, key), f"{key!r} is a key with no value; put text with a comma in quotes")
            if key != "<<" or event.style:
                own[key] = value
                continue
            for source in value if isinstance(value, list) else [value]:
                if not isinstance(source, dict):
                    raise YamlError(_get_line(event), "<< merges only objects of keys and values")
                merged = source | merged
        return merged | own

    def _refuse_cut_text(self, keys: Keys, cause: str) -> None:
        """Refuse text that was probably cut short, if the check applies at these keys."""
        if not self.free_text or any(key in self.free_text for key in keys):
            raise YamlError(self.file.find_line(*keys), cause)

    def _match_after(self, pattern: re.Pattern[str], event: Any) -> re.Match[str] | None:
        return pattern.match(self.rows[event.end_mark.line], event.end_mark.column)

    def _expand_alias(self, event: Any, keys: Keys) -> Any:
        anchored = self.anchors.get(event.anchor)
        if anchored is None:
            raise YamlError(_get_line(event), f"*{event.anchor} names no anchor; if it is text, put it in quotes")
        self.aliased += anchored.size
        if self.aliased > MAX_ALIASED:
            raise YamlError(_get_line(event), f"aliases expand to over {MAX_ALIASED:,} characters and values")
        self._add_size(event, anchored.size, len(keys) + anchored.height)
        return anchored.value

    def _add_size(self, event: Any, size: int, depth: int) -> None:
        """Count a value's size and depth, and refuse it if it is nested too deeply."""
        if depth > MAX_DEPTH:
            raise YamlError(_get_line(event), f"nested more than {MAX_DEPTH} levels deep")
        self.size += size
        self.deepest = max(self.deepest, depth)


def _get_line(event: Any) -> int:
    return int(event.start_mark.line) + 1
