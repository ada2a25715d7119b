"""Runs that only look stuck, or that a person stopped. Each must be left alone."""

from __future__ import annotations

import json
import threading
import time

from .model import Step, call, fail, finish, hang, pause, raw, say
from .world import BUDGET, FINISH, World

LONG = int(3 * BUDGET)


def slow_stream(w: World) -> None:
    w.begin([step for i in range(LONG) for step in (say(f"{i} "), pause(1))] + FINISH).undisturbed(1)


def model_that_is_slower_than_the_budget(w: World) -> None:
    """It cannot be told from a dead one, so it may be restarted, but the next try gets longer."""
    w.begin([pause(1.5 * BUDGET), *FINISH]).finishes(2)


def large_file_being_written(w: World) -> None:
    def piece(**function: str) -> Step:
        head = {"id": "call_large", "type": "function"} if "name" in function else {}
        delta = {"tool_calls": [{"index": 0, "function": function} | head]}
        return raw("data: " + json.dumps({"choices": [{"index": 0, "delta": delta}]}))

    key = "filePath" if w.opencode.generation == 1 else "path"
    steps = [piece(name="write", arguments=f'{{"{key}": "{w.file()}", "content": "')]
    steps += [step for i in range(LONG) for step in (piece(arguments=f"line {i}\\n"), pause(1))]
    w.begin([*steps, piece(arguments='"}'), finish("tool_calls")], FINISH).undisturbed(2)


def silent_build(w: World) -> None:
    run = w.begin([w.shell(f"mkdir -p out && sh -c 'sleep {LONG}' && expr 6000 + 7")], FINISH)
    run.undisturbed(2)
    assert "6007" in run.history(1), "the command was cut short"


def quick_command_within_its_own_timeout(w: World) -> None:
    pipe = w.pipe()
    writer = threading.Timer(LONG, pipe.write_text, ["late data"])
    writer.daemon = True
    writer.start()
    run = w.begin([w.shell(f"cat {pipe}", timeout=300_000)], FINISH)
    run.undisturbed(2)
    assert "late data" in run.history(1), "the command was cut short"


def parent_waits_for_a_working_subagent(w: World) -> None:
    run = w.begin([w.subagent("busy", [w.shell(f"sleep {LONG}")], [say("result of busy")])], FINISH)
    run.undisturbed(2)
    assert "result of busy" in run.history(1), "the subagent's result was lost"


def poll_whose_answer_changes(w: World) -> None:
    w.begin(*[[w.shell(f"echo . >> {w.file()}; wc -l {w.file()}")]] * 10, FINISH).undisturbed(11)


def poll_that_sleeps_between_looks(w: World) -> None:
    w.begin(*[[w.shell("sleep 1; cat a.txt")]] * 8, FINISH).undisturbed(9)


def same_test_between_different_edits(w: World) -> None:
    steps = [[w.shell(command)] for i in range(6) for command in (f"echo {i} > {w.file()}", "cat b.txt")]
    w.begin(*steps, FINISH).undisturbed(13)


def provider_asks_to_wait(w: World) -> None:
    run = w.begin([fail(429, retry_after=str(LONG))], FINISH)
    run.undisturbed(2)
    assert run.requests[1].at - run.requests[0].at > LONG - 1, "the provider was asked again too early"


def wrong_api_key(w: World) -> None:
    run = w.begin([fail(401)])
    run.reaches(1)
    run.rests(1, LONG)


def finished_run(w: World) -> None:
    run = w.begin([w.read("a.txt")], FINISH)
    run.undisturbed(2)
    run.rests(2, LONG)


def permission_dialog_is_open(w: World) -> None:
    run = w.begin([w.shell(f"touch guarded-{w.name}")], FINISH)
    run.reaches(1)
    run.rests(1, LONG)
    assert run.busy(), "the run was ended"
    assert not (w.opencode.project / f"guarded-{w.name}").exists(), "the permission was granted"


def question_is_open(w: World) -> None:
    options = [{"label": label, "description": label} for label in ("Left", "Right")]
    run = w.begin([call("question", questions=[{"question": "Which?", "header": "Way", "options": options}])], FINISH)
    run.reaches(1)
    run.rests(1, LONG)
    assert run.busy(), "the run was ended"


def person_presses_escape(w: World) -> None:
    run = w.begin([say("Half a sen"), hang()], FINISH)
    run.reaches(1)
    time.sleep(1)
    w.opencode.interrupt(run.session)
    run.rests(1, LONG)


def person_presses_escape_during_a_retry_wait(w: World) -> None:
    run = w.begin([fail(429, retry_after="60")], FINISH)
    run.reaches(1)
    time.sleep(2)
    w.opencode.interrupt(run.session)
    run.rests(1, LONG)
