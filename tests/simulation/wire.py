"""The modelled server as the daemon reaches it: an `Adapter` whose calls take time and can fail, and an event feed."""

import asyncio
from contextlib import nullcontext
from itertools import cycle

from keepalive_daemon.core import events as ev
from keepalive_daemon.opencode.client import TIMEOUT_S, ServerError, Unreachable
from keepalive_daemon.opencode.feed import REST_S

from .timeline import FOREVER, SECOND

KEEP_ALIVE_MS = 20 * SECOND
CALLS_ALLOWED = 3000


def _settle(future, result=None, error=None):
    if not future.done():
        future.set_exception(error) if error else future.set_result(result)


class Adapter:
    version, stream_path, newest_tested, how_to_resume = "1.0.0", "/events", (1, 0, 0), "Resume {{sessionID}}."

    def __init__(self, server, on_call):
        self.server, self.detached_children = server, not server.v1
        self.asks_each_directory = server.v1
        self.alive = True
        self.calls = 0
        # Until then, calls are answered with status 500.
        self.failing_until = 0.0
        self._on_call = on_call
        self._referee = server.referee
        # For each task whose latest call asked for statuses: when. A look may begin with that.
        self._statuses_at = {}

    async def _call(self, name, work):
        """A request that has left is served even if its caller is killed or gives up."""
        server, future = self.server, asyncio.get_running_loop().create_future()
        if not self.alive:
            raise asyncio.CancelledError
        self.calls += 1
        self._statuses_at.pop(asyncio.current_task(), None)
        if self.calls > CALLS_ALLOWED:
            self._referee.foul("busy loop", f"more than {CALLS_ALLOWED} calls")
            await future

        def serve():
            result = error = None
            try:
                if not server.up:
                    raise Unreachable("connection refused")
                if server.timeline.now < self.failing_until:
                    raise ServerError("status 500", 500)
                result = work()
            except ServerError as failure:
                error = failure
            server.timeline.after(server.rng.uniform(1, 10), _settle, future, result, error)

        server.after(server.rng.uniform(1, 10), serve)
        server.timeline.after(TIMEOUT_S * SECOND, lambda: future.done() or _settle(future, error=Unreachable("late")))
        self._on_call(name)
        return await future

    def _session(self, about):
        return self.server.sessions[about.session]

    async def open(self, feed):
        await self._call("open", lambda: feed.deaf or setattr(self.server, "feed", feed))

    async def about(self, session):
        return await self._call("about", self.server.sessions[session].about)

    async def has_undo(self, about):
        return await self._call("about", lambda: self._session(about).staged is not None)

    async def children(self, about):
        return await self._call("about", lambda: [child.about() for child in self._session(about).children])

    async def roots_since(self, unix_ms):
        return await self._call("about", lambda: [s.about() for s in self.server.sessions.values() if not s.parent])

    async def active(self, known):
        return await self.statuses(None), []

    async def statuses(self, directory):
        task = asyncio.current_task()

        def read():
            self._statuses_at[task] = self.server.timeline.now
            return {s.id: s.retry_at if self.server.v1 else None for s in self.server.sessions.values() if s.busy}

        return await self._call("statuses", read)

    async def tail(self, about, *, to_prompt=False):
        session, began = self._session(about), self._statuses_at.get(asyncio.current_task(), FOREVER)
        return await self._call("tail", lambda: self._referee.looked(session, began) or session.tail())

    async def waits(self, tail):
        session, calls = self._session(tail.about), tail.open_calls

        def read():
            shells = [ev.ShellAttached(session.id, call.id, call.id) for call in calls if call.id in session.shells]
            return shells + ([ev.DialogOpened(session.id, session.dialog)] if session.dialog else [])

        return await self._call("waits", read)

    async def output_size(self, shell, directory):
        return await self._call("size", lambda: sum(s.shells.get(shell, 0) for s in self.server.sessions.values()))

    async def abort(self, about):
        session = self._session(about)
        was_busy = await self._call("abort", lambda: self._referee.aborting(session) or session.abort("daemon"))
        return was_busy or self.server.v1

    async def drop(self, tail, entries, hold):
        session = self._session(tail.about)
        try:
            await (self._delete(session, entries) if self.server.v1 else self._revert(session, tail, entries, hold))
        except ServerError as error:
            if error.status == 409:
                return False
            raise
        return True

    async def _delete(self, session, entries):
        def delete(message):
            _conflict_if(session.busy)
            self._referee.dropping(session, [entry for entry in session.entries if entry.id == message])
            session.entries = [entry for entry in session.entries if entry.id != message]

        for entry in reversed(entries):
            await self._call("drop", lambda message=entry.id: delete(message))

    async def _revert(self, session, tail, entries, hold):
        if (first := tail.start_of_end(entries)) is None:
            return

        def inbox():
            return [{"id": entry.id, "kind": entry.kind} for entry in session.inbox]

        def stage():
            _conflict_if(session.busy or all(entry.id != first.id for entry in session.entries))
            session.staged = first.id

        await hold(held := await self._call("inbox", inbox))
        await self._call("drop", stage)
        if await self._call("drop", lambda: session.entries[-1].id) != tail.entries[-1].id:
            await self._call("drop", lambda: setattr(session, "staged", None))
            _conflict_if(True)
        if arrived := [item for item in await self._call("inbox", inbox) if item not in held]:
            await hold(held + arrived)
        await self._call("drop", lambda: _conflict_if(session.busy or not session.staged) or session.commit())

    async def restore(self, about, held):
        session = self._session(about)

        def put_back(item):
            if all(entry.id != item["id"] for entry in session.entries + session.inbox):
                session.post(item["kind"], resume=False, message=item["id"])

        for item in held:
            await self._call("restore", lambda item=item: put_back(item))

    async def wake(self, tail, text):
        session = self._session(tail.about)
        await self._call("wake", lambda: self._referee.waking(session) or session.post("note" if text else "wake"))
        return True

    async def note(self, about, text):
        session = self._session(about)
        await self._call("note", lambda: self._referee.noting(session) or session.post("note", resume=False))


