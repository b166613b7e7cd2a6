from concurrent.futures import ThreadPoolExecutor

import pytest
from asking import ask
from provider import Provider, Reply
from wire_formats import OUTPUT_LIMIT, anthropic, gemini, responses, responses_message

from coalmine.monitor.project.models import Models

OK = responses_message(type="output_text", text="ok", annotations=[])
BLOCKED_PROMPT = {"promptFeedback": {"blockReason": "SAFETY"}, "usageMetadata": {"promptTokenCount": 5}}


@pytest.mark.parametrize(
    ("model", "said", "served"),
    [
        ("openai/gpt-5.5-pro", responses(OK, model="gpt-5.5-pro-2026-04-23"), "gpt-5.5-pro-2026-04-23"),
        ("openai/responses/new", responses(OK, model="new"), "new"),
        ("azure/responses/my-deployment", responses(OK, model="my-deployment"), None),
        ("openai/gpt-5.5", OUTPUT_LIMIT, None),
        ("azure/my-deployment", OUTPUT_LIMIT, None),
        ("gemini/gemini-3.5-flash", Reply(body=BLOCKED_PROMPT), None),
        ("gemini/gemini-3.5-flash", gemini({"text": "ok"}), "gemini-3.5-flash"),
        ("openai/gpt-5.5", Reply("ok"), "gpt-5.5"),
    ],
)
def test_the_requested_name_is_the_served_one_only_if_the_provider_said_so(model, said, served):
    with Provider(said) as provider:
        assert ask(provider, model).served_model == served


def test_the_counts_of_a_reply_that_litellm_made_up_are_unknown():
    with Provider(OUTPUT_LIMIT) as provider:
        reply = ask(provider, "openai/gpt-5.5")
    assert (reply.is_cut_off, reply.input_tokens, reply.output_tokens, reply.cost_usd) == (True, None, None, None)


def test_cache_writes_are_part_of_the_input():
    said = anthropic({"type": "text", "text": "ok"}, cache_creation_input_tokens=100, cache_read_input_tokens=20)
    with Provider(said) as provider:
        reply = ask(provider, "anthropic/claude-sonnet-4-6")
    assert (reply.input_tokens, reply.cached_input_tokens, reply.cache_write_tokens) == (125, 20, 100)


def test_calls_at_the_same_time_each_get_their_own_message():
    models = Models()
    with Provider(lambda request: Reply(request.body["model"], delay=0.2)) as provider, ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(lambda name: ask(provider, f"openai/{name}", models), "abcdef"))
    assert [reply.message["content"] for reply in replies] == list("abcdef")
