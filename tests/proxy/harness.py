"""The proxy by itself, in a thread, and an upstream that a test drives byte by byte."""

import socket
import time
from contextlib import ExitStack
from dataclasses import dataclass

import anyio.from_thread

from keepalive_daemon.config import Config, Proxy
from keepalive_daemon.host.listen import loopback
from keepalive_daemon.proxy.server import serve


class RunningProxy:
    """Knows only the upstreams given here, so that nothing can reach a real provider."""

    def __init__(self, upstreams, **options):
        self.config = Config(proxy=Proxy(upstreams=upstreams), **options)
        self.streams, self.beats = {}, []
        self.listener = loopback(0, "proxy.port")
        self.port = self.listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        self._stack = ExitStack()
        self.portal = self._stack.enter_context(anyio.from_thread.start_blocking_portal())
        arguments = (self.listener, self.config, self.streams, time.monotonic, self.beats.append)
        self._task = self.portal.start_task_soon(serve, *arguments)
        return self

    def __exit__(self, *_):
        self._task.cancel()
        self._stack.close()

    def cut(self, session):
        self.portal.call(self.streams[session].cut)


@dataclass
class Head:
    line: str
    headers: list[tuple[str, str]]

    def get(self, name):
        return dict(self.headers).get(name)

    @property
    def status(self):
        return int(self.line.split()[1])


class Peer:
    """One end of an HTTP connection."""

    def __init__(self, connection):
        self.socket = connection
        connection.settimeout(10)
        self.file = connection.makefile("rb")

    def close(self):
        self.file.close()
        self.socket.close()

    def send(self, line, headers=(), body=b""):
        lines = [line, *(f"{name}: {value}" for name, value in headers), "", ""]
        self.socket.sendall("\r\n".join(lines).encode("latin-1") + body)

    def reply(self, status, body=b"", headers=()):
        self.send(f"HTTP/1.1 {status} X", [*headers, ("content-length", len(body)), ("connection", "close")], body)

    def begin_stream(self, content_type="text/event-stream"):
        self.send("HTTP/1.1 200 OK", [("content-type", content_type), ("transfer-encoding", "chunked")])

    def send_chunk(self, data):
        self.socket.sendall(b"%x\r\n%s\r\n" % (len(data), data))

    def head(self):
        line, *rest = (raw.decode("latin-1").strip() for raw in iter(self._line, b"\r\n"))
        return Head(line, [(name.lower(), value) for name, _, value in (text.partition(": ") for text in rest)])

    def message(self):
        head = self.head()
        return head, self.file.read(int(head.get("content-length") or 0))

    def chunk(self):
        return self.file.read(int(self._line(), 16) + 2)[:-2]

    def hung_up(self):
        """Whether the connection ends without another byte."""
        try:
            return self.file.read(1) == b""
        except ConnectionResetError:
            return True

    def _line(self):
        line = self.file.readline()
        assert line, "the connection was closed"
        return line


class Bench:
    """A client, the proxy, and the upstream `up`, all driven from the test's thread."""

    def __init__(self, stack, upstream_url="http://127.0.0.1:{port}/base", **options):
        self._stack = stack
        self.upstream = stack.enter_context(loopback(0, "upstream"))
        self.upstream.settimeout(10)
        self.upstream_port = self.upstream.getsockname()[1]
        self.proxy = stack.enter_context(RunningProxy({"up": upstream_url.format(port=self.upstream_port)}, **options))

    def request(self, target, body=b"", method="POST", headers=None):
        client = self._peer(socket.create_connection(("127.0.0.1", self.proxy.port)))
        fields = {"host": f"127.0.0.1:{self.proxy.port}", "content-length": len(body)} | (headers or {})
        client.send(f"{method} {target} HTTP/1.1", [item for item in fields.items() if item[1] is not None], body)
        return client

    def accept(self, tls=None):
        connection = self.upstream.accept()[0]
        return self._peer(tls.wrap_socket(connection, server_side=True) if tls else connection)

    def upstream_was_called(self):
        self.upstream.setblocking(False)
        try:
            return bool(self.accept())
        except BlockingIOError:
            return False

    def _peer(self, connection):
        peer = Peer(connection)
        self._stack.callback(peer.close)
        return peer
