import json
import os
import subprocess
import sys
import threading
import time
from textwrap import dedent

import psutil
import pytest
from programs import alive

from coalmine.collectors.agents import process, wardens
from coalmine.core.case import Case
from coalmine.monitor.canaries.agents import run_trials, was_never_reached

CASE = Case("greet", "hello 丹佛", context={"weather": "dry"})
KINDS = {"python": {"python": "agent:run"}, "command": {"command": [sys.executable, "agent.py"]}}
# Starts a child, and a grandchild that leaves the session and is orphaned, notes all their ids, and hangs.
HANGS = """
import os, signal, subprocess, sys, time

def run(text):
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    child = subprocess.Popen(["sleep", "300"])
    orphan = subprocess.check_output(["sh", "-c", "sleep 300 >/dev/null & echo $!"], start_new_session=True)
    with open("pids", "a") as pids:
        pids.write(f"{os.getpid()} {child.pid} {int(orphan)}\\n")
    time.sleep(300)

if __name__ == "__main__":
    run("")
"""


@pytest.fixture
def run(make_monitor):
    def run(source, kind="python", trials=1, stop=None, **keys):
        monitor = make_monitor({"agent.py": dedent(source)}, agents={"travel": KINDS[kind] | keys})
        return run_trials(monitor, "travel", [(CASE, trial) for trial in range(trials)], "canary", stop=stop)

    return run


@pytest.fixture(params=["forked", "spawned"])
def _both_platforms(request, monkeypatch):
    monkeypatch.setattr(wardens, "CAN_FORK", request.param == "forked" and wardens.CAN_FORK)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def started(folder):
    return [int(pid) for pid in (folder / "pids").read_text().split()] if (folder / "pids").exists() else []


@pytest.mark.parametrize(
    ("definition", "answer"),
    [
        ("def run(text): return text", "hello 丹佛"),
        ("async def run(text, context): return {'final_answer': context['weather']}", "dry"),
        ("def run(text, **more): return SimpleNamespace(final_answer=more['task_id'])", "greet"),
        ("def run(context): return [{'role': 'assistant', 'content': context}]", "hello 丹佛"),
        ("def run(*, context, input): return {'role': 'assistant', 'content': input}", "hello 丹佛"),
        ("def run(text): return {'choices': [{'message': {'role': 'assistant', 'content': text}}]}", "hello 丹佛"),
        (
            "def inner(client, input): return input\ndef run(text): return inner(0, text)\nrun.__wrapped__ = inner",
            "hello 丹佛",
        ),
    ],
)
def test_a_function_gets_what_it_takes_and_may_answer_in_any_shape(run, definition, answer):
    [result] = run(f"from types import SimpleNamespace\n{definition}")
    assert (result.status, result.final_answer) == ("ok", answer)


@pytest.mark.usefixtures("_both_platforms")
def test_trials_share_no_state_and_no_randomness(run):
    source = """
    import json, random, uuid
    import numpy.random
    seen, conversation, dice = [], uuid.uuid4().hex, random.Random()
    def run(text):
        seen.append(text)
        json.seen = getattr(json, "seen", 0) + 1
        draws = [conversation, dice.random(), random.random(), numpy.random.random()]
        return {"metadata": {"seen": [len(seen), json.seen], "draws": draws}}
    """
    runs = run(source, trials=3, concurrency=1)
    assert [result.metadata["seen"] for result in runs] == [[1, 1]] * 3
    assert len({draw for result in runs for draw in result.metadata["draws"]}) == 12


@pytest.mark.skipif(not wardens.CAN_FORK, reason="only Linux forks")
@pytest.mark.parametrize(
    ("also", "imports"), [("", 2), ("import threading; threading.Timer(9, print).start()", 6)], ids=["plain", "thread"]
)
def test_a_library_is_not_imported_for_each_trial_unless_forks_cannot_share_it(run, tmp_path, also, imports):
    packages = tmp_path / "user/lib" / f"python{sys.version_info.major}.{sys.version_info.minor}" / "site-packages"
    packages.mkdir(parents=True)
    (packages / "heavy.py").write_text(f"import os; open('imports', 'a').write(os.environ['MODE']); {also}")
    source = "import os; os.environ['MODE'] = 'x'; import heavy\ndef run(text): return text"
    runs = run(source, trials=4, env={"PYTHONUSERBASE": str(tmp_path / "user"), "PYTHONPATH": str(packages)})
    assert [result.status for result in runs] == ["ok"] * 4
    assert (tmp_path / "imports").read_text() == "x" * imports


