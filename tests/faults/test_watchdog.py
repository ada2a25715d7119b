"""What systemd hears from the daemon as a process."""

import socket
import tempfile


def test_it_is_ready_then_feeds_the_watchdog_then_says_that_it_stops(stage):
    daemon = stage.watch(stage.serve())
    daemon.kill()
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(name := f"{folder}/notify")
        manager.settimeout(20)
        daemon.env |= {"NOTIFY_SOCKET": name, "WATCHDOG_USEC": "600000"}
        daemon.start()
        assert [manager.recv(100) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
        daemon.process.terminate()
        assert next(word for word in iter(lambda: manager.recv(100), None) if word != b"WATCHDOG=1") == b"STOPPING=1"
        assert daemon.process.wait(20) == 0
