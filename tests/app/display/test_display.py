import csv
import io
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from coalmine.app.display.axes import choose_axis_range
from coalmine.app.display.cells import (
    Table,
    format_clock,
    make_change_cell,
    make_count_cell,
    make_estimate_cell,
)
from coalmine.app.display.html import LONGEST, render_part
from coalmine.app.display.spreadsheet import to_csv
from coalmine.core.words import shorten_version
from coalmine.evals.stats.compare import Difference
from coalmine.evals.stats.intervals import UNKNOWN, Estimate, estimate_rate


def read(table):
    return list(csv.reader(io.StringIO(to_csv(table).decode("utf-8-sig"))))


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("=1+1", "'=1+1"),
        ("+1", "'+1"),
        ("-A1", "'-A1"),
        ("@SUM(A1)", "'@SUM(A1)"),
        ("\t\r=1", "'=1"),
        ("\0=1", "'=1"),
        ("\uff1d1", "'\uff1d1"),
        ("a;=1", "a;'=1"),
        ("a\n=1", "a =1"),
        ("12e4567", "'12e4567"),
        ("0012345", "'0012345"),
        ('Zürich, "東京"', 'Zürich, "東京"'),
    ],
)
def test_a_spreadsheet_takes_words_as_text(text, written):
    assert read(Table("", [text], [[text]])) == [[written], [written]]


def test_a_figure_is_exported_with_its_interval_and_size_and_unknown_is_empty():
    rows = [
        [make_estimate_cell("cost", Estimate(2.0, 1.0, 3.0, 5)), make_count_cell(-3)],
        [make_estimate_cell("cost", UNKNOWN), make_count_cell(0)],
    ]
    assert read(Table("", ["Cost", "Calls"], rows)) == [
        ["Cost", "Cost low", "Cost high", "Cost n", "Calls"],
        ["2.0", "1.0", "3.0", "5", "-3"],
        ["", "", "", "0", "0"],
    ]


def test_a_rate_carries_its_interval_and_size_and_unknown_is_not_zero():
    assert (
        make_estimate_cell("pass_rate", estimate_rate(1, 1)).text,
        make_estimate_cell("pass_rate", estimate_rate(1, 1)).aside,
    ) == (
        "100%",
        "20.7% to 100%, n = 1",
    )
    assert [make_estimate_cell(metric, UNKNOWN).text for metric in ("cost", "timeouts")] == ["unknown", "no data"]


@pytest.mark.parametrize(
    ("metric", "before", "shown"),
    [("pass_rate", 0.9, "−10.0 points"), ("score", 0.9, "−0.100"), ("cost", 0.5, "−20.0%")],
)
def test_a_change_is_shown_in_its_metrics_unit(metric, before, shown):
    assert make_change_cell(Difference(metric, before, before - 0.1, Estimate(-0.1, -0.2, 0, 3))).text == shown


@pytest.mark.parametrize(
    ("zone", "shown"),
    [("UTC", "1 Jul 23:30 UTC"), ("Europe/Berlin", "2 Jul 01:30 CEST"), ("Asia/Dubai", "2 Jul 03:30 UTC+04")],
)
def test_every_time_names_its_zone(zone, shown):
    assert format_clock(datetime(2026, 7, 1, 23, 30, tzinfo=UTC), ZoneInfo(zone)) == shown


def test_noise_never_looks_steep():
    assert choose_axis_range("pass_rate", [0.99, 0.995]) == (0.8, 1)
    assert choose_axis_range("timeouts", [0.001]) == (0, 0.1)
    assert choose_axis_range("cost", [10, 10.1])[0] == 0


def test_only_a_full_hash_is_shortened():
    assert [shorten_version(it) for it in ("ab" * 20, "ab" * 20 + " v7", "ab" * 10)] == [
        "abababa",
        "abababa v7",
        "ab" * 10,
    ]


def test_huge_values_and_long_tables_are_cut_and_say_so():
    shown, rest = render_part("words", "z" * 1_000_000).split("Show the other 980,000 characters")
    assert (shown.count("z"), rest.count("z")) == (LONGEST, 980_000)
    shown = render_part("table", Table("", ["Name"], [["row"]] * 5), 2)
    assert (shown.count("<td"), "The first 2 of 5 rows." in shown) == (2, True)
