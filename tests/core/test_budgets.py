import pytest

from keepalive_daemon.core import events as ev
from keepalive_daemon.core.decisions import Reading
from keepalive_daemon.core.streams import Stream

from .harness import HOUR, MINUTE, SECOND, STALL, Scene, view


@pytest.fixture
def scene():
    scene = Scene(recover=True)
    scene.first_step = scene.run()
    return scene


def test_a_silent_model_stalls_once_at_its_budget():
    scene = Scene()
    scene.run()
    scene.wait(HOUR)
    [stall] = scene.beats()
    assert (stall.trigger, stall.reason, stall.stalled_for_ms, stall.needs_person) == ("stall", "model", STALL, True)
    assert not scene.plans


@pytest.mark.parametrize(
    ("event", "left"),
    [
        (ev.Delta("root", "a"), STALL),
        (ev.Delta("root", "a", thinking=True), STALL),
        (ev.Progress("root"), STALL),
        (ev.Prompted("root"), STALL - 10 * SECOND),
        (ev.Appended("root", "our note"), STALL - 10 * SECOND),
        (ev.Described("root", title="New"), STALL - 10 * SECOND),
        (ev.Busy("root"), STALL - 10 * SECOND),
        (ev.Unintelligible("root"), STALL),
    ],
)
def test_what_puts_a_recovery_off(scene, event, left):
    scene.wait(10 * SECOND)
    scene.send(event)
    assert scene.until_plan() == left


def test_a_model_gets_twice_the_longest_silence_after_which_it_answered(scene):
    scene.wait(100 * SECOND)
    scene.send(ev.Delta("root", "a"))
    assert scene.until_plan() == 200 * SECOND


def test_the_budget_doubles_with_each_recovery_until_a_good_step(scene):
    for factor in (1, 2, 4):
        assert scene.until_plan() == factor * STALL
        scene.carry_out()
    scene.good_step()
    assert scene.until_plan() == STALL


def test_a_compaction_gets_five_budgets(scene):
    scene.step(compaction=True)
    assert scene.until_plan() == 5 * STALL


def test_suppressed_thoughts_get_five_budgets(scene):
    scene.streams["root"] = Stream(lambda: None, thoughts_suppressed=True)
    assert scene.until_plan() == 5 * STALL


def test_streaming_arguments_get_five_budgets(scene):
    scene.send(ev.ToolPending("root", "call", "write"))
    assert scene.until_plan() == 5 * STALL


@pytest.mark.parametrize(("safe", "action"), [(True, "cut-stream"), (False, "abort-continue")])
def test_through_the_proxy_arguments_get_one_budget_since_the_last_content(scene, safe, action):
    scene.streams["root"] = stream = Stream(lambda: None, safe_to_cut=safe)
    scene.send(ev.ToolPending("root", "call", "write"))
    scene.wait(MINUTE)
    stream.content_at = scene.now
    assert scene.until_plan() == STALL
    assert scene.plans[0].action == action


@pytest.mark.parametrize(
    ("budgets", "name", "arguments", "budget"),
    [
        ({"read": 5000}, "read", {}, 5000),
        ({"github_*": 7000, "*": 9000}, "github_search", {}, 7000),
        ({"*": 9000, "read": None}, "read", {}, None),
        ({}, "webfetch", {}, None),
        ({}, "bash", {"command": "cd x && ls"}, MINUTE),
        ({}, "bash", {"command": "mkdir b && make"}, None),
        ({"bash": None}, "shell", {"command": "ls"}, None),
        ({"bash": 300_000}, "shell", {"command": "make"}, 300_000),
        ({"bash": 300_000}, "bash", {"command": "ls"}, MINUTE),
        ({}, "bash", {"command": "ls", "timeout": 200_000}, 210_000),
        ({}, "bash", {"command": "make", "timeout": 1000}, 11_000),
        ({}, "shell", {"command": "ls", "timeout": 0}, None),
    ],
)
def test_tool_budgets(budgets, name, arguments, budget):
    scene = Scene(tool_stall_ms_by_tool=budgets)
    scene.run()
    scene.tool(name, **arguments)
    scene.wait(HOUR)
    assert [(beat.reason, beat.stalled_for_ms) for beat in scene.beats("stall")] == [("tool", budget)] * bool(budget)
    assert scene.times("alert") == ([] if budget else [30 * MINUTE])


