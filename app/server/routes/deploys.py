"""The routes that mark a deploy, and give the verdict of its test."""

from datetime import datetime

from fastapi import APIRouter, Response
from pydantic import ConfigDict, Field

from coalmine.app.server.answers import REFUSALS, AnswerJson, answer
from coalmine.app.server.parameters import Storable, TheMonitor
from coalmine.collectors.files.json_values import MAX_NAME
from coalmine.evals.experiments.deploy_ruling import DeployVerdict
from coalmine.monitor.experiments.deploys import read_deploy, record_deploy

router = APIRouter(prefix="/api/v1", responses=REFUSALS)


class NewDeployJson(AnswerJson):
    model_config = ConfigDict(extra="forbid")

    agent: Storable | None = Field(default=None, max_length=MAX_NAME)
    """It may be left out if there is only one."""
    commit: str | None = Field(default=None, max_length=MAX_NAME)
    release: str | None = Field(default=None, max_length=MAX_NAME)


class DeployJson(AnswerJson):
    id: str
    agent: str
    commit: str | None
    release: str | None
    at: datetime
    verdict: DeployVerdict
    reason: str
    runs: int
    """Those that its test has made so far."""
    alert_id: str | None
    """The page that it raised."""


@router.post("/deploys", response_model=DeployJson)
def add_deploy(monitor: TheMonitor, body: NewDeployJson) -> Response:
    """Mark a deploy, with its commit or its release, and start its test."""
    return answer(record_deploy(monitor, body.agent, body.commit, body.release).to_json())


@router.get("/deploys/{id}", response_model=DeployJson)
def get_deploy(monitor: TheMonitor, id: Storable) -> Response:
    """Read a deploy. Its verdict is `pending` until its test has ended."""
    return answer(read_deploy(monitor, id).to_json())
