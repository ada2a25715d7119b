"""Starts the proxy."""

import socket
from collections.abc import Callable

from ..config import Config
from ..core.beats import Beat
from ..core.streams import Streams
from ..host.memory import return_large_blocks
from .app import App
from .embedded import serve_asgi


async def serve(
    listener: socket.socket, config: Config, streams: Streams, now: Callable[[], float], emit: Callable[[Beat], None]
) -> None:
    """Serves until cancelled."""
    return_large_blocks()
    app = App(config, streams, now, emit)
    await serve_asgi(listener, app, app.close)
