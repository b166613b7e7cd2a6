"""The command `coalmine promote`."""

from typing import Annotated

import typer

from coalmine.app.cli.options import AgentName, AsJson, ConfigFile
from coalmine.app.cli.output import say, say_json, warn
from coalmine.core.errors import InputError

app = typer.Typer()


@app.command()
def promote(
    run_id: Annotated[
        str, typer.Argument(metavar="RUN_ID", help="The run's id, as the dashboard and `export` show it.")
    ],
    task_id: Annotated[str | None, typer.Option(metavar="NAME", help="A name for the case.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the case, and change no file.")] = False,
    agent: AgentName = None,
    as_json: AsJson = False,
    config: ConfigFile = None,
    criterion: Annotated[
        list[str] | None,
        typer.Option(metavar="TEXT", help="What the agent should do. The judge checks it. May be repeated."),
    ] = None,
) -> None:
    """Draft a golden case from a run that went wrong, and add it to the golden file."""
    from coalmine.monitor.commands import promote as promotion
    from coalmine.monitor.project.context import Monitor

    monitor = Monitor.open(config)
    if dry_run:
        draft, file = promotion.draft(monitor, agent, run_id, task_id, criterion or ()), None
    else:
        try:
            draft, file = promotion.promote(monitor, agent, run_id, task_id, criterion or ())
        except InputError as error:
            raise InputError(f"{error}; --dry-run prints a draft for you to finish") from None
    if as_json:
        say_json({"case": draft.case, "notes": draft.notes, "file": file and str(file)})
    else:
        say(draft.text.rstrip("\n"))
    if file:
        warn(f"Added {draft.case['task_id']} to {file}. It is a draft: read its notes before you commit it.")
    elif not dry_run:
        warn("This agent's cases are in no file that can be edited, so add this one yourself.")
