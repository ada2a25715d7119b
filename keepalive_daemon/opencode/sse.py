"""Cuts a byte stream into server-sent events, in time and memory that grow no faster than the stream."""

MAX_EVENT_BYTES = 64 << 20


class Framer:
    def __init__(self, limit: int = MAX_EVENT_BYTES) -> None:
        self._limit = limit
        self._line: list[bytes] = []
        self._line_size = 0
        self._data: list[bytes] = []
        self._data_size = 0
        self._skipping = False

    def feed(self, chunk: bytes) -> list[bytes | None]:
        """The data of each event that this chunk completes; None in place of one that was too large."""
        events: list[bytes | None] = []
        *lines, rest = chunk.split(b"\n")
        if lines and self._line:
            lines[0] = b"".join([*self._line, lines[0]])
            self._line, self._line_size = [], 0
        for line in lines:
            if line.startswith(b"data:"):
                data = line[5 + line.startswith(b"data: ") :].strip()  # so that `strip` seldom makes a second copy
                self._data.append(data)
                self._data_size += len(data) + 1  # with the newline that would join it to a next line
                if self._data_size > self._limit + 1:
                    self._skip()
            elif not line or line == b"\r":
                if self._skipping:
                    events.append(None)
                elif self._data:
                    events.append(b"\n".join(self._data))
                self._data, self._data_size, self._skipping = [], 0, False
        if rest:
            self._line.append(rest)
            self._line_size += len(rest)
            if self._line_size > self._limit + len(b"data: \r"):
                self._skip()
                self._line, self._line_size = [b":"], 1  # what is left of the line reads as a comment
        return events

    def _skip(self) -> None:
        self._data, self._data_size, self._skipping = [], 0, True
