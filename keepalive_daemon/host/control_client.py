"""Reaches every daemon that has a socket in the state directory."""

import os
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from .. import paths
from ..core.status import DaemonStatus
from ..errors import UserError
from .control_socket import FOLDER, Request, address

T = TypeVar("T")

PATIENCE_S = 3.0


def statuses() -> list[DaemonStatus]:
    """The daemons that answer."""
    return survey()[0]


def survey() -> tuple[list[DaemonStatus], list[int]]:
    """The daemons that answer, and the process ids of those that do not. The latter need a person."""
    return _ask_all(Request("status"), DaemonStatus)


def set_paused(session: str | None, paused: bool) -> tuple[list[bool], list[int]]:
    """For each daemon that answers, whether it knows the session; and the process ids of the others."""
    return _ask_all(Request("pause" if paused else "unpause", session), bool)


def sweep() -> None:
    """Removes the sockets of daemons that were killed."""
    for path in _sockets():
        with suppress(OSError), socket.socket(socket.AF_UNIX) as probe:
            probe.setblocking(False)
            _connect(probe, path)


def _ask_all(request: Request, kind: type[T]) -> tuple[list[T], list[int]]:
    answers: list[T] = []
    silent: list[int] = []
    # Side by side, so that the waits for frozen daemons do not add up.
    with ThreadPoolExecutor(32) as pool:
        for path, asked in [(path, pool.submit(_ask, path, request)) for path in _sockets()]:
            try:
                if (raw := asked.result()) is not None:
                    answers.append(msgspec.json.decode(raw, type=kind))
            except (OSError, ValueError):
                # One that has removed its socket meanwhile was only exiting.
                if path.exists():
                    silent.append(_pid(path))
    return answers, silent


def _sockets() -> list[Path]:
    folder = paths.state_dir() / FOLDER
    try:
        names = os.listdir(folder)
    except FileNotFoundError:
        return []
    except OSError as error:
        raise UserError(f"Cannot read {folder}: {error.strerror}. Run this as the user who runs the daemon.") from error
    return sorted(folder / name for name in names if name.endswith(".sock") and name.partition("-")[0].isdecimal())


def _pid(path: Path) -> int:
    return int(path.name.partition("-")[0])


def _ask(path: Path, request: Request) -> bytes | None:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(PATIENCE_S)
        if not _connect(connection, path):
            return None
        connection.sendall(msgspec.json.encode(request) + b"\n")
        with connection.makefile("rb") as answer:
            return answer.read()


def _connect(connection: socket.socket, path: Path) -> bool:
    """False when no daemon is behind the socket any more."""
    try:
        with address(path) as name:
            connection.connect(name)
    except (ConnectionRefusedError, FileNotFoundError):
        # macOS also refuses when a frozen daemon's backlog is full.
        if sys.platform == "darwin":
            with suppress(ProcessLookupError, PermissionError):
                os.kill(_pid(path), 0)
                raise
        with suppress(OSError):
            path.unlink()
        return False
    return True
