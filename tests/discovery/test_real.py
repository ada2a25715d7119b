"""`run` and `doctor` with no URL. The stage has a home of its own, so they find no other server on this machine."""

import subprocess

import pytest

from tests.rig.model import ScriptedModel, hang, say
from tests.rig.opencode import until
from tests.wrap.stage import PATIENCE, Stage

pytestmark = pytest.mark.real


@pytest.mark.parametrize("generation", [1, 2])
def test_run_finds_the_server_and_rescues_a_run(generation):
    with ScriptedModel() as model, Stage(generation, model) as stage:
        daemon = stage.start("run", "--recover")
        assert "waiting" in daemon.stderr.readline()
        prompt = model.script("run", [hang()], [say("Rescued.")])
        if generation == 1:
            stage.opencode.env = stage.env | {"OPENCODE_SERVER_PASSWORD": "rig-password"}
            stage.opencode.start()
            stage.opencode.begin(prompt)
        else:
            quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
            subprocess.run([stage.program, "run", prompt], env=stage.env, cwd=stage.project, timeout=PATIENCE, **quiet)
        until(lambda: stage.heartbeats(outcome="recovered"), PATIENCE, "the rescue")
        first, second = model.seen("run")
        assert second.body == first.body

        found = stage.cli("doctor")
        assert (found.returncode, f"{stage.opencode.url} is OpenCode {generation}." in found.stdout) == (0, True)
        stage.env["OPENCODE_SERVER_PASSWORD"] = "wrong"
        named = stage.cli("doctor", "--url", stage.opencode.url)
        # The service's own file beats the variable.
        assert ("refused the password" in named.stdout) == (generation == 1)
        daemon.terminate()
        assert daemon.wait(PATIENCE) == 0
