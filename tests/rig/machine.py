"""What can befall the machine under a daemon. None of it touches any other process. Linux only."""

from __future__ import annotations

import contextlib
import struct
import subprocess
from collections.abc import Iterator
from pathlib import Path


class Clocks:
    """The clocks of a process that is started with `env`."""

    def __init__(self, file: Path) -> None:
        self.env = {"PYTHONPATH": str(Path(__file__).with_name("warp")), "CLOCK_SHIFTS": str(file)}
        self._file = file
        self._wall = self._slept = 0.0
        file.write_bytes(bytes(16))

    def jump(self, seconds: float) -> None:
        self._wall += seconds
        with self._file.open("r+b") as shifts:
            shifts.write(struct.pack("dd", self._wall, self._slept))

    def suspend(self, seconds: float) -> None:
        """What a process finds after a suspend: no signal, and only CLOCK_MONOTONIC has stood still."""
        self._slept += seconds
        self.jump(seconds)


@contextlib.contextmanager
def small_disk(folder: Path) -> Iterator[Path | None]:
    """A file system of 1 MiB, mounted in a namespace of its own. None where the kernel allows no such namespace."""
    script = 'mount -t tmpfs -o size=1m none "$0" && echo mounted && read line'
    holding = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", script, str(folder)]
    with subprocess.Popen(holding, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        yield Path(f"/proc/{holder.pid}/root{folder}") if holder.stdout.readline() else None


def fill(disk: Path) -> Path:
    """Takes the last free block. Returns the file to delete."""
    with (filler := disk / "filler").open("wb", buffering=0) as stream, contextlib.suppress(OSError):
        while True:
            stream.write(bytes(4096))
    return filler
