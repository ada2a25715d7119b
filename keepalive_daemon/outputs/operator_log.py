"""The operator log: one readable line for each decision and each problem."""

import logging
import sys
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


def file() -> Path:
    """Where the lines go when standard error has another use."""
    return paths.state_dir() / "daemon.log"


def sentence(fields: Mapping[str, Any]) -> str:
    """An urgent heartbeat in words. It is made from the line's own fields, so it tells no more than they do."""
    what = {"stall.recovery": "recovery"}.get(fields["trigger"], fields["trigger"])
    shapes = {
        "reason": " ({})",
        "sessionID": " in {}",
        "server": " at {}",
        "recoveryAction": ", {}",
        "recoveryAttempt": ", try {}",
        "outcome": ", {}",
        "error": ", failed: {}",
        "detail": ": {}",
    }
    words = "".join(shape.format(fields[name]) for name, shape in shapes.items() if name in fields)
    return f"{'needs a person: ' if 'needsPerson' in fields else ''}{what}{words}"


class OperatorLog(logging.Handler):
    """Takes our lines and the warnings of libraries, which would else go straight to standard error."""

    def __init__(self, *, in_file: bool) -> None:
        super().__init__()
        self.writer = Writer(_sink(in_file))
        self.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
        logging.getLogger("keepalive_daemon").setLevel(logging.INFO)
        logging.getLogger().addHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        try:
            text = self.format(record)
        except (TypeError, ValueError):
            text = f"{record.msg} {record.args}"
        for line in text.split("\n") if record.exc_info else [text]:
            self.writer.put(f"{printable(line[:_LINE_CHARACTERS])}\n".encode())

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
