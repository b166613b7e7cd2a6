"""The command `coalmine confirm`."""

from typing import Annotated

import typer

from coalmine.app.cli.options import AsJson, ConfigFile
from coalmine.app.cli.output import say, say_json, say_table, track_progress
from coalmine.core.errors import NotFound

app = typer.Typer()

_EXIT_CODES = {"not_commit": 0, "commit": 1, "unsure": 3}


@app.command()
def confirm(
    incident: Annotated[
        str, typer.Argument(metavar="INCIDENT", help="The id of an incident, or of one of its alerts.")
    ],
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Run an incident's broken cases on earlier commits. Exit 1 if a commit is the cause, or 3 if it is not clear."""
    import signal
    from dataclasses import asdict

    from coalmine.core.words import format_dollars
    from coalmine.monitor.experiments.confirm import confirm_incident
    from coalmine.monitor.notify.delivery import deliver
    from coalmine.monitor.project.context import Monitor
    from coalmine.monitor.views.incident_list import find_incident

    monitor = Monitor.open(config)
    if (known := find_incident(monitor, incident)) is None:
        raise NotFound(f"no alert or incident has the id {incident!r}; see `coalmine alerts list`")
    signal.signal(signal.SIGTERM, lambda *_: monitor.stopping.set())  # so that the worktrees are removed
    with track_progress("Trying earlier commits") as advance:
        found = confirm_incident(monitor, known, advance)
    deliver(monitor)
    if as_json:
        say_json({"incident": known.id, **asdict(found)})
    else:
        say(found.headline)
        if found.trials:
            cost = "" if found.spent_usd is None else f" The runs cost {format_dollars(found.spent_usd)}."
            say(f"\nCases: {', '.join(found.cases)}.{cost}")
            say_table([("COMMIT", "PASSED"), *((it.commit, f"{it.passed} of {it.runs}") for it in found.trials)])
    raise typer.Exit(_EXIT_CODES[found.result])
