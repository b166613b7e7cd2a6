from typing import Annotated

import typer

from ..options import ConfigFile

app = typer.Typer()


@app.command()
def serve(
    config: ConfigFile = None,
    host: Annotated[
        str, typer.Option(help="The address to listen on. Beyond loopback, set COALMINE_TOKEN.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on.")] = 8450,
) -> None:
    """Run the scheduler, ingest, metrics and the dashboard."""
    from ....monitor.context import Monitor
    from ...server import serve as server
    from ..logs import start_logging

    start_logging()
    with server.listen(host, port) as listener:
        server.serve(Monitor.open(config), listener)
