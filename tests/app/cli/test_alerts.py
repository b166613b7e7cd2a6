import json
from datetime import UTC, datetime, timedelta

import pytest
from project import write_lines, write_project
from rough_plans import plan_roughly
from typer.testing import CliRunner

from coalmine.app.cli.main import app
from coalmine.core.errors import InputError

START = datetime(2026, 1, 5, tzinfo=UTC)


@pytest.fixture
def command(tmp_path, database, monkeypatch):
    """In a project with an hourly history that has no round ids, and whose first case broke after 40 rounds."""
    write_project(tmp_path, count=5, agent={"schedule": "1h"}, database=database)
    monkeypatch.chdir(tmp_path)
    history = (
        {
            "task_id": f"case-{case}",
            "started_at": (START + timedelta(hours=hour, seconds=case)).isoformat(),
            "tool_calls": [{"name": "book", "args": {"flight_id": "XX999" if hour >= 40 and not case else "AA123"}}],
        }
        for hour in range(48)
        for case in range(5)
    )

    def command(*arguments):
        with plan_roughly():
            printed = CliRunner().invoke(app, arguments, catch_exceptions=False).stdout
        return json.loads(printed) if "--json" in arguments else printed

    command("import", str(write_lines(tmp_path / "runs.jsonl", history)))
    return command


def test_an_alert_has_the_documented_fields(command):
    (alert,) = command("alerts", "list", "--json")
    expected = {
        "agent": "travel",
        "source": "canary",
        "metric": "pass_rate",
        "severity": "page",
        "state": "firing",
        "onset_at": "2026-01-06T16:00:00Z",
        "fired_at": "2026-01-06T20:00:00Z",
        "resolved_at": None,
        "acknowledged_at": None,
        "silenced_until": None,
        "cases": ["case-0"],
        "summary": "travel: pass rate fell from 100% to 80% since 6 Jan 16:00 UTC; case-0 has failed 5 times in a row",
        "cause": "unknown",
    }
    assert {name: alert[name] for name in expected} == expected
    assert f"Open page {alert['incident_id']}: {alert['summary']}" in command("status")
    assert command("status", "--json")["alerts"] == [alert]
    assert alert["id"] in command("alerts", "list", "--firing")


def test_an_alert_is_silenced_acknowledged_and_accepted(command):
    id = command("alerts", "list", "--json")[0]["id"]
    (alert,) = command("alerts", "silence", id, "--until", "2099-01-01T09:00+01:00", "--json")
    assert alert["silenced_until"] == "2099-01-01T08:00:00Z"
    assert "firing, silenced" in command("alerts", "list")
    assert command("alerts", "ack", id).startswith("Acknowledged: travel: pass rate fell")
    for arguments, message in {
        ("ack", "nothing"): "no alert or incident has the id 'nothing'",
        ("silence", id, "--for", "a while"): "neither a duration",
        ("silence", id, "--until", "2020-01-01"): "must end in the future",
        ("list", "--agent", "travle"): "travel",
    }.items():
        with pytest.raises(InputError, match=message):
            command("alerts", *arguments)
    command("alerts", "accept", id)
    assert command("alerts", "list", "--firing") == "No alerts are firing.\n"
    assert command("status", "--json")["agents"][0]["sources"][0]["metrics"][0]["baseline"] == pytest.approx(0.8)
    assert command("alerts", "undo", id, "--only", "accept").startswith("Undone: travel: pass rate fell")
    assert command("status", "--json")["agents"][0]["state"] == "firing"
