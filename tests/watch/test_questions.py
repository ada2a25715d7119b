"""When an answer of the server's may confirm a later stall, and when the server is asked again."""

from contextlib import nullcontext
from types import SimpleNamespace

import anyio
import pytest

from keepalive_daemon.core.decisions import Probe, Suspect
from keepalive_daemon.opencode.client import Unreachable
from keepalive_daemon.watch.questions import FRESH_MS, Questions


class Link:
    """The driver and its server in one, with a given clock."""

    asks_each_directory = False
    hurry = nullcontext

    def __init__(self):
        self.time, self.calls, self.frozen = 0, [], False
        self.busy = {"a": None, "b": None, "c": None, "proxied": None, "retrying": 1}
        self.core = SimpleNamespace(probed=lambda probe, reading, now: setattr(self, "reading", reading))
        self._questions = Questions(self, {"proxied": object()}, whole_trees=False)

    def probe(self, *sessions, shells=()):
        self.calls.clear()
        self._questions.probe(Probe([Suspect(session, None, shells) for session in sessions]))
        return self.reading

    def now(self):
        return self.time

    def adapter(self):
        return self

    def spawn(self, job, subject):
        anyio.run(job, subject)

    async def catch_up(self):
        self.calls.append("events")

    async def statuses(self, directories):
        self.calls.append("status")
        if self.frozen:
            raise Unreachable("no answer")
        return self.busy

    async def output_size(self, shell, directory):
        return 7


@pytest.fixture
def link():
    link = Link()
    link.probe("a")
    return link


def test_a_fresh_answer_confirms_another_session_once_the_events_are_read(link):
    link.time = FRESH_MS
    assert (link.probe("b").busy, link.calls) == ({"b"}, ["events"])


def test_its_use_does_not_keep_an_answer_fresh(link):
    link.time = FRESH_MS
    link.probe("b")
    link.time, link.frozen = FRESH_MS + 1, True
    assert link.probe("c") is None


@pytest.mark.parametrize("doubtful", ["a", "unlisted", "retrying", "proxied"])
def test_the_server_is_asked_again_about_any_other_session(link, doubtful):
    link.busy = {}
    assert (link.probe("b", doubtful).busy, link.calls) == (set(), ["status", "events"])


def test_a_command_s_output_is_always_asked_for(link):
    assert link.probe("b", shells=("sh_1",)).output_sizes == {"sh_1": 7}


def test_a_server_that_has_since_failed_to_answer_confirms_nothing(link):
    link.frozen = True
    assert [link.probe("a"), link.probe("b")] == [None, None]
