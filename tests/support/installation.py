"""Runs a released project with today's code, in this process, on a fake clock and a simulated provider.

This is the only file through which the tests in `tests/releases` reach internal modules. When those move, change
this file and leave the tests alone.
"""

import gc
import io
import json
import logging
import os
import runpy
import signal
import sys
from contextlib import ExitStack, redirect_stderr, redirect_stdout
from datetime import timedelta
from logging.handlers import BufferingHandler
from subprocess import CompletedProcess
from typing import get_args
from unittest.mock import patch

import typer
from due_work import do_agent_tasks
from fastapi.testclient import TestClient
from receivers import Receiver
from rough_plans import plan_roughly

from coalmine.app.cli.main import app
from coalmine.app.server.api import create_api
from coalmine.collectors.model_calls import ModelError, ModelReply, RequestedCall
from coalmine.monitor.config import load_config
from coalmine.monitor.notify.delivery import deliver
from coalmine.monitor.project.context import Monitor
from coalmine.monitor.scheduling.background_tasks import list_background_tasks
from coalmine.monitor.scheduling.scheduled_tasks import do_if_due, list_scheduled_tasks

CHANNELS = ("oncall", "tickets", "alertmanager")


class Installation:
    """Opens the project in `folder` for the length of a `with` block.

    `world` is a release's simulation, which gives the clock and answers model calls. Each of `CHANNELS` is an attribute
    that holds a `Receiver`, whose address the config reads from a variable such as `ONCALL_URL`.
    """

    def __init__(self, folder, world, database=None):
        self.folder, self.world, self.clock, self.database = folder, world, world.clock, database

    def __enter__(self):
        with ExitStack() as self._stack:
            variables = {"COALMINE_CONFIG": str(self.folder / "coalmine.yaml")}
            variables |= {"COALMINE_DATABASE_URL": self.database} if self.database else {}
            for name in CHANNELS:
                setattr(self, name, receiver := self._stack.enter_context(Receiver()))
                variables[f"{name.upper()}_URL"] = receiver.url
            self._stack.enter_context(patch.dict(os.environ, variables))
            self._stack.enter_context(plan_roughly())
            self._replace_clock_and_provider()
            self.restart()
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def restart(self):
        """Reads the config again, and offers the routes as the HTTP client `http`."""
        self.monitor = Monitor(load_config(self.folder / "coalmine.yaml"))
        self.http = TestClient(create_api(self.monitor))

    def command(self, *arguments):
        """Runs a command as `python -m coalmine` does, and undoes what it sets for the whole process."""
        out, err, code = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True), io.StringIO(), 0
        root, ours = logging.getLogger(), logging.getLogger("coalmine")
        with ExitStack() as undo:
            undo.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
            undo.callback(gc.set_threshold, *gc.get_threshold())
            undo.callback(root.setLevel, root.level)
            undo.callback(ours.setLevel, ours.level)
            undo.enter_context(patch.object(root, "handlers", []))
            undo.enter_context(patch.object(gc, "freeze"))
            undo.enter_context(patch.object(sys, "argv", ["coalmine", *map(str, arguments)]))
            with redirect_stdout(out), redirect_stderr(err):
                try:
                    runpy.run_module("coalmine", run_name="__main__")
                except SystemExit as end:
                    code = end.code or 0
        return CompletedProcess(arguments, code, out.buffer.getvalue().decode(), err.getvalue())

    def json_lines(self, *arguments, code=0):
        """Returns the values that a command prints with `--json`, and checks its exit code."""
        result = self.command(*arguments, "--json")
        assert result.returncode == code, result.stderr or result.stdout
        return [json.loads(line) for line in result.stdout.splitlines()]

    def json(self, *arguments, code=0):
        """Returns the one value that a command prints with `--json`, and checks its exit code."""
        [value] = self.json_lines(*arguments, code=code)
        return value

    def work(self, plans=False):
        """Does once all that `serve` has due, and fails if any of it logs an error.

        Rehearsing the `plans` takes far longer than the rest, and changes only one line of the status.
        """
        errors = BufferingHandler(1000)
        errors.setLevel(logging.ERROR)
        with patch.object(logging.getLogger("coalmine"), "handlers", [errors]):
            for task in list_scheduled_tasks(self.monitor):
                do_if_due(self.monitor, task)
            self.clock.advance(minutes=2)  # Traces and rounds of traffic take a minute to settle.
            do_agent_tasks(self.monitor)
            for task in list_background_tasks(self.monitor):
                # The task "deliver" sends in the background, so a test could not wait for it.
                if task.name != "deliver" and (plans or task.name != "plans"):
                    task.work(self.monitor)
            deliver(self.monitor)
        assert not errors.buffer, [vars(record) for record in errors.buffer]

    def live(self, hours=1):
        """Lets whole hours pass, each with the world's traffic and the work that `serve` has due."""
        for _ in range(hours):
            self.clock.time = self.clock.time.replace(minute=0, second=0, microsecond=0) + timedelta(hours=1)
            assert self.http.post("/api/v1/runs", json=self.world.traffic()).json()["errors"] == []
            self.work()

    def live_until(self, check, hours=24):
        """Lives hour by hour until `check` returns something true, and returns that."""
        for _ in range(hours):
            self.live()
            if found := check():
                return found
        raise AssertionError(f"it did not happen within {hours} hours")

    def _replace_clock_and_provider(self):
        """Gives the world's clock and provider to every monitor, including those that commands open."""
        original = Monitor.__init__

        def simulated(monitor, config, **_):
            original(monitor, config, now=self.clock, complete=self._complete)
            self._stack.callback(monitor.store.close)

        self._stack.enter_context(patch.object(Monitor, "__init__", simulated))

    def _complete(self, request):
        reply = self.world.answer(request.model, request.messages, request.top_logprobs)
        if "error" in reply:
            raise ModelError("error", reply["error"])
        calls = [RequestedCall(f"call-{name}", name, json.dumps(args)) for name, args in reply.pop("calls", ())]
        return ModelReply(tool_calls=calls, **reply)


def describe_commands(group=None, prefix=""):
    """Returns every command's positional arguments in order, and its options by each of their spellings."""
    found = {}
    group = group or typer.main.get_command(app)
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            found |= describe_commands(command, f"{prefix}{name} ")
            continue
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        options = [each for each in command.params if each.param_type_name != "argument"]
        found[prefix + name] = {
            "arguments": [{"required": each.required, "many": each.nargs == -1} for each in arguments],
            "options": {spelling: _describe_option(each) for each in options for spelling in each.opts},
        }
    return found


def _describe_option(option):
    choices = [each for each in get_args(option.type_descriptor.annotation) if isinstance(each, str)]
    return {"required": option.required, "takes_value": not option.is_flag, "choices": choices}
