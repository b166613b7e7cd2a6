"""The report as Markdown."""

import re
from collections.abc import Iterator
from html import escape
from urllib.parse import quote

from coalmine.app.display.cells import Cell, Table

from .document import Document

_MARKUP = re.compile(r"[\\`*_\[\]|~#]|:(?=//)|(?<=www)\.", re.IGNORECASE)  # the last two would make a link


def to_markdown(report: Document) -> str:
    """Return the report as Markdown, without its charts."""
    return "\n\n".join(_write_blocks(report)) + "\n"


def _write_blocks(report: Document) -> Iterator[str]:
    yield "# Coalmine weekly report"
    yield f"{report.period}."
    if report.simulated:
        yield "**Simulated data.** These runs come from a simulation, not from a real model."
    yield "\n".join(f"- {_escape_text(line)}" for line in report.brief)
    for section in report.sections:
        yield f"## {_escape_text(section.title)}"
        if section.aside:
            yield _escape_text(section.aside)
        for table in section.tables:
            yield f"### {table.name}"
            yield _write_table(table) if table.values else table.empty
    yield (
        "In brackets, “90% to 98%” is the interval in which the true value very probably lies, and n is the number of "
        "runs. Re-runs are left out, because they repeat chosen cases, such as those that look bad."
    )


def _write_table(table: Table) -> str:
    rule = ["---"] * len(table.columns)
    rows = [[_write_cell(cell) for cell in row] for row in table.rows]
    lines = [table.columns, rule, *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _write_cell(cell: Cell) -> str:
    text = f"[{_escape_text(cell.text)}]({quote(cell.href, safe=':/?=&%')})" if cell.href else _escape_text(cell.text)
    return f"{text} ({_escape_text(cell.aside)})" if cell.aside else text


def _escape_text(words: str) -> str:
    """Return the words on one line, escaped so that they are neither Markdown nor HTML."""
    return _MARKUP.sub(r"\\\g<0>", escape(" ".join(words.split()), quote=False))
