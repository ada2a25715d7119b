"""Simulated servers, for faults that a real one cannot be made to show."""

from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from anyio.from_thread import start_blocking_portal

from benchmarks.shapes import SHAPES
from benchmarks.simulated import Server
from tests.rig.daemon import Daemon


@pytest.fixture
def stage(home):
    with start_blocking_portal() as portal, ExitStack() as opened:

        def serve(shape=SHAPES[1], kind=Server):
            server = kind(shape)
            opened.callback(portal.call, portal.call(server.listen).close)
            return server

        def watch(server, *flags, **options):
            options = {"stallMs": 500, "intervalMs": 100} | options
            return opened.enter_context(Daemon(SimpleNamespace(home=home, url=server.url), options, *flags))

        def send(server, *events):
            portal.call(server.send, *events)

        def run(server, session):
            server.busy.append(session)
            send(server, *server.shape.start(session))

        yield SimpleNamespace(serve=serve, watch=watch, send=send, run=run)
