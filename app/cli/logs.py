"""Logs go to stderr: one JSON object a line, or plain lines on a terminal."""

import json
import logging
import sys
from datetime import UTC, datetime

_BUILT_IN = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}


def start_logging(level: int = logging.INFO) -> None:
    """Libraries are heard only when they have an error to report: below that, some write out URLs."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Structured(as_json=not sys.stderr.isatty()))
    logging.basicConfig(level=logging.ERROR, handlers=[handler], force=True)
    logging.getLogger("coalmine").setLevel(level)


def reclaim_loggers() -> None:
    """Streamlit gives its own loggers, and Uvicorn's, a format of their own."""
    for name in list(logging.root.manager.loggerDict):
        if name.startswith(("streamlit", "uvicorn", "websockets")):
            logger = logging.getLogger(name)
            logger.handlers, logger.propagate = [], True
            logger.setLevel(logging.ERROR)


class _Structured(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self.as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="seconds").replace("+00:00", "Z")
        line = {"time": time, "level": record.levelname.lower(), "message": record.getMessage()}
        fields = {name: value for name, value in vars(record).items() if name not in _BUILT_IN}
        trace = {"traceback": self.formatException(record.exc_info)} if record.exc_info else {}
        if self.as_json:
            return json.dumps(line | fields | trace, default=str)
        pairs = (f"{name}={value!r}" for name, value in fields.items())
        return "\n".join([" ".join([*line.values(), *pairs]), *trace.values()])
