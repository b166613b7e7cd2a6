"""What an editor and `coalmine check` can tell about cases before any agent runs."""

from collections.abc import Iterator, Sequence
from typing import Any

from .case import Case


def suspicious_cases(cases: Sequence[Case]) -> Iterator[tuple[str, str, bool]]:
    """Each finding as the task id, what is wrong, and whether it makes the case impossible to pass."""
    first: dict[str, str] = {}
    for case in cases:
        expected = case.expect_tools or ()
        for tool in sorted({*(call.name for call in expected), *case.expect_ids} & set(case.forbid_tools)):
            yield case.task_id, f"both expects and forbids {tool}, so it can never pass", True
        if case.max_calls is not None and case.max_calls < len(expected):
            yield case.task_id, f"expects {len(expected)} calls but allows {case.max_calls}, so it can never pass", True
        if case.call_limit is None and not (case.forbid_tools or case.success_contains or case.expect_ids):
            yield case.task_id, "checks nothing: give it expect_tools, forbid_tools or success_contains", False
        if first.setdefault(case.hash, case.task_id) != case.task_id:
            yield case.task_id, f"is the same case as {first[case.hash]}, and they are counted as one", False


def _names(description: str) -> dict[str, Any]:
    return {"description": description, "type": ["array", "string", "null"], "items": {"type": ["string", "number"]}}


_CALL = {
    "type": ["object", "string"],
    "required": ["name"],
    "additionalProperties": False,
    "properties": {
        "name": {"type": "string"},
        "args": {
            "description": "What the call must have. A value may be {$regex: …}, {$one_of: […]} or {$any: true}.",
            "type": ["object", "null"],
        },
    },
}

CASES_SCHEMA: dict[str, Any] = {
    "$schema": "http://json-schema.org/draft-07/schema#",
    "title": "Coalmine cases",
    "type": "array",
    "items": {
        "type": "object",
        "required": ["task_id", "input"],
        "properties": {
            "task_id": {"description": "The case's name, unique in its file.", "type": ["string", "number"]},
            "input": {"description": "What the agent is asked, usually text."},
            "expect_tools": {
                "description": "Calls that must be made. An empty list allows no call.",
                "type": ["array", "string", "null"],
                "items": _CALL,
            },
            "forbid_tools": _names("Tools that must not be called."),
            "success_contains": {
                "description": "Text that the final answer must contain, in any letter case.",
                "type": ["string", "number", "null"],
            },
            "expect_ids": {
                "description": "For a retrieving tool, the ids that it must return.",
                "type": "object",
                "additionalProperties": _names("The ids."),
            },
            "context": {"description": "Handed to the agent, to set up its test world."},
            "ordered": {"description": "Whether the expected calls must come in this order.", "type": "boolean"},
            "max_calls": {
                "description": "The most tool calls allowed. The default is twice the expected calls.",
                "type": "integer",
                "minimum": 0,
            },
            "critical": {"description": "Whether one failure of this case stops the gate.", "type": "boolean"},
            "tags": _names("Your own labels."),
            "metadata": {"description": "Anything else, for your own graders.", "type": "object"},
        },
    },
}
