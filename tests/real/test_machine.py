"""The disk, the log, the reader and the clocks fail under a running daemon, and it still brings runs back."""

import json
import os
import subprocess
import sys
import time

import pytest

from tests.rig.daemon import command
from tests.rig.machine import Clocks, fill, small_disk
from tests.rig.model import hang, pause, say
from tests.rig.opencode import PASSWORD, until
from tests.rig.world import FINISH

from .conftest import BUDGET, OPTIONS
from .waiting import finishes, streamed

pytestmark = [
    pytest.mark.real,
    pytest.mark.skipif(sys.platform != "linux", reason="uses namespaces and Linux's clocks"),
]

DAY = 86_400


def story(beats, run):
    urgent = (beat for beat in beats if beat.get("sessionID") == run.session and beat["trigger"].startswith("stall"))
    return [(beat["trigger"], beat.get("outcome")) for beat in urgent]


RESCUE = [("stall", None), ("stall.recovery", None), ("stall.recovery", "recovered")]


def test_a_full_disk_loses_no_urgent_line_and_no_pause(w, supervise, tmp_path):
    (folder := tmp_path / "disk").mkdir()
    with small_disk(folder) as disk:
        if not disk:
            pytest.skip("user namespaces are not allowed here")
        daemon = supervise(state=disk, intervalMs=20)
        filler = fill(disk)
        until(lambda: "No space left on device" in daemon.output.read_text(), 20, "the end of the log's last block")
        finishes(run := w.begin([say("Half"), hang()], FINISH), 2)
        assert daemon.cli("pause").returncode == 0
        assert story(daemon.heartbeats(), run) == []
        filler.unlink()
        daemon.awaits(outcome="recovered")
        assert story(daemon.heartbeats(), run) == RESCUE
        daemon.awaits(trigger="idle", count=len(daemon.heartbeats(trigger="idle")) + 2)
        daemon.kill()
        daemon.start()
        assert '"paused":true' in daemon.cli("status", "--json").stdout.replace(" ", "")


@pytest.mark.parametrize("method", ["create", "nocreate", "copytruncate"])
def test_logrotate_in_the_middle_of_a_rescue_loses_no_line(w, relay, supervise, tmp_path, method):
    daemon = supervise(intervalMs=60_000)
    (rules := tmp_path / "rules").write_text(f"{daemon.log} {{\nrotate 1\n{method}\n}}\n")

    def rotate():
        daemon.awaits(trigger="stall.recovery")
        subprocess.run(["logrotate", "--force", "--state", tmp_path / "state", rules], check=True)

    relay.once("before", "POST /", rotate)
    finishes(run := w.begin([hang()], FINISH), 2)
    daemon.awaits(outcome="recovered")
    rotated = [json.loads(line)["properties"] for line in daemon.log.with_suffix(".ndjson.1").read_text().splitlines()]
    assert (story(rotated, run), story(daemon.heartbeats(), run)) == (RESCUE[:2], RESCUE[2:])


@pytest.mark.parametrize("reader", ["stops", "closes"])
def test_a_reader_of_stdout_that_fails_does_not_end_supervision(w, tmp_path, reader):
    (config := tmp_path / "config").write_text(json.dumps(OPTIONS | {"intervalMs": 20, "output": "stdout"}))
    line = [*command(), "run", "--url", w.opencode.url, "--config", config, "--recover"]
    env = os.environ | {"OPENCODE_SERVER_PASSWORD": PASSWORD}
    with subprocess.Popen(line, env=env, stdout=subprocess.PIPE, pipesize=4096) as process:
        try:
            process.stdout.readline()
            if reader == "closes":
                process.stdout.close()
            time.sleep(1)  # the pipe is full by then
            finishes(run := w.begin([hang()], FINISH), 2)
            beats = []
            while reader == "stops" and story(beats, run) != RESCUE:
                beats.append(json.loads(process.stdout.readline())["properties"])
                assert len(beats) < 2000
        finally:
            process.terminate()
        assert process.wait(30) == 0


@pytest.mark.parametrize(
    ("what", "seconds"), [("jump", DAY), ("jump", -DAY), ("suspend", DAY)], ids=["forward", "back", "suspend"]
)
def test_a_clock_that_leaps_neither_invents_nor_hides_a_stall(w, supervise, tmp_path, what, seconds):
    clocks = Clocks(tmp_path / "clocks")
    daemon = supervise(env=clocks.env)
    talk = [step for n in range(4) for step in (say(f"{n} "), pause(BUDGET / 3))]
    run = w.begin([*talk, w.read("a.txt")], [say("Half"), hang()], FINISH)
    for text in ("1 ", "Half"):  # once in healthy work, and once in the stall's own silence
        streamed(run, f'"{text}"')
        time.sleep(0.2)
        getattr(clocks, what)(seconds)
    finishes(run, 3)
    assert story(daemon.heartbeats(), run) == RESCUE
    assert run.history(2) == run.history(1)
    stall = daemon.awaits(trigger="stall")
    assert stall["stalledForMs"] < DAY * 1000
    assert round((stall["unixMs"] / 1000 - time.time()) / seconds) == 2
