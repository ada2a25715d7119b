"""Carries out the core's plans on one server: recheck, write down, act."""

import time
from collections.abc import Callable
from typing import Protocol

import anyio
import msgspec

from ..config import Config
from ..core.events import Described
from ..core.findings import Plan, Result
from ..core.streams import Streams
from ..core.supervisor import Supervisor
from ..core.tries import HOUR
from ..opencode.adapter import Adapter
from ..opencode.client import ServerError
from ..opencode.state import look
from ..opencode.transcript import Tail
from . import intent, notes
from .intent import Intent
from .journal import Journal
from .recheck import objection
from .resume import restore, resume

LATE_MS = 1000
LONGEST_PAUSE_S = 5


class Link(Protocol):
    """The live connection that a recoverer works through."""

    core: Supervisor

    def now(self) -> float: ...

    def adapter(self) -> Adapter:
        """Raises ServerError while the server is away."""

    async def catch_up(self) -> None:
        """Returns once every event that has arrived is in the core."""

    def dispatch(self) -> None:
        """Acts on the core's new decisions."""


class Recoverer:
    def __init__(
        self, config: Config, link: Link, journal: Journal, streams: Streams, runs_elsewhere: Callable[[str], bool]
    ) -> None:
        self._config = config
        self._link = link
        self._core = link.core
        self._journal = journal
        self._streams = streams
        self._runs_elsewhere = runs_elsewhere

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

    async def carry_out(self, plan: Plan) -> Result:
        try:
            if plan.number:
                return await self._keep_promise(plan, None)
            if plan.action != "cut-stream":
                return await self._act(plan)
        except ServerError as error:
            return Result("error" if plan.number else "stale", str(error))
        if not self._begin(plan):  # the probe that led to this plan was its recheck
            return Result("stale")
        self._streams[plan.session].cut()
        return Result("done")

    async def _act(self, plan: Plan) -> Result:
        adapter, session = self._link.adapter(), self._core.sessions.get(plan.session)
        asked_at = self._link.now()
        about = Described(session.id, session.parent_id, session.agent, None, session.directory)
        if not about.directory or plan.action == "continue":
            about = await adapter.about(plan.session)
        parent = await self._parent(adapter, about) if plan.parent and plan.action != "steer" else None
        if refusal := await self._refusal(adapter, plan, about, parent):
            return Result("declined", refusal)
        view, tail = await look(adapter, about)
        await self._link.catch_up()
        if plan.finding.stalled_for_ms is not None and self._link.now() - asked_at > LATE_MS:
            self._core.restart_budgets(self._link.now())
            return Result("stale")
        if result := objection(plan, session.run, view, tail):
            return result
        if not self._begin(plan):
            return Result("stale")
        if plan.action == "steer":
            await adapter.note(about, notes.LOOP)
        elif plan.action in ("continue", "abort-continue"):
            return await self._keep_promise(plan, tail)
        else:
            await self._end(adapter, plan, about, parent)
        return Result("done")

    async def _parent(self, adapter: Adapter, about: Described) -> Described | None:
        known = self._core.sessions.by_id.get(about.parent or "")
        if known and known.directory:
            return Described(known.id, directory=known.directory)
        return await adapter.about(about.parent) if about.parent else None

    async def _refusal(self, adapter: Adapter, plan: Plan, about: Described, parent: Described | None) -> str | None:
        if plan.action == "continue":
            if self._runs_elsewhere(plan.session):
                return "another server is running the session"
            if await adapter.has_undo(about):
                return "a person has undone part of the session"
        if parent is None or parent.session in self._core.sessions.busy:
            return None
        if (await adapter.tail(parent)).ending in ("interrupted", "refused"):
            return "ending this subagent would wake a parent that was stopped"
        return None

    def _begin(self, plan: Plan) -> bool:
        begun = self._core.begin(plan, self._link.now())
        self._link.dispatch()
        return begun

    async def _end(self, adapter: Adapter, plan: Plan, about: Described, parent: Described | None) -> None:
        """The note goes first, because a parent moves on the moment its subagent ends."""
        if parent:
            stalled = notes.subagent_stalled(self._config.resume_message_template, adapter.how_to_resume, about)
            await adapter.note(
                parent, notes.subagent_stopped(plan.finding.why, about) if plan.action == "stop" else stalled
            )
        await adapter.abort(about)
        for member in plan.members:
            await adapter.abort(Described(member, directory=about.directory))
        if plan.members:
            await adapter.abort(about)  # the end of a detached subagent wakes its parent
        run = self._core.sessions.get(plan.session).run
        with anyio.move_on_after(self._config.abort_wait_ms / 1000):
            pause = 0.005
            while run and self._core.sessions.get(plan.session).run is run:
                await anyio.sleep(pause := min(2 * pause, 0.25))
            return
        raise ServerError("the session did not become idle after the abort")

    async def _keep_promise(self, plan: Plan, tail: Tail | None) -> Result:
        """Sees a root session through to its next request, for an hour if the server makes it hard.

        With no `tail`, the promise is an earlier daemon's.
        """
        key = intent.KEY + plan.session
        if tail:
            known = [entry.id for entry in tail.entries]
            finding, aborted = plan.finding, plan.action == "continue"
            promise = Intent(plan.action, finding.reason, finding.why, plan.number, time.time() * 1000, known, aborted)
            self._journal.set(key, promise)
            await self._journal.sync()
        else:
            promise = msgspec.convert(self._journal.records[key], Intent)
        result, pause = None, 0.125
        while result is None:
            try:
                result = await (self._first_go(plan, promise, tail) if tail else self._later_go(plan, promise))
            except ServerError as error:
                if error.status == 404:
                    result = Result("error", str(error))
                    break
                self._core.stumble(plan, str(error), self._link.now())
                self._link.dispatch()
                tail = None
                await anyio.sleep(pause := min(2 * pause, LONGEST_PAUSE_S))
        self._journal.set(key, None)
        return result

    async def _first_go(self, plan: Plan, promise: Intent, tail: Tail) -> Result:
        adapter = self._link.adapter()
        if plan.action == "continue":
            return await self._resume(adapter, plan, tail)
        await self._link.catch_up()
        if not self._is_doomed(plan) or not await adapter.abort(tail.about):
            answered = (await adapter.tail(tail.about)).ending == "answered"
            return Result("unneeded" if answered or plan.session in self._core.sessions.busy else "cancelled")
        promise.aborted = True
        self._journal.set(intent.KEY + plan.session, promise)
        self._journal.flush()
        return await self._when_idle(adapter, plan, promise, tail.about, fresh=True)

    async def _later_go(self, plan: Plan, promise: Intent) -> Result:
        adapter = self._link.adapter()
        about = await adapter.about(plan.session)
        await restore(adapter, self._journal, about)
        if abs(time.time() * 1000 - promise.unix_ms) > HOUR:
            return Result("declined", "the session could not be started again within an hour")
        return await self._when_idle(adapter, plan, promise, about, fresh=False)

    async def _when_idle(
        self, adapter: Adapter, plan: Plan, promise: Intent, about: Described, *, fresh: bool
    ) -> Result:
        give_up_at, pause = self._link.now() + self._config.abort_wait_ms, 0.0025
        while True:
            busy = plan.session in await adapter.statuses([about.directory])
            tail = await adapter.tail(about)
            match promise.standing(tail, busy, fresh=fresh):
                case "due":
                    return await self._resume(adapter, plan, tail)
                case "overtaken":
                    return Result(
                        "cancelled" if not busy and tail.ending == "interrupted" else "done" if busy else "unneeded"
                    )
                case "theirs":
                    return Result("cancelled")
                case "void":
                    return Result("error", "the abort did not reach the server")
            if self._link.now() >= give_up_at:
                raise ServerError("the session did not become idle after the abort")
            await anyio.sleep(pause := min(2 * pause, 0.25))

    async def _resume(self, adapter: Adapter, plan: Plan, tail: Tail) -> Result:
        await resume(adapter, self._journal, tail, plan.finding.reason)
        return Result("done")

    def _is_doomed(self, plan: Plan) -> bool:
        run = self._core.sessions.get(plan.session).run
        return run is not None and run.doomed
