"""`status`, `report` and `emit` on large inputs, each beside a baseline and its target."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path

from anyio.from_thread import start_blocking_portal

from keepalive_daemon import paths
from keepalive_daemon.config import Config
from keepalive_daemon.core.beats import Beat
from keepalive_daemon.core.status import DaemonStatus, ServerStatus, SessionStatus
from keepalive_daemon.host import control, control_client
from keepalive_daemon.outputs.envelope import line
from keepalive_daemon.outputs.hub import Outputs
from tests.rig.daemon import command
from tests.rig.opencode import until

URL = "http://127.0.0.1:4096"
LOG_BYTES = 64 << 20
# A child's peak memory starts from its parent's, so a small process in between starts the command.
LAUNCH = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
mib = used.ru_maxrss >> (20 if sys.platform == "darwin" else 10)
print(time.perf_counter() - start, used.ru_utime + used.ru_stime, mib)
"""


def measure(arguments: list[str], runs: int = 1) -> str:
    answers = [subprocess.check_output([sys.executable, "-c", LAUNCH, *arguments]) for _ in range(runs)]
    seconds, cpu, mib = sorted([float(word) for word in answer.split()] for answer in answers)[runs // 2]
    return f"{seconds:.2f} s ({cpu:.2f} s CPU, {mib:.0f} MiB)"


def name(number: int) -> str:
    return f"ses_{number:026}"


def ordinary(number: int) -> Iterator[Beat]:
    yield Beat("event", name(number // 200), event_type="message.part.delta")
    if number % 500 == 0:
        yield from rescues(number // 200)


def rescues(number: int) -> Iterator[Beat]:
    yield Beat("stall", name(number), reason="model", stalled_for_ms=120_000, detail="The model was silent for 2m.")
    for outcome in (None, "recovered"):
        yield Beat("stall.recovery", name(number), reason="model", action="abort-continue", attempt=1, outcome=outcome)


LOGS: dict[str, tuple[Callable[[int], Iterator[Beat]], Config]] = {
    "ordinary": (ordinary, Config()),
    "all rescues": (rescues, Config()),
    "all rescues, no ids or details": (rescues, Config(include_details=False, include_session_id=False)),
    "a new stalled session a line": (lambda n: iter([Beat("stall", name(n))]), Config(include_details=False)),
    "all stalls, no ids or details": (
        lambda n: iter([Beat("stall")]),
        Config(include_details=False, include_session_id=False),
    ),
}


def report(log: Path) -> None:
    print("report on 64 MiB. Target: 3 s and 100 MiB. Baseline: json.loads of each line.")
    for kind, (beats, config) in LOGS.items():
        with log.open("wb") as stream:
            for number in count():
                stream.writelines(line(beat, URL, 1785240000000 + number * 10_000, config) for beat in beats(number))
                if stream.tell() >= LOG_BYTES:
                    break
        bare = [sys.executable, "-c", "import json,sys\nfor line in open(sys.argv[1]): json.loads(line)", str(log)]
        drawn, as_json = (measure([*command(), "report", *flags]) for flags in ([], ["--json"]))
        print(f"  {kind}: {drawn}; --json {as_json}; baseline {measure(bare)}")
    log.unlink()


def status() -> None:
    print(f"status. Target: 0.4 s at 1,000 sessions. Baseline, --help: {measure([*command(), '--help'], 5)}")
    for size in (10, 1000, 10_000):
        sessions = [
            SessionStatus(name(n), name(n - n % 4) if n % 4 else None, f"Überarbeite 模块 {n}", "model", "no tool",
                          n * 100, 120_000, 0, 0.4, False, [])
            for n in range(size)
        ]  # fmt: skip
        view = DaemonStatus(os.getpid(), None, [ServerStatus(URL, "1.19.5", True, True, False, None, sessions)])
        with start_blocking_portal() as portal:
            serving = portal.start_task_soon(control.Control(lambda view=view: view, lambda *_: True).serve)
            until(control_client.statuses, 10)
            print(f"  {size:,} sessions: {measure([*command(), 'status'], 5)}")
            serving.cancel()


def emit(beats: int = 10_000) -> None:
    beat = Beat("event", name(1), event_type="message.part.delta")
    outputs = Outputs(Config())
    start = time.perf_counter()
    for _ in range(beats):
        outputs.emit(URL, beat)
    took = time.perf_counter() - start
    outputs.close()
    print(f"emit: {took / beats * 1e6:.0f} microseconds of the event loop for a heartbeat.")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(XDG_STATE_HOME=folder, XDG_CONFIG_HOME=folder)
        status()
        report(paths.private_dir() / "heartbeat.ndjson")
        emit()


if __name__ == "__main__":
    main()
