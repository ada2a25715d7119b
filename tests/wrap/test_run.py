"""A wrapped `opencode run`, on both real generations."""

import json
import select
import signal
import sys

import pytest

from tests.rig.model import call, fail, hang, say
from tests.rig.opencode import until

from .stage import PATIENCE

pytestmark = pytest.mark.real


def run(stage, *words, flags=("--recover",), stdin=""):
    return stage.cli("wrap", *flags, "--", stage.program, "run", *words, stdin=stdin)


def test_a_stalled_run_prints_its_answer_and_its_dialogs_are_still_answered(stage):
    elsewhere = stage.opencode.new_project("elsewhere")
    write = call("write", content="x", **{"filePath" if stage.generation == 1 else "path": "new.txt"})
    answer = "The answer. " * 100_000 + "End."
    prompt = stage.model.script("run", [hang()], [write], [say(answer)])
    place = ["--dir", "../elsewhere"] if stage.generation == 1 else []
    done = run(stage, "--auto", *place, stdin=prompt)
    assert (done.returncode, done.stdout == answer + "\n") == (0, True), done.stderr
    assert "Error" not in done.stderr
    assert ((elsewhere if place else stage.project) / "new.txt").exists()
    assert stage.heartbeats(outcome="recovered")
    assert stage.processes() == []


def test_a_run_that_is_given_up_fails_and_stdout_holds_only_heartbeats(stage):
    stage.configure(maxStallRecoveries=0, stallMs=2000)
    done = run(stage, stage.model.script("run", [say("Half"), hang()]), flags=("--recover", "--output", "stdout"))
    assert done.returncode == 1
    assert "given up" in done.stderr
    assert {json.loads(line)["type"] for line in done.stdout.splitlines()} == {"heartbeat"}
    assert stage.processes() == []


def test_gemini_goes_through_the_proxy_and_its_error_is_the_runs(stage):
    config = stage.opencode.config_dir / "opencode.json"
    before = json.dumps(json.loads(config.read_text()) | {"$schema": "x", "enabled_providers": ["google"]})
    config.write_text(before)
    read = [stage.world.read("a.txt")]
    prompt = stage.model.script("run", read, read, read, [fail(401, "wrong key")])
    done = run(stage, "--format", "json", "-m", "google/gemini-3.5-flash", prompt, flags=())
    assert "Continue from the evidence above" in json.dumps(stage.model.seen("run")[3].body)
    assert done.returncode == 1
    assert json.loads(done.stdout.splitlines()[-1])["type"] == "error"
    assert config.read_text() == before


def test_wraps_run_side_by_side_and_no_signal_leaves_a_process(stage):
    wraps = {}
    for number in (signal.SIGTERM, signal.SIGKILL):
        mark = stage.project / number.name
        prompt = stage.model.script(number.name, [stage.world.shell(f"touch {mark}; sleep 600")])
        wraps[number] = stage.start("wrap", "--", stage.program, "run", prompt)
        wraps[number].stdin.close()
        until(mark.exists, PATIENCE, "the command")
    for number, wrap in wraps.items():
        wrap.send_signal(number)
    assert [wrap.wait(PATIENCE) for wrap in wraps.values()] == [128 + signal.SIGTERM, -signal.SIGKILL]
    until(lambda: not stage.processes(), 20, "the end of all processes")


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_logs_that_cannot_be_written_do_not_end_the_run(stage):
    prompt = stage.model.script("run", [say("The answer.")])
    with open("/dev/full", "w") as full:
        wrap = stage.start("wrap", "--", stage.program, "run", "--print-logs", prompt, stderr=full)
    wrap.stdin.close()
    assert select.select([wrap.stdout], [], [], PATIENCE)[0]
    assert wrap.stdout.readline() == "The answer.\n"  # OpenCode's own client then fails or hangs, also without wrap
