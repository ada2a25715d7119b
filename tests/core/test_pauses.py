import pytest

from keepalive_daemon.core import events as ev

from .harness import HOUR, STALL, Scene, view


@pytest.fixture
def scene():
    scene = Scene(recover=True)
    scene.run()
    scene.subagent()
    return scene


@pytest.mark.parametrize("subject", [None, "root", "child"])
def test_a_pause_keeps_hands_off_and_its_end_acts_at_once(scene, subject):
    scene.pause(subject)
    scene.wait(HOUR)
    assert (scene.times("stall"), scene.plans) == ([STALL], [])
    scene.pause(subject, False)
    assert scene.until_plan() == 0


def test_other_trees_are_not_paused(scene):
    scene.run("other")
    scene.pause("root")
    scene.wait(HOUR)
    assert [plan.session for plan in scene.plans] == ["other"]


def test_a_pause_during_the_recheck_stops_the_try(scene):
    scene.until_plan()
    scene.pause(None)
    assert not scene.core.begin(scene.plans[0], scene.now)


def test_a_pause_survives_a_restart_and_ends_with_that_of_everything(scene):
    scene.pause("root")
    scene.restart(view(activity=[]))
    scene.wait(HOUR)
    assert not scene.plans
    scene.pause(None, False)
    scene.restart(view(activity=[]))
    assert scene.until_plan() == STALL


def test_a_subagent_that_was_paused_before_its_parent_was_known_can_be_unpaused():
    scene = Scene(recover=True)
    scene.pause("child")
    scene.run()
    scene.subagent()
    scene.pause("child", False)
    assert scene.until_plan() == STALL


def test_a_daemon_that_does_not_act_only_reports(scene):
    scene.core.policy.acting = False
    scene.wait(HOUR)
    assert (scene.calls_for_a_person, scene.plans) == (1, [])


def test_a_run_that_a_pause_keeps_from_being_continued_outlives_the_daemon():
    scene = Scene(recover=True)
    scene.run()
    scene.end("outage")
    scene.pause(None)
    scene.restart(*(view(session, ending="outage") for session in scene.core.expected()))
    scene.pause(None, False)
    assert scene.until_plan() == scene.config.retry_delay_ms


def test_a_pause_goes_with_its_session():
    scene = Scene(recover=True)
    scene.run()
    scene.pause("root")
    scene.send(ev.Deleted("root"))
    assert (scene.core.policy.paused, [key for key in scene.journal if "root" in key]) == (set(), [])
