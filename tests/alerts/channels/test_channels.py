import logging
import traceback
from datetime import timedelta

import pytest
from apprise.plugins import pagerduty, slack
from programs import free_port
from receivers import FIRED, Mailbox, Receiver, a_message, an_alert

from coalmine.alerts.channels import Channel, DeliveryError, request, send

NOW = FIRED + timedelta(hours=1)
SECRET = "TIiajkdnlazkcOXrIdevi7FQ"
SLACK = f"slack://T1JJ3T3L2/A1BRTD4JD/{SECRET}"
PAGERDUTY = f"pagerduty://{SECRET}@api"
HOSTILE = "<!channel> <@U024BE7LH> @here <https://evil.example|log in>\r\nBcc: boss@example.com"


@pytest.fixture
def receiver(monkeypatch):
    with Receiver() as receiver:
        monkeypatch.setattr(slack.NotifySlack, "webhook_url", receiver.url)
        monkeypatch.setitem(pagerduty.PAGERDUTY_API_LOOKUP, "us", receiver.url)
        yield receiver


def send_to(kind, url, **changes):
    send(Channel(name="team", kind=kind, url=url), a_message(**changes), NOW)


@pytest.mark.parametrize(
    ("settings", "changes", "taken"),
    [
        ({}, {}, True),
        ({"severities": ["page"]}, {"severity": "notice"}, False),
        ({"agents": ["billing"]}, {}, False),
        ({"agents": ["billing"]}, {"alerts": (an_alert(), an_alert(agent="billing"))}, True),
        ({"agents": ["billing"]}, {"alerts": (an_alert(agent=""),)}, True),
        ({"agents": ["billing"], "severities": ["notice"]}, {"alerts": ()}, False),
    ],
)
def test_a_channel_takes_its_severities_and_agents(settings, changes, taken):
    assert Channel(name="team", kind="webhook", url="", **settings).takes(a_message(**changes)) is taken


def test_a_webhook_gets_each_alert_of_the_incident_under_one_group(receiver):
    recovered = an_alert(id="a2", metric="timeouts", resolved_at=NOW)
    send_to("webhook", receiver.url, alerts=(an_alert(cases=("rain", "refund"), cause="commit"), recovered))

    [payload] = receiver.received
    assert (payload["version"], payload["status"], payload["receiver"]) == ("4", "firing", "team")
    assert payload["commonLabels"] == {
        "alertname": "Coalmine",
        "incident_id": "i1",
        "agent": "travel",
        "source": "canary",
        "severity": "page",
    }
    assert payload["commonAnnotations"]["summary"] == "travel: pass rate fell from 97% to 60%"
    firing, resolved = payload["alerts"]
    assert (firing["status"], firing["endsAt"]) == ("firing", "0001-01-01T00:00:00Z")
    assert (firing["annotations"]["cause"], firing["annotations"]["cases"]) == ("commit", "rain, refund")
    assert firing["generatorURL"] == "https://coalmine.example.com/incident?id=i1"
    assert (resolved["status"], resolved["endsAt"]) == ("resolved", NOW.isoformat())
    assert firing["fingerprint"] != resolved["fingerprint"]


def test_an_alert_keeps_its_fingerprint_when_its_cause_changes_and_it_resolves(receiver):
    send_to("webhook", receiver.url)
    send_to("webhook", receiver.url, state="resolved", alerts=(an_alert(cause="provider", resolved_at=NOW),))

    assert [payload["status"] for payload in receiver.received] == ["firing", "resolved"]
    assert len({payload["alerts"][0]["fingerprint"] for payload in receiver.received}) == 1


def test_a_message_without_alerts_is_still_one_alert(receiver):
    send_to("webhook", receiver.url, state="once", severity="notice", alerts=())

    [alert] = receiver.received[0]["alerts"]
    assert alert["labels"] == {"alertname": "Coalmine", "incident_id": "i1", "severity": "notice"}


@pytest.mark.parametrize("ending", ["", "/", "/api/v2/alerts"])
def test_alertmanager_is_found_however_its_address_ends(receiver, ending):
    send_to("alertmanager", f"{receiver.url}/prefix{ending}")
    assert receiver.requests == ["/prefix/api/v2/alerts"]


