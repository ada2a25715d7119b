"""Requests or compactions that follow each other with no work between them."""

from typing import ClassVar

from ...config import Config
from .. import events as ev
from ..findings import Cleared, Finding
from ..leaf import Leaf
from ..sessions import Session

KEY = "storm"
REQUESTS = 15
WINDOW_MS = 10_000
# However slowly they come, if no message asked for them.
SLOW_REQUESTS = 50
# Two in a row can be healthy: one large answer after a compaction may fill the context again.
COMPACTIONS = 3


class Storms(Leaf):
    watches: ClassVar[tuple[type[ev.Event], ...]] = (
        ev.StepStarted,
        ev.ToolRunning,
        ev.ToolEnded,
        ev.Prompted,
        ev.Retrying,
        ev.Appended,
    )

    _starts: tuple[float, ...] = ()
    _compactions: int = 0
    _unasked: int = 0
    _announced: bool = False

    def observe(self, event: ev.Event, session: Session, config: Config, now: float) -> Finding | Cleared | None:
        if isinstance(event, ev.Appended):
            self._unasked = 0
            return None
        announced, self._announced = self._announced, isinstance(event, ev.Retrying)
        if isinstance(event, ev.Retrying):
            return None
        if not isinstance(event, ev.StepStarted):
            self._starts, self._compactions, self._unasked = (), 0, 0
            return Cleared(KEY) if KEY in session.incidents else None
        if announced:
            return None
        self._starts = (*self._starts[1 - REQUESTS :], now)
        self._compactions += event.compaction
        self._unasked += 1
        if len(self._starts) == REQUESTS and now - self._starts[0] <= WINDOW_MS:
            return Finding(KEY, "storm", f"{REQUESTS} requests within 10s and no tool run", "stop")
        if self._unasked >= SLOW_REQUESTS:
            return Finding(KEY, "storm", f"{SLOW_REQUESTS} requests in a row and no tool run", "stop")
        if self._compactions >= COMPACTIONS:
            return Finding(KEY, "storm", f"{self._compactions} compactions and no tool run", "stop")
        return None
