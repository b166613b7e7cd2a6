"""JSON Schemas of the config and of cases, for editors. Run as a module, it writes them into the given folder."""

import json
import sys
from pathlib import Path
from typing import Any

from coalmine.evals.case_schema import CASES_SCHEMA
from coalmine.monitor.config import Config
from coalmine.monitor.config.descriptions import list_sections, read_descriptions

# A share such as 5%, a duration such as 20s, or ${VARIABLE}.
_NUMBER_AS_TEXT = {"type": "string", "pattern": r"^\d|\$\{"}
_VARIABLE = {"type": "string", "pattern": r"\$\{"}
_DROPPED = ("title", "default", "format", "writeOnly")  # a default is shown as parsed, not as it may be typed


def build_schema_files() -> dict[str, str]:
    """Return the text of each JSON Schema, by its file's name."""
    config = {
        "$schema": CASES_SCHEMA["$schema"],
        "title": "coalmine.yaml",
        **_allow_typed_forms(_build_config_schema()),
    }
    schemas = {"config.schema.json": config, "cases.schema.json": CASES_SCHEMA}
    return {name: json.dumps(schema, indent=2, ensure_ascii=False) + "\n" for name, schema in schemas.items()}


def _build_config_schema() -> dict[str, Any]:
    """Return the schema of the parsed config, with the description of each key."""
    schema = Config.model_json_schema()
    parts = schema["$defs"] | {Config.__name__: schema}
    for section in list_sections():
        if part := parts.get(section.__name__):
            for name, text in read_descriptions(section).items():
                part["properties"][section.model_fields[name].alias or name]["description"] = text
    return schema


def _allow_typed_forms(schema: dict[str, Any]) -> dict[str, Any]:
    """Widen a schema of parsed values to the other ways in which the config lets people type them."""
    schema = {key: value for key, value in schema.items() if key not in _DROPPED}
    for key in ("$defs", "properties"):
        if key in schema:
            schema[key] = {name: _allow_typed_forms(inner) for name, inner in schema[key].items()}
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            schema[key] = _allow_typed_forms(schema[key])
    about = {"description": schema.pop("description")} if "description" in schema else {}
    choices = [choice for inner in schema.get("anyOf", []) for choice in _list_choices(_allow_typed_forms(inner))]
    match schema.get("type"):
        case "object":
            return about | schema | {"type": ["object", "null"]}
        case "integer" | "number":
            choices = [schema, _NUMBER_AS_TEXT]
        case "boolean":
            choices = [{"type": "boolean"}, _VARIABLE]
        case "array":
            choices = [schema, {"type": "string"}]
        case "string" if "enum" not in schema:
            return about | schema | {"type": ["string", "number", "boolean"]}
    return about | ({"anyOf": choices} if choices else schema)


def _list_choices(schema: dict[str, Any]) -> list[dict[str, Any]]:
    return list(schema.get("anyOf", [schema]))


if __name__ == "__main__":
    for name, text in build_schema_files().items():
        (Path(sys.argv[1]) / name).write_text(text, "utf-8")
