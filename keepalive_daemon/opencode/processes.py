"""The user's own OpenCode processes, as the operating system shows them."""

import os
import re
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from ..errors import UserError
from . import command_line
from .command_line import CommandLine
from .launch import WRAP_PORT
from .passwords import service_files
from .target import Kind, Target

# As installed by the script, npm, Nix and the desktop app. Linux cuts a name to 15 characters.
_NAME = re.compile(r"\.?opencode(2|-cli|-wrapp\w*)?(\.exe)?")
# OpenCode also listens on these while a person logs in to a provider or an MCP server.
_LOGIN_PORTS = (1455, 19876)
_WILDCARDS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


@dataclass(frozen=True, slots=True)
class Process:
    pid: int
    parent: int
    age_s: float
    program: str
    line: CommandLine
    environment: dict[str, str] = field(repr=False)
    listens: list[tuple[str, int]]  # oldest first
    talks_to: set[int]  # ports on this machine

    @property
    def is_wrapped(self) -> bool:
        """A server that an agent starts inside `wrap` inherits the variable, but not the port."""
        return self.environment.get(WRAP_PORT, "none") == self.line.value("--port")

    @property
    def kind(self) -> Kind | None:
        """None unless its command line makes it a server."""
        if self.line.has("--service"):
            return "service"
        if self.line.subcommand in ("serve", "web"):
            return "tui" if self.line.has("--stdio") or self.is_wrapped else "serve"
        opens_a_port = self.line.subcommand is None and self.line.has("--port", "--hostname", "--mdns")
        return "tui" if opens_a_port or self.line.subcommand == "acp" else None

    @property
    def address(self) -> tuple[str, int] | None:
        """Where its API is. Plugins may open other ports, later."""
        named = [address for address in self.listens if str(address[1]) == self.line.value("--port")]
        others = [address for address in self.listens if address[1] not in _LOGIN_PORTS]
        return next(iter(named + others), None) if self.kind else None

    def target(self) -> Target | None:
        if self.address is None or self.kind is None:
            return None
        host, port = self.address
        host = _WILDCARDS.get(host, host)
        url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        if self.kind != "service":
            username, password = self._login()
            return Target(url, password, username, self.kind)
        # The address comes from the live process. The file, which outlasts a crash, gives only the password.
        state = Path(self.environment.get("XDG_STATE_HOME") or Path.home() / ".local/state")
        mine = [service for service in service_files(state / "opencode") if service.pid == self.pid]
        return Target(url, mine[0].password, "opencode", "service") if mine else None

    def _login(self) -> tuple[str, str | None]:
        get = self.environment.get
        first = (get("OPENCODE_SERVER_USERNAME") or "opencode", get("OPENCODE_SERVER_PASSWORD") or None)
        second = ("opencode", get("OPENCODE_PASSWORD") or first[1])
        if first == second or self.line.has("--stdio"):
            return second
        with suppress(UserError):
            return second if command_line.generation_of([self.program]) == 2 else first
        return first


def is_opencode(pid: int) -> bool:
    """By name alone. This is asked of every process, so Linux gets a path several times cheaper than psutil's."""
    try:
        if sys.platform == "linux":
            with open(f"/proc/{pid}/comm", "rb", buffering=0) as comm:
                name = os.fsdecode(comm.read(64)).rstrip("\n")
        else:
            name = psutil.Process(pid).name()
    except (OSError, psutil.Error):
        return False
    return bool(_NAME.fullmatch(name))


def own(pids: Iterable[int]) -> list[Process]:
    """Those that belong to this user and have this home: a sandbox or a test rig is somebody else's business."""
    found = []
    for pid in sorted(pids):
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            if process.uids()[:2] != (os.getuid(), os.getuid()):
                continue
            environment = process.environ()
            home = environment.get("HOME")
            # A launcher script has OpenCode's name too, but its first argument is the interpreter.
            program, *arguments = process.cmdline() or [""]
            if (not home or Path.home().samefile(home)) and _NAME.fullmatch(os.path.basename(program)):
                found.append(_describe(process, arguments, environment))
    return found


def _describe(process: psutil.Process, arguments: list[str], environment: dict[str, str]) -> Process:
    sockets = sorted(process.net_connections("tcp"), key=lambda one: one.fd)
    return Process(
        pid=process.pid,
        parent=process.ppid(),
        age_s=time.time() - process.create_time(),
        program=process.exe(),
        line=command_line.parse(arguments),
        environment=environment,
        listens=[(one.laddr.ip, one.laddr.port) for one in sockets if one.laddr and one.status == psutil.CONN_LISTEN],
        talks_to={one.raddr.port for one in sockets if one.laddr and one.raddr and one.raddr.ip == one.laddr.ip},
    )
