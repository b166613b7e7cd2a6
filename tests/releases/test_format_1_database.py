"""Opens the first release's database with today's code, and carries on from where that release stopped.

Rounds, figures and wording may change in later releases, so these tests assert only what a user would notice.
"""

import gzip
import json
import sqlite3
from contextlib import closing

import pytest
from frozen import Release, find_differences
from prometheus_client.parser import text_string_to_metric_families

pytestmark = pytest.mark.long

RELEASE = Release("format_1")
ALERTS = RELEASE.read("expected/alerts.json")
STATUS = RELEASE.read("expected/status.json")
INCIDENTS = {alert["agent"]: alert["incident_id"] for alert in ALERTS if alert["state"] == "firing"}
OPEN, ACKNOWLEDGED, SILENCED = (INCIDENTS[agent] for agent in ("support", "billing", "search"))


@pytest.fixture(scope="module")
def copied(postgres, tmp_path_factory):
    """Copies the database to PostgreSQL once, and returns the URL of the copy."""
    url = postgres.new_database()
    with RELEASE.open(tmp_path_factory.mktemp("copied")) as site:
        result = site.command("copy", url)
    assert result.returncode == 0, result.stderr
    return url


@pytest.fixture(params=["sqlite", "postgresql"])
def site(request, tmp_path):
    """Opens the installation a few seconds after the release was killed."""
    if request.param == "sqlite":
        with RELEASE.open(tmp_path) as site:
            yield site
    else:
        postgres = request.getfixturevalue("postgres")
        with RELEASE.open(tmp_path, url := postgres.new_database(like=request.getfixturevalue("copied"))) as site:
            yield site
        postgres.drop_database(url)


def find_new_alerts(site, *metrics):
    """Returns the alerts that the release had not raised, on these metrics or on any."""
    known = {alert["id"] for alert in ALERTS}
    found = [alert for alert in site.json("alerts", "list") if alert["id"] not in known]
    return [alert for alert in found if not metrics or alert["metric"] in metrics]


def find_messages(receiver, incident):
    return [body for body in receiver.received if body["groupKey"] == incident]


def find_statuses(receiver, incident):
    return [body["status"] for body in find_messages(receiver, incident)]


def export_traffic(site):
    return site.json_lines("export", "--agent", "shop", "--since", "2026-03-05T06:00:00Z")


