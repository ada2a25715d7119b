"""One daemon on a real server of each generation, through its proxy, under a steady mix of work and faults.

    python -m benchmarks.soak [MINUTES]

Short runs first fill the table of idle sessions. After the first third, memory and file descriptors must stay flat.
"""

import argparse
import statistics
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import count, takewhile

import psutil

from keepalive_daemon.config import UPSTREAMS
from keepalive_daemon.core.sessions import RESTING
from tests.rig.daemon import Daemon
from tests.rig.model import Reply, ScriptedModel, hang, pause, say
from tests.rig.opencode import OpenCode, free_port, until
from tests.rig.world import DONE, FINISH, World

from .measure import check, cpu_seconds, resident_mib

BUDGET_MS, SAMPLE_S, REST_S = 4000, 2, 1
SLACK_MIB, SLACK_DESCRIPTORS = 0.25, 2
TALK = [step for number in range(100) for step in (say(f" w{number}"), pause(0.02))]
MIX = ("healthy", "stalled model", "healthy", "stalled subagent", "hung command", "empty answer", "server restart")


def replies(kind: str, world: World) -> list[Reply]:
    match kind:
        case "stalled model" | "server restart":
            return [[say("Half"), hang()]]
        case "stalled subagent":
            return [[world.subagent("child", [hang()], FINISH)]]
        case "hung command":
            return [[world.shell(f"cat {world.pipe()}")]]
        case "empty answer":
            return [[]]
    return [[*TALK, world.read("a.txt")], [world.shell("ls")]]


def warm_up(model: ScriptedModel, opencode: OpenCode) -> None:
    for number in range(RESTING):
        run = World(f"short-{opencode.generation}-{number}", model, opencode, None, []).begin(FINISH)
        run.reaches(1)
        until(lambda run=run: not run.busy(), 60)


def work(model: ScriptedModel, opencode: OpenCode, end: float) -> Counter[tuple[str, bool]]:
    """Counts the runs of each kind, by whether they finished."""
    runs: Counter[tuple[str, bool]] = Counter()
    for number in takewhile(lambda _: time.monotonic() < end, count()):
        kind, world = MIX[number % len(MIX)], World(f"run-{opencode.generation}-{number}", model, opencode, None, [])
        run = world.begin(*replies(kind, world), FINISH)
        try:
            if kind == "server restart":
                run.reaches(1)
                time.sleep(1)
                opencode.kill()
                opencode.start()
            until(lambda run=run: time.sleep(0.5) or DONE in str(opencode.transcript(run.session)), 60)
            runs[kind, True] += 1
        except TimeoutError:
            runs[kind, False] += 1
            opencode.interrupt(run.session)
        opencode.events.clear()
        time.sleep(REST_S)
    return runs


def trend(what: str, samples: list[float], slack: float) -> None:
    third = len(samples) // 3
    middle, last = statistics.median(samples[third : 2 * third]), statistics.median(samples[2 * third :])
    slope = statistics.linear_regression(range(len(samples) - third), samples[third:]).slope * 3600 / SAMPLE_S
    figures = f"{what}: {middle:.2f} in the middle third, {last:.2f} in the last, {slope:+.2f} an hour"
    check(f"{figures}, at most {max(samples):.1f}", last - middle <= slack)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("minutes", nargs="?", type=float, default=30)
    minutes, port = parser.parse_args().minutes, free_port()
    print(f"Soak for {minutes:g} minutes. Target: flat, within {SLACK_MIB} MiB and {SLACK_DESCRIPTORS} descriptors.")
    with ExitStack() as opened:
        model = opened.enter_context(ScriptedModel())
        servers = [opened.enter_context(OpenCode(each, f"http://127.0.0.1:{port}/openai")) for each in (1, 2)]
        proxy = {"port": port, "upstreams": dict.fromkeys(UPSTREAMS, model.url)}
        options = {"stallMs": BUDGET_MS, "bashQuickStallMs": BUDGET_MS, "proxy": proxy}
        daemon = opened.enter_context(Daemon(servers[0], options, "--url", servers[1].url, "--recover"))
        with ThreadPoolExecutor() as pool:
            list(pool.map(partial(warm_up, model), servers))
            pid, began, mib, descriptors = daemon.process.pid, time.monotonic(), [], []
            cpu_before = cpu_seconds(pid)
            workers = [pool.submit(work, model, server, began + minutes * 60) for server in servers]
            while time.monotonic() < began + minutes * 60:
                time.sleep(SAMPLE_S)
                mib.append(resident_mib(pid))
                descriptors.append(psutil.Process(pid).num_fds())
                if len(mib) % (60 // SAMPLE_S) == 0:
                    print(f"  minute {len(mib) * SAMPLE_S // 60}: {mib[-1]:.2f} MiB, {descriptors[-1]} descriptors")
        for server, worker in zip(servers, workers, strict=True):
            runs = worker.result()
            lost = [f"{number} lost to {kind}" for (kind, finished), number in runs.items() if not finished]
            check(", ".join([f"{server.generation}.x: {runs.total()} runs", *lost]), not lost)
        outcomes = Counter(beat["outcome"] for beat in daemon.heartbeats() if "outcome" in beat)
        load = (cpu_seconds(pid) - cpu_before) / (time.monotonic() - began)
        print(f"  recoveries: {dict(outcomes)}; {load:.2%} of a core")
        trend("MiB", mib, SLACK_MIB)
        trend("descriptors", descriptors, SLACK_DESCRIPTORS)
        check(f"peak: {daemon.peak_mib():.0f} MiB (target: 60)", daemon.peak_mib() <= 60)


if __name__ == "__main__":
    main()
