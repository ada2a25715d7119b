"""The private server of one `wrap`."""

import socket
import subprocess
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import anyio
import anyio.to_thread
from anyio.abc import Process

from ..errors import UserError
from ..host.listen import loopback
from ..opencode.launch import READY, Launch
from .children import Children

_TRIES = 3
_START_S = 300  # a first start may migrate OpenCode's database


def reserve_port() -> int:
    """A free port that the system gives to nobody else for a minute, since it is left in TIME_WAIT."""
    with loopback(0, "wrap's port") as listener, socket.create_connection(listener.getsockname()):
        listener.accept()[0].close()
        return int(listener.getsockname()[1])


class NotStarted(UserError):
    pass


@asynccontextmanager
async def serving(children: Children, launch: Launch, port: int, env: dict[str, str]) -> AsyncIterator[Process]:
    """Tries again, since 1.x servers that start together in a fresh home trip over creating their database."""
    async with AsyncExitStack() as stack:
        for tries_left in reversed(range(_TRIES)):
            try:
                server = await stack.enter_async_context(_one_try(children, launch, port, env))
                break
            except* NotStarted:
                if not tries_left:
                    raise
        yield server


@asynccontextmanager
async def _one_try(children: Children, launch: Launch, port: int, env: dict[str, str]) -> AsyncIterator[Process]:
    """It gets a session of its own, so that Ctrl-C reaches only the client, as it would without wrap."""
    options = {"stdin": subprocess.DEVNULL, "stderr": subprocess.STDOUT, "start_new_session": True}
    ready, said = anyio.Event(), bytearray()

    async def drain(server: Process) -> None:
        assert server.stdout
        async for chunk in server.stdout:
            if launch.prints_logs:
                await anyio.to_thread.run_sync(_pass_on, chunk)
            said[:] = said[-400:] + chunk
            if READY in said:
                ready.set()
        ready.set()

    async with (
        children.start(launch.server(port), cwd=launch.directory, env=env, **options) as server,
        anyio.create_task_group() as group,
    ):
        group.start_soon(drain, server)
        with anyio.move_on_after(_START_S):
            await ready.wait()
        if not await _accepts(port):
            raise NotStarted(f"OpenCode's server did not start: {said[-400:].decode(errors='replace').strip()}")
        yield server
        group.cancel_scope.cancel()


def _pass_on(logs: bytes) -> None:
    """Logs that cannot be written must not end the run."""
    with suppress(OSError), open(2, "wb", closefd=False) as stderr:
        stderr.write(logs)


async def _accepts(port: int) -> bool:
    try:
        await (await anyio.connect_tcp("127.0.0.1", port)).aclose()
    except OSError:
        return False
    return True
