"""What the gauntlet does not show: the lines written, the limits, and the less common states of a run."""

import json
import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.rig.model import call, fail, finish, hang, pause, say
from tests.rig.opencode import until
from tests.rig.world import FINISH, World

from .conftest import BUDGET
from .waiting import escape, finishes, streamed

pytestmark = pytest.mark.real

HEADINGS = ("Objective", "Important Details", "Work State", "Next Move", "Relevant Files")
SUMMARY = "".join(f"## {heading}\n- x\n\n" for heading in HEADINGS)


def story(daemon):
    keys = ("trigger", "reason", "recoveryAction", "recoveryAttempt", "outcome")
    urgent = (beat for beat in daemon.heartbeats() if beat["trigger"] in ("stall", "stall.recovery", "alert"))
    return [tuple(beat[key] for key in keys if key in beat) for beat in urgent]


def test_without_an_action_it_only_watches_and_writes_no_secret(w, relay, supervise):
    daemon = supervise(recover=False)
    run = w.begin([w.shell("sleep 1.5; echo secret-output")], [say("secret-text"), hang()])
    stall = daemon.awaits(trigger="stall")
    run.rests(2, BUDGET)
    assert (stall["sessionID"], stall["server"], stall["stalledForMs"] >= 2000) == (run.session, relay.url, True)
    assert daemon.heartbeats()[-1] == stall
    triggers = {beat["trigger"] for beat in daemon.heartbeats()}
    assert {"idle", "tool.execute.before", "tool.running", "tool.execute.after"} <= triggers
    assert (relay.changes, story(daemon)) == ([], [("stall", "model")])
    assert not re.search("secret|do the work|rig-password", daemon.log.read_text() + daemon.output.read_text())


def test_the_limit_survives_a_restart_and_leaves_the_last_try_running(w, supervise):
    daemon = supervise(maxStallRecoveries=2, stallMs=1000)
    run = w.begin([hang()])
    run.reaches(2)
    time.sleep(0.5)
    daemon.kill()
    daemon.start()
    assert daemon.awaits(outcome="gave-up")["needsPerson"]
    assert [
        beat["stalledForMs"] >= ms
        for beat, ms in zip(daemon.heartbeats(trigger="stall"), (1000, 2000, 4000), strict=True)
    ] == [True] * 3
    assert (len(run.requests), run.busy(), daemon.cli("status").returncode) == (3, True, 1)


def test_a_parent_can_resume_its_subagent_as_the_note_says(w, supervise):
    daemon = supervise()

    def obey(body):
        tool, agent_key, agent, id_key, child = re.search(
            r'Call the (\w+) tool with (\w+) "(\w+)" and (\w+) "(\w+)"', str(body)
        ).groups()
        return [call(tool, description="again", prompt="go on", **{agent_key: agent, id_key: child})]

    run = w.begin(
        [w.subagent("stuck", [w.read("b.txt")], [hang()], [say("result of stuck")])], obey, FINISH, model="scripted/m2"
    )
    finishes(run, 3)
    assert "result of stuck" in run.history(2)
    assert "contents of b" in json.dumps(w.subagent_requests("stuck")[-1].body)
    assert run.requests[1].body["model"] == "m2"
    assert daemon.awaits(trigger="stall")["parentID"] == run.session
    started = ("stall.recovery", "model", "abort-resume-parent", 1)
    assert story(daemon) == [("stall", "model"), started, (*started, "recovered")]


def test_a_parent_that_keeps_starting_subagents_that_hang_meets_a_limit(w, supervise):
    daemon = supervise(maxStallRecoveries=1, stallMs=1500)
    run = w.begin([w.subagent("stuck", [hang()])])
    daemon.awaits(outcome="gave-up")
    assert (len(w.subagent_requests("stuck")), run.busy()) == (4, True)