def test_importing_counts_neither_as_latency_nor_against_the_timeout(run):
    [result] = run("import time; time.sleep(2.5)\ndef run(text): return text", timeout="2s")
    assert result.status == "ok"
    assert result.latency_ms < 2000


def test_prints_do_not_corrupt_a_functions_result(run):
    source = """
    import os
    print('{"final_answer": "import"}')
    def run(text):
        print("x" * 20_000_000)
        os.system("echo '{}'")
        return "real"
    """
    assert [result.final_answer for result in run(source, trials=3)] == ["real"] * 3


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("1 / 0", "ZeroDivisionError: division by zero (agent.py, line 2)"),
        ("sys.exit(4)", "SystemExit: 4"),
        ("os._exit(7)", "exited with code 7"),
        ("os.kill(os.getpid(), 9)", "killed by signal 9"),
        ("return 42", "not a run record"),
        ("pass", "returned nothing"),
        ("return {'tool_calls': 5}", "tool_calls"),
        ("return 'x' * 20_000_000", "larger than 16 MiB"),
        ("raise ValueError('\\ud800\\0')", "ValueError"),
    ],
)
def test_a_crash_is_one_error_run(run, body, cause):
    source = f"import os, sys\ndef run(text): {body}"
    [result] = run(source)
    assert (result.status, was_never_reached(result)) == ("error", False)
    assert cause in result.error


@pytest.mark.parametrize(
    ("keys", "source", "cause"),
    [
        ({"trials": 3}, "import absent", "No module named 'absent'"),
        ({}, "def run(:", "SyntaxError"),
        ({}, "", "has no attribute 'run'"),
        ({}, "def run(): pass", "it must take the case's input"),
        ({}, "def run(text): yield text", "yields its reply in pieces"),
        ({}, "class run: pass", "run is not a function"),
        ({"kind": "command", "command": ["agent.py"]}, "", "write ./agent.py"),
        ({}, "import os; os._exit(3)", "exited with code 3"),
        ({"kind": "command", "command": ["./absent"]}, "", "cannot start ./absent"),
    ],
)
def test_an_agent_that_cannot_start_was_never_reached(run, keys, source, cause):
    runs = run(source, **keys)
    assert len(runs) == keys.get("trials", 1)
    assert all(was_never_reached(result) and cause in result.error for result in runs)


def test_an_import_that_hangs_is_given_up(run, monkeypatch):
    monkeypatch.setattr(process, "IMPORT_SECONDS", 0.5)
    assert all(map(was_never_reached, run("import time; time.sleep(300)", trials=3, timeout="0.5s")))


@pytest.mark.usefixtures("_both_platforms")
@pytest.mark.parametrize("kind", KINDS)
def test_a_hung_agent_is_killed_with_all_that_it_started(run, tmp_path, kind):
    runs = run(HANGS, kind, trials=3, timeout="2s")
    assert [(result.status, result.latency_ms) for result in runs] == [("timeout", 2000)] * 3
    assert not any(map(alive, started(tmp_path)))


@pytest.mark.usefixtures("_both_platforms")
def test_stopping_kills_the_agent_and_blames_it_for_nothing(run, tmp_path):
    stop = threading.Event()
    threading.Thread(target=lambda: (wait_until(lambda: started(tmp_path)), stop.set())).start()
    assert [result.status for result in run(HANGS, trials=3, concurrency=1, stop=stop)] == ["skipped"] * 3
    wait_until(lambda: not any(map(alive, started(tmp_path))))


@pytest.mark.parametrize(("kind", "trials"), [("python", 1), ("python", 3), ("command", 3)])
def test_agents_die_when_coalmine_is_killed(make_monitor, tmp_path, kind, trials):
    make_monitor({"agent.py": HANGS}, agents={"travel": KINDS[kind]})
    program = (
        "from coalmine import Case; from coalmine.monitor.canaries import agents;"
        "from coalmine.monitor.project import context;"
        f"agents.run_trials(context.Monitor.open(), 'travel', [(Case('a', 'b'), 0)] * {trials}, 'canary')"
    )
    with subprocess.Popen([sys.executable, "-c", program], cwd=tmp_path) as coalmine:
        wait_until(lambda: len(started(tmp_path)) == 3 * trials)
        family = [member.pid for member in psutil.Process(coalmine.pid).children(recursive=True)]
        coalmine.kill()
    wait_until(lambda: not any(map(alive, family + started(tmp_path))))


