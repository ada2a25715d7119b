"""Text or reasoning that repeats one passage without end."""

from typing import ClassVar

from msgspec import field

from ...config import Config
from .. import events as ev
from ..babble import Babble
from ..findings import Cleared, Finding
from ..leaf import Leaf
from ..sessions import Session

FINDING = Finding("babble", "loop", "the model repeats one passage without end", "restart")


class Babbling(Leaf):
    watches: ClassVar[tuple[type[ev.Event], ...]] = (ev.Delta, ev.StepStarted, ev.Retrying, ev.ToolPending)

    _text: Babble = field(default_factory=Babble)

    def observe(self, event: ev.Event, session: Session, config: Config, now: float) -> Finding | Cleared | None:
        if isinstance(event, ev.Delta):
            return FINDING if self._text.feed(event.text) else None
        self._text = Babble()
        return Cleared(FINDING.key) if FINDING.key in session.incidents else None
