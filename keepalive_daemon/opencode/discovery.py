"""Which servers to talk to: the ones that the user named, or else the ones that the user runs."""

import os
from collections.abc import AsyncGenerator, AsyncIterator, Iterable
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from itertools import count
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import anyio

from ..config import Config
from .passwords import LOOPBACK, target_of
from .target import Kind, Target

if TYPE_CHECKING:  # psutil is loaded only when there is something to find
    from .processes import Process

PORTLESS_ADVICE = (
    "An OpenCode that opens no port cannot be watched. "
    "Start it as `opencode-keepalive wrap -- opencode ...`, or give its TUI a port: `opencode --port 4096`."
)

PERIOD_S = 3.0
# A client needs this long to connect to its server.
STARTING_S = 5.0
# A process can turn into OpenCode by exec. That is likely for a few periods after its start, and rare later.
_YOUNG_PERIODS = 4
_SWEEP_PERIODS = 30


@dataclass(frozen=True, slots=True)
class Found:
    targets: list[Target] = field(default_factory=list)
    portless: list[int] = field(default_factory=list)
    # The private servers of wraps, which have their supervisor.
    wrapped: list[Target] = field(default_factory=list)


def configured(config: Config) -> list[Target]:
    return [target_of(server) for server in config.servers]


def kind_of(url: str) -> Kind | None:
    """What listens at this URL, if it is one of the user's own processes."""
    parts = urlsplit(url)
    for process in _own(_opencodes()):
        if process.address and process.address[1] == parts.port and parts.hostname in (*LOOPBACK, process.address[0]):
            return process.kind
    return None


def scan() -> Found:
    return _look(_opencodes())[0]


async def follow() -> AsyncIterator[Found]:
    """Yields at once, and then whenever something may have changed: a server may be back just as it was."""
    while True:
        with suppress(OSError):  # such as a shortage of descriptors
            async with aclosing(_follow()) as looks:
                async for found in looks:
                    yield found
        await anyio.sleep(PERIOD_S)


async def _follow() -> AsyncGenerator[Found, None]:
    """While nothing changes it only lists the process ids."""
    import psutil

    from .processes import is_opencode

    born = dict.fromkeys(psutil.pids(), 0)
    opencodes: set[int] = set()
    complete = False
    for period in count():
        pids = set(psutil.pids())
        for pid in born.keys() - pids:
            del born[pid]
        born.update(dict.fromkeys(pids - born.keys(), period))
        young, turn = period - _YOUNG_PERIODS, period % _SWEEP_PERIODS
        due = {pid for pid, since in born.items() if since > young or pid % _SWEEP_PERIODS == turn}
        known, opencodes = opencodes, set(filter(is_opencode, due | opencodes))
        if opencodes != known or not complete or (opencodes and not turn):
            found, complete = await anyio.to_thread.run_sync(_look, opencodes)
            yield found
        await anyio.sleep(PERIOD_S if complete else PERIOD_S / 3)


def _opencodes() -> list[int]:
    import psutil

    from .processes import is_opencode

    return list(filter(is_opencode, psutil.pids()))


def _own(pids: Iterable[int]) -> "list[Process]":
    from .processes import own

    return own(pids)


def _look(pids: Iterable[int]) -> tuple[Found, bool]:
    """Also says whether the answer is complete: it is not while a process is still starting."""
    processes = _own(pids)
    ports = {process.address[1] for process in processes if process.address}
    parents = {process.parent for process in processes if process.kind}
    # The caller's own server comes first: under /continue, other servers may know the same session.
    callers = {port for process in processes if process.pid == os.getppid() for port in process.talks_to}
    processes.sort(key=lambda process: not (process.address and process.address[1] in callers))
    found, complete = Found(), True
    for process in processes:
        if target := process.target():
            (found.wrapped if process.is_wrapped else found.targets).append(target)
        elif process.kind:
            complete &= process.age_s > PERIOD_S * _SWEEP_PERIODS
        elif _runs_sessions(process) and not process.talks_to & ports and process.pid not in parents:
            if process.age_s < STARTING_S:
                complete = False
            else:
                found.portless.append(process.pid)
    return found, complete


def _runs_sessions(process: "Process") -> bool:
    return process.line.subcommand in (None, "run", "mini", "pr") and not process.line.has("--attach", "--server")
