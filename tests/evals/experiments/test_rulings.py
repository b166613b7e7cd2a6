import numpy as np

from coalmine.evals.experiments.bisection import CannotRun, bisect
from coalmine.evals.experiments.deploy_ruling import DeployRun, DeployTest
from coalmine.evals.gate.pass_counts import PassCount
from coalmine.evals.spending.menu import Menu, TrackRecord

COMMITS = list("abcdefghi")


def rule(passes, before=PassCount(99, 100)):  # noqa: B008
    menu, made = Menu([TrackRecord(str(n), before, 0.05) for n in range(30)]), []
    while (ruling := (test := DeployTest(menu, made)).rule()).verdict == "pending":
        wave = test.plan_wave(np.random.default_rng(len(made)))
        for case in wave.task_ids:
            made.append(DeployRun(case, passes(int(case), len(made)), wave.is_retry))
    return ruling, len(made)


def test_one_unlucky_run_is_ok_and_a_broken_case_is_not():
    assert rule(lambda case, run: run != 3)[0].verdict == "ok"
    ruling, runs = rule(lambda case, run: case != 7)
    assert (ruling.verdict, ruling.cases) == ("regression", ["7"])
    assert runs < 36


def test_a_drop_that_breaks_no_single_case_is_a_regression():
    ruling, runs = rule(lambda case, run: run % 9 != 8)
    assert ruling.verdict == "regression"
    assert runs <= 150


def test_what_could_not_be_graded_or_compared_is_never_ok():
    assert rule(lambda case, run: None)[0].verdict == "unmeasured"
    assert rule(lambda case, run: False, before=PassCount(0, 50))[0].verdict == "unmeasured"
    ruling, runs = rule(lambda case, run: True, before=PassCount(2, 2))
    assert (ruling.verdict, runs) == ("unmeasured", 0)


def test_one_case_whose_runs_can_no_longer_be_graded_is_tried_again_and_is_not_ok():
    assert rule(lambda case, run: None if run == 3 else True)[0].verdict == "ok"
    ruling, runs = rule(lambda case, run: None if case == 7 else True)
    assert (ruling.verdict, ruling.reason.partition(";")[0], runs) == ("unmeasured", "7 could not be graded", 32)


def test_a_flaky_suite_is_ok_only_once_a_drop_is_ruled_out():
    flaky = PassCount(54, 60)
    assert rule(lambda case, run: run % 10 != 9, flaky)[0].verdict == "ok"
    ruling, runs = rule(lambda case, run: run % 7 != 6, flaky)  # half of the drop
    assert (ruling.verdict, runs) == ("unmeasured", 400)
    assert "no case broke, but a drop of 8 points is not ruled out" in ruling.reason
    ruling, runs = rule(lambda case, run: run % 11 not in (4, 9), flaky)
    assert ruling.verdict == "regression"
    assert runs > 150


def search(is_good):
    made = []

    def try_commit(commit, count):
        made.extend([commit] * count)
        return PassCount(count * is_good(commit, len(made)), count)

    return bisect(COMMITS, 0.9, 0.0, try_commit)


def test_each_commit_can_be_found():
    for bad in COMMITS[1:]:
        assert search(lambda commit, runs, bad=bad: commit < bad).commit == bad


def test_an_outside_fault_that_begins_during_the_search_blames_no_commit():
    assert {search(lambda commit, runs, at=at: runs < at).result for at in range(4, 30)} == {"unsure"}


def test_a_commit_that_cannot_run_is_skipped_unless_it_may_be_the_one():
    def with_hole(bad):
        def is_good(commit, runs):
            if commit == "e":
                raise CannotRun("no")
            return commit < bad

        return search(is_good)

    assert with_hole("c").commit == "c"
    assert with_hole("f").result == "unsure"
