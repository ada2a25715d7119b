"""Writes every server event to a file, for `replay`."""

import logging
import os
from pathlib import Path

from ..errors import UserError
from ..opencode.wire_json import parse_json

log = logging.getLogger(__name__)


class Recorder:
    def __init__(self, file: Path) -> None:
        self._file = os.path.expanduser(file)
        self._failing = False
        try:
            self._descriptor = os.open(self._file, os.O_RDWR | os.O_CREAT | os.O_APPEND | os.O_NONBLOCK, 0o600)
            size = os.fstat(self._descriptor).st_size
            self._torn = size > 0 and os.pread(self._descriptor, 1, size - 1) != b"\n"
        except OSError as error:
            raise UserError(
                f"Cannot write the recording {file}: {error.strerror}. Give --record another path."
            ) from error

    def write(self, events: list[bytes], unix_ms: int) -> None:
        lines = [b'{"unixMs":%d,"event":%s}\n' % (unix_ms, raw.replace(b"\n", b" ")) for raw in events if _is_json(raw)]
        data = b"\n" * self._torn + b"".join(lines)
        try:
            while data:
                written = os.write(self._descriptor, data)
                self._torn, data = data[written - 1 : written] != b"\n", data[written:]
            self._failing = False
        except OSError as error:
            if not self._failing:
                log.warning("cannot write the recording %s: %s; supervision goes on", self._file, error.strerror)
            self._failing = True

    def close(self) -> None:
        os.close(self._descriptor)


def _is_json(raw: bytes) -> bool:
    try:
        parse_json(raw)
    except (ValueError, RecursionError):
        return False
    return True
