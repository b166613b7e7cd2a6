"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

ConfigFile = Annotated[
    Path | None,
    typer.Option(
        "--config", "-c", metavar="FILE", envvar="COALMINE_CONFIG", help="The config file, if not ./coalmine.yaml."
    ),
]
AgentName = Annotated[str | None, typer.Option("--agent", metavar="NAME", help="Use only this agent of the config.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Criterion = Annotated[
    str | None, typer.Option(metavar="NAME", help="One of `judge.criteria`, in place of the judge's rubric.")
]
