"""The command `coalmine grade`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from coalmine.app.cli.options import AgentName, AsJson, ConfigFile

if TYPE_CHECKING:
    from coalmine.core.run import AgentRun
    from coalmine.monitor.commands.grade_files import FileGrader

app = typer.Typer()


@app.command()
def grade(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="Run records, transcripts, traces or exports.")
    ],
    golden: Annotated[
        str | None, typer.Option(metavar="FILE", help="The cases. The default is the agent's, if there is a config.")
    ] = None,
    agent: AgentName = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Grade recorded runs. This needs no config and stores nothing."""
    from coalmine.app.cli.output import say, say_json, warn
    from coalmine.app.cli.run_files import RunFiles
    from coalmine.collectors.records import to_record
    from coalmine.monitor.commands.grade_files import FileGrader

    grader = FileGrader.open(config, agent, golden)
    runs = RunFiles(files)
    for number, recorded in enumerate(runs, 1):
        run = grader.grade(recorded)
        if as_json:
            say_json(to_record(run))
        else:
            say(_describe_run(run, number))
    for remark in grader.list_remarks():
        warn(remark)
    write = warn if as_json else say  # with --json, stdout holds nothing but records
    write("\n".join(_summarise(grader)))
    runs.exit_if_any_was_bad()


def _describe_run(run: "AgentRun", number: int) -> str:
    """Return a run's outcome and score, and below them why it did not pass."""
    undecided = "skipped" if run.status == "skipped" else "ungraded"
    word = {True: "pass", False: "FAIL", None: undecided}[run.passed]
    name = " ".join(filter(None, [run.task_id, run.id])) or f"run {number}"
    reasons = [f"{run.status}: {run.error or 'no message'}"] if run.status != "ok" else []
    reasons += [f"{grader}: {grade.reason}" for grader, grade in run.grades.items() if grade.outcome != "pass"]
    score = "" if run.score is None else f"  score {run.score:.2f}"
    lines = [f"{word:8} {name}{score}", *reasons]
    return "\n         ".join(" ".join(line.splitlines())[:500] for line in lines)


def _summarise(grader: "FileGrader") -> Iterator[str]:
    from coalmine.app.cli.output import format_percent

    totals = grader.totals
    score = f" Mean score: {totals.score_sum / totals.scored:.3f} (n={totals.scored})." if totals.scored else ""
    others = {"ungraded": totals.runs - totals.decided, "skipped": totals.skipped}
    beside = "".join(f", {count:,} {what}" for what, count in others.items() if count)
    pass_rate = format_percent(totals.estimate("pass_rate"))
    yield f"{totals.runs + totals.skipped:,} runs{beside}. Pass rate: {pass_rate}.{score}"
    for metric, chances in grader.estimate_pass_all().items():
        values = " ".join(f"{chance.value:.3f}" for chance in chances)
        yield f"pass^1 to pass^{len(chances)} of {metric}: {values} (n={chances[0].n} cases)"
