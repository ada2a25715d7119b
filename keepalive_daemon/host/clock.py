"""The core's clock."""

import sys
import time

# Each of these goes on while the machine sleeps, which time.monotonic does not.
_CLOCK = time.CLOCK_BOOTTIME if sys.platform == "linux" else time.CLOCK_MONOTONIC
_ORIGIN = time.time() - time.clock_gettime(_CLOCK)


def now() -> float:
    """Milliseconds that never jump. They start at the wall clock's, so that they mean something after a restart."""
    return (_ORIGIN + time.clock_gettime(_CLOCK)) * 1000


def slept() -> float:
    """Grows by the milliseconds for which the machine sleeps."""
    return (time.clock_gettime(_CLOCK) - time.monotonic()) * 1000
