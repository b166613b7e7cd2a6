"""The command `coalmine status`."""

import typer

from coalmine.app.cli.options import AgentName, AsJson, ConfigFile

app = typer.Typer()

MOST_PLANNED = 3  # agents whose plans are worked out on the spot; with more, `serve` or `plan` does that


@app.command()
def status(agent: AgentName = None, config: ConfigFile = None, as_json: AsJson = False) -> None:
    """Show each agent's health, its last round compared with its baseline, and the firing alerts."""
    from dataclasses import replace

    from coalmine.app.cli.output import format_percent, say, say_json, say_table
    from coalmine.core.metrics import find_metric
    from coalmine.core.words import format_dollars, format_time
    from coalmine.monitor.canaries.plan import list_planned_agents, summarise
    from coalmine.monitor.project.context import Monitor
    from coalmine.monitor.views.status import read_status

    monitor = Monitor.open(config)
    planned = [name for name in list_planned_agents(monitor) if agent in (None, name)]
    for name in planned if len(planned) <= MOST_PLANNED else ():
        summarise(monitor, name)
    found = read_status(monitor)
    if agent is not None:
        name = monitor.config.resolve_agent(agent)
        incidents = [incident for incident in found.incidents if name in incident.agents or not incident.agents]
        found = replace(found, agents=[each for each in found.agents if each.name == name], incidents=incidents)
    if as_json:
        say_json(found.to_json())
        return

    def format_value(metric: str, value: float | None) -> str:
        return "-" if value is None else find_metric(metric).format(value)

    for each in found.agents:
        say(f"{each.name}: {each.state}")
        if each.note:
            say(f"  {each.note}")
        if each.plan:
            say(f"  {each.plan}")
        if each.reserve_usd is not None:
            say(f"  Its canary budget has {format_dollars(each.reserve_usd)} in reserve.")
        for source in each.sources:
            if source.last_run_at:
                say(f"\n{each.name} {source.source}, last run {format_time(source.last_run_at)}")
                rows = [
                    (
                        it.metric,
                        format_value(it.metric, it.last),
                        f"{it.n:,}",
                        format_value(it.metric, it.baseline),
                        it.state,
                    )
                    for it in source.metrics
                ]
                say_table([("METRIC", "LAST ROUND", "N", "BASELINE", "STATE"), *rows])
                for it in source.metrics:
                    if it.metric == "judge" and it.last is not None and each.judge and not each.judge.doubt:
                        corrected = each.judge.correct_pass_rate(it.last * it.n, it.n)
                        say(f"Judge score corrected for the judge's known errors: {format_percent(corrected)}")
        if each.judge:
            say(f"Judge: {each.judge}")
        if each.traffic:
            say(f"Traffic: {each.traffic}")
        say()
    for incident in found.incidents:
        muted = " (acknowledged or silenced)" if incident.is_muted(found.at) else ""
        say(f"Open {incident.severity} {incident.id}{muted}: {incident.summary}")
    for line in (*found.probes, found.budget):
        say(str(line))
