"""One real server of each generation, shared by the tests that do it no harm. Each test has its own daemon."""

import contextlib
import re

import pytest

from tests.rig.daemon import Daemon
from tests.rig.gauntlet import ASK_FIRST
from tests.rig.model import ScriptedModel
from tests.rig.opencode import OpenCode
from tests.rig.relay import Relay
from tests.rig.world import FINISH, World

BUDGET = 2.0
OPTIONS = {"intervalMs": 300, "stallMs": 2000, "bashQuickStallMs": 2000, "retryDelayMs": 500}


@contextlib.contextmanager
def started(generation, config=None):
    with ScriptedModel() as model, OpenCode(generation, model.url, ASK_FIRST | (config or {})) as opencode:
        warm_up = World("warm-up", model, opencode, None, [])
        warm_up.begin([warm_up.shell("true"), warm_up.read("a.txt")], FINISH).reaches(2)
        yield model, opencode


@pytest.fixture(scope="module", params=[1, 2], ids=["1.x", "2.x"])
def server(request):
    with started(request.param) as pair:
        yield pair


@pytest.fixture
def w(server, request):
    model, opencode = server
    world = World(re.sub(r"\W+", "-", request.node.name), model, opencode, None, [])
    yield world
    if opencode.process.poll() is not None:
        opencode.start()
    for session in [*opencode.busy(), *opencode.busy(), *(run.session for run in world.runs)]:
        opencode.interrupt(session)


@pytest.fixture
def relay(w):
    with Relay(w.opencode.port) as between:
        yield between


@pytest.fixture
def supervise(w, relay, home):
    """Starts a daemon that reaches the server through the relay."""
    daemons = []

    def start(*flags, recover=True, direct=False, env=None, state=None, **options):
        flags = (*flags, "--recover") if recover else flags
        daemon = Daemon(w.opencode, OPTIONS | options, *flags, url=None if direct else relay.url, home=home)
        daemon.env |= env or {}
        if state:
            daemon.env["XDG_STATE_HOME"] = str(state)
            daemon.log = state / daemon.log.relative_to(home / ".local/state")
        daemons.append(daemon)
        daemon.start()
        return daemon

    yield start
    for daemon in daemons:
        daemon.kill()
        print(daemon.output.read_text(), *relay.changes, sep="\n")
        assert "Traceback" not in daemon.output.read_text()
