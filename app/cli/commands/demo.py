"""The command `coalmine demo`."""

import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from coalmine.app.cli.output import say, track_progress, warn
from coalmine.core.errors import InputError

app = typer.Typer()


@app.command()
def demo(
    model: Annotated[
        str | None, typer.Option(help="A litellm model to use as agent and judge, in place of the simulation.")
    ] = None,
    api_base: Annotated[str | None, typer.Option(help="That model's endpoint, if not the provider's own.")] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on.")] = 8450,
    keep: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Keep the demo's files here, and start from them next time.")
    ] = None,
) -> None:
    """Show the dashboard with two weeks of a simulated travel agent. This needs no key and no network."""
    if api_base and not model:
        raise InputError("--api-base needs --model")
    os.environ.pop("COALMINE_DATABASE_URL", None)  # the demo's runs must never reach a real installation
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the temporary folder is removed

    from coalmine.app.cli.logs import start_logging
    from coalmine.app.demo import live, simulation, story
    from coalmine.app.server import serve as server

    @contextmanager
    def show_progress() -> Iterator[Callable[[int], None]]:
        warn(f"Simulating {story.DAYS} days of a travel agent's runs. The dashboard shows them as they come…")
        with track_progress("hours", story.HOURS) as advance:
            yield advance

    with server.listen("127.0.0.1", port) as listener, live.open_folder(keep, model is None) as folder:

        def announce() -> None:
            start_logging()
            say(f"The demo is at http://127.0.0.1:{listener.getsockname()[1]}  (Ctrl-C stops it)")
            sys.stdout.flush()

        if model:
            with live.use_real_model(folder, model, api_base) as monitor:
                announce()
                server.serve(monitor, listener)
        else:
            with simulation.open_simulation(folder, show_progress) as simulated:
                announce()
                server.serve(simulated.monitor, listener, simulated.run)
