import json
import math
import subprocess
from types import SimpleNamespace

import httpx
import pytest
import yaml
from deployment import ROOT, BreakableAgent, prometheus, query, replaced
from programs import free_port, program, serving, wait_for
from provider import Provider
from receivers import Receiver

pytestmark = pytest.mark.long

TOKEN = "token-of-the-test"
DASHBOARD = json.loads((ROOT / "deploy/grafana/dashboards/coalmine.json").read_text())


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("stack"), free_port()
    anchor = {"input": "Book flight 1", "final_answer": "It is booked.", "label": "pass"}
    (folder / "anchors.jsonl").write_text(json.dumps(anchor))
    with BreakableAgent() as agent, Receiver() as hook, Provider('{"score": 1, "reason": "Fine."}') as provider:
        judge = {"model": "openai/judge", "api_base": provider.url, "anchors": "anchors.jsonl"}
        agent.write_project(folder, judge=judge, notify=[{"webhook": hook.url, "severities": ["page"]}])
        with (
            prometheus(folder, free_port(), port, TOKEN) as scraper,
            serving(folder, port, env={"COALMINE_TOKEN": TOKEN}) as server,
        ):
            yield SimpleNamespace(agent=agent, hook=hook, url=server.url, query=lambda text: query(scraper.url, text))


def test_the_alert_rules_pass_their_cases():
    command = [program("promtool"), "test", "rules", ROOT / "tests/deploy/rules_test.yml"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_a_broken_agents_score_falls_in_prometheus_and_the_webhook_fires_and_resolves(stack):
    def score_is(value):
        return [score for _, score in stack.query('coalmine_score{agent="travel", source="canary"}')] == [value]

    wait_for(lambda: score_is(1), "a healthy score")
    assert stack.hook.received == []

    stack.agent.broken = True
    wait_for(lambda: score_is(0.5), "the score to fall")  # `answer` fails, and `path` still passes
    wait_for(lambda: stack.hook.received, "the webhook to fire")
    wait_for(lambda: stack.query('ALERTS{alertname="CoalmineAlertFiring", agent="travel"}'), "the rule to fire")
    metrics = httpx.get(f"{stack.url}/metrics", headers={"Authorization": f"Bearer {TOKEN}"}, timeout=60).content
    check = subprocess.run([program("promtool"), "check", "metrics"], input=metrics, capture_output=True)
    assert (check.returncode, check.stdout + check.stderr) == (0, b"")

    stack.agent.broken = False
    wait_for(lambda: score_is(1), "the score to recover")
    wait_for(lambda: stack.hook.received[-1]["status"] == "resolved", "the webhook to resolve")
    assert [payload["status"] for payload in stack.hook.received] == ["firing", "resolved"]


def test_every_query_of_the_grafana_dashboard_gives_numbers(stack):
    agents, *_ = DASHBOARD["templating"]["list"]
    values = {f"${variable['name']}": variable["current"]["value"] for variable in DASHBOARD["templating"]["list"]}
    values["$agent"] = agents["allValue"]
    expressions = [target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]]
    expressions += [f"max_over_time(({each['expr']})[1h:1s])" for each in DASHBOARD["annotations"]["list"]]
    if not stack.hook.received:  # run alone, there has been no alert to mark
        stack.agent.broken = True

    for expression in [replaced(expression, values) for expression in expressions]:
        wait_for(lambda text=expression: any(math.isfinite(value) for _, value in stack.query(text)), expression)
    metric, label = agents["query"].removeprefix("label_values(").removesuffix(")").split(", ")
    assert {labels[label] for labels, _ in stack.query(metric)} == {"travel"}


def test_grafanas_panels_use_the_provisioned_data_source():
    [source] = yaml.safe_load((ROOT / "deploy/grafana/datasources/prometheus.yml").read_text())["datasources"]
    assert {panel["datasource"]["uid"] for panel in DASHBOARD["panels"]} == {source["uid"]}
