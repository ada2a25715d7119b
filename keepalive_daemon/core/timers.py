"""The next moment at which each session needs a look.

A deadline that moves later is not touched: the session gets an early look and is armed again. So progress, which is
nearly every event, costs no work here.
"""

import heapq
from itertools import count

from .sessions import Session


class Timers:
    def __init__(self) -> None:
        self._heap: list[tuple[float, int, Session]] = []
        self._order = count()
        self._sweep_at = 1024

    @property
    def next(self) -> float | None:
        while self._heap and self._heap[0][2].due != self._heap[0][0]:
            heapq.heappop(self._heap)
        return self._heap[0][0] if self._heap else None

    def arm(self, session: Session, due: float | None) -> None:
        if due is None:
            session.due = None
        elif session.due is None or due < session.due:
            session.due = due
            heapq.heappush(self._heap, (due, next(self._order), session))
            if len(self._heap) > self._sweep_at:
                self._heap = sorted(entry for entry in self._heap if entry[2].due == entry[0])
                self._sweep_at = 2 * len(self._heap) + 1024

    def pop_due(self, now: float) -> list[Session]:
        sessions = []
        while (due := self.next) is not None and due <= now:
            session = heapq.heappop(self._heap)[2]
            session.due = None
            sessions.append(session)
        return sessions
