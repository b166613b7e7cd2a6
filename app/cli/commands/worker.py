from typing import Annotated

import typer

from ..options import ConfigFile

app = typer.Typer()


@app.command()
def worker(
    config: ConfigFile = None,
    jobs: Annotated[
        int,
        typer.Option(min=1, max=32, help="Canary jobs at a time. A job is as many runs as the agent's concurrency."),
    ] = 1,
) -> None:
    """Take canary, judge and probe jobs from a shared PostgreSQL database."""
    from ....monitor.context import Monitor
    from ....monitor.worker import work
    from ..logs import start_logging

    start_logging()
    work(Monitor.open(config), jobs)
