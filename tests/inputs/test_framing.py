"""However a stream is cut, the same events come out."""

import json
import socket
import struct
from contextlib import asynccontextmanager
from itertools import pairwise

import anyio
import pytest
from anyio.streams.tls import TLSStream
from hypothesis import given
from hypothesis import strategies as st

from keepalive_daemon.opencode.client import ServerError, Unreachable
from keepalive_daemon.opencode.sse import MAX_EVENT_BYTES, Framer
from keepalive_daemon.opencode.stream import EventStream
from keepalive_daemon.opencode.target import Target

EVENTS = [
    b'{"type":"server.connected"}',
    '{"delta":"é\u2028\u2029\x85😀"}'.encode(),
    b'{"a":\n1}',
    b'"\\ud83d data: x"',
]
FRAMES = [
    b"data: %s\n\n" % EVENTS[0],
    b": heartbeat\n\n",
    b"id: 7\r\nevent: message\r\ndata:%s\r\n\r\n" % EVENTS[1],
    b'data: {"a":\n: a comment\ndata: 1}\n\n\n',
    b"retry: 5\ndata: %s\n\n" % EVENTS[3],
]
HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
RESPONSE = HEAD + b"".join(b"%x\r\n%s\r\n" % (len(frame), frame) for frame in FRAMES)


def framed(chunks, limit=MAX_EVENT_BYTES):
    framer = Framer(limit)
    return [event for chunk in chunks for event in framer.feed(chunk)]


def cut(stream, offsets):
    return [stream[start:end] for start, end in pairwise([0, *sorted(offsets), len(stream)])]


def test_a_stream_cut_at_every_offset():
    stream = b"".join(FRAMES)
    for offset in range(len(stream)):
        assert framed(cut(stream, [offset])) == EVENTS
    assert framed(cut(stream, range(len(stream)))) == EVENTS


@given(st.lists(st.text(max_size=40)), st.sampled_from([b"\n", b"\r\n"]), st.sets(st.integers(0, 500)))
def test_each_event_arrives_or_is_too_large(texts, newline, offsets):
    events = [json.dumps(text, ensure_ascii=False).encode() for text in texts]
    stream = b"".join(b"data: " + event + newline * 2 for event in events)
    assert framed(cut(stream, offsets), 20) == [event if len(event) <= 20 else None for event in events]


@given(
    st.lists(st.sampled_from([b"data:", b"\n", b"\r", b":", b" "]) | st.binary(max_size=4)).map(b"".join),
    st.sets(st.integers(0, 100)),
)
def test_garbage_frames_alike_however_it_is_cut_and_spoils_no_later_event(garbage, offsets):
    stream = garbage + b"\n\ndata: 1\n\n"
    assert framed(cut(stream, offsets)) == framed([stream])
    assert framed([stream])[-1] == b"1"


@pytest.mark.parametrize(("extra", "size"), [(0, 64 << 20), (1, None), (64 << 20, None)])
def test_the_limit_is_64_mib(extra, size):
    chunks = [b"data: ", *[b"x" * (1 << 20)] * 64, b"x" * extra, b"\r", b"\n\r\ndata: 1\n\n"]
    large, after = framed(chunks)
    assert (large and len(large), after) == (size, b"1")


def test_the_limit_counts_all_lines_of_an_event():
    assert framed([b"data: 12345\n"] * 9 + [b"\ndata: 1\n\n"], 20) == [None, b"1"]


@asynccontextmanager
async def serving(answer, tls=None):
    async def handle(client):
        if tls:
            client = await TLSStream.wrap(client, ssl_context=tls, standard_compatible=False)
        async with client:
            await client.receive()
            await answer(client)

    async with await anyio.create_tcp_listener(local_host="127.0.0.1") as listener, anyio.create_task_group() as tasks:
        tasks.start_soon(listener.serve, handle)
        with anyio.fail_after(60):
            scheme = "https" if tls else "http"
            yield Target(f"{scheme}://127.0.0.1:{listener.extra(anyio.abc.SocketAttribute.local_port)}")
        tasks.cancel_scope.cancel()


async def drain(target):
    """The events, and the error that ends every stream."""
    events = []
    try:
        stream, events = await EventStream.open(target, "/event")
        async with stream:
            while True:
                events += stream.read_now() or await stream.read()
    except ServerError as error:
        return events, error


@pytest.mark.anyio
async def test_a_response_cut_at_every_offset():
    async def answer(client):
        await client.send(RESPONSE[:offset])
        await anyio.sleep(0.002)
        await client.send(RESPONSE[offset:] + b"0\r\n\r\n")

    async with serving(answer) as target:
        for offset in range(1, len(RESPONSE)):
            assert (offset, (await drain(target))[0]) == (offset, EVENTS)


@pytest.mark.anyio
async def test_a_response_that_ends_at_any_offset_gives_each_whole_event_and_no_other():
    async with serving(lambda client: client.send(RESPONSE[:offset])) as target:
        for offset in range(1, len(RESPONSE)):
            events, error = await drain(target)
            arrived = [frame[: max(0, offset - RESPONSE.index(frame))] for frame in FRAMES]
            assert (offset, events) == (offset, framed(arrived))
            assert isinstance(error, Unreachable)


@pytest.mark.anyio
async def test_a_reset_ends_the_stream():
    async def answer(client):
        await client.send(RESPONSE)
        await anyio.sleep(0.05)
        raw = client.extra(anyio.abc.SocketAttribute.raw_socket)
        raw.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    async with serving(answer) as target:
        events, error = await drain(target)
    assert (events, type(error)) == (EVENTS, Unreachable)


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("response", "status"),
    [
        (b"HTTP/1.1 401 No\r\ncontent-length: 9\r\n\r\ndata: 1\n\n", 401),
        (b"HTTP/1.1 200 OK\r\ncontent-length: 6\r\n\r\n<html>", None),
        (HEAD + b"zz\r\ndata: 1\n\n", None),
        (b"SSH-2.0-OpenSSH\r\n", None),
    ],
)
async def test_what_is_no_event_stream(response, status):
    async with serving(lambda client: client.send(response)) as target:
        events, error = await drain(target)
    assert (events, error.status) == ([], status)
