import pytest

from keepalive_daemon.core import events as ev

from .harness import HOUR, MINUTE, SECOND, Scene, view

PASSAGE = "Let me try that once again, then. "


@pytest.fixture
def scene():
    scene = Scene(recover=True, max_cost_usd=1)
    scene.run()
    return scene


def repeat(scene, rounds, session="root", period=1):
    for _ in range(rounds):
        for index in range(period):
            scene.good_step(session, path=f"file {index}")


@pytest.mark.parametrize("period", [1, 2, 5])
def test_a_loop_gets_one_note_and_is_stopped_after_as_long_again(scene, period):
    for action in ("steer", "stop"):
        repeat(scene, 3, period=period)
        assert not scene.plans
        repeat(scene, 1, period=period)
        assert scene.carry_out().action == action
    assert scene.outcomes == ["started", "failed", "started", "stopped"]
    assert scene.calls_for_a_person == 1


def test_a_note_has_worked_only_once_the_loop_is_broken(scene):
    repeat(scene, 4)
    scene.carry_out()
    repeat(scene, 1)
    assert scene.outcomes == ["started"]
    scene.good_step()
    assert scene.outcomes == ["started", "recovered"]


def test_a_run_that_ends_after_a_note_was_not_meant_to_start_again(scene):
    repeat(scene, 4)
    scene.carry_out()
    scene.send(ev.ToolEnded("root", scene.tool("read", path="file 0"), "same"), ev.StepEnded("root", "", "stop"))
    scene.send(ev.Idle("root"))
    scene.wait(HOUR)
    assert (scene.outcomes, scene.alerts) == (["started", "failed"], [("loop", False)])


def test_a_persons_message_starts_the_count_again(scene):
    repeat(scene, 3)
    scene.send(ev.Prompted("root"))
    repeat(scene, 3)
    assert not scene.beats()


def test_a_loop_that_is_only_reported_is_reported_once():
    scene = Scene()
    scene.run()
    repeat(scene, 50)
    assert (scene.alerts, scene.plans) == ([("loop", True)], [])


@pytest.mark.parametrize(("command", "changing"), [("sleep 60; ls", False), ("ls", True)])
def test_a_poll_is_spared_and_raises_one_alert_when_it_goes_on(scene, command, changing):
    for number in range(60):
        scene.good_step(name="bash", command=command, result=number * changing)
        scene.wait(MINUTE)
    assert (scene.times("alert"), scene.alerts, scene.plans) == ([30 * MINUTE], [("waiting", True)], [])


def test_news_about_an_earlier_step_is_neither_a_round_nor_a_cost(scene):
    scene.send(ev.ToolEnded("root", scene.tool("read"), "same"))
    scene.send(*[ev.StepEnded("root", "an earlier step", "stop", 0.4)] * 5)
    assert not scene.beats()


def test_babble_is_treated_as_a_model_stall(scene):
    scene.send(*[ev.Delta("root", PASSAGE)] * 200)
    assert not scene.beats()
    scene.send(*[ev.Delta("root", PASSAGE)] * 100)
    assert (scene.alerts, scene.carry_out().action) == ([("loop", False)], "abort-continue")


def test_babble_that_ends_by_itself_is_left_alone(scene):
    scene.send(ev.Delta("root", PASSAGE * 300), ev.ToolPending("root", "call", "read"))
    assert not scene.core.begin(scene.plans[0], scene.now)


@pytest.mark.parametrize(
    ("gap", "between", "is_storm"),
    [(100, None, True), (SECOND, None, False), (100, ev.Retrying("root", 50), False)],
)
def test_fifteen_requests_in_ten_seconds(scene, gap, between, is_storm):
    for _ in range(14):
        assert not scene.plans
        scene.wait(gap)
        scene.send(*filter(None, [between]))
        scene.step()
    assert [plan.action for plan in scene.plans] == ["stop"] * is_storm


def test_fast_steps_that_run_tools_are_no_storm(scene):
    for _ in range(50):
        scene.good_step()
    assert not scene.beats()


