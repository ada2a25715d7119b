"""Puts the core's questions to the server, and brings back the answers."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, suppress
from typing import Any, Protocol

import anyio

from ..core.decisions import Probe, Reading
from ..opencode import state
from ..opencode.client import PARALLEL_JOBS, ServerError, Unreachable
from ..recovery.link import Link
from ..recovery.recoverer import LATE_MS


class Asker(Link, Protocol):
    def spawn(self, job: Callable[[Any], Awaitable[None]], subject: object) -> None:
        """Runs the job in the background, and dispatches when it ends."""

    def hurry(self) -> AbstractContextManager[None]:
        """Meanwhile, events are read as they come."""

    def fault(self, error: Exception) -> None:
        """Logs a bug of ours."""


class Questions:
    def __init__(self, link: Asker, *, whole_trees: bool) -> None:
        self._link = link
        self._core = link.core
        self._whole_trees = whole_trees
        # One probe at a time: sessions that fall due meanwhile join the next.
        self._probing = anyio.Lock(fast_acquire=True)
        self._next_probe: Probe | None = None
        self._looking = anyio.Semaphore(PARALLEL_JOBS, fast_acquire=True)
        self._lookups: set[str] = set()

    def probe(self, probe: Probe) -> None:
        if self._next_probe:
            self._next_probe.suspects.extend(probe.suspects)
        else:
            self._next_probe = probe
            self._link.spawn(self._probe, probe)

    def look_up(self, session: str) -> None:
        if session not in self._lookups:
            self._lookups.add(session)
            self._link.spawn(self._look_up, session)

    async def _probe(self, probe: Probe) -> None:
        link, parts = self._link, [probe]
        async with self._probing:
            self._next_probe = None
            with suppress(Unreachable):
                parts = state.in_parts(link.adapter(), probe)
            for part in parts:
                asked_at = link.now()
                reading = await self._read(part)
                self._core.probed(part, reading if link.now() - asked_at <= LATE_MS else None, asked_at, link.now())
                link.dispatch()

    async def _read(self, probe: Probe) -> Reading | None:
        """A question that fails on a server that answers confirms nothing, and casts no doubt on other sessions."""
        try:
            with self._link.hurry():
                reading = await state.read(self._link.adapter(), probe)
            await self._link.catch_up()
        except Unreachable:
            return None
        except Exception as error:
            if not isinstance(error, ServerError):
                self._link.fault(error)
            return Reading(set())
        return reading

    async def _look_up(self, session: str) -> None:
        try:
            async with self._looking:
                with suppress(ServerError):  # the recheck before any action asks again
                    await self._ask_about(session)
        finally:
            self._lookups.discard(session)

    async def _ask_about(self, session: str) -> None:
        link = self._link
        adapter, asked_at = link.adapter(), link.now()
        try:
            view = await state.Survey(adapter, self._whole_trees).one(session)
        except ServerError as error:
            busy = self._core.sessions.busy.get(session)
            if busy and error.status == 404 and await state.is_gone(adapter, session, busy.directory):
                await link.catch_up()
                self._core.not_found(session, asked_at, link.now())
        else:
            await link.catch_up()
            self._core.looked_up(view, asked_at, link.now())