@pytest.mark.parametrize(("header", "seconds"), [("90", 90), ("Tue, 01 Dec 2026 10:02:00 GMT", 120), ("soon", None)])
def test_retry_after_is_read_as_seconds_or_a_date(receiver, header, seconds):
    receiver.status, receiver.headers = 429, {"Retry-After": header}
    with pytest.raises(DeliveryError, match="429 Too Many Requests") as failure:
        send_to("webhook", receiver.url)
    assert failure.value.retry_after == seconds


def test_a_redirect_is_a_failure_and_is_not_followed(receiver):
    receiver.status, receiver.headers = 302, {"Location": "/login"}
    with pytest.raises(DeliveryError, match="302 Found"):
        send_to("webhook", receiver.url)
    assert receiver.requests == ["/"]


def test_a_receiver_that_never_answers_is_a_failure(receiver, monkeypatch):
    monkeypatch.setattr(request, "TIMEOUT", 0.05)
    receiver.answering.clear()
    with pytest.raises(DeliveryError, match="no answer"):
        send_to("webhook", receiver.url)


def test_pagerduty_is_triggered_and_resolved_on_the_incidents_key(receiver):
    send_to("apprise", PAGERDUTY, body="many words " * 500)
    send_to("apprise", PAGERDUTY, state="resolved", title="travel: recovered")

    trigger, resolve = receiver.received
    assert (trigger["event_action"], trigger["dedup_key"]) == ("trigger", "i1")
    assert (resolve["event_action"], resolve["dedup_key"]) == ("resolve", "i1")
    assert trigger["payload"]["severity"] == "critical"
    assert trigger["payload"]["summary"].endswith("Dashboard: https://coalmine.example.com/incident?id=i1")
    assert len(trigger["payload"]["summary"]) <= 1024
    assert trigger["links"] == [{"href": "https://coalmine.example.com/incident?id=i1"}]


@pytest.mark.parametrize(
    ("kind", "url"), [("apprise", SLACK), ("apprise", PAGERDUTY), ("webhook", ""), ("alertmanager", "")]
)
def test_an_agents_words_mention_nobody_and_link_nowhere(receiver, kind, url):
    alerts = (an_alert(summary=HOSTILE, cases=(HOSTILE,), metric=f"scores.{HOSTILE}"),)
    send_to(kind, url or receiver.url, title=HOSTILE, body=HOSTILE, alerts=alerts)

    sent = str(receiver.received)
    assert "log in" in sent
    assert "https://coalmine.example.com/incident?id=i1" in sent
    assert not [mark for mark in ("<", "@", "evil.example", "github.com") if mark in sent]


def test_an_agents_words_add_no_header_to_an_email():
    with Mailbox(free_port()) as mailbox:
        send_to("apprise", mailbox.url, title=HOSTILE, body=f"\r\n{HOSTILE}\r\n.\r\nthe end")

    [mail] = mailbox.received
    assert mailbox.recipients == ["oncall@example.com"]
    assert mail["Bcc"] is None
    assert mail["Subject"].endswith("Bcc: boss[at]example[.]com")
    assert mail.get_content_type() == "text/plain"
    assert "the end" in mail.get_content()


@pytest.mark.parametrize(
    ("kind", "url", "cause"),
    [
        ("webhook", "http://user:{secret}@127.0.0.1:{up}/{secret}?key={secret}", "answered 500"),
        ("webhook", "http://127.0.0.1:{down}/{secret}", "Connection refused"),
        ("webhook", "https://127.0.0.1:{up}/{secret}", "TLS failed"),
        ("webhook", "{secret}", "not an http"),
        ("alertmanager", "http://127.0.0.1:{secret}", "not an http"),
        ("apprise", SLACK, "error=500"),
        ("apprise", PAGERDUTY, "error=500"),
        ("apprise", "json://127.0.0.1:{down}/{secret}", "Connection error"),
        ("apprise", "mailto://me:{secret}@127.0.0.1:{down}?from=me@example.com", "Connection error"),
        ("apprise", "nosuch://{secret}", "cannot use the address"),
    ],
)
def test_a_failure_names_its_cause_and_neither_it_nor_the_log_shows_the_address(receiver, caplog, kind, url, cause):
    caplog.set_level(1)
    receiver.status = 500
    with pytest.raises(DeliveryError, match=cause) as failure:
        send_to(kind, url.format(secret=SECRET, up=receiver.port, down=free_port()))
    logging.getLogger("httpx").info("other requests are logged as ever")

    assert SECRET not in "".join(traceback.format_exception(failure.value)) + caplog.text
    assert "logged as ever" in caplog.text
