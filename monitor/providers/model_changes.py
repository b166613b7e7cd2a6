"""Recording and announcing that the model behind a name has changed."""

from collections.abc import Sequence
from datetime import datetime

from pydantic import BaseModel

from coalmine.alerts.alert import Topic
from coalmine.alerts.rules.served_models import Served, observe_served_models
from coalmine.core.words import format_time
from coalmine.monitor.notify import transitions
from coalmine.monitor.project.context import Monitor
from coalmine.store.alerting import model_changes
from coalmine.store.alerting.model_changes import ModelChange
from coalmine.store.checkpoints import Checkpoint
from coalmine.store.database import Tx
from coalmine.store.runs import evidence
from coalmine.store.runs.rounds import Round

METRIC = "model_changed"
MOST_NAMES = 100  # that one agent requests


class ServedModels(BaseModel):
    """What is known of the models that serve one source of an agent's runs."""

    at: float  # the Unix time of the last round that named one
    names: dict[str, Served]  # by the requested name, the one that was seen longest ago first
    may_hold_echoes: bool = True  # the first release could take a canary's requested name for the served one


SERVED_MODELS = Checkpoint("served models {} {}", ServedModels)  # by source and agent


class ModelTracker:
    """Looks for new served models in some closed rounds of one agent. Show it each in order, and then `save`."""

    def __init__(self, monitor: Monitor, tx: Tx, agent: str, rounds: Sequence[Round]) -> None:
        self._monitor, self._tx, self._agent = monitor, tx, agent
        self._sightings = {
            source: evidence.list_sightings(tx, agent, source, [each.id for each in rounds if each.source == source])
            for source in {each.source for each in rounds}
        }
        self._changed: dict[str, ServedModels] = {}  # by source

    def note_round(self, round: Round, *, notify: bool) -> None:
        """Record and announce the changes of model that a round shows."""
        if not (sightings := self._sightings[round.source].get(round.id)):
            return
        saved = self._changed.get(round.source) or SERVED_MODELS.get(self._tx, round.source, self._agent)
        # An earlier round than the last one means that history is being replayed.
        names = saved.names if saved and saved.at <= round.started_at.timestamp() else {}
        if saved and saved.may_hold_echoes and round.source == "canary":
            names = {name: served for name, served in names.items() if not name.endswith(served.current.model)}
        for name, seen in sightings.items():
            served, swap = observe_served_models(names.pop(name, None), seen)
            names[name] = served
            if swap:
                change = describe_renaming(self._agent, name, *swap)
                record(self._monitor, self._tx, change, at=max(round.started_at, swap.first_seen_at), notify=notify)
        names = dict(list(names.items())[-MOST_NAMES:])
        self._changed[round.source] = ServedModels(at=round.started_at.timestamp(), names=names, may_hold_echoes=False)

    def save(self) -> None:
        """Store what the rounds have shown."""
        for source, served in self._changed.items():
            SERVED_MODELS.put(self._tx, source, self._agent, value=served)


def describe_renaming(
    agent: str, model: str, previous: str, served_model: str, last_unchanged_at: datetime, first_seen_at: datetime
) -> ModelChange:
    """Return the change in which a requested model came to be served under another name."""
    return ModelChange(
        agent=agent,
        model=strip_route(model),
        previous=previous,
        served_model=served_model,
        last_unchanged_at=last_unchanged_at,
        first_seen_at=first_seen_at,
        words=f"{strip_route(model) or 'the model'} is now served by {served_model} instead of {previous}",
    )


def record(
    monitor: Monitor, tx: Tx, change: ModelChange, *, at: datetime, findings: Sequence[str] = (), notify: bool = True
) -> bool:
    """Store and announce a change of model. Return False if it was known already.

    Canaries, traffic and a probe may each see the same change.
    """
    known = [each for each in model_changes.list_between(tx, change.agent) if each != change]
    if _is_among(change, known):
        return False
    model_changes.add(tx, change)
    transitions.announce(
        monitor,
        tx,
        Topic(change.agent, "probe", METRIC, change.model),
        f"{change.agent}: {change.words}, first seen at {format_time(change.first_seen_at)}",
        details=(
            *(f"The probe found that {finding}." for finding in findings),
            f"It was last seen unchanged at {format_time(change.last_unchanged_at)}.",
            "A change need not be for the worse. A page follows only if a protected metric falls.",
        ),
        cause="provider",
        onset_at=change.first_seen_at,
        at=at,
        notify=notify,
    )
    return True


def strip_route(model: str) -> str:
    """Return a model's name without litellm's route, which agents' own records usually lack."""
    return model.rpartition("/")[2]


def _is_among(change: ModelChange, known: list[ModelChange]) -> bool:
    """Say whether one of the known changes is this same change, seen in another way."""
    if change.served_model is None:
        return any(
            change.last_unchanged_at < each.first_seen_at <= change.first_seen_at for each in known if each.served_model
        )
    alike = [each for each in known if change.served_model in (each.served_model, each.previous)]
    # The same model may come, go and come again.
    nearest = min(alike, key=lambda each: abs(each.first_seen_at - change.first_seen_at), default=None)
    return nearest is not None and nearest.served_model == change.served_model
