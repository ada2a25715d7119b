"""A promise that the server will not let us keep is let go, but never with a person's messages in hand."""

import time
from contextlib import closing
from types import SimpleNamespace

import anyio
import pytest

from keepalive_daemon.core.events import Described
from keepalive_daemon.opencode.client import ServerError
from keepalive_daemon.recovery import promise
from keepalive_daemon.recovery.intent import Intent
from keepalive_daemon.recovery.journal import Journal

HELD = {"held/ses_1": [{"id": "msg_1"}]}


class Server:
    """Fails so many times to show the session."""

    def __init__(self, status, failures=100, *, lists=True):
        self.status, self.failures, self.lists, self.restored = status, failures, lists, []

    async def about(self, session):
        if self.failures:
            self.failures -= 1
            raise ServerError("no", self.status)
        return Described(session)

    async def statuses(self, directory):
        if not self.lists:
            raise ServerError("no", self.status)
        return {}

    async def restore(self, about, held):
        self.restored += held


@pytest.fixture
def keep(monkeypatch):
    """Takes over a promise of two hours ago, and returns what the journal then holds."""
    monkeypatch.setattr(promise, "LONGEST_PAUSE_S", 0)

    def keep(server, records):
        core = SimpleNamespace(stumble=lambda *_: None)
        link = SimpleNamespace(core=core, now=lambda: 0, adapter=lambda: server, dispatch=lambda: None)
        intent = Intent("abort-continue", "model", "", 1, (time.time() - 7200) * 1000, [], True)
        with closing(Journal.claim("server")) as journal:
            for key, value in ({"intent/ses_1": intent} | records).items():
                journal.set(key, value)
            promises = promise.Promises(link, journal, 1000)
            anyio.run(promises.keep, *promises.inherited(), None)
            return journal.records

    return keep


def test_a_lasting_error_is_not_tried_for_ever(keep):
    assert (keep(server := Server(500), {}), server.failures) == ({}, 99)


def test_held_messages_are_put_back_however_late(keep):
    assert (keep(server := Server(500, 3), HELD), server.restored) == ({}, [{"id": "msg_1"}])


def test_a_deleted_session_takes_its_held_messages_along(keep):
    assert keep(Server(404), HELD) == {}


def test_a_server_that_finds_nothing_at_all_proves_no_deletion(keep):
    assert keep(Server(404, lists=False), HELD) == HELD
