"""Carries the client's output to a pipe without loss.

OpenCode exits without waiting for a full pipe to take the rest of its answer. To a file it writes everything at once.
"""

import os
import select
import stat
import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

import anyio

_LAG_S = 0.2


@asynccontextmanager
async def lossless(destination: int, on_closed: Callable[[], None]) -> AsyncIterator[int]:
    """Gives the descriptor for the client to write to. On leaving, all that it wrote is delivered."""
    mode = os.fstat(destination).st_mode
    if not (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)):
        yield destination
        return
    written = anyio.Event()

    async def deliver(spool: int) -> None:
        offset, last = 0, False
        while not last:
            with anyio.move_on_after(_LAG_S):
                await written.wait()
            last = written.is_set()
            # A pipe that is writable takes this much without blocking.
            while piece := os.pread(spool, select.PIPE_BUF, offset):
                await anyio.wait_writable(destination)
                try:
                    with suppress(BlockingIOError):
                        offset += os.write(destination, piece)
                except ConnectionError:
                    on_closed()
                    return

    with tempfile.TemporaryFile() as spool:
        async with anyio.create_task_group() as group:
            group.start_soon(deliver, spool.fileno())
            yield spool.fileno()
            written.set()
