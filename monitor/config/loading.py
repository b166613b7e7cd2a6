"""Reading `coalmine.yaml`, with errors that name the line."""

import os
import re
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from coalmine.collectors.files.yaml_files import Keys, YamlFile, read_yaml
from coalmine.core.errors import InputError

from .root import Config

FILE_NAME = "coalmine.yaml"
VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")
PLAINER = {
    "missing": "this key is required",
    "model_type": "expected keys and values here",
    "string_pattern_mismatch": "write it as module:function",
}


def find_config(path: Path | None = None) -> Path | None:
    """Return the named file, or else the working folder's config if it has one."""
    return path or next((file for file in (Path(FILE_NAME), Path("coalmine.yml")) if file.exists()), None)


def load_config(path: Path | None = None, *, notifies: bool = True) -> Config:
    """Read and check a config file.

    With `notifies` off, the channels and the heartbeat are left out, since a CI job or a laptop seldom has their
    secrets.
    """
    found = find_config(path)
    if found is None:
        raise InputError(f"there is no {FILE_NAME} here; name one with --config, or write one with `coalmine init`")
    file = read_yaml(found, free_text=("system", "command", "patterns"))
    data = file.value
    if not notifies and isinstance(data, dict):
        data = {key: value for key, value in data.items() if key not in ("notify", "heartbeat_url")}
    return _validate(_restore_typed_text(data, (), file, found), found.absolute().parent, file, found)


def parse_config(data: dict[str, Any], folder: Path) -> Config:
    """Return a config from plain values, as if its file were in `folder`."""
    return _validate(data, folder, YamlFile(), Path(FILE_NAME))


def _restore_typed_text(value: Any, keys: Keys, file: YamlFile, path: Path) -> Any:
    """Return the value with each scalar as the text that was typed, and with variables filled in.

    So `release: 1.50` does not become the number 1.5. Numbers under `params` stay numbers, as providers want them.
    """
    if isinstance(value, dict):
        return {key: _restore_typed_text(item, (*keys, key), file, path) for key, item in value.items()}
    if isinstance(value, list):
        return [_restore_typed_text(item, (*keys, index), file, path) for index, item in enumerate(value)]
    if value is None or value == "" or (_is_in_params(keys) and not isinstance(value, str)):
        return value

    def read_variable(match: re.Match[str]) -> str:
        found: str | None = os.environ.get(match[1]) or match[2]
        if found is None:
            raise InputError(f"{path}:{file.find_line(*keys)}: the environment variable {match[1]} is not set")
        return found

    return VARIABLE.sub(read_variable, file.spellings.get(keys, str(value))) or None


def _is_in_params(keys: Keys) -> bool:
    match keys:
        case ("judge", "params", *_) | ("probes", _, "params", *_) | ("agents", _, "model" | "judge", "params", *_):
            return True
    return False


def _validate(data: Any, folder: Path, file: YamlFile, path: Path) -> Config:
    if not isinstance(data, dict):
        raise InputError(f"{path}: expected keys such as `agents:` at the top")
    zone = str(data.get("timezone") or "UTC")
    try:
        ZoneInfo(zone)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(
            f"{path}:{file.find_line('timezone')}: unknown timezone; write it like Europe/Berlin"
        ) from None
    try:
        keys = file.value.items() if isinstance(file.value, dict) else ()
        written = repr([(key, value) for key, value in keys if key != "database"])
        return Config.model_validate(data, context={"folder": folder, "timezone": zone, "written": written})
    except ValidationError as error:
        problems = [problem for problem in error.errors() if problem["loc"][-1:] != ("literal[False]",)]
        raise InputError("\n".join(_describe(problem, file, path) for problem in problems)) from None


def _describe(problem: ErrorDetails, file: YamlFile, path: Path) -> str:
    keys = [key for key in problem["loc"] if not str(key).endswith(("Config", "]"))]  # without union members' tags
    if problem["type"] == "unknown_key":
        keys.append(problem["ctx"]["key"])
    cause = PLAINER.get(problem["type"], problem["msg"].removeprefix("Value error, "))
    return f"{path}:{file.find_line(*keys)}: {'.'.join(map(str, keys))}: {cause}" if keys else f"{path}: {cause}"
