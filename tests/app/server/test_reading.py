from datetime import timedelta

import pytest
import schemathesis
from fastapi.testclient import TestClient
from hypothesis import Phase, given, settings
from past import PROJECT, break_with_a_commit
from planted import AGENTS, plant
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks

from coalmine import AgentRun
from coalmine.app.server import answers
from coalmine.app.server.api import create_api
from coalmine.collectors.records import to_record
from coalmine.monitor.intake.records import ingest
from coalmine.store.runs import search


def list_all(client, **query):
    found, cursor = [], None
    while True:
        page = client.get("/api/v1/runs", params=query | ({"cursor": cursor} if cursor else {})).json()
        found, cursor = found + [run["id"] for run in page["runs"]], page["next"]
        if cursor is None:
            return found


def test_pages_give_every_run_once_across_agents_and_sources(make_monitor, database, clock, monkeypatch):
    monkeypatch.setattr(search, "MOST_RUNS", 12)
    monitor = make_monitor(agents={"a": {}, "b": {}}, database=database)
    sent = [
        AgentRun(
            f"case-{n % 4}",
            final_answer="rare" if n % 13 == 0 else "usual",
            id=f"r{n}",
            agent="ab"[n % 2],
            source=("canary", "traffic", "traffic")[n % 3],
            started_at=clock() - timedelta(minutes=n // 5),
            error="boom" if n % 7 == 0 else None,
        )
        for n in range(90)
    ]
    ingest(monitor, sent)
    client = TestClient(create_api(monitor))
    for query, fits in [
        ({}, lambda run: True),
        ({"q": "RARE"}, lambda run: run.final_answer == "rare"),
        ({"outcome": "failed", "source": ""}, lambda run: run.error),
        ({"task_id": "case-1", "source": "traffic"}, lambda run: (run.task_id, run.source) == ("case-1", "traffic")),
        ({"agent": "b", "kind": "1"}, lambda run: run.agent == "b" and run.error),
        ({"since": "3m"}, lambda run: run.started_at >= clock() - timedelta(minutes=3)),
    ]:
        found = list_all(client, limit=4, **query)
        assert sorted(found) == sorted(run.id for run in sent if fits(run))
        minutes = [int(run_id[1:]) // 5 for run_id in found]
        assert minutes == sorted(minutes)


def test_a_customer_is_found_by_address_number_or_id(make_monitor):
    monitor = make_monitor()
    fields = {
        "mail": {"user_id": "Ada@Example.com"},
        "mention": {"input": "Write to ada@example.com or call (415) 555-0123"},
        "phone": {"user_id": "+14155550123"},
        "a/b c": {"user_id": "customer-7", "session_id": "chat of ada@example.com"},
    }
    ingest(monitor, [AgentRun(id=name, final_answer="Hi", **own) for name, own in fields.items()])
    client = TestClient(create_api(monitor))
    assert sorted(list_all(client, q="ada@example.com")) == ["mail", "mention"]
    assert sorted(list_all(client, q="4155550123")) == ["mention", "phone"]
    assert list_all(client, user_id="415 555 0123") == ["phone"]
    assert list_all(client, session_id="chat of ada@example.com") == list_all(client, q="customer-7") == ["a/b c"]
    assert list_all(client, user_id=client.get("/api/v1/runs/a%2Fb c").json()["user_id"]) == ["a/b c"]


@pytest.mark.parametrize(
    ("method", "path", "status", "cause"),
    [
        ("GET", "/api/v1/nothing", 404, "no such route"),
        ("POST", "/v1/nothing", 404, "no such route"),
        ("GET", "/api", 404, "no such route"),
        ("GET", "/v1/traces", 405, "Method Not Allowed"),
        ("GET", "/api/v1/runs/nothing", 404, "no run has the id"),
        ("GET", "/api/v1/incidents/%00", 404, "no alert or incident"),
        ("POST", "/api/v1/alerts/nothing/ack", 404, "no alert or incident"),
        ("GET", "/api/v1/runs?limit=0", 400, "limit: "),
        ("GET", "/api/v1/runs?cursor=x", 400, "cursor: "),
        ("GET", "/api/v1/runs?kind=x", 400, "not the id of a kind"),
        ("GET", "/api/v1/failures?since=soon", 400, "neither a duration"),
        ("GET", "/api/v1/failures?agent=travle", 404, "did you mean"),
    ],
)
def test_a_wrong_request_gets_its_cause_as_json(make_monitor, method, path, status, cause):
    response = TestClient(create_api(make_monitor())).request(method, path)
    assert response.status_code == status
    assert cause in response.json()["error"]


def test_alerts_are_paged_and_acted_on_and_versions_compared(make_monitor, clock):
    monitor = make_monitor(**PROJECT)
    break_with_a_commit(monitor, clock)
    client = TestClient(create_api(monitor), base_url="http://localhost/api/v1")
    alerts = client.get("alerts").json()["alerts"]
    first = client.get("alerts?limit=1").json()
    assert first["alerts"] + client.get("alerts", params={"cursor": first["next"]}).json()["alerts"] == alerts
    incident = answers.IncidentJson(**client.get(f"incidents/{alerts[0]['incident_id']}").json())
    assert (incident.kinds[0].kind, incident.users) == ("book: called with wrong arguments", None)
    assert [run.passed for run in incident.examples] == [False, True]
    comparison = answers.VersionsJson(**client.get("versions?a=aaa").json()).comparison
    assert (comparison.a, comparison.b, len(comparison.cases)) == ("aaa1111", "bbb2222", 3)
    assert client.post(f"alerts/{incident.id}/ack").json()["alerts"][0]["acknowledged_at"]
    silenced = answers.AlertsJson(**client.post(f"alerts/{incident.id}/silence", json={"until": "2h"}).json())
    assert silenced.alerts[0].silenced_until == clock() + timedelta(hours=2)
    assert client.post(f"alerts/{incident.id}/accept").json()["alerts"][0]["state"] == "resolved"
    assert client.post(f"alerts/{incident.id}/undo", json={"only": "ack"}).status_code == 400
    assert client.post(f"alerts/{incident.id}/undo").json()["alerts"][0]["state"] == "firing"
    assert client.post(f"alerts/{incident.id}/accept").status_code == 200
    assert client.get("alerts?state=firing").json()["alerts"] == []


def test_the_schema_names_every_field_of_a_run_and_an_alert(make_monitor, clock):
    monitor = make_monitor(agents=AGENTS)
    plant(monitor, clock)
    assert to_record(AgentRun()).keys() == answers.RunJson.model_fields.keys()
    alert = TestClient(create_api(monitor)).get("/api/v1/alerts").json()["alerts"][0]
    assert alert.keys() <= answers.AlertJson.model_fields.keys()


def test_generated_requests_meet_no_server_error_and_no_answer_outside_the_schema(make_monitor, database, clock):
    monitor = make_monitor(agents=AGENTS, database=database)
    plant(monitor, clock)
    schema = schemathesis.openapi.from_asgi("/api/v1/openapi.json", create_api(monitor))
    wanted = [not_a_server_error, checks.status_code_conformance, checks.response_schema_conformance]
    operations = [result.ok() for result in schema.get_all_operations()]
    assert len(operations) >= 11
    for operation in operations:

        @settings(max_examples=10, phases=[Phase.generate])
        @given(operation.as_strategy())
        def check(case):
            case.call_and_validate(checks=wanted)

        check()
