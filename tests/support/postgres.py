"""A throwaway PostgreSQL server, and PgBouncer in front of it."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

import psycopg
from programs import free_port, program, running, wait_for

# A test's tables are too young to have statistics. The planner takes each for one row, and would join by nested loops.
QUICK = "autovacuum = off\nenable_nestloop = off\njit = off\n"
QUICK += "wal_level = minimal\nmax_wal_senders = 0\nfull_page_writes = off\n"


class Postgres:
    def __init__(self, durable=False, within=None):
        self.programs = Path(program("initdb")).resolve().parent
        self.port = free_port()
        self.url = f"postgresql://coalmine@127.0.0.1:{self.port}"
        self.folder = Path(tempfile.mkdtemp(prefix="coalmine-postgres-", dir=within))
        self.user = "nobody" if os.geteuid() == 0 else None  # the server refuses to run as root
        if self.user:
            shutil.chown(self.folder, self.user)
        self._run("initdb", "--pgdata=data", "--username=coalmine", "--auth=trust", "--encoding=UTF8", "--no-sync")
        with (self.folder / "data/postgresql.conf").open("a") as settings:
            settings.write(f"port = {self.port}\nlisten_addresses = '127.0.0.1'\nunix_socket_directories = ''\n")
            settings.write(f"fsync = {durable}\nmax_connections = 200\ntimezone = 'Asia/Kathmandu'\n")
            settings.write("" if durable else QUICK)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        if self.is_running:
            self.stop()
        shutil.rmtree(self.folder)

    @property
    def is_running(self):
        return (self.folder / "data/postmaster.pid").exists()

    def start(self):
        self._run("pg_ctl", "start", "--pgdata=data", "--log=log", "--wait")

    def stop(self):
        """As in a crash: the next start recovers from the write-ahead log."""
        self._run("pg_ctl", "stop", "--pgdata=data", "--mode=immediate", "--wait")

    def new_database(self, like="template1"):
        """The URL of an empty database, or of a copy of the one whose URL is `like`."""
        name = f"test_{uuid4().hex}"
        self._administer(f"CREATE DATABASE {name} TEMPLATE {like.rpartition('/')[2]}")
        return f"{self.url}/{name}"

    def drop_database(self, url):
        self._administer(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")

    @contextmanager
    def pooled(self, url):
        """Run PgBouncer in session mode, with its default settings, and yield a database's URL through it."""
        port = free_port()
        (self.folder / "users.txt").write_text('"coalmine" ""\n')
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={self.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "pool_mode = session\nauth_type = trust\nauth_file = users.txt\n"
        )
        as_user = ["--user", self.user] if self.user else []
        with running([program("pgbouncer"), *as_user, "pgbouncer.ini"], self.folder) as pooler:
            wait_for(lambda: "process up" in pooler.log.read_text(), "PgBouncer to start")
            yield url.replace(f":{self.port}/", f":{port}/")

    def _administer(self, statement):
        with psycopg.connect(f"{self.url}/postgres", autocommit=True) as admin:
            admin.execute(statement)

    def _run(self, name, *arguments):
        command = [self.programs / name, *arguments]
        subprocess.run(command, cwd=self.folder, user=self.user, check=True, stdout=subprocess.DEVNULL)