def test_a_looping_subagent_is_stopped_alone_and_its_parent_is_told_why(w, supervise):
    daemon = supervise()
    run = w.begin([w.subagent("loops", [pause(0.1), w.read("a.txt")])], FINISH)
    finishes(run, 2)
    assert "the same calls gave the same results" in run.history(1)
    assert [line[2:] for line in story(daemon) if len(line) == 5] == [("steer", 1, "failed"), ("stop", 1, "stopped")]


def test_a_subagent_that_ends_empty_is_not_woken(w, relay, supervise):
    daemon = supervise()
    finishes(w.begin([w.subagent("mute", [finish("stop")])], FINISH), 2)
    assert (relay.changes, story(daemon)) == ([], [])


def test_the_model_is_told_which_call_hung(w, supervise):
    supervise(toolStallMsByTool={"bash": 2000})
    run = w.begin([w.read("a.txt"), w.shell("sleep 600")], FINISH)
    finishes(run, 2)
    note = run.requests[1].body["messages"][-1]
    assert (note["role"], "sleep 600" in str(note), "a.txt" in str(note)) == ("user", True, False)
    assert "contents of a" in run.history(1)


def test_a_quick_command_that_keeps_printing_is_no_stall(w, supervise):
    daemon = supervise()
    pipe = w.pipe()
    run = w.begin([w.shell(f"cat {pipe}")], FINISH)
    with pipe.open("w") as writer:
        for n in range(12):
            print(n, file=writer, flush=True)
            time.sleep(BUDGET / 4)
    finishes(run, 2)
    assert story(daemon) == []


@pytest.mark.parametrize(
    "commands", [["cat {} && cp a.txt {}.copy"], ["cat {}", "sleep 600"]], ids=["writes", "beside-a-long-one"]
)
def test_a_stalled_command_is_only_reported_where_an_abort_could_do_harm(w, relay, supervise, commands):
    daemon = supervise()
    pipe = w.pipe()
    run = w.begin([w.shell(command.replace("{}", str(pipe))) for command in commands], FINISH)
    assert daemon.awaits(trigger="stall", reason="tool")["needsPerson"]
    run.rests(1, BUDGET)
    assert relay.changes == []


def test_a_command_that_a_person_runs_is_never_aborted(w, relay, supervise):
    supervise()
    run = w.begin(FINISH)
    finishes(run, 1)
    route = f"/session/{run.session}/shell" if w.opencode.generation == 1 else f"/api/session/{run.session}/shell"
    pipe = w.pipe()
    with ThreadPoolExecutor() as pool:  # 1.x ends the command if its caller hangs up
        pool.submit(w.opencode.api, "POST", route, {"command": f"cat {pipe}", "agent": "build"}, timeout=60)
        with pipe.open("w"):
            time.sleep(2 * BUDGET)
    assert relay.changes == []


@pytest.mark.parametrize("late", [False, True], ids=["seen", "joined-late"])
def test_each_wait_that_only_a_person_can_end_gets_one_alert(w, relay, supervise, late):
    daemon = None if late else supervise(waitingMs=1500, silentToolMs=1500)
    question = {"question": "Which?", "header": "Way", "options": [{"label": "A", "description": "a"}]}
    replies = {
        "permission": [w.subagent("asks", [w.shell("touch guarded")])],
        "question": [call("question", questions=[question])],
        "provider": [fail(429, retry_after="600")],
        "tool": [w.shell("sleep 600")],
    }
    roots = {w.opencode.begin(w.model.script(f"{w.name}-{name}", reply)) for name, reply in replies.items()}
    until(lambda: w.subagent_requests("asks"), 30)
    time.sleep(1)
    daemon = daemon or supervise(waitingMs=1500, silentToolMs=1500)
    daemon.awaits(count=4, reason="waiting")
    time.sleep(1.5 * BUDGET)
    assert {beat.get("parentID", beat["sessionID"]) for beat in daemon.heartbeats(trigger="alert")} == roots
    assert (relay.changes, story(daemon)) == ([], [("alert", "waiting")] * 4)


