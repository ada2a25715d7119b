"""The proxy as an ASGI app: admit a request, rewrite it, tell the core about it, relay it."""

import logging
import os
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import anyio.to_thread

from ..config import Config
from ..core.beats import Beat
from ..core.streams import Stream, Streams
from ..text import printable
from . import admit, rawjson
from .asgi import Message, Receive, Refusal, Send, end_to_end, send_json
from .purpose import is_agent_step, session_of
from .relay import Outgoing, Relay
from .rewrite import Rewrite, rewrite
from .upstream import Upstream

log = logging.getLogger(__name__)

# A larger body is read in a thread, since stall detection shares the event loop.
_INLINE_BYTES = 1 << 20


class App:
    def __init__(
        self, config: Config, streams: Streams, now: Callable[[], float], emit: Callable[[Beat], None]
    ) -> None:
        self._config = config
        self._streams = streams
        self._now = now
        self._emit = emit
        self._upstreams = {name.encode(): Upstream(name, url) for name, url in config.proxy.upstreams.items()}
        self._in_flight: dict[str, list[Stream]] = {}
        self._verbose = os.environ.get("GEMINI_DEJAVU_VERBOSE") == "1"

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        try:
            await self._handle(scope, receive, send)
        except Refusal as refusal:
            await refusal.answer(send)
        except Exception as error:  # uvicorn answers 500 or drops the connection
            log.error("proxy: a request failed with an unexpected %s", _without_text(error))

    async def close(self) -> None:
        for upstream in self._upstreams.values():
            await upstream.close()

    async def _handle(self, scope: Message, receive: Receive, send: Send) -> None:
        headers = dict(scope["headers"])
        admit.check(scope, headers)
        names = list(self._config.proxy.upstreams)
        if scope["path"] == "/":
            await send_json(send, 200, {"name": "opencode-keepalive", "upstreams": names})
            return
        name, slash, rest = scope["raw_path"][1:].partition(b"/")
        if name not in self._upstreams:
            raise Refusal(404, f"the path must begin with a name from proxy.upstreams: {', '.join(names)}")
        if (body := await admit.read_body(receive)) is None:
            return
        query = b"?" + scope["query_string"] if scope["query_string"] else b""
        passed = end_to_end(scope["headers"], also_without=(b"host", b"content-length", b"expect"))
        request = Outgoing(self._upstreams[name], scope["method"], slash + rest + query, passed, body)
        del body  # the relay lets go of it once it is sent

        session = session_of(headers)
        watched = await self._prepare(request, scope["path"], session)
        relay = Relay(request, watched, self._now)
        if watched and session:
            with self._registered(session, relay.stream):
                await relay.run(receive, send)
        else:
            await relay.run(receive, send)

    async def _prepare(self, request: Outgoing, path: str, session: str | None) -> bool:
        """Adds the rewrite, and returns whether the response is that session's progress."""

        def examine() -> tuple[Rewrite | None, bool]:
            if request.method != "POST" or (document := rawjson.parse(request.body)) is None:
                return None, False
            return rewrite(path, document, self._config), session is not None and is_agent_step(document)

        small = len(request.body) <= _INLINE_BYTES
        rewritten, watched = examine() if small else await anyio.to_thread.run_sync(examine)
        if rewritten:
            self._report(rewritten, session)
            request.rewrite = None if self._config.dry_run else rewritten
        if watched:  # a compressed stream could not be read
            request.headers = [*end_to_end(request.headers, [b"accept-encoding"]), (b"accept-encoding", b"identity")]
        return watched

    def _report(self, done: Rewrite, session: str | None) -> None:
        dry_run = self._config.dry_run
        verb = "would get" if dry_run else "gets"
        if done.repeats:
            detail = f"Gemini repeated itself {done.repeats} times, so its request {verb} a boundary"
            self._emit(
                Beat("rewrite", session, repeats=done.repeats, pruned=done.pruned, dry_run=dry_run, detail=detail)
            )
        if self._verbose:
            changes = ["includeThoughts: false"] if done.thoughts_suppressed else []
            if done.repeats:
                changes.append(f"a boundary (repeats: {done.repeats}, signatures pruned: {done.pruned})")
            owner = f" of {printable(session)}" if session and self._config.include_session_id else ""
            log.info("proxy: a Gemini request%s %s %s", owner, verb, " and ".join(changes))

    @contextmanager
    def _registered(self, session: str, stream: Stream) -> Iterator[None]:
        """The latest request stands for its session. A side question must not make the core forget the one before."""
        in_flight = self._in_flight.setdefault(session, [])
        in_flight.append(stream)
        self._streams[session] = stream
        try:
            yield
        finally:
            in_flight.remove(stream)
            if self._streams.get(session) is stream:
                if in_flight:
                    self._streams[session] = in_flight[-1]
                else:
                    del self._streams[session]
            if not in_flight:
                del self._in_flight[session]


def _without_text(error: BaseException) -> str:
    """An error's text could hold a key or a prompt, so only its type and place are told."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} at {place.filename}:{place.lineno}"