def _conflict_if(busy):
    if busy:
        raise ServerError("status 409", 409)


class Feed:
    """Stands in for the event stream and for the `Feed` that reads it, and is as late as that one."""

    def __init__(self, server, on_delivered):
        self._server, self._on_delivered = server, on_delivered
        self._unread = []
        self._skims = cycle([True, True, True, False])
        self._deliver = None
        self._lost = asyncio.get_running_loop().create_future()
        self.deaf = False
        self.deaf_since = None

    def send(self, frame):
        if not self.deaf:
            if not self._unread:
                self._server.timeline.after(self._server.rng.uniform(0, REST_S * SECOND), self._arrive)
            self._unread.append(frame)

    def _arrive(self):
        self._lost.get_loop().call_soon(self._read)

    def _read(self):
        if self._unread and self._deliver:
            frames, self._unread = self._unread, []
            self._deliver(frames)
            self._on_delivered()

    def drop(self):
        self.deaf = True
        _settle(self._lost)

    def go_deaf(self):
        """The connection dies without a word, and only the missing keep-alive tells."""
        self.deaf, self.deaf_since = True, self._server.timeline.now
        self._server.timeline.after(KEEP_ALIVE_MS, self.drop)

    def close(self):
        self.deaf, self._deliver = True, None

    async def run(self, deliver, trust_s):
        self._deliver = deliver
        try:
            self._read()
            await self._lost
            self._read()
        finally:
            self.close()
        raise Unreachable("the event stream ended")

    def hurry(self):
        return nullcontext()

    async def skim(self):
        """Now and then there is more than it can take."""
        if caught_up := next(self._skims):
            self._read()
        return caught_up

    async def catch_up(self):
        self._read()
        await asyncio.sleep(0)
