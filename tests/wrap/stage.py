"""A fresh home with only OpenCode in it, the product's command, and a terminal to look at."""

import json
import shlex
import shutil
import subprocess
import uuid
from contextlib import suppress

import psutil

from tests.rig.daemon import command
from tests.rig.opencode import OpenCode, binary, until
from tests.rig.world import World

PATIENCE = 90


class Stage:
    def __init__(self, generation, model, **options):
        self.generation, self.model = generation, model
        settings = {"permission": {"edit": "ask"}, "enabled_providers": ["scripted"]}
        self.opencode = OpenCode(generation, model.url, settings)
        # The 2.x service's default port may belong to the developer's own.
        (self.opencode.config_dir / "service.json").write_text(json.dumps({"port": self.opencode.port}))
        self.home, self.project, self.env = self.opencode.home, self.opencode.project, self.opencode.env
        del self.env["OPENCODE_SERVER_PASSWORD"]
        self.program = str(binary(generation))
        self.world = World("", model, self.opencode, None, [])
        self._tmux = ["tmux", "-f", "/dev/null", "-S", str(self.home / "tmux")]
        self._terminal = None
        self.configure(**options)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes():
            with suppress(psutil.Error):
                process.kill()
        shutil.rmtree(self.home, ignore_errors=True)

    def configure(self, **options):
        file = self.home / ".config/opencode-keepalive/config.jsonc"
        file.parent.mkdir(exist_ok=True)
        file.write_text(json.dumps({"stallMs": 2000} | options))

    def start(self, *arguments, **streams):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | streams
        return subprocess.Popen([*command(), *arguments], env=self.env, cwd=self.project, text=True, **pipes)

    def cli(self, *arguments, stdin=""):
        process = self.start(*arguments)
        out, err = process.communicate(stdin, PATIENCE)
        return subprocess.CompletedProcess(arguments, process.returncode, out, err)

    def processes(self):
        """Whatever runs with this home was started by this stage."""
        everyone = psutil.process_iter(["environ"])
        return [process for process in everyone if (process.info["environ"] or {}).get("HOME") == str(self.home)]

    def heartbeats(self, **wanted):
        log = self.home / ".local/state/opencode-keepalive/heartbeat.ndjson"
        lines = log.read_text().split("\n")[:-1] if log.exists() else []
        return [beat for line in lines if wanted.items() <= (beat := json.loads(line)["properties"]).items()]

    def open_terminal(self, *words):
        self._terminal = uuid.uuid4().hex
        line = f"{shlex.join(words)}; echo exit code $?; cat"
        self._call("new-session", "-d", "-s", self._terminal, "-x", "100", "-y", "30", "-c", str(self.project), line)

    def screen(self):
        return self._call("capture-pane", "-p", "-t", self._terminal)

    def shows(self, text):
        try:
            until(lambda: text in self.screen(), PATIENCE / 2)
        except TimeoutError:
            raise AssertionError(f"{text!r} is not on the screen:\n{self.screen()}") from None
        print(self.screen())

    def press(self, key):
        self._call("send-keys", "-t", self._terminal, key)

    def enter(self, text):
        self._call("send-keys", "-t", self._terminal, "-l", text)
        until(lambda: text in self.screen(), PATIENCE / 2, "the echo of what was typed")
        self.press("Enter")

    def _call(self, *words):
        env = self.env | {"LANG": "C.UTF-8"}
        return subprocess.run([*self._tmux, *words], env=env, capture_output=True, text=True, check=True).stdout
