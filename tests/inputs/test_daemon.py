"""The running daemon meets events at and past its limits, from a simulated server."""

from types import SimpleNamespace

import pytest
from anyio.from_thread import start_blocking_portal
from msgspec import Raw

from benchmarks.shapes import SHAPES
from benchmarks.simulated import Server
from tests.rig.daemon import Daemon
from tests.rig.opencode import until


@pytest.fixture
def watched(home):
    server = Server(SHAPES[1])
    with start_blocking_portal() as portal:
        listener = portal.call(server.listen)
        with Daemon(SimpleNamespace(home=home, url=server.url), {"stallMs": 500}) as daemon:
            yield server, daemon, lambda *events: portal.call(server.send, *events)
        portal.call(listener.close)


def test_an_event_past_64_mib_is_skipped_with_one_warning_and_the_state_is_read_again(watched, home):
    server, daemon, send = watched
    server.busy.append("ses_unannounced")
    send(server.shape.event("catalog.updated", filler="x" * (200 << 20)))
    until(lambda: daemon.heartbeats(trigger="stall", sessionID="ses_unannounced"), 30)
    assert (home / "keepalive.log").read_text().count("more than 64 MiB") == 1
    assert daemon.peak_mib() < 150


@pytest.mark.parametrize("odd", ["large", "deep", "torn"])
def test_events_within_the_limit_never_stop_it(watched, home, odd):
    server, daemon, send = watched
    value = {"large": b'"%s"' % (b"x" * (63 << 20)), "deep": b"[" * (16 << 20), "torn": b'"\xff'}[odd]
    server.busy.append("ses_next")
    send(server.shape.event("catalog.updated", filler=Raw(value)), *server.shape.start("ses_next"))
    until(lambda: daemon.heartbeats(trigger="stall", sessionID="ses_next"), 30)
    log = (home / "keepalive.log").read_text()
    assert "64 MiB" not in log
    assert "Traceback" not in log
    assert daemon.peak_mib() < 300
