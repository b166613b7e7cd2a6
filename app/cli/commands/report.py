from pathlib import Path
from typing import Annotated

import typer

from ....evals.errors import InputError
from ..options import ConfigFile
from ..output import say, warn

app = typer.Typer()

MARKDOWN, HTML = (".md", ".markdown"), (".html", ".htm")


@app.command()
def report(
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A .html or .md file to write. The default prints Markdown."),
    ] = None,
    config: ConfigFile = None,
) -> None:
    """Compare the last seven days with the seven before."""
    if out and out.suffix.lower() not in MARKDOWN + HTML:
        raise InputError(f"{out}: the name must end in .html or .md")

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
    write_text(out, to_markdown(written) if out.suffix.lower() in MARKDOWN else to_html(written))
    warn(f"Wrote {out}")
