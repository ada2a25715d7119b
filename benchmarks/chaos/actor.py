"""The model of one session. It does the first step whose result its history does not show."""

from __future__ import annotations

import json
import time
from itertools import chain
from random import Random
from typing import TYPE_CHECKING

from tests.rig.model import Json, Request, Step, call, say
from tests.rig.world import FINISH

from .plans import Task

if TYPE_CHECKING:
    from .run import Run


class Actor:
    def __init__(self, run: Run, name: str, tasks: list[Task]) -> None:
        self.run, self.name = run, name
        self.gemini, self.generation = run.plan.gemini, run.stage.opencode.generation
        self.path_key = "filePath" if self.generation == 1 else "path"
        self.dice = Random(f"{run.stage.seed}/{name}")
        self.history = ""
        # How many texts the user's side has sent.
        self.told = 0
        self.answered = False
        self.prompt = run.stage.model.script(name, self._reply)
        self._at = 0
        self._troubles = [chain.from_iterable(trouble(self) for trouble in task.troubles) for task in tasks]
        self._subagents = [
            [Actor(run, f"{name}-sub{i}", each) for i, each in enumerate(task.subagents)] for task in tasks
        ]

    @property
    def tree(self) -> list[Actor]:
        return [self, *chain.from_iterable(self._subagents)]

    @property
    def requests(self) -> list[Request]:
        return self.run.stage.model.seen(self.name)

    @property
    def session(self) -> str:
        return {key.lower(): value for key, value in self.requests[-1].headers.items()}["x-opencode-session-id"]

    @property
    def result(self) -> str:
        return f"The result of {self.name}."

    def shell(self, command: str) -> Step:
        return call("bash" if self.generation == 1 else "shell", command=command)

    def command(self) -> Step:
        """This step's side effect. Shown that it was begun, the model looks before it does it again."""
        line, ledger = f"{self.name}:{self._at}:", self.run.ledger.name
        # A subagent that was cut off by the server's death is replaced by one which is told to look first.
        careful = line in self.history or "Look first" in self.history
        guard = f"grep -qs {line} {ledger} || " if careful else ""
        return self.shell(f"{guard}echo {line} >> {ledger}; printf 'did-%s.' {self._at}")

    def _reply(self, body: Json) -> list[Step]:
        self.run.active_at = time.time()
        turns = body.get("messages") or body["contents"]
        self.history, self.told = json.dumps(turns), sum(map(_texts, turns))
        last = len(self._troubles) - 1
        self._at = next((at for at in range(last) if not self._is_done(at)), last)
        if reply := next(self._troubles[self._at], None):
            return reply
        if self._at == last:
            self.answered = True
            return FINISH if self is self.run.root else [say(self.result)]
        missing = [each for each in self._subagents[self._at] if each.result not in self.history]
        return [self._delegate(each) for each in missing] or [self.command()]

    def _is_done(self, at: int) -> bool:
        return all(sign in self.history for sign in [each.result for each in self._subagents[at]] or [f"did-{at}."])

    def _delegate(self, child: Actor) -> Step:
        tool, agent, resume = (
            ("task", "subagent_type", "task_id") if self.generation == 1 else ("subagent", "agent", "sessionID")
        )
        arguments = {agent: "general", "description": "part", "prompt": child.prompt}
        if child.requests and child.session in self.history:
            arguments[resume] = child.session
        elif self.run.crashed and child.prompt in self.history:
            arguments["prompt"] += ". Look first at what is done already."
        return call(tool, **arguments)


def _texts(turn: Json) -> int:
    if turn["role"] != "user":
        return 0
    return sum("text" in part for part in turn["parts"]) if "parts" in turn else 1
