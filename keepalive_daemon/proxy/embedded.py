"""uvicorn inside the daemon's event loop."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

import anyio
import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from .asgi import Message, Receive, Send


async def serve_asgi(
    listener: socket.socket,
    app: Callable[[Message, Receive, Send], Awaitable[None]],
    close: Callable[[], Awaitable[None]],
) -> None:
    """Serves until cancelled, then drops what is in flight, calls `close` and closes the listener."""
    settings = uvicorn.Config(
        app,
        interface="asgi3",
        http=_Connection,
        ws="none",
        lifespan="off",
        # URLs can hold keys, and a response left unfinished is how the proxy cuts, not an error.
        log_config=None,
        log_level="critical",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        date_header=False,
        # Longer than a client keeps an idle connection, so that closing one never races with its next request.
        timeout_keep_alive=3600,
    )
    server = _Embedded(settings)
    try:
        await server.serve([listener])
    finally:
        with anyio.move_on_after(1, shield=True):
            await server.drop_everything()
            await close()
        listener.close()


class _Connection(HttpToolsProtocol):
    def connection_lost(self, exc: Exception | None) -> None:
        """Told of a reset, uvicorn leaves the keep-alive timer running, which holds the connection until it fires."""
        super().connection_lost(None)


class _Embedded(uvicorn.Server):
    """Leaves signals to the daemon, and does not wake ten times a second."""

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield

    async def main_loop(self) -> None:
        await anyio.sleep_forever()

    async def drop_everything(self) -> None:
        for server in getattr(self, "servers", ()):  # unset if the start was cancelled
            server.close()
        for connection in list(self.server_state.connections):
            connection.transport.abort()
        # Each request ends when it sees that its client is gone.
        if self.server_state.tasks:
            await asyncio.wait(self.server_state.tasks)
