"""The routes `GET /healthz`, `/metrics` and `/api/v1/status`."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse
from prometheus_client.exposition import choose_encoder

from coalmine.app.server.answers import REFUSALS, StatusJson, answer
from coalmine.app.server.metrics import Metrics
from coalmine.monitor.views.status import read_status

router = APIRouter()


@router.get("/healthz", include_in_schema=False)
@router.head("/healthz", include_in_schema=False)
def get_health(request: Request) -> JSONResponse:
    """Answer 200 if all is well, or else 503. This needs no token, so it names the failing parts and no more."""
    failing = request.app.state.scheduler.list_failing_parts()
    if failing:
        return JSONResponse({"status": "failing", "failing": failing}, 503)
    return JSONResponse({"status": "ok"})


@router.get("/metrics", include_in_schema=False)
def get_metrics(request: Request) -> Response:
    """Answer with the Prometheus metrics, in the format that the request accepts."""
    encode, content_type = choose_encoder(request.headers.get("accept", ""))
    state = request.app.state
    healthy = not state.scheduler.list_failing_parts() if state.scheduler else None
    return Response(encode(Metrics(state.gauge_reader.read(), healthy)), headers={"Content-Type": content_type})


@router.get("/api/v1/status", response_model=StatusJson, responses=REFUSALS)
def get_status(request: Request) -> Response:
    """Answer with the JSON that `coalmine status --json` prints."""
    return answer(read_status(request.app.state.monitor).to_json())
