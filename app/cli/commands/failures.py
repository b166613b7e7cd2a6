"""The command `coalmine failures`."""

from typing import Annotated, Literal

import typer

from coalmine.app.cli.options import AgentName, AsJson, ConfigFile

app = typer.Typer()


@app.command()
def failures(
    agent: AgentName = None,
    source: Annotated[
        Literal["canary", "gate", "traffic"] | None, typer.Option(help="Only runs of this source.")
    ] = None,
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="A time, or a duration such as 24h. By default, all runs count.")
    ] = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """List the kinds of failure, the most common first."""
    from coalmine.app.cli.output import say, say_json, say_table
    from coalmine.core.words import format_count, format_time
    from coalmine.monitor.intake.old_failures import sort_old_failures
    from coalmine.monitor.project.context import Monitor
    from coalmine.monitor.views.failures import count_decided, describe_failures, list_failures
    from coalmine.monitor.views.lookup import parse_since

    monitor = Monitor.open(config, notifies=False)
    start = parse_since(since, monitor.now())
    sort_old_failures(monitor)
    lists = list_failures(monitor, agent, source, start)
    if as_json:
        say_json(describe_failures(lists))
        return
    span = f" since {format_time(start)}" if start else ""
    if not lists:
        graded = count_decided(monitor, agent, source, start)
        say(
            f"None of {format_count(graded, 'graded run')} has failed{span}." if graded else f"No run was graded{span}."
        )
    for listed in lists:
        say(f"{listed.scope.agent} {listed.scope.source}: {format_count(listed.failed, 'failed run')}{span}")
        rows = [
            (
                f"{kind.count:,}",
                f"{kind.count / listed.failed:.0%}",
                kind.grader,
                listed.run_ids[kind.id] or "thinned",
                "new" if kind.is_new else "",
                f"{kind.title} ({kind.name_tools()})" if len(kind.tools) > 1 else kind.title,
            )
            for kind in listed.kinds
        ]
        say_table([("RUNS", "SHARE", "GRADER", "EXAMPLE", "NEW", "KIND"), *rows])
        say()
