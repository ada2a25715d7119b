"""Runs that go wrong. Each must end well with nobody at the keyboard."""

from __future__ import annotations

import json
import time

from .model import Json, Step, fail, finish, hang, pause, raw, say, think
from .world import BUDGET, FINISH, PATIENCE, World, alone, was_told_something


def model_never_answers(w: World) -> None:
    w.begin([hang()], FINISH).finishes(2)


def model_stops_mid_sentence(w: World) -> None:
    w.begin([w.read("a.txt")], [say("Half a sen"), hang()], FINISH).finishes(3)


def model_sends_only_keep_alives(w: World) -> None:
    w.begin([think("Hm"), *[raw(": processing"), pause(0.5)] * 200], FINISH).finishes(2)


def recovery_leaves_no_trace(w: World) -> None:
    run = w.begin([w.shell(f"echo once >> {w.file()}")], [say("Half a sen"), hang()], FINISH)
    run.finishes(3)
    assert run.history(2) == run.history(1), "the model was sent a different history"
    assert w.file().read_text() == "once\n", "a finished step ran again or was undone"


def recovery_keeps_agent_and_model(w: World) -> None:
    run = w.begin([hang()], FINISH, model="scripted/m2", agent="plan")
    run.finishes(2)
    assert run.requests[1].body["model"] == "m2", "the model changed"
    last = [m.get("info", m) for m in w.opencode.transcript(run.session)]
    assert [m["agent"] for m in last if "agent" in m][-1] == "plan", "the agent changed"


def stall_in_another_project(w: World) -> None:
    w.begin([hang()], FINISH, directory=w.opencode.new_project(w.name)).finishes(2)


def quick_command_hangs(w: World) -> None:
    run = w.begin([w.shell(f"echo once >> {w.file()}"), w.shell(f"cd . && cat {w.pipe()} | head")], FINISH)
    run.finishes(2)
    assert "echo once" in run.history(1), "the model no longer knows what it already did"


def subagent_hangs(w: World) -> None:
    run = w.begin([w.subagent("stuck", [hang()], [say("result of stuck")])], FINISH)
    run.finishes(3)
    headers = {k.lower(): v for k, v in w.subagent_requests("stuck")[0].headers.items()}
    child = headers.get("x-opencode-session-id") or headers["x-session-affinity"]  # older 1.x has only the second
    assert child in run.history(1), "the parent's next request does not name the subagent"


def one_of_two_subagents_hangs(w: World) -> None:
    working = [step for _ in range(int(3 * BUDGET)) for step in (say("."), pause(1))] + [say("result of busy")]
    run = w.begin([w.subagent("stuck", [hang()], [say("result of stuck")]), w.subagent("busy", working)], FINISH)
    run.finishes(3)
    assert "result of busy" in run.history(1), "the working subagent's result was lost"


def same_call_again_and_again(w: World) -> None:
    w.begin(lambda body: FINISH if was_told_something(body) else [pause(0.3), w.read("a.txt")]).finishes(8)


def two_calls_in_a_cycle(w: World) -> None:
    def reply(body: Json) -> list[Step]:
        turn = len(w.model.seen(w.name))
        return FINISH if was_told_something(body) else [pause(0.3), w.read("ab"[turn % 2] + ".txt")]

    w.begin(reply).finishes(14)


def loop_that_ignores_advice(w: World) -> None:
    w.begin([pause(0.3), w.read("a.txt")]).stops(20)


def same_sentence_without_end(w: World) -> None:
    babble = [think("Wait, let me check the file once more. " * 5), pause(0.1)] * 900
    w.begin(babble, FINISH).finishes(2)


def empty_answer(w: World) -> None:
    w.begin([w.read("a.txt")], [finish("stop", completion_tokens=0)], FINISH).finishes(3)


def thinking_uses_the_whole_budget(w: World) -> None:
    runaway = [think("So."), finish("STOP", candidatesTokenCount=1, thoughtsTokenCount=30_000)]
    w.begin([w.read("a.txt")], runaway, FINISH, model="google/gemini-3.5-flash").finishes(3)


def answer_cut_at_the_token_limit(w: World) -> None:
    run = w.begin([say("The first half"), finish("length")], FINISH)
    run.finishes(2)
    assert json.loads(run.history(1))[-1]["role"] != "assistant", "the request ends on the model's own turn"


def outage_outlasts_the_retries(w: World) -> None:
    refusals, seconds = (6, PATIENCE) if w.opencode.generation == 1 else (11, 120)
    w.begin(*[[fail(503, retry_after_ms="50")]] * refusals, FINISH).finishes(refusals + 1, seconds)


@alone
def requests_in_a_storm(w: World) -> None:
    run = w.begin([say("x"), finish("no-such-reason")])
    if w.opencode.generation == 1:
        run.stops(40)
    else:  # 2.x backs off by itself
        run.rests(11, 3 * BUDGET)


@alone
def server_is_killed_mid_run(w: World) -> None:
    run = w.begin([w.shell(f"echo once >> {w.file()}")], [say("Half a sen"), hang()], FINISH)
    run.reaches(2)
    time.sleep(1)
    w.opencode.kill()
    w.opencode.start()
    run.finishes(3)
    assert w.file().read_text() == "once\n", "a finished step ran again"


@alone
def stall_began_while_the_supervisor_was_down(w: World) -> None:
    if w.supervisor:
        w.supervisor.kill()
    run = w.begin([say("Half a sen"), hang()], FINISH, directory=w.opencode.new_project(w.name))
    run.reaches(1)
    if w.supervisor:
        w.supervisor.start()
    run.finishes(2)
