"""Gathers the rows of exports, since a trace, its spans and its scores may each stand in a file of their own."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from statistics import fmean
from typing import Any

from coalmine.collectors.agents.marks import is_ours
from coalmine.collectors.files.json_files import Problem
from coalmine.collectors.files.json_values import as_dict, clean, digest
from coalmine.collectors.record_values import MAX_SCORES
from coalmine.collectors.traces.pieces import Piece, pack
from coalmine.collectors.traces.step import Step
from coalmine.collectors.traces.trace_records import TraceGroup
from coalmine.collectors.transcripts.turns import find_final_answer
from coalmine.core.errors import InputError
from coalmine.core.run import CALLS_UNREAD

from . import langfuse, pages, phoenix
from .facts import Fact, SentScore, TraceSummary

# Fields of a run record that no export has.
_OUR_KEYS = frozenset({"agent", "final_answer", "latency_ms", "messages", "served_model", "started_at", "task_id"})
_NO_OBSERVATIONS = "export the trace's observations from Langfuse too, and name all the files in one command"
_BAD_ROW = "a row of its trace was rejected"


def list_export_rows(value: Any) -> Iterable[Any] | None:
    """Return the rows if this value is a row or a page of Langfuse or Phoenix, and otherwise None."""
    if not isinstance(value, dict) or not _OUR_KEYS.isdisjoint(value):
        return None
    rows = iter(pages.find_rows(value))
    # A dataframe that is saved by columns has the keys of a row, and a download has the list of a page.
    is_frame = isinstance(value.get("context.trace_id") or value.get("annotator_kind"), dict)
    if not is_frame and _is_row(value):
        return [value]
    first = next(rows, None)
    if first is None:
        is_empty_page = value.get("data") == [] and ("meta" in value or "next_cursor" in value)
        return [] if is_empty_page else None
    return chain([first], rows) if _is_row(first) else None


def _is_row(value: Any) -> bool:
    return isinstance(value, dict) and (langfuse.is_row(value) or phoenix.is_row(value))


class ExportCollection:
    """What the exports have told so far, other than their steps, which go the way of any trace."""

    def __init__(self) -> None:
        self.rows = 0
        self._summaries: dict[str, TraceSummary] = {}
        self._trace_of_span: dict[str, str] = {}
        self._scores: dict[str, list[SentScore]] = defaultdict(list)  # by trace
        self._unplaced: list[SentScore] = []
        self._unread_calls: dict[str, str] = {}  # the cause, by trace
        self._answers: set[tuple[str, str]] = set()  # the trace and the digest of each model's answer
        self._canaries: set[str] = set()

    def read_row(self, row: Any) -> list[Piece]:
        """Take in one row, and return the pieces of its spans. Raises InputError if it cannot be read."""
        if not _is_row(row):
            raise InputError("not a trace, span, observation or score of Langfuse or Phoenix")
        tool = langfuse if langfuse.is_row(row) else phoenix
        try:
            facts = list(tool.read_row(clean(row)))
        except InputError:
            self._unread_calls[tool.find_trace_of_span(row)] = _BAD_ROW  # it may have been a tool's span
            raise
        return self.add(facts)

    def add(self, facts: Iterable[Fact]) -> list[Piece]:
        """Keep these facts, and return the pieces of the steps among them."""
        pieces = []
        for fact in facts:
            self.rows += 1
            if isinstance(fact, Step):
                self._trace_of_span[fact.span_id] = fact.trace_id
                if fact.kind == "ours":
                    self._canaries.add(fact.trace_id)
                elif fact.kind == "model" and (answer := find_final_answer(fact.reply)):
                    self._answers.add((fact.trace_id, digest(answer)))
                pieces.append(pack(fact, fact.span_id))
            elif isinstance(fact, TraceSummary):
                self._summaries[fact.trace_id] = fact
            elif fact.name and fact.value is not None:
                (self._scores[fact.trace_id] if fact.trace_id else self._unplaced).append(fact)
        return pieces

    def complete_records(self, groups: Iterable[TraceGroup]) -> Iterator[tuple[str, dict[str, Any]] | Problem]:
        """Yield each record of these traces with its place, and then those of the traces that came without spans."""
        yield from self._place_scores()
        for group in groups:
            if group.records and self.rows:
                self._complete(group.trace_ids, group.records)
            yield from ((f"trace {group.trace_ids[0]}", record) for record in group.records)
        for trace_id in [*self._summaries, *(each for each in self._scores if each not in self._summaries)]:
            if trace_id not in self._canaries and not is_ours(trace_id, {}):
                yield self._build_bare_record(trace_id)

    def _place_scores(self) -> Iterator[Problem]:
        """Give each score of a span to that span's trace, and report those that belong to none."""
        lost = 0
        for score in self._unplaced:
            if trace_id := self._trace_of_span.get(score.span_id or ""):
                self._scores[trace_id].append(score)
            else:
                lost += 1
        if lost:
            yield Problem("scores", f"{lost:,} were left out: they name no trace, and no span in these files")

    def _complete(self, trace_ids: list[str], records: list[dict[str, Any]]) -> None:
        """Add to a group's records what its traces' summaries and scores say. The first has the trace's id."""
        summaries = [self._summaries.pop(each) for each in trace_ids if each in self._summaries]
        scores = [score for each in trace_ids for score in self._scores.pop(each, ())]
        remedy = next(filter(None, map(self._unread_calls.get, trace_ids)), None)
        if any(span_id not in self._trace_of_span for summary in summaries for span_id in summary.span_ids):
            remedy = _NO_OBSERVATIONS
        is_whole = len(records) == len(summaries) == 1
        answer = summaries[0].fields["final_answer"] if is_whole and records[0]["final_answer"] else None
        if answer and (summaries[0].trace_id, digest(answer)) in self._answers:
            records[0]["final_answer"] = answer  # the last model call may only give the conversation a title
        for record in records:
            if remedy:
                record["metadata"][CALLS_UNREAD] = remedy
            for summary in summaries:
                _fill_record(record, summary.fields, is_whole)
        _add_scores(records[0], scores)

    def _build_bare_record(self, trace_id: str) -> tuple[str, dict[str, Any]] | Problem:
        """Return the record of a trace that shows no model call. With no summary either, it is feedback."""
        record: dict[str, Any] = {"id": trace_id, "metadata": {}}
        _add_scores(record, self._scores.get(trace_id, []))
        if summary := self._summaries.get(trace_id):
            _fill_record(record, summary.fields, is_whole=True)
            record["metadata"] |= {"trace_ids": [trace_id], CALLS_UNREAD: _NO_OBSERVATIONS}
        elif not record.get("scores"):
            return Problem(f"trace {trace_id}", "it has no run in these files, and no score from 0 to 1")
        else:
            del record["metadata"]
        return f"trace {trace_id}", record


def _fill_record(record: dict[str, Any], fields: dict[str, Any], is_whole: bool) -> None:
    """Fill in what a record lacks. If it is only a part of its trace, the trace's words and figures are not its own."""
    record["metadata"] = as_dict(fields.get("metadata")) | record["metadata"]
    for name in fields if is_whole else ("commit", "release", "session_id", "user_id", "environment"):
        if record.get(name) is None and not (name == "final_answer" and record.get("error")):
            record[name] = fields.get(name)


def _add_scores(record: dict[str, Any], scores: list[SentScore]) -> None:
    """Add the mean of each score that lies from 0 to 1. The others, such as categories, go to the metadata."""
    by_name: dict[str, list[Any]] = defaultdict(list)
    for score in scores:
        by_name[score.name].append(score.value)
    for name, values in by_name.items():
        fits = all(isinstance(value, int | float) and 0 <= value <= 1 for value in values)
        if fits and len(record.get("scores", ())) < MAX_SCORES:
            record.setdefault("scores", {})[name] = fmean(values)
        else:
            record["metadata"].setdefault("other_scores", {})[name] = values
