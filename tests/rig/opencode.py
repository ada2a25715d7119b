"""A real OpenCode server, 1.x or 2.x, in a throwaway home and wired to a scripted model."""

from __future__ import annotations

import base64
import fcntl
import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

Json = dict[str, Any]
T = TypeVar("T")

PACKAGES = {1: ("opencode-ai", "1.19.5"), 2: ("@opencode/cli", "2.2.5")}
PASSWORD = "rig-password"


def binary(generation: int) -> Path:
    """Install that generation from npm into a cache folder, once, and return its executable."""
    package, pinned = PACKAGES[generation]
    version = os.environ.get(f"OPENCODE_{generation}_VERSION", pinned)
    prefix = Path(tempfile.gettempdir()) / "opencode-rig" / version
    executable = prefix / "node_modules" / package / "bin" / "opencode.exe"
    prefix.mkdir(parents=True, exist_ok=True)
    with open(prefix / "install.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not executable.exists():
            install = ["npm", "install", "--prefix", prefix, f"{package}@{version}"]
            subprocess.run(install, check=True, capture_output=True)
    return executable


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def until(check: Callable[[], T], seconds: float, what: str = "a condition") -> T:
    deadline = time.monotonic() + seconds
    while not (result := check()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"{what} did not happen within {seconds:g} s")
        time.sleep(0.05)
    return result


class OpenCode:
    def __init__(
        self,
        generation: int,
        model_url: str,
        config: Json | None = None,
        gemini_url: str | None = None,
        env: dict[str, str] | None = None,
    ) -> None:
        self.generation = generation
        self.home = Path(tempfile.mkdtemp(prefix=f"opencode{generation}-"))
        self.project = self.new_project("project")
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.events: list[tuple[float, Json]] = []
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.home),
            "OPENCODE_SERVER_PASSWORD": PASSWORD,
            "OPENCODE_DISABLE_AUTOUPDATE": "1",
            "OPENCODE_DISABLE_MODELS_FETCH": "1",
            "OPENCODE_DISABLE_FREE_MODELS": "1",
            "OPENCODE_DISABLE_LSP_DOWNLOAD": "1",
            "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1",
            "npm_config_offline": "true",
        } | (env or {})
        limits = {"limit": {"context": 1_000_000, "output": 32_000}, "cost": {"input": 3, "output": 15}}
        settings = {
            "model": "scripted/m",
            "small_model": "scripted/m",
            "enabled_providers": ["scripted", "google"],
            "share": "disabled",
            "snapshot": False,
            "provider": {
                "scripted": {
                    "npm": "@ai-sdk/openai-compatible",
                    "options": {"baseURL": f"{model_url}/v1", "apiKey": "scripted-key"},
                    "models": {"m": limits, "m2": limits},
                },
                "google": {
                    "npm": "@ai-sdk/google",
                    "options": {"baseURL": f"{gemini_url or model_url}/v1beta", "apiKey": "scripted-key"},
                    "models": {"gemini-3.5-flash": limits | {"reasoning": True}},
                },
            },
        } | (config or {})
        self.config_dir = self.home / ".config" / "opencode"
        self.config_dir.mkdir(parents=True)
        (self.config_dir / "opencode.json").write_text(json.dumps(settings, indent=2))

    def new_project(self, name: str) -> Path:
        folder = self.home / name
        folder.mkdir()
        for file in "abc":
            (folder / f"{file}.txt").write_text(f"contents of {file}\n")
        subprocess.run(["git", "init", "-q", folder], check=True)
        return folder

    def __enter__(self) -> OpenCode:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        shutil.rmtree(self.home, ignore_errors=True)

    def start(self) -> None:
        command = [str(binary(self.generation)), "serve", "--hostname", "127.0.0.1", "--port", str(self.port)]
        with open(self.home / "server.log", "ab") as log:
            self.process = subprocess.Popen(
                command,
                cwd=self.project,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        until(self._healthy, 45, "OpenCode's start")
        known = len(self.events)
        threading.Thread(target=self._record, daemon=True).start()
        until(lambda: len(self.events) > known, 20, "the first event")

    def kill(self) -> None:
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def api(self, method: str, path: str, body: Json | None = None, timeout: float = 30) -> Any:
        """Call the server. An error status comes back as {"status": ..., "error": ...}."""
        try:
            with self._open(method, path, body, timeout) as response:
                raw = response.read()
        except urllib.error.HTTPError as error:
            return {"status": error.code, "error": error.read().decode()}
        return json.loads(raw) if raw else None

    def begin(self, prompt: str, model: str = "scripted/m", directory: Path | None = None, agent: str = "build") -> str:
        """Create a session, send it a prompt without waiting for the answer, and return its id."""
        provider, name = model.split("/")
        folder = str(directory or self.project)
        if self.generation == 1:
            query = "?" + urllib.parse.urlencode({"directory": folder})
            session = self.api("POST", "/session" + query, {"title": "rig"})["id"]
            body = {"model": {"providerID": provider, "modelID": name}, "parts": [{"type": "text", "text": prompt}]}
            self.api("POST", f"/session/{session}/prompt_async", body | {"agent": agent})
        else:
            body = {"title": "rig", "model": {"providerID": provider, "id": name}, "location": {"directory": folder}}
            session = self.api("POST", "/api/session", body | {"agent": agent})["data"]["id"]
            self.api("POST", f"/api/session/{session}/prompt", {"text": prompt})
        return str(session)

    def type(self, session: str, text: str) -> None:
        """What sending a message to a session does, busy or not."""
        if self.generation == 1:
            self.api("POST", f"/session/{session}/prompt_async", {"parts": [{"type": "text", "text": text}]})
            until(lambda: text in json.dumps(self.transcript(session)), 10, "the message's arrival")
        else:
            self.api("POST", f"/api/session/{session}/prompt", {"text": text})

    def interrupt(self, session: str) -> None:
        """What pressing Esc does."""
        self.api("POST", f"/session/{session}/abort" if self.generation == 1 else f"/api/session/{session}/interrupt")

    def busy(self, directory: Path | None = None) -> Json:
        if self.generation == 2:
            return dict(self.api("GET", "/api/session/active")["data"])
        query = urllib.parse.urlencode({"directory": str(directory or self.project)})
        return dict(self.api("GET", f"/session/status?{query}"))

    def transcript(self, session: str) -> list[Json]:
        if self.generation == 1:
            return list(self.api("GET", f"/session/{session}/message"))
        return list(self.api("GET", f"/api/session/{session}/message?order=asc&limit=200")["data"])

    def _open(self, method: str, path: str, body: Json | None, timeout: float | None) -> Any:
        token = base64.b64encode(f"opencode:{PASSWORD}".encode()).decode()
        headers = {"authorization": f"Basic {token}", "content-type": "application/json"}
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, data, headers, method=method)
        return urllib.request.urlopen(request, timeout=timeout)

    def _healthy(self) -> bool:
        try:
            return "version" in self.api("GET", "/global/health" if self.generation == 1 else "/api/info", timeout=2)
        except OSError:
            return False

    def _record(self) -> None:
        try:
            with self._open("GET", "/global/event" if self.generation == 1 else "/api/event", None, None) as stream:
                for line in stream:
                    if line.startswith(b"data:"):
                        self.events.append((time.time(), json.loads(line[5:])))
        except Exception:  # the server was killed, which is how a recording ends
            return
