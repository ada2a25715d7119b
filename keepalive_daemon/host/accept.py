"""Serves short requests on a listening socket, so that no client can disturb the daemon."""

import logging
import socket
from collections.abc import Awaitable, Callable

import anyio
from anyio.abc import SocketListener, SocketStream

log = logging.getLogger(__name__)

_CLIENTS = 64
_CLIENT_S = 5


async def answer_each(listening: socket.socket, answer: Callable[[SocketStream], Awaitable[None]]) -> None:
    """Runs until cancelled, and then closes the socket."""
    room = anyio.Semaphore(_CLIENTS)

    async def serve(stream: SocketStream) -> None:
        try:
            async with stream:
                with anyio.move_on_after(_CLIENT_S):
                    await answer(stream)
        except (anyio.BrokenResourceError, anyio.IncompleteRead, anyio.DelimiterNotFound):
            pass  # The client left, or does not speak our protocol.
        except Exception:
            log.exception("Could not answer a request.")
        finally:
            room.release()

    async with await SocketListener.from_socket(listening) as listener, anyio.create_task_group() as clients:
        while True:
            await room.acquire()
            try:
                clients.start_soon(serve, await listener.accept())
            except OSError:
                # Out of descriptors, or the client is gone already.
                room.release()
                await anyio.sleep(0.1)
