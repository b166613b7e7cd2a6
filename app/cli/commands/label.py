"""The command `coalmine label`."""

from typing import Annotated

import typer

from coalmine.app.cli.options import AgentName, ConfigFile, Criterion

app = typer.Typer()


@app.command()
def label(
    run_id: Annotated[str, typer.Argument(metavar="RUN_ID", help="A stored run's id.")],
    outcome: Annotated[
        str, typer.Argument(metavar="pass|fail|none", help="Your label for the run. none removes your label.")
    ],
    agent: AgentName = None,
    config: ConfigFile = None,
    criterion: Criterion = None,
) -> None:
    """Label a run, which makes it an anchor for the judge."""
    from coalmine.app.cli.output import say
    from coalmine.collectors.labels import read_label
    from coalmine.core.errors import InputError
    from coalmine.monitor.judge import anchors
    from coalmine.monitor.judge.health import read_judge_health
    from coalmine.monitor.judge.questions import describe_question, find_question
    from coalmine.monitor.project.context import Monitor

    is_removal = outcome.strip().lower() == "none"
    given = None if is_removal else read_label(outcome)
    if given is None and not is_removal:
        raise InputError("the label must be pass, fail or none")
    monitor = Monitor.open(config)
    if given:
        name = str(anchors.label(monitor, agent, run_id, given, criterion).agent)
    else:
        name = str(anchors.remove_label(monitor, agent, run_id, criterion).agent)
    question = find_question(monitor, name, criterion)
    about = describe_question(question)
    result = f"is labelled {given}{about}, and is now an anchor" if given else f"has no label{about}"
    say(f"Run {run_id} of {name} {result}.")
    if monitor.config.resolve_judge(name):
        say(f"The judge is {read_judge_health(monitor, name, question)}.")
