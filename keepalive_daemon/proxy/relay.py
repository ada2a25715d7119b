"""One request's way to the upstream and back, and the cut that makes OpenCode retry it."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field

import anyio
import httpx

from ..core.streams import Stream
from .asgi import Headers, Receive, Refusal, Send, end_to_end
from .progress import Progress
from .rewrite import Rewrite
from .upstream import Upstream, cause

log = logging.getLogger(__name__)


@dataclass(slots=True)
class Outgoing:
    upstream: Upstream
    method: str
    target: bytes
    headers: Headers = field(repr=False)
    body: bytes = field(repr=False)
    rewrite: Rewrite | None = None


class Relay:
    """`stream` tells the truth about the response if it is `watched`."""

    def __init__(self, request: Outgoing, watched: bool, now: Callable[[], float]) -> None:
        suppressed = request.rewrite is not None and request.rewrite.thoughts_suppressed
        self.stream = Stream(self._cut, thoughts_suppressed=suppressed)
        self._request = request
        self._watched = watched
        self._now = now
        self._scope = anyio.CancelScope()
        self._started = False

    async def run(self, receive: Receive, send: Send) -> None:
        """A response that this leaves unfinished has its connection dropped, which OpenCode retries."""
        refusal = Refusal(504, "the model stayed silent for too long, so its request was ended")
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._end_with_client, receive)
            try:
                with self._scope:
                    await self._forward(await self._ask(), send)
            except Refusal as error:
                log.warning("proxy: %s", error)
                refusal = error
            tasks.cancel_scope.cancel()
        self.stream.safe_to_cut = False
        if not self._started:
            await refusal.answer(send)

    def _cut(self) -> None:
        # A tool call may have passed since the decision was taken.
        if self.stream.safe_to_cut:
            self._scope.cancel()

    async def _end_with_client(self, receive: Receive) -> None:
        await receive()  # the body is read, so this is a disconnect or the end of the response
        self._scope.cancel()

    async def _ask(self) -> httpx.Response:
        request = self._request
        # An answer can stream for minutes, and the bodies are not needed for that.
        body, rewrite, request.body, request.rewrite = request.body, request.rewrite, b"", None
        if rewrite:
            response = await request.upstream.send(request.method, request.target, request.headers, rewrite.body)
            if response.status_code != 400:
                return response
            await _close(response)
            self.stream.thoughts_suppressed = False
        response = await request.upstream.send(request.method, request.target, request.headers, body)
        if rewrite and response.is_success:
            log.info("proxy: %s refused a rewritten Gemini request and took the original", request.upstream.name)
        return response

    async def _forward(self, response: httpx.Response, send: Send) -> None:
        try:
            progress = Progress(response) if self._watched else None
            # A cancellation arrives only at the next wait, and nothing may pass after a cut.
            if self._scope.cancel_called:
                return
            self.stream.safe_to_cut = progress is not None and progress.retryable
            self._started = True
            # A 304 may state the length of a body that it does not have, which uvicorn would wait for.
            headers = end_to_end(response.headers.raw, [b"content-length"] if response.status_code == 304 else ())
            await send({"type": "http.response.start", "status": response.status_code, "headers": headers})
            async for chunk in response.aiter_raw():
                if self._scope.cancel_called:
                    return
                if progress:
                    if progress.feed(chunk):
                        self.stream.content_at = self._now()
                    self.stream.safe_to_cut = progress.retryable
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
            await send({"type": "http.response.body"})
        except (httpx.TransportError, OSError) as error:
            log.warning("proxy: the response from %s broke off: %s", self._request.upstream.name, cause(error))
        finally:
            await _close(response)


async def _close(response: httpx.Response) -> None:
    with anyio.CancelScope(shield=True):
        await response.aclose()
