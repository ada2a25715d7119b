"""Aborts a root session and starts it again, whatever fails between the two."""

import time
from contextlib import suppress

import anyio
import msgspec

from ..core.endings import STOPPED_SHORT
from ..core.events import Described
from ..core.findings import STALL, Plan, Result
from ..core.tries import HOUR
from ..opencode.adapter import Adapter
from ..opencode.client import ServerError
from ..opencode.transcript import Tail
from . import intent
from .intent import Intent
from .journal import Journal
from .link import Link
from .resume import forget_if_gone, holds_messages, restore, resume

LONGEST_PAUSE_S = 5
NOT_IDLE = "the session did not become idle after the abort"


class Promises:
    def __init__(self, link: Link, journal: Journal, abort_wait_ms: int) -> None:
        self._link = link
        self._core = link.core
        self._journal = journal
        self._abort_wait_ms = abort_wait_ms

    def inherited(self) -> list[Plan]:
        """The recoveries that an earlier daemon left half done."""
        plans = []
        for key, record in list(self._journal.records.items()):
            if key.startswith(intent.KEY):
                try:
                    plans.append(msgspec.convert(record, Intent).plan(key.removeprefix(intent.KEY)))
                except msgspec.ValidationError:
                    self._journal.set(key, None)
        return plans

    async def keep(self, plan: Plan, tail: Tail | None) -> Result:
        """Sees a root session through to its next request, for an hour if the server makes it hard.

        Messages that were taken out are put back however long that takes.
        With no `tail`, the promise is an earlier daemon's.
        """
        key, begun_at = intent.KEY + plan.session, self._link.now()
        if tail:
            known = [entry.id for entry in tail.entries]
            finding, aborted = plan.finding, plan.action == "continue"
            promise = Intent(plan.action, finding.reason, finding.why, plan.number, time.time() * 1000, known, aborted)
            if (last := tail.last_step) and last.step and not last.step.over:
                promise.open_step = last.id
            self._journal.set(key, promise)
            await self._journal.sync()
        else:
            promise = msgspec.convert(self._journal.records[key], Intent)
        result, pause = None, 0.125
        while result is None:
            try:
                result = await (
                    self._first_go(plan, promise, tail, begun_at) if tail else self._later_go(plan, promise)
                )
            except ServerError as error:
                if error.status == 404:
                    with suppress(ServerError):
                        await forget_if_gone(self._link.adapter(), self._journal, plan.session)
                if error.status == 404 or (_has_lapsed(promise) and not holds_messages(self._journal, plan.session)):
                    result = Result("error", str(error))
                    break
                self._core.stumble(plan, str(error), self._link.now())
                self._link.dispatch()
                tail = None
                await anyio.sleep(pause := min(2 * pause, LONGEST_PAUSE_S))
        self._journal.set(key, None)
        return result

    async def _first_go(self, plan: Plan, promise: Intent, tail: Tail, begun_at: float) -> Result:
        adapter = self._link.adapter()
        if plan.action == "continue":
            return await self._resume(adapter, plan, tail)
        await self._link.catch_up()
        run = self._core.sessions.get(plan.session).run
        if run and plan.finding.key == STALL and run.quiet_since > begun_at:
            return Result("unneeded")  # it stirred while the journal was being written
        if not (run and run.doomed) or not await adapter.abort(tail.about):
            by_itself = (await adapter.tail(tail.about)).ending in ("answered", "refused", *STOPPED_SHORT)
            return Result("unneeded" if by_itself or plan.session in self._core.sessions.busy else "cancelled")
        promise.aborted = True
        self._journal.set(intent.KEY + plan.session, promise)
        self._journal.flush()
        return await self._when_idle(adapter, plan, promise, tail.about, fresh=True)

    async def _later_go(self, plan: Plan, promise: Intent) -> Result:
        adapter = self._link.adapter()
        about = await adapter.about(plan.session)
        await restore(adapter, self._journal, about)
        if _has_lapsed(promise):
            return Result("declined", "the session could not be started again within an hour")
        return await self._when_idle(adapter, plan, promise, about, fresh=False)

    async def _when_idle(
        self, adapter: Adapter, plan: Plan, promise: Intent, about: Described, *, fresh: bool
    ) -> Result:
        give_up_at, pause = self._link.now() + self._abort_wait_ms, 0.0025
        while True:
            busy = plan.session in await adapter.statuses(about.directory)
            tail = await adapter.tail(about)
            match promise.standing(tail, busy, fresh=fresh):
                case "due":
                    return await self._resume(adapter, plan, tail)
                case "overtaken" if not busy and tail.ending == "interrupted":
                    return Result("cancelled", "the abort may have ended a run that had just begun" if fresh else "")
                case "overtaken":
                    return Result("done" if busy else "unneeded")
                case "theirs":
                    return Result("declined", "the session was stopped, by a person or by an abort that came late")
                case "void":
                    return Result("error", "the abort did not reach the server")
            if self._link.now() >= give_up_at:
                raise ServerError(NOT_IDLE)
            await anyio.sleep(pause := min(2 * pause, 0.25))

    async def _resume(self, adapter: Adapter, plan: Plan, tail: Tail) -> Result:
        await resume(adapter, self._journal, tail, plan.finding.reason)
        return Result("done")


def _has_lapsed(promise: Intent) -> bool:
    return abs(time.time() * 1000 - promise.unix_ms) > HOUR
