"""The operator log: one readable line for each decision and each problem."""

import logging
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .. import paths
from ..errors import UserError
from ..text import printable
from .logfile import LogFile
from .stream import Stream
from .writer import Sink, Writer

_FILE_BYTES = 4 << 20
_LINE_CHARACTERS = 2000
_SHAPES = {
    "reason": " ({})",
    "sessionID": " in {}",
    "server": " at {}",
    "recoveryAction": ", {}",
    "recoveryAttempt": ", try {}",
    "outcome": ", {}",
    "error": ", failed: {}",
    "detail": ": {}",
}


def file() -> Path:
    """Where the lines go when standard error has another use."""
    return paths.state_dir() / "daemon.log"


def sentence(fields: Mapping[str, Any]) -> str:
    """An urgent heartbeat in words. It is made from the line's own fields, so it tells no more than they do."""
    what = {"stall.recovery": "recovery"}.get(fields["trigger"], fields["trigger"])
    words = "".join([shape.format(fields[name]) for name, shape in _SHAPES.items() if name in fields])
    return f"{'needs a person: ' if 'needsPerson' in fields else ''}{what}{words}"


class OperatorLog(logging.Handler):
    """Takes our lines and the warnings of libraries, which would else go straight to standard error."""

    def __init__(self, *, in_file: bool) -> None:
        super().__init__()
        self.writer = Writer(_sink(in_file))
        logging.getLogger("keepalive_daemon").setLevel(logging.INFO)
        logging.getLogger().addHandler(self)

    def say(self, first: str, *more: str) -> None:
        """Heartbeats come straight here: a log record would cost more than all the rest of their way out."""
        for line in (f"{time.strftime('%Y-%m-%d %H:%M:%S')} {first}", *more):
            self.writer.put(f"{printable(line[:_LINE_CHARACTERS])}\n".encode())

    def emit(self, record: logging.LogRecord) -> None:
        try:
            text = self.format(record)
        except (TypeError, ValueError):
            text = f"{record.msg} {record.args}"
        self.say(*text.split("\n") if record.exc_info else [text])

    def close(self) -> None:
        logging.getLogger().removeHandler(self)
        self.writer.finish()
        super().close()


def _sink(in_file: bool) -> Sink:
    if not in_file and sys.stderr is not None:
        return Stream(2, "standard error")
    try:
        return LogFile(file(), _FILE_BYTES)
    except OSError as error:
        raise UserError(f"Cannot write {file()}: {error.strerror}. Make it writable, or set XDG_STATE_HOME.") from error
