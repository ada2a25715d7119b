"""One unbroken connection to a server: its state is read, and then its events are fed to the core."""

import logging
import time
from collections.abc import Callable, Sequence

import anyio

from ..core.beats import Beat
from ..core.events import Event, Traits
from ..host import clock
from ..opencode.adapter import Adapter
from ..opencode.connect import is_untested
from ..opencode.decode import CONNECTED, Decoder
from ..opencode.feed import Feed
from ..opencode.state import Survey
from ..opencode.stream import EventStream
from ..opencode.target import Kind, Target
from .comprehension import Comprehension
from .context import Context
from .driver import Driver

NOT_UNDERSTOOD = "its events are not understood, so no action is taken; upgrade opencode-keepalive"
# The 2.x service needs a moment to resume its own runs.
SERVICE_GRACE_S = 2
SHORTEST_TRUST_S = 0.5

log = logging.getLogger(__name__)


class Connection:
    def __init__(self, target: Target, adapter: Adapter, kind: Kind, driver: Driver, context: Context) -> None:
        self.comprehension = Comprehension(target.url, is_untested(adapter))
        self.last_heard = clock.now()
        self.was_ready = False
        self._target = target
        self._adapter = adapter
        self._traits = Traits(kind, adapter.detached_children)
        self._driver = driver
        self._core = driver.core
        self._context = context
        self._decoder = Decoder()
        self._alerted = False
        # The events that arrive while the state is being read.
        self._backlog: list[tuple[str, str | None, Sequence[Event]]] | None = []
        self._in_step = anyio.CancelScope()
        config = context.config
        budgets = (config.stall_ms, config.bash_quick_stall_ms, *filter(None, config.tool_stall_ms_by_tool.values()))
        self._shortest_budget_s = min(budgets) / 1000

    async def run(self, on_ready: Callable[[], None], each_tick: Callable[[], None]) -> None:
        """Raises ServerError, in a group, when the server is lost. Returns when we have been asleep."""
        stream, first = await EventStream.open(self._target, self._adapter.stream_path)
        feed = Feed(self._target, self._adapter, stream)
        self._driver.live = self._adapter, feed
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(feed.run, self._deliver, self._trust_s)
                self._deliver(first)
                while True:
                    with anyio.CancelScope() as self._in_step:
                        await self._read_state()
                        self.was_ready = True
                        on_ready()
                        await self._driver.keep_time(each_tick)
                        break
                tasks.cancel_scope.cancel()
        finally:
            self._driver.live = None
            self._core.disconnected(self.last_heard)

    def read_state_again(self) -> None:
        self._core.disconnected(self.last_heard)
        self._backlog = self._backlog or []
        self._in_step.cancel()

    async def _read_state(self) -> None:
        if self._traits.kind == "service" and self._core.expected():
            await anyio.sleep(SERVICE_GRACE_S)
        survey = Survey(self._adapter, self._context.config.max_cost_usd is not None)
        views = await survey.everything(self._core.expected(), self._core.orphans.gap_began(clock.now()))
        backlog, self._backlog, now = self._backlog or [], None, clock.now()
        self._core.policy.acting = self._may_act
        self._core.connected(self._traits, views, now)
        for heard in backlog:
            self._core.heard(*heard, now)
        self._driver.dispatch()

    def _deliver(self, frames: list[bytes | None]) -> None:
        now = self.last_heard = clock.now()
        unix_ms = int(time.time() * 1000)
        if self._context.recorder and frames:
            self._context.recorder.write([frame for frame in frames if frame], unix_ms)
        for frame in frames:
            if frame is None:
                log.warning("%s sent an event of more than 64 MiB; it is skipped", self._target.url)
                self.read_state_again()
            elif (heard := self._decoder.frame(frame, unix_ms)) and heard[0] != CONNECTED:
                if heard[2]:
                    self.comprehension.hear(heard[0], heard[2])
                if self._backlog is None:
                    self._core.heard(*heard, now)
                else:
                    self._backlog.append(heard)
        if self._backlog is None:
            self._mind_comprehension(now)
            self._driver.dispatch()

    @property
    def _may_act(self) -> bool:
        return self._driver.journal is not None and not self.comprehension.lost

    def _mind_comprehension(self, now: float) -> None:
        if not self.comprehension.untested:
            return
        if self._core.policy.acting != self._may_act:
            self._core.policy.acting = self._may_act
            self._core.review_all(now)
        if self.comprehension.lost and not self._alerted:
            self._alerted = True
            self._context.emit(
                self._target.url, Beat("alert", reason="server", detail=NOT_UNDERSTOOD, needs_person=True)
            )

    def _trust_s(self) -> float:
        may_abort = self._core.policy.acting and self._core.sessions.busy
        return max(SHORTEST_TRUST_S, self._shortest_budget_s / 2) if may_abort else float("inf")
