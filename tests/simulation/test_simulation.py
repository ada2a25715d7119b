import pytest

from keepalive_daemon.core import incidents, policy, run, stalls, tries
from keepalive_daemon.core.detectors import stops
from keepalive_daemon.recovery import promise, recoverer, resume, tails

from .world import simulate

RUNS = 3000


def test_the_daemon_never_does_what_it_must_not():
    fouls, tally = simulate(range(RUNS))
    assert fouls == {}
    assert all(tally[what] > RUNS / 100 for what in ("abort", "wake", "note", "cut", "recovered", "failed", "error"))
    assert tally["run: answered"] > 2 * tally["run: person called"]


def test_a_seed_plays_the_same_again():
    assert simulate(range(100)) == simulate(range(100))


async def _nothing(*arguments):
    pass


def _with_tools(tail, keep_tools, broken=tails.broken):
    return broken(tail, keep_tools=False)


def _deaf_to_dialogs(self, event, now, apply=run.Run.apply):
    changed = apply(self, event, now)
    self.dialogs.clear()
    return changed


BREAKAGES = {
    "no limit": (tries.Tries, "refusal", lambda *_: None, "tried without limit"),
    "counts are not kept": (tries.Tries, "recall", lambda *_: None, "tried without limit"),
    "promises are not kept": (promise.Promises, "inherited", lambda _: [], "neither finished nor reported"),
    "messages are not put back": (resume, "restore", _nothing, "lost or doubled a message"),
    "tools are dropped": (tails, "broken", _with_tools, "dropped finished work"),
    "pauses are ignored": (policy.Policy, "is_paused", lambda *_: False, "acted during a pause"),
    "nobody is told": (incidents.Incidents, "_announce", lambda *_: None, "neither finished nor reported"),
    "output is polled without pause": (stalls, "LONGEST_SAMPLE_MS", 1, "busy loop"),
}


def _is_caught(rule):
    for first in range(0, RUNS, 50):
        fouls, _ = simulate(range(first, first + 50))
        if any(foul.startswith(rule) for found in fouls.values() for foul in found):
            return True
    return False


@pytest.mark.parametrize("name", BREAKAGES)
def test_the_referee_notices_a_broken_rule(monkeypatch, name):
    *breakage, rule = BREAKAGES[name]
    monkeypatch.setattr(*breakage)
    assert _is_caught(rule)


def test_the_referee_notices_an_abort_during_a_dialog(monkeypatch):
    monkeypatch.setattr(run.Run, "apply", _deaf_to_dialogs)
    monkeypatch.setattr(recoverer, "objection", lambda *_: None)
    assert _is_caught("disturbed a healthy run")


@pytest.mark.parametrize(
    ("ending", "rule"), [("interrupted", "resumed a stopped run"), ("refused", "nudged a finished run")]
)
def test_the_referee_notices_a_wake_that_was_not_wanted(monkeypatch, ending, rule):
    monkeypatch.setitem(stops.FINDINGS, ending, stops.FINDINGS["empty"])
    monkeypatch.setattr(recoverer, "objection", lambda *_: None)
    assert _is_caught(rule)
