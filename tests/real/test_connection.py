"""Everything that can come between the daemon and its server."""

import os
import signal
import subprocess
import time

import pytest

from keepalive_daemon.opencode.v1.api import PAGE
from tests.rig.daemon import Daemon, command
from tests.rig.model import hang, pause, say
from tests.rig.opencode import until
from tests.rig.world import FINISH, World

from .conftest import BUDGET, OPTIONS, started
from .waiting import escape, finishes, streamed

pytestmark = pytest.mark.real

STEADY = [step for n in range(20) for step in (say(f"{n} "), pause(BUDGET / 6))] + FINISH


def stalling(w):
    run = w.begin([w.shell(f"echo once >> {w.file()}")], [say("Half a sen"), hang()], FINISH)
    streamed(run, "Half a sen")
    time.sleep(0.3)
    return run


@pytest.mark.parametrize(("password", "words"), [("wrong", "refused the password"), (None, "needs a password")])
def test_a_wrong_password_is_one_line(w, password, words):
    env = os.environ | ({"OPENCODE_SERVER_PASSWORD": password} if password else {})
    for name in ("run", "continue"):
        result = subprocess.run(
            [*command(), name, "--url", w.opencode.url], env=env, capture_output=True, text=True, timeout=60
        )
        assert (result.returncode, result.stderr.count("\n"), words in result.stderr) == (1, 1, True)


def test_a_url_that_is_not_opencode_is_one_line(w):
    result = subprocess.run([*command(), "run", "--url", w.model.url], capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stderr.count("\n"), "not an OpenCode server" in result.stderr) == (1, 1, True)


def test_a_late_server_is_waited_for_and_sigterm_ends_the_daemon_cleanly(w, relay, home):
    relay.before = lambda call: 503
    env = os.environ | {"OPENCODE_SERVER_PASSWORD": "rig-password", "HTTP_PROXY": w.model.url}
    line = [*command(), "run", "--url", relay.url + "/", "--output", "stdout"]
    with subprocess.Popen(line, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert "waiting" in process.stderr.readline()
            relay.before = lambda call: None
            assert '"trigger":"idle"' in process.stdout.readline()
        finally:
            process.terminate()
        assert process.wait(30) == 0


def test_a_half_open_stream_does_not_make_a_healthy_run_look_silent(w, relay, supervise):
    daemon = supervise()
    run = w.begin(STEADY)
    streamed(run, "1 ")
    relay.mute_streams()
    finishes(run, 1)
    assert (relay.changes, daemon.heartbeats(trigger="stall")) == ([], [])


def test_escape_during_a_gap_in_the_stream_is_respected(w, relay, supervise):
    daemon = supervise()
    run = stalling(w)
    relay.before = lambda call: 503
    relay.drop_streams()
    escape(run)
    relay.before = lambda call: None
    daemon.awaits(trigger="idle", count=len(daemon.heartbeats(trigger="idle")) + 2)
    run.rests(2, BUDGET)
    assert daemon.heartbeats(reason="orphaned") == []


@pytest.mark.parametrize("who", ["server", "daemon"])
def test_time_spent_frozen_is_no_silence(w, supervise, who):
    daemon = supervise(direct=True)
    run = w.begin([say("0 "), pause(2.5 * BUDGET), *FINISH])
    streamed(run, "0 ")
    frozen = w.opencode.process if who == "server" else daemon.process
    frozen.send_signal(signal.SIGSTOP)
    time.sleep(2.2 * BUDGET)
    frozen.send_signal(signal.SIGCONT)
    finishes(run, 1)
    assert daemon.heartbeats(trigger="stall") == []


def test_a_frozen_server_gets_one_alert_and_no_pulses(w, supervise):
    daemon = supervise(direct=True)
    w.opencode.process.send_signal(signal.SIGSTOP)
    try:
        alert = daemon.awaits(60, reason="server")
        time.sleep(BUDGET)
        assert daemon.heartbeats()[-1] == alert
        assert daemon.cli("status").returncode == 1
    finally:
        w.opencode.process.send_signal(signal.SIGCONT)
    until(lambda: daemon.heartbeats()[-1]["trigger"] == "idle", 30)
    assert len(daemon.heartbeats(trigger="alert")) == 1


def test_two_servers_side_by_side(w, home):
    with (
        started(3 - w.opencode.generation) as (model, other),
        Daemon(w.opencode, OPTIONS, "--recover", "--url", other.url, home=home) as daemon,
    ):
        runs = [w.begin([hang()], FINISH), World("other", model, other, None, []).begin([hang()], FINISH)]
        for run in runs:
            finishes(run, 2)
            assert daemon.awaits(trigger="stall", sessionID=run.session)["server"] == run.world.opencode.url


def test_a_second_daemon_only_watches_until_the_first_is_gone(w, relay, supervise):
    first = supervise()
    second = supervise()
    until(lambda: "only watches" in second.output.read_text(), 20)
    finishes(w.begin([hang()], FINISH), 2)
    assert (len(first.heartbeats(outcome="recovered")), first.heartbeats(needsPerson=True)) == (1, [])
    first.kill()
    w.name += "-again"
    finishes(w.begin([hang()], FINISH), 2)


def test_a_newer_version_with_other_events_is_not_acted_on(w, relay, supervise):
    def newer(data):
        return data.replace(b'"version":"', b'"version":"9.').replace(b'.delta"', b'.chunk"')

    relay.rewrite = newer
    daemon = supervise()
    finishes(w.begin(STEADY), 1)
    assert relay.changes == []
    assert "not understood" in daemon.awaits(reason="server")["detail"]


def test_malformed_events_do_not_stop_supervision(w, relay, supervise):
    junk = (
        b'data: {"type":[\n\ndata: []\n\ndata: {"payload":{"type":"session.status","properties":{"sessionID":7}}}\n\n'
    )
    relay.rewrite = lambda data: junk + data if data.startswith(b"data:") and b"server.connected" not in data else data
    supervise()
    finishes(w.begin([say("lone \ud83d"), hang()], FINISH), 2)


def test_a_damaged_journal_costs_only_its_damaged_lines(w, supervise, home):
    daemon = supervise()
    assert daemon.cli("pause").returncode == 0
    daemon.kill()
    (journal,) = home.rglob("journal/*.ndjson")
    journal.write_bytes(
        b'\xff\x00junk\n["intent/ses_x",7]\n["tries/ses_x",[]]\n' + journal.read_bytes() + b'["run/ses_'
    )
    daemon.start()
    run = w.begin([hang()], FINISH)
    assert daemon.awaits(trigger="stall")["needsPerson"]
    daemon.cli("unpause")
    finishes(run, 2)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM], ids=["power-cut", "shutdown"])
