"""The routes, with the dashboard behind them."""

from functools import partial
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from coalmine.collectors.files.json_values import clean_text
from coalmine.core.errors import InputError, NotFound
from coalmine.monitor.project.context import Monitor
from coalmine.monitor.scheduling.scheduler import Scheduler
from coalmine.monitor.views.gauges import GaugeReader
from coalmine.store.database import StoreUnavailable

from .bodies import Load, Refused
from .refusals import note_refusal
from .routes import alerts, deploys, health, reading, runs, scores, traces

ROUTES = (health, runs, traces, scores, reading, alerts, deploys)
SCHEMA_PATH = "/api/v1/openapi.json"
API_PREFIXES = ("/api/", "/v1/")


class _Api(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """Return the schema, with the token that `access.guard` checks."""
        schema = super().openapi()
        schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        return schema | {"security": [{"token": []}, {}]}


def create_api(monitor: Monitor, scheduler: Scheduler | None = None, *, with_dashboard: bool = False) -> FastAPI:
    """Create the app with all routes. It checks no access itself: `access.guard` does that."""
    pages = None
    if with_dashboard:
        from coalmine.app.dashboard import create_dashboard

        pages = create_dashboard(monitor)
    api = _Api(
        title="Coalmine",
        version=version("coalmine"),
        lifespan=pages.lifespan() if pages else None,
        openapi_url=SCHEMA_PATH,
        docs_url=None,  # these two pages load their scripts from another site
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    api.state.monitor = monitor
    api.state.scheduler = scheduler
    api.state.gauge_reader = GaugeReader(monitor)
    api.state.load = Load()
    api.add_exception_handler(Refused, _refuse)
    api.add_exception_handler(StoreUnavailable, _refuse)
    for wrong_request in (InputError, RequestValidationError, HTTPException):
        api.add_exception_handler(wrong_request, _explain)
    for routes in ROUTES:
        api.include_router(routes.router)
    api.router.default = partial(_answer_other_path, pages or api.router.not_found)
    return api


async def _answer_other_path(pages: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
    """Pass a request that no route takes to the dashboard, which answers any path, unless it is meant for the API."""
    if scope["type"] == "http" and f"{scope['path']}/".startswith(API_PREFIXES):
        raise NotFound(f"there is no such route; {SCHEMA_PATH} lists them")
    await pages(scope, receive, send)


async def _refuse(request: Request, error: Exception) -> JSONResponse:
    refusal = error if isinstance(error, Refused) else Refused(503, str(error))
    await note_refusal(request, refusal)
    return JSONResponse({"error": str(refusal)}, refusal.status, refusal.headers)


async def _explain(request: Request, error: Exception) -> JSONResponse:
    """Answer a wrong request with its cause, in the one shape that all refusals have."""
    if isinstance(error, HTTPException):
        headers = dict(error.headers or {})
        if error.status_code == 405 and request.url.path == "/api/v1/runs":  # two routes, and Starlette names one
            headers["Allow"] = "GET, POST"
        return JSONResponse({"error": error.detail}, error.status_code, headers)
    cause = str(error)
    if isinstance(error, RequestValidationError):
        cause = "; ".join(f"{fault['loc'][-1]}: {fault['msg']}" for fault in error.errors())
    return JSONResponse({"error": clean_text(cause)}, 404 if isinstance(error, NotFound) else 400)