def test_compaction_after_compaction_is_stopped(scene):
    for _ in range(3):
        scene.step(compaction=True)
        scene.step()
        scene.good_step()
    assert not scene.beats()
    for _ in range(3):
        scene.step(compaction=True)
    assert (scene.alerts, scene.carry_out().action) == ([("storm", False)], "stop")


@pytest.mark.parametrize(
    ("how", "alerts", "continued"),
    [
        ("answered", [], False),
        ("interrupted", [], False),
        ("refused", [("stopped", True)], False),
        ("empty", [("stopped", False)], True),
        ("length", [("stopped", False)], True),
        ("outage", [("stopped", False)], True),
    ],
)
def test_endings(scene, how, alerts, continued):
    scene.send(ev.Delta("root", "Hm.", thinking=True))
    scene.end(how)
    scene.wait(HOUR)
    assert (scene.alerts, [plan.action for plan in scene.plans]) == (alerts, ["continue"] * continued)


def test_esc_during_a_retry_wait_is_no_empty_turn(scene):
    scene.send(ev.Retrying("root", MINUTE), ev.StepEnded("root", ""), ev.Idle("root"))
    assert not scene.beats()


@pytest.mark.parametrize("how", ["empty", "length", "outage"])
def test_a_finished_subagent_is_never_woken(scene, how):
    scene.subagent()
    scene.end(how, "child")
    scene.wait(10 * MINUTE)
    assert not scene.beats()


def test_cost_adds_up_over_the_tree_and_stops_all_of_it(scene):
    scene.good_step(cost=0.4)
    scene.subagent()
    scene.good_step("child", cost=0.4)
    scene.subagent("grandchild", "child")
    scene.send(ev.Described("root", cost=0.4))
    scene.good_step("grandchild", cost=0.2)
    assert not scene.beats()
    scene.good_step("grandchild", cost=0.01)
    plan = scene.carry_out()
    assert (plan.session, plan.action, set(plan.members)) == ("root", "stop", {"child", "grandchild"})
    assert (scene.alerts, scene.outcomes, scene.calls_for_a_person) == ([("cost", False)], ["started", "stopped"], 1)


def test_cost_from_before_the_daemon_counts(scene):
    busy = view(activity=[], cost=0.6)
    busy.relatives = [ev.Described("finished child", "root", cost=0.6)]
    scene.restart(busy)
    assert scene.alerts == [("cost", False)]


def test_a_run_that_starts_while_we_stop_the_last_cannot_spend_on(scene):
    scene.good_step(cost=2)
    plan = scene.begin()
    scene.end("interrupted")
    scene.run()
    scene.finish(plan)
    scene.good_step(cost=1)
    assert [plan.action for plan in scene.plans] == ["stop"]


@pytest.mark.parametrize(("between", "is_storm"), [(None, True), (ev.Appended("root", "notice"), False)])
def test_a_slow_storm_is_one_that_no_message_asked_for(scene, between, is_storm):
    for _ in range(49):
        assert not scene.plans
        scene.wait(4 * SECOND)
        scene.send(*filter(None, [between]))
        scene.step()
    assert [plan.action for plan in scene.plans] == ["stop"] * is_storm


def test_an_empty_turn_beside_a_working_subagent_is_only_reported(scene):
    scene.run("child", "root")
    scene.end("empty")
    assert (scene.alerts, scene.plans) == ([("stopped", True)], [])


def test_a_session_that_stays_busy_after_its_answer_is_only_reported(scene):
    scene.send(ev.Delta("root", "Done."), ev.StepEnded("root", "", "stop"))
    scene.wait(3600 * SECOND)
    assert ([beat.needs_person for beat in scene.beats("stall")], scene.plans) == ([True], [])


def test_a_tree_of_thousands_is_counted_once_and_asked_for_once_a_connection(scene):
    whole = view(activity=[])
    whole.relatives = [ev.Described(f"child {number}", "root", cost=0.6 / 5000) for number in range(5000)]
    for _ in range(3):
        scene.core.looked_up(whole, scene.now, scene.now)
    assert not scene.beats()
    scene.end("answered")
    scene.lookups.clear()
    scene.run()
    assert scene.lookups == []
    scene.end("answered")
    scene.reconnect()
    scene.run()
    assert scene.lookups == ["root"]
