from collections import Counter
from dataclasses import replace
from datetime import timedelta

import pytest
from clock import START

from coalmine.alerts.cause.explanation import find_likeliest_cause
from coalmine.alerts.cause.mixes import Request
from coalmine.alerts.cause.scene import AgentVersion, Canaries, ModelShift, Scene, SeenRound
from coalmine.alerts.drift.anchor_watch import Drift
from coalmine.store.alerting.alerts import EXPLANATION

ONSET, ROUNDS = 40, 44
HELD = Canaries("pass_rate", 4, 0.95, 0.9, 0.98)


def at(round):
    return START + round * timedelta(minutes=15)


def scene(commits=(), failing=False, **known):
    """Six of 30 cases break at ONSET. A new commit first runs in each round of `commits`."""
    rounds = []
    for place in range(ROUNDS):
        broken = 6 * (place >= ONSET)
        results = {f"case-{case}": (1, float(case >= broken)) for case in range(30)}
        commit = f"c{max((first for first in commits if first <= place), default=0)}"
        versions = Counter({AgentVersion(commit, None): 30})
        rounds.append(SeenRound(at(place), at(place), 30, broken * failing, results, versions))
    usual = {"metric": "pass_rate", "source": "canary", "onset_at": at(ONSET), "fired_at": at(ROUNDS - 1)}
    return Scene(rounds=rounds, before=1.0, after=0.8, **usual | known)


def swap(last_unchanged, first_seen):
    return [ModelShift(at(last_unchanged), at(first_seen), "the model changed")]


def drift(now_fail, now_pass=0, seen=ONSET + 1):
    flips = {"now_fail": ("x",) * now_fail, "now_pass": ("y",) * now_pass}
    return Drift(last_unchanged_at=at(seen - 20), first_seen_at=at(seen), used_to_pass=45, used_to_fail=5, **flips)


def judged(*arguments, **known):
    return scene(*arguments, metric="judge", only_judge_fell=True, **known)


def traffic(*arguments, hard_after=30, **known):
    def requests(hard):
        return [Request(None, "Please refund me", 0)] * hard + [Request(None, "Please book it", -1)] * (200 - hard)

    mixes = {"requests_before": requests(2), "requests_after": requests(hard_after)}
    return scene(*arguments, source="traffic", only_traffic_fell=True, **mixes | known)


SCENES = {
    "nothing changed": (scene(), "unknown"),
    "a commit at the onset": (scene([ONSET]), "commit"),
    "a commit that took a round to bite": (scene([ONSET - 1]), "commit"),
    "a commit hours before": (scene([ONSET - 12]), "unknown"),
    "a commit after the onset": (scene([ONSET + 2]), "unknown"),
    "a new model": (scene(model_changes=swap(ONSET - 1, ONSET)), "provider"),
    "a new model hours before a commit": (scene([ONSET], model_changes=swap(20, 21)), "commit"),
    "a probe's change and a commit nearby": (scene([ONSET - 1], model_changes=swap(ONSET - 3, ONSET + 1)), "provider"),
    "a commit and a model in one round": (scene([ONSET], model_changes=swap(ONSET - 1, ONSET)), "unknown"),
    "calls failing, and a commit": (scene([ONSET], True, errors=["503 from the provider"]), "outage"),
    "a commit whose code crashes": (scene([ONSET], True, errors=["KeyError: 'city'"]), "commit"),
    "anchors flipped, and a commit": (judged([ONSET], judge_drift=drift(8)), "judge"),
    "anchors flipped, but graders fell too": (scene([ONSET], judge_drift=drift(8)), "commit"),
    "a judge that grew lenient": (judged([ONSET], judge_drift=drift(0, 4)), "commit"),
    "a slight drift under a collapse": (replace(judged([ONSET], judge_drift=drift(1)), after=0.3), "commit"),
    "a commit, and a fall too slight for anchors": (replace(judged([ONSET]), after=0.97), "unknown"),
    "the same with many anchors": (replace(judged([ONSET], passing_anchors=200), after=0.97), "commit"),
    "a drift long ago": (judged([ONSET], judge_drift=drift(8, seen=10)), "commit"),
    "harder traffic, and a commit": (traffic([ONSET], canaries=HELD), "traffic"),
    "harder traffic, a commit and no canaries": (traffic([ONSET]), "unknown"),
    "a commit that breaks what no canary covers": (traffic([ONSET], hard_after=2, canaries=HELD), "commit"),
    "no runs": (replace(scene(), rounds=[]), "unknown"),
}


@pytest.mark.parametrize("name", SCENES)
def test_the_likeliest_cause(name):
    seen, cause = SCENES[name]
    explanation = find_likeliest_cause(seen)
    assert explanation.cause == cause, explanation.write_lines()
    assert EXPLANATION.load(EXPLANATION.dump(explanation)) == explanation


def test_the_guilty_commit_is_told_from_its_neighbours_even_if_the_detector_dated_it_early():
    seen = scene([ONSET - 3, ONSET, ONSET + 2], onset_at=at(ONSET - 3), probed_unchanged_at=at(ONSET + 1))
    assert find_likeliest_cause(seen).write_lines() == [
        "Likeliest cause: our own change: commit c40 first ran at 2 Mar 19:00 UTC, at the onset.",
        "For: probes found the model unchanged at 2 Mar 19:15 UTC",
        "For: errors and timeouts did not rise",
    ]


