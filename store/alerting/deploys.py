"""Saving and finding deploys."""

from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, select

from coalmine.evals.experiments.deploy_ruling import DeployVerdict
from coalmine.store.database import Tx
from coalmine.store.sql import upsert
from coalmine.store.tables.deploys import deploys

c = deploys.c


@dataclass(frozen=True, kw_only=True)
class Deploy:
    """A new version of an agent that went live, and how its test stands."""

    id: str
    agent: str
    commit: str | None
    release: str | None
    at: datetime
    verdict: DeployVerdict = "pending"
    reason: str = "its test has not begun"
    runs: int = 0
    waves: int = 0  # the rounds of its test that are complete
    due_at: datetime  # the next wave waits until then
    alert_id: str | None = None  # of the page that it raised

    @property
    def version(self) -> str:
        """The deploy's commit, its release, or both."""
        return " ".join(filter(None, [self.commit, self.release]))

    def to_json(self) -> dict[str, Any]:
        """Return what the API and the command give."""
        return {name: value for name, value in asdict(self).items() if name not in ("waves", "due_at")}


def save(tx: Tx, deploy: Deploy) -> None:
    """Store a new deploy, or how the test of a stored one stands."""
    changing = ["verdict", "reason", "runs", "waves", "due_at", "alert_id"]
    upsert(tx, deploys, [asdict(deploy)], key=["id"], replace=changing)


def get(tx: Tx, deploy_id: str) -> Deploy | None:
    """Return the deploy with this id, if there is one."""
    return next(iter(_read(tx, c.id == deploy_id)), None)


def find_latest(tx: Tx, agent: str) -> Deploy | None:
    """Return the agent's newest deploy, which is the only one that can be pending."""
    return next(iter(_read(tx, c.agent == agent, limit=1)), None)


def list_between(tx: Tx, agent: str, since: datetime, until: datetime) -> list[Deploy]:
    """Return the deploys of this span, both ends included, oldest first."""
    return _read(tx, c.agent == agent, c.at >= since, c.at <= until)[::-1]


def _read(tx: Tx, *wanted: ColumnElement[bool], limit: int | None = None) -> list[Deploy]:
    query = select(*(c[name] for name in Deploy.__dataclass_fields__)).where(*wanted)
    return [Deploy(**row) for row in tx.execute(query.order_by(c.pk.desc()).limit(limit)).mappings()]
