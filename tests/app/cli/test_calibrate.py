import json

import pytest
from programs import coalmine
from project import write_lines, write_project
from provider import Provider, Reply

COUNTS = {("pass", "pass"): 20, ("fail", "pass"): 10, ("pass", "fail"): 5, ("fail", "fail"): 15, ("pass", ""): 2}


@pytest.fixture
def verdicts(tmp_path):
    rows = [f"{human},{judge}\n" for (human, judge), count in COUNTS.items() for _ in range(count)]
    (tmp_path / "verdicts.csv").write_text("".join(["human,judge\n", *rows]))
    return tmp_path / "verdicts.csv"


def test_recorded_verdicts_need_no_config(tmp_path, verdicts):
    result = coalmine(tmp_path, "calibrate", verdicts, "--json")
    figures = json.loads(result.stdout)
    assert result.returncode == 0
    expected = {"n": 50, "ungraded": 2, "agreement": 0.7, "kappa": 0.4, "sensitivity": 0.8, "specificity": 0.6}
    assert {name: figures[name] for name in expected} == pytest.approx(expected)
    assert figures["agreement_interval"] == pytest.approx([0.5625, 0.809], abs=0.001)
    assert not figures["calibrated"]
    assert len(figures["disagreements"]) == 15
    assert not list(tmp_path.glob("*.db"))


def test_a_bad_row_is_named_and_the_others_still_count(tmp_path, verdicts):
    verdicts.write_text(verdicts.read_text() + "\x1b[2Jmaybe,pass\n")
    result = coalmine(tmp_path, "calibrate", verdicts)
    assert result.returncode == 2
    assert "line 54" in result.stderr
    assert "\x1b" not in result.stderr
    assert "uncalibrated (poor agreement with people: kappa 0.400 is under 0.6)" in result.stdout
    assert "15 disagreements" in result.stdout


@pytest.mark.parametrize(
    ("text", "message"), [("label,judge\n1,1\n", "columns human and judge"), ("human,judge\n,1\n", "no row has")]
)
def test_a_file_with_nothing_to_measure_is_an_error(tmp_path, verdicts, text, message):
    verdicts.write_text(text)
    result = coalmine(tmp_path, "calibrate", verdicts)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr


def test_label_then_calibrate_gives_the_raw_and_the_corrected_rate_and_run_checks_a_probe(tmp_path):
    def answer(request):
        if request.body["model"] == "prod":
            return Reply("Hi", logprobs={"Hi": -0.1, "Yo": -2.5}, usage={"prompt_tokens": 30, "completion_tokens": 1})
        return json.dumps({"reason": "as it says", "score": int("Sorry" not in request.messages[0]["content"])})

    records = [{"id": f"r{n}", "input": "Book it", "final_answer": "Sorry" if n < 8 else "Booked"} for n in range(20)]
    labelled = [record | {"label": "fail" if n < 9 else "pass"} for n, record in enumerate(records[:19])]
    write_lines(tmp_path / "runs.jsonl", [*labelled, records[19]])
    with Provider(answer) as provider:
        judge, probe = ({"model": f"openai/{name}", "api_base": provider.url} for name in ("judge", "prod"))
        write_project(tmp_path, judge=judge, probes=[probe], agent={"traffic": {"sample": 1}})
        assert coalmine(tmp_path, "import", "runs.jsonl").returncode == 0
        assert "is now an anchor" in coalmine(tmp_path, "label", "r19", "pass").stdout
        assert coalmine(tmp_path, "label", "r19", "perhaps").returncode == 2
        ran = coalmine(tmp_path, "run")
        figures = json.loads(coalmine(tmp_path, "calibrate", "--json").stdout)
        assert "19 of the 20 labels needed" in coalmine(tmp_path, "label", "r19", "none").stdout
    assert "by logprobs (496 tokens a check, unknown cost)" in ran.stdout
    assert "judge (uncalibrated) passed 3 of 3" in ran.stdout
    assert (figures["calibrated"], figures["agreement"], figures["pass_rate"]) == (True, 0.95, 1)
    assert figures["corrected_pass_rate_interval"][0] < figures["corrected_pass_rate"] == 1
    assert [item["id"] for item in figures["disagreements"]] == ["r8"]
