import os
import socket
import sys
import tempfile

import anyio
import pytest

from keepalive_daemon.host import systemd


@pytest.fixture(params=["path", "abstract"] if sys.platform == "linux" else ["path"])
def manager(request, monkeypatch):
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as inbox:
        name = f"{'@' if request.param == 'abstract' else ''}{folder}/notify"
        inbox.bind(name.replace("@", "\0"))
        inbox.setblocking(False)
        monkeypatch.setenv("NOTIFY_SOCKET", name)
        monkeypatch.delenv("WATCHDOG_PID", raising=False)
        yield inbox


def test_a_full_queue_does_not_block(manager):
    for _ in range(2000):
        systemd.notify("READY=1")
    assert manager.recv(100) == b"READY=1"


@pytest.mark.anyio
async def test_the_watchdog_is_fed_only_while_the_loop_turns(manager, monkeypatch):
    monkeypatch.setenv("WATCHDOG_USEC", "30000")
    monkeypatch.setenv("WATCHDOG_PID", str(os.getpid()))
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(systemd.feed_watchdog)
        for _ in range(3):
            await anyio.wait_readable(manager)
            assert manager.recv(100) == b"WATCHDOG=1"
        manager.settimeout(0.1)
        with pytest.raises(TimeoutError):
            for _ in range(5):
                manager.recv(100)  # Holds up the loop.
        tasks.cancel_scope.cancel()


@pytest.mark.anyio
@pytest.mark.parametrize(("micros", "pid"), [("", None), ("0", None), ("soon", None), ("30000", "0")])
async def test_without_a_watchdog_of_ours_nothing_is_fed(manager, monkeypatch, micros, pid):
    monkeypatch.setenv("WATCHDOG_USEC", micros)
    if pid:
        monkeypatch.setenv("WATCHDOG_PID", pid)
    with anyio.fail_after(10):
        await systemd.feed_watchdog()
    with pytest.raises(BlockingIOError):
        manager.recv(100)
