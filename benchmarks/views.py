"""`status`, `report` and `emit` on large inputs, each beside a baseline and its target."""

import os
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

from .measure import check, cost
from .shapes import name

URL = "http://127.0.0.1:4096"
LOG_BYTES = 64 << 20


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
        drawn, as_json = (cost([*command(), "report", *flags], 1) for flags in ([], ["--json"]))
        met = all(each.seconds <= 3 and each.mib <= 100 for each in (drawn, as_json))
        check(f"{kind}: {drawn}; --json {as_json}; baseline {cost(bare, 1)}", met)
    log.unlink()


def status() -> None:
    print(f"status. Target: 0.4 s for each 1,000 sessions. Baseline, --help: {cost([*command(), '--help'], 5)}")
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
            took = cost([*command(), "status"], 5)
            check(f"{size:,} sessions: {took}", took.seconds <= 0.4 * max(1, size / 1000))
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
