import json
import re

import pytest
from gated_project import Project
from programs import coalmine, free_port
from provider import Provider, Reply
from receivers import Receiver

from coalmine.collectors.model_calls import ModelError, ModelReply
from coalmine.monitor.canaries.gate import run_gate
from coalmine.monitor.commands.check import check_project

CASES = [{"task_id": f"case-{number}", "input": f"Hi {number}", "success_contains": "fine"} for number in range(20)]
MODEL = {"model": {"name": "openai/agent"}}
MINE = """
import os
needs_a_key = lambda _: os.environ["A_KEY_THAT_IS_NOT_SET"]
other_names = lambda _: {"answer": 1}
"""


def scripted(request):
    text = '{"score": 1, "reason": "good"}' if request.model == "openai/judge" else "fine"
    return ModelReply(text, cost_usd=0.01)


@pytest.fixture
def check(make_monitor):
    """The findings, as lines of `level subject: text`."""

    def run(agent=MODEL, cases=CASES, files=None, complete=scripted, **keys):
        agents = {"travel": {"golden": "golden.yaml", **agent}}
        monitor = make_monitor({"golden.yaml": cases, **(files or {})}, complete, agents=agents, **keys)
        return "\n".join(f"{each.level} {each.subject}: {each.text}" for each in check_project(monitor, None))

    return run


def test_a_sound_project_gets_its_next_times_and_its_daily_calls_and_cost_and_nobody_is_notified(check):
    with Receiver() as hook:
        found = check(MODEL | {"schedule": "1h"}, judge={"model": "openai/judge"}, notify=[{"webhook": hook.url}])
    assert all(line.startswith("ok ") for line in found.splitlines()), found
    assert re.search(r"next rounds: (\d+ \w+ \d\d:00 UTC(, |\n)){3}", found)
    assert "ok travel: 480 agent runs a day, about $4.80 a day" in found
    assert "openai/judge gave a verdict: pass" in found
    assert not hook.requests


def test_few_cases_no_channel_and_too_small_a_budget_are_warnings(check):
    found = check(cases=CASES[:5], daily_budget_usd=1)
    assert "warning travel: under 20 cases give rough results" in found
    assert "warning notify: no channel" in found
    assert "warning daily_budget_usd: about $4.80 a day is over the budget of $1.00" in found
    assert "error" not in found


@pytest.mark.parametrize(
    ("case", "fault"),
    [
        (CASES[0], 'task_id "case-0" is already used'),
        ({"task_id": "x", "input": "x", "expect_tools": ["pay"], "forbid_tools": ["pay"]}, "expects and forbids pay"),
        ({"task_id": "x", "input": "x", "expect_tools": ["wipe"]}, "which the agent's rules forbid"),
        ({"task_id": "x", "input": "x", "expected_output": "y"}, "checks nothing .*reads expected_output"),
    ],
)
def test_a_case_that_cannot_work_is_an_error(check, case, fault):
    found = check(MODEL | {"rules": {"forbid_tools": ["wipe"]}}, [*CASES, case])
    assert re.search(f"(?m)^error travel: .*{fault}", found)


@pytest.mark.parametrize(
    ("agent", "fault"),
    [
        ({"python": "absent:run"}, "No module named 'absent'"),
        ({"python": "mine:needs_a_key"}, "KeyError: 'A_KEY_THAT_IS_NOT_SET'"),
        ({"python": "mine:other_names"}, "no final_answer, tool_calls or messages, only answer"),
        (MODEL | {"graders": ["mine:absent"]}, "mine has no absent"),
    ],
)
def test_an_agent_or_grader_that_cannot_work_is_an_error(check, agent, fault):
    assert re.search(f"(?m)^error travel: .*{fault}", check(agent, files={"mine.py": MINE}))


@pytest.mark.parametrize(
    ("reply", "fault"), [(Reply("Incorrect API key", status=401), "Incorrect API key"), ("Fine!", "gave no verdict")]
)
def test_a_judge_that_cannot_work_is_an_error(check, reply, fault):
    with Provider(reply) as provider:
        judge = {"model": "openai/judge", "api_base": provider.url, "api_key": "wrong"}
        found = check({}, complete=None, judge=judge)
    assert re.search(f"(?m)^error travel's judge: .*{fault}", found)


def test_a_missing_key_is_named_for_the_agent_the_judge_and_the_probe(check, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    with Provider() as provider:
        monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
        found = check(complete=None, judge={"model": "openai/judge"}, probes=[{"model": "openai/probed"}])
    named = re.findall("(?m)^error (.+?): .*OPENAI_API_KEY", found)
    assert named == ["travel", "travel's judge", "probe openai/probed"], found


def test_a_metric_without_data_and_a_channel_that_cannot_work_are_named(check):
    channels = [{"apprise": "nonsense://x"}, {"webhook": f"http://127.0.0.1:{free_port()}"}]
    found = check(MODEL | {"floors": {"judge": 0.8}}, notify=channels)
    assert "warning travel: judge is watched, but gets no data" in found
    assert "error channel apprise:" in found
    assert "warning channel webhook: cannot connect" in found


def test_the_exit_code_tells_an_outage_from_a_mistake(tmp_path):
    agents = {"travel": {"http": f"http://127.0.0.1:{free_port()}/run", "golden": "golden.yaml"}}
    project = Project(tmp_path, agents=agents)
    done = coalmine(tmp_path, "check")
    assert (done.returncode, "never reached" in done.stdout) == (3, True)
    project.write_cases("twice", "twice")
    done = coalmine(tmp_path, "check", "--json")
    assert (done.returncode, json.loads(done.stdout)["ok"]) == (2, False)


@pytest.mark.parametrize(("params", "warnings"), [({}, 2), ({"num_ctx": 16384}, 0)])
def test_ollama_without_a_context_size_is_a_warning(check, params, warnings):
    name = "ollama_chat/gemma4"
    found = check({"model": {"name": name, "params": params}}, judge={"model": name, "params": params})
    assert len(re.findall("warning .*: Ollama cuts a prompt", found)) == warnings


def test_a_probed_model_that_needs_room_to_think_is_sound(check):
    def claude(request):
        if request.max_tokens <= 1024:
            raise ModelError("refused", "`max_tokens` must be greater than `thinking.budget_tokens`")
        return ModelReply("fine")

    assert "ok probe anthropic/claude: it answered" in check(complete=claude, probes=[{"model": "anthropic/claude"}])


def test_a_probed_model_whose_reply_is_blocked_is_an_error(check):
    found = check(complete=lambda _: ModelReply("", finish_reason="content_filter"), probes=[{"model": "openai/a"}])
    assert "error probe openai/a: the provider blocked the reply" in found


CAREFUL = """
def run(input):
    return {"tool_calls": [*({"name": "get_user", "args": {"id": n}} for n in range(3)), {"name": "book"}]}
"""


@pytest.mark.parametrize("read_only", [[], ["get_*"]])
def test_check_and_gate_point_to_read_only_until_it_is_set(make_monitor, read_only):
    files = {"careful.py": CAREFUL, "golden.yaml": [{"task_id": "a", "input": "Book", "expect_tools": ["book"]}]}
    settings = {"python": "careful:run", "golden": "golden.yaml", "read_only": read_only}
    monitor = make_monitor(files, agents={"travel": settings})
    for texts in ([it.text for it in check_project(monitor, None)], run_gate(monitor, "travel").notes):
        assert any("`read_only`" in text for text in texts) == (not read_only)
