"""Each stated limit, at its real size and under a cap on memory and CPU time."""

import fcntl
import http.client
import json
import resource
import sys
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from msgspec import Raw

from keepalive_daemon.outputs.logfile import older
from tests.inputs.support import cap, capped
from tests.rig.opencode import free_port, until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux can set the limits of another process")

MIB = 1 << 20
GEMINI = "/up/v1beta/models/gemini-3.5-flash:streamGenerateContent"


def watch(stage, server, **options):
    daemon = stage.watch(server, **options)
    cap(512, lambda *limit: resource.prlimit(daemon.process.pid, *limit))
    return daemon


def still_watches(stage, server, daemon):
    stage.run(server, "ses_next")
    return daemon.awaits(trigger="stall", sessionID="ses_next") and "Traceback" not in daemon.output.read_text()


def test_an_event_past_64_mib_is_skipped_with_one_warning_and_the_state_is_read_again(stage):
    daemon = watch(stage, server := stage.serve())
    server.busy.append("ses_unannounced")
    stage.send(server, server.shape.event("catalog.updated", filler="x" * (200 * MIB)))
    daemon.awaits(trigger="stall", sessionID="ses_unannounced")
    assert daemon.output.read_text().count("more than 64 MiB") == 1
    assert daemon.peak_mib() < 150


@pytest.mark.parametrize("odd", ["large", "deep", "torn"])
def test_events_within_the_limit_never_stop_it(stage, odd):
    daemon = watch(stage, server := stage.serve())
    value = {"large": b'"%s"' % (b"x" * (63 * MIB)), "deep": b"[" * (16 * MIB), "torn": b'"\xff'}[odd]
    stage.send(server, server.shape.event("catalog.updated", filler=Raw(value)))
    assert still_watches(stage, server, daemon)
    assert "64 MiB" not in daemon.output.read_text()
    assert daemon.peak_mib() < 300


class TellsTheSize(BaseHTTPRequestHandler):
    def do_POST(self):
        size = len(self.rfile.read(int(self.headers["content-length"])))
        self.send_response_only(200)
        self.end_headers()
        self.wfile.write(b"%d" % size)


@pytest.mark.parametrize(
    ("filler", "size", "status"), [(b"x", 128 * MIB, 200), (b"[", 128 * MIB, 200), (b"x", 128 * MIB + 1, 413)]
)
def test_a_proxied_request_may_have_128_mib(stage, filler, size, status):
    head, tail = (b'{"contents":[{"parts":[{"text":"', b'"}]}]}') if filler == b"x" else (b'{"contents":', b"")
    body = [head, filler * (size - len(head + tail)), tail]  # sent in chunks, so its size is not announced
    with HTTPServer(("127.0.0.1", 0), TellsTheSize) as upstream:
        threading.Thread(target=upstream.serve_forever, args=[0.05], daemon=True).start()
        proxy = {"port": free_port(), "upstreams": {"up": f"http://127.0.0.1:{upstream.server_port}"}}
        daemon = watch(stage, server := stage.serve(), proxy=proxy)
        with closing(http.client.HTTPConnection("127.0.0.1", proxy["port"])) as client:
            client.request("POST", GEMINI, body)
            answer = client.getresponse()
            assert answer.status == status
            assert status == 413 or int(answer.read()) >= size
        upstream.shutdown()
    assert still_watches(stage, server, daemon)


def test_a_shell_command_may_have_1_mib_and_any_depth():
    commands = ["echo " + "a" * (MIB - 5), "echo " + "a" * (MIB - 4), "$(" * (MIB // 2), "(" * 400_000 + ")" * 400_000]
    result = capped("classify", "--jsonl", input="".join(json.dumps({"command": each}) + "\n" for each in commands))
    assert [json.loads(line)["class"] for line in result.stdout.splitlines()] == ["quick", "long", "long", "long"]


def test_the_log_is_rotated_at_64_mib(stage):
    line = json.dumps({"properties": {"detail": "x" * (MIB - 100)}}).encode() + b"\n"
    daemon = watch(stage, server := stage.serve())
    log = daemon.log
    for lines in (63, 2):
        assert not older(log).exists()
        with log.open("ab") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.write(line * lines)
            file.flush()
            size = file.tell()
        until(lambda size=size: log.stat().st_size != size, 20, "the next heartbeat")
    assert still_watches(stage, server, daemon)
    assert older(log).read_bytes().count(line) == 65
    assert log.stat().st_size < MIB
    assert daemon.peak_mib() < 80
