import pytest
from sqlalchemy import inspect, select

from coalmine.store.sql import ROWS_A_STATEMENT, insert_rows, upsert
from coalmine.store.tables.rollups import counters


def make_rows(names, value):
    return [{"value": value, "name": str(name), "kind": "k", "source": "s", "agent": "a"} for name in names]


@pytest.mark.parametrize("count", [0, 1, ROWS_A_STATEMENT, 2 * ROWS_A_STATEMENT + 3])
def test_any_number_of_rows_is_written_in_bulk(store, count):
    with store.write() as tx:
        insert_rows(tx, counters, make_rows(range(count), 1))
        insert_rows(tx, counters, make_rows(range(count), 50), skip_taken=True)
        upsert(tx, counters, make_rows(sorted([*range(count)] * 2), 2), add=["value"])
        stored = dict(tx.execute(select(counters.c.name, counters.c.value)).all())
    assert stored == {str(name): 5 for name in range(count)}


def test_runs_without_a_user_are_left_out_of_the_index_of_users(store):
    with store.read() as tx:
        [index] = [each for each in inspect(tx).get_indexes("runs") if each["name"] == "runs_by_user"]
        assert "user_id IS NOT NULL" in str(index["dialect_options"][f"{tx.dialect.name}_where"])
