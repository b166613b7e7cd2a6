from pathlib import Path
from typing import Annotated

import typer

from ..options import ConfigFile
from ..output import say, warn

app = typer.Typer()


@app.command()
def report(
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write HTML here, or Markdown to a .md file. The default prints Markdown."),
    ] = None,
    config: ConfigFile = None,
) -> None:
    """Compare the last seven days with the seven before."""
    from zoneinfo import ZoneInfo

    from ....collectors.text_files import write_text
    from ....monitor.context import Monitor
    from ...report.document import document
    from ...report.markdown import to_markdown
    from ...report.page import to_html

    monitor = Monitor.open(config)
    written = document(monitor, ZoneInfo(monitor.config.timezone))
    if out is None:
        say(to_markdown(written).rstrip())
        return
    write_text(out, to_markdown(written) if out.suffix.lower() in (".md", ".markdown") else to_html(written))
    warn(f"Wrote {out}")
