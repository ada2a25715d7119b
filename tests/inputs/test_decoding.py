"""No event, however odd, stops the decoder, the core or the writing of a heartbeat."""

import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keepalive_daemon.config import Config
from keepalive_daemon.core import events as ev
from keepalive_daemon.core.beats import Beat
from keepalive_daemon.core.decisions import Fault, Probe, Reading
from keepalive_daemon.core.supervisor import Supervisor
from keepalive_daemon.opencode.decode import Decoder
from keepalive_daemon.outputs import envelope

from .support import ENTRIES, JSON

CONFIG = Config(max_cost_usd=5, interval_ms=60_000)
GONE = object()
DELTAS = {
    1: b'{"payload":{"type":"message.part.delta","properties":{"sessionID":"ses_1","delta":%s}}}',
    2: b'{"type":"session.text.delta","data":{"sessionID":"ses_1","delta":%s}}',
}


def supervise(frames):
    """Feeds a real core, lets its budgets run out, and returns its heartbeats."""
    core, decoder, written = Supervisor(CONFIG, {}), Decoder(), []
    core.start(ev.Traits())

    def carry_out(now):
        while decisions := core.take():
            for decision in decisions:
                if isinstance(decision, Fault):
                    raise decision.error
                if isinstance(decision, Probe):
                    core.probed(decision, Reading({suspect.session for suspect in decision.suspects}), now, now)
                elif isinstance(decision, Beat):
                    written.append(json.loads(envelope.line(decision, None, int(now), CONFIG))["properties"])

    for now, frame in enumerate(frames):
        if heard := decoder.frame(frame, now):
            core.heard(*heard, now)
        carry_out(now)
    for _ in range(40):
        if (now := core.deadline) is not None:
            core.tick(now)
            carry_out(now)
    return written


def places(value, path=()):
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, child in children:
        yield (*path, key)
        yield from places(child, (*path, key))


def changed(event, path, value):
    inner = event = copy.deepcopy(event)
    for key in path[:-1]:
        inner = inner[key]
    if value is GONE:
        del inner[path[-1]]
    else:
        inner[path[-1]] = value
    return event


def encoded(events):
    return [json.dumps(event).encode() for event in events]


@pytest.mark.parametrize("generation", ENTRIES)
def test_every_real_event_is_understood(generation):
    decoder = Decoder()
    heard = [decoder.frame(frame, 0) for frame in encoded(entry["event"] for entry in ENTRIES[generation])]
    meanings = {type(event) for each in heard if each for event in each[2]}
    assert ev.Unintelligible not in meanings
    assert {ev.Delta, ev.ToolRunning, ev.Retrying, ev.DialogOpened, ev.Failed, ev.Deleted} <= meanings


@pytest.mark.parametrize("generation", ENTRIES)
@settings(max_examples=250)
@given(data=st.data())
def test_real_runs_with_changed_and_misplaced_events(generation, data):
    events = [entry["event"] for entry in ENTRIES[generation]]
    events = events[: data.draw(st.integers(1, len(events)))]
    indexes = st.integers(0, len(events) - 1)
    for index in data.draw(st.sets(indexes, min_size=1, max_size=8)):
        path = data.draw(st.sampled_from(list(places(events[index]))))
        events[index] = changed(events[index], path, data.draw(JSON | st.just(GONE)))
    events += [events[index] for index in data.draw(st.lists(indexes, max_size=8))]
    assert all(beat["trigger"] for beat in supervise(encoded(events)))


@pytest.mark.parametrize("generation", ENTRIES)
@pytest.mark.parametrize("odd", [b'"\\ud83d"', b"NaN", b"1e999", b"1e308", b"9" * 400], ids=lambda odd: odd[:8])
def test_an_odd_value_in_every_field(generation, odd):
    """Each field in turn, in all events that have it."""
    events = [entry["event"] for entry in ENTRIES[generation]]
    frames, fields = encoded(events), [set(places(event)) for event in events]
    for path in sorted(set().union(*fields), key=str):
        run = [
            json.dumps(changed(event, path, "@odd@")).encode().replace(b'"@odd@"', odd) if path in has else frame
            for event, frame, has in zip(events, frames, fields, strict=True)
        ]
        assert supervise(run[:-6]), path


@given(st.lists(st.binary(max_size=30) | JSON.map(json.dumps).map(str.encode), max_size=5))
def test_garbage_is_never_a_stall(frames):
    assert {beat["trigger"] for beat in supervise(frames)} <= {"event", "idle"}


@pytest.mark.parametrize("generation", DELTAS)
@pytest.mark.parametrize(
    ("sent", "text"),
    [(b'"a\\ud83d"', "a\ud83d"), ('"a\u2028b"'.encode(), "a\u2028b"), (b'"a\xff"', "a\ufffd"), (b'"\\u0000"', "\0")],
)
def test_odd_text_is_still_progress(generation, sent, text):
    assert list(Decoder().frame(DELTAS[generation] % sent, 0)[2]) == [ev.Delta("ses_1", text, False)]


@pytest.mark.parametrize("generation", ENTRIES)
def test_tool_input_and_output_nested_to_any_depth(generation):
    """Around Python's recursion limit, an event may parse and still be too deep for what comes after."""
    frames = encoded(entry["event"] for entry in ENTRIES[generation][:45])
    for depth in (*range(200, 1100, 7), 100_000):
        deep = b'"deep": %s%s, ' % (b"[" * depth, b"]" * depth)
        inputs = (frame.replace(b'"input": {"', b'"input": {%s"' % deep) for frame in frames)
        assert supervise(frame.replace(b'"content": [{', b'"content": [{%s' % deep) for frame in inputs), depth
