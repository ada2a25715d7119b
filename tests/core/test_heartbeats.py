from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from keepalive_daemon.core import events as ev
from keepalive_daemon.core.streams import Stream

from .harness import HOUR, MINUTE, SECOND, Scene

ORDINARY = ("event", "idle", "tool.execute.before", "tool.execute.after", "tool.running")
INTERVAL = 10 * SECOND


def lines(scene):
    return [(at // SECOND, beat.event_type or beat.trigger) for at, beat in scene.log[1:]]


def test_the_first_line_comes_at_once_and_idle_pulses_follow():
    scene = Scene()
    scene.wait(35 * SECOND)
    assert scene.times("idle") == [0, INTERVAL, 2 * INTERVAL, 3 * INTERVAL]


def test_the_newest_event_waits_for_the_end_of_the_interval_and_silence_gives_no_pulse():
    scene = Scene()
    scene.run()
    scene.send(ev.Delta("root", "a"))
    scene.wait(MINUTE)
    assert lines(scene) == [(10, "Delta")]


def test_only_another_tool_edge_displaces_a_waiting_one():
    scene = Scene()
    scene.run()
    scene.send(ev.ToolEnded("root", scene.tool("read"), ""), ev.Delta("root", "a"))
    scene.wait(MINUTE)
    assert lines(scene) == [(10, "tool.execute.after")]
    assert scene.log[-1][1].tool == "read"


def test_a_tool_pulses_until_its_session_stalls():
    scene = Scene(bash_quick_stall_ms=35 * SECOND)
    scene.run()
    scene.tool("bash", command="ls")
    scene.wait(HOUR)
    assert lines(scene) == [(10, "tool.execute.before"), (20, "tool.running"), (30, "tool.running"), (35, "stall")]


def test_a_parent_does_not_pulse_for_a_stalled_subagent():
    scene = Scene()
    scene.run()
    scene.subagent()
    scene.wait(HOUR)
    assert scene.log[-1][1].trigger == "stall"


def test_a_run_that_will_not_die_gives_no_sign_of_life():
    scene = Scene(recover=True)
    scene.run()
    scene.tool("read")
    scene.until_plan()
    scene.begin()
    scene.wait(MINUTE)
    assert scene.log[-1][1].trigger == "stall.recovery"


def test_a_provider_wait_and_proxied_content_are_life():
    scene = Scene()
    scene.run()
    scene.send(ev.Retrying("root", 25 * SECOND))
    scene.wait(35 * SECOND)
    scene.streams["root"] = Stream(lambda: None, content_at=scene.now)
    scene.wait(MINUTE)
    assert lines(scene) == [(10, "Retrying"), (20, "provider.wait"), (40, "proxy.content")]


def test_no_line_follows_the_loss_of_the_server():
    scene = Scene()
    scene.run()
    scene.core.disconnected(scene.now)
    scene.wait(HOUR)
    assert lines(scene) == []


@given(st.lists(st.integers(0, 25 * SECOND), max_size=30))
def test_ordinary_lines_keep_their_distance_and_none_is_later_than_an_interval(gaps):
    scene = Scene()
    scene.run()
    sent = []
    for gap in gaps:
        scene.wait(gap)
        scene.send(ev.Progress("root"))
        sent.append(sum(gaps[: len(sent) + 1]))
    scene.wait(INTERVAL)
    written = scene.times(*ORDINARY)
    assert all(later - earlier >= INTERVAL for earlier, later in pairwise(written))
    assert all(any(0 <= line - event <= INTERVAL for line in written) for event in sent)