def test_the_smallest_budget_reports_and_the_largest_allows_the_abort(scene):
    scene.tool("read")
    scene.tool("bash", command="make", timeout=200_000)
    assert scene.until_plan() == 210_000
    assert scene.times("stall") == [MINUTE]


@pytest.mark.parametrize("command", ["make", "cp -r a b"])
def test_nothing_is_aborted_beside_a_command_that_has_no_budget_or_changes_files(scene, command):
    scene.tool("read")
    scene.tool("bash", command=command)
    scene.wait(HOUR)
    assert (scene.times("stall"), scene.calls_for_a_person, scene.plans) == ([MINUTE], 1, [])


def test_output_that_causes_no_events_is_progress(scene):
    scene.send(ev.ShellAttached("root", scene.tool("shell", command="grep -r a ."), "sh"))
    for size in range(1, 10):
        scene.output_sizes["sh"] = size
        scene.wait(40 * SECOND)
    assert not scene.beats()
    assert scene.until_plan() <= MINUTE


def test_a_parent_has_no_budget_while_its_subagent_works(scene):
    scene.subagent()
    for _ in range(100):
        scene.wait(MINUTE)
        scene.send(ev.Delta("child", "a"))
    assert not scene.beats()


def test_a_dialog_raises_one_alert_and_its_answer_starts_the_budget(scene):
    scene.tool("read")
    scene.send(ev.DialogOpened("root", "permission"))
    scene.wait(HOUR)
    assert (scene.times("alert"), scene.alerts, scene.plans) == ([5 * MINUTE], [("waiting", True)], [])
    scene.send(ev.DialogClosed("root", "permission"))
    assert scene.until_plan() == MINUTE


def test_a_dialog_that_died_with_its_step_does_not_disarm_the_next(scene):
    scene.tool("read")
    scene.send(ev.DialogOpened("root", "permission"), ev.StepEnded("root", "", "stop"))
    scene.step()
    assert scene.until_plan() == STALL


@pytest.mark.parametrize(("wait", "alerts"), [(4 * MINUTE, []), (20 * MINUTE, [("waiting", True)])])
def test_the_budget_starts_at_the_retry_time(scene, wait, alerts):
    scene.send(ev.Retrying("root", wait))
    assert scene.until_plan() == wait + STALL
    assert scene.alerts == alerts


@pytest.mark.parametrize("gap", [False, True])
def test_a_retry_that_begins_late_gets_its_whole_budget(scene, gap):
    scene.send(ev.Retrying("root", SECOND))
    if gap:
        scene.reconnect(view(activity=[ev.StepStarted("root", scene.first_step)], mark=scene.first_step), after=HOUR)
    scene.wait(100 * SECOND)
    scene.send(ev.Busy("root"))
    assert scene.until_plan() == STALL


@pytest.mark.parametrize("gap", [Scene.reconnect, Scene.restart])
def test_time_that_was_not_watched_does_not_count(scene, gap):
    scene.wait(STALL - 1)
    gap(scene, view(activity=[]), after=HOUR)
    assert scene.until_plan() == STALL


@pytest.mark.parametrize("reading", [None, Reading(busy=set()), Reading({"root"}, retrying={"root"})])
def test_a_silence_that_the_server_does_not_confirm_is_no_stall(scene, reading):
    confirm, scene.answer = scene.answer, lambda probe: reading
    while not scene.probes:
        scene.wait(scene.core.deadline - scene.now)
    assert not scene.beats()
    scene.answer = confirm
    assert scene.until_plan() == STALL


@pytest.mark.parametrize("reading", [None, Reading(busy=set())])
def test_probes_that_keep_failing_are_spaced_out(scene, reading):
    scene.send(ev.DialogOpened("root", "question"))
    scene.answer = lambda probe: reading
    scene.wait(6 * MINUTE)
    assert 0 < scene.probes <= 61
