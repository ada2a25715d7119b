"""Text or reasoning that repeats one passage without end."""

from typing import ClassVar

from ...config import Config
from .. import events as ev
from ..babble import Babble
from ..findings import Cleared, Finding
from ..sessions import Session

FINDING = Finding("babble", "loop", "the model repeats one passage without end", "restart")


class Babbling:
    watches: ClassVar[tuple[type[ev.Event], ...]] = (ev.Delta, ev.StepStarted, ev.Retrying, ev.ToolPending)

    def __init__(self) -> None:
        self._text = Babble()
        self._repeating = False

    def observe(self, event: ev.Event, session: Session, config: Config, now: float) -> Finding | Cleared | None:
        was_repeating = self._repeating
        if isinstance(event, ev.Delta):
            self._repeating = self._text.feed(event.text)
        else:
            self._text, self._repeating = Babble(), False
        return FINDING if self._repeating else Cleared(FINDING.key) if was_repeating else None
