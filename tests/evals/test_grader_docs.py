import re
from pathlib import Path

import pytest

from coalmine import AgentRun, load_cases
from coalmine.evals.case import KEYS
from coalmine.evals.case_checks import suspicious_cases

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize("language", ["yaml", "csv"])
def test_the_example_cases_load_and_check_something(tmp_path, language):
    [example] = blocks("cases.md", language)
    (tmp_path / f"golden.{language}").write_text(example)
    cases = load_cases(f"golden.{language}", tmp_path)
    assert cases[0].expect_tools[-1].args["flight_id"] == "AA123"
    assert not list(suspicious_cases(cases))


def test_every_key_of_a_case_is_documented():
    assert set(KEYS) <= set(re.findall(r"^\| `(\w+)` \|", (DOCS / "cases.md").read_text("utf-8"), re.MULTILINE))


def test_the_python_examples_run():
    names = {}
    for example in blocks("graders.md", "python"):
        exec(example, names)
    assert names["polite"](AgentRun("t", [], "Calm down."), None)[0] == 0
