"""The wheel, as a user gets it."""

import json
import re
import shutil
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest
from programs import coalmine, environment, program, serving
from project import AGENT, exported, write_project

pytestmark = pytest.mark.long

ROOT = Path(__file__).parents[1]
FOLDERS = ("alerts", "app", "collectors", "core", "evals", "monitor", "store")
FILES = ("__init__.py", "__main__.py", "py.typed")

SENDER = """
import json, sys
from datetime import UTC, datetime
from importlib.metadata import distributions
from coalmine import AgentRun, Client, ToolCall

client, now = Client(sys.argv[1], agent="travel"), datetime.now(UTC)
call = {"id": "1", "type": "function", "function": {"name": "book", "arguments": '{"id": 1}'}}
messages = [{"role": "user", "content": "Book it"}, {"role": "assistant", "tool_calls": [call]}]
messages += [{"role": "tool", "tool_call_id": "1", "content": "ok"}, {"role": "assistant", "content": "transcript"}]
client.record(AgentRun(None, [ToolCall("book", {"id": 1})], "object", started_at=now))
client.record({"messages": messages, "started_at": now.isoformat()})
client.record({"final_answer": "record", "tool_calls": [call], "started_at": now.timestamp()})
print(json.dumps([client.flush(120), client.dropped, [each.name for each in distributions()]]))
"""


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    source = tmp_path_factory.mktemp("source")
    for name in FOLDERS:
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in (*FILES, "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    return next((source / "dist").glob("*.whl"))


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    with zipfile.ZipFile(wheel) as files:
        files.extractall(target := tmp_path_factory.mktemp("installed"))
    return target


def files_in(root, names):
    found = (path for name in names for path in [root / name, *(root / name).rglob("*")])
    return {path.relative_to(root) for path in found if path.is_file() and "__pycache__" not in path.parts}


def test_the_wheel_holds_every_source_file_and_nothing_else(installed):
    assert files_in(installed / "coalmine", ["."]) == files_in(ROOT, FOLDERS + FILES)
    assert {path.name.partition("-")[0] for path in installed.iterdir()} == {"coalmine"}


def test_a_project_with_its_own_app_and_evals_packages_works(installed, tmp_path):
    write_project(tmp_path, agent={"python": "app.agent:run", "graders": ["evals.checks:installed_in"]})
    for name in FOLDERS:
        (tmp_path / name).mkdir()
        (tmp_path / name / "__init__.py").touch()
    (tmp_path / "app/agent.py").write_text(AGENT)
    (tmp_path / "evals/checks.py").write_text(
        "import coalmine\n\ndef installed_in(run, case):\n    return 1, coalmine.__path__[0]\n"
    )
    env = {"PYTHONPATH": str(installed)}
    assert "pass rate 100.0%" in coalmine(tmp_path, "run", env=env, fresh=True).stdout
    assert coalmine(tmp_path, "export", env=env, fresh=True).stdout.count(str(installed / "coalmine")) == 3


def test_the_client_works_where_nothing_else_is_installed(wheel, tmp_path):
    venv.create(tmp_path / "bare", symlinks=True)
    python = tmp_path / "bare/bin/python"
    subprocess.run(
        [program("uv"), "pip", "install", "--no-deps", "--offline", "--no-cache", "--python", python, wheel], check=True
    )
    (tmp_path / "coalmine.yaml").write_text("agents: {travel: {}}")
    with serving(tmp_path) as server:
        sent = subprocess.run([python, "-I", "-c", SENDER, server.url], env=environment(), capture_output=True)
    assert sent.stderr == b""
    assert json.loads(sent.stdout) == [True, 0, ["coalmine"]]
    calls = {run["final_answer"]: [call["args"] for call in run["tool_calls"]] for run in exported(tmp_path)}
    assert calls == {answer: [{"id": 1}] for answer in ("object", "transcript", "record")}


def test_the_manual_claims_the_pythons_that_the_package_claims():
    project = (ROOT / "pyproject.toml").read_text()
    oldest, *_, newest = re.findall(r"Python :: (3\.\d+)", project)
    assert f'requires-python = ">={oldest}"' in project
    for page in ("README.md", "docs/getting-started.md"):
        assert f"Python {oldest} to {newest}" in (ROOT / page).read_text("utf-8")
