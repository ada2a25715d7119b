"""On a Python process's path, this shifts its clocks by what the file named in CLOCK_SHIFTS holds at each reading."""

import mmap
import os
import time

with open(os.environ["CLOCK_SHIFTS"], "rb") as _file:
    _shifts = memoryview(mmap.mmap(_file.fileno(), 0, access=mmap.ACCESS_READ)).cast("d")
_time, _clock_gettime = time.time, time.clock_gettime

time.time = lambda: _time() + _shifts[0]
time.time_ns = lambda: int(time.time() * 1e9)
time.clock_gettime = lambda clock: _clock_gettime(clock) + (_shifts[1] if clock == time.CLOCK_BOOTTIME else 0)
