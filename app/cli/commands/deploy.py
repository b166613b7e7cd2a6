"""The command `coalmine deploy`."""

from typing import Annotated

import typer

from coalmine.app.cli.options import AgentName, AsJson, ConfigFile
from coalmine.app.cli.output import say, say_json

app = typer.Typer()

_EXIT_CODES = {"pending": 0, "ok": 0, "regression": 1, "unmeasured": 3}


@app.command()
def deploy(
    agent: AgentName = None,
    commit: Annotated[str | None, typer.Option(metavar="HASH", help="The commit that went live.")] = None,
    release: Annotated[str | None, typer.Option(metavar="NAME", help="The release that went live.")] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Wait for the verdict.")] = False,
    url: Annotated[
        str | None, typer.Option("--url", metavar="URL", help="Tell the `serve` at this address, with COALMINE_TOKEN.")
    ] = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Mark a deploy and test it. With --wait, exit 1 on a regression, or 3 if it could not be measured."""
    if url:
        from coalmine.app.cli.remote_deploy import announce_deploy

        found = announce_deploy(url, {"agent": agent, "commit": commit, "release": release}, wait)
    else:
        from coalmine.monitor.commands.on_demand import wait_for_verdict
        from coalmine.monitor.experiments.deploys import record_deploy
        from coalmine.monitor.project.context import Monitor

        monitor = Monitor.open(config)
        recorded = record_deploy(monitor, agent, commit, release)
        found = (wait_for_verdict(monitor, recorded) if wait else recorded).to_json()
    if as_json:
        say_json(found)
    elif found["verdict"] == "pending":
        say(f"Deploy {found['id']} is marked. `coalmine serve` tests it, or add --wait to get the verdict here.")
    else:
        say(f"Deploy {found['id']}: {found['verdict']}. After {found['runs']} runs: {found['reason']}.")
        if found.get("alert_id"):
            say(f"It has raised the alert {found['alert_id']}.")
    raise typer.Exit(_EXIT_CODES.get(found["verdict"], 3) if wait else 0)
