import pytest

from keepalive_daemon.core import events as ev
from keepalive_daemon.core import overview
from keepalive_daemon.core.findings import Finding, Plan

from .harness import HOUR, SECOND, STALL, Scene, view


@pytest.fixture
def scene():
    """A root session whose model has just stalled."""
    scene = Scene(recover=True)
    scene.run()
    scene.until_plan()
    return scene


def test_a_try_is_recovered_only_when_the_model_answers(scene):
    scene.carry_out()
    assert scene.outcomes == ["started"]
    scene.send(ev.Delta("root", "a"), ev.Delta("root", "b"))
    scene.end("answered")
    assert (scene.outcomes, scene.calls_for_a_person) == (["started", "recovered"], 0)


@pytest.mark.parametrize(
    ("how", "outcome"), [("interrupted", "stopped"), ("refused", "failed"), ("empty", "failed"), ("outage", "failed")]
)
def test_a_try_whose_run_ends_badly(scene, how, outcome):
    scene.carry_out()
    scene.end(how)
    scene.wait(HOUR)
    assert scene.outcomes == ["started", outcome]


def test_a_session_that_does_not_start_again_calls_for_a_person(scene):
    plan = scene.begin()
    scene.end("interrupted")
    scene.finish(plan)
    scene.wait(HOUR)
    assert (scene.outcomes, scene.alerts) == (["started", "failed"], [("stopped", True)])


def test_errors_give_one_line_and_one_call(scene):
    plan = scene.begin()
    for _ in range(3):
        scene.core.stumble(plan, "status 500", scene.now)
    scene.finish(plan, "error", "status 500")
    scene.wait(HOUR)
    assert (scene.outcomes, scene.calls_for_a_person, scene.plans) == (["started", "error"], 1, [])


def test_a_deleted_session_ends_its_try_and_leaves_nothing(scene):
    scene.carry_out()
    scene.send(ev.Deleted("root"))
    assert (scene.outcomes, set(scene.journal)) == (["started", "stopped"], {"seen"})


@pytest.mark.parametrize("event", [ev.Delta("root", "a"), ev.DialogOpened("root", "question"), ev.Idle("root")])
def test_a_plan_that_events_have_overtaken_does_not_begin(scene, event):
    scene.send(event)
    assert not scene.core.begin(scene.plans[0], scene.now)


def test_a_plan_for_one_run_does_not_begin_on_the_next():
    scene = Scene(recover=True)
    for _ in range(2):
        scene.run()
        scene.end("empty")
    plan = scene.plans.pop()
    assert not scene.core.begin(plan, scene.now)
    scene.finish(plan, "stale")
    assert scene.carry_out().action == "continue"


def test_rechecks_that_keep_disagreeing_end_in_a_call(scene):
    for _ in range(3):
        scene.until_plan()
        scene.finish(scene.plans.pop(), "stale", "the transcript has moved on")
    scene.wait(HOUR)
    assert (scene.outcomes, scene.calls_for_a_person, scene.plans) == (["error"], 1, [])


def test_an_incident_calls_once_even_if_it_is_given_up_after_a_pause():
    scene = Scene(recover=True, max_stall_recoveries=0)
    scene.run()
    scene.pause(None)
    scene.wait(STALL)
    scene.pause(None, False)
    scene.wait(HOUR)
    assert (scene.outcomes, scene.calls_for_a_person) == (["gave-up"], 1)


def test_a_run_that_ends_before_its_wake_is_answered_is_not_lost():
    scene = Scene(recover=True)
    scene.run()
    scene.end("empty")
    plan = scene.begin()
    scene.run()
    scene.end("empty")
    scene.finish(plan)
    assert (scene.outcomes, [plan.action for plan in scene.plans]) == (["started", "failed"], ["continue"])


def test_esc_just_before_our_abort_is_no_recovery(scene):
    scene.finish(scene.begin(), "unneeded")
    scene.end("interrupted")
    assert scene.outcomes == ["started", "stopped"]


def test_an_answer_just_before_our_abort_ends_the_work_well(scene):
    plan = scene.begin()
    scene.end("answered")
    scene.finish(plan, "unneeded")
    scene.core.looked_up(view(ending="answered"), scene.now, scene.now)
    scene.settle()
    assert (scene.outcomes, overview.verdict(scene.core, "root", scene.now)) == (["started", "recovered"], (True, None))


@pytest.mark.parametrize(("how", "outcome", "again"), [("answered", "recovered", 0), ("empty", "failed", 1)])
def test_an_inherited_try_is_judged_by_how_its_run_ended(how, outcome, again):
    scene = Scene(recover=True)
    scene.core.adopt(plan := Plan("root", None, "continue", Finding("intent", "stopped", "why"), number=1), scene.now)
    scene.finish(plan, "unneeded")
    assert scene.lookups == ["root"]
    scene.core.looked_up(view(ending=how), scene.now, scene.now)
    scene.settle()
    assert (scene.outcomes, len(scene.plans)) == ([outcome], again)


def test_a_run_that_our_abort_has_missed_is_watched_again(scene):
    scene.finish(scene.begin())
    scene.wait(30 * SECOND)
    assert scene.lookups == ["root"]
    assert scene.until_plan() == 2 * STALL


def test_a_woken_run_that_came_and_went_in_a_gap_is_not_taken_for_our_abort(scene):
    scene.finish(scene.begin())
    scene.reconnect(view(ending="answered"))
    scene.wait(HOUR)
    assert (scene.outcomes, scene.alerts) == (["started", "recovered"], [])


def test_a_subagents_try_is_judged_by_its_parent():
    scene = Scene(recover=True)
    scene.run()
    scene.subagent()
    scene.subagent("sibling")
    scene.wait(STALL / 2)
    scene.send(ev.Delta("sibling", "a"))
    scene.until_plan()
    assert scene.carry_out().session == "child"
    scene.send(ev.Delta("sibling", "b"))
    assert scene.outcomes == ["started"]
    scene.send(ev.Delta("root", "c"))
    assert scene.outcomes == ["started", "recovered"]


def test_an_abort_that_may_have_hit_a_persons_new_run_calls_for_a_person():
    scene = Scene(recover=True)
    scene.run()
    scene.until_plan()
    plan = scene.begin()
    scene.end("interrupted")
    scene.run()
    scene.send(ev.Delta("root", "Words."))
    scene.end("interrupted")
    scene.finish(plan, "cancelled", "the abort may have ended a run that had just begun")
    scene.wait(60_000)
    assert (scene.alerts, scene.plans) == ([("stopped", True)], [])
