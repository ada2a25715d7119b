"""Standard output for every command: a write that fails becomes an error with its cause."""

import errno
import io
import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from ..errors import UserError

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


class _Checked(io.FileIO):
    _failed = False

    def write(self, data: "ReadableBuffer", /) -> int:
        if self._failed:
            return memoryview(data).nbytes  # what is buffered would fail a second time at exit
        try:
            return os.write(self.fileno(), data)  # FileIO would not raise on a full pipe that does not block
        except OSError as error:
            self._failed = True
            if isinstance(error, BrokenPipeError):
                raise  # the reader has seen enough, and the command ends quietly
            raise _unwritable(error.strerror) from error


def binary() -> io.BufferedWriter:
    if sys.stdout is None:
        raise _unwritable(os.strerror(errno.EBADF))
    return io.BufferedWriter(_Checked(1, "w", closefd=False))


def write(parts: Iterable[bytes]) -> None:
    with suppress(BrokenPipeError), binary() as out:
        out.writelines(parts)


def check_writes() -> None:
    if sys.stdout is not None:
        sys.stdout = io.TextIOWrapper(binary(), sys.stdout.encoding, "replace", line_buffering=True)


def _unwritable(cause: str | None) -> UserError:
    return UserError(f"Cannot write to standard output: {cause}.")
