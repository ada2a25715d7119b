import json
import os
import subprocess

import pytest

from tests.rig.daemon import command
from tests.rig.model import fail, finish, hang, say, think
from tests.rig.opencode import PASSWORD, until
from tests.rig.world import FINISH

from .waiting import escape, finishes, streamed

pytestmark = pytest.mark.real


def cli(w, *arguments, cwd=None):
    env = os.environ | {"OPENCODE_SERVER_PASSWORD": PASSWORD}
    line = [*command(), *arguments, "--url", w.opencode.url]
    return subprocess.run(line, env=env, cwd=cwd, capture_output=True, text=True, timeout=60)


def refused(result, words):
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert words in result.stderr


def test_every_spelling_repeats_the_request_and_leaves_one_empty_message(w):
    half = [[think("Hm"), say(f"Half {n}"), hang()] for n in range(4)]
    run = w.begin([w.shell(f"echo once >> {w.file()}")], *half, FINISH, model="scripted/m2", agent="build")
    for n, spelling in enumerate(["continue", "retry", "go", "again"]):
        streamed(run, f"Half {n}")
        escape(run)
        assert cli(w, spelling, run.session).returncode == 0
    finishes(run, 6)
    assert all(request.body == run.requests[1].body for request in run.requests[2:])
    transcript = w.opencode.transcript(run.session)
    assert "Half" not in json.dumps(transcript)
    assert sum(m.get("type", m.get("info", {}).get("role")) == "user" for m in transcript) == 2
    assert w.file().read_text() == "once\n"


def test_the_interrupted_step_goes_with_its_tools_but_its_files_stay(w):
    run = w.begin([w.shell(f"echo kept > {w.file()}"), w.shell("sleep 60")], FINISH)
    until(w.file().exists, 30)
    escape(run)
    assert cli(w, "continue", run.session).returncode == 0
    finishes(run, 2)
    assert run.history(1) == run.history(0)
    assert w.file().read_text() == "kept\n"


@pytest.mark.parametrize("reply", [[fail(401)], [finish("stop")]], ids=["wrong-key", "empty"])
def test_a_run_that_ended_badly_goes_on(w, reply):
    run = w.begin(reply, FINISH)
    run.reaches(1)
    until(lambda: not run.busy(), 20)
    assert cli(w, "continue", run.session).returncode == 0
    finishes(run, 2)
    assert run.requests[1].body == run.requests[0].body


def test_a_long_run_is_read_back_to_its_prompt(w):
    run = w.begin(*[[w.shell(f"echo {n}")] for n in range(25)], [say("Half"), hang()], FINISH, model="scripted/m2")
    run.reaches(26)
    streamed(run, "Half")
    escape(run)
    assert cli(w, "continue", run.session).returncode == 0
    finishes(run, 27)
    assert run.requests[26].body == run.requests[25].body


def test_with_no_session_it_takes_the_latest_root_of_the_directory(w):
    folder = w.opencode.new_project(f"{w.name} & café")
    older = w.opencode.begin(w.model.script(f"{w.name}-older", FINISH), directory=folder)
    until(lambda: w.subagent_requests("older") and older not in w.opencode.busy(folder), 30)
    run = w.begin([w.subagent("child", [say("result")])], [say("Half"), hang()], FINISH, directory=folder)
    streamed(run, "Half")
    escape(run)
    w.opencode.begin("elsewhere")
    result = cli(w, "continue", cwd=folder)
    assert (result.returncode, run.session in result.stdout) == (0, True)
    finishes(run, 3)


def test_refusals_change_nothing(w, tmp_path):
    busy = w.begin([say("Half"), hang()])
    streamed(busy, "Half")
    refused(cli(w, "continue", busy.session), "busy")
    assert busy.busy()

    done = w.opencode.begin(w.model.script(f"{w.name}-done", FINISH))
    until(lambda: w.subagent_requests("done") and done not in w.opencode.busy(), 30)
    before = w.opencode.transcript(done)
    refused(cli(w, "continue", done), "finished")
    assert w.opencode.transcript(done) == before

    made = w.opencode.api("POST", "/session" if w.opencode.generation == 1 else "/api/session", {})
    blank = made.get("data", made)["id"]
    refused(cli(w, "continue", blank), "no prompt")
    assert w.opencode.transcript(blank) == []

    for unknown in ("ses_unknown", "../global/dispose", ".."):
        refused(cli(w, "continue", unknown), "No session")
    assert cli(w, "continue", "").returncode == 2
    refused(cli(w, "continue", cwd=tmp_path), "No session")


def test_a_persons_undo_is_not_made_final(w):
    run = w.begin([say("Half"), hang()], FINISH)
    streamed(run, "Half")
    escape(run)
    first = w.opencode.transcript(run.session)[0]
    if w.opencode.generation == 1:
        w.opencode.api("POST", f"/session/{run.session}/revert", {"messageID": first["info"]["id"]})
    else:
        w.opencode.api("POST", f"/api/session/{run.session}/revert/stage", {"messageID": first["id"], "files": False})
    refused(cli(w, "continue", run.session), "undone")
    assert len(run.requests) == 1
