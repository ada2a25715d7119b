"""Wiring: the outputs, the proxy, the control channel, and a watch for each server."""

import gc
import logging
import os
import socket
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import anyio
import anyio.to_thread
from anyio.abc import TaskGroup, TaskStatus

from . import paths
from .config import GEMINI_OPTIONS, Config
from .core.beats import Beat
from .core.status import DaemonStatus
from .core.streams import Streams
from .errors import UserError
from .host import clock
from .host.control import Control
from .host.listen import loopback
from .host.memory import Tidier
from .opencode import discovery
from .opencode.passwords import target_of
from .opencode.target import Target
from .outputs.hub import Outputs
from .outputs.recording import Recorder
from .recovery.journal import name_of
from .watch.context import Context
from .watch.watch import Watch

log = logging.getLogger(__name__)


class Daemon:
    def __init__(
        self,
        config: Config,
        targets: list[Target] | None,
        *,
        record: Path | None = None,
        terminal_is_taken: bool = False,
        proxy_listener: socket.socket | None = None,
    ) -> None:
        """With `targets` None, the user's own servers are found and followed."""
        self.watches: dict[str, Watch] = {}
        self._config = config
        self._targets = targets
        self._record = record
        self._terminal_is_taken = terminal_is_taken
        self._listener = proxy_listener
        self._streams: Streams = {}
        self._all_paused = False

    async def run(self, *, task_status: TaskStatus[None] = anyio.TASK_STATUS_IGNORED) -> None:
        """Runs until it is cancelled."""
        config = self._config
        with ExitStack() as opened:
            paths.private_dir()
            if config.proxy.port and not self._listener:
                self._listener = opened.enter_context(loopback(config.proxy.port, "proxy.port"))
            if recorder := Recorder(self._record) if self._record else None:
                opened.callback(recorder.close)
            outputs = Outputs(config, terminal_is_taken=self._terminal_is_taken)
            opened.callback(outputs.close)
            control, tidier = Control(self.status, self._set_paused), Tidier()

            def keep_house() -> None:
                control.mend()
                tidier.tidy()

            context = Context(config, self._streams, outputs.emit, recorder, self._is_running, keep_house)

            def rewritten(beat: Beat) -> None:
                outputs.emit(self._server_of(beat.session), beat)

            async with anyio.create_task_group() as tasks:
                tasks.start_soon(outputs.run, self._is_healthy, self.status)
                tasks.start_soon(control.serve)
                if self._listener:
                    from .proxy.server import serve

                    tasks.start_soon(serve, self._listener, config, self._streams, clock.now, rewritten)
                elif idle := [name for name in GEMINI_OPTIONS if config.differs(name)]:
                    log.warning("%s: no effect while the proxy is off; set proxy.port", ", ".join(idle))
                if self._targets is None:
                    tasks.start_soon(self._discover, tasks, context)
                for target in {name_of(each.url): each for each in self._targets or ()}.values():
                    self._watch(tasks, context, target.url, partial(self._named, target))
                gc.freeze()  # what was imported never dies, so no collection needs to walk it
                task_status.started()

    def status(self) -> DaemonStatus:
        port = self._listener.getsockname()[1] if self._listener else None
        return DaemonStatus(os.getpid(), port, [watch.status() for watch in self.watches.values()])

    def woke(self) -> None:
        """The process was stopped for a while, so nothing that it knows is current."""
        for watch in self.watches.values():
            watch.reconnect()

    def _watch(
        self, tasks: TaskGroup, context: Context, url: str, locate: Callable[[], Awaitable[Target | None]]
    ) -> None:
        watch = self.watches[url] = Watch(url, locate, context, self._end_if_all_rejected)
        if self._all_paused:
            watch.pause(None, True)

        async def run() -> None:
            await watch.run()
            del self.watches[url]

        tasks.start_soon(run)

    async def _discover(self, tasks: TaskGroup, context: Context) -> None:
        advised = waiting = False
        async for found in discovery.follow():
            for target in found.targets:
                if watch := self.watches.get(target.url):
                    watch.poke()
                else:
                    self._watch(tasks, context, target.url, partial(self._found, target.url))
            if found.portless and not advised:
                advised = True
                log.warning("%s", discovery.PORTLESS_ADVICE)
            if not self.watches and not waiting:
                waiting = True
                log.info("no OpenCode server is running; waiting for one")

    async def _named(self, target: Target) -> Target:
        """A password file is read again for each connection."""
        named = (server for server in self._config.servers if server.url == target.url)
        return next((target_of(server) for server in named if server.password_file), target)

    @staticmethod
    async def _found(url: str) -> Target | None:
        """Asked before each connection, because the port may have passed to a stranger."""
        found = await anyio.to_thread.run_sync(discovery.scan)
        return next((target for target in found.targets if target.url == url), None)

    def _end_if_all_rejected(self) -> None:
        rejections = [watch.rejection for watch in self.watches.values()]
        if self._targets and all(rejections):
            raise UserError(" ".join(map(str, rejections)))

    def _is_running(self, session: str) -> bool:
        return any(watch.core.watching and session in watch.core.sessions.busy for watch in self.watches.values())

    def _server_of(self, session: str | None) -> str | None:
        knowing = [url for url, watch in self.watches.items() if session in watch.core.sessions.by_id]
        return knowing[0] if knowing else next(iter(self.watches)) if len(self.watches) == 1 else None

    def _is_healthy(self) -> bool:
        return bool(self.watches) and all(watch.is_healthy for watch in self.watches.values())

    def _set_paused(self, session: str | None, paused: bool) -> bool:
        if session is None:
            self._all_paused = paused
        known = [watch.pause(session, paused) for watch in self.watches.values()]
        if found := session is None or any(known):
            log.info("%s %s", "paused" if paused else "unpaused", "one session tree" if session else "everything")
        return found
