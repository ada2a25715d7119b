"""Hands lines to something that may be slow or broken, from a thread, so that the event loop never waits."""

import logging
import threading
import time
from collections import OrderedDict, deque
from collections.abc import Iterator
from itertools import chain, count, repeat

log = logging.getLogger(__name__)

QUEUE_BYTES = 4 << 20


class Sink:
    """Where a Writer's lines go. Only the writer's thread calls `write`."""

    name: str
    # Lines are joined into writes of at most this size.
    batch_bytes: int

    def write(self, data: bytes) -> int:
        """Takes the start of `data` and says how many bytes that was, or takes nothing and raises OSError."""
        raise NotImplementedError

    def pauses(self, error: OSError) -> Iterator[float]:
        """Seconds to wait before each further try. When they run out, the lines are dropped."""
        return chain((0.2, 0.5, 1.0), repeat(2.0))

    def close(self) -> None:
        """Frees what the sink holds, once nothing more will be written."""


class Writer:
    """Keeps lines in order. Past `limit` bytes the oldest ordinary line goes, or with none left the oldest of all."""

    def __init__(self, sink: Sink, limit: int = QUEUE_BYTES) -> None:
        self._sink = sink
        self._limit = limit
        self._lines: OrderedDict[int, bytes] = OrderedDict()
        self._ordinary: deque[int] = deque()
        self._keys = count()
        self._bytes = 0
        self._dropped = 0
        self._failing = False
        self._changed = threading.Condition()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name=sink.name, daemon=True)
        self._thread.start()

    def put(self, line: bytes, *, urgent: bool = True) -> None:
        with self._changed:
            self._lines[key := next(self._keys)] = line
            self._bytes += len(line)
            if not urgent:
                self._ordinary.append(key)
            while self._bytes > self._limit:
                self._drop_one()
            self._changed.notify()

    def finish(self) -> None:
        """Asks the thread to write what is left, with one last try if the sink is failing."""
        with self._changed:
            self._closing.set()
            self._changed.notify()

    def wait(self, deadline: float) -> None:
        """Waits for `finish` until this monotonic time. A thread that is still stuck ends with the process."""
        self._thread.join(max(0, deadline - time.monotonic()))

    def _drop_one(self) -> None:
        self._bytes -= len(self._lines.pop(self._ordinary.popleft() if self._ordinary else next(iter(self._lines))))
        self._dropped += 1

    def _run(self) -> None:
        while batch := self._take():
            self._deliver(batch)
        self._sink.close()

    def _take(self) -> bytes:
        batch = bytearray()
        with self._changed:
            self._changed.wait_for(lambda: self._lines or self._closing.is_set())
            while self._lines:
                key, line = next(iter(self._lines.items()))
                if batch and len(batch) + len(line) > self._sink.batch_bytes:
                    break
                batch += self._lines.pop(key)
                if self._ordinary and self._ordinary[0] == key:
                    self._ordinary.popleft()
            self._bytes -= len(batch)
        return bytes(batch)

    def _deliver(self, data: bytes) -> None:
        pauses = None
        while data:
            last_try = self._closing.is_set()
            try:
                data = data[self._sink.write(data) :]
            except OSError as error:
                self._failed(error)
                pauses = pauses or self._sink.pauses(error)
                if last_try or (pause := next(pauses, None)) is None:
                    with self._changed:
                        self._dropped += data.count(b"\n")
                    return
                self._closing.wait(pause)
        with self._changed:
            # A loss is told once the backlog is gone: the operator log would else feed its own overflow.
            if self._lines or not (self._failing or self._dropped):
                return
            dropped, self._dropped, self._failing = self._dropped, 0, False
        log.warning("Writing to %s again; lines dropped: %d.", self._sink.name, dropped)

    def _failed(self, error: OSError) -> None:
        # The first free space belongs to urgent lines.
        with self._changed:
            while self._ordinary:
                self._drop_one()
        if not self._failing:
            self._failing = True
            log.warning("Cannot write to %s: %s. Supervision goes on.", self._sink.name, error.strerror or error)