def test_a_wrong_key_gets_one_alert(w, supervise):
    daemon = supervise()
    run = w.begin([fail(401)])
    assert daemon.awaits(reason="stopped")["needsPerson"]
    run.rests(1, 1)
    assert story(daemon) == [("alert", "stopped")]


def test_a_tree_is_stopped_when_its_sessions_together_spend_too_much(w, supervise):
    daemon = supervise(recover=False, maxCostUsd=0.02)  # a step costs 0.00375
    child = w.subagent("spends", *[[pause(0.4), w.shell(f"echo {n}")] for n in range(30)])
    run = w.begin(*[[w.shell(f"echo {n}")] for n in range(3)], [child], FINISH)
    assert daemon.awaits(outcome="stopped", reason="cost")["sessionID"] == run.session
    run.rests(4, BUDGET)
    assert (len(w.subagent_requests("spends")) <= 4, w.opencode.busy()) == (True, {})


def test_a_stalled_compaction_is_done_again(w, supervise):
    daemon = supervise(stallMs=600)
    run = w.begin(FINISH, [say("## Obj"), hang()], [say(SUMMARY)], [say("After the summary")])
    finishes(run, 1)
    if w.opencode.generation == 1:
        w.model.scripts[""] = [
            lambda body: [say("## Obj"), hang()] if not daemon.heartbeats(trigger="stall") else [say(SUMMARY)]
        ]
        w.model.scripts[w.name] = [[say("After the summary")]]
        w.opencode.api("POST", f"/session/{run.session}/summarize", {"providerID": "scripted", "modelID": "m"})
    else:
        w.opencode.api("POST", f"/api/session/{run.session}/compact", {})
    assert daemon.awaits(trigger="stall")["stalledForMs"] >= 3000
    daemon.awaits(outcome="recovered")
    until(lambda: not run.busy(), 20)
    w.model.scripts.pop("", None)
    assert "After the summary" not in json.dumps(w.opencode.transcript(run.session))
    w.opencode.type(run.session, "next")
    until(lambda: "next" in str(w.model.requests[-1].body["messages"][-1]), 20)
    assert "Relevant Files" in json.dumps(w.model.requests[-1].body["messages"][1:])


def test_a_background_subagent_does_not_wake_a_parent_that_a_person_stopped(w, relay, supervise):
    if w.opencode.generation == 1:
        pytest.skip("Esc ends 1.x's subagents too")
    daemon = supervise()
    _, tool, arguments = w.subagent("stuck", [hang()])
    run = w.begin([call(tool, **arguments, background=True)], [say("Half"), *[pause(0.3), say(".")] * 100], FINISH)
    streamed(run, "Half")
    escape(run)
    daemon.awaits(trigger="stall")
    run.rests(2, BUDGET)
    assert relay.changes == []


def test_a_stalled_background_subagent_wakes_its_idle_parent_with_the_note(w, supervise):
    if w.opencode.generation == 1:
        pytest.skip("1.x runs subagents in the foreground")
    supervise()
    _, tool, arguments = w.subagent("stuck", [hang()])
    run = w.begin([call(tool, **arguments, background=True)], [say("I will wait.")], FINISH)
    finishes(run, 3)
    assert "stalled and was stopped" in run.history(2)


def test_a_crowd_that_stalls_at_once_on_a_slow_server_is_brought_back(w, relay, supervise):
    folders = [w.opencode.new_project(f"{w.name}-{number}") for number in range(10)]
    worlds = [World(f"{w.name}-{number:02}", w.model, w.opencode, None, w.runs) for number in range(40)]
    runs = [each.begin([hang()], FINISH, directory=folders[n % 10]) for n, each in enumerate(worlds)]
    until(lambda: all(run.requests for run in runs), 90, "the first requests")
    daemon = supervise()
    relay.before = lambda call: time.sleep(0.15)  # no answer is late, but all of them together are
    daemon.awaits(90, count=len(runs), outcome="recovered")
    assert [len(run.requests) for run in runs] == [2] * len(runs)
    assert len(daemon.heartbeats(trigger="stall")) == len(runs)
