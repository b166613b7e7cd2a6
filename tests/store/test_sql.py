import pytest
from sqlalchemy import inspect, select

from coalmine.store.many_rows import POSTGRES_ROWS, SQLITE_ROWS
from coalmine.store.sql import insert_rows, upsert
from coalmine.store.tables.inbox import early_feedback
from coalmine.store.tables.rollups import counters


def make_rows(names, value):
    return [{"value": value, "name": str(name), "kind": "k", "source": "s", "agent": "a"} for name in names]


@pytest.mark.parametrize("count", [0, 1, SQLITE_ROWS, POSTGRES_ROWS + 3])
def test_any_number_of_rows_is_written_in_bulk(store, count):
    with store.write() as tx:
        insert_rows(tx, counters, make_rows(range(count), 1))
        insert_rows(tx, counters, make_rows(range(count), 50), skip_taken=True)
        upsert(tx, counters, make_rows(sorted([*range(count)] * 2), 2), add=["value"])
        stored = dict(tx.execute(select(counters.c.name, counters.c.value)).all())
    assert stored == {str(name): 5 for name in range(count)}


@pytest.mark.parametrize("value", [0.1 + 0.2, 5e-324, 1e308, float("inf"), 3])
def test_a_number_comes_back_exactly(store, value):
    with store.write() as tx:
        insert_rows(tx, counters, make_rows(["a", "b"], value))
        assert set(tx.scalars(select(counters.c.value))) == {value}


@pytest.mark.parametrize("text", ['"}]; --', "\\u0000 \\", "%(rows)s ? $1", "é\n🙂", "null", ""])
def test_text_stays_text_in_a_column_and_in_a_document(store, text, clock):
    same = {"agent": text, "scores": {text: [text, None, "\0"]}, "label": None, "arrived_at": clock()}
    rows = [same | {"run_id": "a", "remarks": text}, same | {"run_id": "b", "remarks": None}]
    with store.write() as tx:
        insert_rows(tx, early_feedback, rows)
        assert list(map(dict, tx.execute(select(early_feedback).order_by("run_id")).mappings())) == rows


def test_runs_without_a_user_are_left_out_of_the_index_of_users(store):
    with store.read() as tx:
        [index] = [each for each in inspect(tx).get_indexes("runs") if each["name"] == "runs_by_user"]
        assert "user_id IS NOT NULL" in str(index["dialect_options"][f"{tx.dialect.name}_where"])
