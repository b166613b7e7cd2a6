"""The JSON Schema of a file of cases, for editors."""

from typing import Any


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

_CASE = {
    "type": "object",
    "required": ["task_id", "input"],
    "properties": {
        "task_id": {"description": "The case's name, unique in its file.", "type": ["string", "number"]},
        "input": {"description": "What the agent is asked, usually text."},
        "expect_tools": {
            "description": "Calls that must be made. An empty list allows no call.",
            "anyOf": [{"type": ["array", "null"], "items": _CALL}, _CALL],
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
}
_CASES = {"$ref": "#/definitions/cases"}

CASES_SCHEMA: dict[str, Any] = {
    "$schema": "http://json-schema.org/draft-07/schema#",
    "title": "Coalmine cases",
    "if": {"type": "object"},
    "then": {"required": ["cases"], "properties": {"cases": _CASES}},
    "else": _CASES,
    "definitions": {"cases": {"type": "array", "items": _CASE}},
}
