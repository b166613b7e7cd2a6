"""What does the database hold?

Each file declares the tables of one subject: `runs` with their rounds, the kinds of `failures`, the sums in `rollups`,
the `traffic` that waits, the `inbox`, `alerts`, the `outbox`, `anchors`, `model_changes`, `deploys`, and the
checkpoints and leases in `coordination`.

A table is declared as a subclass of `Row`, and queries use the plain table that `get_table` returns. `load_schema`
gathers them all. A change here needs a script in `store.migrations`.
"""

from importlib import import_module
from pkgutil import iter_modules

from sqlalchemy import JSON, BigInteger, Integer, MetaData, Table
from sqlmodel import SQLModel

# SQLite numbers rows itself only in a column that is spelt INTEGER, which is 64 bits wide there.
ROW_NUMBER = BigInteger().with_variant(Integer(), "sqlite")
DOCUMENT = JSON(none_as_null=True)
LARGE_ROWS = {"info": {"has_large_rows": True}}  # the options of a table whose rows hold bytes or texts of any length


class Row(SQLModel):
    """The base of our tables. Its own metadata keeps them apart from those of a user's grader that uses SQLModel."""

    metadata = MetaData()
    model_config = SQLModel.model_config | {
        "defer_build": True
    }  # no row is ever validated, and building validators is slow


def get_table(model: type[Row]) -> Table:
    """Return the plain table of a model. Batches through it are ten times as fast as through the ORM."""
    return Row.metadata.tables[str(model.__tablename__)]


def load_schema() -> MetaData:
    """Import every file of this folder, and return all of their tables."""
    for module in iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")
    return Row.metadata
