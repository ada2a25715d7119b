"""One daemon outlives a hundred deaths of its server. They are 2.x's, which starts ten times as fast as 1.x."""

import signal
import time

import psutil
import pytest

from keepalive_daemon.host import control_client
from tests.rig.daemon import Daemon
from tests.rig.model import ScriptedModel, hang, say
from tests.rig.opencode import OpenCode, until
from tests.rig.world import FINISH, World

from .conftest import OPTIONS
from .waiting import finishes, streamed

pytestmark = pytest.mark.real


def test_a_hundred_restarts_one_as_the_other_generation_lose_no_run_and_leak_nothing(home):
    with (
        ScriptedModel() as model,
        OpenCode(2, model.url) as opencode,
        Daemon(opencode, OPTIONS, "--recover", home=home) as daemon,
    ):
        process = psutil.Process(daemon.process.pid)

        def is_watching():
            process.send_signal(signal.SIGCONT)  # spares the test the backoff
            time.sleep(0.1)
            return control_client.statuses()[0].servers[0].connected

        for number in range(100):
            if dies_at_work := number % 20 == 5:
                world = World(f"run-{number}", model, opencode, None, [])
                run = world.begin([world.shell(f"echo once >> {world.file()}")], [say("Half"), hang()], FINISH)
                streamed(run, "Half")
            opencode.process.send_signal(signal.SIGTERM if number % 2 else signal.SIGKILL)
            opencode.process.wait(30)
            if number == 50:
                other = OpenCode(1, model.url)
                other.port, other.url = opencode.port, opencode.url
                with other:
                    until(lambda: "(OpenCode 1." in daemon.output.read_text(), 30, "the other generation")
                    finishes(World("other", model, other, None, []).begin([hang()], FINISH), 2)
            opencode.start()
            until(is_watching, 30, "the reconnection")
            if dies_at_work:
                finishes(run, 3)
                assert world.file().read_text() == "once\n"
            if number == 10:
                held = process.num_fds(), process.num_threads(), process.memory_info().rss
        finishes(World("last", model, opencode, None, []).begin([hang()], FINISH), 2)
        assert process.num_fds() <= held[0] + 2
        assert process.num_threads() <= held[1] + 1
        assert process.memory_info().rss <= held[2] + (3 << 20)
        assert "Traceback" not in daemon.output.read_text()
