"""Turning a run into its two rows, figures and contents, and back."""

from collections.abc import Mapping
from functools import lru_cache
from operator import attrgetter
from typing import Any

from typing_extensions import TypedDict

from coalmine.core.formats import Format
from coalmine.core.grade import JUDGE, Grade
from coalmine.core.outline import make_outline
from coalmine.core.run import AgentRun, CallUsage, ToolCall
from coalmine.store.tables.runs import runs

FIGURES = [name for name in AgentRun.__dataclass_fields__ if name in runs.c and name != "grades"]
WORDS = ("input", "history", "final_answer", "error", "metadata")
_get_figures = attrgetter(*FIGURES)
_make_grade = lru_cache(maxsize=256, typed=True)(Grade)  # most runs have the same few


class Contents(TypedDict, total=False):
    """The words of a run, which retention removes."""

    input: Any
    history: list[str]
    final_answer: str | None
    error: str | None
    metadata: dict[str, Any]
    tool_calls: list[ToolCall]
    model_calls: list[CallUsage]  # only of a run whose cost is unknown
    conversation: list[dict[str, str]]  # each turn's text under its role, since a search passes over keys
    retrieved: list[str]
    reasons: dict[str, str]  # by grader


CONTENTS = Format("run contents", Contents)


def extract_figures(run: AgentRun) -> dict[str, Any]:
    """Return the columns of a run's row in `runs`."""
    figures = dict(zip(FIGURES, _get_figures(run), strict=True))
    figures.update(extract_late_figures(run), outline=make_outline(run))
    return figures


def extract_late_figures(run: AgentRun) -> dict[str, Any]:
    """Return the figures that can change after a run is stored."""
    return {
        "scores": run.scores,
        "label": run.label,
        "score": run.score,
        "passed": run.passed,
        "judge": run.grades[JUDGE].outcome if JUDGE in run.grades else None,
        "grades": {name: [grade.outcome, grade.score, grade.version] for name, grade in run.grades.items()},
    }


def extract_contents(run: AgentRun) -> Any:
    """Return the JSON of a run's words."""
    contents = {
        **{name: getattr(run, name) for name in WORDS},
        "tool_calls": list(run.tool_calls),
        "reasons": {name: grade.reason for name, grade in run.grades.items()},
    }
    if run.model_calls:
        contents["model_calls"] = list(run.model_calls)
    if run.conversation:
        contents["conversation"] = [{turn["role"]: turn["content"]} for turn in run.conversation]
    if run.retrieved:
        contents["retrieved"] = list(run.retrieved)
    return CONTENTS.stamp(contents)


def rebuild_run(row: Mapping[Any, Any]) -> AgentRun:
    """Build a run from a row of `runs`.

    The row has a `contents` column if the query asked for it and retention has not removed them.
    """
    fields = {name: value for name in FIGURES if (value := row[name]) is not None}
    contents = CONTENTS.upgrade(row["contents"]) if row.get("contents") else {}
    reasons = contents.get("reasons", {})
    fields["grades"] = {
        name: _make_grade(outcome, score, reasons.get(name, ""), version)
        for name, (outcome, score, version) in row["grades"].items()
    }
    return AgentRun.from_fields(fields | _rebuild_words(contents) if contents else fields)


def _rebuild_words(contents: Mapping[str, Any]) -> dict[str, Any]:
    turns = contents.get("conversation", ())
    return {name: contents[name] for name in WORDS if contents.get(name) not in (None, [])} | {
        "tool_calls": tuple(ToolCall(**call) for call in contents.get("tool_calls", ())),
        "model_calls": tuple(CallUsage(**call) for call in contents.get("model_calls", ())),
        "conversation": tuple({"role": role, "content": text} for turn in turns for role, text in turn.items()),
        "retrieved": tuple(contents.get("retrieved", ())),
    }
