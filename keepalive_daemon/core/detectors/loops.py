"""The same calls with the same results, round after round. A poll is spared until it has gone on very long."""

from typing import ClassVar

from msgspec import field

from ...config import Config
from ...text import duration
from .. import events as ev
from ..findings import Cleared, Finding
from ..leaf import Leaf
from ..repeats import Repeat, Steps
from ..sessions import Session

KEY = "loop"
ROUNDS = 4


class Loops(Leaf):
    watches: ClassVar[tuple[type[ev.Event], ...]] = (ev.StepEnded, ev.Prompted, ev.Steered)

    _steps: Steps = field(default_factory=Steps)
    _repeat: Repeat | None = None
    _steered_at: int | None = None

    def observe(self, event: ev.Event, session: Session, config: Config, now: float) -> Finding | Cleared | None:
        assert session.run
        run, before = session.run, self._repeat
        if isinstance(event, ev.Steered):
            self._steered_at = before.rounds if before and not before.poll else None
            return Cleared(KEY) if self._steered_at is None else None
        if isinstance(event, ev.Prompted) or run.tainted:
            self._steps, self._repeat = Steps(), None
        elif run.calls:
            self._repeat = self._steps.add(list(run.calls.values()), now)
        repeat = self._repeat
        if before and (repeat is None or repeat.poll != before.poll):
            self._steered_at = None
            return Cleared("poll" if before.poll else KEY)
        return self._judge(repeat, config, now) if repeat else None

    def _judge(self, repeat: Repeat, config: Config, now: float) -> Finding | None:
        if repeat.poll:
            overdue = now - repeat.since >= config.silent_tool_ms
            return Finding("poll", "waiting", f"polling for {duration(now - repeat.since)}") if overdue else None
        why = f"the same calls gave the same results {repeat.rounds} times"
        if self._steered_at is None:
            return Finding(KEY, "loop", why, "steer")
        if repeat.rounds >= self._steered_at + ROUNDS:
            return Finding(KEY, "loop", f"{why}, in spite of a note", "stop")
        return None
