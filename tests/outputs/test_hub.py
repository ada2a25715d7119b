import json
import logging
import os
import socket
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from anyio.from_thread import start_blocking_portal
from prometheus_client.parser import text_string_to_metric_families

from keepalive_daemon import config_file
from keepalive_daemon.config import Config
from keepalive_daemon.core.beats import Beat
from keepalive_daemon.errors import UserError
from keepalive_daemon.outputs import notify, operator_log
from keepalive_daemon.outputs.hub import Outputs
from tests.rig.opencode import free_port, until
from tests.views.samples import URL, daemon, session

STALL = Beat("stall", "ses_1", reason="model", detail="Silent\x1b[2J for 2m.", needs_person=True)
WORDS = f"needs a person: stall (model) in ses_1 at {URL}: Silent[2J for 2m."


@pytest.fixture
def receiver():
    """Records requests, and answers with each of its `statuses` before it settles on 200."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.seen.append(self.rfile.read(int(self.headers.get("content-length", 0))))
            self.send_response(server.statuses.pop(0) if server.statuses else 200)
            self.end_headers()

        do_GET = do_POST

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.statuses, server.place = [], [], f"127.0.0.1:{server.server_port}/SECRET"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@contextmanager
def running(config, healthy=lambda: True, status=daemon):
    with closing(Outputs(config)) as outputs, start_blocking_portal() as portal:
        task = portal.start_task_soon(outputs.run, healthy, status)
        try:
            yield outputs
        finally:
            assert task.cancel()


@pytest.mark.parametrize("output", ["file", "stdout", "stderr", "none"])
def test_heartbeats_and_operator_lines_never_mix(output, capfd):
    with closing(Outputs(Config(output=output))) as outputs:
        outputs.emit(URL, Beat("idle"))
        outputs.emit(URL, STALL)
        logging.getLogger("some.library").warning("careful")
    places = dict(zip(("stdout", "stderr"), capfd.readouterr(), strict=True))
    for name, file in (("file", config_file.log_file(Config())), ("operator", operator_log.file())):
        places[name] = file.read_text() if file.exists() else ""
    triggers = [json.loads(line)["properties"]["trigger"] for line in places.pop(output, "").splitlines()]
    assert triggers == ([] if output == "none" else ["idle", "stall"])
    operator = places.pop("operator" if output == "stderr" else "stderr")
    assert [line.split(" ", 2)[2] for line in operator.splitlines()] == [WORDS, "careful"]
    assert not any(places.values())


def test_nothing_is_drawn_over_a_tui(capfd, monkeypatch):
    with closing(Outputs(Config(), terminal_is_taken=True)) as outputs:
        outputs.emit(URL, STALL)
    assert capfd.readouterr() == ("", "")
    assert WORDS in operator_log.file().read_text()
    monkeypatch.setattr(os, "isatty", lambda _: True)
    with pytest.raises(UserError, match="drawn over"):
        Outputs(Config(output="stdout"), terminal_is_taken=True)


def test_the_process_exits_although_nobody_reads_its_output():
    script = """
from keepalive_daemon.outputs.hub import *
outputs = Outputs(Config(output="stdout"))
for _ in range(50_000):
    outputs.emit("server", Beat("alert", reason="loop"))
outputs.close()
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.wait(30) == 0


def test_bad_settings_are_named_without_their_secrets(tmp_path, monkeypatch):
    handlers = list(logging.getLogger().handlers)
    with pytest.raises(UserError, match=r"Is a directory.*logFile"):
        Outputs(Config(log_file=str(tmp_path)))
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(UserError, match="metricsPort"):
        Outputs(Config(metrics_port=taken.getsockname()[1]))
    with pytest.raises(UserError, match="URL number 2") as refusal:
        Outputs(Config(notify=["json://127.0.0.1/SECRET", "nonsense://SECRET"]))
    assert "SECRET" not in str(refusal.value)
    monkeypatch.setitem(sys.modules, "apprise", None)
    with pytest.raises(UserError, match=r"pip install .*\[notify\]"):
        Outputs(Config(notify=["json://127.0.0.1/SECRET"]))
    assert logging.getLogger().handlers == handlers


def test_a_person_is_told_once_beside_a_receiver_that_hangs(receiver, capfd, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setattr(notify, "_GRACE_S", 0)
    monkeypatch.setattr(notify._Receiver, "pauses", lambda *_: iter([0]))
    receiver.statuses = [503]
    with socket.create_server(("127.0.0.1", 0)) as mute:
        urls = [f"json://127.0.0.1:{mute.getsockname()[1]}/SECRET", f"json://{receiver.place}"]
        with closing(Outputs(Config(notify=urls, include_session_id=False))) as outputs:
            outputs.emit(URL, Beat("stall", "ses_2", reason="tool"))
            outputs.emit(URL, STALL)
            until(lambda: len(receiver.seen) == 2, 30)
    assert [json.loads(body)["message"] for body in receiver.seen] == [WORDS.replace(" in ses_1", "")] * 2
    assert "SECRET" not in capfd.readouterr().err
    assert "apprise" not in sys.modules


def test_a_message_from_just_before_the_exit_is_sent(receiver, monkeypatch):
    monkeypatch.setattr(notify, "_GRACE_S", 30)
    with closing(Outputs(Config(notify=[f"json://{receiver.place}"]))) as outputs:
        outputs.emit(URL, STALL)
    assert len(receiver.seen) == 1


def test_pings_go_out_only_while_healthy(receiver, capfd, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{free_port()}")
    receiver.statuses = [500]
    looks, health = [], []
    config = Config(ping_url=f"http://{receiver.place}", interval_ms=10)
    with running(config, lambda: looks.append(1) or bool(health)):
        until(lambda: len(looks) > 3, 10)
        assert not receiver.seen
        health.append(True)
        until(lambda: len(receiver.seen) > 2, 10)
    printed = capfd.readouterr().err
    assert printed.count("pingUrl failed: status 500") == 1
    assert "SECRET" not in printed


def test_metrics_count_and_name_nothing():
    port = free_port()
    view = daemon(session("ses_1", title="SECRET", trouble=True))
    with running(Config(metrics_port=port), status=lambda: view) as outputs:
        outputs.emit(URL, STALL)
        outputs.emit(URL, Beat("stall.recovery", outcome="recovered"))
        with socket.create_connection(("127.0.0.1", port)), socket.create_connection(("127.0.0.1", port)) as babbler:
            babbler.sendall(b"\xff" * 20_000)
            text = httpx.get(f"http://127.0.0.1:{port}/metrics", trust_env=False).text
        assert httpx.get(f"http://127.0.0.1:{port}/other", trust_env=False).status_code == 404
    values = {
        (sample.name.removeprefix("opencode_keepalive_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    ones = [("incidents_total", "model"), ("recoveries_total", "recovered"), ("sessions", "model"), ("needs_person",)]
    assert [values[key] for key in ones] == [1] * 4
    assert values["recoveries_total", "gave-up"] == 0
    assert not any(private in text for private in ("SECRET", "ses_1", URL))
