"""Tables as CSV that a spreadsheet opens as text."""

import csv
import io
import re

from .cells import Table

# Where a formula could begin: also after a semicolon, which is the separator in many countries.
_FORMULA = re.compile(r'(^|;)(?=[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20])')
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")  # a spreadsheet may drop them, and then see the formula
_NUMBER_OR_DATE = re.compile(r"\d[\d.,/:eE-]*")  # as the commit 12e4567 would be taken


def to_csv(table: Table) -> bytes:
    """A figure becomes four columns: the value, its interval and its sample size."""
    rows = [
        {
            column + suffix: value
            for column, cell in zip(table.columns, row, strict=True)
            for suffix, value in (
                cell.exported or {"": cell.text} | ({" note": cell.aside} if cell.aside else {})
            ).items()
        }
        for row in table.rows
    ]
    header = list(dict.fromkeys(name for row in rows for name in row)) or table.columns
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(
        [_as_text(value) if isinstance(value, str) else value for value in line]
        for line in [header, *([row.get(name) for name in header] for row in rows)]
    )
    return text.getvalue().encode("utf-8-sig")


def _as_text(value: str) -> str:
    line = " ".join(_CONTROL.sub(" ", value).split())
    return f"'{line}" if _NUMBER_OR_DATE.fullmatch(line) else _FORMULA.sub(r"\1'", line)
