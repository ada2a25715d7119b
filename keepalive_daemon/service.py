"""The daemon as a process of its own: signals, and what systemd needs to hear."""

import signal

import anyio

from .daemon import Daemon
from .host import systemd


async def serve(daemon: Daemon) -> None:
    with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGCONT) as signals:
        async with anyio.create_task_group() as tasks:
            await tasks.start(daemon.run)
            tasks.start_soon(systemd.feed_watchdog)
            systemd.notify("READY=1")
            async for number in signals:
                if number != signal.SIGCONT:
                    break
                daemon.woke()
            systemd.notify("STOPPING=1")
            tasks.cancel_scope.cancel()
