"""The commands under `coalmine alerts`."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from coalmine.app.cli.options import AgentName, AsJson, ConfigFile

if TYPE_CHECKING:
    from coalmine.alerts.alert import Alert

app = typer.Typer(name="alerts", no_args_is_help=True, help="List alerts, act on them, and try the channels.")

Id = Annotated[
    str, typer.Argument(metavar="ID", help="An alert's id. Give an incident's id to act on all of its alerts.")
]


@app.command("list")
def print_alerts(
    agent: AgentName = None,
    firing: Annotated[bool, typer.Option("--firing", help="Leave out the resolved ones.")] = False,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """List alerts, oldest first."""
    from coalmine.app.cli.output import say, say_json, say_table
    from coalmine.core.words import format_time
    from coalmine.monitor.alerting.actions import list_alerts
    from coalmine.monitor.project.context import Monitor

    monitor = Monitor.open(config)
    found = list_alerts(monitor, agent, firing)
    now = monitor.now()

    def describe_state(alert: "Alert") -> str:
        words: list[str] = ["accepted" if alert.accepted_at else alert.state]
        if alert.acknowledged_at and not alert.resolved_at:
            words.append("acknowledged")
        if alert.silenced_until and alert.is_silenced(now):
            words.append(f"silenced until {format_time(alert.silenced_until)}")
        return ", ".join(words)

    if as_json:
        say_json([alert.to_json() for alert in found])
    elif found:
        rows = [
            (it.id, it.incident_id, format_time(it.fired_at), it.severity, describe_state(it), it.cause, it.summary)
            for it in found
        ]
        say_table([("ID", "INCIDENT", "FIRED", "SEVERITY", "STATE", "CAUSE", "SUMMARY"), *rows])
    else:
        say("No alerts are firing." if firing else "No alerts.")


@app.command()
def ack(id: Id, config: ConfigFile = None, as_json: AsJson = False) -> None:
    """Say that someone is working on an alert. This stops the reminders."""
    from coalmine.monitor.alerting.actions import acknowledge
    from coalmine.monitor.project.context import Monitor

    _say_changed("Acknowledged", acknowledge(Monitor.open(config), id), as_json)


@app.command()
def silence(
    id: Id,
    until: Annotated[
        str, typer.Option("--until", "--for", metavar="TIME", help="A duration, or a time (UTC by default).")
    ] = "4h",
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Send nothing about an alert for a while, even if it resolves and fires again."""
    from coalmine.core.words import format_time
    from coalmine.monitor.alerting import actions
    from coalmine.monitor.project.context import Monitor

    monitor = Monitor.open(config)
    end = actions.parse_end_of_silence(until, monitor.now())
    _say_changed(f"Silenced until {format_time(end)}", actions.silence(monitor, id, end), as_json)


@app.command()
def accept(id: Id, config: ConfigFile = None, as_json: AsJson = False) -> None:
    """Resolve an alert, and learn the present level as the new baseline. An outage cannot be accepted."""
    from coalmine.monitor.alerting import actions
    from coalmine.monitor.notify.delivery import deliver
    from coalmine.monitor.project.context import Monitor

    monitor = Monitor.open(config)
    _say_changed("Accepted as normal", actions.accept(monitor, id), as_json)
    deliver(monitor)


@app.command()
def undo(
    id: Id,
    only: Annotated[
        Literal["ack", "silence", "accept"] | None, typer.Option(help="Take back this action, and keep the others.")
    ] = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
) -> None:
    """Take back an ack, a silence or an accept. An accepted alert fires again, with its old baseline."""
    from coalmine.monitor.alerting import actions
    from coalmine.monitor.notify.delivery import deliver
    from coalmine.monitor.project.context import Monitor

    monitor = Monitor.open(config)
    _say_changed("Undone", actions.undo(monitor, id, only), as_json)
    deliver(monitor)


@app.command("test")
def send_test_messages(config: ConfigFile = None, as_json: AsJson = False) -> None:
    """Send a test message to each channel. Exits with 3 if one of them fails."""
    from coalmine.app.cli.output import say_json, say_table
    from coalmine.core.errors import CannotMeasure, InputError
    from coalmine.monitor.notify.delivery import try_channels
    from coalmine.monitor.project.context import Monitor

    failures = try_channels(Monitor.open(config))
    if not failures:
        raise InputError("no channel is configured; add one under `notify`")
    if as_json:
        say_json([{"channel": name, "sent": cause is None, "error": cause} for name, cause in failures.items()])
    else:
        rows = [(name, f"failed: {cause}" if cause else "sent") for name, cause in failures.items()]
        say_table([("CHANNEL", "RESULT"), *rows])
    if failed := [name for name, cause in failures.items() if cause]:
        raise CannotMeasure(f"the test did not reach {', '.join(failed)}")


def _say_changed(what: str, changed: list["Alert"], as_json: bool) -> None:
    from coalmine.app.cli.output import say, say_json

    if as_json:
        say_json([alert.to_json() for alert in changed])
        return
    for alert in changed:
        say(f"{what}: {alert.summary}")
