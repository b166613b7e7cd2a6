import json
import sys

import pytest
from asking import ask
from provider import Provider, Reply
from wire_formats import gemini

from coalmine.collectors.model_calls import ModelError

GEMINI = "gemini/gemini-3.5-flash"


def gemini_limit(period, delay, limit=15):
    message = f"You exceeded your current quota, please check your plan. {'More words. ' * 50} limit: {limit}, model: m"
    violation = {"quotaId": f"GenerateRequestsPer{period}PerProjectPerModel-FreeTier"}
    details = [
        {"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [violation]},
        {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": delay},
    ]
    error = {"code": 429, "message": message, "status": "RESOURCE_EXHAUSTED", "details": details[: 2 if delay else 1]}
    return Reply(status=429, body={"error": error})


def test_geminis_limit_for_a_minute_is_waited_out():
    with Provider(gemini_limit("Minute", "0.1s"), gemini({"text": "ok"})) as provider:
        assert ask(provider, GEMINI).text == "ok"


@pytest.mark.parametrize("model", [GEMINI, "openai/gemini-3.5-flash"])
@pytest.mark.parametrize(
    ("said", "kind", "delay"),
    [
        (gemini_limit("Minute", "36s"), "rate_limit", 36),
        (Reply("You exceeded your current quota.\nPlease retry in 15.5s.", status=429), "rate_limit", 15.5),
        (gemini_limit("Minute", None), "rate_limit", None),
        (gemini_limit("Day", "36s"), "refused", None),
        (gemini_limit("Minute", "36s", limit=0), "refused", None),
        (Reply("Your prepayment credits are depleted.", status=429), "refused", None),
    ],
)
def test_a_quota_is_an_outage_only_if_no_short_wait_ends_it(model, said, kind, delay):
    with Provider(said) as provider, pytest.raises(ModelError) as raised:
        ask(provider, model, timeout=10 if delay else 1)
    assert (raised.value.kind, raised.value.retry_after, len(provider.requests)) == (kind, delay, 1)


def test_geminis_endpoint_in_openais_format_puts_its_error_in_a_list():
    said = Reply(status=429, body=[gemini_limit("Minute", "36s").body])
    with Provider(said) as provider, pytest.raises(ModelError) as raised:
        ask(provider, "openai/gemini-3.5-flash", timeout=10)
    assert (raised.value.kind, raised.value.retry_after) == ("rate_limit", 36)


def test_a_key_among_the_params_is_not_in_the_error():
    params = {"extra_headers": {"X-Gateway-Key": "very-private-value"}}
    with Provider(Reply("bad very-private-value!", status=401)) as provider, pytest.raises(ModelError) as raised:
        ask(provider, "openai/new", params=params)
    assert str(raised.value) == "openai/new: bad ***!"


def test_vertex_without_its_package_says_what_to_install(monkeypatch):
    for name in ("google.auth", "google.oauth2", "google.oauth2.service_account"):
        monkeypatch.setitem(sys.modules, name, None)
    with Provider() as provider:
        account = json.dumps({"type": "service_account", "token_uri": provider.url})
        params = {"vertex_project": "p", "vertex_location": "global", "vertex_credentials": account}
        with pytest.raises(ModelError, match="pip install google-auth"):
            ask(provider, "vertex_ai/gemini-3.5-flash", params=params)
