"""Keeps one large request from raising the daemon's memory for good."""

import ctypes
import platform

# From glibc's malloc.h.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_LARGE = 4 << 20


def return_large_blocks() -> None:
    """By itself, glibc learns to keep freed blocks as large as the largest it has seen, up to 32 MiB each."""
    if platform.libc_ver()[0] == "glibc":
        for setting in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(setting, _LARGE)
