"""Puts the core's questions to the server, and brings back the answers."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

import anyio

from ..core.decisions import Probe, Reading
from ..opencode import state
from ..opencode.client import PARALLEL_JOBS, ServerError, Unreachable
from ..recovery.recoverer import LATE_MS

if TYPE_CHECKING:
    from .driver import Driver


class Questions:
    def __init__(self, driver: Driver, *, whole_trees: bool) -> None:
        self._driver = driver
        self._core = driver.core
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
            self._driver.spawn(self._probe, probe)

    def look_up(self, session: str) -> None:
        if session not in self._lookups:
            self._lookups.add(session)
            self._driver.spawn(self._look_up, session)

    async def _probe(self, probe: Probe) -> None:
        driver = self._driver
        async with self._probing:
            self._next_probe = None
            for part in state.in_parts(driver.live[0], probe) if driver.live else [probe]:
                asked_at = driver.now()
                reading = await self._read(part)
                self._core.probed(part, reading if driver.now() - asked_at <= LATE_MS else None, driver.now())
                driver.dispatch()

    async def _read(self, probe: Probe) -> Reading | None:
        """A question that fails on a server that answers confirms nothing, and casts no doubt on other sessions."""
        try:
            with self._driver.hurry():
                reading = await state.read(self._driver.adapter(), probe)
                await self._driver.catch_up()
                return reading
        except Unreachable:
            return None
        except Exception as error:
            if not isinstance(error, ServerError):
                self._driver.fault(error)
            return Reading(set())

    async def _look_up(self, session: str) -> None:
        try:
            async with self._looking:
                with suppress(ServerError):  # the recheck before any action asks again
                    await self._ask_about(session)
        finally:
            self._lookups.discard(session)

    async def _ask_about(self, session: str) -> None:
        driver = self._driver
        adapter, asked_at = driver.adapter(), driver.now()
        try:
            view = await state.Survey(adapter, self._whole_trees).one(session)
        except ServerError as error:
            busy = self._core.sessions.busy.get(session)
            if busy and error.status == 404 and await state.is_gone(adapter, session, busy.directory):
                await driver.catch_up()
                self._core.not_found(session, asked_at, driver.now())
        else:
            await driver.catch_up()
            self._core.looked_up(view, asked_at, driver.now())
