"""A file of whole lines that several processes append to, and that rotates under a plain `tail -f`."""

import fcntl
import logging
import os
import shutil
import stat
import time
from contextlib import suppress
from pathlib import Path

from .. import paths
from .writer import Sink

log = logging.getLogger(__name__)

ROTATE_BYTES = 64 << 20
_ROTATE_AGAIN_S = 60


def older(path: Path) -> Path:
    return path.with_name(path.name + ".1")


class LogFile(Sink):
    batch_bytes = 256 << 10

    def __init__(self, path: Path, limit: int = ROTATE_BYTES) -> None:
        self.name = str(path)
        self._path = path
        self._limit = limit
        self._rotate_after = 0.0
        self._file = self._open()

    def write(self, data: bytes) -> int:
        if not paths.is_at(self._file, self._path):
            replaced, self._file = self._file, self._open()
            os.close(replaced)
        if not stat.S_ISREG(os.fstat(self._file).st_mode):
            return os.write(self._file, data)
        fcntl.flock(self._file, fcntl.LOCK_EX)
        try:
            size = os.fstat(self._file).st_size
            if size and size + len(data) > self._limit and self._rotate():
                size = 0
            # A writer that died in mid-line must not spoil our line too.
            if size and os.pread(self._file, 1, size - 1) not in (b"\n", b""):
                os.write(self._file, b"\n")
            return self._append(data)
        finally:
            fcntl.flock(self._file, fcntl.LOCK_UN)

    def close(self) -> None:
        os.close(self._file)

    def _open(self) -> int:
        ours = self._path.parent == paths.state_dir()
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        file = os.open(self._path, os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_NOCTTY, 0o600)
        # The plugin left these readable by all. Elsewhere the mode of an existing file is its owner's choice.
        if ours and not self._path.is_symlink():
            with suppress(PermissionError):
                self._path.parent.chmod(0o700)
                os.fchmod(file, 0o600)
        return file

    def _append(self, data: bytes) -> int:
        written = 0
        try:
            while written < len(data):  # only the write after a short one says what is wrong
                written += os.write(self._file, data[written:])
        except OSError:
            whole = data.rfind(b"\n", 0, written) + 1
            if whole < written:
                os.ftruncate(self._file, os.lseek(self._file, 0, os.SEEK_CUR) - (written - whole))
            if not whole:
                raise
            return whole
        return written

    def _rotate(self) -> bool:
        """Copies and truncates, since `tail -f` follows the file and not its name. Failing that, the file grows."""
        if time.monotonic() < self._rotate_after:
            return False
        kept = older(self._path)
        partial = kept.with_name(kept.name + ".part")
        try:
            # Removed first, so that the copy has room on a disk that is nearly full.
            kept.unlink(missing_ok=True)
            partial.unlink(missing_ok=True)
            with (
                open(partial, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as copy,
                open(self._file, "rb", closefd=False) as current,
            ):
                current.seek(0)
                shutil.copyfileobj(current, copy)
                copy.flush()
                os.fsync(copy.fileno())
                # The plugin takes no lock, and may have added lines during the sync.
                shutil.copyfileobj(current, copy)
            partial.rename(kept)
            os.ftruncate(self._file, 0)
        except OSError as error:
            with suppress(OSError):
                partial.unlink()
            self._rotate_after = time.monotonic() + _ROTATE_AGAIN_S
            log.warning("Cannot rotate %s: %s. It grows until that works.", self._path, error.strerror)
            return False
        return True
