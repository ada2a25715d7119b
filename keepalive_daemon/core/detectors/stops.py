"""A root session whose run ended without an answer. A finished subagent is its parent's business."""

from typing import ClassVar

from ...config import Config
from .. import events as ev
from ..endings import Ending
from ..findings import STOPPED, Finding
from ..leaf import Leaf
from ..sessions import Session

FINDINGS: dict[Ending, Finding] = {
    "empty": Finding(STOPPED, "stopped", "the turn ended without an answer", "continue"),
    "length": Finding(STOPPED, "stopped", "the answer was cut at the token limit", "continue"),
    "outage": Finding(STOPPED, "stopped", "a provider outage outlasted OpenCode's retries", "continue", outage=True),
    "refused": Finding(STOPPED, "stopped", "the run ended in an error that a retry cannot fix, such as a wrong key"),
}
# OpenCode tells a model to end its turn in that case, and wakes it when the subagent is done.
MAY_BE_WAITING = Finding(STOPPED, "stopped", "the turn ended without an answer while a subagent works on")


class Stops(Leaf):
    watches: ClassVar[tuple[type[ev.Event], ...]] = (ev.Ended,)

    def observe(self, event: ev.Event, session: Session, config: Config, now: float) -> Finding | None:
        assert isinstance(event, ev.Ended)
        if session.parent:
            return None
        return MAY_BE_WAITING if event.ending == "empty" and session.busy_children() else FINDINGS.get(event.ending)