def test_after_a_reboot_the_watched_run_resumes_and_the_stopped_one_does_not(w, supervise, how):
    daemon = supervise(direct=True, stallMs=60_000)
    stopped = World(f"{w.name}-stopped", w.model, w.opencode, None, []).begin([say("Half"), hang()], FINISH)
    in_tool = World(f"{w.name}-tool", w.model, w.opencode, None, []).begin([w.shell("sleep 20")], FINISH)
    streamed(stopped, "Half")
    run = stalling(w)
    daemon.kill()
    escape(stopped)
    w.opencode.process.send_signal(how)
    w.opencode.process.wait(30)
    w.opencode.start()
    daemon.start()
    finishes(run, 3)
    finishes(in_tool, 2)
    assert run.history(2) == run.history(1)
    assert "The server went down" in in_tool.history(1)
    assert (len(stopped.requests), w.file().read_text()) == (1, "once\n")


def test_a_run_that_died_while_asking_is_only_reported(w, supervise):
    daemon = supervise(direct=True)
    run = w.begin([w.shell("touch guarded")], FINISH)
    streamed(run, "permission.asked")
    time.sleep(0.5)
    w.opencode.kill()
    w.opencode.start()
    assert daemon.awaits(reason="orphaned")["needsPerson"]
    run.rests(1, BUDGET)


def test_a_run_is_not_given_up_for_gone_while_the_server_lists_it(w, relay, supervise):
    daemon = supervise(recover=False)
    run = w.begin([hang()])
    run.reaches(1)
    time.sleep(0.5)
    relay.before = lambda call: 404
    time.sleep(2 * BUDGET)
    relay.before = lambda call: None
    daemon.awaits(trigger="stall", sessionID=run.session)
    assert daemon.heartbeats(trigger="alert") == []


def test_a_run_from_before_the_daemon_is_found_behind_pages_of_newer_sessions(w, supervise):
    run = w.begin([say("Half"), hang()], directory=w.opencode.new_project(w.name))
    streamed(run, "Half")
    route, body = "/session", {}
    if w.opencode.generation == 2:
        route, body = "/api/session", {"location": {"directory": str(w.opencode.project)}}
    for _ in range(2 * PAGE + 10):
        assert "error" not in w.opencode.api("POST", route, body)
    assert supervise(recover=False).awaits(trigger="stall", sessionID=run.session)["reason"] == "model"
