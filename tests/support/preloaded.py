"""What the fork server of `forks` imports, once, so that no command has to. No test imports this."""

import gc
import os
from importlib import import_module
from pkgutil import walk_packages
from unittest.mock import patch

gc.disable()

import coalmine.monitor  # noqa: E402
from coalmine.monitor.project.models import _OFFLINE  # noqa: E402

for module in walk_packages(coalmine.monitor.__path__, "coalmine.monitor."):
    import_module(module.name)
for name in ("app.cli.main", "app.server.serve", "app.dashboard", "collectors.agents.http"):
    import_module(f"coalmine.{name}")
with patch.dict(os.environ, _OFFLINE):
    for name in ("litellm", "openai.resources.chat", "forks"):
        import_module(name)

gc.freeze()
gc.enable()
