"""Loads golden cases from YAML, JSON, JSON Lines, CSV or a Python list."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from coalmine.collectors.files import spreadsheets
from coalmine.collectors.files.json_files import Problem, read_json
from coalmine.collectors.files.json_values import MAX_NAME, clean, decode_json
from coalmine.collectors.files.text_files import get_suffix, read_text
from coalmine.collectors.files.user_code import load_object
from coalmine.collectors.files.yaml_files import Keys, YamlError, YamlFile, parse_yaml, read_yaml
from coalmine.core.case import FIELDS, REQUIRED_KEYS, Case, CaseError
from coalmine.core.errors import InputError
from coalmine.core.matching import format_value
from coalmine.evals.graders.answer_checks import load_answer_schema

_REFERENCE = re.compile(r"[\w.]+:[A-Za-z_][\w.]*")
_MOST_ERRORS = 10
# The columns that hold one part of a key, such as `expect_answer.regex`, and how a cell that holds YAML starts.
_PART_COLUMNS = {
    "expect_answer.contains": ("[", "- "),
    "expect_answer.not_contains": ("[", "- "),
    "expect_answer.regex": (),
    "expect_answer.equals": (),
    "expect_answer.json": ("",),
    "expect_answer.json_schema": ("{",),
    "simulated_user.instructions": (),
    "simulated_user.max_turns": (),
}


class _Written(NamedTuple):
    """A case as it was written, and where each of its keys stands."""

    values: Any
    place: Callable[[str], str]


def load_cases(source: str | PathLike[str], base: str | PathLike[str] | None = None) -> list[Case]:
    """Load the cases in a file, or in the Python list that `module:NAME` names.

    `source` is relative to `base`. An InputError names the place of each wrong case, up to ten.
    """
    cases: list[Case] = []
    places: dict[str, str] = {}
    errors: list[str] = []
    file = find_golden_file(source, base)
    read_schema = cache(partial(_read_schema, file.parent if file else Path(base or "")))
    for written in _read_source(source, Path(base or "")):
        try:
            case = _add_schema(_make_case(written.values), read_schema)
            if case.task_id in places:
                raise CaseError(
                    f"task_id {format_value(case.task_id)} is already used at {places[case.task_id]}", "task_id"
                )
        except InputError as error:
            key = error.key if isinstance(error, CaseError) else ""
            errors.append(f"{written.place(key)}: {error}")
            if len(errors) == _MOST_ERRORS:
                break
        else:
            places[case.task_id] = written.place("task_id")
            cases.append(case)
    if errors:
        raise InputError("\n".join(errors))
    return cases


def parse_case(text: str) -> dict[str, Any]:
    """Return the keys of the one case in a YAML text. Raise InputError if it holds no valid case, or several."""
    try:
        found = list(_list_yaml_cases(parse_yaml(text), "the case"))
    except YamlError as error:
        raise InputError(f"the case, line {error.line}: {error}") from None
    if len(found) != 1:
        raise InputError(f"the text must hold one case, and it holds {len(found)}")
    _make_case(found[0].values)
    return dict(found[0].values)


def find_golden_file(source: str | PathLike[str], base: str | PathLike[str] | None = None) -> Path | None:
    """Return the file that `source` names, or None if it names a Python list."""
    path = Path(base or "") / Path(source).expanduser()
    return None if _REFERENCE.fullmatch(str(source)) and not path.exists() else path


def _make_case(values: Any) -> Case:
    """Make a case from what a file held, with the checks that only cases in files need."""
    if isinstance(values, Problem):
        raise InputError(values.cause)
    values = values.to_dict() if isinstance(values, Case) else values
    if not isinstance(values, Mapping):
        raise InputError(f"a case is an object with task_id and input, not {format_value(values)}")
    values = clean(values)
    if isinstance(values.get("task_id"), str):
        values["task_id"] = values["task_id"].strip()
    case = Case.from_dict(values)
    for key in REQUIRED_KEYS:
        if getattr(case, key) in (None, ""):
            others = f", only {format_value([*values])}" if values and key not in values else ""
            raise InputError(f"this case has no {key}{others}")
    if len(case.task_id) > MAX_NAME:
        raise CaseError(f"task_id is longer than {MAX_NAME} characters", "task_id")
    return case


def _add_schema(case: Case, read_schema: Callable[[str], Any]) -> Case:
    """Check the answer's schema, and put a file's contents in place of its name, so that the hash follows them."""
    if (schema := case.expect_answer.get("json_schema")) is not None:
        try:
            schema = read_schema(schema) if isinstance(schema, str) else schema
            load_answer_schema(schema)
        except InputError as error:
            raise CaseError(f"expect_answer: json_schema: {error}", "expect_answer") from None
        vars(case)["expect_answer"] = {**case.expect_answer, "json_schema": schema}
    return case


def _read_schema(folder: Path, name: str) -> Any:
    path = folder / name
    try:
        schema = json.loads(read_text(path)) if get_suffix(path) == ".json" else read_yaml(path).value
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON: {error}") from None
    if not isinstance(schema, dict):
        raise InputError(f"{path}: a schema is an object, not {format_value(schema)}")
    return clean(schema)


def _read_source(source: str | PathLike[str], base: Path) -> Iterator[_Written]:
    path = find_golden_file(source, base)
    if path is None:
        return _read_python_cases(str(source), base)
    suffix = get_suffix(path)
    if suffix in (".json", ".jsonl", ".ndjson"):
        return _read_json_cases(path)
    if suffix in spreadsheets.SUFFIXES:
        return _read_csv_cases(path)
    if suffix in (".xlsx", ".xls", ".ods", ".numbers"):
        raise InputError(f'{path}: save the sheet as "CSV UTF-8", and name that file')
    if suffix == ".py":
        raise InputError(f"{path}: name the list in it, as in {path.stem}:CASES")
    return _read_yaml_cases(path)


def _make_fixed_place(place: str) -> Callable[[str], str]:
    """Return a `place` function that gives the same place for every key."""
    return lambda key: place


def _has_cases_key(value: Any) -> bool:
    return isinstance(value, dict) and "task_id" not in value and isinstance(value.get("cases"), list)


def _read_python_cases(reference: str, base: Path) -> Iterator[_Written]:
    cases = load_object(reference, base)
    if not isinstance(cases, (list, tuple)):
        raise InputError(f"{reference}: must be a list of cases, not a {type(cases).__name__}")
    for index, values in enumerate(cases):
        yield _Written(values, _make_fixed_place(f"{reference}[{index}]"))


def _read_json_cases(path: Path) -> Iterator[_Written]:
    for entry in read_json(path):
        if isinstance(entry, Problem):
            yield _Written(entry, _make_fixed_place(entry.place))
        elif _has_cases_key(entry.value):
            for number, values in enumerate(entry.value["cases"], 1):
                yield _Written(values, _make_fixed_place(f"{path}, case {number}"))
        else:
            yield _Written(entry.value, _make_fixed_place(entry.place))


def _read_yaml_cases(path: Path) -> Iterator[_Written]:
    return _list_yaml_cases(read_yaml(path), str(path))


def _list_yaml_cases(file: YamlFile, name: str) -> Iterator[_Written]:
    def locate(values: Any, *keys: str | int) -> _Written:
        if isinstance(values, dict):
            values = {key: _respell(file, key, value, (*keys, key)) for key, value in values.items()}
        return _Written(values, lambda key: f"{name}, line {file.find_line(*keys, key)}")

    if _has_cases_key(file.value):
        yield from (locate(values, "cases", index) for index, values in enumerate(file.value["cases"]))
    elif isinstance(file.value, list):
        yield from (locate(values, index) for index, values in enumerate(file.value) if values is not None)
    elif file.value is not None:
        yield locate(file.value)


def _respell(file: YamlFile, key: str, value: Any, place: Keys, inside: Keys = ()) -> Any:
    """Return the value of a case's key with its texts as they were typed: `contains: 1.50` is the text 1.50."""
    if key not in FIELDS:
        return value
    value_type = FIELDS[key].type
    if value_type.has_text_at and isinstance(value, dict):
        return {name: _respell(file, key, part, place, (*inside, name)) for name, part in value.items()}
    if value_type.has_text_at and isinstance(value, list):
        return [_respell(file, key, part, place, (*inside, index)) for index, part in enumerate(value)]
    is_text = value_type.has_text_at(inside) if inside and value_type.has_text_at else value_type.keeps_spelling
    return file.spellings.get((*place, *inside), value) if is_text else value


