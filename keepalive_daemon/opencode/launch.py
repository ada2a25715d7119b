"""Turns the command that a user typed into a private server and a client of that server."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import UsageError
from . import command_line
from .command_line import CommandLine, Generation
from .target import Target

# Set for the processes of a `wrap`, so that discovery leaves its server to it.
WRAP_PORT = "OPENCODE_KEEPALIVE_WRAP_PORT"
# What a server prints once it is safe to send it a request.
READY = b"server listening on"

_SERVER_FLAGS = ("--print-logs", "--log-level", "--pure")
_ATTACH_FLAGS = ("-c", "--continue", "-s", "--session", "--fork", *_SERVER_FLAGS)
_REMOTE_FLAGS = ("--attach", "--server", "-p", "--password", "-u", "--username")
_NETWORK_FLAGS = ("--port", "--hostname", "--mdns", "--no-mdns", "--mdns-domain", "--cors")


@dataclass(frozen=True, slots=True)
class Launch:
    program: list[str]
    line: CommandLine
    generation: Generation
    directory: Path
    piped: bool

    @property
    def is_tui(self) -> bool:
        return self.line.subcommand != "run"

    @property
    def serves_itself(self) -> bool:
        """The 1.x TUI can open a port, which keeps what `attach` lacks: --model, --prompt, a prompt on stdin...

        It is the second choice, since it then prints a stack trace at exit.
        """
        if self.generation == 2 or not self.is_tui or self.line.has("--mini"):
            return False
        return self.piped or any(word.flag not in (None, *_ATTACH_FLAGS) for word in self.line.words)

    @property
    def names_a_model(self) -> bool:
        return self.line.has("-m", "--model")

    @property
    def prints_logs(self) -> bool:
        return self.line.has("--print-logs")

    @property
    def cwd(self) -> Path:
        """Where the client starts: `run --dir` looks for its --file there."""
        return self.directory if self.generation == 1 and not self.is_tui else Path.cwd()

    def environment(self, target: Target, port: int) -> dict[str, str]:
        password = target.password or ""
        ours = {"OPENCODE_SERVER_USERNAME": target.username, "OPENCODE_SERVER_PASSWORD": password}
        return {**os.environ, **ours, "OPENCODE_PASSWORD": password, WRAP_PORT: str(port), "PWD": str(self.cwd)}

    def settings(self) -> dict[str, str]:
        """Config for the flags that `attach --mini` lacks."""
        if self.generation == 2 or not self.line.has("--mini"):
            return {}
        values = {"model": self.line.value("-m", "--model"), "default_agent": self.line.value("--agent")}
        return {key: value for key, value in values.items() if value}

    def server(self, port: int) -> list[str]:
        shared = [raw for word in self.line.words if word.flag in _SERVER_FLAGS for raw in word.raw]
        return [*self.program, "serve", *_listen(port), *shared]

    def client(self, port: int) -> list[str]:
        """Our flags go first, since the user's may end in `--`."""
        line, url = self.line, f"http://127.0.0.1:{port}"
        subcommand = [line.subcommand] if line.subcommand else []
        if self.generation == 2:
            return [*self.program, *subcommand, "--server", url, *line.without("--standalone")]
        if self.serves_itself:
            return [*self.program, *_listen(port), *line.without()]
        if self.is_tui:
            rest = line.without(None, "-m", "--model", "--agent")
            return [*self.program, "attach", url, f"--dir={self.directory}", *rest]
        # The user's --dir is replaced where it stands, since it may be what ends the list of a --file.
        place = f"--dir={self.directory}"
        rest = [raw for word in line.words for raw in ((place,) if word.flag == "--dir" else word.raw)]
        return [*self.program, "run", "--attach", url, *([] if line.has("--dir") else [place]), *rest]


def only_asks_for_help(command: Sequence[str]) -> bool:
    return command_line.parse(_split(command)[1]).has("-h", "--help", "-v", "--version")


def plan(command: Sequence[str]) -> Launch:
    program, arguments = _split(command)
    line = command_line.parse(arguments)
    if line.subcommand in ("serve", "web", "attach") or line.has(*_REMOTE_FLAGS):
        raise UsageError("wrap starts a server of its own. To watch yours: opencode-keepalive run --url URL")
    if line.subcommand not in (None, "run", "mini"):
        raise UsageError(f"wrap supervises the TUI and `opencode run`. Run `opencode {line.subcommand}` without it.")
    if line.subcommand is None and line.has(*_NETWORK_FLAGS):
        raise UsageError("wrap keeps its server private. A TUI with a port is found by: opencode-keepalive run")
    if line.has("--mini") and line.has("--prompt"):
        raise UsageError("Under wrap, --mini cannot take --prompt. Pipe the prompt in instead.")
    named = line.value("--dir" if line.subcommand == "run" else None)
    directory = Path(named or ".")
    if not os.path.isdir(directory):
        raise UsageError(f"{directory} is not a directory that OpenCode can work in.")
    return Launch(program, line, command_line.generation_of(program), directory.resolve(), not os.isatty(0))


def _split(command: Sequence[str]) -> tuple[list[str], Sequence[str]]:
    """The program may have a launcher in front, as in `npx opencode-ai`."""
    names = (re.search(r"^@opencode/|(^|/)opencode[^/ ]*$", word) for word in command)
    launched = os.path.basename(command[0]) in ("npx", "bunx", "pnpx", "pnpm", "env", "nice", "timeout", "node", "bun")
    end = next((index for index, found in enumerate(names) if found), 0) + 1 if launched else 1
    first = os.path.abspath(command[0]) if os.sep in command[0] else command[0]
    return [first, *command[1:end]], command[end:]


def _listen(port: int) -> list[str]:
    return ["--hostname", "127.0.0.1", "--port", str(port)]
