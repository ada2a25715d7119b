"""Sessions come and go through `replay`, and its memory must stay flat.

    python -m benchmarks.churn [SESSIONS]

A million healthy sessions by default, and a fifth as many of each other kind. The generations take turns.
"""

import argparse
import subprocess
import tempfile
from collections.abc import Callable, Iterator

from msgspec.json import encode

from tests.rig.daemon import command

from .measure import check, cpu_seconds, resident_mib, running
from .shapes import SHAPES, Json, Shape, name

START_MS, SESSION_MS = 1_785_240_000_000, 200
SLACK_MIB = 2
SESSION, ROOT = name(1), "ses_root"

Life = Callable[[Shape], list[Json]]


def healthy(shape: Shape) -> list[Json]:
    return [*shape.start(SESSION), shape.delta(SESSION, "Done."), *shape.end(SESSION)]


def subagent(shape: Shape) -> list[Json]:
    child = [*shape.start(SESSION, ROOT), shape.delta(SESSION, "Done."), *shape.end(SESSION)]
    return [shape.delta(ROOT, f" {SESSION}"), *child]


ODD: dict[str, Life] = {
    "never go idle": lambda shape: [*shape.start(SESSION), shape.delta(SESSION, "Half")],
    "end empty": lambda shape: [*shape.start(SESSION), *shape.end(SESSION)],
    "are deleted": lambda shape: [*shape.start(SESSION), shape.event("session.deleted", sessionID=SESSION)],
    "are subagents of one root": subagent,
}


def recording(life: Life, numbers: range) -> Iterator[bytes]:
    """The lines of each session."""
    forms = [b"".join(encode({"unixMs": "@", "event": event}) + b"\n" for event in life(shape)) for shape in SHAPES]
    placeholder = SESSION.removeprefix("ses_").encode()
    for number in numbers:
        lines = forms[number % len(forms)].replace(placeholder, b"%026d" % number)
        yield lines.replace(b'"@"', b"%d" % (START_MS + number * SESSION_MS))


def churn(what: str, life: Life, sessions: int) -> None:
    with (
        tempfile.TemporaryDirectory() as home,
        running(
            [*command(), "replay", "/dev/stdin"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, env={"HOME": home}
        ) as replay,
    ):
        sizes = []
        for part in (range(sessions // 10), range(sessions // 10, sessions)):
            replay.stdin.writelines(recording(life, part))
            replay.stdin.flush()
            sizes.append(resident_mib(replay.pid))
        each_us = cpu_seconds(replay.pid) / sessions * 1e6
        replay.stdin.close()
        assert replay.wait() == 0
    figures = f"{sessions:,} that {what}: {sizes[1]:.1f} MiB, baseline {sizes[0]:.1f}; {each_us:.0f} µs a session"
    check(figures, sizes[1] <= sizes[0] + SLACK_MIB)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sessions", nargs="?", type=int, default=1_000_000)
    sessions = parser.parse_args().sessions
    print(f"Sessions through replay. Target: flat memory (within {SLACK_MIB} MiB). Baseline: after a tenth of them.")
    churn("are healthy", healthy, sessions)
    for what, life in ODD.items():
        churn(what, life, sessions // 5)


if __name__ == "__main__":
    main()
