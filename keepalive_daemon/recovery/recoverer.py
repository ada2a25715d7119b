"""Carries out the core's plans on one server: recheck, write down, act."""

from collections.abc import Callable

import anyio

from ..config import Config
from ..core.events import Described
from ..core.findings import STALL, Plan, Result
from ..core.sessions import Session
from ..core.stalls import have_printed, suspect
from ..core.streams import Streams
from ..opencode.adapter import Adapter
from ..opencode.client import PARALLEL_JOBS, ServerError
from ..opencode.state import look, output_sizes
from ..opencode.transcript import Tail
from . import notes
from .journal import Journal
from .link import Link
from .promise import NOT_IDLE, Promises
from .recheck import objection

LATE_MS = 1000


class Recoverer:
    def __init__(
        self, config: Config, link: Link, journal: Journal, streams: Streams, runs_elsewhere: Callable[[str], bool]
    ) -> None:
        self._config = config
        self._link = link
        self._core = link.core
        self.promises = Promises(link, journal, config.abort_wait_ms)
        self._streams = streams
        self._runs_elsewhere = runs_elsewhere
        self._rechecks = anyio.Semaphore(PARALLEL_JOBS, fast_acquire=True)

    async def carry_out(self, plan: Plan) -> Result:
        try:
            if plan.number:
                return await self.promises.keep(plan, None)
            if plan.action != "cut-stream":
                return await self._act(plan)
        except ServerError as error:
            return Result("error" if plan.number else "stale", str(error))
        if not self._begin(plan):  # the probe that led to this plan was its recheck
            return Result("stale")
        self._streams[plan.session].cut()
        return Result("done")

    async def _act(self, plan: Plan) -> Result:
        async with self._rechecks:
            adapter = self._link.adapter()
            if isinstance(found := await self._recheck(adapter, plan), Result):
                return found
        about, parent, tail = found
        if not self._begin(plan):
            return Result("stale")
        if plan.action == "steer":
            await adapter.note(about, notes.LOOP)
        elif plan.action in ("continue", "abort-continue"):
            return await self.promises.keep(plan, tail)
        else:
            await self._end(adapter, plan, about, parent)
        return Result("done")

    async def _recheck(self, adapter: Adapter, plan: Plan) -> Result | tuple[Described, Described | None, Tail]:
        """Why the plan is off, or else the session, its parent and its transcript."""
        session, asked_at = self._core.sessions.get(plan.session), self._link.now()
        about = Described(session.id, session.parent_id, session.agent, None, session.directory)
        if not about.directory or plan.action == "continue":
            about = await adapter.about(plan.session)
        parent = await self._parent(adapter, about) if plan.parent and plan.action != "steer" else None
        if refusal := await self._refusal(adapter, plan, about, parent):
            return Result("declined", refusal)
        view, tail = await look(adapter, about)
        if await self._prints_again(adapter, plan, session):
            return Result("stale")  # the next probe takes it for progress
        await self._link.catch_up()
        if plan.finding.stalled_for_ms is not None and self._link.now() - asked_at > LATE_MS:
            self._core.restart_budgets(self._link.now())
            return Result("stale")
        return objection(plan, session.run, view, tail) or (about, parent, tail)

    async def _prints_again(self, adapter: Adapter, plan: Plan, session: Session) -> bool:
        """Output that causes no events may have come while the plan waited for its turn."""
        if not (run := session.run) or plan.finding.key != STALL:
            return False
        sizes = await output_sizes(adapter, [suspect(session, run)])
        return bool(have_printed(run, sizes))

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
        self._link.check_charge()
        begun = self._core.begin(plan, self._link.now())
        self._link.dispatch()
        return begun

    async def _end(self, adapter: Adapter, plan: Plan, about: Described, parent: Described | None) -> None:
        """The note goes first, because a parent moves on the moment its subagent ends."""
        run = self._core.sessions.get(plan.session).run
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
        with anyio.move_on_after(self._config.abort_wait_ms / 1000):
            while run and self._core.sessions.get(plan.session).run is run:
                await self._link.changed()
            return
        raise ServerError(NOT_IDLE)
