from typing import Annotated

import typer

from ..options import ConfigFile

app = typer.Typer()


@app.command()
def copy(
    target: Annotated[str, typer.Argument(metavar="URL", help="An empty database: postgresql://… or sqlite:///FILE.")],
    config: ConfigFile = None,
) -> None:
    """Copy the whole installation to another database, to move it or to back it up."""
    from contextlib import closing

    from ....monitor.config import load_config
    from ....store.copy import copy_all
    from ....store.database import Store
    from ..output import progress, say

    url = load_config(config, notifies=False).database_url
    with closing(Store(url)) as source, closing(Store(target)) as destination, progress("rows") as advance:
        copied = copy_all(source, destination, advance)
    say(f"Copied everything: {copied['runs']:,} runs, {copied['anchors']:,} anchors and {copied['alerts']:,} alerts.")
