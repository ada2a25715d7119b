"""Keeps the process as small as what it holds."""

import ctypes
import gc
import platform
import time

EVERY_S = 60
# From glibc's malloc.h.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_LARGE = 4 << 20


def return_large_blocks() -> None:
    """By itself, glibc learns to keep freed blocks as large as the largest it has seen, up to 32 MiB each."""
    if platform.libc_ver()[0] == "glibc":
        for setting in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(setting, _LARGE)


class Tidier:
    """Gives back what Python and glibc would keep, as after a huge event.

    Python puts off a full collection until tens of thousands of dead objects have piled up. And each socket read takes
    a large buffer and shrinks it, which leaves holes in glibc's heap that are too small for the next.
    """

    def __init__(self) -> None:
        self._trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
        self._tidied_at = time.monotonic()

    def tidy(self) -> None:
        """Does nothing more often than once a minute."""
        if (now := time.monotonic()) - self._tidied_at >= EVERY_S:
            self._tidied_at = now
            gc.collect()
            if self._trim:
                self._trim(ctypes.c_size_t(0))
