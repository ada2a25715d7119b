"""One life of the daemon: the real core, recoverer, driver and connection, with a journal in memory."""

import asyncio
from contextlib import contextmanager
from types import SimpleNamespace
from unittest import mock

import anyio
import msgspec

from keepalive_daemon.opencode.client import ServerError
from keepalive_daemon.opencode.target import Target
from keepalive_daemon.watch import connection
from keepalive_daemon.watch.context import Context
from keepalive_daemon.watch.driver import Driver

from .timeline import start_process
from .wire import Adapter, Feed

TARGET = Target("http://server.invalid")
TICKS_ALLOWED = 3000


class Journal:
    def __init__(self, disk, daemon):
        self.records = dict(disk)
        self._disk, self._daemon = disk, daemon

    def set(self, key, value):
        if value is None:
            self.records.pop(key, None)
        else:
            self.records[key] = msgspec.to_builtins(value)

    def flush(self, *, afresh=False):
        if self._daemon.adapter.alive:
            self._disk.clear()
            self._disk.update(self.records)

    def mend(self):
        return True

    async def sync(self):
        self.flush()
        self._daemon.on_call("sync")
        await asyncio.sleep(0.005)


class Daemon:
    def __init__(self, server, config, disk, on_call):
        start_process(server.timeline)
        self.on_call = on_call
        self.adapter = Adapter(server, on_call)
        self._server, self._referee = server, server.referee
        self._context = Context(config, server.streams, self._emit, None, lambda session: False, lambda: None)
        self.driver = Driver(TARGET.url, self._context)
        self.driver.fault = lambda error: self._referee.foul("internal error", repr(error))
        self._journal = Journal(disk, self)
        self._feed = None
        self._ticks = 0
        self._referee.daemon_started(disk)
        self.task = asyncio.get_running_loop().create_task(self._run())

    def kill(self):
        self.adapter.alive = False
        self.task.cancel()
        if self._feed:
            self._feed.close()

    def _emit(self, url, beat):
        if self.adapter.alive:
            self._referee.heard(beat)

    def _witness(self):
        if self.driver.core.watching:
            self._referee.watched(self.driver.core.sessions.busy)

    def _tick(self):
        self._ticks += 1
        if self._ticks > TICKS_ALLOWED:
            self._referee.foul("busy loop", f"more than {TICKS_ALLOWED} ticks")
            self.kill()

    async def _run(self):
        async with anyio.create_task_group() as self.driver.tasks:
            self.driver.take_charge(self._journal)
            pause = 0.05
            while True:
                self._feed = Feed(self._server, self._witness)
                link = connection.Connection(
                    SimpleNamespace(url=TARGET.url, feed=self._feed, adapter=self.adapter),
                    *(self.adapter, "serve", self.driver, self._context),
                )
                try:
                    await link.run(self._witness, self._tick)
                except* ServerError:
                    self._feed.close()
                # It grows further than the real pause, so that a long outage stays cheap.
                pause = 0.05 if link.was_ready else min(3 * pause, 600)
                await asyncio.sleep(pause)


@contextmanager
def modelled_stream():
    async def open_stream(target, path):
        await target.adapter.open(target.feed)
        return target.feed, []

    with mock.patch.multiple(
        connection,
        EventStream=SimpleNamespace(open=open_stream),
        Feed=lambda target, adapter, stream: stream,
        Decoder=lambda: SimpleNamespace(frame=lambda frame, unix_ms: frame),
    ):
        yield
