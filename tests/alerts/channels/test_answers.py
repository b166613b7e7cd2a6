import pytest
from services import KEY, TOKEN, send_through_apprise

from coalmine.alerts.channels import DeliveryError

PHONE = "15555550100"
DINGTALK = f"dingtalk://{TOKEN}"
# By address: an answer that accepts a message, and one that refuses it with the same HTTP status.
ANSWERS = {
    DINGTALK: ({"errcode": 0, "errmsg": "ok"}, {"errcode": 310000, "errmsg": "keywords not in content"}),
    f"wecombot://{KEY}": ({"errcode": 0, "errmsg": "ok"}, {"errcode": 93000, "errmsg": "invalid webhook url"}),
    f"feishu://{KEY}": ({"code": 0, "msg": "success"}, {"code": 19021, "msg": "sign match fail"}),
    f"lark://{KEY}": ({"code": 0, "msg": "success"}, {"code": 19024, "msg": "Key Words Not Found"}),
    f"slack://xoxb-1234-1234-{TOKEN}/%23alerts": ({"ok": True}, {"ok": False, "error": "channel_not_found"}),
    f"https://hooks.slack.com/triggers/T1JJ3T3L2/1234/{TOKEN}": ({"ok": True}, {"ok": False, "error": "invalid"}),
    f"tgram://123456789:{TOKEN}/1234": ({"ok": True, "result": {}}, {"ok": False, "description": "chat not found"}),
    f"splunk://route@{KEY}": ({"result": "success"}, {"result": "failure", "message": "Missing fields"}),
    f"pushdeer://{TOKEN}": ({"code": 0, "content": {}}, {"code": 80501, "error": "wrong key"}),
    f"qq://{TOKEN}": ({"success": True}, {"success": False, "reason": "wrong key"}),
    f"join://{'a' * 32}": ({"success": True}, {"success": False, "errorMessage": "No device"}),
    f"msg91://template@{TOKEN}/{PHONE}": ({"type": "success"}, {"type": "error", "message": "no template"}),
    f"onesignal://app@{TOKEN}/%23team": ({"id": KEY, "errors": {"invalid": [1]}}, {"id": "", "errors": ["nobody"]}),
    f"vonage://key:{TOKEN}@{PHONE}": ({"messages": [{"status": "0"}]}, {"messages": [{"status": "9"}]}),
    f"clickatell://{TOKEN}/{PHONE}": (
        {"messages": [{"accepted": True}], "error": None},
        {"messages": [{"accepted": False}], "error": None},
    ),
}


@pytest.mark.parametrize("url", ANSWERS)
def test_a_refusal_inside_a_200_is_a_failure(service, url):
    service.answer, refusal = ANSWERS[url]
    send_through_apprise(url)
    service.answer = refusal
    with pytest.raises(DeliveryError):
        send_through_apprise(url)
    assert len(service.calls) == 2


def test_a_refusal_gives_the_services_reason_without_the_address(service):
    service.answer = {"errcode": "300001", "errmsg": f"token {TOKEN} 不存在 @all" + " and so on" * 1000}
    with pytest.raises(DeliveryError, match=r"300001.*token \*\*\* 不存在 \[at\]all") as failure:
        send_through_apprise(DINGTALK)
    assert len(str(failure.value)) <= 250


@pytest.mark.parametrize("answer", ["", "ok", "[1]", "null"])
def test_an_answer_that_names_no_refusal_is_judged_by_its_status(service, answer):
    service.answer = answer
    send_through_apprise(DINGTALK)
    assert len(service.calls) == 1


def test_a_failure_counts_even_if_the_address_calls_the_service_optional(service):
    service.status = 500
    with pytest.raises(DeliveryError, match="500"):
        send_through_apprise(f"{DINGTALK}?optional=yes")


def test_a_services_retry_after_is_passed_on(service):
    service.status, service.headers = 429, {"Retry-After": "30"}
    with pytest.raises(DeliveryError, match="429") as failure:
        send_through_apprise(DINGTALK)
    assert failure.value.retry_after == 30
