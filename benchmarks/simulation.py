"""Plays seeded runs of the real core and recovery against a modelled server: `python -m benchmarks.simulation [RUNS]`.

A second argument names the first seed, so `1 4711` plays that one run again.
"""

import sys
import time

from tests.simulation.world import simulate

RUNS = 100_000
SHOWN = 20


def main() -> None:
    runs = int(sys.argv[1]) if len(sys.argv) > 1 else RUNS
    first = int(sys.argv[2]) if len(sys.argv) > 2 else 0
    began = time.perf_counter()
    fouls, tally = simulate(range(first, first + runs))
    seconds = time.perf_counter() - began
    for name, count in sorted(tally.items()):
        print(f"{name:28}{count:8}")
    for seed, found in list(fouls.items())[:SHOWN]:
        print(f"seed {seed}: {found[0]}")
    print(f"{runs} runs in {seconds:.0f} s; {len(fouls)} with a violation (target: 0)")
    sys.exit(bool(fouls))


if __name__ == "__main__":
    main()