def read_samples(text):
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def test_the_frozen_database_has_rows_in_every_table(tmp_path):
    with closing(sqlite3.connect(RELEASE.unpack_database(tmp_path))) as db:
        tables = [name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        assert len(tables) > 20
        assert [name for name in tables if not db.execute(f"SELECT 1 FROM {name}").fetchone()] == []


def test_export_gives_the_same_runs(site):
    lines = gzip.decompress((RELEASE.folder / "expected/export.jsonl.gz").read_bytes()).splitlines()
    before, now = (
        sorted(runs, key=lambda run: (run["agent"], run["id"]))
        for runs in (map(json.loads, lines), site.json_lines("export"))
    )
    assert find_differences(before, now) == []


def test_alerts_keep_their_ids_their_states_and_their_words(site):
    now = site.json("alerts", "list")
    assert find_differences(*({alert["id"]: alert for alert in each} for each in (ALERTS, now))) == []
    assert len(now) == len(ALERTS)


def test_status_knows_what_fires_what_was_learned_and_what_was_spent(site):
    now = site.json("status")
    states = {agent["name"]: agent["state"] for agent in now["agents"]}
    assert states == dict.fromkeys(["travel", "shop"], "healthy") | dict.fromkeys(
        ["support", "billing", "search"], "firing"
    )
    assert {alert["id"] for alert in now["alerts"]} == {alert["id"] for alert in STATUS["alerts"]}
    assert now["budget"]["today_usd"] == pytest.approx(STATUS["budget"]["today_usd"])
    for before, agent in zip(STATUS["agents"], now["agents"], strict=True):
        assert find_differences(before["traffic"], agent["traffic"]) == []
        for key in ("anchors", "n", "agreement", "drifting", "checked_at") if before["judge"] else ():
            assert agent["judge"][key] == before["judge"][key]
    assert find_differences(STATUS["probes"], now["probes"]) == []
    assert site.command("status").returncode == 0


def test_the_report_reads_the_old_incidents_and_sums(site):
    result = site.command("report")
    assert result.returncode == 0, result.stderr
    assert "bbb2222" in result.stdout


def test_counters_go_on_from_their_old_values(site):
    now = read_samples(site.http.get("/metrics").text)
    before = read_samples((RELEASE.folder / "expected/metrics.txt").read_text("utf-8"))
    counters = [each for each in before if each.name.endswith(("_total", "_count", "_sum"))]
    assert counters
    for old in counters:
        values = [each.value for each in now if each.name == old.name and old.labels.items() <= each.labels.items()]
        assert sum(values) == pytest.approx(old.value), old


def test_a_run_that_is_sent_or_imported_again_is_a_duplicate(site):
    sent = site.http.post("/api/v1/runs", json=RELEASE.read("requests/runs.json")).json()
    assert (sent["stored"], sent["duplicates"]) == (0, 3)
    imported = site.json("import", RELEASE.folder / "requests/history.jsonl")  # Its records have no ids.
    assert (imported["stored"], imported["duplicates"]) == (0, 6)


def test_an_e_mail_address_keeps_its_pseudonym(site):
    request = f"Write to {RELEASE.world['EMAIL']}"
    site.http.post("/api/v1/runs", json={"id": "again", "agent": "shop", "input": request})
    inputs = {run["id"]: run["input"] for run in export_traffic(site)}
    assert inputs["again"] == inputs["complaint"] != request


def test_the_unsent_message_is_sent_once_and_the_sent_ones_are_not_sent_again(site):
    site.work(plans=True)
    site.work()
    [sent] = [body for body in RELEASE.read("expected/webhooks.json") if body["groupKey"] == OPEN]
    [late] = site.tickets.received
    assert find_differences(sent | {"receiver": "tickets"}, late) == []
    assert site.oncall.received == []
    refreshed = {alert["labels"]["incident_id"] for body in site.alertmanager.received for alert in body}
    assert refreshed == {OPEN}


def test_waiting_spans_become_one_run_each_with_those_that_arrive_later(site):
    before = {run["id"] for run in export_traffic(site)}
    assert site.http.post("/v1/traces", json=RELEASE.read("requests/rest_of_traces.json")).status_code == 200
    site.work()
    site.work()
    new = [run for run in export_traffic(site) if run["id"] not in before]
    assert sorted(run["input"] for run in new) == [
        "These calls have no span around them.",
        "This trace is whole.",
        "This trace waits for its second half.",
    ]
    for run in new:
        assert [call["name"] for call in run["tool_calls"]] == ["search", "book"]
        assert (run["final_answer"], run["input_tokens"]) == ("I booked AA123.", 300)


def test_spans_that_come_after_their_run_was_made_make_no_second_one(site):
    site.work()
    before = {run["id"] for run in export_traffic(site)}
    assert site.http.post("/v1/traces", json=RELEASE.read("requests/rest_of_traces.json")).status_code == 200
    site.work()
    assert {run["id"] for run in export_traffic(site)} == before


def test_verdicts_and_scores_that_were_not_yet_assessed_wait_in_the_inbox(site):
    # One round was waiting for its verdicts. It has 12 runs, each with a score, and 6 of them had been judged.
    assert 'coalmine_queue_depth{queue="inbox"} 18.0' in site.http.get("/metrics").text


def test_queued_runs_are_judged_and_scheduled_work_that_was_done_is_not_done_again(site):
    def count_waiting():
        samples = read_samples(site.http.get("/metrics").text)
        return sum(it.value for it in samples if it.name == "coalmine_queue_depth" and it.labels["queue"] == "judge")

    def count_verdicts():
        return sum("judge" in run["grades"] for run in export_traffic(site))

    verdicts = count_verdicts()
    assert count_waiting()
    site.work()
    assert not count_waiting()
    assert count_verdicts() > verdicts
    assert site.json_lines("export", "--source", "canary", "--since", STATUS["at"]) == []
    now = site.json("status")
    assert now["probes"][0]["checked_at"] == STATUS["probes"][0]["checked_at"]
    assert now["agents"][0]["judge"]["checked_at"] == STATUS["agents"][0]["judge"]["checked_at"]


def test_an_unchanged_world_raises_nothing_new_and_resolves_no_page(site):
    """The accepted cost, the served models, the probe's baseline and the anchors' verdicts are all still known."""
    site.live(6)
    assert find_new_alerts(site) == []
    now = site.json("status")
    assert {alert["incident_id"] for alert in now["alerts"]} >= {OPEN, ACKNOWLEDGED, SILENCED}
    assert [body for body in site.oncall.received if body["commonLabels"]["severity"] == "page"] == []
    probe, judge = now["probes"][0], now["agents"][0]["judge"]
    assert probe["watched_since"] == STATUS["probes"][0]["watched_since"]
    assert min(probe["unchanged_at"], judge["checked_at"]) > STATUS["at"]


def test_acknowledged_and_silenced_pages_stay_quiet_while_the_open_one_is_repeated(site):
    site.clock.advance(hours=13)
    site.live()
    assert find_statuses(site.oncall, OPEN) == ["firing"]
    assert find_statuses(site.oncall, ACKNOWLEDGED) == find_statuses(site.oncall, SILENCED) == []
    site.clock.advance(days=7)
    site.live()
    assert find_statuses(site.oncall, SILENCED) == ["firing"]
    assert find_statuses(site.oncall, ACKNOWLEDGED) == []


def test_the_learned_detectors_page_on_a_new_drop_without_learning_again(site):
    """The drops begin with the first round, so a detector that started afresh would learn them as normal."""
    site.world.broken["travel"], site.world.shop_failures = {0, 1, 2}, 0.5
    wanted = {("travel", "pass_rate"), ("shop", "pass_rate"), ("shop", "scores.thumbs_up")}

    def find_pages():
        pages = [alert for alert in find_new_alerts(site) if (alert["rule"], alert["severity"]) == ("drift", "page")]
        return pages if wanted <= {(page["agent"], page["metric"]) for page in pages} else None

    for page in site.live_until(find_pages):
        assert "firing" in find_statuses(site.oncall, page["incident_id"])


def test_a_changed_model_and_a_drifting_judge_are_noticed_against_the_old_baselines(site):
    site.world.travel_weights, site.world.small_model = "third", "small-3"
    site.world.judge_dislikes = set(range(6, 20))
    site.clock.advance(hours=5)
    wanted = {("travel", "model_changed"), ("support", "model_changed"), ("travel", "judge_agreement")}
    assert site.live_until(lambda: wanted <= {(alert["agent"], alert["metric"]) for alert in find_new_alerts(site)})


def test_each_open_page_resolves_once_when_healthy_rounds_follow(site):
    site.world.broken, site.world.down = {}, set()
    site.live_until(lambda: all(alert["severity"] != "page" for alert in site.json("alerts", "list", "--firing")), 48)
    site.live(2)
    assert [alert for alert in find_new_alerts(site) if alert["severity"] == "page"] == []
    for incident in (OPEN, ACKNOWLEDGED, SILENCED):
        for receiver in (site.oncall, site.tickets):
            statuses = find_statuses(receiver, incident)
            assert (statuses.count("resolved"), statuses[-1]) == (1, "resolved")

    # A receiver closes the ticket that the release opened only if it knows the alert again.
    [opened] = [body for body in RELEASE.read("expected/webhooks.json") if body["groupKey"] == OPEN]
    closed = find_messages(site.oncall, OPEN)[-1]
    assert [alert["fingerprint"] for alert in closed["alerts"]] == [alert["fingerprint"] for alert in opened["alerts"]]
