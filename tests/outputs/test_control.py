import socket
from contextlib import closing

import pytest

from keepalive_daemon import paths
from keepalive_daemon.host import control_client, control_socket
from tests.views.samples import daemon, serving, session, sockets


def listener(name):
    listening = socket.socket(socket.AF_UNIX)
    with control_socket.address(paths.private_dir("control") / name) as short:
        listening.bind(short)
    listening.listen()
    return listening


@pytest.mark.parametrize("has_proc", [True, False])
def test_every_daemon_is_reached_under_a_long_path(tmp_path, monkeypatch, has_proc):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / ("long" * 50)))
    if not has_proc:
        monkeypatch.setattr(control_socket, "_DESCRIPTORS", tmp_path / "missing")
    one, two = daemon(session("ses_1")), daemon(session("ses_2"))
    with serving(one) as first, serving(two) as second:
        assert control_client.statuses() in ([one, two], [two, one])
        assert sorted(control_client.set_paused("ses_2", True)[0]) == [False, True]
        assert (first, second) == ([], [("ses_2", True)])
        assert {(path.stat().st_mode & 0o777, path.parent.stat().st_mode & 0o777) for path in sockets()} == {
            (0o600, 0o700)
        }
    assert not sockets()


def test_a_dead_daemons_socket_is_removed_and_a_frozen_one_is_named(monkeypatch):
    monkeypatch.setattr(control_client, "PATIENCE_S", 0.1)
    listener("4999999-dead.sock").close()
    with closing(listener("77-frozen.sock")):
        assert control_client.survey() == ([], [77])
        assert [path.name for path in sockets()] == ["77-frozen.sock"]


def test_a_new_daemon_sweeps():
    listener("4999999-dead.sock").close()
    with serving(daemon()):
        assert len(sockets()) == 1


def test_bad_clients_and_bad_titles_do_no_harm():
    with serving(daemon(session("ses_1", title="cut \ud83d"))), control_socket.address(*sockets()) as name:
        for junk in (b"", b"\xff\n", b'{"command":"explode"}\n', b"[" * 5000 + b"\n", b'{"command":"status"}\n'):
            with socket.socket(socket.AF_UNIX) as client:
                client.connect(name)
                client.sendall(junk)
        assert control_client.statuses() == [daemon(session("ses_1", title="cut "))]
