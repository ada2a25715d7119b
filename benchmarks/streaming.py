"""What it costs to follow 20 real sessions that stream 50 tokens a second."""

import time

from tests.rig.daemon import Daemon
from tests.rig.model import ScriptedModel, pause, say
from tests.rig.opencode import OpenCode, until

from .measure import check, cpu_shares
from .reader import reader

SESSIONS, TOKENS_PER_SECOND, SECONDS = 20, 50, 15


def stream(generation: int) -> None:
    answer = [step for n in range(120 * TOKENS_PER_SECOND) for step in (say(f" w{n}"), pause(1 / TOKENS_PER_SECOND))]
    with (
        ScriptedModel() as model,
        OpenCode(generation, model.url) as opencode,
        Daemon(opencode, {}, "--recover") as daemon,
        reader(opencode) as baseline,
    ):
        for _ in range(SESSIONS):
            opencode.begin(model.script("talk", answer))
        until(lambda: len(model.seen("talk")) == SESSIONS, 60, "every session's request")
        time.sleep(3)
        known = len(opencode.events)
        ours, theirs = cpu_shares([daemon.process.pid, baseline], SECONDS)
        rate, mib = (len(opencode.events) - known) / SECONDS, daemon.peak_mib()
        check(
            f"{generation}.x, {rate:.0f} events a second: {ours:.2%} of a core, baseline {theirs:.2%}, "
            f"ratio {ours / theirs:.2f}; {mib:.0f} MiB",
            ours <= theirs / 2 and mib <= 60,
        )


def main() -> None:
    print(f"{SESSIONS} real sessions at {TOKENS_PER_SECOND} tokens a second. Target: half the baseline's CPU, 60 MiB.")
    print("Baseline: httpx-sse and json.loads, on the same server at the same time.")
    for generation in (1, 2):
        stream(generation)


if __name__ == "__main__":
    main()
