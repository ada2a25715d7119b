"""Follows a server's event stream: cheaply while it is busy, and without trusting a connection that has gone quiet."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import ceil

import anyio
from anyio.lowlevel import RunVar

from .adapter import Adapter
from .client import Unreachable
from .stream import EventStream
from .target import Target

# Waking up costs more than parsing, so events are left to gather for a moment.
REST_S = 0.06
# 2.x sends its deltas in bursts, so one empty rest does not mean that they are over.
EMPTY_RESTS = 3
# Sessions that were last heard at one wake-up fall due together, and each of their servers must then be asked.
FEEDS_A_SHIFT = 25
KEEP_ALIVE_GRACE_S = 5

Deliver = Callable[[list[bytes | None]], None]

# The feeds that are resting, and a lock: the one that holds it reads for all, so they share each wake-up.
_RESTING: RunVar[tuple[dict["Feed", Deliver], anyio.Lock]] = RunVar("resting feeds")


class Feed:
    def __init__(self, target: Target, adapter: Adapter, stream: EventStream) -> None:
        self._target = target
        self._adapter = adapter
        self._stream = stream
        self._hurried = 0
        self._empty_rests = 0
        self._rest = anyio.CancelScope()
        self._error: Exception | None = None

    async def run(self, deliver: Deliver, trust_s: Callable[[], float]) -> None:
        """Raises Unreachable when the stream ends or misses its keep-alive.

        A connection can die without a word, and then every session looks silent. Where budgets are so short that a
        keep-alive would tell too late, `trust_s` says after how much silence the connection is replaced.
        """
        longest = self._adapter.keep_alive_s + KEEP_ALIVE_GRACE_S
        try:
            while True:
                patience = min(longest, trust_s())
                with anyio.move_on_after(patience) as wait:
                    deliver(await self._stream.read())
                if not wait.cancelled_caught:
                    await self._pause(deliver)
                elif patience < longest:
                    await self._renew(deliver)
                elif not self._stream.has_unread:
                    raise Unreachable(f"the event stream has been silent for {longest:g}s")
        finally:
            await self._stream.aclose()

    @contextmanager
    def hurry(self) -> Iterator[None]:
        """Meanwhile, events are read as they come."""
        self._hurried += 1
        self._rest.cancel()
        try:
            yield
        finally:
            self._hurried -= 1

    async def catch_up(self) -> None:
        """Raises Unreachable if events were lost."""
        while not await self.skim():
            if self._error:
                raise Unreachable("the event stream ended")
            with self.hurry():
                await anyio.sleep(0.001)

    async def skim(self) -> bool:
        """Delivers the events that have arrived, as far as that takes no waiting. Returns whether that was all."""
        if (deliver := _RESTING.get(({}, None))[0].get(self)) and self._stream.has_unread:
            self._collect(deliver)
        drained = not self._stream.has_unread
        if not self._stream.reads_in_batches:
            for _ in range(3):  # bytes that the loop has taken off the socket need a turn to reach the reader
                await anyio.lowlevel.checkpoint()
        return drained and not self._error

    async def _pause(self, deliver: Deliver) -> None:
        """Reads after each rest, until a few bring nothing or one brings a flood."""
        if self._hurried or self._stream.flooded or not self._stream.reads_in_batches:
            return
        if (shared := _RESTING.get(None)) is None:
            _RESTING.set(shared := ({}, anyio.Lock(fast_acquire=True)))
        resting, lock = shared
        resting[self], self._empty_rests = deliver, 0
        try:
            with anyio.CancelScope() as self._rest:
                async with lock:
                    while True:
                        shifts = ceil(len(resting) / FEEDS_A_SHIFT)
                        await anyio.sleep(REST_S / shifts - anyio.current_time() % (REST_S / shifts))
                        for feed in list(resting)[: ceil(len(resting) / shifts)]:
                            resting[feed] = resting.pop(feed)
                            feed._collect(resting[feed])
        finally:
            del resting[self]
        if self._error:
            raise self._error

    def _collect(self, deliver: Deliver) -> None:
        """Runs in any feed's task, so an error is left for this one's own."""
        try:
            if (events := self._stream.read_now()) is not None:
                deliver(events)
        except Exception as error:
            events, self._error = None, error
        self._empty_rests = self._empty_rests + 1 if events is None else 0
        if self._error or self._empty_rests >= EMPTY_RESTS or self._stream.flooded:
            self._rest.cancel()

    async def _renew(self, deliver: Deliver) -> None:
        """The new connection opens before the old one closes, so a living one loses no event."""
        spare, first = await EventStream.open(self._target, self._adapter.stream_path)
        try:
            if not self._stream.has_unread:
                self._stream, spare = spare, self._stream
                deliver(first[1:])
        finally:
            await spare.aclose()
