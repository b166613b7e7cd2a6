"""The command `coalmine serve`."""

from typing import Annotated

import typer

from coalmine.app.cli.options import ConfigFile

app = typer.Typer()


@app.command()
def serve(
    config: ConfigFile = None,
    host: Annotated[
        str, typer.Option(help="The address to listen on. To let other machines connect, set COALMINE_TOKEN.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on.")] = 8450,
) -> None:
    """Start the monitor: run the schedules, receive traffic, and serve the metrics and the dashboard."""
    from coalmine.app.cli.logs import start_logging
    from coalmine.app.server import serve as server
    from coalmine.monitor.project.context import Monitor

    start_logging()
    with server.listen(host, port) as listener:
        server.serve(Monitor.open(config), listener)
