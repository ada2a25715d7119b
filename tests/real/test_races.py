"""A person, or kill -9, at each step of a recovery."""

import shutil
import time
from contextlib import closing

import pytest

from keepalive_daemon import paths
from keepalive_daemon.recovery.journal import Journal, name_of
from tests.rig.model import fail, finish, hang, pause, say
from tests.rig.opencode import until
from tests.rig.world import FINISH

from .conftest import BUDGET
from .waiting import escape, finishes, streamed

pytestmark = pytest.mark.real

CALLS = {
    1: {"look": "GET /message", "abort": "POST /abort", "drop": "DELETE /message", "wake": "POST /prompt_async"},
    2: {
        "look": "GET /message",
        "abort": "POST /interrupt",
        "drop": "POST /stage",
        "commit": "POST /commit",
        "wake": "POST /prompt",
    },
}
STEPS = [(when, step) for step in ("abort", "drop", "commit", "wake") for when in ("before", "after")]
MESSAGE = "and mind the tests"


def at(w, relay, when, step, action):
    if step not in CALLS[w.opencode.generation]:
        pytest.skip("this generation has no such call")
    return relay.once(when, CALLS[w.opencode.generation][step], action)


def kill_at(w, relay, when, step, daemon):
    """A call that the daemon dies before must not reach the server."""
    return at(w, relay, when, step, lambda: daemon.kill() or (500 if when == "before" else None))


def stalling(w, *then):
    run = w.begin([w.shell(f"echo once >> {w.file()}")], [say("Half a sen"), hang()], *(then or [FINISH]))
    streamed(run, "Half a sen")
    return run


def test_a_message_typed_into_a_stalled_session_arrives_once_without_the_broken_step(w, supervise, home):
    daemon = supervise()
    run = stalling(w)
    w.opencode.type(run.session, MESSAGE)
    finishes(run, 3)
    assert (run.history(2).count(MESSAGE), "Half a sen" in run.history(2)) == (1, False)
    daemon.awaits(outcome="recovered")
    assert not any(MESSAGE.encode() in file.read_bytes() for file in home.rglob("*") if file.is_file())


def test_an_attachment_and_a_queued_message_survive(w, supervise):
    if w.opencode.generation == 1:
        pytest.skip("1.x has no inbox")
    supervise()
    run = stalling(w, [say("First answer")], FINISH)
    file = {"uri": (w.opencode.project / "c.txt").as_uri(), "name": "c.txt"}
    w.opencode.api("POST", f"/api/session/{run.session}/prompt", {"text": "later \ud83d", "delivery": "queue"})
    w.opencode.api("POST", f"/api/session/{run.session}/prompt", {"text": MESSAGE, "files": [file]})
    finishes(run, 4)
    assert [run.history(2).count(text) for text in (MESSAGE, "contents of c", "later ")] == [1, 1, 0]
    assert [run.history(3).count(text) for text in (MESSAGE, "contents of c", "later ")] == [1, 1, 1]


@pytest.mark.parametrize(("when", "step"), STEPS[:-1])
def test_a_message_at_any_step_reaches_the_model_once(w, relay, supervise, when, step):
    if (w.opencode.generation, when, step) == (1, "before", "wake"):
        pytest.skip("1.x cannot take a message back; docs/recovery.md describes this window")
    daemon = supervise()
    run = stalling(w, [pause(0.5), *FINISH])
    assert at(w, relay, when, step, lambda: w.opencode.type(run.session, MESSAGE)).wait(30)
    finishes(run, 3)
    assert run.history(2).count(MESSAGE) == 1
    assert run.requests[2].closed_early_at is None
    daemon.awaits(outcome="recovered")


@pytest.mark.parametrize("when", ["before", "after"])
def test_escape_during_the_recheck_cancels_the_recovery(w, relay, supervise, when):
    daemon = supervise()
    run = stalling(w)
    assert at(w, relay, when, "look", lambda: escape(run)).wait(30)
    run.rests(2, 1.5 * BUDGET)
    assert (relay.changes, daemon.heartbeats(trigger="stall.recovery")) == ([], [])


def test_escape_just_before_our_abort_cancels_it_where_the_server_tells(w, relay, supervise):
    if w.opencode.generation == 1:
        pytest.skip("1.x answers an abort of an idle session like any other")
    daemon = supervise()
    run = stalling(w)
    at(w, relay, "before", "abort", lambda: escape(run))
    daemon.awaits(outcome="stopped")
    run.rests(2, BUDGET)


def test_escape_after_the_wake_ends_the_recovery(w, supervise):
    daemon = supervise()
    run = stalling(w, [hang()], FINISH)
    run.reaches(3)
    escape(run)
    daemon.awaits(outcome="stopped")
    run.rests(3, BUDGET)


@pytest.mark.parametrize(("when", "step"), STEPS)
def test_a_killed_daemon_finishes_its_recovery_and_loses_no_message(w, relay, supervise, when, step):
    daemon = supervise()
    killed = kill_at(w, relay, when, step, daemon)
    run = stalling(w)
    w.opencode.type(run.session, MESSAGE)
    assert killed.wait(30)
    daemon.start()
    finishes(run, 3)
    assert (run.history(2).count(MESSAGE), "Half a sen" in run.history(2)) == (1, False)
    assert w.file().read_text() == "once\n"
    daemon.awaits(outcome="recovered")


