from datetime import UTC, datetime, timedelta

import pytest

from coalmine.core.errors import InputError
from coalmine.monitor.config import Schedule, load_config, parse_duration


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "coalmine.yaml").write_bytes(text.encode())
        return load_config(tmp_path / "coalmine.yaml")

    return load


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("agents:\n  a:\n    trails: 2", ":3: agents.a.trails: unknown key; did you mean 'trials'?"),
        (
            "agents:\n  a:\n    judge:\n      rubrik: x",
            ":4: agents.a.judge.rubrik: unknown key; did you mean 'rubric'?",
        ),
        ("Agents: {a: {}}", ":1: Agents: unknown key; did you mean 'agents'?"),
        ("agents: {a: {}}\nnotify:\n  - webhok: x", ":3: notify.0.webhok: unknown key; did you mean 'webhook'?"),
        ("database: sqlite:///x.db", "agents: this key is required"),
        ("agents: {a: {protect: [passrate]}}", "did you mean 'pass_rate'?"),
        ("agents: {a: {floors: {cost: 0.1}}}", "floors cannot name 'cost'"),
        ("agents: {a: {floors: {score: 90}}}", "floors.score"),
        ("agents: {a: {ceilings: {timeouts: 5}}}", "is a share"),
        ("agents: {a: {python: 'a:b', command: [x]}}", "this one has python and command"),
        ("agents: {a: {python: a.b}}", "write it as module:function"),
        ("agents: {a: {python: 'a:b', headers: {X-Key: k}}}", "headers are for an `http` agent"),
        ("agents: {a: {http: 'http://127.0.0.1', env: {A: b}}}", "env is for"),
        ("agents: {a: {command: 'cd agent && node .'}}", "no shell runs the command"),
        ("agents: {a: {command: 'MODE=test node .'}}", "no shell runs the command"),
        ("agents: {a: {schedule: 15}}", "needs a unit"),
        ("agents: {a: {schedule: '61 * * * *'}}", "no valid crontab line"),
        ("agents: {a: {timeout: soon}}", "is not a duration"),
        ("agents: {a: {judge: {api_base: 'http://127.0.0.1'}}}", "has no model"),
        ("agents: {travel: {}}\nprobes: [{model: m, agents: [travle]}]", "did you mean 'travel'?"),
        ("agents: {a: {}}\nnotify:\n  - webhook: ${NOT_SET_ANYWHERE}", ":3: the environment variable NOT_SET_ANYWHERE"),
        ("agents: {a: {}}\ntimezone: Mars/Olympus", ":2: unknown timezone"),
        (
            "agents:\n  a:\n    model:\n      name: m\n      system: Refund order #12 only",
            "line 5: #12 starts a comment",
        ),
        ("agents:\n  a:\n    command: agent --channel #a1", "line 3: #a1 starts a comment"),
        ("- a", "expected keys such as"),
    ],
)
def test_a_mistake_is_named_with_its_line(load, text, message):
    with pytest.raises(InputError) as error:
        load(text)
    assert message in str(error.value)


def test_a_wrong_channel_url_is_not_repeated_in_the_error(load):
    with pytest.raises(InputError, match="must be a URL") as error:
        load("agents: {a: {}}\nnotify: [{webhook: 'hooks.example/s3cret'}]")
    assert "s3cret" not in str(error.value)


def test_values_are_read_as_they_were_typed(load, monkeypatch, tmp_path):
    monkeypatch.setenv("TRIALS", "3")
    monkeypatch.setenv("KEY", "a: #b ${TRIALS}")
    config = load(
        "\ufeffagents:\r\n  no:\r\n    commit: 0012345\r\n    release: 1.50\r\n    trials: ${TRIALS}\r\n"
        "    concurrency: ${NOT_SET_ANYWHERE:-4}\r\n    command: node 'my agent.js'\r\n"
        "    ceilings: {latency: 20s, timeouts: 5%}\r\n  bare:\r\n"
        "judge:\r\n  model: m\r\n  rubric: r.md\r\n  api_key: ${KEY}\r\nredact: no\r\n"
    )
    agent = config.agents["no"]
    assert (agent.commit, agent.release, agent.trials, agent.concurrency) == ("0012345", "1.50", 3, 4)
    assert (agent.command, agent.ceilings) == (["node", "my agent.js"], {"latency": 20_000, "timeouts": 0.05})
    assert (config.judge.rubric, config.judge.api_key.get_secret_value()) == (tmp_path / "r.md", "a: #b ${TRIALS}")
    assert config.redact is False
    assert config.agents["bare"].kind is None


def test_a_comment_may_follow_a_setting_closely(load):
    assert load("agents:\n  a:\n    timeout: 90s #60s before").agents["a"].timeout == timedelta(seconds=90)


def test_an_agents_judge_keys_lie_over_the_shared_ones(load):
    config = load("agents: {a: {judge: {schedule: 1h}}, b: {judge: false}, c: {}}\njudge: {model: m, max_tokens: 9}")
    own = config.resolve_judge("a")
    assert (own.model, own.max_tokens, own.schedule.interval) == ("m", 9, timedelta(hours=1))
    assert (config.resolve_judge("b"), config.resolve_judge("c")) == (None, config.judge)


def test_the_database_lies_beside_the_config_unless_the_environment_names_another(load, tmp_path, monkeypatch):
    config = load("agents: {a: {}}")
    assert config.database_url == f"sqlite:///{tmp_path}/coalmine.db"
    monkeypatch.setenv("COALMINE_DATABASE_URL", "postgresql://localhost/x")
    assert config.database_url == "postgresql://localhost/x"


@pytest.mark.parametrize(("text", "seconds"), [("500ms", 0.5), ("1h30m", 5400), ("2 Days", 172800), (1.5, 1.5)])
def test_durations(text, seconds):
    assert parse_duration(text).total_seconds() == seconds


def times(schedule, start, count):
    found = [start]
    for _ in range(count):
        found.append(schedule.find_next_slot(found[-1]))
    return [f"{time:%a %d %H:%M}" for time in found[1:]]


def test_crontab_weekdays_and_days_mean_what_they_mean_in_cron():
    friday = datetime(2026, 3, 6, 12, tzinfo=UTC)
    assert times(Schedule.from_crontab("0 9 * * 1-5"), friday, 2) == ["Mon 09 09:00", "Tue 10 09:00"]
    assert times(Schedule.from_crontab("0 9 10 * 7"), friday, 2) == ["Sun 08 09:00", "Tue 10 09:00"]
    assert Schedule.from_crontab("@daily").per_day == 1


def test_a_time_that_the_clock_shows_twice_in_autumn_fires_once():
    schedule = Schedule.from_crontab("30 2 * * *", "Europe/Berlin")
    assert times(schedule, datetime(2026, 10, 24, 12, tzinfo=UTC), 2) == ["Sun 25 00:30", "Mon 26 01:30"]


@pytest.mark.parametrize("schedule", [Schedule(timedelta(minutes=15)), Schedule.from_crontab("*/15 * * * *")])
def test_a_moment_belongs_to_the_last_scheduled_time(schedule):
    slot = datetime(2026, 3, 6, 12, 15, tzinfo=UTC)
    assert {schedule.find_slot(slot + timedelta(seconds=after)) for after in (0, 0.5, 899.9)} == {slot}
    assert schedule.find_next_slot(slot) == slot + schedule.interval
