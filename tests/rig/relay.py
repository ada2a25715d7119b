"""Stands between the daemon and OpenCode, so that a test can act at an exact step, or spoil the connection."""

from __future__ import annotations

import contextlib
import http.client
import socket
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any


class Relay:
    def __init__(self, port: int) -> None:
        self.port = port
        self.calls: list[str] = []
        # Given "METHOD /path". `before` may return a status to answer with instead of passing the call on.
        self.before: Callable[[str], int | None] = lambda call: None
        self.after: Callable[[str], object] = lambda call: None
        self.rewrite: Callable[[bytes], bytes] = lambda data: data
        self.streams: list[socket.socket] = []
        self.muted: list[socket.socket] = []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _handler(self))
        self._server.daemon_threads = True
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self) -> Relay:
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.drop_streams()
        self._server.shutdown()
        self._server.server_close()

    @property
    def changes(self) -> list[str]:
        return [call for call in self.calls if not call.startswith("GET")]

    def once(self, when: str, call: str, action: Callable[[], Any]) -> threading.Event:
        """Runs `action` "before" or "after" the first call that matches "METHOD part-of-path"."""
        done = threading.Event()
        method, end = call.split()

        def hook(seen: str) -> Any:
            if done.is_set() or not (seen.startswith(method) and end in seen):
                return None
            result = action()
            done.set()
            return result if isinstance(result, int) else None

        setattr(self, when, hook)
        return done

    def drop_streams(self) -> None:
        while self.streams:
            with contextlib.suppress(OSError):
                self.streams.pop().shutdown(socket.SHUT_RDWR)

    def mute_streams(self) -> None:
        """The open event streams stay open and carry nothing more."""
        self.muted += self.streams


def _handler(relay: Relay) -> type[BaseHTTPRequestHandler]:
    class Handler(BaseHTTPRequestHandler):
        disable_nagle_algorithm = True

        def log_message(self, *_: Any) -> None:
            pass

        def forward(self) -> None:
            call = f"{self.command} {self.path.split('?')[0]}"
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            upstream = http.client.HTTPConnection("127.0.0.1", relay.port)
            with contextlib.suppress(OSError, http.client.HTTPException), contextlib.closing(upstream):
                if status := relay.before(call):
                    self.send_error(status)
                    return
                relay.calls.append(call)
                upstream.request(self.command, self.path, body or None, dict(self.headers))
                response = upstream.getresponse()
                is_stream = "event-stream" in response.getheader("content-type", "")
                data = b"" if is_stream else relay.rewrite(response.read())
                relay.after(call)
                self.send_response(response.status)
                self.end_headers()
                self.wfile.write(data)
                if is_stream:
                    relay.streams.append(self.connection)
                    for line in response:
                        if self.connection not in relay.muted:
                            self.wfile.write(relay.rewrite(line))

        do_GET = do_POST = do_DELETE = forward

    return Handler
