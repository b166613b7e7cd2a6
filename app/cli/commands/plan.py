"""The command `coalmine plan`."""

from typing import Annotated

import typer

from coalmine.app.cli.options import AgentName, AsJson, ConfigFile
from coalmine.app.cli.output import say, say_json
from coalmine.core.errors import CannotMeasure, InputError

app = typer.Typer()


@app.command()
def plan(
    agent: AgentName = None,
    budget: Annotated[
        float | None, typer.Option(metavar="USD", help="Plan for this canary_budget_usd, for each agent.")
    ] = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Say how soon an outage, a broken case or a drop would page, at the present spending or another."""
    from coalmine.core.words import format_count, format_dollars
    from coalmine.monitor.canaries.plan import WORDS, describe_wait, list_planned_agents, make_plan
    from coalmine.monitor.project.context import Monitor

    if budget is not None and not 0 < budget <= 1e9:
        raise InputError("--budget is a sum of dollars above 0")
    monitor = Monitor.open(config, notifies=False)
    named = agent and monitor.config.resolve_agent(agent)
    names = [name for name in list_planned_agents(monitor) if named in (None, name)]
    if not names:
        raise CannotMeasure("there is nothing to plan: an agent needs `golden` cases")
    plans = [make_plan(monitor, name, budget, effort=1 / len(names)) for name in names]
    if as_json:
        say_json({"agents": [each.to_json() for each in plans]})
    for each in [] if as_json else plans:
        if each.hours_to_page is None:
            say(f"{each.name}: {each.summary}")
        else:
            price = "an unknown cost" if each.usd_per_day is None else f"{format_dollars(each.usd_per_day)} a day"
            say(f"{each.name}, at {price}, from {format_count(each.runs, 'stored run')}:")
            for harm, hours in each.hours_to_page.items():
                say(f"  {WORDS[harm].capitalize()} {describe_wait(hours)}.")
        if each.untelling:
            say(f"  These cases hardly ever pass, so they cannot show a drop: {', '.join(each.untelling)}.")
        for note in each.notes:
            say(f"  {note}")
    if all(each.hours_to_page is None for each in plans):
        raise typer.Exit(3)
