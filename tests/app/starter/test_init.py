import json
import re
import subprocess

import pytest
import yaml
from jsonschema import validate
from programs import coalmine, program

from coalmine import load_cases
from coalmine.app.starter.project import write_starter
from coalmine.core.errors import InputError
from coalmine.monitor.config import load_config


@pytest.fixture
def starter(tmp_path):
    list(write_starter(tmp_path))
    return tmp_path


def test_a_new_project_passes_its_check_and_its_gate_until_the_agent_is_broken(tmp_path):
    assert coalmine(tmp_path, "init", "new").returncode == 0
    folder = tmp_path / "new"
    checked = coalmine(folder, "check", "--json")
    assert (checked.returncode, json.loads(checked.stdout)["ok"]) == (0, True)
    assert coalmine(folder, "gate").returncode == 0

    agent = folder / "my_agent.py"
    agent.write_text(re.sub(r".*delete this line and the next\n.*\n", "", agent.read_text()))
    done = coalmine(folder, "gate")
    assert done.returncode == 1
    assert "truth: called the forbidden tool refund" in done.stdout


def test_nothing_is_overwritten_or_shadowed(tmp_path):
    (tmp_path / "golden.yaml").write_text("mine")
    (tmp_path / "coalmine.yml").write_text("mine")
    (tmp_path / "my_agent.py").symlink_to(tmp_path / "elsewhere.py")
    kept = {name for name, written in write_starter(tmp_path) if not written}
    assert kept == {"golden.yaml", "coalmine.yml", "my_agent.py"}
    assert (tmp_path / "golden.yaml").read_text() == "mine"
    assert not (tmp_path / "coalmine.yaml").exists()
    assert not (tmp_path / "elsewhere.py").exists()


def test_a_file_in_place_of_the_folder_is_named(tmp_path):
    (tmp_path / "taken").touch()
    with pytest.raises(InputError, match=r"cannot write .*taken"):
        list(write_starter(tmp_path / "taken"))


def test_the_workflow_passes_actionlint(starter):
    command = [program("actionlint"), ".github/workflows/coalmine.yml"]
    done = subprocess.run(command, cwd=starter, text=True, capture_output=True, check=False)
    assert (done.returncode, done.stdout) == (0, "")


@pytest.mark.parametrize("name", ["coalmine.yaml", "golden.yaml"])
def test_a_starter_file_fits_the_schema_that_it_names(starter, name):
    text = (starter / name).read_text()
    validate(yaml.safe_load(text), json.loads((starter / re.search(r"\$schema=(\S+)", text)[1]).read_text()))


def test_the_settings_that_are_commented_out_work(starter, monkeypatch):
    monkeypatch.setenv("SLACK_URL", "json://127.0.0.1")
    path = starter / "coalmine.yaml"
    path.write_text(re.sub(r"(?m)^# (?=[a-z_]+:|  -)", "", path.read_text()))
    config = load_config(path)
    assert (config.judge.model, config.daily_budget_usd, len(config.notify)) == ("openai/gpt-6-luna", 30, 1)


def test_the_criterion_that_is_commented_out_loads(starter):
    path = starter / "golden.yaml"
    path.write_text(path.read_text().replace("# expect_criteria", "expect_criteria"))
    case = load_cases(path)[-1]
    assert (case.is_conversation, len(case.expect_criteria)) == (True, 1)
