"""Stands between `opencode run` and its server, so that the client ends when the work does.

To the client, a recovery looks like the end of its run. The gate keeps back the events that say so, and the answer
to the request that the client waits on. OpenCode's own client thus still prints the run and answers its dialogs.
"""

import secrets
import socket
from collections.abc import Awaitable, Callable

import anyio
import httpx

from ..opencode.client import authorization
from ..opencode.run_client import RunClient
from ..opencode.sse import Framer
from ..opencode.target import Target
from ..proxy import admit
from ..proxy.asgi import Message, Receive, Refusal, Send, end_to_end
from ..proxy.embedded import serve_asgi
from ..proxy.upstream import Upstream

# The daemon reads the server through a stream of its own, and may be this far behind.
_LAG_S = 0.05
# The longest wait for the last events of a run to pass.
_DRAIN_S = 2.0


class Gate:
    def __init__(self, target: Target, client: RunClient, settled: Callable[[str], Awaitable[str | None]]) -> None:
        self._server = Upstream("OpenCode", target.url)
        self._login = authorization(target)["authorization"].encode()
        self._client = client
        self._settled = settled
        self._held: list[bytes] = []
        self._over = False
        self._resumed = False
        self._stream: Send | None = None
        self._at_end = anyio.Event()
        self.session: str | None = None
        # Why the run did not end well.
        self.failure: str | None = None
        # Set when the run is over for us but not for the client, since a try that was given up is still running.
        self.abandoned = anyio.Event()

    async def serve(self, listener: socket.socket) -> None:
        await serve_asgi(listener, self, self._server.close)

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        try:
            if not secrets.compare_digest(dict(scope["headers"]).get(b"authorization", b""), self._login):
                raise Refusal(401, "this port belongs to one run of wrap")
            body = await admit.read_body(receive)
        except Refusal as refusal:
            await refusal.answer(send)
            return
        async with anyio.create_task_group() as group:

            async def relay() -> None:
                try:
                    await self._relay(scope, body or b"", send)
                except Refusal as refusal:
                    await refusal.answer(send)
                except httpx.HTTPError:
                    pass  # the response stays unfinished, which tells the client that the server is gone
                group.cancel_scope.cancel()

            if body is not None:
                group.start_soon(relay)
                await receive()
            group.cancel_scope.cancel()

    async def _relay(self, scope: Message, body: bytes, send: Send) -> None:
        method, path = scope["method"], scope["path"]
        target = scope["raw_path"] + (b"?" + scope["query_string"] if scope["query_string"] else b"")
        headers = end_to_end(scope["headers"], also_without=(b"host", b"content-length", b"accept-encoding"))
        self.session = self.session or self._client.prompted_session(method, path)

        async def ask() -> httpx.Response:
            return await self._server.send(method, target, headers, body)

        if self.session and self._client.is_wait(method, path):
            response = await self._wait(self.session, ask)
            if self._resumed and not response.is_success:  # that was the first try's failure
                await send({"type": "http.response.start", "status": 204})
                await send({"type": "http.response.body"})
                return
        else:
            response = await ask()
        try:
            start = {"status": response.status_code, "headers": end_to_end(response.headers.raw, [b"content-length"])}
            await send({"type": "http.response.start", **start})
            if response.headers.get("content-type", "").startswith("text/event-stream"):
                await self._pass_events(response, send)
            else:
                content = await response.aread()
                overcome = self._over and not self.failure and response.is_success
                if overcome and self._client.is_transcript(method, path, self.session or ""):
                    content = self._client.without_errors(content)
                await send({"type": "http.response.body", "body": content})
        finally:
            with anyio.CancelScope(shield=True):
                await response.aclose()

    async def _wait(self, session: str, ask: Callable[[], Awaitable[httpx.Response]]) -> httpx.Response:
        """Passes on the client's wait, and returns its answer when the work is over."""
        response, answered = None, anyio.Event()
        async with anyio.create_task_group() as group:

            async def first_try() -> None:
                nonlocal response
                try:
                    await (response := await ask()).aread()
                except (Refusal, httpx.HTTPError):
                    response, self.failure = None, "its server stopped answering"
                answered.set()

            group.start_soon(first_try)
            done = False
            while not (done or self.failure):
                # Until the daemon has seen the run begin, it takes the session for settled.
                with anyio.move_on_after(1):
                    await answered.wait()
                done = answered.is_set()
                await anyio.sleep(_LAG_S)
                self.failure = self.failure or await self._settled(session)
            with anyio.move_on_after(_DRAIN_S):
                await answered.wait()
                if response and response.is_success:
                    await self._at_end.wait()
            group.cancel_scope.cancel()
        await self._release()
        if response and answered.is_set() and (self._at_end.is_set() or not (self.failure and response.is_success)):
            return response
        self.abandoned.set()
        while True:
            await anyio.sleep_forever()

    async def _release(self) -> None:
        self._over = True
        if self._stream and self._held:
            await self._stream(_body(self._held))
            await anyio.sleep(self._client.head_start_s)

    async def _pass_events(self, response: httpx.Response, send: Send) -> None:
        self._stream, framer = send, Framer()
        try:
            async for chunk in response.aiter_raw():
                await send(_body([event for event in framer.feed(chunk) if event and self._passes(event)]))
        finally:
            self._stream = None

    def _passes(self, event: bytes) -> bool:
        meaning = self._client.meaning(event, self.session) if self.session and not self._over else None
        if meaning == "goes-on":
            self._held.clear()
            if self._at_end.is_set():
                self._resumed, self._at_end = True, anyio.Event()
        elif meaning:
            self._held.append(event)
            if meaning == "end":
                self._at_end.set()
        return meaning in (None, "goes-on")


def _body(events: list[bytes]) -> Message:
    """With no event to pass it is a comment, which tells the client that the stream lives."""
    text = b"".join(b"data: %s\n\n" % event for event in events) or b":\n\n"
    return {"type": "http.response.body", "body": text, "more_body": True}
