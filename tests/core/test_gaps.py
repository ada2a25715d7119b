"""What the core makes of the server's state after a lost stream, a dead server or its own death."""

import pytest

from keepalive_daemon.core import events as ev
from keepalive_daemon.core.decisions import Reading

from .harness import HOUR, MINUTE, SECOND, STALL, Scene, view


def watching(recover=True, **more):
    scene = Scene(recover, **more)
    scene.mark = scene.run()
    return scene


@pytest.mark.parametrize("gap", [Scene.reconnect, Scene.restart])
def test_a_run_that_died_with_its_server_is_continued(gap):
    scene = watching()
    gap(scene, view(ending="unfinished", mark=scene.mark), after=59 * MINUTE)
    assert scene.until_plan() == 2 * SECOND  # right after Esc, a session looks just like this
    assert (scene.alerts, scene.carry_out().action) == ([("orphaned", False)], "continue")


@pytest.mark.parametrize("gap", [Scene.reconnect, Scene.restart])
@pytest.mark.parametrize("doubt", ["tui", "service", "old", "asking", "changed", "unclear", "unreadable"])
def test_in_doubt_an_orphan_is_only_reported(gap, doubt):
    scene = watching(traits=ev.Traits(doubt if doubt in ("tui", "service") else "serve"))
    if doubt == "asking":
        scene.send(ev.DialogOpened("root", "question"))
    ending, mark = "unclear" if doubt == "unclear" else "unfinished", "other" if doubt == "changed" else scene.mark
    views = [] if doubt == "unreadable" else [view(ending=ending, mark=mark)]
    gap(scene, *views, after=61 * MINUTE if doubt == "old" else SECOND)
    gap(scene, *views)
    assert (scene.alerts, scene.plans) == ([("orphaned", True)], [])


@pytest.mark.parametrize("ending", ["answered", "interrupted"])
def test_a_run_that_ended_in_good_order_is_no_orphan(ending):
    scene = watching()
    scene.restart(view(ending=ending, mark=scene.mark))
    assert (scene.beats(), scene.core.expected()) == ([], [])


def test_a_run_that_was_never_watched_is_no_orphan():
    scene = Scene(recover=True)
    scene.restart(view(ending="unfinished"))
    assert not scene.beats()


@pytest.mark.parametrize(("after", "continued"), [(MINUTE, True), (2 * HOUR, False)])
def test_an_empty_turn_in_a_gap(after, continued):
    scene = watching()
    scene.restart(view(ending="empty"), after=after)
    assert (scene.alerts, bool(scene.plans)) == ([("stopped", not continued)], continued)


def test_a_run_that_ends_while_its_state_is_read_is_judged_by_its_transcript():
    scene = watching()
    scene.reconnect(view(activity=[], ending="empty", mark=scene.mark))
    scene.send(ev.StepEnded("root", scene.mark, "stop"), ev.Idle("root"))
    assert scene.carry_out().action == "continue"


def test_a_stop_is_reported_even_if_the_daemon_dies_right_after_the_abort():
    scene = watching(max_cost_usd=1)
    scene.good_step(cost=2)
    scene.begin()
    scene.restart(view(ending="interrupted"))
    assert (scene.alerts, scene.plans) == ([("cost", False), ("cost", True)], [])


def test_the_same_stall_is_not_reported_again_after_a_reconnect():
    scene = watching(recover=False)
    scene.wait(STALL)
    scene.reconnect(view(activity=[ev.StepStarted("root", scene.mark)], mark=scene.mark))
    scene.wait(HOUR)
    assert len(scene.beats()) == 1


def test_a_stalled_model_that_ran_a_tool_in_the_gap_has_another_stall():
    scene = watching(recover=False)
    scene.wait(STALL)
    activity = [ev.StepStarted("root", scene.mark), ev.ToolRunning("root", "call", {}, "read")]
    scene.reconnect(view(activity=activity, mark=scene.mark))
    scene.wait(HOUR)
    assert [beat.reason for beat in scene.beats()] == ["model", "tool"]


def test_a_session_that_could_not_be_read_is_picked_up_by_its_next_event():
    scene = watching()
    scene.reconnect()
    scene.send(ev.Delta("root", "a"))
    assert scene.until_plan() == STALL


def test_a_busy_session_that_could_not_be_read_may_be_compacting():
    scene = watching()
    scene.reconnect(ev.View(ev.Described("root"), [], "unclear", None))
    assert (scene.lookups, scene.until_plan()) == (["root"], 5 * STALL)