def _read_csv_cases(path: Path) -> Iterator[_Written]:
    for row in spreadsheets.read_rows(path, REQUIRED_KEYS):
        place = f"{path}, line {row.line}"
        try:
            values: Any = _read_row(row.cells)
        except InputError as error:
            values = Problem(place, str(error))
        yield _Written(values, _make_fixed_place(place))


def _read_row(cells: Mapping[str, str]) -> dict[str, Any]:
    """Return a row's keys. Columns such as `expect_answer.regex` and `expect_scores.reward` fill in one part each."""
    values: dict[str, Any] = {}
    for column, text in cells.items():
        key, _, part = column.partition(".")
        if part and key in ("expect_answer", "expect_scores", "simulated_user"):
            if key in cells:
                raise InputError(f"{key} and {column} are both filled in; keep one of them")
            values.setdefault(key, {})[part] = _read_cell(column, text, _PART_COLUMNS.get(column, ()))
        else:
            values[column] = _read_cell(column, text, FIELDS[column].type.yaml_openings if column in FIELDS else ())
    return values


def _read_cell(column: str, text: str, yaml_openings: tuple[str, ...]) -> Any:
    """Return a cell's text, or its value if it is written as YAML or JSON."""
    if not text.startswith(yaml_openings):
        return text
    if re.search(r"[{\[,:]\s*[\u2018-\u201e]", text) and not _is_json(text):
        raise InputError(f"{column}: the spreadsheet made these quotes curly; type straight ones, or none")
    try:
        file = parse_yaml(text)
    except YamlError as error:
        raise InputError(f"{column}: {error}") from None
    key, _, part = column.partition(".")
    if not part:
        return _respell(file, key, file.value, ())
    spellings = {(part, *keys): typed for keys, typed in file.spellings.items()}
    return _respell(YamlFile(spellings=spellings), key, file.value, (), (part,))


def _is_json(text: str) -> bool:
    return decode_json(text) is not text
