"""`GET /healthz`, `/metrics` and `/api/v1/status`."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse
from prometheus_client.exposition import choose_encoder

from ....monitor.status import status
from ..metrics import Metrics

router = APIRouter()


@router.api_route("/healthz", methods=["GET", "HEAD"])
def healthz(request: Request) -> JSONResponse:
    """It needs no token, so it names the failing parts and no more."""
    failing = request.app.state.scheduler.failing_parts()
    return JSONResponse(
        {"status": "failing", "failing": failing} if failing else {"status": "ok"}, 503 if failing else 200
    )


@router.get("/metrics")
def metrics(request: Request) -> Response:
    encode, content_type = choose_encoder(request.headers.get("accept", ""))
    return Response(encode(Metrics(request.app.state.monitor)), headers={"Content-Type": content_type})


@router.get("/api/v1/status")
def current_status(request: Request) -> JSONResponse:
    return JSONResponse(status(request.app.state.monitor).to_json())
