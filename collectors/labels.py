"""Reads files of people's labels: labelled runs, or a person's labels beside a judge's verdicts."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unicodedata import normalize

from coalmine.core.errors import InputError
from coalmine.core.matching import format_value
from coalmine.core.run import AgentRun, Label
from coalmine.evals.judge.calibration import LabelledVerdict

from .files import spreadsheets
from .files.json_files import Entry, Problem, read_json
from .files.json_values import as_text, cap_name, clean
from .files.text_files import get_suffix
from .records import parse_record

_PASS = ("pass", "passed", "p", "true", "t", "yes", "y", "good", "ok", "correct")
_FAIL = ("fail", "failed", "f", "false", "no", "n", "bad", "wrong", "incorrect")
_NONE = ("", "none", "null", "nan", "na", "n/a", "#n/a", "-", "ungraded")
_WORDS: dict[str, Label | None] = {
    **dict.fromkeys((*_PASS, "✓", "✔", "✅"), "pass"),
    **dict.fromkeys((*_FAIL, "✗", "✘", "❌"), "fail"),
    **dict.fromkeys(_NONE),
}
_NAMES = ("id", "run_id", "item_id", "task_id", "task")


@dataclass
class Recorded:
    """What a file of labels and verdicts held, and what in it could not be used."""

    by_agent: dict[str, list[LabelledVerdict]] = field(default_factory=dict)  # under "" where a row names none
    unlabelled: int = 0
    problems: list[Problem] = field(default_factory=list)


def read_label(value: Any) -> Label | None:
    """Read a label as people type it. Return None for a blank, and raise InputError for an unknown word."""
    word = _normalise_word(str(value))
    if word in _WORDS:
        return _WORDS[word]
    with suppress(ValueError):
        if (number := float(word.replace(",", "."))) in (0, 1):
            return "pass" if number else "fail"
    raise InputError(
        f"{format_value(value)} is not a verdict; write pass or fail (or yes or no, true or false, 1 or 0)"
    )


def has_labelled_runs(path: Path) -> bool:
    """Return whether a file holds labelled runs, and not labels beside verdicts."""
    try:
        columns = {key for row in _read_rows(path, ["label"]) if isinstance(row, Entry) for key in row.value}
    except InputError:
        return False
    return "label" in columns and not columns & {"human", "judge"}


def read_verdicts(path: Path) -> Recorded:
    """Read rows with the columns `human` and `judge`.

    A blank `judge` is ungraded, and a row with a blank `human` is left out.
    """
    found = Recorded()
    spellings: dict[str, str] = {}  # the first spelling of each agent's name
    for row in _read_rows(path, ["human", "judge"]):
        if isinstance(row, Problem):
            found.problems.append(row)
            continue
        try:
            if not {"human", "judge"} & row.value.keys() and not _is_spreadsheet(path):
                raise InputError("has neither `human` nor `judge`")
            human, judge = (_read_cell(row.value, column) for column in ("human", "judge"))
        except InputError as error:
            found.problems.append(Problem(row.place, str(error)))
            continue
        if human is None:
            found.unlabelled += 1
            continue
        name = next((as_text(row.value[key]) for key in _NAMES if row.value.get(key) not in (None, "")), "")
        place = row.place.removeprefix(f"{path}, ")
        reason = as_text(row.value.get("reason") or "")
        verdicts = LabelledVerdict(cap_name(name) or place, human == "pass", judge and judge == "pass", reason, place)
        agent = cap_name(as_text(row.value.get("agent") or ""))
        agent = spellings.setdefault(_normalise_word(agent), agent)
        found.by_agent.setdefault(agent, []).append(verdicts)
    return found


def read_labelled_runs(path: Path) -> list[tuple[str, AgentRun]]:
    """Return each labelled run with its place in the file.

    Any fault raises InputError, because a part of a set of anchors would mislead.
    """
    runs = []
    for row in _read_rows(path, ["label"]):
        if isinstance(row, Problem):
            raise InputError(str(row))
        try:
            if label := _read_cell(row.value, "label"):
                runs.append((row.place, parse_record({"id": row.value.get("run_id"), **row.value, "label": label})))
        except InputError as error:
            raise InputError(f"{row.place}: {error}") from None
    return runs


def _normalise_word(text: str) -> str:
    """Remove what varies when people type one word: case, spaces, a full stop, an emoji's variation selector."""
    return normalize("NFKC", text).strip().casefold().rstrip(".\ufe0f")


def _read_cell(row: Mapping[str, Any], column: str) -> Label | None:
    try:
        return read_label(row.get(column))
    except InputError as error:
        raise InputError(f"{column}: {error}") from None


def _is_spreadsheet(path: Path) -> bool:
    return get_suffix(path) in spreadsheets.SUFFIXES


def _read_rows(path: Path, columns: list[str]) -> Iterator[Entry | Problem]:
    if _is_spreadsheet(path):
        yield from (
            Entry(f"{path}, line {line}", clean(cells)) for line, cells in spreadsheets.read_rows(path, columns)
        )
        return
    for entry in read_json(path):
        if isinstance(entry, Problem):
            yield entry
        elif not isinstance(entry.value, dict):
            yield Problem(entry.place, "not a JSON object")
        else:
            try:
                yield Entry(entry.place, {key.strip().lower(): item for key, item in clean(entry.value).items()})
            except InputError as error:
                yield Problem(entry.place, str(error))
