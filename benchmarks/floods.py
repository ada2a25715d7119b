"""Real servers at full speed. After each flood the model hangs, and the stall line tells when we read its last words.

The line's own time does not: 1.x may pause for seconds in a flood, and a pause that ends well lengthens the budget.
"""

import json

import psutil

from tests.rig.daemon import Daemon
from tests.rig.model import Reply, ScriptedModel, hang, say
from tests.rig.opencode import OpenCode, until
from tests.rig.world import World

from .measure import check, cpu_seconds
from .reader import reader

BUDGET_MS = 6000
LAST_WORDS = "Those were the last words."
OPTIONS = {"stallMs": BUDGET_MS, "toolStallMsByTool": {"bash": BUDGET_MS}, "bashQuickStallMs": BUDGET_MS}


def flood(what: str, world: World, *replies: Reply) -> None:
    opencode = world.opencode
    with Daemon(opencode, OPTIONS) as daemon, reader(opencode) as baseline:
        pids = daemon.process.pid, baseline

        def connections() -> set[int]:
            found = psutil.Process(daemon.process.pid).net_connections()
            return {each.laddr.port for each in found if each.status == psutil.CONN_ESTABLISHED}

        opencode.events.clear()
        before, used = connections(), [cpu_seconds(pid) for pid in pids]
        run = world.begin(*replies)
        [stall, *_] = until(lambda: daemon.heartbeats(trigger="stall", sessionID=run.session), 600, "the stall")
        ours, theirs = (cpu_seconds(pid) - then for pid, then in zip(pids, used, strict=True))
        sizes = [(at, len(text := json.dumps(event)), LAST_WORDS in text) for at, event in opencode.events.copy()]
        ended = next((at for at, _, last in sizes if last), float("inf"))
        late = stall["unixMs"] - stall["stalledForMs"] - ended * 1000
        kept, mib = bool(before & connections()), daemon.peak_mib()
        check(
            f"{opencode.generation}.x, {what} ({len(sizes):,} events, {sum(size for _, size, _ in sizes) / 1e6:.1f} MB"
            f" in {ended - sizes[0][0]:.0f} s): {ours:.2f} s CPU, baseline {theirs:.2f} s; {mib:.0f} MiB; "
            f"{'never dropped' if kept else 'dropped'}; the first stall's silence began {late:+.0f} ms from the end",
            kept and abs(late) < 1000 and stall["stalledForMs"] >= BUDGET_MS and mib <= 80,
        )
        opencode.interrupt(run.session)


def main() -> None:
    print("Floods. Target: keeps up (within 1 s), never dropped, no false stall, 80 MiB.")
    print("Baseline: httpx-sse and json.loads, on the same server at the same time.")
    end = [say(LAST_WORDS), hang()]
    for generation in (1, 2):
        with ScriptedModel() as model, OpenCode(generation, model.url) as opencode:
            opencode.begin(model.script("warm", [say("Hello")]))
            until(lambda: model.seen("warm") and not opencode.busy(), 60, "the first run")
            deltas, output = (World(name, model, opencode, None, []) for name in ("deltas", "output"))
            flood("50,000 deltas", deltas, [*(say(f" w{n}") for n in range(50_000)), *end])
            flood("100 MB of output", output, [output.shell("seq 99999999 | head -c 100000000")], end)


if __name__ == "__main__":
    main()