def test_exit_handlers_run_but_threads_are_not_waited_for(run, tmp_path):
    source = """
    import atexit, pathlib, threading
    def run(text):
        atexit.register(pathlib.Path("flushed").touch)
        threading.Timer(300, print).start()
        return text
    """
    assert run(source)[0].status == "ok"
    assert (tmp_path / "flushed").exists()


def test_the_users_own_app_and_evals_packages_are_the_ones_imported(run, tmp_path):
    for package in ("app", "evals"):
        (tmp_path / package).mkdir()
        (tmp_path / package / "__init__.py").write_text("")
    (tmp_path / "evals/run.py").write_text("ANSWER = 'mine'")
    (tmp_path / "app/main.py").write_text(
        "from coalmine import AgentRun\nfrom evals.run import ANSWER\ndef run(text): return AgentRun('x', [], ANSWER)"
    )
    assert [result.final_answer for result in run("", python="app.main:run", trials=3)] == ["mine"] * 3


def test_an_edit_of_the_same_size_and_time_is_what_runs(make_monitor, tmp_path):
    monitor = make_monitor({"agent.py": "def run(text): return 'old'"}, agents={"travel": KINDS["python"]})
    subprocess.run([sys.executable, "-m", "compileall", "-q", "agent.py"], cwd=tmp_path, check=True)
    before = (tmp_path / "agent.py").stat()
    (tmp_path / "agent.py").write_text("def run(text): return 'new'")
    os.utime(tmp_path / "agent.py", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert run_trials(monitor, "travel", [(CASE, 0)], "canary")[0].final_answer == "new"


def test_a_command_is_marked_and_gets_the_case_but_none_of_our_secrets(make_monitor, monkeypatch):
    for name, value in {
        "COALMINE_TOKEN": "token",
        "COALMINE_INGEST_TOKEN": "token",
        "HOOK": "http://127.0.0.1:9/hook",
        "OTEL_RESOURCE_ATTRIBUTES": "team=travel",
        "ITS_OWN": "kept",
    }.items():
        monkeypatch.setenv(name, value)
    source = (
        "import json, os, sys; print(json.dumps({'metadata': {'got': json.load(sys.stdin), 'env': dict(os.environ)}}))"
    )
    agents = {"travel": KINDS["command"] | {"env": {"SANDBOX": "1"}}}
    monitor = make_monitor({"agent.py": source}, agents=agents, notify=[{"webhook": "${HOOK}"}])
    [result] = run_trials(monitor, "travel", [(CASE, 0)], "gate")
    seen = result.metadata["env"]
    assert result.metadata["got"] == {"input": "hello 丹佛", "task_id": "greet", "context": {"weather": "dry"}}
    assert (seen["COALMINE_SOURCE"], seen["ITS_OWN"], seen["SANDBOX"]) == ("gate", "kept", "1")
    assert seen["OTEL_RESOURCE_ATTRIBUTES"] == "team=travel,coalmine.source=gate"
    assert not {"COALMINE_TOKEN", "COALMINE_INGEST_TOKEN", "HOOK"} & seen.keys()


@pytest.mark.parametrize(
    "printed",
    [
        '\ufeff{"final_answer": "real"}\r\n',
        '[INFO] starting\n{"level": 30}\n{"final_answer": "real"}\n{"level": 30, "msg": "bye"}\ndone',
        "starting\n" + json.dumps({"tool_calls": [{"name": "a"}], "final_answer": "real"}, indent=2),
        'starting\n[{"role": "assistant", "content": "real"}]',
    ],
)
def test_a_commands_record_is_found_among_its_log_lines(run, printed):
    [result] = run(f"import sys; sys.stdout.buffer.write({printed.encode()!r})", "command")
    assert (result.status, result.final_answer) == ("ok", "real")


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("raise KeyError('flight')", "KeyError: 'flight'"),
        ('print(\'{"final_answer": "fine"}\'); raise SystemExit(2)', "exited with code 2"),
        ("print('hello')", "printed no JSON record, but hello"),
        ("while True: print('x' * 100_000)", "larger than 16 MiB"),
    ],
)
def test_a_command_that_starts_and_fails_is_an_error(run, source, cause):
    [result] = run(source, "command")
    assert (result.status, was_never_reached(result)) == ("error", False)
    assert cause in result.error


def test_a_command_is_done_when_it_exits_though_a_child_holds_its_output(run):
    [result] = run("", "command", command=["sh", "-c", """sleep 300 & echo '{"final_answer": "done"}'"""])
    assert result.final_answer == "done"
