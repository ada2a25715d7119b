"""Statuses to show, and a daemon's control socket that serves them."""

import os
from contextlib import contextmanager

from anyio.from_thread import start_blocking_portal

from keepalive_daemon import paths
from keepalive_daemon.core.status import DaemonStatus, IncidentStatus, ServerStatus, SessionStatus
from keepalive_daemon.host import control
from tests.rig.opencode import until

URL = "http://127.0.0.1:4096"


def session(name, parent=None, *, title="Fix the login", trouble=False):
    incidents = [IncidentStatus("model", "The model is silent.", True)] if trouble else []
    return SessionStatus(name, parent, title, "model", "no tool", 60_000, 120_000, 0, 0.0, False, incidents)


def daemon(*sessions):
    return DaemonStatus(os.getpid(), None, [ServerStatus(URL, "1.19.5", True, True, False, None, list(sessions))])


def sockets():
    return set(paths.state_dir().glob("control/*.sock"))


@contextmanager
def serving(view):
    """Yields the list of pause orders that were taken."""
    orders = []

    def set_paused(name, paused):
        known = name is None or any(name == one.id for server in view.servers for one in server.sessions)
        if known:
            orders.append((name, paused))
        return known

    before = sockets()
    with start_blocking_portal() as portal:
        task = portal.start_task_soon(control.Control(lambda: view, set_paused).serve)
        try:
            until(lambda: sockets() - before, 10)
            yield orders
        finally:
            assert task.cancel()
