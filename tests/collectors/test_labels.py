import json

import pytest

from coalmine.collectors.labels import has_labelled_runs, read_labelled_runs, read_verdicts
from coalmine.core.errors import InputError

PAIRS = [("a", True, True), ("b", False, True), ("c", False, False)]


@pytest.fixture
def file(tmp_path):
    def write(name, text, encoding="utf-8"):
        (tmp_path / name).write_text(text, encoding, newline="")
        return tmp_path / name

    return write


def pairs(path):
    found = read_verdicts(path)
    assert not found.problems
    return [(item.id, item.human, item.judge) for item in found.by_agent[""]]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("v.csv", "id,human,judge\na,pass,pass\nb,fail,pass\nc,fail,fail\n"),
        ("v.CSV", "\ufeffOur labels\r\n\r\nID;Human;Judge\r\na;TRUE;1,0\r\n;;\r\nb; No ;yes\r\nc;0;FALSE\r\n"),
        ("v.tsv", "judge\thuman\tRun ID\n✅\t✔\ufe0f\ta\n1.00E+00\tFail.\tb\n❌\t\uff10\tc"),
        ("v.jsonl", '{"id":"a","human":true,"judge":1}\n\n{"id":"b","human":0,"judge":1.0}\n'
                    '{"id":"c","human":"fail","Judge":false}'),
        ("v.json", json.dumps([{"id": id, "human": human, "judge": judge} for id, human, judge in PAIRS], indent=1)),
    ],
)  # fmt: skip
def test_verdicts_read_the_same_however_they_are_saved(file, name, text):
    assert pairs(file(name, text)) == PAIRS
    assert not has_labelled_runs(file(name, text))


def test_a_blank_judge_is_ungraded_and_a_blank_human_is_left_out(file):
    path = file("v.csv", "id,human,judge\na,pass,\nb,,pass\nc,fail,n/a\n")
    assert pairs(path) == [("a", True, None), ("c", False, None)]
    assert read_verdicts(path).unlabelled == 1


@pytest.mark.parametrize("value", ["0.5", "2", "maybe"])
def test_a_value_that_is_no_verdict_is_named_with_its_line_and_the_rest_is_kept(file, value):
    found = read_verdicts(file("v.csv", f"human,judge\npass,pass\nfail,{value}\n"))
    assert len(found.by_agent[""]) == 1
    (problem,) = map(str, found.problems)
    assert "line 3" in problem
    assert f'judge: "{value}" is not a verdict' in problem


def test_rows_are_grouped_by_agent_and_named_by_their_line_if_they_have_no_id(file):
    found = read_verdicts(file("v.csv", "agent,human,judge\nx,1,1\ny,1,0\nX,0,0\n"))
    assert {agent: [item.id for item in items] for agent, items in found.by_agent.items()} == {
        "x": ["line 2", "line 4"],
        "y": ["line 3"],
    }


def test_labelled_runs_are_read_from_records_or_a_spreadsheet_and_unlabelled_ones_left_out(file):
    lines = [{"id": "r0", "input": "Hi"}, {"id": "r1", "input": "Hi", "final_answer": "No", "label": "FAIL"}]
    for path in (
        file("a.jsonl", "\n".join(map(json.dumps, lines))),
        file("a.csv", "Run ID,Input,Final answer,Label\nr0,Hi,,\nr1,Hi,No,no\n"),
    ):
        assert has_labelled_runs(path)
        assert [(run.id, run.input, run.final_answer, run.label) for _, run in read_labelled_runs(path)] == [
            ("r1", "Hi", "No", "fail")
        ]


@pytest.mark.parametrize("line", ['{"input": "x", "label": "so-so"}', '{"input": ', "[1]"])
def test_one_bad_anchor_refuses_the_file(file, line):
    with pytest.raises(InputError, match=r"a\.jsonl, line 2"):
        read_labelled_runs(file("a.jsonl", f'{{"input": "x", "label": "pass"}}\n{line}\n'))
