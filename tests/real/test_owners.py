"""What a server's death means depends on what ran it."""

import json
import os
import signal
import subprocess
import time

import pytest

from tests.rig.model import ScriptedModel, hang, say
from tests.rig.opencode import PASSWORD, until
from tests.wrap.stage import PATIENCE, Stage

pytestmark = pytest.mark.real


def watching(stage):
    stage.configure(stallMs=60_000, intervalMs=100)
    stage.start("run", "--recover")
    until(stage.heartbeats, PATIENCE, "the first heartbeat")


def under_way(stage):
    stage.opencode.begin(stage.model.script("run", [say("Half"), hang()], [say("Done.")]))
    until(lambda: stage.model.seen("run"), PATIENCE, "the request")
    time.sleep(1)


def test_a_run_that_died_with_a_tui_is_only_reported():
    with ScriptedModel() as model, Stage(1, model) as stage:
        stage.open_terminal(stage.program, "--port", str(stage.opencode.port))
        stage.shows("Ask anything")
        watching(stage)
        under_way(stage)
        for process in stage.processes():
            if process.cmdline()[:1] == [stage.program]:
                process.kill()
        until(lambda: stage.heartbeats(reason="server"), PATIENCE, "the alert")
        stage.opencode.start()
        (alert,) = until(lambda: stage.heartbeats(reason="orphaned"), PATIENCE, "the alert")
        time.sleep(3)
        assert ("TUI" in alert["detail"], len(model.seen("run"))) == (True, 1)


def test_the_service_is_left_to_resume_its_own_runs():
    with ScriptedModel() as model, Stage(2, model) as stage:
        (stage.opencode.config_dir / "service.json").write_text(
            json.dumps({"port": stage.opencode.port, "password": PASSWORD})
        )

        def start():
            quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
            subprocess.run([stage.program, "service", "start"], env=stage.env, timeout=PATIENCE, check=True, **quiet)
            return json.loads((stage.home / ".local/state/opencode/service.json").read_text())["pid"]

        pid = start()
        watching(stage)
        under_way(stage)
        os.kill(pid, signal.SIGKILL)
        until(lambda: stage.heartbeats(reason="server"), PATIENCE, "the alert")
        start()
        until(lambda: stage.heartbeats()[-1]["trigger"] == "idle", PATIENCE, "the return")
        time.sleep(3)
        assert (len(model.seen("run")), stage.heartbeats(trigger="stall.recovery")) == (2, [])
