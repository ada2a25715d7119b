"""Ends processes and all that runs under them. As a program, it cleans up after a `wrap` that was killed."""

import os
import signal
import sys
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress

import psutil

GRACE_S = 3.0


def under(pids: Iterable[int]) -> set[psutil.Process]:
    """These processes and their descendants. OpenCode gives each command a process group of its own."""
    found = set()
    for pid in pids:
        with suppress(psutil.Error):
            found |= {(process := psutil.Process(pid)), *process.children(recursive=True)}
    return found


def orphans(marks: Mapping[str, str]) -> set[psutil.Process]:
    """The commands of a server that crashed. Each leads a session, and has the server's environment."""
    leaders = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if os.getsid(process.pid) == process.pid and marks.items() <= process.environ().items():
                leaders.append(process.pid)
    return under(leaders)


def end(processes: set[psutil.Process]) -> None:
    for number in (signal.SIGTERM, signal.SIGKILL):
        processes |= under(process.pid for process in processes if _runs(process))
        for process in processes:
            with suppress(psutil.Error):
                process.send_signal(number)
        # Not psutil's wait, which would take a child's exit status away from the event loop.
        deadline = time.monotonic() + GRACE_S
        while any(map(_runs, processes)) and time.monotonic() < deadline:
            time.sleep(0.02)


def _runs(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


if __name__ == "__main__":
    end(under(map(int, sys.argv[1:])))
