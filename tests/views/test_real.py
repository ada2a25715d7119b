import json

import pytest

from tests.rig.daemon import Daemon
from tests.rig.model import ScriptedModel, hang
from tests.rig.opencode import OpenCode, until
from tests.rig.world import FINISH, World


@pytest.mark.real
@pytest.mark.parametrize("generation", [1, 2])
def test_a_paused_stall_needs_a_person_until_unpause_rescues_it(generation):
    with ScriptedModel() as model, OpenCode(generation, model.url) as opencode:
        World("warm-up", model, opencode, None, []).begin(FINISH).reaches(1)
        with Daemon(opencode, {"stallMs": 3000}, "--recover") as daemon:
            assert daemon.cli("status").returncode == 0
            assert daemon.cli("pause", "ses_unknown").returncode == 1
            assert daemon.cli("pause").returncode == 0
            run = World("paused", model, opencode, daemon, []).begin([hang()], FINISH)
            until(lambda: daemon.heartbeats(trigger="stall", sessionID=run.session), 30, "the stall")

            status = daemon.cli("status", "--json")
            (server,) = json.loads(status.stdout)["daemons"][0]["servers"]
            (session,) = (one for one in server["sessions"] if one["sessionID"] == run.session)
            assert (status.returncode, server["paused"], session["incidents"][0]["reason"]) == (1, True, "model")
            assert "stays paused" in daemon.cli("unpause", run.session).stderr
            assert len(run.requests) == 1

            assert daemon.cli("unpause").returncode == 0
            until(lambda: daemon.heartbeats(outcome="recovered"), 30, "the recovery")
            assert daemon.cli("status").returncode == 0
        assert daemon.cli("status").returncode == 3
        (incident,) = json.loads(daemon.cli("report", "--json").stdout)["incidents"]
        assert (incident["sessionID"], incident["outcome"]) == (run.session, "recovered")
