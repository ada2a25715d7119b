"""What a scenario works with. It judges by what the model and the transcript saw, not by what a supervisor says."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from .model import Json, Reply, Request, ScriptedModel, Step, call, say
from .opencode import OpenCode, until

BUDGET = 4.0  # seconds: stands for stallMs and for every tool budget
PATIENCE = 7 * BUDGET
DONE = "The work is finished."
FINISH = [say(DONE)]


class Supervisor(Protocol):
    def start(self) -> None: ...
    def kill(self) -> None: ...


@dataclass
class Run:
    """One session that follows one script."""

    world: World
    name: str
    session: str
    directory: Path

    @property
    def requests(self) -> list[Request]:
        return self.world.model.seen(self.name)

    def history(self, index: int) -> str:
        body = self.requests[index].body
        return json.dumps(body.get("messages") or body["contents"])

    def busy(self) -> bool:
        return self.session in self.world.opencode.busy(self.directory)

    def reaches(self, requests: int) -> None:
        until(lambda: len(self.requests) >= requests, PATIENCE, f"model request {requests}")

    def finishes(self, requests: int, seconds: float = PATIENCE) -> None:
        """The model gets to say its last words, within this many requests in all."""
        self._watch(lambda: DONE in json.dumps(self.world.opencode.transcript(self.session)), requests, seconds)
        self.rests(requests)

    def stops(self, requests: int) -> None:
        self.reaches(1)
        self._watch(lambda: time.time() - self.requests[-1].at > BUDGET and not self.busy(), requests, PATIENCE)
        self.rests(requests)

    def rests(self, requests: int, seconds: float = BUDGET) -> None:
        time.sleep(seconds)
        assert len(self.requests) <= requests, f"{len(self.requests)} model requests, at most {requests} expected"

    def undisturbed(self, requests: int) -> None:
        self.finishes(requests)
        assert not any(r.closed_early_at for r in self.requests), "a healthy model stream was cut"
        prompts = [m for m in self.requests[-1].body["messages"] if m["role"] == "user"]
        assert len(prompts) == 1, f"the model was sent {prompts[-1]['content']!r:.80}"

    def _watch(self, reached: Callable[[], bool], requests: int, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not reached():
            assert len(self.requests) <= requests, f"more than {requests} model requests"
            assert time.monotonic() < deadline, f"no end after {seconds:g} s and {len(self.requests)} model requests"
            time.sleep(0.5)


@dataclass
class World:
    name: str
    model: ScriptedModel
    opencode: OpenCode
    supervisor: Supervisor | None
    runs: list[Run]

    def begin(self, *replies: Reply, directory: Path | None = None, **options: str) -> Run:
        folder = directory or self.opencode.project
        session = self.opencode.begin(self.model.script(self.name, *replies), directory=folder, **options)
        self.runs.append(run := Run(self, self.name, session, folder))
        return run

    def file(self, suffix: str = "txt") -> Path:
        return self.opencode.project / f"{self.name}.{suffix}"

    def pipe(self) -> Path:
        """A file whose reader blocks until someone writes to it."""
        os.mkfifo(path := self.file("pipe"))
        return path

    def shell(self, command: str, **more: Any) -> Step:
        if self.opencode.generation == 1:
            return call("bash", **{"command": command, "description": "a command"} | more)  # required by older 1.x
        return call("shell", command=command, **more)

    def read(self, file: str | Path) -> Step:
        key = "filePath" if self.opencode.generation == 1 else "path"
        return call("read", **{key: str(self.opencode.project / file)})

    def subagent(self, role: str, *replies: Reply) -> Step:
        prompt = self.model.script(f"{self.name}-{role}", *replies)
        if self.opencode.generation == 1:
            return call("task", subagent_type="general", description=role, prompt=prompt)
        return call("subagent", agent="general", description=role, prompt=prompt)

    def subagent_requests(self, role: str) -> list[Request]:
        return self.model.seen(f"{self.name}-{role}")


def was_told_something(body: Json) -> bool:
    return sum(message["role"] == "user" for message in body["messages"]) > 1


Scenario = Callable[[World], None]


def alone(scenario: Scenario) -> Scenario:
    """Marks a scenario that needs a server to itself."""
    scenario.__dict__["alone"] = True
    return scenario
