import pytest
from asking import ask
from provider import Provider, Reply
from wire_formats import anthropic

from coalmine.collectors.model_calls import ModelError
from coalmine.monitor.project.models import Models

NO_MAX_TOKENS = (
    "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
)


def reasoning_model(request):
    if "max_tokens" in request.body:
        return Reply(NO_MAX_TOKENS, status=400)
    if "temperature" in request.body:
        return Reply("Unsupported value: 'temperature' does not support 0 with this model.", status=400)
    return "ok"


@pytest.mark.parametrize("model", ["azure/my-deployment", "openai/brand-new", "hosted_vllm/brand-new"])
def test_a_reasoning_model_that_litellm_does_not_know_is_learned_once_and_gets_the_users_params(model):
    models, params = Models(), {"reasoning_effort": "low"}
    with Provider(reasoning_model) as provider:
        assert [ask(provider, model, models, params=params).text for _ in range(2)] == ["ok", "ok"]
    assert len(provider.requests) == 4
    sent = provider.requests[-1].body
    assert (sent["max_completion_tokens"], sent["reasoning_effort"]) == (1024, "low")


def test_azure_gets_its_api_version_in_the_address_and_a_base_model_spares_the_refusals():
    params = {"api_version": "2025-04-01-preview", "base_model": "azure/gpt-5.5", "reasoning_effort": "low"}
    with Provider(reasoning_model) as provider:
        ask(provider, "azure/my-deployment", params=params)
    [request] = provider.requests
    assert request.path.endswith("/deployments/my-deployment/chat/completions?api-version=2025-04-01-preview")
    assert request.body.keys() == {"model", "messages", "max_completion_tokens", "reasoning_effort"}


def test_a_refusal_that_no_change_ends_is_raised():
    with Provider(Reply(NO_MAX_TOKENS, status=400)) as provider, pytest.raises(ModelError, match="max_tokens"):
        ask(provider, "openai/brand-new", params={"max_tokens": 9})
    assert {request.body["max_tokens"] for request in provider.requests} == {9}


def test_what_is_refused_with_some_params_is_still_sent_without_them():
    def claude(request):
        if "thinking" in request.body and "temperature" in request.body:
            return Reply("`temperature` may only be set to 1 when thinking is enabled", status=400)
        return anthropic({"type": "text", "text": "ok"})

    models = Models()
    with Provider(claude) as provider:
        ask(provider, "anthropic/claude-sonnet-4-6", models, params={"reasoning_effort": "low"})
        ask(provider, "anthropic/claude-sonnet-4-6", models)
    assert ["temperature" in request.body for request in provider.requests] == [True, False, True]
    assert "reasoning_effort" not in provider.requests[1].body  # litellm translates it


def test_params_replace_or_remove_our_arguments_but_add_to_our_headers():
    params = {"temperature": None, "max_completion_tokens": 7, "extra_headers": {"X-Team": "a"}}
    with Provider() as provider:
        ask(provider, "openai/brand-new", params=params, headers={"X-Mark": "1"})
    [request] = provider.requests
    assert request.body.keys() == {"model", "messages", "max_completion_tokens"}
    assert (request.headers["x-team"], request.headers["x-mark"]) == ("a", "1")


def test_ollama_gets_its_context_size(monkeypatch):
    said = {"model": "llama3", "message": {"role": "assistant", "content": "ok"}, "done": True}
    with Provider(Reply(body=said)) as provider:
        monkeypatch.setenv("OLLAMA_API_BASE", provider.url)  # litellm also asks there what the model can do
        ask(provider, "ollama_chat/llama3", params={"num_ctx": 16384})
    [chat] = [request for request in provider.requests if request.path.endswith("/api/chat")]
    assert chat.body["options"]["num_ctx"] == 16384
