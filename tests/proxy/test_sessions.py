"""What the proxy does with a session's requests: the rewrite, the stream's truth, and the cut."""

import json
import logging

import pytest

from keepalive_daemon.proxy.purpose import session_of
from tests.rig.opencode import until

from .streams import sse, stages
from .test_rewrite import BOUNDARY, REQUESTS

GEMINI = "/up/v1beta/models/gemini-3.5-flash:streamGenerateContent?alt=sse"
LOOP = (REQUESTS / "v1-same-call-3.json").read_bytes()
STEP = json.dumps({"model": "m", "messages": [], "tools": [{"type": "function"}]}).encode()
ANSWER = {stage: f"{sse(events[0])}\n\n".encode() for stage, events in stages("chat", "Hi", "read", {"a": 1}).items()}


def ask(bench, body=STEP, target="/up/v1/chat/completions"):
    client = bench.request(target, body, headers={"x-opencode-session-id": "ses_1", "accept-encoding": "br"})
    server = bench.accept()
    return client, server, *server.message()


def streaming(bench):
    client, server, *_ = ask(bench)
    server.begin_stream()
    client.head()

    def relay(chunk):
        server.send_chunk(chunk)
        assert client.chunk() == chunk

    return client, server, relay


@pytest.mark.parametrize("padding", [0, 3_000_000])
def test_a_loop_is_rewritten_and_reported(bench, padding):
    *_, body = ask(bench, LOOP + b" " * padding, GEMINI)
    assert json.loads(body)["contents"][5] == BOUNDARY
    [beat] = bench.proxy.beats
    assert (beat.trigger, beat.session, beat.repeats, beat.pruned, beat.dry_run) == ("rewrite", "ses_1", 3, 2, False)
    assert bench.proxy.streams["ses_1"].thoughts_suppressed


def test_a_dry_run_changes_nothing(make_bench):
    bench = make_bench(dry_run=True)
    *_, body = ask(bench, LOOP, GEMINI)
    assert body == LOOP
    assert [(beat.repeats, beat.dry_run) for beat in bench.proxy.beats] == [(3, True)]
    assert not bench.proxy.streams["ses_1"].thoughts_suppressed


@pytest.mark.parametrize("status", [200, 400])
def test_after_a_400_the_request_is_sent_once_more_as_it_came(bench, status):
    client, server, *_ = ask(bench, LOOP, GEMINI)
    server.reply(400, b"first")
    server = bench.accept()
    assert server.message()[1] == LOOP
    assert not bench.proxy.streams["ses_1"].thoughts_suppressed
    server.reply(status, b"second")
    head, body = client.message()
    assert (head.status, body) == (status, b"second")
    assert not bench.upstream_was_called()


def test_a_body_that_is_not_understood_goes_on_once_byte_for_byte(bench):
    client, server, _, body = ask(bench, LOOP[:-9], GEMINI)
    assert body == LOOP[:-9]
    server.reply(400)
    assert client.head().status == 400


@pytest.mark.parametrize("verbose", ["1", ""])
def test_verbose_logs_each_rewrite(make_bench, monkeypatch, caplog, verbose):
    caplog.set_level(logging.INFO)
    monkeypatch.setenv("GEMINI_DEJAVU_VERBOSE", verbose)
    ask(make_bench(), LOOP, GEMINI)
    line = (
        "proxy: a Gemini request of ses_1 gets includeThoughts: false and a boundary (repeats: 3, signatures pruned: 2)"
    )
    assert caplog.messages == ([line] if verbose else [])


def test_only_content_is_progress(bench):
    *_, relay = streaming(bench)
    stream = bench.proxy.streams["ses_1"]
    relay(ANSWER["start"])
    assert stream.content_at == 0
    relay(ANSWER["text"])
    first = stream.content_at
    relay(b": processing\n\n")
    assert stream.content_at == first > 0
    relay(ANSWER["half call"])
    assert stream.content_at > first
    relay(b"")
    until(lambda: not bench.proxy.streams, 5)


ENVIRONMENT = "Here is some useful information about the environment you are running in:"


@pytest.mark.parametrize(
    ("body", "own"),
    [
        ({"systemInstruction": {"parts": [{"text": ENVIRONMENT}]}, "contents": []}, True),
        ({"system": [{"type": "text", "text": ENVIRONMENT}], "messages": []}, True),
        ({"input": [{"role": "developer", "content": ENVIRONMENT}]}, True),
        ({"tools": [{}], "messages": [{"role": "user", "content": "half a pair: \ud83d"}]}, True),
        ({"messages": [{"role": "system", "content": "Name it"}, {"role": "user", "content": ENVIRONMENT}]}, False),
        ({"tools": [{"function": {"name": "_noop"}}], "messages": []}, False),
        ({"tools": [{}], "messages": [{"content": "Update the existing checkpoint in the conversation above"}]}, False),
    ],
)
def test_only_an_agents_step_is_watched(bench, body, own):
    _, _, head, _ = ask(bench, json.dumps(body).encode())
    assert ("ses_1" in bench.proxy.streams) == own
    assert head.get("accept-encoding") == ("identity" if own else "br")


@pytest.mark.parametrize("ends", [0, 1])
def test_of_two_requests_the_one_still_in_flight_stands_for_the_session(bench, ends):
    both = [(ask(bench), bench.proxy.streams["ses_1"]) for _ in range(2)]
    (client, server, *_), _ = both.pop(ends)
    client.close()
    assert server.hung_up()
    until(lambda: bench.proxy.streams["ses_1"] is both[0][1], 5)


def test_a_cut_before_the_response_is_a_504(bench):
    client, server, *_ = ask(bench)
    stream = bench.proxy.streams["ses_1"]
    bench.proxy.portal.call(lambda: (stream.cut(), stream.cut()))
    assert client.head().status == 504
    assert server.hung_up()
    until(lambda: not bench.proxy.streams, 5)
    bench.proxy.portal.call(stream.cut)


def test_a_later_cut_drops_the_connection_without_the_last_chunk(bench, caplog):
    client, server, relay = streaming(bench)
    relay(ANSWER["text"])
    bench.proxy.cut("ses_1")
    assert client.hung_up()
    assert server.hung_up()
    assert caplog.messages == []


def test_a_cut_that_comes_after_a_whole_call_does_nothing(bench):
    *_, relay = streaming(bench)
    relay(ANSWER["half call"])
    assert bench.proxy.streams["ses_1"].safe_to_cut
    relay(ANSWER["whole call"])
    assert not bench.proxy.streams["ses_1"].safe_to_cut
    bench.proxy.cut("ses_1")
    relay(ANSWER["finish"])


@pytest.mark.parametrize(
    ("headers", "session"),
    [
        (
            {b"x-opencode-session-id": b"child", b"x-session-affinity": b"root", b"x-parent-session-id": b"root"},
            "child",
        ),
        ({b"x-session-affinity": b"child", b"x-parent-session-id": b"root"}, "child"),
        ({b"x-session-affinity": b"root", b"x-parent-session-id": b"root"}, None),
        ({}, None),
    ],
)
def test_whose_request_it_is(headers, session):
    assert session_of(headers) == session
