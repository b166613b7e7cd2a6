"""The wheel, as a user gets it."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from programs import coalmine
from project import AGENT, write_project

ROOT = Path(__file__).parents[1]
FOLDERS = ("alerts", "app", "collectors", "core", "evals", "monitor", "store")
FILES = ("__init__.py", "__main__.py", "py.typed")


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    source, target = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("installed")
    for name in FOLDERS:
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in (*FILES, "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next((source / "dist").glob("*.whl"))) as wheel:
        wheel.extractall(target)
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
