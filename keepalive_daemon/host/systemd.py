"""Readiness and watchdog messages for systemd, as sd_notify(3) describes them."""

import os
import socket
from contextlib import suppress

import anyio


def notify(state: str) -> None:
    """Sends a state such as `READY=1`. Does nothing outside systemd, and never waits or fails."""
    name = os.environ.get("NOTIFY_SOCKET", "")
    if not name.startswith(("/", "@")):
        return
    with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
        channel.setblocking(False)
        channel.sendto(state.encode(errors="replace"), "\0" + name[1:] if name[0] == "@" else name)


async def feed_watchdog() -> None:
    """Feeds it from the event loop, so that a hung loop gets the daemon restarted. Returns if there is none."""
    micros = os.environ.get("WATCHDOG_USEC", "")
    ours = os.environ.get("WATCHDOG_PID") in (None, str(os.getpid()))
    if not (ours and micros.isdecimal() and int(micros)):
        return
    while True:
        notify("WATCHDOG=1")
        # A third of the period, so that one message lost to a full queue does no harm.
        await anyio.sleep(int(micros) / 3e6)
