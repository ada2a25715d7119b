"""One connection to a server's event stream.

It is read in batches straight from the socket. OpenCode sends each event as an HTTP chunk of its own, and going
through httpx chunk by chunk would cost more than everything else that the daemon does.
"""

import fcntl
import sys
import termios

import anyio
import httptools
import httpx
from anyio.abc import AsyncResource, ByteStream, SocketAttribute, SocketStream

from .client import TIMEOUT_S, ServerError, Unreachable, authorization, tls_context
from .sse import Framer
from .target import Target

BATCH_BYTES = 1 << 20
SMALL_BATCH_BYTES = 64 << 10
# Well below a receive window: a server that is held back by a full one sends a little less than that in each batch.
FLOOD_BYTES = 32 << 10
TRICKLE_BYTES = 4 << 10
_BROKEN = (
    OSError,
    anyio.EndOfStream,
    anyio.BrokenResourceError,
    anyio.ClosedResourceError,
    httptools.HttpParserError,
    httptools.HttpParserUpgrade,
)


class _Response:
    """The callbacks of httptools."""

    def __init__(self) -> None:
        self.pieces: list[bytes] = []
        self.on_body = self.pieces.append
        self.ended = False

    def on_message_complete(self) -> None:
        self.ended = True


class EventStream(AsyncResource):
    def __init__(self, socket: ByteStream) -> None:
        # The last batch suggests that the server has more waiting, so the reader must not rest.
        self.flooded = False
        self._socket = socket
        # Without TLS, bytes are read past the event loop, which lets only a duplicate of its socket be waited on.
        self._raw = socket.extra(SocketAttribute.raw_socket).dup()
        self._raw.setblocking(False)
        # TLS gives one record a read, so a reader that rested between reads would fall ever further behind.
        self.reads_in_batches = isinstance(socket, SocketStream)
        self._response = _Response()
        self._parser = httptools.HttpResponseParser(self._response)
        self._framer = Framer()

    @classmethod
    async def open(cls, target: Target, path: str) -> tuple["EventStream", list[bytes | None]]:
        """Returns once the server has sent its first event, so every later one will reach us."""
        url = httpx.URL(target.url + path)
        headers = {"host": url.netloc.decode(), "accept": "text/event-stream"} | authorization(target)
        head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        socket: ByteStream | EventStream | None = None
        try:
            with anyio.fail_after(TIMEOUT_S):
                if url.scheme == "https":
                    socket = await anyio.connect_tcp(url.host, url.port or 443, ssl_context=tls_context())
                else:
                    socket = await anyio.connect_tcp(url.host, url.port or 80)
                await socket.send(b"GET %s HTTP/1.1\r\n%s\r\n" % (url.raw_path, head.encode()))
                socket = stream = cls(socket)
                while not (first := await stream.read()):
                    pass
                socket = None
                return stream, first
        except _BROKEN as error:
            raise Unreachable("the event stream did not open") from error
        finally:
            if socket:
                await anyio.aclose_forcefully(socket)

    async def read(self) -> list[bytes | None]:
        """Waits for bytes, and returns the events that they complete. Cancelling it loses nothing."""
        try:
            if self._response.ended:
                raise anyio.EndOfStream
            if not self.reads_in_batches:
                return self._parse(await self._socket.receive(BATCH_BYTES))
            await anyio.wait_readable(self._raw)
            return self._parse(self._raw.recv(min(self._unread or 1, BATCH_BYTES)))
        except _BROKEN as error:
            raise Unreachable("the event stream ended") from error

    def read_now(self) -> list[bytes | None] | None:
        """As `read`, at a fraction of its cost, or None if that would take waiting."""
        try:
            return self._parse(self._raw.recv(SMALL_BATCH_BYTES)) if self.reads_in_batches else None
        except BlockingIOError:
            return None
        except _BROKEN as error:
            raise Unreachable("the event stream ended") from error

    @property
    def has_unread(self) -> bool:
        return self._unread > 0

    async def aclose(self) -> None:
        self._raw.close()
        await anyio.aclose_forcefully(self._socket)

    @property
    def _unread(self) -> int:
        try:
            return int.from_bytes(fcntl.ioctl(self._raw, termios.FIONREAD, bytes(4)), sys.byteorder)
        except (OSError, ValueError):
            return 0

    def _parse(self, received: bytes) -> list[bytes | None]:
        if not received:
            raise anyio.EndOfStream
        self.flooded = len(received) >= FLOOD_BYTES or (len(received) >= TRICKLE_BYTES and self.has_unread)
        self._parser.feed_data(received)
        if (status := self._parser.get_status_code()) >= 300:
            raise ServerError(f"the event stream was answered with status {status}", status)
        body = b"".join(self._response.pieces)
        self._response.pieces.clear()
        return self._framer.feed(body)
