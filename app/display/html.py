"""HTML from the templates in this folder, which escape every value."""

import json
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from . import cells

LONGEST = 20_000  # characters of one value

FOLDER = files(__package__)
STYLE = (FOLDER / "style.css").read_text("utf-8")


def words(value: Any) -> str:
    """Whatever a user or an agent gave, as text."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= LONGEST else f"{text[:LONGEST]}… ({len(text):,} characters; `export` has them all)"


templates = Environment(
    loader=PackageLoader(__package__, "."),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
templates.filters["words"] = words
templates.globals |= {"tag": cells.tag, "show": cells.show}


def part(name: str, *values: Any, **named: Any) -> str:
    """One macro of parts.html."""
    return str(getattr(templates.get_template("parts.html").module, name)(*values, **named))
