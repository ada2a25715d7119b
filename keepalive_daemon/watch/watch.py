"""Stays with one server through its restarts, and says when it is away."""

import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace

import anyio
import anyio.to_thread

from ..core import overview
from ..core.beats import Beat
from ..core.status import ServerStatus, SessionStatus
from ..core.tries import HOUR
from ..errors import UserError, first
from ..host import clock
from ..opencode import discovery
from ..opencode.adapter import Adapter
from ..opencode.client import Rejected, ServerError, Unreachable
from ..opencode.connect import connect, is_untested
from ..opencode.target import Kind, Target
from ..recovery.journal import Journal, name_of
from .connection import NOT_UNDERSTOOD, Connection
from .context import Context
from .driver import Driver

FIRST_PAUSE_S = 0.05
LONGEST_PAUSE_S = 3.0
TROUBLE_MS = 60_000
UPKEEP_MS = 1000
KIND = "kind"

log = logging.getLogger(__name__)


class Watch:
    def __init__(
        self,
        url: str,
        locate: Callable[[], Awaitable[Target | None]],
        context: Context,
        on_rejected: Callable[[], None],
    ) -> None:
        """`locate` gives the server's current login, or None if a server that was found is gone."""
        self.url = url
        self.ready = anyio.Event()
        # Why a server that was never connected will not have us.
        self.rejection: UserError | None = None
        self._locate = locate
        self._context = context
        self._on_rejected = on_rejected
        self._driver = Driver(url, replace(context, emit=self._emit))
        self.core = self._driver.core
        self._connection: Connection | None = None
        self._attempt = anyio.CancelScope()
        self._poked = anyio.Event()
        self._version: str | None = None
        self._kind: Kind = "serve"
        self._problem: str | None = None
        self._last_trouble = "", float("-inf")
        self._upkeep_at = float("-inf")
        self._said: set[str] = set()
        # Another daemon acts on this server, so it is for that one to call a person.
        self._second = False

    @property
    def adapter(self) -> Adapter:
        return self._driver.adapter()

    async def run(self) -> None:
        """Returns only when a server that was found is gone for good."""
        try:
            async with anyio.create_task_group() as tasks:
                self._driver.tasks = tasks
                await self._stay()
                tasks.cancel_scope.cancel()
        finally:
            self._driver.step_down()

    def poke(self) -> None:
        """The server may be back."""
        self._poked.set()

    def reconnect(self) -> None:
        self._attempt.cancel()
        self.poke()

    def pause(self, session: str | None, paused: bool) -> bool:
        known = session is None or session in self.core.sessions.by_id or session in self.core.policy.paused
        if known:
            self.core.pause(session, paused, clock.now())
            self._driver.dispatch()
        return known

    @property
    def is_healthy(self) -> bool:
        return self.core.watching and not self._status(overview.troubled(self.core, clock.now())).needs_person

    def status(self) -> ServerStatus:
        return self._status(overview.sessions(self.core, clock.now()))

    def _status(self, sessions: list[SessionStatus]) -> ServerStatus:
        lost = self._connection and self._connection.comprehension.lost
        for incident in (incident for session in sessions for incident in session.incidents if self._second):
            incident.needs_person = False
        return ServerStatus(
            url=self.url,
            version=self._version,
            connected=self.core.watching,
            acting=self.core.policy.acting,
            paused=self.core.policy.all_paused,
            problem=NOT_UNDERSTOOD if lost and self.core.watching else self._problem or self._trouble,
            sessions=sessions,
        )

    async def settled(self, root: str) -> str | None:
        """Waits until this tree's work is over. Returns why, if it did not end well."""
        with suppress(Unreachable):
            await self._driver.catch_up()
        while True:
            over, why = overview.verdict(self.core, root, clock.now())
            if over and self.core.watching:
                return why
            await self._driver.changed()

    async def _stay(self) -> None:
        pause, lost_at = FIRST_PAUSE_S, clock.now()
        while True:
            self._context.each_tick()
            self._poked = anyio.Event()
            began, self._connection, gone = clock.now(), None, False
            try:
                with anyio.CancelScope() as self._attempt:
                    if target := await self._locate():
                        await self._follow(target)
                    else:
                        gone = True
            except* UserError as errors:
                self._failed(first(errors))
            except* Exception as errors:
                self._troubled(first(errors))
            if self._connection and self._connection.was_ready:
                lost_at = clock.now()
                pause = FIRST_PAUSE_S if lost_at - began > 1000 else pause
            elif gone:
                if not self.core.expected() or clock.now() - lost_at > HOUR:
                    log.info("%s is gone", self.url)
                    return
                self._report("it ended while a run was under way")
            with anyio.move_on_after(HOUR / 1000 if gone else pause):
                await self._poked.wait()
            pause = min(2 * pause, LONGEST_PAUSE_S)

    async def _follow(self, target: Target) -> None:
        async with connect(target) as adapter:
            self._claim()
            kind = target.kind
            if kind == "serve" and self._context.config.acts:
                listener = await anyio.to_thread.run_sync(discovery.kind_of, self.url)
                kind = listener or kind
            # Runs that died did so under the process before this one.
            self._connection = Connection(
                target, adapter, kind if self._kind == "serve" else self._kind, self._driver, self._context
            )
            await self._connection.run(lambda: self._connected(adapter, kind), self._tick)

    def _connected(self, adapter: Adapter, kind: Kind) -> None:
        if self._problem or not self.ready.is_set() or adapter.version != self._version:
            untested = ", newer than any that was tested" if is_untested(adapter) else ""
            log.info("watching %s (OpenCode %s%s)", self.url, adapter.version, untested)
        self._version, self._kind, self._problem, self.rejection = adapter.version, kind, None, None
        if journal := self._driver.journal:
            journal.set(KIND, None if kind == "serve" else kind)
            journal.flush()
        self.ready.set()

    def _claim(self) -> bool:
        """Returns whether this daemon has just become the one that acts on the server."""
        if self._driver.journal or not self._context.config.acts:
            return False
        try:
            journal = Journal.claim(name_of(self.url))
        except UserError as error:
            self._say_once(f"{error} Until then {self.url} is only watched.")
            return False
        self._second = journal is None
        if journal is None:
            self._say_once(f"another daemon already acts on {self.url}; this one only watches")
            return False
        if (kind := journal.records.get(KIND)) in ("tui", "service"):
            self._kind = kind
        self._driver.take_charge(journal)
        return True

    def _tick(self) -> None:
        if (now := clock.now()) < self._upkeep_at:
            return  # it looks at files, and ticks come fast when many sessions fall due
        self._upkeep_at = now + UPKEEP_MS
        self._context.each_tick()
        self._driver.check_charge()
        if self._claim() and self._connection:
            log.info("the other daemon is gone; this one now acts on %s", self.url)
            self._connection.read_state_again()

    def _troubled(self, error: Exception) -> None:
        """An error of the daemon's own may end each connection, so a new one does not prove that it is over."""
        if isinstance(error, OSError):
            what = f"the daemon cannot watch it: {error.strerror or error}"
        else:
            what = f"an internal error ({type(error).__name__})"
            self._driver.fault(error)
        if not self._trouble:
            self._alert(what)
        self._last_trouble = what, clock.now()

    @property
    def _trouble(self) -> str | None:
        what, at = self._last_trouble
        return what if clock.now() - at < TROUBLE_MS else None

    def _failed(self, error: UserError) -> None:
        if self._connection and self._connection.was_ready:
            return  # it is a problem only if the next try fails too
        if self.ready.is_set():
            self._report(str(error))
            return
        self._problem = str(error)
        if isinstance(error, ServerError) and not isinstance(error, Rejected):
            answer = f": {error}. Is its opencode.json valid?" if error.status else ""
            self._say_once(f"waiting for a server at {self.url}{answer}")
        else:
            self.rejection = error
            self._on_rejected()
            self._say_once(str(error))

    def _report(self, problem: str) -> None:
        if self._problem is None:
            self._problem = problem
            self._alert(problem)

    def _alert(self, problem: str) -> None:
        self._context.emit(self.url, Beat("alert", reason="server", detail=problem, needs_person=True))

    def _emit(self, url: str, beat: Beat) -> None:
        beat.needs_person &= not self._second
        self._context.emit(url, beat)

    def _say_once(self, line: str) -> None:
        if line not in self._said:
            self._said.add(line)
            log.warning("%s", line)