def test_the_end_of_a_run_that_could_not_be_read_is_asked_for():
    scene = watching()
    scene.reconnect(ev.View(ev.Described("root"), [], "unclear", None))
    scene.send(ev.Idle("root"))
    scene.core.looked_up(view(ending="length"), scene.now, scene.now)
    scene.settle()
    assert (scene.lookups, scene.carry_out().action) == (["root", "root"], "continue")


def test_a_silence_that_the_machine_slept_through_does_not_stretch_the_budget():
    scene = watching()
    scene.now += 9 * HOUR
    scene.send(ev.Delta("root", "a"))
    assert scene.until_plan(within=10 * HOUR) == STALL


def test_events_that_are_older_than_the_state_do_not_count_for_its_step():
    scene = watching()
    scene.reconnect(view(activity=[ev.StepStarted("root", "next")], mark="next"))
    scene.wait(40)
    scene.send(ev.ToolEnded("root", "call", ""), ev.StepEnded("root", scene.mark), ev.StepStarted("root", "next"))
    scene.end("length")
    assert scene.carry_out().action == "continue"


def test_a_lookup_that_events_have_overtaken_is_ignored():
    scene = Scene(recover=True)
    scene.send(ev.Delta("root", "a"))
    asked_at = scene.now
    scene.wait(10)
    scene.send(ev.Delta("root", "b"))
    scene.core.looked_up(view(ending="empty"), asked_at, scene.now)
    scene.settle()
    assert (scene.lookups, scene.beats(), list(scene.core.sessions.busy)) == (["root"], [], ["root"])


@pytest.mark.parametrize(("passed", "calls"), [(["wake"], 1), (["step", "wake"], 0)])
def test_a_server_that_dies_between_our_wake_and_its_first_step_is_not_taken_for_a_person(passed, calls):
    scene = watching()
    scene.until_plan()
    plan = scene.begin()
    scene.end("interrupted")
    scene.finish(plan)
    found = view(ending="interrupted", mark=passed[0])
    found.passed = passed
    scene.reconnect(found)
    scene.wait(HOUR)
    assert (scene.calls_for_a_person, scene.plans) == (calls, [])


def test_a_stop_is_still_told_if_the_root_woke_in_mid_stop_and_the_daemon_died():
    scene = watching(max_cost_usd=1)
    scene.good_step(cost=2)
    assert scene.begin().action == "stop"
    scene.end("interrupted")
    mark = scene.run()
    scene.restart(view(ending="interrupted", mark=mark))
    assert scene.alerts[-1] == ("cost", True)


def test_records_of_the_wrong_shape_are_passed_over():
    scene = watching()
    scene.journal |= {"tries/root": [], "run/other": 3, "seen": "now", "unknown": 1}
    scene.restart(view(activity=[]))
    assert scene.until_plan() == STALL


def test_only_a_short_gap_is_searched_for_runs_that_came_and_went():
    scene = Scene(True)
    scene.wait(HOUR)
    scene.restart(view(ending="empty"), after=MINUTE)
    assert scene.carry_out().action == "continue"
    assert scene.core.orphans.gap_began(scene.now + 4 * MINUTE) == scene.now
    assert scene.core.orphans.gap_began(scene.now + 6 * MINUTE) is None


def test_a_start_and_end_that_the_reading_overtook_leave_its_finding_standing():
    scene = Scene(True, retry_delay_ms=MINUTE)
    scene.reconnect(view(ending="outage"))
    scene.send(ev.Busy("root"), ev.Idle("root"))
    assert scene.until_plan() == MINUTE


def test_a_step_that_a_dying_server_never_announced_is_no_change():
    scene = watching()
    found = view(ending="unfinished", mark="unannounced")
    found.passed = ["unannounced", scene.mark]
    scene.restart(found)
    assert scene.alerts == [("orphaned", False)]


@pytest.mark.parametrize("listed", [True, False])
def test_a_run_that_the_server_neither_lists_nor_finds_is_reported_and_let_go(listed):
    scene = Scene(recover=True)
    scene.send(ev.Delta("root", "Words."))
    if not listed:
        scene.answer = lambda probe: Reading(set())
        scene.wait(STALL)
    scene.core.not_found("root", scene.now, scene.now)
    scene.settle()
    assert (scene.alerts, list(scene.core.sessions.busy)) == (([], ["root"]) if listed else ([("orphaned", True)], []))
