"""The command `coalmine run`."""

from typing import Annotated, Literal

import typer

from coalmine.app.cli.options import AgentName, AsJson, ConfigFile

app = typer.Typer()


@app.command()
def run(
    agent: AgentName = None,
    only: Annotated[
        Literal["canary", "judge", "probe"] | None, typer.Option(help="Run only this kind of round.")
    ] = None,
    rounds: Annotated[
        int,
        typer.Option(min=1, metavar="N", help="The number of rounds of canaries, or of the kind that --only names."),
    ] = 1,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Run rounds now, store and assess their runs, and send any alerts."""
    import logging

    from coalmine.app.cli.logs import start_logging
    from coalmine.app.cli.rounds_now import RoundsNow
    from coalmine.monitor.project.context import Monitor

    start_logging(logging.WARNING)
    RoundsNow(Monitor.open(config), agent, as_json).run(only, rounds)
