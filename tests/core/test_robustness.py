import gc
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from keepalive_daemon.core import budgets, overview
from keepalive_daemon.core import events as ev
from keepalive_daemon.core.lifecycle import Lifecycle
from keepalive_daemon.core.sessions import RESTING
from keepalive_daemon.core.stalls import Stalls

from .harness import HOUR, STALL, Scene, view


def blocks_after(scene, work, rounds):
    for number in rounds:
        work(scene, number)
    scene.log.clear()
    gc.collect()
    return sys.getallocatedblocks()


def a_whole_tree(scene, number):
    scene.run(root := f"root {number}")
    scene.subagent(child := f"child {number}", root)
    scene.end("answered", child)
    scene.step(root)
    scene.end("refused" if number % 2 else "answered", root)
    scene.wait(1000)


def a_step(scene, number):
    scene.send(ev.Delta("root", f"Words about {number}."))
    scene.good_step()
    scene.wait(1000)


@pytest.mark.parametrize("work", [a_whole_tree, a_step])
def test_memory_does_not_grow_with_the_work_done(work):
    scene = Scene(recover=True)
    scene.run()
    early = blocks_after(scene, work, range(1000))
    assert blocks_after(scene, work, range(1000, 5000)) - early < 2000
    assert len(scene.core.sessions.by_id) <= 2 * RESTING + 1
    assert len(scene.journal) <= 2


def test_a_busy_session_gives_the_garbage_collector_little_to_walk():
    scene, sessions = Scene(recover=True), [f"root {number}" for number in range(1000)]
    blocks_after(scene, a_step, ())
    before = len(gc.get_objects())
    for session in sessions:
        scene.run(session)
        scene.good_step(session)
        scene.send(ev.Delta(session, "Words."))
    blocks_after(scene, a_step, ())
    each = 0.5 if sys.version_info < (3, 12) else 10  # later ones may track every dict
    assert len(gc.get_objects()) - before < each * len(sessions)


def test_a_core_that_is_dropped_takes_its_trees_along():
    def a_whole_server(_, number):
        a_whole_tree(Scene(), number)

    early = blocks_after(Scene(), a_whole_server, range(10))
    assert blocks_after(Scene(), a_whole_server, range(1000)) - early < 1000


def test_more_busy_sessions_than_are_kept_at_rest_are_all_watched():
    scene = Scene()
    scene.reconnect(*(view(f"root {number}", activity=[]) for number in range(3 * RESTING)))
    scene.wait(STALL)
    assert len(scene.beats("stall")) == 3 * RESTING


@pytest.mark.parametrize("gap", [False, True])
def test_a_fault_in_one_session_leaves_the_others_watched(monkeypatch, gap):
    monkeypatch.setattr(budgets, "classify", lambda command: 1 / 0)
    scene = Scene(recover=True)
    scene.faults_expected = True
    running = ev.ToolRunning("broken", "call", {"command": "ls"}, "bash", "shell")
    if gap:
        scene.reconnect(view("first", activity=[]), view("broken", activity=[running]), view("last", activity=[]))
    else:
        for session in ("first", "broken", "last"):
            scene.run(session)
        scene.send(running)
    scene.wait(HOUR)
    assert sorted(plan.session for plan in scene.plans) == ["first", "last"]
    assert set(scene.faults) == {"broken"}
    assert len(scene.faults) < 5


@pytest.mark.parametrize(
    ("owner", "step", "gap"), [(Lifecycle, "handle", False), (Lifecycle, "start", True), (Stalls, "read", False)]
)
def test_so_does_a_fault_on_its_event_its_state_or_its_probe(monkeypatch, owner, step, gap):
    real, names = getattr(owner, step), ("first", "broken", "last")
    monkeypatch.setattr(
        owner, step, lambda self, session, *more: 1 / 0 if session.id == "broken" else real(self, session, *more)
    )
    scene = Scene(recover=True)
    scene.faults_expected = True
    if gap:
        scene.reconnect(*(view(name, activity=[]) for name in names))
    else:
        for name in names:
            scene.run(name)
    scene.wait(HOUR)
    assert sorted(plan.session for plan in scene.plans) == ["first", "last"]
    assert set(scene.faults) == {"broken"}


def test_a_ring_of_parents_is_not_followed():
    scene = Scene()
    scene.run("a", parent="b")
    scene.run("b", parent="a")
    assert [(each.id, each.parent) for each in overview.sessions(scene.core, scene.now)] == [("b", None), ("a", "b")]


SESSIONS, IDS = st.sampled_from("abc"), st.sampled_from("xy")
EVENTS = st.one_of(
    *(st.builds(kind, SESSIONS) for kind in (ev.Busy, ev.Idle, ev.Deleted, ev.Prompted, ev.Unintelligible)),
    *(st.builds(kind, SESSIONS, IDS) for kind in (ev.StepStarted, ev.Delta, ev.DialogOpened, ev.DialogClosed)),
    st.builds(ev.Described, SESSIONS, SESSIONS, cost=st.floats(0, 2)),
    st.builds(ev.Failed, SESSIONS, st.sampled_from(["interrupted", "outage", "refused"])),
    st.builds(ev.StepEnded, SESSIONS, IDS, st.sampled_from([None, "stop", "length"])),
    st.builds(ev.ToolRunning, SESSIONS, IDS, st.just({}), st.just("read")),
    *(st.builds(kind, SESSIONS, IDS, IDS) for kind in (ev.ToolPending, ev.ShellAttached, ev.ToolEnded)),
    st.builds(ev.Retrying, SESSIONS, st.floats(0, HOUR)),
)
RESULTS = st.sampled_from(["done", "cancelled", "unneeded", "error"])


@given(st.lists(st.one_of(EVENTS, EVENTS, RESULTS, st.just(STALL), st.just(None)), min_size=20, max_size=80))
def test_in_any_order_of_events_each_try_gets_one_outcome(steps):
    scene, begun, tries = Scene(recover=True, max_cost_usd=3), [], 0
    for step in [*steps, *["done"] * 3, *map(ev.Deleted, "abc")]:
        if isinstance(step, ev.Event):
            scene.send(step)
        elif isinstance(step, str) and begun:
            scene.finish(begun.pop(0), step, "why")
        elif step is None and scene.plans:
            if scene.core.begin(plan := scene.plans.pop(0), scene.now):
                begun.append(plan)
                tries += 1
            else:
                scene.finish(plan, "stale")
        elif step == STALL:
            scene.wait(step)
        overview.sessions(scene.core, scene.now)
    ended = [outcome for outcome in scene.outcomes if outcome not in ("started", "gave-up")]
    assert scene.outcomes.count("started") == len(ended) == tries
