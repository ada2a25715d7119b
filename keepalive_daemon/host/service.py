"""The daemon as a service of the user's: a systemd unit, or a launchd agent on macOS."""

import os
import plistlib
import re
import sys
from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path

from .. import paths

UNIT = f"{paths.NAME}.service"


class Systemd:
    def __init__(self) -> None:
        self.file = paths.config_dir("systemd") / "user" / UNIT
        self.probe = _systemctl("show-environment")
        self.start = [_systemctl("enable", "--now", UNIT)]
        self.restart = [_systemctl("daemon-reload"), _systemctl("enable", UNIT), _systemctl("restart", UNIT)]
        self.stop = [_systemctl("disable", "--now", UNIT)]
        self.forget = [_systemctl("daemon-reload")]

    def text(self, command: Sequence[str], environment: Mapping[str, str]) -> str:
        # systemd refuses these characters in the program's own path, though not in an argument.
        if re.search(r"""["'\\$\x00-\x1f\x7f]""", command[0]):
            command = ["/bin/sh", "-c", 'exec "$0" "$@"', *command]
        lines = ["ExecStart=" + " ".join(_quoted(word.replace("$", "$$")) for word in command)]
        lines += ["Environment=" + _quoted(f"{name}={value}") for name, value in environment.items()]
        template = resources.files(__package__).joinpath(UNIT).read_text("utf-8")
        return re.sub("ExecStart=.*\nEnvironment=.*", lambda _: "\n".join(lines), template)


class Launchd:
    def __init__(self) -> None:
        domain = f"gui/{os.getuid()}"
        self.file = Path.home() / "Library/LaunchAgents" / f"{paths.NAME}.plist"
        self.probe = ["launchctl", "print", domain]
        self.stop = [["launchctl", "unload", str(self.file)]]
        self.start = [["launchctl", "load", "-w", str(self.file)]]
        self.restart = self.stop + self.start
        self.forget: list[list[str]] = []

    def text(self, command: Sequence[str], environment: Mapping[str, str]) -> str:
        agent = {
            "Label": paths.NAME,
            "ProgramArguments": list(command),
            "EnvironmentVariables": dict(environment),
            "RunAtLoad": True,
            "KeepAlive": {"SuccessfulExit": False},
            "ThrottleInterval": 30,
            "Umask": 0o077,
            "StandardErrorPath": str(Path.home() / "Library/Logs" / f"{paths.NAME}.log"),
        }
        return plistlib.dumps(agent).decode()


def manager() -> Systemd | Launchd:
    return Launchd() if sys.platform == "darwin" else Systemd()


def _systemctl(*words: str) -> list[str]:
    return ["systemctl", "--user", *words]


def _quoted(word: str) -> str:
    """One word of a unit file, by the rules of systemd.syntax(7) and the specifiers of systemd.unit(5)."""
    if re.fullmatch(r"[\w/.=-]+", word, re.ASCII):
        return word
    # A lone surrogate stands for a byte of a file name that is not UTF-8.
    escaped = re.sub('["\\\\\x00-\x1f\x7f\udc80-\udcff]', lambda found: f"\\x{ord(found[0]) & 0xFF:02x}", word)
    return '"' + escaped.replace("%", "%%") + '"'
