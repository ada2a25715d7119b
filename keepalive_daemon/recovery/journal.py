"""What must outlive the daemon, for one server. Whoever holds its lock is the one daemon that acts there.

The file is NDJSON: a line with the format's version, then one `[key, value]` line for each change, where null forgets
the key. A damaged line costs only itself.
"""

import fcntl
import hashlib
import json
import logging
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import anyio.to_thread
import msgspec

from .. import paths
from ..errors import UserError
from ..opencode.passwords import THIS_MACHINE

VERSION = 1
FOLDER = "journal"
SLACK_LINES = 2000
RETRY_S = 1
UNUSED_FOR_S = 30 * 24 * 3600

log = logging.getLogger(__name__)


def name_of(url: str) -> str:
    """The same for every spelling of one server's address."""
    parts = urlsplit(url)
    host = "127.0.0.1" if parts.hostname in THIS_MACHINE else parts.hostname
    return f"{host}:{parts.port or (443 if parts.scheme == 'https' else 80)}{parts.path}"


class Journal:
    def __init__(self, file: Path, lock: int) -> None:
        self.records: dict[str, Any] = {}
        self._file = file
        self._lock: int | None = lock
        self._descriptor: int | None = None
        self._unwritten: list[bytes] = []
        self._lines = 0
        self._failed_at: float | None = None

    @classmethod
    def claim(cls, name: str) -> "Journal | None":
        """None while another process holds it."""
        folder = paths.private_dir(FOLDER)
        file = folder / f"{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:16]}.ndjson"
        try:
            if (lock := _lock(file)) is None:
                return None
        except OSError as error:
            raise UserError(f"Cannot use the journal in {folder}: {error.strerror}.") from error
        journal = cls(file, lock)
        try:
            journal._read()
        except UserError:
            os.close(lock)
            raise
        _sweep(folder)
        return journal

    def set(self, key: str, value: object) -> None:
        """Takes effect on disk with the next `flush`. The value is not copied, so set it again after each change."""
        if value is not None:
            self.records[key] = value
        elif self.records.pop(key, None) is None:
            return
        self._unwritten.append(_line([key, value]))

    def flush(self, *, afresh: bool = False) -> None:
        """Survives `kill -9`. On a full disk the records live on in memory, and are written once there is room.

        `afresh` also rids the file of what has been forgotten.
        """
        due = bool(self._unwritten) if self._failed_at is None else time.monotonic() - self._failed_at >= RETRY_S
        if (due or afresh) and self._holds_lock():
            self._save(afresh)
        self._unwritten.clear()

    def mend(self) -> bool:
        """As `flush`, but a file that was deleted or could not be written is made again at once.

        False if another daemon has taken the lock meanwhile.
        """
        if (held := self._holds_lock()) and (self._unwritten or self._descriptor is None):
            self._save(afresh=False)
        return held

    async def sync(self) -> None:
        """Survives a power cut too."""
        self.mend()
        if self._descriptor is not None:
            with suppress(OSError):
                await anyio.to_thread.run_sync(os.fsync, self._descriptor)

    def close(self) -> None:
        if self._unwritten or self._failed_at is not None:
            self.mend()
        self._release()

    def _save(self, afresh: bool) -> None:
        lines, self._unwritten = self._unwritten, []
        try:
            if afresh or self._descriptor is None or self._lines > 2 * len(self.records) + SLACK_LINES:
                self._rewrite()
            else:
                _write(self._descriptor, b"".join(lines))
                self._lines += len(lines)
            self._failed_at = None
        except OSError as error:
            if self._failed_at is None:
                log.warning("cannot write the journal %s: %s; supervision goes on", self._file, error.strerror)
            self._failed_at = time.monotonic()
            self._close_file()

    def _holds_lock(self) -> bool:
        if self._descriptor is not None and not paths.is_at(self._descriptor, self._file):
            self._close_file()
        if self._lock is not None and not paths.is_at(self._lock, self._file.with_suffix(".lock")):
            with suppress(OSError, UserError):  # then nobody else can take it either
                paths.private_dir(FOLDER)
                lock = _lock(self._file)
                self._release()
                self._lock = lock
        return self._lock is not None

    def _release(self) -> None:
        self._close_file()
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None

    def _close_file(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def _rewrite(self) -> None:
        self._close_file()
        draft = self._file.with_suffix(".new")
        self._descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
        with open(self._descriptor, "wb", closefd=False) as file:
            file.write(_line({"version": VERSION}))
            file.writelines(map(_line, self.records.items()))
        os.fsync(self._descriptor)
        draft.replace(self._file)
        self._lines = len(self.records)

    def _read(self) -> None:
        damaged = 0
        try:
            with self._file.open("rb") as lines:
                for line in lines:
                    damaged += not self._take(line)
        except FileNotFoundError:
            pass
        except OSError:
            damaged += 1
        if damaged:
            log.warning("the journal %s is damaged; %d unreadable lines were passed over", self._file, damaged)
        self.flush(afresh=True)

    def _take(self, line: bytes) -> bool:
        try:
            entry = json.loads(line)
        except (ValueError, RecursionError):
            return False
        match entry:
            case [str(key), None]:
                self.records.pop(key, None)
            case [str(key), value]:
                self.records[key] = value
            case {"version": int(version)} if version > VERSION:
                raise UserError(f"The journal {self._file} is from a newer release. Upgrade, or delete that file.")
            case _:
                return bool(entry == {"version": VERSION})
        return True


def _line(value: object) -> bytes:
    return json.dumps(msgspec.to_builtins(value), separators=(",", ":")).encode() + b"\n"


def _write(descriptor: int, data: bytes) -> None:
    while data:
        data = data[os.write(descriptor, data) :]


def _lock(file: Path) -> int | None:
    path = file.with_suffix(".lock")
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    with suppress(BlockingIOError):
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if paths.is_at(descriptor, path):  # a sweep may have removed it meanwhile
            return descriptor
    os.close(descriptor)
    return None


def _sweep(folder: Path) -> None:
    """Servers on random ports never come back, so their journals would pile up."""
    for file in folder.glob("*.ndjson"):
        with suppress(OSError):
            if time.time() - file.stat().st_mtime > UNUSED_FOR_S and (lock := _lock(file)) is not None:
                file.unlink()
                file.with_suffix(".new").unlink(missing_ok=True)
                file.with_suffix(".lock").unlink()
                os.close(lock)
