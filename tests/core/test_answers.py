"""When the server is asked about a silence, and when an earlier answer confirms it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from keepalive_daemon.core import events as ev
from keepalive_daemon.core.answers import FRESH_MS, FRESH_SHARE, LEAD
from keepalive_daemon.core.decisions import Probe, Reading
from keepalive_daemon.core.streams import Stream

from .harness import MINUTE, SECOND, STALL, START, Scene

AHEAD = FRESH_MS * LEAD


class Fleet(Scene):
    """Its server lists every busy session, as a real one does."""

    def __init__(self, **options):
        super().__init__(**options)
        self.unlisted, self.retrying, self.asked = set(), set(), []
        self.answer = self.list_all

    def list_all(self, probe):
        self.asked.append((self.now - START, [suspect.session for suspect in probe.suspects]))
        return Reading(self.core.sessions.busy.keys() - self.unlisted, self.retrying)

    def begin_two(self, apart=SECOND):
        self.run("first")
        self.wait(apart)
        self.run("second")
        return self


def test_the_server_is_asked_ahead_and_once_for_sessions_that_fall_due_together():
    fleet = Fleet().begin_two()
    fleet.wait(10 * MINUTE)
    assert fleet.asked == [(STALL - AHEAD, ["first"])]
    assert fleet.times("stall") == [STALL, STALL + SECOND]


def test_an_answer_does_not_stand_for_long():
    fleet = Fleet().begin_two(apart=FRESH_MS)
    fleet.wait(10 * MINUTE)
    assert fleet.asked == [(STALL - AHEAD, ["first"]), (STALL + FRESH_MS - AHEAD, ["second"])]


def test_a_session_that_keeps_talking_causes_no_question():
    fleet = Fleet()
    fleet.run()
    for _ in range(10):
        fleet.wait(STALL - AHEAD - 1)
        fleet.send(ev.Delta("root", "word"))
    assert (fleet.asked, fleet.beats()) == ([], [])


def test_a_word_between_the_answer_and_the_deadline_starts_the_budget_again():
    fleet = Fleet()
    fleet.run()
    fleet.wait(STALL - 1)
    fleet.send(ev.Progress("root"))
    fleet.wait(10 * MINUTE)
    assert (len(fleet.asked), fleet.times("stall")) == (2, [2 * STALL - 1])


@pytest.mark.parametrize("doubt", ["unlisted", "retrying"])
def test_a_session_that_was_not_listed_as_working_gets_its_own_question(doubt):
    fleet = Fleet().begin_two()
    getattr(fleet, doubt).add("second")
    fleet.wait(STALL + MINUTE)
    assert [sessions for _, sessions in fleet.asked] == [["first"], ["second"]]
    assert [beat.session for beat in fleet.beats()] == ["first"]


@pytest.mark.parametrize("directory", [None, "/project"])
@pytest.mark.parametrize("later", [(set(), set()), ({"second"}, {"second"})], ids=["unlisted", "retrying"])
def test_a_later_answer_replaces_an_earlier_one(later, directory):
    fleet = Fleet().begin_two()
    fleet.wait(STALL - SECOND)
    fleet.core.probed(Probe([]), Reading(*later, directory=directory), fleet.now, fleet.now)
    fleet.unlisted.add("second")
    fleet.wait(MINUTE)
    assert [beat.session for beat in fleet.beats()] == ["first"]


def test_an_answer_about_another_directory_replaces_nothing():
    fleet = Fleet().begin_two()
    fleet.wait(STALL - SECOND)
    fleet.core.probed(Probe([]), Reading(set(), directory="/other"), fleet.now, fleet.now)
    fleet.wait(MINUTE)
    assert (len(fleet.asked), fleet.times("stall")) == (1, [STALL, STALL + SECOND])


def test_a_recovery_that_needs_no_answer_does_not_wait_for_one():
    fleet = Fleet(max_cost_usd=1)
    fleet.run()
    fleet.good_step(cost=2)
    fleet.answer = lambda probe: None
    fleet.finish(fleet.plans.pop(), "stale", "no answer")
    fleet.until_plan(within=MINUTE)
    assert [plan.action for plan in fleet.plans] == ["stop"]


def test_a_stream_through_the_proxy_is_asked_about_at_its_deadline():
    fleet = Fleet().begin_two()
    fleet.streams["second"] = Stream(cut=lambda: None)
    fleet.wait(10 * MINUTE)
    assert fleet.asked[1:] == [(STALL + SECOND, ["second"])]


def test_a_command_s_output_is_asked_for_at_its_deadline():
    fleet = Fleet(bash_quick_stall_ms=STALL).begin_two()
    fleet.send(ev.ShellAttached("second", fleet.tool("bash", "second", command="cat pipe"), "sh_1"))
    fleet.wait(STALL)
    assert fleet.asked[-1] == (STALL + SECOND, ["second"])
    assert fleet.times("stall") == [STALL, STALL + SECOND]


def test_a_server_that_has_since_failed_to_answer_confirms_nothing():
    fleet = Fleet().begin_two()
    fleet.wait(STALL - SECOND)
    fleet.core.probed(Probe([]), None, fleet.now, fleet.now)
    fleet.wait(MINUTE)
    assert [beat.session for beat in fleet.beats()] == ["first"]


@pytest.mark.parametrize(("late", "caught_up"), [(0, False), (FRESH_MS, True)])
def test_a_tick_that_is_late_or_has_unread_events_asks_again(late, caught_up):
    fleet = Fleet()
    fleet.run()
    fleet.wait(STALL - 1)
    fleet.now += 1 + late
    fleet.core.tick(fleet.now, caught_up)
    fleet.unlisted.add("root")
    fleet.settle()
    assert (len(fleet.asked), fleet.beats()) == (2, [])


def test_an_answer_that_comes_after_the_deadline_still_confirms():
    fleet = Fleet()
    fleet.run()
    fleet.wait(STALL - AHEAD - 1)
    fleet.core.tick(asked_at := fleet.now + 1)
    [probe] = fleet.core.take()
    fleet.wait(2 * AHEAD + 1)
    fleet.core.probed(probe, Reading({"root"}), asked_at, fleet.now)
    fleet.settle()
    assert (fleet.asked, fleet.times("stall")) == ([], [STALL + AHEAD])


@given(st.integers(100, STALL), st.lists(st.tuples(st.sampled_from("abc"), st.floats(0, 1.2)), max_size=12))
def test_each_stall_is_on_time_and_rests_on_an_answer_from_late_in_its_silence(budget, words):
    fleet = Fleet(stall_ms=budget, interval_ms=MINUTE)
    for session in "abc":
        fleet.run(session)
    for session, pause in words:
        fleet.wait(round(pause * budget))
        fleet.send(ev.Progress(session))
    fleet.wait(2 * budget)
    stalls = [(at, beat.stalled_for_ms) for at, beat in fleet.log if beat.trigger == "stall"]
    assert len(stalls) >= 3
    for at, silence in stalls:
        assert silence == budget
        assert any(0 <= at - asked_at <= min(FRESH_MS, budget * FRESH_SHARE) for asked_at, _ in fleet.asked)
