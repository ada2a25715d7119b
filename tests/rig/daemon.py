"""The product as a black box: started by its command line, read through its heartbeat file."""

from __future__ import annotations

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any

from .opencode import PASSWORD, OpenCode, until

Json = dict[str, Any]


def command() -> list[str]:
    named = os.environ.get("KEEPALIVE")
    return shlex.split(named) if named else [str(Path(sys.executable).with_name("opencode-keepalive"))]


class Daemon:
    def __init__(
        self, opencode: OpenCode, options: Json, *flags: str, url: str | None = None, home: Path | None = None
    ) -> None:
        self.home = home or opencode.home
        self.output = self.home / "keepalive.log"
        self.log = self.home / ".local/state/opencode-keepalive/heartbeat.ndjson"
        self.config = self.home / "keepalive.jsonc"
        self.config.write_text(json.dumps(options))
        self.env = {"PATH": os.environ["PATH"], "HOME": str(self.home), "OPENCODE_SERVER_PASSWORD": PASSWORD}
        self.arguments = ["run", "--url", url or opencode.url, "--config", str(self.config), *flags]

    def __enter__(self) -> Daemon:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def start(self) -> None:
        known = len(self.heartbeats())
        with open(self.output, "ab") as log:
            self.process = subprocess.Popen(
                command() + self.arguments, env=self.env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        until(lambda: len(self.heartbeats()) > known or self.process.poll() is not None, 20, "the first heartbeat")
        assert self.process.poll() is None, f"the daemon exited: {self.output.read_text()[-300:]}"

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def cli(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(command() + list(arguments), env=self.env, capture_output=True, text=True, timeout=30)

    def heartbeats(self, **wanted: Any) -> list[Json]:
        """The properties of each whole line so far that has these values."""
        lines = self.log.read_text().split("\n")[:-1] if self.log.exists() else []
        return [p for line in lines if wanted.items() <= (p := json.loads(line)["properties"]).items()]

    def awaits(self, seconds: float = 30, count: int = 1, **wanted: Any) -> Json:
        """The first line that has these values, or the `count`-th."""
        until(lambda: len(self.heartbeats(**wanted)) >= count, seconds, f"a heartbeat with {wanted}")
        return self.heartbeats(**wanted)[count - 1]

    def cpu_seconds(self) -> float:
        return cpu_seconds(self.process.pid)

    def peak_mib(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) / 1024


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
