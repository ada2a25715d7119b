"""Reads a response as it passes, to tell content from keep-alives."""

import json

import httpx

from .formats import Answer, is_ping

# An unfinished line longer than this is no keep-alive, so its bytes are progress.
_LONG_LINE = 1024
_LONGEST_LINE = 1 << 20


class Progress:
    def __init__(self, response: httpx.Response) -> None:
        self._answer = Answer()
        self._readable = (
            response.is_success
            and response.headers.get("content-type", "").lower().startswith("text/event-stream")
            and response.headers.get("content-encoding", "identity") == "identity"
        )
        if not response.is_success:  # OpenCode goes by the status, whatever happens to the body
            self._answer.settle()
        self._line = bytearray()
        self._skipping = False
        self._in_ping = False

    @property
    def retryable(self) -> bool:
        """Whether dropping the connection now makes OpenCode retry, with no tool run twice."""
        return self._answer.retryable

    def feed(self, chunk: bytes) -> bool:
        """Whether these bytes hold content."""
        if not self._readable:
            return self._answer.settle()
        content = False
        for piece in chunk.splitlines(keepends=True):
            if not self._skipping:
                self._line += piece
            if len(self._line) > _LONGEST_LINE:
                self._line.clear()
                self._skipping = self._answer.settle()
            if piece.endswith((b"\n", b"\r")):
                content |= self._skipping or self._read(self._line)
                self._line, self._skipping = bytearray(), False
        return content or self._skipping or (len(self._line) > _LONG_LINE and not self._line.startswith(b":"))

    def _read(self, line: bytearray) -> bool:
        field, _, value = line.decode(errors="replace").strip().partition(":")
        value = value.strip()
        if field == "event":
            self._in_ping = is_ping(value)
        if field in ("", "event", "id", "retry"):
            return False
        in_ping, self._in_ping = self._in_ping, False
        if field == "data" and (in_ping or not value or is_ping(value)):
            return False
        try:
            return self._answer.read(json.loads(value)) if field == "data" else self._answer.settle()
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):  # no format that is known
            return self._answer.settle()
