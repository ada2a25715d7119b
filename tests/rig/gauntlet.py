"""Run the scenarios against a real OpenCode server and print a score. Exits 1 if any fails.

KEEPALIVE names the product's command (default: the one installed beside this Python).
"""

from __future__ import annotations

import argparse
import contextlib
import importlib
import inspect
import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from .daemon import Daemon
from .model import Json, ScriptedModel
from .opencode import OpenCode
from .world import BUDGET, FINISH, Scenario, World

MS = int(BUDGET * 1000)
OPTIONS = {"intervalMs": 1000, "stallMs": MS, "bashQuickStallMs": MS, "retryDelayMs": 1000}
ASK_FIRST = {"permission": {"bash": {"*": "allow", "touch guarded*": "ask"}}}


def scenarios(module: str) -> list[Scenario]:
    found = importlib.import_module(f".{module}", __package__)
    functions = filter(inspect.isfunction, vars(found).values())
    return [f for f in functions if f.__module__ == found.__name__ and f.__name__[0] != "_"]


def attempt(scenario: Scenario, world: World, delay: float) -> str | None:
    """Run one scenario; return why it failed."""
    time.sleep(delay)
    try:
        scenario(world)
    except (AssertionError, OSError) as failure:
        return str(failure)
    finally:
        for run in world.runs:
            with contextlib.suppress(OSError):
                world.opencode.interrupt(run.session)
    return None


def run_together(batch: list[Scenario], generation: int, config: Json, supervised: bool) -> list[str | None]:
    with ScriptedModel() as model, OpenCode(generation, model.url, ASK_FIRST | config) as opencode:
        warm_up = World("warm-up", model, opencode, None, [])
        warm_up.begin([warm_up.shell("true"), warm_up.read("a.txt")], FINISH).reaches(2)
        with Daemon(opencode, OPTIONS, "--recover") if supervised else contextlib.nullcontext() as daemon:
            worlds = [World(s.__name__, model, opencode, daemon, []) for s in batch]
            with ThreadPoolExecutor(len(batch)) as pool:
                return list(pool.map(attempt, batch, worlds, [0.4 * i for i in range(len(batch))]))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("generation", type=int, choices=(1, 2))
    parser.add_argument("names", nargs="*", help="scenarios to run (default: all)")
    parser.add_argument("--set", action="append", help="a module of scenarios (default: faults, healthy)")
    parser.add_argument("--without-daemon", action="store_true", help="score OpenCode by itself, or with a plugin")
    parser.add_argument("--opencode-config", type=json.loads, default={}, help="JSON merged into opencode.json")
    args = parser.parse_intermixed_args()

    scores, failed = [], False
    for module in args.set or ["faults", "healthy"]:
        chosen = [s for s in scenarios(module) if not args.names or s.__name__ in args.names]
        shared = [s for s in chosen if not hasattr(s, "alone")]
        passed = 0
        for batch in filter(None, [shared, *([s] for s in chosen if s not in shared)]):
            results = run_together(batch, args.generation, args.opencode_config, not args.without_daemon)
            for scenario, failure in zip(batch, results, strict=True):
                print(f"FAIL {scenario.__name__}: {failure}" if failure else f"ok   {scenario.__name__}", flush=True)
            passed += results.count(None)
        if chosen:
            scores.append(f"{module} {passed}/{len(chosen)}")
        failed |= passed < len(chosen)
    print(f"OpenCode {args.generation}.x: {', '.join(scores) or 'no such scenario'}")
    return int(failed or not scores)


if __name__ == "__main__":
    sys.exit(main())
