"""Which canary runs say something of a deploy."""

import re

from coalmine.core.round_kinds import add_round_kind, find_round_kind
from coalmine.core.run import AgentRun
from coalmine.store.alerting.deploys import Deploy

_HASH = re.compile(r"[0-9a-f]{7,}")
_WAVE, _RETRY = "deploy-", "-again"


def name_wave(deploy: Deploy, number: int, is_retry: bool) -> str:
    """Return the id of a round of a deploy's test."""
    return add_round_kind(f"{_WAVE}{deploy.id}-{number}{_RETRY if is_retry else ''}", "burst")


def follows_failure(run: AgentRun) -> bool:
    """Say whether a run may have been made because its case had failed. It then says nothing of the suite."""
    round_id = run.round_id or ""
    return _RETRY in round_id if round_id.startswith(_WAVE) else run.rerun and find_round_kind(round_id) != "chosen"


def is_of_version(run: AgentRun, deploy: Deploy) -> bool:
    """Say whether a run may be of the deployed version. A commit's hash may be shortened on either side."""
    short, long = sorted([(deploy.commit or "").lower(), (run.commit or "").lower()], key=len)
    is_commit = not short or short == long or (bool(_HASH.fullmatch(short)) and long.startswith(short))
    return is_commit and (deploy.release is None or run.release in (None, deploy.release))
