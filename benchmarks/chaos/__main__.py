"""Plays the runs and prints the figures. Exits 1 if the daemon misses a target."""

import argparse
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path
from random import Random

from tests.rig.daemon import Daemon
from tests.rig.gauntlet import ASK_FIRST, OPTIONS
from tests.rig.model import ScriptedModel
from tests.rig.opencode import OpenCode
from tests.rig.world import BUDGET

from . import __doc__ as about
from .plans import Plan, Task, draw
from .report import report
from .run import Run
from .stage import Stage

AT_ONCE = 24
START_EVERY_S = 1.0
RUNS_PER_CRASH = 100
STARVING_S = 5 * BUDGET


def play(stage: Stage, runs: list[Run]) -> None:
    dice = Random(stage.seed)
    crash_after = sorted(dice.sample(range(len(runs)), -(-len(runs) // RUNS_PER_CRASH)))
    slots = threading.Semaphore(AT_ONCE)

    def crash_is_due() -> bool:
        return any(runs[index].began_at for index in crash_after[len(stage.crashes) :])

    with ThreadPoolExecutor(AT_ONCE + 2) as pool:
        background = [
            pool.submit(stage.feel_the_load),
            pool.submit(stage.kill_things, crash_is_due, lambda: any(run.waiting_for > STARVING_S for run in runs)),
        ]
        try:
            playing = []
            for run in runs:
                slots.acquire()
                stage.wait_for_calm(2)
                for job in filter(lambda job: job.done(), background):
                    job.result()
                playing.append(pool.submit(run.play))
                playing[-1].add_done_callback(lambda _: slots.release())
                time.sleep(START_EVERY_S)
            for job in playing:
                job.result()
        finally:
            stage.over.set()
        for job in background:
            job.result()
    time.sleep(2 * BUDGET)  # for whatever might still wake a run that has ended


def main() -> int:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.chaos", description=about, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("generation", type=int, choices=(1, 2))
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--without-daemon", action="store_true", help="score OpenCode by itself")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="write each failed run's timeline there")
    args = parser.parse_args()
    if args.runs < 1:
        parser.error("--runs must be 1 or more")

    began = time.monotonic()
    with ScriptedModel() as model, OpenCode(args.generation, model.url, ASK_FIRST) as opencode:
        stage = Stage(args.seed, model, opencode)
        for project in range(len(stage.projects)):  # OpenCode loads each project and provider at its first use
            Run(Plan(f"warm-up{project}", "healthy", project == 1, project, [Task(), Task()]), stage).play()
        with nullcontext() if args.without_daemon else Daemon(opencode, OPTIONS, "--recover") as stage.daemon:
            runs = [Run(draw(args.seed, number), stage) for number in range(args.runs)]
            play(stage, runs)
            who = "alone" if args.without_daemon else "with the daemon"
            took = time.monotonic() - began
            print(f"OpenCode {args.generation}.x {who}: {args.runs} runs, seed {args.seed}, {took:.0f} s")
            met = report(stage, runs, args.keep)
    return 0 if met or args.without_daemon else 1


if __name__ == "__main__":
    sys.exit(main())
