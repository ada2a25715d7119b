"""Busy streams share their wake-ups, and nothing else."""

import ssl
import subprocess
from contextlib import suppress

import anyio
import pytest

from keepalive_daemon.opencode.client import Unreachable
from keepalive_daemon.opencode.feed import Feed
from keepalive_daemon.opencode.stream import EventStream
from keepalive_daemon.opencode.v2.api import V2

from .test_framing import serving

EVENTS = 100


async def count_up(client):
    with suppress(anyio.BrokenResourceError):
        await client.send(b"HTTP/1.1 200 OK\r\n\r\n")
        for number in range(EVENTS):
            await client.send(b"data: %d\n\n" % number)
            await anyio.sleep(0.004)


@pytest.mark.anyio
@pytest.mark.parametrize("odd_one", [0, 1, 2])
@pytest.mark.parametrize("fate", ["fails", "is cancelled", "hurries"])
@pytest.mark.parametrize("feeds_a_shift", [2, 3])
async def test_what_befalls_one_feed_leaves_the_others_whole(odd_one, fate, feeds_a_shift, monkeypatch):
    monkeypatch.setattr("keepalive_daemon.opencode.feed.FEEDS_A_SHIFT", feeds_a_shift)
    heard, ends = {}, {}

    async def follow(number):
        stream, heard[number] = await EventStream.open(target, "/event")
        feed = Feed(target, V2, stream)

        def deliver(events):
            heard[number] += events
            if number == odd_one and b"40" in events:
                if fate == "fails":
                    raise LookupError
                if fate == "is cancelled":
                    scope.cancel()
                else:
                    tasks.start_soon(feed.catch_up)

        with anyio.CancelScope() as scope:
            try:
                await feed.run(deliver, lambda: float("inf"))
            except (Unreachable, LookupError) as error:
                ends[number] = type(error)

    async with serving(count_up) as target, anyio.create_task_group() as tasks:
        for number in range(3):
            tasks.start_soon(follow, number)

    everything = [b"%d" % number for number in range(EVENTS)]
    assert ends.pop(odd_one, None) is {"fails": LookupError, "is cancelled": None, "hurries": Unreachable}[fate]
    odd = heard.pop(odd_one)
    assert odd == everything[: EVENTS if fate == "hurries" else len(odd)]
    assert list(heard.values()) == [everything] * 2
    assert list(ends.values()) == [Unreachable] * 2


@pytest.mark.anyio
@pytest.mark.parametrize("fails", [False, True])
async def test_skimming_delivers_what_gathered_during_a_rest(monkeypatch, fails):
    monkeypatch.setattr("keepalive_daemon.opencode.feed.REST_S", 1e12)
    heard, resting = [], anyio.Event()

    async def answer(client):
        await client.send(b"HTTP/1.1 200 OK\r\n\r\ndata: 0\n\n")
        await opened.wait()
        await client.send(b"data: 1\n\n")
        await resting.wait()
        await client.send(b"data: 2\n\n")
        await anyio.sleep_forever()

    def deliver(events):
        if fails and resting.is_set():
            raise LookupError
        heard.extend(events)
        resting.set()

    async def follow():
        with suppress(LookupError):
            await feed.run(deliver, lambda: float("inf"))

    opened = anyio.Event()
    async with serving(answer) as target, anyio.create_task_group() as tasks:
        stream, _ = await EventStream.open(target, "/event")
        feed = Feed(target, V2, stream)
        tasks.start_soon(follow)
        opened.set()
        await resting.wait()
        while not stream.has_unread:
            await anyio.sleep(0.001)
        assert heard == [b"1"]
        if fails:
            with pytest.raises(Unreachable):
                await feed.catch_up()
        else:
            assert (await feed.skim(), heard) == (True, [b"1", b"2"])
        tasks.cancel_scope.cancel()


@pytest.mark.anyio
async def test_it_keeps_up_over_tls_where_each_event_is_a_record(tmp_path, monkeypatch):
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    monkeypatch.setattr(
        "keepalive_daemon.opencode.stream.tls_context", lambda: ssl.create_default_context(cafile=certificate)
    )
    everything = [b"%d" % number for number in range(3000)]

    async def answer(client):
        for piece in (b"HTTP/1.1 200 OK\r\n\r\n", *(b"data: %s\n\n" % event for event in everything)):
            await client.send(piece)

    async with serving(answer, tls) as target:
        stream, heard = await EventStream.open(target, "/event")
        with pytest.raises(Unreachable):
            await Feed(target, V2, stream).run(heard.extend, lambda: float("inf"))
    assert heard == everything
