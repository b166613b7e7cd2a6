import pytest
from hypothesis import given
from hypothesis import strategies as st

from coalmine.evals.stats.steadiness import Steadiness, classify_steadiness


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ("." * 30, Steadiness("steady")),
        ("." * 20 + "x" + "." * 20, Steadiness("steady")),
        ("." * 30 + "x", Steadiness("steady")),
        ("..", Steadiness("too few runs")),
        ("....xx.....", Steadiness("recovered")),
        ("......xx", Steadiness("suspect")),
        ("xxxx", Steadiness("always failing")),
        ("." * 10 + "xxx", Steadiness("broken", 10)),
        ("." * 30 + "xxx.xxx", Steadiness("broken", 30)),
        ("..x...x.x....x...x..", Steadiness("flaky")),
        (".x.x.x.x.x.xx", Steadiness("flaky")),
        ("." * 20 + "xxxxx" + "." * 20, Steadiness("recovered")),
        ("." * 20 + "xxxxx" + "." * 20 + "xxxxx" + "." * 20, Steadiness("recovered")),
    ],
)
def test_a_record_of_passes_and_failures_is_named(record, expected):
    assert classify_steadiness([(int(sign == "."), 1) for sign in record]) == expected


def test_a_break_is_dated_from_its_first_bad_period_though_half_still_passed():
    assert classify_steadiness([(6, 6)] * 50 + [(3, 6), (3, 6), (0, 5)]) == Steadiness("broken", 50)


@given(st.lists(st.integers(1, 50).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n))), min_size=1))
def test_only_a_broken_case_has_a_break_and_it_lies_within_the_record(periods):
    found = classify_steadiness(periods)
    assert found.broke_in in (range(1, len(periods)) if found.kind == "broken" else [None])
