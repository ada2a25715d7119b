"""Runs one OpenCode command with a private server and a daemon beside it."""

import secrets
import signal
import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import anyio
from anyio.abc import Process, TaskGroup
from msgspec.structs import replace

from ..config import Config
from ..daemon import Daemon
from ..errors import UsageError, UserError
from ..host.listen import loopback
from ..opencode import providers
from ..opencode.launch import Launch
from ..opencode.run_client import RunClient
from ..opencode.target import Target
from . import routes, server
from .children import Children
from .gate import Gate
from .spool import lossless

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
# How long a client gets to end by itself after a signal, or after its server's death.
_LAST_WORDS_S = 3.0
_CONNECT_S = 60


@dataclass(frozen=True, slots=True)
class Outcome:
    exit_code: int
    failure: str | None = None


def supervise(launch: Launch, config: Config, others: list[Target], record: Path | None) -> Outcome:
    if launch.is_tui and config.output == "stdout":
        raise UsageError("The TUI needs standard output, so heartbeats cannot go there. Use --output file.")

    async def main() -> Outcome:
        with closing(Children()) as children:
            return await _Wrap(launch, config, others, record, children).run()

    return anyio.run(main)


class _Wrap:
    def __init__(
        self, launch: Launch, config: Config, others: list[Target], record: Path | None, children: Children
    ) -> None:
        self._launch = launch
        # The ports in the config file belong to the standing daemon, and several wraps may run at once.
        self._config = replace(config, metrics_port=None)
        self._others = others
        self._record = record
        self._children = children
        self._port = server.reserve_port()
        self._target = Target(f"http://127.0.0.1:{self._port}", secrets.token_urlsafe(32), "opencode", "tui")
        self._env = launch.environment(self._target, self._port)
        self._work = anyio.CancelScope()
        self._daemon: Daemon | None = None
        self._client: Process | None = None
        self._cut_short: Outcome | None = None

    async def run(self) -> Outcome:
        outcome = Outcome(1)
        # A signal that was set to be ignored, as nohup does, stays ignored.
        wanted = [number for number in _SIGNALS if signal.getsignal(number) != signal.SIG_IGN]
        with anyio.open_signal_receiver(signal.SIGCONT, *wanted) as signals:
            async with anyio.create_task_group() as group:
                group.start_soon(self._pass_on, signals)
                with self._work:
                    outcome = await self._run()
                group.cancel_scope.cancel()
        return self._cut_short or outcome

    async def _run(self) -> Outcome:
        launch = self._launch
        async with AsyncExitStack() as stack:
            proxy = stack.enter_context(loopback(0, "wrap's proxy"))
            own_server = await self._start_server(stack, proxy)
            self._daemon = daemon = Daemon(
                self._config,
                [self._target, *self._others],
                record=self._record,
                terminal_is_taken=launch.is_tui,
                proxy_listener=proxy if self._config.proxy.port else None,
            )
            group = await stack.enter_async_context(anyio.create_task_group())
            stack.callback(group.cancel_scope.cancel)
            if own_server:
                group.start_soon(self._mourn, own_server)
            await group.start(daemon.run)
            if launch.is_tui:
                return Outcome(await self._run_client(self._port))
            return await self._run_behind_gate(group, daemon)

    async def _start_server(self, stack: AsyncExitStack, proxy: socket.socket) -> Process | None:
        """Starts it once to learn where Gemini requests go, and again only if they are to go elsewhere."""
        launch = self._launch
        first = await stack.enter_async_context(AsyncExitStack())
        process = await first.enter_async_context(server.serving(self._children, launch, self._port, self._env))
        found = await providers.gemini(launch, self._target)
        found.base_urls, options = routes.through_proxy(found.base_urls, self._config.proxy, proxy.getsockname()[1])
        self._config = replace(self._config, proxy=options)
        if found.base_urls or launch.settings():
            self._env[providers.CONTENT] = providers.content(self._env.get(providers.CONTENT), found, launch.settings())
        elif not launch.serves_itself:
            return process
        await first.aclose()
        if launch.serves_itself:
            return None
        return await stack.enter_async_context(server.serving(self._children, launch, self._port, self._env))

    async def _run_behind_gate(self, group: TaskGroup, daemon: Daemon) -> Outcome:
        watch = daemon.watches[self._target.url]
        with anyio.move_on_after(_CONNECT_S) as waiting:
            await watch.ready.wait()
        if waiting.cancelled_caught:
            raise UserError("OpenCode's server started, but does not answer. Does the command run without wrap?")
        gate = Gate(self._target, RunClient(self._launch.generation), watch.settled)
        listener = loopback(0, "wrap's port")
        group.start_soon(gate.serve, listener)
        group.start_soon(self._give_up, gate)
        return Outcome(await self._run_client(listener.getsockname()[1]) or int(bool(gate.failure)), gate.failure)

    async def _run_client(self, port: int) -> int:
        launch = self._launch
        reader_left = partial(self._end, Outcome(128 + signal.SIGPIPE), signal.SIGTERM)
        async with (
            lossless(2 if self._config.output == "stdout" else 1, reader_left) as out,
            self._children.start(
                launch.client(port), self._env, cwd=launch.cwd, stdin=None, stdout=out, stderr=None
            ) as client,
        ):
            self._client = client
            code = await client.wait()
        return 128 - code if code < 0 else code

    async def _pass_on(self, signals: AsyncIterator[signal.Signals]) -> None:
        async for number in signals:
            if number != signal.SIGCONT:
                self._end(Outcome(128 + number), number)
            elif self._daemon:
                self._daemon.woke()

    async def _mourn(self, own_server: Process) -> None:
        code = await own_server.wait()
        self._end(Outcome(1, f"OpenCode's server died (exit code {code})"), signal.SIGTERM)

    async def _give_up(self, gate: Gate) -> None:
        await gate.abandoned.wait()
        self._end(Outcome(1, gate.failure), signal.SIGTERM)

    def _end(self, outcome: Outcome, number: signal.Signals) -> None:
        self._cut_short = self._cut_short or outcome
        self._work.deadline = min(self._work.deadline, anyio.current_time() + (_LAST_WORDS_S if self._client else 0))
        self._children.remember_descendants()
        if self._client:
            with suppress(ProcessLookupError):
                self._client.send_signal(number)
