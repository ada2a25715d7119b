"""Shell classes and loop detection, measured on commands and tool calls from real agent runs.

    python -m benchmarks.datasets COMMANDS.jsonl RUNS.jsonl

A line of COMMANDS is {"command", "seconds"}. A line of RUNS is {"agent", "calls": [{"tool", "input", "output_hash"}]}.
`seconds` and `output_hash` are null where they are not known.
"""

import argparse
import json
import time
from collections import Counter
from itertools import groupby
from pathlib import Path

from keepalive_daemon.core.repeats import Steps, make_call
from keepalive_daemon.core.shell import classify

ALWAYS_QUICK = frozenset(
    """cat head tail wc echo printf true false pwd which type basename dirname realpath readlink ls stat file test [
    mkdir rm mv cp touch chmod ln uniq sort tr cut tee diff cmp grep rg ag ack sed awk jq yq""".split()  # noqa: SIM905
)


def rows(path: Path) -> list[dict]:
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def by_first_word(command: str) -> bool:
    return next(iter(command.split()), "") in ALWAYS_QUICK


def commands(path: Path) -> None:
    timed = [row for row in rows(path) if row["seconds"] is not None]
    fast = sum(row["seconds"] < 1 for row in timed)
    print(f"{len(timed)} timed commands, {fast} under 1 s. Target: 67% of those quick, and none quick over 60 s")
    for name, is_quick in (("first word", by_first_word), ("classify", lambda command: classify(command).quick)):
        start = time.process_time()
        seconds = [row["seconds"] for row in timed if is_quick(row["command"])]
        each = (time.process_time() - start) / len(timed) * 1e6
        print(
            f"  {name:10} {sum(s < 1 for s in seconds) / fast:6.1%} quick, {sum(s > 60 for s in seconds)} over 60 s,"
            f" slowest {max(seconds, default=0):.1f} s, {each:.0f} µs a command"
        )


def runs(path: Path) -> None:
    counts: dict[str, Counter] = {}
    for run in rows(path):
        calls = [
            # A result that is not known equals no other.
            make_call(call["tool"].replace("Bash", "bash"), call["input"], call["output_hash"] or index)
            for index, call in enumerate(run["calls"])
        ]
        steps = Steps()
        polls = {repeat.poll for index, call in enumerate(calls) if (repeat := steps.add([call], index))}
        # The baseline compares the raw calls, so that it owes nothing to the code under test.
        in_a_row = groupby(run["calls"], lambda call: (call["tool"], call["input"], call["output_hash"]))
        five = any(key[2] is not None and len(list(group)) >= 5 for key, group in in_a_row)
        counts.setdefault(run["agent"], Counter()).update(
            runs=1, five=five, loop=False in polls, poll=polls == {True}, missed=five and not polls
        )
        counts[run["agent"]]["spared"] += five and polls == {True}
    print("Runs. Target: no loop in claude-code or opencode, and no run with five equal calls and results missed")
    print(f"  {'agent':14} runs  loop  only polls  five equal  of those: polls  missed")
    for agent, n in sorted(counts.items()):
        print(
            f"  {agent:14} {n['runs']:4} {n['loop']:5} {n['poll']:11} {n['five']:11} {n['spared']:16} {n['missed']:7}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("commands", type=Path)
    parser.add_argument("runs", type=Path)
    paths = parser.parse_args()
    commands(paths.commands)
    runs(paths.runs)


if __name__ == "__main__":
    main()
