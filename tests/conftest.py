import gc
import os
import shutil

import pytest
import yaml
from clock import Clock
from hypothesis import HealthCheck, settings
from postgres import Postgres

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail any test that would be skipped")
    parser.addoption("--kills", type=int, default=20, help="how often the fault test kills each process")


def pytest_configure():
    gc.set_threshold(50_000)  # as the command does


def pytest_collection_finish():
    gc.freeze()  # the libraries' objects are never freed, so the collector need not scan them


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", f"skips are not allowed: {report.longrepr[-1]}"
    return report


@pytest.fixture(autouse=True)
def _no_settings_from_outside(monkeypatch):
    for name in [name for name in os.environ if name.startswith("COALMINE_")]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="session", autouse=True)
def _no_needless_work(tmp_path_factory):
    """Spares the tests two costs that none of them can observe."""
    from coalmine.store import database

    with pytest.MonkeyPatch.context() as patch:
        # Every new httpx client would read all public certificate authorities, and no test leaves this machine.
        patch.delenv("SSL_CERT_FILE", raising=False)
        patch.setenv("SSL_CERT_DIR", str(tmp_path_factory.mktemp("authorities")))
        # Waiting for the disk guards against a power cut only. Commands, being other processes, still wait.
        patch.setattr(database, "_PRAGMAS", (*database._PRAGMAS, "synchronous=OFF"))
        yield


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


def _create_tables(url):
    from coalmine.store.database import Store

    Store(url).close()
    return url


@pytest.fixture(scope="session")
def sqlite_template(tmp_path_factory):
    path = tmp_path_factory.mktemp("template") / "coalmine.db"
    _create_tables(f"sqlite:///{path}")
    return path


@pytest.fixture(scope="session")
def postgres_template(postgres):
    return _create_tables(postgres.new_database())


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, tmp_path, sqlite_template, _pasts):
    """The URL of a database that has its tables and no rows. A test that asks for it runs on both kinds."""
    if request.param == "sqlite":
        yield f"sqlite:///{shutil.copy(sqlite_template, tmp_path)}"
        return
    postgres = request.getfixturevalue("postgres")
    yield (url := postgres.new_database(like=request.getfixturevalue("postgres_template")))
    if url not in (past for past, _ in _pasts.values()):
        postgres.drop_database(url)  # before its files reach the disk, where deleting them is slow


@pytest.fixture(scope="session")
def _pasts():
    return {}


@pytest.fixture
def copy_past(database, clock, tmp_path, request, _pasts):
    """Returns the URL of a copy of the database that `live(url)` fills, and sets the clock to where that left it.

    `live` returns its monitor. It runs once for each kind of database, however many tests begin with that past.
    """

    def copy(live):
        is_sqlite = database.startswith("sqlite")
        if (key := (live.__code__, is_sqlite)) not in _pasts:
            live(database).store.close()
            _pasts[key] = database, clock.time
        url, clock.time = _pasts[key]
        if is_sqlite:
            return f"sqlite:///{shutil.copy(url.removeprefix('sqlite:///'), tmp_path / 'copy.db')}"
        return request.getfixturevalue("postgres").new_database(like=url)

    return copy


@pytest.fixture
def store(database):
    from coalmine.store.database import Store

    store = Store(database)
    yield store
    store.close()


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def make_monitor(tmp_path, clock, sqlite_template):
    """Writes `coalmine.yaml` with these keys, and `files` beside it, and opens a monitor on the test's clock.

    A file's contents are text, or values to be written as YAML. Pass `database=database` to run on both kinds.
    """
    from coalmine.monitor.config import load_config
    from coalmine.monitor.project.context import Monitor

    opened = []

    def make(files=None, complete=None, **keys):
        for name, contents in {"coalmine.yaml": {"agents": {"travel": {}}} | keys, **(files or {})}.items():
            (tmp_path / name).write_text(contents if isinstance(contents, str) else yaml.safe_dump(contents), "utf-8")
        config, usual = load_config(tmp_path / "coalmine.yaml"), tmp_path / "coalmine.db"
        if config.database_url == f"sqlite:///{usual}" and not usual.exists():
            shutil.copy(sqlite_template, usual)
        opened.append(Monitor(config, now=clock, complete=complete))
        return opened[-1]

    yield make
    for monitor in opened:
        monitor.store.close()
