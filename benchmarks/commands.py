"""How fast commands start, and how they grow with ten times the input.

What `run` holds is measured in `fleet`. The figures for `wrap` include the OpenCode that it starts.
"""

import asyncio
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace

from anyio.from_thread import start_blocking_portal

from keepalive_daemon.config import Config
from keepalive_daemon.outputs.envelope import line
from tests.rig.daemon import Daemon, command
from tests.rig.model import ScriptedModel, hang, say
from tests.rig.opencode import OpenCode, until
from tests.rig.world import World
from tests.wrap.stage import Stage

from . import churn, views
from .measure import Cost, check, cost
from .shapes import SHAPES, name
from .simulated import Server

GROWTH = 10


def ours(home: Path, *arguments: object, runs: int = 3, **options: object) -> Cost:
    return cost([*command(), *arguments], runs, **{"env": {"HOME": str(home)}} | options)


def replay(home: Path, sessions: int) -> Cost:
    (file := home / "recording").write_bytes(b"".join(churn.recording(churn.healthy, range(sessions))))
    return ours(home, "replay", file)


def configured(*arguments: str) -> Callable[[Path, int], Cost]:
    def read(home: Path, keys: int) -> Cost:
        budgets = "".join(f'  "tool_{number}": 60000, // a "comment"\n' for number in range(keys))
        (file := home / "config.jsonc").write_text(f'{{"toolStallMsByTool": {{\n{budgets}}}}}')
        return ours(home, *arguments, "--config", file)

    return read


def classify_lines(home: Path, lines: int) -> Cost:
    commands = [f"cd src && grep -rn 'name {number}' . | head -{number}" for number in range(lines)]
    (file := home / "commands").write_text("".join(json.dumps({"command": each}) + "\n" for each in commands))
    with file.open() as stdin:
        return ours(home, "classify", "--jsonl", runs=1, stdin=stdin)


def classify(home: Path, parts: int) -> Cost:
    return ours(home, "classify", " && ".join(f"ls d{number}" for number in range(parts)))


def report(home: Path, lines: int) -> Cost:
    (state := home / ".local/state/opencode-keepalive").mkdir(parents=True)
    beats = ((number, beat) for number in range(lines) for beat in views.ordinary(number))
    log = b"".join(line(beat, views.URL, churn.START_MS + number * 1000, Config()) for number, beat in beats)
    (state / "heartbeat.ndjson").write_bytes(log)
    return ours(home, "report")


@contextmanager
def watching(home: Path, servers: int, sessions: int) -> Iterator[Daemon]:
    """A daemon on simulated servers that have this many busy sessions each."""
    with start_blocking_portal() as portal, ExitStack() as opened:
        fleet = [Server(SHAPES[number % len(SHAPES)]) for number in range(servers)]
        for place, server in enumerate(fleet):
            server.busy = [name(place * sessions + number) for number in range(sessions)]
            listener: asyncio.Server = portal.call(server.listen)
            opened.callback(portal.call, listener.close)
        others = [word for server in fleet[1:] for word in ("--url", server.url)]
        with Daemon(SimpleNamespace(home=home, url=fleet[0].url), {}, *others) as daemon:
            until(lambda: len({beat["server"] for beat in daemon.heartbeats()}) == servers, 60)
            yield daemon


def asking(*arguments: str) -> Callable[[Path, int], Cost]:
    def ask(home: Path, sessions: int) -> Cost:
        with watching(home, 1, sessions):
            return ours(home, *arguments)

    return ask


def doctor(home: Path, servers: int) -> Cost:
    with watching(home, servers, 1) as daemon:
        urls = [word for word in daemon.arguments if word.startswith("http")]
        return ours(home, "doctor", *(word for url in urls for word in ("--url", url)), cwd=home)


def resume(generation: int) -> Callable[[Path, int], Cost]:
    def after(home: Path, steps: int) -> Cost:
        with ScriptedModel() as model, OpenCode(generation, model.url) as opencode:
            world = World("long", model, opencode, None, [])
            run = world.begin(*([world.shell(f"seq {number} 999")] for number in range(steps)), [say("Half"), hang()])
            until(lambda: len(run.requests) > steps, 300, "the last step")
            opencode.interrupt(run.session)
            until(lambda: not run.busy(), 30)
            env = opencode.env | {"HOME": str(home)}
            return ours(home, "continue", run.session, "--url", opencode.url, runs=1, env=env)

    return after


def wrap(generation: int) -> Callable[[Path, int], Cost]:
    def around(home: Path, words: int) -> Cost:
        with ScriptedModel() as model, Stage(generation, model, stallMs=120_000) as stage:
            (prompt := home / "prompt").write_text(model.script("wrapped", [say("word " * words)]) + " word" * words)
            with prompt.open() as stdin:
                line = ("wrap", "--recover", "--", stage.program, "run")
                return ours(
                    home, *line, runs=1, stdin=stdin, stderr=subprocess.DEVNULL, env=stage.env, cwd=stage.project
                )

    return around


GROWING: list[tuple[str, Callable[[Path, int], Cost], int]] = [
    ("replay, sessions", replay, 2000),
    ("replay, keys of the config", configured("replay", "/dev/null"), 2000),
    ("install, keys of the config", configured("install", "--no-service"), 2000),
    ("classify, parts of a command", classify, 800),
    ("classify --jsonl, lines", classify_lines, 2000),
    ("report, lines", report, 20_000),
    ("status, sessions", asking("status"), 100),
    ("pause, sessions", asking("pause"), 100),
    ("doctor, servers", doctor, 2),
    ("continue on 1.x, steps", resume(1), 5),
    ("continue on 2.x, steps", resume(2), 5),
    ("wrap on 1.x, words of the prompt and the answer", wrap(1), 20_000),
    ("wrap on 2.x, words of the prompt and the answer", wrap(2), 20_000),
]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        print(f"Start-up. Target: 0.3 s. Baseline, Python alone: {cost([sys.executable, '-c', ''], 7)}")
        for arguments in (
            ["--help"],
            ["--version"],
            ["classify", "cd src && ls"],
            ["replay", "/dev/null"],
            ["uninstall"],
        ):
            start = ours(Path(folder), *arguments, runs=7)
            check(f"{' '.join(arguments)}: {start}", start.seconds < 0.3)
        print(
            f"{GROWTH} times the input. Target: at most {GROWTH} times the CPU and memory. Baseline: the small input."
        )
        for what, measure, size in GROWING:
            small, large = (measure(Path(tempfile.mkdtemp(dir=folder)), each) for each in (size, size * GROWTH))
            check(
                f"{what}: {size:,} in {small}, {size * GROWTH:,} in {large}",
                large.cpu <= GROWTH * small.cpu and large.mib <= GROWTH * small.mib,
            )


if __name__ == "__main__":
    main()
