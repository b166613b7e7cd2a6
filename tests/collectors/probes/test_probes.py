from dataclasses import replace
from datetime import timedelta

import pytest
from clock import START
from endpoints import OTHER_MODEL, QUANTIZED, Probe, Simulated

from coalmine.collectors.model_calls import ModelError, ModelReply
from coalmine.collectors.probes.checking import ProbeMemory, check_endpoint
from coalmine.collectors.probes.endpoint import Endpoint
from coalmine.collectors.probes.prompts import PUZZLES

STEADY = {"noise": 0, "replicas_apart": 0}


def watched(hours=1, **settings):
    probe = Probe(**settings)
    assert not probe.changes(hours)
    return probe


@pytest.mark.parametrize(
    ("settings", "method", "swap", "finding"),
    [
        ({}, "logprobs", {"change": OTHER_MODEL}, "first-token logprobs moved"),
        (STEADY, "logprobs", {"change": QUANTIZED}, "first-token logprobs moved"),
        (STEADY, "logprobs", {"hidden_tokens": 6}, "the same prompts count +6 input tokens"),
        ({"logprobs": False, "replicas_apart": 0}, "borders", {"change": OTHER_MODEL}, "border prompts differ"),
        ({"logprobs": False, **STEADY}, "completions", {"change": QUANTIZED}, "short completions differ"),
        ({"reasoning_tokens": 300}, "lengths", {"reasoning_tokens": 100}, "reasoning length is 0."),
        ({"puzzle_tokens": 300}, "logprobs", {"puzzle_tokens": 100}, "reasoning length is 0."),
        ({"puzzle_tokens": 300}, "logprobs", {"change": OTHER_MODEL}, "first-token logprobs moved"),
        (
            {"puzzle_tokens": 300, "logprobs": False, **STEADY},
            "completions",
            {"puzzle_tokens": 0},
            "about 0 of 8 puzzles",
        ),
        ({"least_max_tokens": 16, **STEADY}, "logprobs", {"change": QUANTIZED}, "first-token logprobs moved"),
    ],
)
def test_the_method_suits_the_endpoint_and_reports_a_swap_once(settings, method, swap, finding):
    probe = watched(6, **settings)
    assert probe.watch.plan.method == method
    vars(probe.provider).update(swap)
    (change,) = probe.changes(1)
    assert finding in change.findings[0]
    assert (change.last_unchanged_at, change.first_seen_at) == (START + timedelta(hours=6), START + timedelta(hours=7))
    assert not probe.changes(3)


def test_noise_swinging_replicas_and_rotating_fingerprints_are_no_change():
    assert not Probe(noise=0.3).changes(100)


def test_one_odd_check_is_not_confirmed_and_not_learned():
    probe = watched(**STEADY)
    doubting, change = check_endpoint(probe.watch, Endpoint(replace(probe.provider, change=OTHER_MODEL), "m"), START)
    assert not change
    assert not doubting.settled
    assert doubting.baseline == probe.watch.baseline
    calm, change = check_endpoint(doubting, Endpoint(probe.provider, "m"), START)
    assert not change
    assert calm.settled


def test_a_swap_of_some_requests_adds_up_over_checks():
    probe = watched(20)
    probe.provider.change, probe.provider.swapped_share = OTHER_MODEL, 0.15
    assert "some of the requests go to another model" in probe.changes(24)[0].findings[0]


def test_a_new_served_name_is_given_and_a_name_that_is_hidden_is_no_change():
    probe = watched(**STEADY)
    probe.provider.served_model = None
    assert not probe.changes(2)
    probe.provider.served_model = "next-model"
    assert probe.changes(1)[0].renamed == ("prod-model", "next-model")


def test_when_logprobs_are_withdrawn_another_method_takes_over():
    probe = watched(**STEADY)
    probe.provider.logprobs = False
    assert not probe.changes(1)
    assert probe.watch.plan.method == "completions"


def test_logprobs_that_leave_one_certain_token_are_not_used():
    provider = Simulated(**STEADY)

    def after_sampling(request):
        return replace(provider(request), top_logprobs={"a": 0.0, "b": -9999.0, "c": float("-inf")})

    assert check_endpoint(ProbeMemory(), Endpoint(after_sampling, "m"), START)[0].plan.method == "completions"


@pytest.mark.parametrize("hidden_tokens", [0, 80, 400])
def test_a_logprob_check_stays_within_1000_tokens(hidden_tokens):
    assert 0 < watched(2, hidden_tokens=hidden_tokens).tokens <= 1000


@pytest.mark.parametrize("kind", ["timeout", "rate_limit", "unreachable", "refused", "error"])
def test_a_failing_endpoint_is_an_error_and_never_a_change(kind):
    for probe in (Probe(), watched()):
        probe.provider.failure = kind
        with pytest.raises(ModelError):
            probe.changes(1)


def test_a_watch_goes_on_from_its_json():
    probe = watched(3)
    assert ProbeMemory.model_validate_json(probe.watch.model_dump_json(exclude_defaults=True)) == probe.watch


def test_a_model_that_thinks_about_only_some_puzzles_is_no_change():
    assert not Probe(puzzle_tokens=300, thinking_share=0.8).changes(50)


def test_a_model_that_never_thinks_gets_no_puzzles():
    assert watched().watch.plan.puzzles == ()


def test_a_full_baseline_from_before_puzzles_is_kept_and_gains_them():
    probe = watched(20)
    stored = probe.watch.model_dump(mode="json", exclude={"plan": {"puzzles"}})
    probe.watch, probe.provider.puzzle_tokens = ProbeMemory.model_validate(stored), 300
    assert not probe.changes(6)
    assert (probe.watch.plan.puzzles, len(probe.watch.baseline)) == (PUZZLES, 20)
    probe.provider.puzzle_tokens = 100
    assert "reasoning length" in probe.changes(1)[0].findings[0]


def test_a_blocked_reply_is_left_out_and_a_check_of_nothing_else_fails():
    probe = watched(logprobs=False, **STEADY)
    blocked = ModelReply("", finish_reason="content_filter")

    def blocks_most(request):
        return probe.provider(request) if request.messages[0]["content"] == "Hello" else blocked

    memory, _ = check_endpoint(probe.watch, Endpoint(blocks_most, "m"), START)
    assert (memory.settled, list(memory.baseline[-1])) == (True, ["Hello"])
    with pytest.raises(ModelError, match="no reply that can be compared: the provider blocked"):
        check_endpoint(probe.watch, Endpoint(lambda _: blocked, "m"), START)


@pytest.mark.parametrize(("stored_name", "changes"), [("prod-model", 0), ("prod-model-2025-01-01", 1)])
def test_an_echoed_name_in_the_first_releases_baseline_gives_way_to_the_served_one(stored_name, changes):
    probe = watched(20, served_model=stored_name, reasoning_tokens=300)
    probe.watch = ProbeMemory.model_validate(probe.watch.model_dump(mode="json", exclude={"plan": {"puzzles"}}))
    probe.provider.served_model = "prod-model-2026-01-01"
    assert len(probe.changes(5)) == changes
    probe.provider.served_model = "prod-model-2026-06-01"
    assert probe.changes(1)[0].renamed == ("prod-model-2026-01-01", "prod-model-2026-06-01")
