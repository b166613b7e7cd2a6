"""Reading `coalmine.yaml`, with errors that name the line."""

import os
import re
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from ...evals.errors import InputError
from .root import Config

FILE_NAME = "coalmine.yaml"
MOST_VALUES = 100_000
VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")

Place = tuple[str | int, ...]


def find_config(path: Path | None = None) -> Path | None:
    """The named file, else the working folder's, if there is one."""
    return path or next((file for file in (Path(FILE_NAME), Path("coalmine.yml")) if file.exists()), None)


def load_config(path: Path | None = None) -> Config:
    found = find_config(path)
    if found is None:
        raise InputError(f"there is no {FILE_NAME} here; name one with --config, or write one with `coalmine init`")
    lines: dict[Place, int] = {}
    try:
        loader = yaml.SafeLoader(found.read_bytes())
        node = loader.get_single_node()
        data = _Reader(loader, lines).value(node, ()) if node else {}
    except OSError as error:
        raise InputError(f"{found}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:  # its own text quotes the line, which may hold a key
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{found}, line {line}: {error.problem}") from None
    except yaml.YAMLError:
        raise InputError(f"{found}: not UTF-8 text") from None
    except RecursionError:
        raise InputError(f"{found}: nested too deeply") from None
    return parse_config(data, found.absolute().parent, str(found), lines)


def parse_config(data: Any, folder: Path, name: str = FILE_NAME, lines: Mapping[Place, int] | None = None) -> Config:
    if not isinstance(data, dict):
        raise InputError(f"{name}: expected keys such as `agents:` at the top")
    zone = str(data.get("timezone") or "UTC")
    try:
        ZoneInfo(zone)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(f"{name}: timezone {zone!r} is unknown; write it like Europe/Berlin") from None
    try:
        return Config.model_validate(data, context={"folder": folder, "timezone": zone})
    except ValidationError as error:
        problems = [problem for problem in error.errors() if problem["loc"][-1:] != ("literal[False]",)]
        raise InputError("\n".join(_describe(problem, name, lines or {}) for problem in problems)) from None


def _describe(problem: ErrorDetails, name: str, lines: Mapping[Place, int]) -> str:
    place = tuple(step for step in problem["loc"] if not str(step).endswith(("Config", "]")))  # union members' tags
    if problem["type"] == "unknown_key":
        place += (problem["ctx"]["key"],)
    line = next((lines[place[:depth]] for depth in range(len(place), 0, -1) if place[:depth] in lines), None)
    cause = {
        "missing": "this key is required",
        "model_type": "expected keys and values here",
        "string_pattern_mismatch": "write it as module:function",
    }.get(problem["type"], problem["msg"].removeprefix("Value error, "))
    return ": ".join(filter(None, [f"{name}, line {line}" if line else name, ".".join(map(str, place)), cause]))


class _Reader:
    """Leaves every scalar as text, so that `commit: 0012345` or an agent called `no` is not mistaken for a number."""

    def __init__(self, loader: yaml.SafeLoader, lines: dict[Place, int]) -> None:
        self.loader, self.lines, self.seen = loader, lines, count()

    def value(self, node: yaml.Node, place: Place) -> Any:
        self.lines.setdefault(place, node.start_mark.line + 1)
        if next(self.seen) > MOST_VALUES:
            raise _refusal(node, f"more than {MOST_VALUES:,} values")
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, place)
        if isinstance(node, yaml.SequenceNode):
            return [self.value(item, (*place, index)) for index, item in enumerate(node.value)]
        if node.tag.endswith(":null"):
            return None
        text = VARIABLE.sub(lambda match: _variable(node, *match.groups()), node.value)
        return None if node.value and not text else text

    def _mapping(self, node: yaml.MappingNode, place: Place) -> dict[str, Any]:
        own = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise _refusal(key, "a key must be plain text")
            if key.value in own and not hasattr(node, "merged"):
                raise _refusal(key, f"{key.value!r} is given twice")
            own.add(key.value)
        self.loader.flatten_mapping(node)
        node.merged = True  # type: ignore[attr-defined]  # keys from `<<` now stand beside those that override them
        self.lines.update({(*place, key.value): key.start_mark.line + 1 for key, _ in node.value})
        return {key.value: self.value(item, (*place, key.value)) for key, item in node.value}


def _variable(node: yaml.Node, name: str, default: str | None) -> str:
    value = os.environ.get(name) or default
    if value is None:
        raise _refusal(node, f"the environment variable {name} is not set")
    return value


def _refusal(node: yaml.Node, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
