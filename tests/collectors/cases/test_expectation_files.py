import json

import pytest

from coalmine import load_cases
from coalmine.core.errors import InputError

YAML = """\
- task_id: kettle
  input: It leaks.
  next_turns: ["B200, I think.", 1.50]
  simulated_user: {instructions: "Say yes, please.", max_turns: 5}
  expect_answer: {contains: [1.50, done], regex: '[0-9]+', json: {total: {$between: [1.5, 2]}}}
  expect_said: 5 to 7 days, or so
  expect_criteria: [It asks first., It is brief.]
  expect_reference: 2.50
  expect_scores: {reward: 1}
  max_cost_usd: 0.20
  max_latency: 1m30s
"""
CSV = """\
Our cases;;
Task ID;Input;Next turns;simulated_user.instructions;simulated_user.max_turns;expect_answer.contains;\
expect_answer.regex;expect_answer.json;Expect said;Expect criteria;Expect reference;expect_scores.reward;\
Max cost USD;Max latency
;;
kettle;It leaks.;"[""B200, I think."", 1.50]";Say yes, please.;5;[1.50, done];[0-9]+;{total: {$between: [1.5, 2]}};\
5 to 7 days, or so;"- It asks first.
- It is brief.";2.50;1;$0,20;90
"""


def load(folder, text, name="golden.yaml"):
    (folder / name).write_text(text)
    return load_cases(name, folder)


def test_yaml_and_csv_give_the_same_case_with_its_texts_as_typed(tmp_path):
    [case] = load(tmp_path, YAML)
    assert load(tmp_path, CSV, "golden.csv") == [case]
    assert (case.next_turns, case.expect_answer["contains"]) == (("B200, I think.", "1.50"), ["1.50", "done"])
    assert (case.expect_said, case.expect_reference, case.max_latency) == (("5 to 7 days, or so",), "2.50", 90)


def test_one_cell_may_hold_all_the_checks_of_the_answer(tmp_path):
    text = 'task_id,input,expect_answer\na,Hi,"Paris, France"\nb,Hi,not_contains: 1.50\nc,Hi,{equals: Yes}'
    checks = [case.expect_answer for case in load(tmp_path, text, "golden.csv")]
    assert checks == [{"contains": ["Paris, France"]}, {"not_contains": ["1.50"]}, {"equals": "Yes"}]


def test_a_schema_is_read_from_beside_the_cases_and_is_part_of_the_hash(tmp_path):
    (tmp_path / "cases").mkdir()
    hashes = set()
    for key in ("total", "sum"):
        (tmp_path / "cases/invoice.json").write_text(json.dumps({"required": [key]}))
        [case] = load(tmp_path, "- {task_id: a, input: Hi, expect_answer: {json_schema: invoice.json}}", "cases/a.yml")
        assert case.expect_answer == {"json_schema": {"required": [key]}}
        hashes.add(case.hash)
    assert len(hashes) == 2


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("expect_answer: {contain: x}", 'unknown key "contain"'),
        ("expect_answer: {regex: '('}", "no regular expression"),
        ("expect_answer: {contains: ['']}", "empty text"),
        ("expect_answer: {equals: }", "equals: has no value"),
        ("expect_answer: {json: {a: {$between: [2, 1]}}}", "the lower one first"),
        ("expect_answer: {json_schema: absent.json}", "absent.json"),
        ("expect_answer: {json_schema: {type: money}}", "is not valid"),
        ("expect_answer: {json_schema: {$ref: other.json}}", "never fetched"),
        ("expect_criteria: [The agent says: hello]", "holds a colon in quotes"),
        ("expect_critera: [x]", "did you mean expect_criteria"),
        (f"expect_criteria: {list(range(51))}", "the limit is 50"),
        (f"next_turns: {list(range(100))}", "the limit is 99"),
        ("simulated_user: {max_turns: 3}", "needs instructions"),
        ("simulated_user: {instructions: x, max_turns: 101}", "from 1 to 100"),
        ("simulated_user: {instructions: x, max_turns: 1}", "no turn"),
        ("expect_scores: {reward: 5}", "from 0 to 1"),
        ("max_cost_usd: 1,200", "ambiguous"),
        ("max_latency: soon", "not a duration"),
    ],
)
def test_a_wrong_expectation_is_refused_with_its_line(tmp_path, line, cause):
    with pytest.raises(InputError, match=f"line 3: .*{cause}"):
        load(tmp_path, f"- task_id: a\n  input: Hi\n  {line}")


def test_an_older_case_with_a_similar_key_of_its_own_still_loads(tmp_path):
    [case] = load(tmp_path, "- {task_id: a, input: Hi, expected_answer: Paris, max_latency_ms: 5}")
    assert case.metadata == {"expected_answer": "Paris", "max_latency_ms": 5}
