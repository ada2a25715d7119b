"""Standard output or error as a place for lines."""

import os
import select
from collections.abc import Iterator

from .writer import Sink


class Stream(Sink):
    """The descriptor is shared with other processes, so it is used in whichever blocking mode they left it."""

    # A pipe takes this much in one piece, whoever else writes to it.
    batch_bytes = select.PIPE_BUF

    def __init__(self, descriptor: int, name: str) -> None:
        self.name = name
        self._descriptor = descriptor

    def write(self, data: bytes) -> int:
        try:
            return os.write(self._descriptor, data)
        except BlockingIOError:
            select.select([], [self._descriptor], [])
            return 0

    def pauses(self, error: OSError) -> Iterator[float]:
        # Nobody waits for these lines. A named pipe may get a new reader, so later ones are still offered.
        return iter(()) if isinstance(error, BrokenPipeError) else super().pauses(error)
