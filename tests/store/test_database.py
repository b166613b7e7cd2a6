import re
import shutil
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta

import pytest
from clock import START
from programs import coalmine, free_port, wait_for
from sqlalchemy import text

from coalmine.core.errors import InputError
from coalmine.store import leases, migrate
from coalmine.store.database import Store, StoreUnavailable
from coalmine.store.migrate import VERSION_TABLE, run_scripts
from coalmine.store.tables import load_schema

SQLITE_SCHEMA = ["SELECT sql FROM sqlite_master WHERE sql IS NOT NULL"]
POSTGRES_SCHEMA = [
    "SELECT indexdef FROM pg_indexes WHERE schemaname = 'public'",
    "SELECT concat_ws(' ', conname, pg_get_constraintdef(oid)) FROM pg_constraint"
    " WHERE connamespace = 'public'::regnamespace",
    "SELECT concat_ws(' ', table_name, column_name, data_type, character_maximum_length, is_nullable, column_default)"
    " FROM information_schema.columns WHERE table_schema = 'public'",
]


def described(store):
    """Every table, index and constraint as the database itself has it, in no order of columns."""
    with store.read() as tx:
        parts = [
            part
            for query in (POSTGRES_SCHEMA if store.is_postgres else SQLITE_SCHEMA)
            for part in tx.scalars(text(query))
        ]
        revision = tx.scalar(text(f"SELECT version_num FROM {VERSION_TABLE}"))
    # A column that is added to stored rows needs a default, which a new table's column does not have.
    parts = [re.sub(r"""(DEFAULT '0' |\s'0'::[\w ]+$|")""", "", part) for part in parts]
    return revision, sorted(
        sorted(filter(None, map(str.strip, re.split(r",?\s*\n|, (?=\w+ [A-Z])", part)))) for part in parts
    )


def test_the_migrations_give_the_schema_that_a_new_database_has(store):
    new = described(store)
    with store.write() as tx:
        load_schema().drop_all(tx)
        tx.execute(text(f"DROP TABLE {VERSION_TABLE}"))
        run_scripts(tx)
    assert len(new[1]) > len(load_schema().tables)
    assert described(store) == new


def test_a_database_from_an_older_release_is_migrated_and_keeps_its_rows(store, database, tmp_path, monkeypatch):
    latest = migrate.list_revisions()[-1]
    scripts = shutil.copytree(migrate.SCRIPTS, tmp_path / "scripts")
    (scripts / "versions" / "9000_next.py").write_text(
        f"from alembic import op\nrevision, down_revision = '9000', '{latest}'\n"
        "def upgrade(): op.execute('ALTER TABLE leases ADD COLUMN note TEXT')\n"
    )
    with store.write() as tx:
        leases.take(tx, "round", "a", START, START + timedelta(seconds=10))
    monkeypatch.setattr(migrate, "SCRIPTS", scripts)
    with closing(Store(database)) as upgraded, upgraded.read() as tx:
        assert tx.execute(text("SELECT holder, note FROM leases")).all() == [("a", None)]
        assert tx.scalar(text(f"SELECT version_num FROM {VERSION_TABLE}")) == "9000"


def test_a_database_from_a_newer_release_is_refused_and_left_alone(store, database):
    with store.write() as tx:
        tx.execute(text(f"UPDATE {VERSION_TABLE} SET version_num = '9999'"))
    with pytest.raises(InputError, match=r"newer Coalmine.*9999"):
        Store(database)
    with store.read() as tx:
        assert tx.scalar(text(f"SELECT version_num FROM {VERSION_TABLE}")) == "9999"


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_processes_that_start_at_once_all_open_a_new_database(kind, tmp_path, request):
    database = "sqlite:///new.db" if kind == "sqlite" else request.getfixturevalue("postgres").new_database()
    (tmp_path / "coalmine.yaml").write_text(f"agents: {{a: }}\ndatabase: {database}")
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda _: coalmine(tmp_path, "export"), range(3)))
    assert [(result.returncode, result.stderr) for result in results] == [(0, "")] * 3


@pytest.mark.parametrize(("agents", "kept"), [(1, 6), (19, 6), (30, 12), (50, 20), (1000, 20)])
def test_a_burst_of_work_leaves_only_some_connections_open(postgres, agents, kept):
    with closing(Store(postgres.new_database(), agents=agents)) as store:
        all_connected = threading.Barrier(20)

        def hold(open_transaction):
            with open_transaction():
                all_connected.wait(60)

        def count_connections():
            with store.read() as tx:
                own = "datname = current_database() AND backend_type = 'client backend'"
                return tx.scalar(text(f"SELECT count(*) FROM pg_stat_activity WHERE {own}"))

        with ThreadPoolExecutor(20) as threads:
            list(threads.map(hold, [store.read, store.write] * 10))
        assert wait_for(lambda: count_connections() == kept, f"all but {kept} connections to close")


def test_a_file_that_is_no_database_is_refused(tmp_path):
    (tmp_path / "notes.db").write_text("not a database, but long enough to be looked at" * 9)
    with pytest.raises(InputError, match="not a Coalmine database"):
        Store(f"sqlite:///{tmp_path}/notes.db")


def test_another_programs_tables_are_left_whole(tmp_path):
    with closing(sqlite3.connect(tmp_path / "theirs.db")) as theirs:
        theirs.execute("CREATE TABLE runs (theirs)")
        with pytest.raises(InputError, match="not a Coalmine database"):
            Store(f"sqlite:///{tmp_path}/theirs.db")
        assert theirs.execute("SELECT name FROM sqlite_master").fetchall() == [("runs",)]


def test_an_unreachable_server_is_named_without_its_password():
    with pytest.raises(StoreUnavailable, match="is unavailable") as error:
        Store(f"postgresql://user:s3cret@127.0.0.1:{free_port()}/coalmine")
    assert "s3cret" not in str(error.value)


@pytest.mark.parametrize("url", ["coalmine.db", "mysql://localhost/x", "sqlite://", "sqlite:///:memory:"])
def test_other_kinds_of_database_are_refused(url):
    with pytest.raises(InputError, match="sqlite:///FILE or postgresql://"):
        Store(url)


def test_a_lease_is_one_holders_until_it_lapses(store):
    later = START + timedelta(seconds=10)
    with store.write() as tx:
        assert leases.take(tx, "round", "a", START, later)
        assert not leases.take(tx, "round", "b", START, later)
        assert leases.take(tx, "round", "a", START, later)
        assert leases.take(tx, "round", "b", later, later + timedelta(seconds=10))


@pytest.mark.parametrize("ends", [("", "-wal", "-shm"), ("-wal",)])
def test_a_deleted_file_takes_no_more_writes(tmp_path, ends):
    with closing(Store(f"sqlite:///{tmp_path}/gone.db")) as store:
        for end in ends:
            (tmp_path / f"gone.db{end}").unlink()
        with pytest.raises(StoreUnavailable, match="deleted or replaced"), store.write() as tx:
            leases.take(tx, "round", "a", START, START)
    assert (tmp_path / "gone.db").exists() == ("" not in ends)
