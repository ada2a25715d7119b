"""What both ends of the control channel share: where the sockets are, and what is said over them.

A client sends one Request as a line of JSON. The daemon answers with JSON and hangs up.
"""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from msgspec import Struct

FOLDER = "control"
# A socket address holds 104 bytes on macOS and 108 on Linux.
_ADDRESS_BYTES = 100
_DESCRIPTORS = Path("/proc/self/fd")


class Request(Struct):
    """`status` is answered with a DaemonStatus, the others with whether the daemon knows the session."""

    command: Literal["status", "pause", "unpause"]
    session: str | None = None


@contextmanager
def address(path: Path) -> Iterator[str]:
    """A name for this path that is short enough to bind or connect to."""
    if len(os.fsencode(path)) <= _ADDRESS_BYTES:
        yield str(path)
    elif _DESCRIPTORS.is_dir():
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            yield f"{_DESCRIPTORS}/{folder}/{path.name}"
        finally:
            os.close(folder)
    else:
        with tempfile.TemporaryDirectory(dir="/tmp") as short:
            os.symlink(path.parent.absolute(), f"{short}/to")
            yield f"{short}/to/{path.name}"
