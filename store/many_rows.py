"""The quick way to insert many rows.

After each statement, a driver lets other threads run and must then wait for its turn again. So a statement takes many
rows. Their values are converted by column, which is twice as quick as SQLAlchemy's way.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain
from math import isfinite
from operator import itemgetter
from typing import Any

import orjson
from sqlalchemy import (
    JSON,
    Connection,
    Dialect,
    Float,
    Insert,
    Integer,
    Numeric,
    String,
    Table,
    bindparam,
    cast,
    column,
    func,
    select,
)
from sqlalchemy.types import TypeEngine

Rows = Sequence[Mapping[str, Any]]
Converters = dict[str, Callable[[Any], Any] | None]  # by column: what turns a value into the one that is sent

SQLITE_ROWS, POSTGRES_ROWS = 25, 200  # in one statement


def write_rows(tx: Connection, statement: Insert, rows: Rows) -> None:
    """Execute an INSERT for these rows, in their order. They all name the same columns."""
    if not rows:
        return
    if tx.dialect.name == "sqlite":
        _write_in_groups(tx, statement, rows)
    elif isinstance(table := statement.table, Table) and table.info.get("has_large_rows"):
        _write_one_by_one(tx, statement, rows)
    else:
        _write_as_json(tx, statement, rows)


def dump_json(value: Any) -> str:
    """Return the text that a JSON column stores for a value."""
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY).decode()


def _write_in_groups(tx: Connection, statement: Insert, rows: Rows) -> None:
    text, converters = _compile_with_values(tx.dialect, statement, tuple(rows[0]))
    values = list(_convert(rows, converters))
    grouped = len(values) - len(values) % SQLITE_ROWS
    if groups := [tuple(chain(*values[start : start + SQLITE_ROWS])) for start in range(0, grouped, SQLITE_ROWS)]:
        marks = f"({', '.join('?' * len(converters))})"
        tx.exec_driver_sql(text.replace(f"VALUES {marks}", f"VALUES {', '.join([marks] * SQLITE_ROWS)}"), groups)
    if rest := values[grouped:]:
        tx.exec_driver_sql(text, rest)


def _write_one_by_one(tx: Connection, statement: Insert, rows: Rows) -> None:
    """Send each row by itself. As JSON, large rows would take five times as long, and many times the memory."""
    text, converters = _compile_with_values(tx.dialect, statement, tuple(rows[0]))
    tx.exec_driver_sql(text, [dict(zip(converters, row, strict=True)) for row in _convert(rows, converters)])


def _write_as_json(tx: Connection, statement: Insert, rows: Rows) -> None:
    """Send the rows as one parameter. The statement is then the same for any number, and PostgreSQL plans it once."""
    text, converters = _compile_with_json(tx.dialect, statement, tuple(rows[0]))
    for start in range(0, len(rows), POSTGRES_ROWS):
        values = _convert(rows[start : start + POSTGRES_ROWS], converters)
        tx.exec_driver_sql(text, {"rows": dump_json([dict(zip(converters, row, strict=True)) for row in values])})


def _convert(rows: Rows, converters: Converters) -> Iterator[tuple[Any, ...]]:
    columns = ((map(itemgetter(name), rows), convert) for name, convert in converters.items())
    return zip(*(map(convert, values) if convert else values for values, convert in columns), strict=True)


@lru_cache(maxsize=256)
def _compile_with_values(dialect: Dialect, statement: Insert, names: tuple[str, ...]) -> tuple[str, Converters]:
    """Return the SQL for one row, and the converters in the order of its parameters."""
    compiled = statement.inline().compile(dialect=dialect, column_keys=list(names))
    types = {name: compiled.binds[name].type for name in compiled.positiontup or compiled.params}
    return str(compiled), {name: kind.dialect_impl(dialect).bind_processor(dialect) for name, kind in types.items()}


@lru_cache(maxsize=256)
def _compile_with_json(dialect: Dialect, statement: Insert, names: tuple[str, ...]) -> tuple[str, Converters]:
    """Return the SQL that inserts the objects of a JSON list, which is the parameter `rows`, and the converters."""
    types = {name: statement.table.c[name].type for name in names}
    sent = (column(name, _choose_sent_type(kind)) for name, kind in types.items())
    records = func.json_to_recordset(cast(bindparam("rows", type_=String), JSON)).table_valued(*sent)
    record = records.render_derived("sent", with_types=True).c
    values = select(*(cast(record[name], kind) for name, kind in types.items()))
    compiled = statement.inline().from_select(names, values).compile(dialect=dialect)
    return str(compiled), {name: _choose_converter(dialect, kind) for name, kind in types.items()}


def _choose_sent_type(kind: TypeEngine[Any]) -> TypeEngine[Any]:
    if isinstance(kind, JSON):
        return String()  # PostgreSQL stores the escape for NUL in a document, but refuses to take one apart
    return Numeric() if isinstance(kind, Integer) else kind  # 3.0 is a whole number too


def _choose_converter(dialect: Dialect, kind: TypeEngine[Any]) -> Callable[[Any], Any] | None:
    if isinstance(kind, JSON):
        return lambda value: None if value is None else dump_json(value)
    if isinstance(kind, Float):  # JSON has no word for infinity
        return lambda value: value if value is None or isfinite(value) else str(value)
    return kind.dialect_impl(dialect).bind_processor(dialect)
