import subprocess
import sys
from pathlib import Path

import pytest
import services
from apprise.plugins import N_MGR
from services import KEY, TOKEN, send_through_apprise

from coalmine.alerts.channels import DeliveryError
from coalmine.alerts.channels.pagers import KEY_ATTRIBUTES

# By address: the field that identifies an alert, the field that says what to do with it, and its value for closing.
PAGERS = {
    f"firehydrant://{TOKEN}": ("idempotency_key", "status", "CLOSED"),
    f"goalert://127.0.0.1/{KEY}": ("dedup", "action", "close"),
    f"ilert://{TOKEN}": ("alertKey", "eventType", "RESOLVE"),
    f"incidentio://01GW2G3V0S59R238FAHPDS1R66/{TOKEN}": ("deduplication_key", "status", "resolved"),
    f"opsimate://{TOKEN}@127.0.0.1": ("id", "status", "resolved"),
    f"pagerduty://{TOKEN}@api?action=trigger&dedup=mine": ("dedup_key", "event_action", "resolve"),
    "pagertree://int_0123456789": ("id", "event_type", "resolve"),
    f"signl4://{TOKEN}": ("X-S4-ExternalID", "X-S4-Status", "resolved"),
    f"signl4://{TOKEN}?status=new": ("X-S4-ExternalID", "X-S4-Status", "resolved"),
    f"splunk://route@{KEY}": ("entity_id", "message_type", "RECOVERY"),
    f"victorops://route@{KEY}/mine?action=critical": ("entity_id", "message_type", "RECOVERY"),
    f"splunk://route@{KEY}?:success=info&:failure=recovery": ("entity_id", "message_type", "RECOVERY"),
    f"squadcast://{TOKEN}": ("event_id", "status", "resolve"),
}
ALIAS_APIS = {"opsgenie": "/v2/alerts", "jira": "/jsm/ops/integration/v2/alerts"}
ACCEPTED = {"result": "Request will be processed", "took": 0.1, "requestId": "not-the-alerts-id"}


@pytest.mark.parametrize("url", PAGERS)
def test_the_end_of_an_incident_closes_its_own_alert_and_no_other(service, url):
    send_through_apprise(url, key="i1")
    send_through_apprise(url, key="i2")
    send_through_apprise(url, key="i1", title="Update: it is worse")
    send_through_apprise(url, key="i1", state="resolved", title="Resolved: it is over")

    identity, action, closing = PAGERS[url]
    events = [(call.json[identity], call.json.get(action) == closing) for call in service.calls]
    assert events == [("i1", False), ("i2", False), ("i1", False), ("i1", True)]


@pytest.mark.parametrize("scheme", ALIAS_APIS)
def test_an_alert_is_opened_for_all_responders_and_another_process_closes_it_by_its_alias(service, scheme):
    service.status, service.answer = 202, ACCEPTED
    url = f"{scheme}://{KEY}/@ada/%23platform?alias=mine&entity=agents"
    send_through_apprise(url)
    resolve = f"with diverted_to({service.server_port}): send_through_apprise({url!r}, state='resolved')"
    command = [sys.executable, "-c", f"from services import *\n{resolve}"]
    subprocess.run(command, cwd=Path(services.__file__).parent, check=True)

    opened, closed = service.calls
    assert (opened.path, opened.json["alias"], len(opened.json["responders"])) == (ALIAS_APIS[scheme], "i1", 2)
    assert closed.path == f"{ALIAS_APIS[scheme]}/i1/close?identifierType=alias"
    assert closed.headers["Authorization"] == f"GenieKey {KEY}"


@pytest.mark.parametrize("scheme", ALIAS_APIS)
@pytest.mark.parametrize("options", ["", "?action=close", "?:failure=note&:warning=note"])
@pytest.mark.parametrize("severity", ["page", "notice"])
def test_an_alert_is_opened_whatever_action_the_address_holds(service, scheme, options, severity):
    service.status, service.answer = 202, ACCEPTED
    send_through_apprise(f"{scheme}://{KEY}{options}", severity=severity)
    assert [call.path for call in service.calls] == [ALIAS_APIS[scheme]]


@pytest.mark.parametrize("scheme", ALIAS_APIS)
def test_a_close_that_is_refused_is_a_failure(service, scheme):
    service.status = 429
    with pytest.raises(DeliveryError, match="429"):
        send_through_apprise(f"{scheme}://{KEY}", state="resolved")


@pytest.mark.parametrize(
    ("url", "calls"), [(f"betterstack://{TOKEN}", 1), (f"spike://{TOKEN}", 1), (f"betterstack://{TOKEN}@127.0.0.1", 2)]
)
def test_a_recovery_opens_no_second_incident_where_apprise_cannot_close_one(service, url, calls):
    send_through_apprise(url)
    send_through_apprise(url, state="resolved")
    assert len(service.calls) == calls


def test_every_pager_of_apprise_is_known():
    options = {"dedup", "alias", "entity_id", "external_id", "thirdparty"}
    assert {plugin for plugin in N_MGR.plugins() if options & set(plugin.template_args)} == set(KEY_ATTRIBUTES)
