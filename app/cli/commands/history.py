"""The commands `coalmine import` and `coalmine export`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from coalmine.app.cli.options import AgentName, AsJson, ConfigFile

app = typer.Typer()


@app.command("import")
def import_(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="Run records, transcripts, traces or exports.")
    ],
    agent: Annotated[
        str | None, typer.Option(metavar="NAME", help="Give all runs to this agent, whatever their records say.")
    ] = None,
    judge: Annotated[bool, typer.Option("--judge", help="Also have the judge grade each new run.")] = False,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Store and grade past runs, and find the alerts that they would have raised. Nobody is notified."""
    from coalmine.app.cli.output import say, say_json
    from coalmine.app.cli.run_files import RunFiles
    from coalmine.monitor.commands.history import import_runs
    from coalmine.monitor.project.context import Monitor

    monitor = Monitor.open(config)
    runs = RunFiles(files, stable_ids=True)
    receipt = import_runs(monitor, runs, agent and monitor.config.resolve_agent(agent), judge)
    for refusal in receipt.refused:
        runs.report(refusal)
    if as_json:
        counts = {"stored": receipt.stored, "duplicates": receipt.duplicates, "rejected": runs.problems}
        say_json(counts | ({"waiting": receipt.waiting} if receipt.waiting else {}))
    else:
        say(f"Stored {receipt.stored:,} runs; {receipt.duplicates:,} were there already; {runs.problems:,} rejected.")
        if receipt.waiting:
            say(f"{receipt.waiting:,} records hold only scores or a label, and wait for the runs with their ids.")
        if receipt.stored:
            say("`coalmine alerts list` shows the alerts that they would have raised.")
    runs.exit_if_any_was_bad()


@app.command()
def export(
    agent: AgentName = None,
    source: Annotated[
        Literal["canary", "gate", "traffic"] | None, typer.Option(help="Only runs of this source.")
    ] = None,
    since: Annotated[str | None, typer.Option(metavar="TIME", help="Runs that began at or after this time.")] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="Runs that began before this time.")] = None,
    ids: Annotated[
        list[str] | None, typer.Option("--id", metavar="RUN_ID", help="The run with this id. It may be repeated.")
    ] = None,
    outcome: Annotated[
        Literal["passed", "pass", "failed", "fail", "ungraded", "error", "timeout", "judge_failed"] | None,
        typer.Option(help="Runs with this outcome. `failed` includes errors and timeouts."),
    ] = None,
    config: ConfigFile = None,
    as_json: Annotated[bool, typer.Option("--json", hidden=True)] = True,
) -> None:
    """Print stored runs as JSON Lines, oldest first."""
    from coalmine.app.cli.output import say_json, track_progress
    from coalmine.collectors.files.timestamps import parse_time
    from coalmine.collectors.records import to_record
    from coalmine.monitor.commands.history import export_runs
    from coalmine.monitor.project.context import Monitor

    span = (parse_time(since) if since else None, parse_time(until) if until else None)
    monitor = Monitor.open(config, notifies=False)
    with track_progress("runs") as advance:
        for run in export_runs(monitor, agent, source, *span, ids=ids or (), outcome=outcome):
            say_json(to_record(run))
            advance(1)
