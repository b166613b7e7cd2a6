"""The scheduler and the server in one process, from start to clean shutdown."""

import asyncio
import gc
import logging
import signal
import socket
from collections.abc import Callable
from contextlib import AbstractContextManager

import uvicorn

from coalmine.app.cli.logs import reclaim_loggers
from coalmine.core.errors import InputError
from coalmine.monitor.notify.links import record_address
from coalmine.monitor.project.context import Monitor
from coalmine.monitor.scheduling.scheduler import Scheduler

from .access import check_listen, guard
from .api import create_api

log = logging.getLogger(__name__)

GRACE_SECONDS = 5
RECORD_SECONDS = 30
# No browser can open the address that stands for "every interface".
_LOOPBACK_FOR = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def listen(host: str, port: int) -> socket.socket:
    """Return a socket that listens on the port. Call this first, so that a taken port fails before anything costly."""
    check_listen(host)
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=512
        )
    except OSError as error:
        raise InputError(f"cannot listen on {host}, port {port}: {error.strerror}") from None


def serve(
    monitor: Monitor,
    listener: socket.socket,
    run: Callable[[Scheduler], AbstractContextManager[object]] = lambda scheduler: scheduler,
) -> None:
    """Run the scheduler and the server until SIGTERM or Ctrl-C. The demo passes `run` to start the scheduler later."""
    host, port = listener.getsockname()[:2]
    scheduler = Scheduler(monitor)
    app = guard(create_api(monitor, scheduler, with_dashboard=True), monitor.config.public_url)
    reclaim_loggers()
    dashboard_url = _format_url(_LOOPBACK_FOR.get(host, host), port)
    record_address(monitor, dashboard_url)

    async def record_again() -> None:
        # Not awaited: uvicorn would not notice a signal while the database is slow.
        asyncio.get_running_loop().run_in_executor(None, record_address, monitor, dashboard_url)

    settings = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        timeout_graceful_shutdown=GRACE_SECONDS,
        callback_notify=record_again,
        timeout_notify=RECORD_SECONDS,
    )
    server = uvicorn.Server(settings)

    def stop(*_: object) -> None:
        server.should_exit = True

    # Uvicorn passes the signal on when it has finished. Without a handler, that would kill us before we clean up.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, stop)
    gc.freeze()  # the libraries' objects are never freed, and scanning them costs a tenth of the time of intake
    with run(scheduler):
        log.info("serving", extra={"url": _format_url(host, port)})
        server.run([listener])
    log.info("stopped")


def _format_url(host: str, port: int) -> str:
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
