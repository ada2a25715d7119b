"""One daemon on 50 simulated servers with 10,000 busy sessions, beside one server with 10 that is as busy."""

import asyncio
import gc
import statistics
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from itertools import count
from pathlib import Path
from types import SimpleNamespace

from tests.rig.daemon import Daemon

from .measure import check, cpu_seconds, spread
from .shapes import SHAPES, Shape, name
from .simulated import Server

EVENTS_PER_SECOND, TICK_S = 10_000, 0.01
SLICES, SLICE_S = 15, 0.6
SERVERS, SESSIONS = 50, 10_000
BUDGET_MS = 5000


class Talk:
    """Sessions take turns to send a token, until they are silenced."""

    def __init__(self, sessions: list[tuple[Server, str]]) -> None:
        self.sent = 0
        self.paused = False
        self.silent: set[str] = set()
        self.spoke: dict[str, float] = {}
        self._sessions = sessions

    async def run(self) -> None:
        turns = count()
        while True:
            batches: dict[Server, list[str]] = {}
            for _ in range(0 if self.paused else int(EVENTS_PER_SECOND * TICK_S)):
                server, session = self._sessions[next(turns) % len(self._sessions)]
                if session not in self.silent:
                    batches.setdefault(server, []).append(session)
            for server, sessions in batches.items():
                server.send(*(server.shape.delta(each, f" w{self.sent + n}") for n, each in enumerate(sessions)))
                self.spoke.update(dict.fromkeys(sessions, time.time()))
                self.sent += len(sessions)
            await asyncio.sleep(TICK_S - time.monotonic() % TICK_S)


@asynccontextmanager
async def watching(
    shape: Shape, servers: int, sessions: int, busy_at_start: bool, **options: int
) -> AsyncIterator[tuple[Daemon, Talk]]:
    fleet = [Server(shape) for _ in range(servers)]
    placed = [(fleet[number % servers], name(number)) for number in range(sessions)]
    async with AsyncExitStack() as opened:
        for server in fleet:
            opened.callback((await server.listen()).close)
        home = Path(opened.enter_context(tempfile.TemporaryDirectory()))
        # With an action on, the daemon keeps its journal. A stall is still only reported.
        config = options | {"stoppedAction": "continue"}
        others = [word for server in fleet[1:] for word in ("--url", server.url)]
        daemon, talk = Daemon(SimpleNamespace(home=home, url=fleet[0].url), config, *others), Talk(placed)
        if busy_at_start:
            for server, session in placed:
                server.busy.append(session)
            opened.callback(asyncio.create_task(talk.run()).cancel)
        opened.callback(daemon.kill)
        with suppress(TimeoutError):  # reading the state of so many sessions may outlast the rig's patience
            await asyncio.to_thread(daemon.start)
        async with asyncio.timeout(300):
            while len({beat.get("server") for beat in daemon.heartbeats()}) < servers:
                await asyncio.sleep(0.2)
        if not busy_at_start:
            for server, session in placed:
                server.busy.append(session)
                server.send(*shape.start(session))
            opened.callback(asyncio.create_task(talk.run()).cancel)
        await asyncio.sleep(2)
        yield daemon, talk


async def event_us(daemon: Daemon, talk: Talk) -> float:
    talk.paused = False
    await asyncio.sleep(SLICE_S / 5)
    sent, used = talk.sent, cpu_seconds(daemon.process.pid)
    await asyncio.sleep(SLICE_S)
    talk.paused = True
    return (cpu_seconds(daemon.process.pid) - used) / (talk.sent - sent) * 1e6


async def cost_per_event(shape: Shape) -> None:
    """The two daemons take turns, since the machine's speed drifts by more than they differ."""
    async with (
        watching(shape, 1, 10, busy_at_start=False) as small,
        watching(shape, SERVERS, SESSIONS, busy_at_start=False) as large,
    ):
        large[1].paused = True
        pairs = [(await event_us(*small), await event_us(*large)) for _ in range(SLICES)]
    few, many = map(statistics.median, zip(*pairs, strict=True))
    ratio = statistics.median(many / few for few, many in pairs)
    check(f"{shape.generation}.x: {many:.1f} µs of CPU an event, baseline {few:.1f}, ratio {ratio:.2f}", ratio <= 1.5)


async def stalls(shape: Shape, busy_at_start: bool) -> None:
    what = f"{shape.generation}.x, {'busy at the start' if busy_at_start else 'learnt from events'}"
    async with watching(shape, SERVERS, SESSIONS, busy_at_start, stallMs=BUDGET_MS) as (daemon, talk):
        start_cpu = cpu_seconds(daemon.process.pid)
        for stride in (101, 1):  # a few on each server; and then all, as in a provider's outage
            silenced = {name(number) for number in range(0, SESSIONS, stride)} - talk.silent
            talk.silent |= silenced
            await asyncio.sleep(BUDGET_MS / 1000 + 4)
            stalled = {beat["sessionID"]: beat["unixMs"] for beat in daemon.heartbeats(trigger="stall")}
            delays = [stalled.get(each, float("inf")) - talk.spoke[each] * 1000 - BUDGET_MS for each in silenced]
            wrong = len(stalled.keys() - talk.silent) + len(daemon.heartbeats(trigger="alert"))
            figures = f"{what}: {len(delays):,} stalls within a second, {spread(delays)}; {wrong} false reports"
            check(figures, max(delays) <= 100 and not wrong)
        check(f"{what}: {daemon.peak_mib():.0f} MiB; {start_cpu:.1f} s CPU to start", daemon.peak_mib() <= 150)


def main() -> None:
    print("50 servers, 10,000 busy sessions. Target: stalls in 100 ms, an event at 1.5 times the baseline, 150 MiB.")
    print(f"Baseline: one server with 10 sessions. Both get {EVENTS_PER_SECOND:,} events a second.")
    gc.disable()  # a pause of the simulated servers would count against the daemon
    for shape in SHAPES:
        asyncio.run(cost_per_event(shape))
        for busy_at_start in (False, True):
            asyncio.run(stalls(shape, busy_at_start))


if __name__ == "__main__":
    main()
