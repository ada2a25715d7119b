import pytest

from keepalive_daemon.core import events as ev

from .harness import HOUR, MINUTE, SECOND, STALL, Scene, view


@pytest.fixture
def scene():
    scene = Scene(recover=True)
    scene.run()
    return scene


def recover(scene):
    scene.until_plan()
    return scene.carry_out()


def assert_gives_up(scene, limit):
    scene.wait(HOUR / 2)
    last = scene.beats()[-1]
    assert (scene.plans, last.outcome, scene.calls_for_a_person) == ([], "gave-up", 1)
    assert limit in last.detail


def test_three_tries_in_a_row_and_the_last_is_left_running(scene):
    assert [recover(scene).number for _ in range(3)] == [1, 2, 3]
    assert_gives_up(scene, "3 in a row")
    assert scene.outcomes == ["started", "failed"] * 3 + ["gave-up"]
    assert "root" in scene.core.sessions.busy


def test_counts_survive_a_restart(scene):
    for _ in range(3):
        recover(scene)
        scene.restart(view(activity=[]))
    assert_gives_up(scene, "3 in a row")


@pytest.mark.parametrize("how", ["empty", "length"])
def test_an_empty_or_cut_turn_does_not_end_the_row(scene, how):
    for _ in range(3):
        scene.end(how)
        recover(scene)
    scene.end(how)
    assert_gives_up(scene, "3 in a row")


def test_a_finished_tool_or_an_answer_ends_the_row(scene):
    recover(scene)
    scene.good_step()
    assert recover(scene).number == 1
    scene.end("answered")
    scene.run()
    assert recover(scene).number == 1


def test_a_subagent_has_three_tries_in_all(scene):
    for _ in range(3):
        scene.subagent()
        assert recover(scene).action == "abort-resume-parent"
        scene.subagent()
        scene.good_step("child")
    assert_gives_up(scene, "3 for one subagent")


@pytest.mark.parametrize("one_answers", [False, True])
def test_new_subagents_that_keep_hanging_meet_a_limit(scene, one_answers):
    for number in range(9):
        scene.subagent(f"child {number}")
        recover(scene)
    if one_answers:
        scene.subagent("good")
        scene.end("answered", "good")
    scene.subagent("last")
    if one_answers:
        assert recover(scene).session == "last"
    else:
        assert_gives_up(scene, "9 on subagents")


def test_subagents_that_stall_together_cannot_pass_the_limit_together(scene):
    for number in range(12):
        scene.subagent(f"child {number}")
    scene.wait(STALL)
    assert sum(scene.core.begin(plan, scene.now) for plan in scene.plans) == 9


@pytest.mark.parametrize("later", [False, True])
def test_twenty_tries_in_any_hour(scene, later):
    for _ in range(20):
        scene.end("empty")
        recover(scene)
        scene.good_step()
    scene.reconnect(view(activity=[ev.StepStarted("root", "step")]), after=HOUR if later else 59 * MINUTE)
    scene.end("empty")
    if later:
        assert scene.plans
    else:
        assert_gives_up(scene, "20 within an hour")


def sit_out_an_outage(scene):
    delays = []
    while "gave-up" not in scene.outcomes:
        scene.end("outage")
        ended_at = scene.now
        while not scene.plans and "gave-up" not in scene.outcomes[-1:]:
            scene.wait(30 * SECOND)
        if scene.plans:
            delays.append(scene.now - ended_at)
            scene.carry_out()
    return delays


def test_an_outage_is_tried_ever_more_slowly_for_eight_hours(scene):
    delays = sit_out_an_outage(scene)
    assert [delay / SECOND for delay in delays[:7]] == [30, 60, 120, 240, 480, 600, 600]
    assert 8 * HOUR - 10 * MINUTE < sum(delays[1:]) <= 8 * HOUR
    assert_gives_up(scene, "8 hours")
    scene.run()
    assert (scene.until_plan(), scene.carry_out().number) == (STALL, 1)


def test_an_old_outage_does_not_count_against_a_persons_new_run(scene):
    sit_out_an_outage(scene)
    scene.send(ev.Prompted("root"))
    scene.run()
    scene.end("outage")
    assert scene.until_plan() == 30 * SECOND


def test_the_counts_of_a_run_that_is_well_again_are_let_go_after_an_hour():
    scene = Scene(True)
    for session in ("first", "second"):
        scene.run(session)
        scene.until_plan()
        scene.carry_out()
        scene.end("answered", session)
        scene.wait(61 * 60_000)
    assert [key for key in scene.journal if key.startswith("tries/")] == ["tries/second"]
