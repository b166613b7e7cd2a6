"""HTML from the templates in this folder, which escape every value."""

import json
import re
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from coalmine.core.escapes import unescape_json

from . import cells

LONGEST = 20_000  # the characters of one value that are shown before the reader asks for the rest

FOLDER = files(__package__)
STYLE = (FOLDER / "style.css").read_text("utf-8")


def to_text(value: Any) -> str:
    """Return whatever a user or an agent gave as text, with the letters that JSON has escaped written out."""
    return unescape_json(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str))


def mark_code(text: str) -> Markup:
    """Return one of Coalmine's own messages as HTML, with what it has between backticks set as code."""
    pieces = enumerate(re.split(r"`([^`]+)`", text))
    return Markup().join(Markup("<code>{}</code>").format(piece) if place % 2 else piece for place, piece in pieces)


templates = Environment(
    loader=PackageLoader(__package__, "."),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
templates.filters |= {"to_text": to_text, "mark_code": mark_code}
templates.globals |= {"make_tag": cells.make_tag, "format_value": cells.format_value, "LONGEST": LONGEST}


def render_part(name: str, *values: Any, **named: Any) -> str:
    """Return the HTML of one macro of parts.html."""
    return str(getattr(templates.get_template("parts.html").module, name)(*values, **named))
