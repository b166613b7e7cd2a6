"""Runs from files and request bodies."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from ..evals.errors import InputError
from ..evals.run import AgentRun
from .json_files import Entry, Problem, json_in_body, read_json
from .records import parse_record

__all__ = ["Problem", "read_runs", "runs_in_body"]


def read_runs(*paths: Path | str) -> Iterator[AgentRun | Problem]:
    for path in paths:
        yield from _runs(read_json(path))


def runs_in_body(body: bytes) -> Iterator[AgentRun | Problem]:
    return _runs(json_in_body(body))


def _runs(entries: Iterable[Entry | Problem]) -> Iterator[AgentRun | Problem]:
    for entry in entries:
        if isinstance(entry, Problem):
            yield entry
            continue
        try:
            yield parse_record(entry.value)
        except InputError as error:
            yield Problem(entry.place, str(error))