def test_escape_while_the_daemon_is_dead_is_not_taken_for_its_own_abort(w, relay, supervise):
    daemon = supervise()
    run = stalling(w)
    assert kill_at(w, relay, "before", "abort", daemon).wait(30)
    time.sleep(3)
    escape(run)
    daemon.start()
    assert "was stopped" in daemon.awaits(needsPerson=True)["error"]
    run.rests(2, BUDGET)


@pytest.mark.parametrize("end", [[fail(401)], [finish("stop")]], ids=["wrong-key", "empty"])
def test_a_run_that_woke_and_ended_while_the_daemon_was_dead_is_only_reported(w, relay, supervise, end):
    daemon = supervise(stoppedAction="report")
    killed = kill_at(w, relay, "before", "abort", daemon)
    run = w.begin([say("Half a sen"), pause(3 * BUDGET), w.read("a.txt")], end, FINISH)
    assert killed.wait(30)
    run.reaches(2)
    until(lambda: not run.busy(), 20)
    daemon.start()
    assert daemon.awaits(needsPerson=True)["reason"] == "stopped"
    run.rests(2, BUDGET)


def test_a_run_that_ends_in_an_error_just_before_our_abort_is_only_reported(w, relay, supervise):
    daemon = supervise()
    run = w.begin([say("Half a sen"), pause(2 * BUDGET), w.read("a.txt")], [fail(401)], FINISH)
    assert at(w, relay, "before", "abort", lambda: until(lambda: not run.busy(), 20) and None).wait(30)
    assert daemon.awaits(needsPerson=True)["reason"] == "stopped"
    run.rests(2, BUDGET)


def test_2x_fails_a_tool_that_died_with_it_when_the_session_runs_again(w):
    if w.opencode.generation == 1:
        pytest.skip("1.x begins a new step at once")

    def states():
        contents = (each for message in w.opencode.transcript(run.session) for each in message.get("content", []))
        return [each["state"]["status"] for each in contents if each["type"] == "tool"]

    run = w.begin([w.shell("sleep 20")], [hang()])
    until(lambda: states() == ["running"], 20)
    w.opencode.kill()
    w.opencode.start()
    w.opencode.api("POST", f"/api/session/{run.session}/synthetic", {"text": "Go on."})
    run.reaches(2)
    assert states() == ["error"]


def test_a_run_that_a_person_took_over_while_the_daemon_was_dead_is_left_alone(w, relay, supervise):
    daemon = supervise()
    run = stalling(w, [say("Second half"), hang()], FINISH)
    assert kill_at(w, relay, "after", "abort", daemon).wait(30)
    until(lambda: not run.busy(), 20)
    w.opencode.type(run.session, MESSAGE)
    streamed(run, "Second half")
    escape(run)
    daemon.start()
    run.rests(3, BUDGET)


@pytest.mark.parametrize("step", ["drop", "commit", "wake"])
def test_a_failed_call_does_not_leave_the_session_aborted(w, relay, supervise, step):
    daemon = supervise()
    at(w, relay, "before", step, lambda: 500)
    run = stalling(w)
    finishes(run, 3)
    assert run.history(2) == run.history(1)
    assert any("500" in beat.get("error", "") for beat in daemon.heartbeats(trigger="stall.recovery"))


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_hung_command_s_run_goes_on_although_the_daemon_dies_at_the_abort(w, relay, supervise, when):
    daemon = supervise()
    killed = kill_at(w, relay, when, "abort", daemon)
    run = w.begin([w.shell(f"echo once >> {w.file()}")], [w.shell(f"cat {w.pipe()}")], FINISH)
    assert killed.wait(30)
    daemon.start()
    finishes(run, 3)
    assert w.file().read_text() == "once\n"


def test_a_session_deleted_in_mid_recovery_leaves_no_message_in_the_journal(w, relay, supervise, home):
    def is_stored():
        return any(MESSAGE in file.read_text() for file in home.rglob("journal/*.ndjson"))

    daemon = supervise()
    killed = kill_at(w, relay, "after", "commit", daemon)
    run = stalling(w)
    w.opencode.type(run.session, MESSAGE)
    assert killed.wait(30)
    assert is_stored()
    w.opencode.api("DELETE", f"/api/session/{run.session}")
    daemon.start()
    until(lambda: not is_stored(), 20, "the message's removal")


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_parent_is_told_once_although_the_daemon_dies_at_the_abort(w, relay, supervise, when):
    daemon = supervise()
    killed = kill_at(w, relay, when, "abort", daemon)
    run = w.begin([w.subagent("stuck", [hang()])], FINISH)
    assert killed.wait(30)
    daemon.start()
    finishes(run, 2)
    assert run.history(1).count("stalled and was stopped") == 1


def test_a_command_that_prints_again_during_the_recheck_is_left_alone(w, relay, supervise):
    daemon, pipe = supervise(), w.pipe()
    run = w.begin([w.shell(f"cat {pipe}")], FINISH)
    with pipe.open("w") as writer:

        def stir():
            print("more", file=writer, flush=True)
            time.sleep(0.4)

        time.sleep(BUDGET / 2)
        assert relay.once("before", "GET /message", stir).wait(30)
        time.sleep(BUDGET / 2)
    finishes(run, 2)
    assert (relay.changes, daemon.heartbeats(trigger="stall.recovery")) == ([], [])


def test_a_daemon_that_has_lost_its_lock_does_not_act_even_between_ticks(w, relay, supervise):
    daemon = supervise(intervalMs=600_000)
    shutil.rmtree(paths.state_dir() / "journal")
    with closing(Journal.claim(name_of(relay.url))):
        run = w.begin([], FINISH)
        daemon.awaits(reason="stopped")
        run.rests(1, BUDGET)
    assert relay.changes == []
