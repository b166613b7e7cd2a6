"""The `Monitor`: one value that holds everything from outside that this tier needs."""

import threading
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from coalmine.collectors.model_calls import Complete
from coalmine.core.case import Case
from coalmine.monitor.config import Config, load_config
from coalmine.store.database import Store

from .golden import Golden
from .graders import ProjectGraders
from .models import Models
from .prices import Prices


class Monitor:
    """One project's config, store, cases, graders, clock and model provider.

    The clock and the model provider can be replaced, for the demo's history and for tests.
    """

    def __init__(
        self, config: Config, *, now: Callable[[], datetime] | None = None, complete: Complete | None = None
    ) -> None:
        self.config = config
        self.now = now or (lambda: datetime.now(UTC))
        self.prices = Prices(config.prices)
        self.complete: Complete = complete or Models(self.prices)
        self.golden = Golden(config)
        self.store = Store(config.database_url, agents=len(config.agents))
        self.sends_messages = True
        self.stopping = threading.Event()  # set at shutdown: work under way ends early, and none begins
        self.graders = ProjectGraders(config, self.stopping)

    @classmethod
    def open(cls, config_file: Path | None = None, *, notifies: bool = True) -> "Monitor":
        """Return a monitor for a config file, or else for the working folder's config."""
        return cls(load_config(config_file, notifies=notifies))

    def load_cases(self, agent: str) -> list[Case]:
        """Return the agent's golden cases as they are now."""
        return self.golden.load_cases(agent)
