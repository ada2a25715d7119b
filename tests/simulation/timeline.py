"""Virtual time. The world's events and the daemon's asyncio loop take turns, and nobody waits."""

import asyncio
import heapq
from contextlib import contextmanager
from itertools import count
from types import SimpleNamespace
from unittest import mock

import sniffio

from keepalive_daemon.host import clock

SECOND, MINUTE, HOUR = 1000, 60_000, 3_600_000
FOREVER = float("inf")
EPOCH_MS = 1_800_000_000_000


class Timeline:
    def __init__(self):
        self.now = 0.0
        self.slept = 0.0
        self.clock_error = 0.0
        # The daemon gets no CPU before this.
        self.suspended_until = 0.0
        self._agenda = []
        self._order = count()

    @property
    def unix_ms(self):
        return EPOCH_MS + self.now + self.slept + self.clock_error

    def after(self, ms, action, *arguments):
        if ms < FOREVER:
            heapq.heappush(self._agenda, (self.now + ms, next(self._order), action, arguments))

    def run_world(self, until, daemon_has_work):
        while True:
            if daemon_has_work():
                until = self.now
            end = max(until, self.suspended_until)
            if not self._agenda or self._agenda[0][0] > end:
                self.now = max(self.now, end)
                return
            self.now, _, action, arguments = heapq.heappop(self._agenda)
            action(*arguments)


class Loop(asyncio.BaseEventLoop):
    """Where a real loop would wait for I/O, this one lets the world move on."""

    def __init__(self):
        super().__init__()
        self.timeline = Timeline()
        self._selector = SimpleNamespace(select=self._select)
        self._clock_resolution = 1e-6

    def time(self):
        return self.timeline.now / 1000

    def _select(self, timeout):
        until = FOREVER if timeout is None else self.timeline.now + timeout * 1000
        self.timeline.run_world(until, self._ready.__len__)

    def _process_events(self, events):
        pass

    def _write_to_self(self):
        pass


@contextmanager
def clocks_of(loop):
    """Every clock that the daemon reads follows the loop's timeline."""
    with (
        mock.patch.multiple(
            "time",
            time=lambda: loop.timeline.unix_ms / 1000,
            monotonic=loop.time,
            clock_gettime=lambda _: (loop.timeline.now + loop.timeline.slept) / 1000,
        ),
        mock.patch.object(clock, "_ORIGIN", 0.0),
        # The world starts daemons outside any task, where anyio could not tell which loop it is on.
        mock.patch.object(sniffio.thread_local, "name", "asyncio"),
    ):
        yield


def start_process(timeline):
    """A new daemon sets its clock by the wall clock, right or wrong."""
    clock._ORIGIN = (EPOCH_MS + timeline.clock_error) / 1000
