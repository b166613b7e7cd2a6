"""The ways to back up and restore that the manual gives."""

import subprocess
from contextlib import closing

from programs import program

from coalmine.core.run import AgentRun
from coalmine.monitor.intake.records import ingest
from coalmine.store import jobs
from coalmine.store.copy import copy_all
from coalmine.store.database import Store
from coalmine.store.runs import runs


def stored(store):
    return list(runs.scan(store, "travel", "traffic"))


def test_a_copy_into_sqlite_is_one_whole_file(make_monitor, database, tmp_path):
    monitor = make_monitor(database=database)
    ingest(monitor, [AgentRun(id="one", final_answer="Booked.", label="pass")])
    with closing(Store(f"sqlite:///{tmp_path}/backup.db")) as backup:
        copy_all(monitor.store, backup)
    (tmp_path / "backup.db").rename(tmp_path / "restored.db")
    restored = make_monitor(database="sqlite:///restored.db")
    assert stored(restored.store) == stored(monitor.store) != []


def test_a_dump_of_postgresql_restores_and_takes_new_runs(make_monitor, postgres, tmp_path):
    old, new, dump = postgres.new_database(), postgres.new_database(), tmp_path / "backup.dump"
    monitor = make_monitor(database=old)
    ingest(monitor, [AgentRun(id="one", final_answer="Booked.", label="pass")])
    with monitor.store.write() as tx:
        jobs.create(tx)
        jobs.put(tx, "checks", {"key": [{}]})
    subprocess.run([program("pg_dump"), "--format=custom", f"--file={dump}", old], check=True)
    subprocess.run([program("pg_restore"), "--no-owner", f"--dbname={new}", dump], check=True)
    restored = make_monitor(database=new)
    assert stored(restored.store) == stored(monitor.store)
    assert ingest(restored, [AgentRun(id="one"), AgentRun(id="two")]).stored == 1
