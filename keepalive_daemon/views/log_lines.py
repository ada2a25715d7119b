"""Reads a heartbeat log, ours or the plugin's, one line at a time."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from ..errors import UserError
from ..outputs.logfile import older

_LINE_BYTES = 64 << 10
_START = b'{"type":"heartbeat"'
# Up to the year 9892, so that any time zone can show it.
_Millis = Annotated[int, Meta(ge=0, le=250_000_000_000_000)]


class Line(Struct, rename="camel", gc=False):
    unix_ms: _Millis
    trigger: str
    server: str | None = None
    session: str | None = msgspec.field(default=None, name="sessionID")
    parent: str | None = msgspec.field(default=None, name="parentID")
    event_type: str | None = None
    reason: str | None = None
    stalled_for_ms: _Millis = 0
    recovery_action: str | None = None
    recovery_attempt: int | None = None
    outcome: str | None = None
    error: str | None = None
    detail: str | None = None
    needs_person: bool = False


class _Envelope(Struct, gc=False):
    properties: Line


class Log:
    """The rotated file, then the current one."""

    def __init__(self, path: Path) -> None:
        self._files = [file for file in (older(path), path) if _is_file(file)]
        if not self._files:
            raise UserError(f"No heartbeat log at {path}. Start `opencode-keepalive run`, or pass its --config.")
        self.unreadable = 0

    def __iter__(self) -> Iterator[Line]:
        decode = msgspec.json.Decoder(_Envelope).decode
        for file in self._files:
            try:
                with file.open("rb") as stream:
                    for raw in iter(partial(stream.readline, _LINE_BYTES), b""):
                        try:
                            yield decode(raw).properties
                        except (ValueError, RecursionError):
                            self.unreadable += not raw.isspace()
                            yield from _after_tear(raw)
            except OSError as error:
                raise _unreadable(file, error) from error


def _after_tear(raw: bytes) -> list[Line]:
    """The plugin appends straight after a torn line, so a whole one may follow it."""
    try:
        start = raw.rfind(_START)
        return [msgspec.json.decode(raw[start:], type=_Envelope).properties] if start > 0 else []
    except (ValueError, RecursionError):
        return []


def _is_file(file: Path) -> bool:
    try:
        return file.is_file()
    except OSError as error:
        raise _unreadable(file, error) from error


def _unreadable(file: Path, error: OSError) -> UserError:
    return UserError(f"Cannot read {file}: {error.strerror}. Run this as the user who runs the daemon.")
