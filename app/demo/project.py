"""The demo's folder: a Coalmine project like any other."""

from pathlib import Path
from typing import Any

import yaml

from coalmine.monitor.config import Config, parse_config

from .simulated_model import AGENT_MODEL, JUDGE_MODEL, PRICES
from .story import AGENT, PRESENT, StoryState

ANCHORS = "anchors.jsonl"

Settings = dict[str, Any]


def build_simulated_settings(scene: StoryState, api_base: str, rounds: str, probes: str, anchors: str) -> Settings:
    """Return the config of the simulated demo. `rounds`, `probes` and `anchors` are schedules."""
    endpoint = {"api_base": api_base, "api_key": "simulated"}  # so that no real key is sent
    travel = _build_agent_settings(scene, {"name": AGENT_MODEL, **endpoint}) | {
        "commit": scene.commit,
        "schedule": rounds,
        "timeout": "20s",
        "traffic": {"sample": 0.5, "settle": "5s"},
    }
    return {
        "simulated": True,
        "agents": {AGENT: travel},
        "judge": {"model": JUDGE_MODEL, "anchors": ANCHORS, "schedule": anchors, **endpoint},
        "probes": [{"model": AGENT_MODEL, "schedule": probes, **endpoint}],
        "prices": {name: {"input": price.input, "output": price.output} for name, price in PRICES.items()},
    }


def build_real_settings(model: str, api_base: str | None) -> Settings:
    """Return the config of the demo on a real model. Someone pays for its calls, so they are few and capped."""
    travel = _build_agent_settings(PRESENT, {"name": model, "api_base": api_base}) | {"schedule": "15m"}
    return {"agents": {AGENT: travel}, "judge": {"model": model, "api_base": api_base}, "daily_budget_usd": 2}


def format_heading(is_simulated: bool) -> str:
    """Return the config file's first line, by which a kept folder is known to be this demo's."""
    return f"# Written at every start by `coalmine demo`, for a {'simulated' if is_simulated else 'real'} model."


def write_project(folder: Path, settings: Settings) -> Config:
    """Write the config, the cases and the tools into the folder, and return the parsed config."""
    for name in ("golden.yaml", "tools.yaml"):
        contents = Path(__file__).with_name(name).read_bytes()
        if not (folder / name).exists() or (folder / name).read_bytes() != contents:  # a page may be reading it
            (folder / name).write_bytes(contents)
    text = f"{format_heading('simulated' in settings)}\n{yaml.safe_dump(settings, sort_keys=False)}"
    (folder / "coalmine.yaml").write_text(text, encoding="utf-8")
    return parse_config(settings, folder)


def _build_agent_settings(scene: StoryState, model: Settings) -> Settings:
    return {
        "model": model | {"system": scene.system_prompt, "tools": "tools.yaml", "max_tokens": 1024},
        "golden": "golden.yaml",
        "concurrency": 4,
        "rules": {"grounded": ["book.flight_id"]},
    }
