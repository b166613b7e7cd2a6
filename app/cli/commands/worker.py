"""The command `coalmine worker`."""

from typing import Annotated

import typer

from coalmine.app.cli.options import ConfigFile

app = typer.Typer()


@app.command()
def worker(
    config: ConfigFile = None,
    jobs: Annotated[
        int,
        typer.Option(
            min=1, max=32, help="How many canary jobs run at once. A job has as many runs as the agent's concurrency."
        ),
    ] = 1,
) -> None:
    """Take over canaries, probes, traces, judging and assessment from `serve`, through PostgreSQL."""
    from coalmine.app.cli.logs import start_logging
    from coalmine.monitor.project.context import Monitor
    from coalmine.monitor.scheduling.worker import work

    start_logging()
    work(Monitor.open(config), jobs)
