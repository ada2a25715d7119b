"""The processes that `wrap` starts. None of them outlives it."""

import subprocess
import sys
import uuid
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
import psutil
from anyio.abc import Process

from ..errors import UserError
from . import reaper

# A shell costs next to nothing while it waits. Each line names the processes that run now, and the pipe closes
# however wrap ends, SIGKILL included.
_GUARD = 'while read -r line; do pids=$line; done; [ -z "$pids" ] || exec "$@" $pids'


class Children:
    def __init__(self) -> None:
        # Inherited by all that runs under this wrap, and by nothing else.
        self._marks = {"OPENCODE_KEEPALIVE_WRAP_ID": uuid.uuid4().hex}
        self._running: list[Process] = []
        self._descendants: set[psutil.Process] = set()
        command = ["/bin/sh", "-c", _GUARD, "sh", sys.executable, "-P", "-m", reaper.__name__]
        quiet = subprocess.DEVNULL
        self._guard = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, bufsize=0, start_new_session=True
        )

    def remember_descendants(self) -> None:
        """For just before a signal: a process that dies of it leaves its commands without a parent to find them by."""
        self._descendants |= reaper.under(process.pid for process in self._running)

    def close(self) -> None:
        reaper.end(self._descendants)
        self._guard.communicate()

    @asynccontextmanager
    async def start(self, command: Sequence[str], env: dict[str, str], **options: Any) -> AsyncIterator[Process]:
        try:
            process = await anyio.open_process(command, env=env | self._marks, **options)
        except OSError as error:
            raise UserError(f"Cannot run {command[0]}: {error.strerror}.") from error
        self._running.append(process)
        self._tell_guard()
        try:
            yield process
        finally:
            with anyio.CancelScope(shield=True):
                if process.returncode is None:
                    await anyio.to_thread.run_sync(reaper.end, reaper.under([process.pid]))
                elif process.returncode < 0:
                    self._descendants |= reaper.orphans(self._marks)
                self._running.remove(process)
                self._tell_guard()
                await process.aclose()

    def _tell_guard(self) -> None:
        assert self._guard.stdin
        with suppress(BrokenPipeError):
            self._guard.stdin.write(" ".join(str(process.pid) for process in self._running).encode() + b"\n")
