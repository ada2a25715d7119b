import errno
import json
import socket
from unittest import mock

import anyio
import psutil
import pytest

from keepalive_daemon.opencode import discovery
from keepalive_daemon.opencode.discovery import Found, kind_of, scan
from keepalive_daemon.opencode.launch import WRAP_PORT
from keepalive_daemon.opencode.target import Target
from tests.rig.opencode import free_port


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(discovery, "STARTING_S", -5)
    monkeypatch.setattr(discovery, "PERIOD_S", 0.02)


@pytest.fixture
def port():
    return free_port()


def url(port):
    return f"http://127.0.0.1:{port}"


def register(home, port, pid):
    file = home / ".local/state/opencode/service.json"
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps({"url": url(port), "pid": pid, "password": "from-file"}))


@pytest.mark.parametrize("name", ["opencode", "opencode.exe", ".opencode", ".opencode-wrapped"])
def test_a_server_comes_with_the_password_of_its_own_environment(start, port, name, monkeypatch):
    start("serve", do=f"listen:{port}", name=name, OPENCODE_SERVER_PASSWORD="its")
    monkeypatch.setenv("OPENCODE_SERVER_PASSWORD", "ours")
    assert scan() == Found([Target(url(port), "its", "opencode", "serve")])


def test_our_password_is_not_sent_to_a_server_that_has_none(start, port, monkeypatch):
    start("serve", do=f"listen:{port}")
    monkeypatch.setenv("OPENCODE_SERVER_PASSWORD", "ours")
    assert [target.password for target in scan().targets] == [None]


def test_other_programs_and_other_homes_are_not_ours(start, tmp_path):
    start("serve", do="listen:0", name="opencode-keepalive")
    start("serve", do="listen:0", HOME=str(tmp_path))
    start(HOME=str(tmp_path))
    assert scan() == Found()


def test_kinds(start):
    lines = {("web",): "serve", (".", "--port", "0"): "tui", ("serve", "--stdio"): "tui", ("acp",): "tui"}
    for line, kind in lines.items():
        start(*line, do=f"listen:{(port := free_port())}")
        assert kind_of(f"http://localhost:{port}") == kind
        assert kind_of(f"http://elsewhere.invalid:{port}") is None
    assert kind_of(url(free_port())) is None


def test_only_the_port_of_the_api_is_a_target(start, port):
    start("serve", "--port", port, do=f"listen:0 listen:{port}")
    plain = start(do="listen:0")
    assert scan() == Found([Target(url(port))], [plain.pid])


def test_clients_and_other_commands_are_not_portless(start, port):
    start("serve", do=f"listen:{port}")
    start(do=f"connect:{port}")
    start("run", "--attach", "http://elsewhere.invalid")
    start("attach", "http://elsewhere.invalid")
    start("models")
    start("serve")
    alone = start("run", "serve")
    assert scan().portless == [alone.pid]


def test_the_service_file_gives_only_the_password_of_the_live_process(start, port, home):
    service = start("serve", "--service", do=f"listen:{port}")
    assert scan() == Found()
    register(home, port, service.pid)
    assert scan() == Found([Target(url(port), "from-file", "opencode", "service")])
    service.kill()
    service.wait()
    with socket.create_server(("127.0.0.1", port)):
        assert scan() == Found()


def test_wrap_keeps_its_server_but_not_one_that_its_agent_starts(start, port):
    start("serve", "--port", port, do=f"listen:{port}", **{WRAP_PORT: str(port)})
    start(do=f"connect:{port}", **{WRAP_PORT: str(port)})
    start("serve", "--port", other := free_port(), do=f"listen:{other}", **{WRAP_PORT: str(port)})
    assert (scan().targets, len(scan().wrapped)) == ([Target(url(other))], 1)
    assert kind_of(url(port)) == "tui"


async def next_other(looks, known):
    while (found := await anext(looks)) == known:
        pass
    return found


@pytest.mark.anyio
async def test_follow_yields_each_change(start, port):
    looks, running = discovery.follow(), Found([Target(url(port))])
    with anyio.fail_after(20):
        assert await anext(looks) == Found()
        server = start("serve", do=f"listen:{port}")
        assert await next_other(looks, Found()) == running
        server.kill()
        server.wait()
        assert await next_other(looks, running) == Found()
    await looks.aclose()


@pytest.mark.anyio
async def test_a_server_that_is_back_between_two_looks_is_yielded_again(start, port):
    looks, server = discovery.follow(), start("serve", do=f"listen:{port}")
    with anyio.fail_after(20):
        running = await anext(looks)
        server.kill()
        server.wait()
        start("serve", do=f"listen:{port}")
        assert await anext(looks) == running == Found([Target(url(port))])
    await looks.aclose()


@pytest.mark.anyio
async def test_a_look_that_fails_is_tried_again(start, port):
    start("serve", do=f"listen:{port}")
    looks, pids = discovery.follow(), psutil.pids()
    with anyio.fail_after(20), mock.patch("psutil.pids", side_effect=[OSError(errno.EMFILE, "no more"), pids, pids]):
        assert await anext(looks) == Found([Target(url(port))])
    await looks.aclose()
