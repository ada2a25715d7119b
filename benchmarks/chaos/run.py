"""One run from its prompt to its verdict."""

import json
import os
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from tests.rig.world import BUDGET, DONE

from .actor import Actor
from .person import Person
from .plans import Plan
from .stage import Stage

PATIENCE = 30
# A request that was on its way when the run was stopped is no resumption.
IN_FLIGHT_S = 1


class Run:
    def __init__(self, plan: Plan, stage: Stage) -> None:
        self.plan, self.stage = plan, stage
        self.directory = stage.projects[plan.project]
        self.ledger = self.directory / f"{plan.name}.ledger"
        self.session = ""
        self.began_at = self.active_at = 0.0
        self.ended_at: float | None = None
        self.stopped_at: float | None = None
        # Added to the patience while a fault has a longer budget.
        self.grace = 0.0
        self.lost: str | None = None
        self.person = Person(self)
        self.root = Actor(self, plan.name, plan.tasks)
        self._pipes: list[Path] = []

    def play(self) -> None:
        opencode, model = self.stage.opencode, "google/gemini-3.5-flash" if self.plan.gemini else "scripted/m"
        with self.stage.server_kept_alive():
            self.began_at = self.active_at = time.time()
            self.session = opencode.begin(self.root.prompt, model, self.directory)
        while not (self.lost or self.stopped_at):
            time.sleep(0.5)
            with self.stage.server_kept_alive():
                if self.person.occupied:
                    continue
                if self._finished():
                    break
                if time.time() - max(self.active_at, self.stage.calm_since) > PATIENCE + self.grace:
                    self.lost = "it hangs" if self.busy() else "it lies idle"
        self.ended_at = time.time()
        if self.lost:
            with self.stage.server_kept_alive():
                self.stage.note(f"{self.plan.name}: given up")
                opencode.interrupt(self.session)
        for pipe in self._pipes:
            with suppress(OSError):  # it frees a reader that has outlived its server
                os.close(os.open(pipe, os.O_WRONLY | os.O_NONBLOCK))

    def stop(self) -> None:
        self.stopped_at = time.time()

    def busy(self) -> bool:
        return self.session in self.stage.opencode.busy(self.directory)

    def pipe(self) -> str:
        os.mkfifo(path := self.directory / f"{self.plan.name}-{len(self._pipes)}.pipe")
        self._pipes.append(path)
        return path.name

    @property
    def waiting_for(self) -> float:
        return time.time() - self.active_at if self.began_at and not self.ended_at else 0

    @property
    def crashed(self) -> bool:
        return any(self.began_at < at < (self.ended_at or time.time()) for at in self.stage.crashes)

    @property
    def kind(self) -> str:
        if self.stopped_at:
            return "stopped"
        return "recoverable" if self.crashed or self.plan.kind == "recoverable" else "healthy"

    @property
    def overloaded(self) -> bool:
        return any(lag > BUDGET / 2 and self.began_at - lag < at < self.active_at for at, lag in self.stage.lags)

    def disturbance(self) -> str | None:
        """What was done to a run that needed nothing."""
        for actor in filter(lambda actor: actor.requests, self.root.tree):
            if any(request.closed_early_at for request in actor.requests):
                return "a stream was cut"
            if actor.told > 1 + (len(self.person.messages) if actor is self.root else 0):
                return "the model was sent a note"
            if "abort" in json.dumps(self.stage.opencode.transcript(actor.session)).lower():
                return "it was aborted"
        if self.ended_at and self.active_at > self.ended_at:
            return "it was woken after its end"
        return self.lost

    def steps(self) -> Counter[str]:
        return Counter(self.ledger.read_text().split() if self.ledger.exists() else [])

    def mishandled_messages(self) -> list[str]:
        counts = {text: self.root.history.count(text) for text in self.person.messages}
        return [f"the model got {text!r} {count} times" for text, count in counts.items() if count != 1]

    def resumed(self) -> bool:
        assert self.stopped_at
        latest = max(request.at for actor in self.root.tree for request in actor.requests)
        return self.root.answered or latest > self.stopped_at + IN_FLIGHT_S

    def _finished(self) -> bool:
        if not self.root.answered or any(text not in self.root.history for text in self.person.messages):
            return False
        return not self.busy() and DONE in json.dumps(self.stage.opencode.transcript(self.session))
