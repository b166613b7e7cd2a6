"""The entry point, and the exit codes that all commands share."""

import gc
import io
import os
import sys
import traceback
from typing import Annotated

import typer

from coalmine.core.errors import CannotMeasure, InputError

from .commands import (
    alerts,
    calibrate,
    check,
    compare,
    confirm,
    convert,
    copy,
    demo,
    deploy,
    failures,
    gate,
    grade,
    history,
    init,
    label,
    mcp,
    plan,
    promote,
    report,
    run,
    serve,
    status,
    worker,
)
from .output import say, warn

app = typer.Typer(
    name="coalmine",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
# In the order that a new user needs them. Each imports what it needs only when it runs, which keeps `--help` quick.
for group in (
    (demo, init, check, gate),
    (serve, run, status, alerts, report),
    (plan, deploy, compare, confirm),
    (failures, mcp),
    (grade, history, promote, label, calibrate),
    (convert,),
    (worker, copy),
):
    for command in group:
        app.add_typer(command.app)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        say(f"coalmine {version('coalmine')}")
        raise typer.Exit


@app.callback()
def coalmine(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")] = False,
) -> None:
    """Tells you when an LLM agent got worse, since when and why."""


def main() -> None:
    """Run the command, and turn its errors into exit codes: 2 for bad input, and 3 for any other."""
    # At the default of 700, the garbage collector spends a third of the start-up time on the libraries' objects.
    gc.set_threshold(50_000)
    # After each query, a thread waits this long for one that computes. The default of 5 ms adds up to seconds.
    sys.setswitchinterval(0.001)
    # A terminal or a Windows pipe may be unable to encode some of the characters that an agent wrote.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except InputError as error:
        warn(f"error: {error}")
        sys.exit(2)
    except CannotMeasure as error:
        warn(f"error: {error}")
        sys.exit(3)
    except BrokenPipeError:  # as in `coalmine export | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except Exception:  # Python's own exit code would be 1, which means a regression
        warn(f"{traceback.format_exc()}This is a fault in Coalmine, not in your agent.")
        sys.exit(3)
    finally:
        gc.freeze()  # so that the garbage collector does not scan everything again on exit
