"""From the end of a budget to the `stall` line, and to the model's next request, on real servers."""

import statistics
import time

from tests.rig.daemon import Daemon
from tests.rig.model import ScriptedModel, hang, pause, say
from tests.rig.opencode import OpenCode, until
from tests.rig.world import FINISH, Run, World

from .measure import check, spread

BUDGET_MS, ROUNDS = 1500, 9
LAST_WORD = "halfway"


def hung(model: ScriptedModel, opencode: OpenCode, name: str, tokens: int) -> tuple[Run, float]:
    """A run whose model streams and then hangs, and when another reader got its last word."""
    known = len(opencode.events)
    talk = [step for n in range(tokens) for step in (say(f" w{n}"), pause(0.02))]
    run = World(name, model, opencode, None, []).begin([*talk, say(LAST_WORD), hang()], FINISH)
    return run, until(lambda: [at for at, event in opencode.events[known:] if LAST_WORD in str(event)], 60)[0]


def next_request(run: Run) -> float:
    run.reaches(2)
    until(lambda: not run.busy(), 30, "the run's end")
    return run.requests[1].at


def bare_calls(opencode: OpenCode, session: str) -> None:
    """The least that continues a run without a trace: no recheck, no journal, no care for a person's messages."""
    opencode.interrupt(session)
    if opencode.generation == 1:
        while session in opencode.busy():
            pass
        broken = opencode.transcript(session)[-1]["info"]["id"]
        opencode.api("DELETE", f"/session/{session}/message/{broken}")
        opencode.api("POST", f"/session/{session}/prompt_async", {"parts": [], "agent": "build"})
    else:
        opencode.api("POST", f"/api/experimental/session/{session}/wait")
        broken = next(each["id"] for each in opencode.transcript(session) if each["type"] == "assistant")
        opencode.api("POST", f"/api/session/{session}/revert/stage", {"messageID": broken, "files": False})
        opencode.api("POST", f"/api/session/{session}/revert/commit")
        opencode.api("POST", f"/api/session/{session}/prompt", {"text": ""})


def recoveries(generation: int) -> None:
    bare, reported, resumed = [], [], []
    with (
        ScriptedModel() as model,
        OpenCode(generation, model.url) as opencode,
    ):
        opencode.begin(model.script("warm", FINISH))
        until(lambda: model.seen("warm") and not opencode.busy(), 60, "the first run")
        with Daemon(opencode, {"stallMs": BUDGET_MS}, "--recover") as daemon:
            for n in range(ROUNDS):  # in turns, so that both meet the same load
                run, _ = hung(model, opencode, f"bare-{n}", 10 + n)
                began = time.time()
                bare_calls(opencode, run.session)
                bare.append((next_request(run) - began) * 1000)
                run, spoke = hung(model, opencode, f"daemon-{n}", 10 + n)
                due_ms = spoke * 1000 + BUDGET_MS
                resumed.append(next_request(run) * 1000 - due_ms)
                reported.append(daemon.heartbeats(trigger="stall", sessionID=run.session)[0]["unixMs"] - due_ms)
    ratio = statistics.median(resumed) / statistics.median(bare)
    check(f"{generation}.x, to the stall line: {spread(reported)}", max(reported) <= 100)
    check(f"{generation}.x, to the request: {spread(resumed)}; baseline {spread(bare)}; ratio {ratio:.1f}", ratio <= 4)


def main() -> None:
    print("From a budget's end. Target: the stall line in 100 ms; the model's next request in 4 times the baseline.")
    print("Baseline: the bare API calls that continue a run.")
    for generation in (1, 2):
        recoveries(generation)


if __name__ == "__main__":
    main()
