"""Gives the core its clock, and carries out what it decides."""

import logging
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import anyio
from anyio.abc import TaskGroup

from ..core.beats import Beat
from ..core.decisions import Fault, Lookup, Probe, Remember
from ..core.findings import Plan, Result
from ..core.supervisor import ASLEEP_MS, Supervisor
from ..host import clock
from ..opencode.adapter import Adapter
from ..opencode.client import Unreachable
from ..opencode.feed import Feed
from ..recovery.journal import Journal
from ..recovery.recoverer import LATE_MS, Recoverer
from .context import Context
from .questions import Questions

FAULTS_LOGGED = 20

log = logging.getLogger(__name__)


class Driver:
    now = staticmethod(clock.now)

    def __init__(self, url: str, context: Context) -> None:
        self.core = Supervisor(context.config, context.streams)
        # Set while the server is connected.
        self.live: tuple[Adapter, Feed] | None = None
        self.journal: Journal | None = None
        self.tasks: TaskGroup | None = None
        self._url = url
        self._context = context
        self._recoverer: Recoverer | None = None
        self._timer = anyio.CancelScope()
        self._armed_for = float("inf")
        self._changed: anyio.Event | None = None
        self._questions = Questions(self, whole_trees=context.config.max_cost_usd is not None)
        self._faults = 0

    def adapter(self) -> Adapter:
        if self.live is None or not self.core.watching:
            raise Unreachable("the server is not connected")
        return self.live[0]

    async def catch_up(self) -> None:
        if self.live:
            await self.live[1].catch_up()

    async def changed(self) -> None:
        self._changed = self._changed or anyio.Event()
        await self._changed.wait()

    def take_charge(self, journal: Journal) -> None:
        """From here on this daemon is the one that acts on the server. Call it before the state is read."""
        context = self._context
        self.journal = journal
        self._recoverer = Recoverer(context.config, self, journal, context.streams, context.is_running)
        self.core.recall(journal.records)
        for plan in self._recoverer.promises.inherited():
            self.core.adopt(plan, self.now())
            self.spawn(self._carry_out, plan)

    def check_charge(self) -> None:
        if self.journal and not self.journal.mend():
            self.step_down()

    def step_down(self) -> None:
        """Leaves it to another daemon to act on the server."""
        if self.journal:
            self.journal.close()
        self.journal, self.core.policy.acting = None, False

    def dispatch(self) -> None:
        if self.core.out:
            for decision in self.core.take():
                match decision:
                    case Beat():
                        self._context.emit(self._url, decision)
                    case Remember() if self.journal:
                        self.journal.set(decision.key, decision.value)
                    case Plan():
                        self.spawn(self._carry_out, decision)
                    case Probe():
                        self._questions.probe(decision)
                    case Lookup():
                        self._questions.look_up(decision.session)
                    case Fault():
                        self.fault(decision.error)
            if self.journal:
                self.journal.flush()
        if (deadline := self.core.deadline) is not None and deadline < self._armed_for:
            self._arm(deadline)
        if self._changed:
            self._changed.set()
            self._changed = None

    async def keep_time(self, each_tick: Callable[[], None]) -> None:
        """Sleeps from deadline to deadline. Returns if the daemon or the machine turns out to have been asleep."""
        slept = clock.slept()
        while True:
            with anyio.CancelScope() as self._timer:
                self._arm(self.core.deadline or float("inf"))
                await anyio.sleep_forever()
            if anyio.current_time() - self._timer.deadline > ASLEEP_MS / 1000 or clock.slept() - slept > LATE_MS:
                return
            caught_up = self.live is not None and await self.live[1].skim()
            self.core.tick(self.now(), caught_up)
            self.dispatch()
            each_tick()

    def _arm(self, deadline: float) -> None:
        self._armed_for = deadline
        if not self._timer.cancel_called:
            self._timer.deadline = anyio.current_time() + max(0, deadline - self.now()) / 1000

    def spawn(self, job: Callable[[Any], Awaitable[None]], subject: object) -> None:
        async def guarded() -> None:
            try:
                await job(subject)
            except Exception as error:
                self.fault(error)
            self.dispatch()

        assert self.tasks
        self.tasks.start_soon(guarded)

    async def _carry_out(self, plan: Plan) -> None:
        assert self._recoverer
        while plan.number and not self.core.watching:
            await self.changed()
        try:
            with self.hurry():
                result = await self._recoverer.carry_out(plan)
        except Exception as error:
            self.fault(error)
            result = Result("error", f"an internal error ({type(error).__name__})")
        self.core.finish(plan, result, self.now())

    def hurry(self) -> AbstractContextManager[None]:
        return self.live[1].hurry() if self.live else nullcontext()

    def fault(self, error: Exception) -> None:
        self._faults += 1
        if self._faults <= FAULTS_LOGGED:
            log.error("internal error while watching %s; all else goes on", self._url, exc_info=error)
