"""What the benchmarks share: clocks for other processes, and the line that says whether a target is met. Linux only."""

import statistics
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import psutil

MISSED = "MISSED"
# A child's peak memory starts from its parent's, so a small process in between starts the command.
LAUNCH = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
mib = used.ru_maxrss >> (20 if sys.platform == "darwin" else 10)
print(time.perf_counter() - start, used.ru_utime + used.ru_stime, mib)
"""


class Cost(NamedTuple):
    seconds: float
    cpu: float
    mib: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s ({self.cpu:.2f} s CPU, {self.mib:.0f} MiB)"


def check(figures: str, met: bool) -> None:
    print(f"  {figures}: {'met' if met else MISSED}", flush=True)


def cpu_seconds(pid: int) -> float:
    """To the nanosecond, and with threads that have ended. The clock id is what clock_getcpuclockid(3) gives."""
    return time.clock_gettime(~pid << 3 | 2)


def cpu_shares(pids: Sequence[int], seconds: float) -> list[float]:
    """The share of a core that each process takes during the same next few seconds."""
    before, began = [cpu_seconds(pid) for pid in pids], time.monotonic()
    time.sleep(seconds)
    return [(cpu_seconds(pid) - used) / (time.monotonic() - began) for pid, used in zip(pids, before, strict=True)]


def resident_mib(pid: int) -> float:
    return psutil.Process(pid).memory_info().rss / 2**20


def cost(arguments: Sequence[Any], runs: int = 3, **options: Any) -> Cost:
    """The median of a few runs of a command that must succeed."""
    launch = [sys.executable, "-c", LAUNCH, *map(str, arguments)]
    answers = [map(float, subprocess.check_output(launch, **options).split()) for _ in range(runs)]
    return Cost(*map(statistics.median, zip(*answers, strict=True)))


def spread(ms: Sequence[float]) -> str:
    return f"median {statistics.median(ms):.0f} ms, worst {max(ms):.0f} ms"


@contextmanager
def running(arguments: Sequence[Any], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(arguments, **options) as process:
        try:
            yield process
        finally:
            process.kill()
