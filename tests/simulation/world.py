"""One seeded run: sessions, a daemon, and everything that can befall them."""

import asyncio
import gc
import random
from collections import Counter

from keepalive_daemon.config import Config
from keepalive_daemon.host import clock

from .acts import Script
from .daemon import Daemon, modelled_stream
from .referee import Referee
from .server import Server, Session
from .timeline import HOUR, MINUTE, SECOND, Loop, Timeline, clocks_of
from .wire import KEEP_ALIVE_MS

RECOVER = {
    "child_stall_action": "abort-resume-parent",
    "root_stall_action": "abort-continue",
    "loop_action": "steer-then-stop",
    "stopped_action": "continue",
}
LENGTH_MS = 20 * HOUR
QUIET_MS = 11 * MINUTE
CALLS = ("open", "statuses", "tail", "tail", "sync", "sync", "abort", "abort", "drop", "wake", "wake", "note")


class World:
    def __init__(self, seed, timeline):
        self.rng = rng = random.Random(seed)
        self.timeline = timeline
        acts = rng.random() < 0.95
        self.config = Config(
            interval_ms=LENGTH_MS,
            max_stall_recoveries=rng.choice((1, 2, 3)),
            max_cost_usd=0.35 if acts and rng.random() < 0.05 else None,
            **(RECOVER if acts else {}),
        )
        self.referee = Referee(timeline, self.config)
        self.server = Server(timeline, rng, rng.choice((1, 2)), self.referee, proxied=rng.random() < 0.15)
        self._disk, self._ambushes, self._roots = {}, [], []
        self._lives, self._mishap_at = [], 0
        self._start_daemon()
        sickness = rng.choice((0, 0.4, 0.7, 0.7))
        for _ in range(rng.choice((1, 1, 1, 2))):
            self.server.after(rng.uniform(0, 200), self._start_session, sickness)
        for _ in range(rng.choice((0, 1, 1, 2, 2, 3, 4))):
            self._schedule(rng.choice(MISHAPS))

    def _schedule(self, mishap):
        """At a random time, or right at one of the daemon's calls, which is where the races are."""
        if self.rng.random() < 0.35:
            self.timeline.after(self.rng.uniform(0, 5 * MINUTE), self._befall, mishap)
        else:
            self._ambushes.append([self.rng.choice(CALLS), self.rng.choice((1, 1, 1, 2, 3)), mishap])

    def _on_call(self, name):
        for ambush in self._ambushes:
            if ambush[0] == name:
                ambush[1] -= 1
                if ambush[1] == 0:
                    self.timeline.after(self.rng.uniform(0, 20), self._befall, ambush[2])

    def _befall(self, mishap):
        if self.timeline.now < LENGTH_MS / 4:
            self.referee.disturbed, self._mishap_at = True, self.timeline.now
            mishap(self)

    def _start_daemon(self):
        self.daemon = Daemon(self.server, self.config, self._disk, self._on_call)
        self._lives.append(self.daemon)

    def _start_session(self, sickness):
        if self.server.up:
            self._roots.append(session := Session(self.server, Script(self.rng, sickness)))
            self._write(session)

    def _write(self, session):
        if self.server.up:
            started = not session.busy
            self.referee.person_wrote(session, session.post("prompt"), started)

    def _span(self, *longest):
        return self.rng.uniform(0, self.rng.choice(longest))

    def esc(self):
        if self._roots:
            self.server.after(0, self.rng.choice(self._roots).abort, "person")

    def message(self):
        if self._roots:
            self.server.after(0, self._write, self.rng.choice(self._roots))

    def pause(self):
        def switch(paused):
            self.referee.paused = paused
            self.daemon.driver.core.pause(None, paused, clock.now())
            self.daemon.driver.dispatch()

        def at_the_daemon(paused):
            if self.daemon.adapter.alive and self.daemon.driver.journal:
                switch(paused)
            elif not paused:
                self.timeline.after(MINUTE, loop.call_soon, at_the_daemon, paused)

        loop = asyncio.get_running_loop()
        loop.call_soon(at_the_daemon, True)
        self.timeline.after(self._span(10 * MINUTE), loop.call_soon, at_the_daemon, False)

    def dropped_stream(self):
        if self.server.feed:
            self.server.feed.drop()

    def deaf_stream(self):
        if self.server.feed and not self.server.feed.deaf:
            self.server.feed.go_deaf()

    def failing_calls(self):
        self.daemon.adapter.failing_until = self.timeline.now + self._span(100, 5 * SECOND, MINUTE)

    def frozen_server(self):
        span = self._span(3 * SECOND, 30 * SECOND, 5 * MINUTE)
        self.server.frozen_until = max(self.server.frozen_until, self.timeline.now + span)
        self.referee.standstills.append((self.timeline.now, self.timeline.now + span))
        if span > KEEP_ALIVE_MS:
            self.timeline.after(KEEP_ALIVE_MS, self.dropped_stream)

    def server_crash(self):
        if self.server.up:
            self.server.crash()
            self.timeline.after(self._span(SECOND, MINUTE, MINUTE, 2 * HOUR), setattr, self.server, "up", True)

    def daemon_kill(self):
        if self.daemon.adapter.alive:
            self.daemon.kill()
            self.timeline.after(self._span(SECOND, MINUTE, 10 * MINUTE), self._start_daemon)

    def reboot(self):
        self.daemon_kill()
        self.server_crash()

    def suspended_daemon(self):
        span = self._span(3 * SECOND, 5 * MINUTE)
        self.timeline.suspended_until = self.timeline.now + span
        self.referee.standstills.append((self.timeline.now, self.timeline.now + span))

    def machine_sleep(self):
        self.timeline.slept += self._span(10 * MINUTE, 9 * HOUR)

    def clock_jump(self):
        self.timeline.clock_error += self.rng.choice((-1, 1)) * self._span(MINUTE, 3 * HOUR)

    def _at_rest(self):
        quiet = self.timeline.now - max(self.server.active_at, self._mishap_at) >= QUIET_MS
        return quiet and self.daemon.driver.core.watching and not any(map(self.referee.owed, self._roots))

    async def play(self):
        while self.timeline.now < LENGTH_MS and not self._at_rest():
            await asyncio.sleep(QUIET_MS / 1000)
        self.referee.final_whistle()
        self.daemon.kill()
        for end in await asyncio.gather(*(life.task for life in self._lives), return_exceptions=True):
            if not isinstance(end, asyncio.CancelledError):
                self.referee.foul("the daemon crashed", repr(end))


MISHAPS = (
    *(World.esc, World.message, World.daemon_kill) * 3,
    *(World.pause, World.dropped_stream, World.deaf_stream, World.failing_calls, World.frozen_server),
    *(World.server_crash, World.reboot, World.suspended_daemon, World.machine_sleep, World.clock_jump),
)


def simulate(seeds):
    """Returns the fouls by seed, and a tally of what happened."""
    fouls, tally = {}, Counter()

    async def play(seed):
        world = World(seed, loop.timeline)
        loop.set_exception_handler(lambda _, context: world.referee.foul("internal error", repr(context)))
        await world.play()
        return world.referee

    loop = Loop()
    gc.freeze()
    try:
        with clocks_of(loop), modelled_stream():
            for seed in seeds:
                loop.timeline = Timeline()
                loop._scheduled.clear()
                referee = loop.run_until_complete(play(seed))
                tally += referee.tally
                if referee.fouls:
                    fouls[seed] = referee.fouls
    finally:
        gc.unfreeze()
        loop.close()
    return fouls, tally
