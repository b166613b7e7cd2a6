import subprocess
import sys
from dataclasses import replace

import pytest
from budgeted_agent import list_cases, list_pages
from programs import coalmine
from receivers import Receiver

from coalmine.core.run import AgentRun
from coalmine.monitor.alerting.assess import assess
from coalmine.monitor.canaries.round import run_round
from coalmine.monitor.experiments.confirm import confirm_incident, confirm_new_pages
from coalmine.monitor.intake import pipeline
from coalmine.monitor.notify.delivery import deliver
from coalmine.store.runs import rounds

SCRIPT = """\
request=$(cat)
if [ -e "$FAULT" ]; then answer=Sorry; else answer={answer}; fi
{check}
echo '{{"final_answer": "'$answer'", "cost_usd": 0.05}}'
"""


class Checkout:
    """A real repository, whose agent is a shell script that the config names by its full path."""

    def __init__(self, folder):
        self.folder, self.fault = folder / "my repo", folder / "fault"
        self.folder.mkdir()
        self.git("init", "--quiet")
        self.agent = {"command": ["sh", str(self.folder / "agent.sh")], "env": {"FAULT": str(self.fault)}}

    def git(self, *arguments):
        command = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", *arguments]
        return subprocess.run(command, cwd=self.folder, check=True, capture_output=True, text=True).stdout.strip()

    def commit(self, answer="Booked", check=""):
        (self.folder / "agent.sh").write_text(SCRIPT.format(answer=answer, check=check))
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", f"Say {answer}")
        return self.git("rev-parse", "HEAD")[:7]

    def read_all(self):
        return {path: path.read_bytes() for path in self.folder.rglob("*") if path.is_file()}


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path)


@pytest.fixture
def page(make_monitor, checkout, clock):
    def run(good, keys=None, rounds_to_page=2, **settings):
        agents = {"travel": checkout.agent | {"golden": "golden.yaml"} | settings}
        monitor = make_monitor({"golden.yaml": list_cases(4)}, agents=agents, **keys or {})
        passed = AgentRun(final_answer="Booked", commit=good, cost_usd=0.05)
        history = []
        for _ in range(20):
            history += [replace(passed, task_id=f"case-{n}", started_at=clock()) for n in range(4)]
            clock.advance(minutes=15)
        pipeline.store(monitor, pipeline.prepare(monitor, "travel", history, pipeline.Imported(clock())))
        with monitor.store.write() as tx:
            rounds.close_imported(tx, "travel", clock())
        assess(monitor, "travel", notify=False)
        for _ in range(rounds_to_page):
            clock.advance(minutes=15)
            run_round(monitor, "travel")
        return monitor, list_pages(monitor)[0]

    return run


def test_the_first_bad_commit_is_found_sent_and_kept_and_the_checkout_is_untouched(checkout, page, clock):
    commits = [checkout.commit("Booked" if number < 3 else "Sorry") for number in range(9)]
    (checkout.folder / "notes.txt").write_text("not committed")
    before = checkout.read_all()
    with Receiver() as receiver:
        monitor, _ = page(commits[0], {"notify": [{"webhook": receiver.url}]}, confirm=True)
        deliver(monitor)
        confirm_new_pages(monitor, "travel")
        confirm_new_pages(monitor, "travel")
        deliver(monitor)
        assert [f"Confirmed: commit {commits[3]}" in str(body) for body in receiver.received] == [False, True]
    clock.advance(minutes=15)
    run_round(monitor, "travel")
    explanation = list_pages(monitor)[0].explanation
    assert (explanation.cause, explanation.suspect, explanation.confirmed) == ("commit", commits[3], True)
    assert checkout.read_all() == before


def test_an_outside_fault_clears_the_code(checkout, page):
    good, _ = checkout.commit(), checkout.commit()
    checkout.fault.touch()
    monitor, incident = page(good)
    done = coalmine(monitor.config.folder, "confirm", incident.id)
    assert (done.returncode, done.stdout.partition(":")[0]) == (0, "Our code is cleared")
    assert list_pages(monitor)[0].cause != "commit"


def test_an_old_commit_that_cannot_run_clears_nothing(checkout, page):
    good, _ = checkout.commit(check="echo no such module >&2; exit 1"), checkout.commit("Sorry")
    found = confirm_incident(*page(good))
    assert found.result == "unsure"
    assert f"commit {good} cannot run" in found.reason


@pytest.mark.parametrize(("needs", "result"), [("agent.sh", "not_commit"), ("keys.env", "unsure")])
def test_the_code_is_cleared_only_if_the_other_cases_pass_on_the_old_commit(checkout, page, needs, result):
    check = f"""case $request in *"Book 3"*) answer=Booked;; esac; [ -e "$(dirname "$0")/{needs}" ] || answer=Sorry"""
    good, _ = checkout.commit(check=check), checkout.commit(check=check)
    (checkout.folder / "keys.env").touch()
    checkout.fault.touch()
    found = confirm_incident(*page(good, rounds_to_page=3))
    assert (found.result, "git does not track" in found.reason) == (result, result == "unsure")


def test_a_change_that_is_not_committed_blames_no_commit(checkout, page):
    good, _ = checkout.commit(), checkout.commit()
    (checkout.folder / "agent.sh").write_text(SCRIPT.format(answer="Sorry", check=""))
    before = checkout.read_all()
    found = confirm_incident(*page(good))
    assert (found.result, "not committed" in found.reason, checkout.read_all()) == ("unsure", True, before)


@pytest.mark.parametrize("depth", [1, 2])
def test_a_shallow_clone_will_do_if_it_holds_the_last_good_commit(checkout, page, tmp_path, depth):
    _, good, bad = checkout.commit(), checkout.commit(), checkout.commit("Sorry")
    checkout.git("clone", "--quiet", f"--depth={depth}", checkout.folder.as_uri(), str(tmp_path / "clone"))
    checkout.agent["command"] = ["sh", str(tmp_path / "clone/agent.sh")]
    found = confirm_incident(*page(good))
    assert (found.commit, "shallow clone" in found.reason) == ((None, True) if depth == 1 else (bad, False))


def test_a_commit_name_from_a_run_is_never_an_option_of_git(checkout, page, tmp_path):
    checkout.commit("Sorry")
    found = confirm_incident(*page(f"--output={tmp_path}/written"))
    assert (found.result, found.trials, (tmp_path / "written").exists()) == ("unsure", (), False)


def test_it_keeps_to_the_budget(checkout, page):
    good, _ = checkout.commit(), checkout.commit("Sorry")
    found = confirm_incident(*page(good, canary_budget_usd=0.25))
    assert found.result == "unsure"
    assert found.spent_usd <= 0.5


def test_an_installed_python_agent_is_imported_from_the_old_commit(checkout, page, monkeypatch):
    package = checkout.folder / "src/shop_agent"
    package.mkdir(parents=True)
    commits = []
    for answer in ("Booked", "Sorry"):
        (package / "__init__.py").write_text(f"def run(text): return {{'final_answer': '{answer}'}}")
        commits.append(checkout.commit())
    monkeypatch.setenv("PYTHONPATH", ":".join([str(package.parent), *sys.path]))
    monkeypatch.syspath_prepend(package.parent)
    checkout.agent = {"python": "shop_agent:run"}
    assert confirm_incident(*page(commits[0])).commit == commits[1]
