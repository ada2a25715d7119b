"""Runs the benchmarks that take a few minutes at most, or those named. Exits 1 if one fails or misses a target."""

import argparse
import subprocess
import sys

from .measure import MISSED

QUICK = ("streaming", "floods", "latency", "idle", "discovery", "fleet", "churn", "commands", "views", "proxy")


def passes(name: str) -> bool:
    print(f"\n== {name}", flush=True)
    missed = False
    with subprocess.Popen([sys.executable, "-um", f"benchmarks.{name}"], stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout:
            print(line, end="", flush=True)
            missed |= MISSED in line
    return not missed and process.returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", default=QUICK, metavar="NAME", help=f"default: {' '.join(QUICK)}")
    failed = [name for name in parser.parse_args().names if not passes(name)]
    print(f"\nFailed or missed a target: {', '.join(failed)}." if failed else "\nNo target was missed.")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