def test_the_cause_of_a_drop_that_has_ended_is_not_blamed_for_the_next():
    seen = judged(judge_drift=drift(8, seen=25), earlier_drops=[(at(25), at(ONSET - 1))])
    for place in range(25, ONSET - 2):
        seen.rounds[place].results = seen.rounds[ONSET].results
    assert find_likeliest_cause(seen).cause == "unknown"


def test_two_changes_in_one_round_are_both_candidates():
    first, second = find_likeliest_cause(SCENES["a commit and a model in one round"][0]).candidates
    assert "the model changed" in first
    assert "commit c40" in second


def test_an_outranked_commit_is_evidence_against():
    explanation = find_likeliest_cause(SCENES["anchors flipped, and a commit"][0])
    assert any("commit c40" in words for words in explanation.evidence_against)


def test_an_uncalibrated_judge_is_marked_but_not_blamed():
    lines = find_likeliest_cause(judged([ONSET], judge_doubt="3 of the 20 labels needed")).write_lines()
    assert "our own change" in lines[0]
    assert "Against: the judge is uncalibrated (3 of the 20 labels needed)" in lines


def test_a_hidden_model_is_unknown_and_never_unchanged():
    assert "the served model is unknown" in find_likeliest_cause(scene()).candidates[0]


@pytest.mark.parametrize(
    ("repository", "link"),
    [
        ("https://github.com/acme/travel.git", "https://github.com/acme/travel/compare/c0...c40"),
        ("https://bitbucket.org/acme/travel/", "https://bitbucket.org/acme/travel/branches/compare/c40%0Dc0"),
        (None, None),
    ],
)
def test_the_compare_link(repository, link):
    assert find_likeliest_cause(scene([ONSET], repository=repository)).compare_url == link


def test_a_release_and_the_agents_own_choice_of_model_are_blamed_like_a_commit():
    released, switched = scene(), scene()
    for place in range(ROUNDS):
        released.rounds[place].versions = Counter({AgentVersion("c0", f"prompt-v{int(place >= ONSET)}"): 30})
        switched.rounds[place].requested_models["mini" if place >= ONSET else "large"] = 30
    assert "our own change: release prompt-v1 first ran" in find_likeliest_cause(released).headline
    assert "our own change: the agent's own switch from large to mini" in find_likeliest_cause(switched).headline


@pytest.mark.parametrize(("period", "mentioned"), [(ONSET, True), (2, False)])
def test_only_a_lasting_change_of_fingerprints_is_mentioned_and_it_is_never_the_cause(period, mentioned):
    seen = scene()
    for place, round in enumerate(seen.rounds):
        round.fingerprints[f"fp_{place // period}"] = 30
    explanation = find_likeliest_cause(seen)
    assert explanation.cause == "unknown"
    assert any("fingerprints" in words for words in explanation.candidates) == mentioned


@pytest.mark.parametrize(("metric", "usual", "risen"), [("cost", 0.01, 0.02), ("latency", 800, 2000)])
def test_a_rise_in_cost_or_latency_is_dated_too(metric, usual, risen):
    seen = scene([ONSET - 4, ONSET], metric=metric)
    for place, round in enumerate(seen.rounds):
        round.results = dict.fromkeys(round.results, (1, (risen if place >= ONSET else usual) * (1 + place % 3 / 50)))
    assert "commit c40" in find_likeliest_cause(seen).headline


def test_the_kind_of_request_that_grew_is_named_with_its_sample():
    headline = find_likeliest_cause(traffic(canaries=HELD)).headline
    assert 'requests that mention "refund" went from 1% (n = 200) to 15% (n = 200)' in headline


def test_new_kinds_of_request_that_share_the_drop_are_named_together():
    usual = [Request("web", "book it", -1)] * 400
    new = [Request("web", word, 0) for word in ("visa", "pets", "skis") * 25]
    headline = find_likeliest_cause(traffic(canaries=HELD, requests_before=usual, requests_after=usual + new)).headline
    assert 'requests that mention "pets" or that mention "skis" went from 0% (n = 400) to 11% (n = 475)' in headline


@pytest.mark.parametrize(("commits", "cause"), [([ONSET - 1], "commit"), ([3, 15, 27, ONSET - 1], "unknown")])
def test_a_near_miss_is_blamed_only_where_commits_are_rare(commits, cause):
    assert find_likeliest_cause(scene(commits)).cause == cause


def test_among_many_commits_the_one_at_a_sharp_onset_is_named():
    assert find_likeliest_cause(scene(range(0, ROUNDS, 4))).suspect == f"c{ONSET}"


def test_a_near_miss_among_many_commits_is_not_called_nothing():
    assert "near the onset, but that may be chance" in find_likeliest_cause(scene([3, 15, 27, ONSET - 1])).headline


def between_two_commits(seen):
    seen.rounds[ONSET - 1].results = {"case-9": (1, 1.0)}  # none of the cases that broke ran on the first commit
    return find_likeliest_cause(seen)


def test_two_commits_that_fit_about_as_well_are_the_cause_but_neither_is_the_suspect():
    explanation = between_two_commits(scene([ONSET - 1, ONSET]))
    assert (explanation.cause, explanation.suspect) == ("commit", None)
    assert all(f"commit c{each} first ran" in explanation.headline for each in (ONSET - 1, ONSET))


def test_two_commits_at_the_onset_do_not_leave_the_blame_to_the_traffic():
    assert between_two_commits(traffic([ONSET - 1, ONSET])).cause == "unknown"
