"""The command `coalmine report`."""

from pathlib import Path
from typing import Annotated

import typer

from coalmine.app.cli.options import ConfigFile
from coalmine.app.cli.output import say, warn
from coalmine.core.errors import InputError

app = typer.Typer()

MARKDOWN = (".md", ".markdown")
HTML = (".html", ".htm")


@app.command()
def report(
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A .html or .md file to write. The default prints Markdown."),
    ] = None,
    until: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="The end of the week: a time (UTC by default), or how long ago, such as 7d."),
    ] = None,
    config: ConfigFile = None,
) -> None:
    """Compare the last seven days, or an earlier week, with the seven before."""
    if out and out.suffix.lower() not in MARKDOWN + HTML:
        raise InputError(f"{out}: the name must end in .html or .md")

    from zoneinfo import ZoneInfo

    from coalmine.app.report.document import build_document
    from coalmine.app.report.markdown import to_markdown
    from coalmine.app.report.page import to_html
    from coalmine.collectors.files.text_files import write_text
    from coalmine.monitor.intake.old_failures import sort_old_failures
    from coalmine.monitor.project.context import Monitor
    from coalmine.monitor.views.lookup import parse_since
    from coalmine.monitor.views.view import EARLIEST_YEAR

    monitor = Monitor.open(config)
    end = parse_since(until, monitor.now())
    if end and (end.year < EARLIEST_YEAR or end > monitor.now()):
        raise InputError(f"--until {until}: the week must end in the past, and not before {EARLIEST_YEAR}")
    sort_old_failures(monitor)
    written = build_document(monitor, ZoneInfo(monitor.config.timezone), end)
    if out is None:
        say(to_markdown(written).rstrip())
        return
    write_text(out, to_markdown(written) if out.suffix.lower() in MARKDOWN else to_html(written))
    warn(f"Wrote {out}")
