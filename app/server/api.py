"""The routes, with the dashboard behind them."""

from importlib import import_module
from pkgutil import iter_modules

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse

from ...monitor.context import Monitor
from ...monitor.scheduler import Scheduler
from ...store.database import StoreUnavailable
from . import routes
from .bodies import Load, Refused


def create_api(monitor: Monitor, scheduler: Scheduler | None = None, *, with_dashboard: bool = False) -> FastAPI:
    pages = None
    if with_dashboard:
        from ..dashboard import dashboard

        pages = dashboard(monitor)
    api = FastAPI(lifespan=pages.lifespan() if pages else None, openapi_url=None)
    api.state.monitor, api.state.scheduler, api.state.load = monitor, scheduler, Load()
    api.add_exception_handler(Refused, _refuse)
    api.add_exception_handler(StoreUnavailable, _refuse)
    for module in iter_modules(routes.__path__):
        api.include_router(import_module(f"{routes.__name__}.{module.name}").router)
    if pages:
        api.mount("/", pages)
    return api


def _refuse(_: Request, error: Exception) -> JSONResponse:
    refusal = error if isinstance(error, Refused) else Refused(503, str(error))
    return JSONResponse({"error": str(refusal)}, refusal.status, refusal.headers)
