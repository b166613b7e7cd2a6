"""The start of the demo: its folder, and its monitor if the model is a real one."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from coalmine.collectors.model_calls import ModelError, ModelRequest
from coalmine.core.errors import CannotMeasure, InputError
from coalmine.monitor.project.context import Monitor

from . import project


@contextmanager
def open_folder(keep: Path | None, is_simulated: bool) -> Iterator[Path]:
    """Yield a temporary folder, or the one to keep, which must be empty or left by the same kind of demo."""
    if keep is None:
        with TemporaryDirectory(prefix="coalmine-demo-", ignore_cleanup_errors=True) as folder:
            yield Path(folder)
        return
    config = keep / "coalmine.yaml"
    heading = project.format_heading(is_simulated)
    try:
        keep.mkdir(parents=True, exist_ok=True)
        if any(keep.iterdir()) and not (config.exists() and config.read_bytes().startswith(heading.encode())):
            raise InputError(f"{keep} holds something other than this demo; name an empty or a new folder")
    except OSError as error:
        raise InputError(f"{keep}: {error.strerror}") from None
    yield keep.absolute()


@contextmanager
def use_real_model(folder: Path, model: str, api_base: str | None) -> Iterator[Monitor]:
    """Yield a monitor for a real model, once one call has shown that the model answers.

    There is no history and there are no customers: a real model's runs are never mixed with simulated ones.
    """
    monitor = Monitor(project.write_project(folder, project.build_real_settings(model, api_base)))
    with closing(monitor.store):
        try:
            monitor.complete(ModelRequest(model, [{"role": "user", "content": "Hello"}], api_base, max_tokens=256))
        except ModelError as error:
            raise CannotMeasure(str(error)) from None
        yield monitor
