import gzip
import json
import subprocess
import sys

import pytest
from programs import coalmine, environment
from project import calls, exported, write_lines, write_project

BOOKED = [{"name": "book", "args": {"flight_id": "AA123"}}]


@pytest.fixture
def project(tmp_path):
    write_project(tmp_path, agent={"schedule": "15m"})
    return tmp_path


def imports_of(folder, *arguments):
    command = [sys.executable, "-X", "importtime", *arguments]
    result = subprocess.run(command, cwd=folder, env=environment(), text=True, capture_output=True, check=True)
    return {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}


def test_heavy_libraries_are_imported_only_by_what_needs_them(project):
    heavy = {"litellm", "streamlit", "pandas", "sqlalchemy"}
    assert not imports_of(project, "-c", "from coalmine import *") & heavy
    assert not imports_of(project, "-m", "coalmine", "--help") & {*heavy, "pydantic", "numpy"}
    write_lines(project / "runs.jsonl", [{"served_model": "gpt-4o", "input_tokens": 10, "output_tokens": 1}])
    for command in (["import", "runs.jsonl"], ["run"], ["status"]):
        assert imports_of(project, "-m", "coalmine", *command) & heavy == {"sqlalchemy"}


def test_grade_needs_no_config_keeps_good_lines_and_names_the_bad_one(project):
    (project / "coalmine.yaml").unlink()
    records = [{"task_id": "case-1", "tool_calls": BOOKED}, '{"task_id": ', {"task_id": "case-0"}]
    (project / "runs.jsonl.gz").write_bytes(gzip.compress(write_lines(project / "plain", records).read_bytes()))
    result = coalmine(project, "grade", "runs.jsonl.gz", "--golden", "golden.yaml", "--json")
    graded = [json.loads(line) for line in result.stdout.splitlines()]
    assert [(run["task_id"], run["passed"]) for run in graded] == [("case-1", True), ("case-0", False)]
    assert result.returncode == 2
    assert "runs.jsonl.gz" in result.stderr
    assert not list(project.glob("*.db"))


def test_grade_gives_pass_k_warns_of_unknown_cases_and_shows_escape_codes_as_text(project):
    wrong = {"task_id": "case-0", "scores": {"reward": 1}, "error": "\x1b[2Jcleared café"}
    right = {"task_id": "case-0", "scores": {"reward": 1}, "tool_calls": BOOKED}
    file = write_lines(project / "runs.jsonl", [wrong, right, {"task_id": "typo"}])
    result = coalmine(project, "grade", file, env={"PYTHONIOENCODING": "ascii"}, fresh=True)
    assert result.returncode == 0
    assert "\\x1b[2Jcleared caf\\xe9" in result.stdout
    assert "pass^1 to pass^2 of passed: 0.500 0.000 (n=1 cases)" in result.stdout
    assert "pass^1 to pass^2 of scores.reward: 1.000 1.000" in result.stdout
    assert "no case has the task_id typo" in result.stderr


def test_grade_counts_ungraded_runs_beside_the_rate(project):
    unrecorded = {"task_id": "case-0", "tool_calls": [{"name": "book", "args": None}]}
    records = [{"task_id": "case-0", "tool_calls": BOOKED}, *[unrecorded] * 3]
    summary = coalmine(project, "grade", write_lines(project / "runs.jsonl", records)).stdout.splitlines()[-1]
    assert summary.startswith("4 runs, 3 ungraded. Pass rate: 100.0% (20.7% to 100.0%, n=1).")


def test_import_cuts_rounds_keeps_equal_runs_apart_and_adds_nothing_the_second_time(project):
    canary = {"task_id": "case-0", "tool_calls": BOOKED, "started_at": "2026-01-05T10:14:00+01:00"}
    records = [canary, canary, {"final_answer": "hi", "started_at": "2026-01-05T09:16:00Z"}]
    write_lines(project / "runs.jsonl", [*records, {"agent": "other"}, {"started_at": "2099-01-01T00:00:00Z"}])
    first, second = (coalmine(project, "import", "runs.jsonl", "--json") for _ in range(2))
    assert json.loads(first.stdout) == {"stored": 3, "duplicates": 0, "rejected": 2}
    assert json.loads(second.stdout) == {"stored": 0, "duplicates": 3, "rejected": 2}
    assert first.returncode == 2
    assert "no agent is named 'other'" in first.stderr
    assert "is in the future" in first.stderr
    assert [(run["source"], run["round_id"], run["passed"]) for run in exported(project)] == [
        ("canary", "2026-01-05T09:00:00Z", True),
        ("canary", "2026-01-05T09:00:00Z", True),
        ("traffic", "2026-01-05T09:15:00Z", True),
    ]


def test_what_export_writes_imports_to_the_same_runs_even_after_the_cases_changed(project):
    result = coalmine(project, "run", "--rounds", 2, "--json")
    assert [round["metrics"]["pass_rate"]["value"] for round in json.loads(result.stdout)] == [1, 1]
    assert len(calls(project)) == 6
    before = exported(project)
    (project / "golden.yaml").write_text("- {task_id: case-0, input: Other, expect_tools: [refund]}")
    elsewhere = {"COALMINE_DATABASE_URL": "sqlite:///other.db"}
    assert coalmine(project, "import", write_lines(project / "all.jsonl", before), env=elsewhere).returncode == 0
    assert exported(project, env=elsewhere) == before


def test_run_exits_0_for_bad_scores_and_3_for_an_agent_that_was_never_reached(project):
    (project / "broken").touch()
    result = coalmine(project, "run")
    assert (result.returncode, "pass rate 0.0%" in result.stdout) == (0, True)
    (project / "agent.py").unlink()
    result = coalmine(project, "run")
    assert (result.returncode, "never reached" in result.stderr) == (3, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "--agent", "travle"], "did you mean 'travel'?"),
        (["run", "--only", "probe"], "nothing to probe"),
        (["export", "--config", "missing.yaml"], "missing.yaml"),
        (["serve", "--host", "0.0.0.0"], "COALMINE_TOKEN"),
        (["worker"], "workers need PostgreSQL"),
    ],
)
def test_bad_usage_exits_2_with_the_cause(project, arguments, message):
    result = coalmine(project, *arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr
    assert "Traceback" not in result.stderr


def test_copy_moves_runs_labels_and_alerts_to_postgresql_where_work_goes_on(tmp_path, postgres):
    write_project(tmp_path, agent={"floors": {"score": 0.9}})
    (tmp_path / "broken").touch()
    coalmine(tmp_path, "run", "--rounds", 2)
    assert coalmine(tmp_path, "label", exported(tmp_path)[0]["id"], "fail").returncode == 0
    url = postgres.new_database()
    moved = {"COALMINE_DATABASE_URL": url}
    assert "1 anchors" in coalmine(tmp_path, "copy", url).stdout
    assert exported(tmp_path, env=moved) == exported(tmp_path)
    alerts = json.loads(coalmine(tmp_path, "alerts", "list", "--json").stdout)
    assert alerts
    assert json.loads(coalmine(tmp_path, "alerts", "list", "--json", env=moved).stdout) == alerts
    assert coalmine(tmp_path, "run", env=moved).returncode == 0
    again = coalmine(tmp_path, "copy", url)
    assert (again.returncode, "already holds" in again.stderr) == (2, True)
