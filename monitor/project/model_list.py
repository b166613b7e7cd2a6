"""The list of models that ships with litellm, which has their prices and retirement days."""

from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import orjson

_LIST = "litellm/model_prices_and_context_window_backup.json"


def read_model_list() -> dict[str, dict[str, Any]]:
    """Return each model's entry. The list is read as a file, because importing litellm takes seconds."""
    entries: dict[str, dict[str, Any]] = orjson.loads(
        Path(str(distribution("litellm").locate_file(_LIST))).read_bytes()
    )
    return entries
