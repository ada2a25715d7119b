"""The checks of `doctor`. They change nothing."""

import os
import socket
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from msgspec import Struct

from .. import config_file, paths
from ..config import GEMINI_OPTIONS, Config
from ..errors import UserError
from ..opencode import discovery, user_config
from ..opencode.client import Client, ServerError, Unreachable
from ..opencode.connect import connect, is_untested
from ..opencode.passwords import LOOPBACK, target_of
from ..opencode.target import Target


@dataclass(frozen=True, slots=True)
class Finding:
    level: Literal["ok", "note", "problem"]
    topic: str
    text: str


class _Proxy(Struct):
    name: str
    upstreams: list[str]


async def examine(file: Path | None, urls: list[str]) -> AsyncIterator[Finding]:
    try:
        config = config_file.load(file, urls=urls)
    except UserError as error:
        yield Finding("problem", "config", f"{error} The other checks wait for this.")
        return
    for finding in (*_options(config, file), *_files(config)):
        yield finding
    async for finding in _servers(config):
        yield finding
    async for finding in _routes(config):
        yield finding


def _options(config: Config, file: Path | None) -> Iterator[Finding]:
    source = file or config_file.default_file()
    yield Finding("ok", "config", str(source) if file or os.path.exists(source) else f"the defaults (no {source})")
    if not config.proxy.port and (idle := [name for name in GEMINI_OPTIONS if config.differs(name)]):
        yield Finding("note", "config", f"{', '.join(idle)}: no effect outside wrap until proxy.port is set.")


def _files(config: Config) -> Iterator[Finding]:
    state, log = paths.state_dir(), config_file.log_file(config)
    if obstacle := _obstacle(state, folder=True):
        yield Finding("problem", "state", f"{obstacle}. Change that, or set XDG_STATE_HOME.")
    else:
        yield Finding("ok", "state", str(state))
    if config.output != "file":
        yield Finding("ok", "log", f"output is {config.output}")
    elif obstacle := _obstacle(log, folder=False):
        yield Finding("problem", "log", f"{obstacle}. Change that, or set logFile.")
    else:
        yield Finding("ok", "log", str(log))


def _obstacle(path: Path, *, folder: bool) -> str | None:
    """Why this file or folder could not be made or written."""
    nearest = next(each for each in (path, *path.parents) if os.path.exists(each))
    must_be_folder = folder or nearest != path
    if nearest.is_dir() != must_be_folder:
        return f"{nearest} is {'not ' if must_be_folder else ''}a directory"
    if not os.access(nearest, os.W_OK | (os.X_OK if must_be_folder else os.R_OK)):
        return f"{nearest} is not writable"
    if nearest.is_dir() or nearest.is_file():
        disk = os.statvfs(nearest)
        return f"The disk of {nearest} is full" if disk.f_blocks and not disk.f_bavail else None
    return None


async def _servers(config: Config) -> AsyncIterator[Finding]:
    for server in config.servers:
        try:
            yield await _reach(target_of(server))
        except UserError as error:
            yield Finding("problem", "password", str(error))
    if config.servers:
        return
    found = discovery.scan()
    for target in found.targets + found.wrapped:
        yield await _reach(target)
    if found.portless:
        pids = ", ".join(map(str, found.portless))
        yield Finding("problem", "server", f"Process {pids}: {discovery.PORTLESS_ADVICE}")
    elif not (found.targets or found.wrapped):
        yield Finding("problem", "server", "None of yours is running. Start OpenCode, or name a server with --url.")


async def _reach(target: Target) -> Finding:
    try:
        async with connect(target) as adapter:
            text = f"{target.url} is OpenCode {adapter.version}"
            if is_untested(adapter):
                return Finding("note", "server", f"{text}, newer than any that was tested")
            return Finding("ok", "server", text)
    except Unreachable as error:
        return Finding("problem", "server", f"{error} Start it, or correct the URL.")
    except ServerError as error:
        return Finding("problem", "server", str(error))


async def _routes(config: Config) -> AsyncIterator[Finding]:
    port, routed = config.proxy.port, False
    for base in user_config.base_urls(Path.cwd()):
        try:
            parts = urlsplit(base.url)
            if parts.scheme != "http" or parts.hostname not in LOOPBACK or not parts.port:
                continue
        except ValueError:
            continue
        name, upstreams = parts.path.lstrip("/").partition("/")[0], await _upstreams(parts.port)
        route = f"Provider {base.provider} ({base.source}) goes to port {parts.port}"
        if upstreams and name in upstreams:
            yield Finding("ok", "proxy", f"{route}, upstream {name}")
        elif upstreams or (parts.port == port and name not in config.proxy.upstreams):
            fix = f"Add it to proxy.upstreams, or use one of: {', '.join(upstreams or config.proxy.upstreams)}."
            yield Finding("problem", "proxy", f"{route}, but the proxy has no upstream {name!r}. {fix}")
        elif parts.port == port or (name in config.proxy.upstreams and not _is_taken(parts.port)):
            first = "Run" if parts.port == port else f"Set proxy.port to {parts.port} and run"
            fix = f"{first} `opencode-keepalive run`, or remove that baseURL."
            yield Finding("problem", "proxy", f"{route}, where no proxy is running. {fix}")
        else:
            continue  # some other local model server
        routed = True
    if port and _is_taken(port) and not await _upstreams(port):
        yield Finding("problem", "proxy", f"Another program holds port {port}. Stop it, or change proxy.port.")
    elif port and not routed:
        yield Finding("note", "proxy", f"No provider uses it. Set a baseURL such as http://127.0.0.1:{port}/NAME/v1")


async def _upstreams(port: int) -> list[str] | None:
    """None unless a proxy of ours listens there."""
    client = Client(Target(f"http://127.0.0.1:{port}"))
    try:
        proxy = await client.get(_Proxy, "/", timeout=3)
    except ServerError:
        return None
    finally:
        await client.aclose()
    return proxy.upstreams if proxy.name == paths.NAME else None


def _is_taken(port: int) -> bool:
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex(("127.0.0.1", port)) == 0
