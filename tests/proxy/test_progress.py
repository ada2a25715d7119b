import json

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from keepalive_daemon.proxy.progress import Progress

from .streams import FORMATS, sse, stages, until_stage

ARGUMENTS = {"content": 'a } in "quotes", and \\', "more": {"nested": "}"}, "last": "padding"}


def progress(status=200, **headers):
    fields = {"content-type": "text/event-stream; charset=utf-8"} | {k.replace("_", "-"): v for k, v in headers.items()}
    return Progress(httpx.Response(status, headers=fields))


def wire(events, newline="\n"):
    return "".join(sse(event) + "\n\n" for event in events).replace("\n", newline).encode()


def call(index=0, **function):
    return {"choices": [{"delta": {"tool_calls": [{"index": index, "function": function}]}}]}


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("tool", ["write", None])
def test_each_stage_of_an_answer(format, tool):
    reader = progress()
    for stage, events in stages(format, "Hi", tool, ARGUMENTS).items():
        assert reader.feed(wire(events)) == (stage != "start"), stage
        assert reader.retryable == (stage in ("start", "text", "half call")), stage


@pytest.mark.parametrize(
    "event",
    [
        ": OPENROUTER PROCESSING",
        ":" + " " * 5000,
        "",
        "data:",
        "data: {}",
        "data: ping",
        "event: ping\ndata: 2026-01-01",
        'event: ping\ndata: {"type": "ping"}',
        'data: {"type": "keepalive", "sequence_number": 7}',
        'data: {"type": "response.in_progress"}',
        'data: {"type": "response.output_text.delta", "delta": ""}',
        'data: {"type": "content_block_delta", "delta": {"type": "thinking_delta", "thinking": ""}}',
        'data: {"choices": []}',
        'data: {"choices": [{"delta": {"role": "assistant", "content": "", "reasoning_details": []}}]}',
        'data: {"usageMetadata": {"promptTokenCount": 3}}',
    ],
    ids=lambda event: event[:50],
)
def test_keep_alives_are_no_content(event):
    reader = progress()
    assert not any(reader.feed(bytes([byte])) for byte in f"{event}\n\n".encode())
    assert reader.retryable
    assert reader.feed(wire(stages("chat")["text"]))


@pytest.mark.parametrize(
    ("reader", "chunk"),
    [
        (progress(), b'data: {"token": "x"}\n\n'),
        (progress(), b"data: plain words\n\n"),
        (progress(), b'{"not": "an event"}\n'),
        (progress(), b'data: {"choices": [7]}\n\n'),
        (progress(), b'data: {"error": {"message": "overloaded"}}\n\n'),
        (progress(), b"data: " + b"[" * 100_000 + b"\n\n"),
        (progress(), b"data: " + b"x" * 2_000_000),
        (progress(content_type="application/vnd.amazon.eventstream"), b"\0"),
        (progress(content_encoding="gzip"), b": \n"),
    ],
    ids=lambda value: repr(value[:20]) if isinstance(value, bytes) else "",
)
def test_what_is_not_known_is_content_and_is_never_cut(reader, chunk):
    assert reader.feed(chunk)
    assert not reader.retryable


def test_an_error_response_is_never_cut():
    assert not progress(401).retryable


def test_a_long_event_is_content_before_it_is_whole():
    reader, whole = progress(), wire(stages("gemini", "x" * 9000)["text"])
    assert all(reader.feed(whole[start : start + 2000]) for start in range(0, len(whole), 2000))


def test_a_second_call_means_the_first_is_whole():
    reader = progress()
    reader.feed(wire([call(0, name="list", arguments="")]))
    assert reader.retryable
    reader.feed(wire([call(1, name="read", arguments='{"pa')]))
    assert not reader.retryable


@given(st.dictionaries(st.text('{}"\\a'), st.text('{}"\\a\n') | st.just({"a": {}})), st.integers(1, 5))
def test_a_call_is_whole_at_its_last_character(arguments, size):
    reader, text = progress(), json.dumps(arguments)
    for start in range(0, len(text), size):
        assert reader.retryable
        assert reader.feed(wire([call(arguments=text[start : start + size])]))
    assert not reader.retryable


@given(st.sampled_from(FORMATS), st.sampled_from(["\n", "\r\n", "\r"]), st.integers(1, 99), st.data())
def test_chunk_edges_and_line_ends_change_nothing(format, newline, size, data):
    answer = stages(format, "é\u2028\ud83d", "write", ARGUMENTS)
    stage = data.draw(st.sampled_from(list(answer)))
    reader, whole = progress(), wire(until_stage(answer, stage), newline)
    content = [reader.feed(whole[start : start + size]) for start in range(0, len(whole), size)]
    assert any(content) == (stage != "start")
    assert reader.retryable == (stage in ("start", "text", "half call"))


KEYS = "type choices candidates delta content parts tool_calls function arguments item message content_block"
KINDS = ["response.output_item.added", "content_block_start", "content_block_delta", "message_start", "{"]
events = st.recursive(
    st.none() | st.integers() | st.sampled_from(KINDS),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=3),
    max_leaves=8,
)


@given(st.lists(st.binary() | events.map(lambda event: b"data: %s\n\n" % json.dumps(event).encode())))
def test_nothing_raises_or_makes_a_cut_safe_again(chunks):
    reader, states = progress(), []
    for chunk in chunks:
        reader.feed(chunk)
        states.append(reader.retryable)
    assert states == sorted(states, reverse=True)
