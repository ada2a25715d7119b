"""Our promise to start a session again, written down before we abort it."""

from typing import Literal

from msgspec import Struct

from ..core.beats import Action, Reason
from ..core.findings import Finding, Plan
from ..opencode.transcript import Tail

KEY = "intent/"
# An abort that we did not live to see answered is ours only if it came this soon.
OURS_WITHIN_MS = 2000


class Intent(Struct):
    action: Action
    reason: Reason
    why: str
    number: int
    unix_ms: float
    # The transcript's last entries at that moment.
    known: list[str]
    # False while it is open whether our abort has reached the server.
    aborted: bool

    def plan(self, session: str) -> Plan:
        return Plan(session, None, self.action, Finding("intent", self.reason, self.why), number=self.number)

    def standing(self, tail: Tail, busy: bool, *, fresh: bool) -> Literal["due", "wait", "overtaken", "void", "theirs"]:
        """What is left to do. `fresh` means that we aborted the session a moment ago and have done nothing since."""
        news = [entry for entry in tail.entries if entry.id not in self.known]
        started = next((index for index, entry in enumerate(news) if entry.kind in ("prompt", "wake", "note")), None)
        answered = started is not None and any(entry.step or entry.ended_at for entry in news[started:])
        if busy:
            if answered or (started is not None and not news[started].queued):
                return "overtaken"
            return "wait" if self.aborted else "void"
        if tail.ending == "answered" or (answered and not fresh):
            return "overtaken"
        if self.aborted or tail.ending != "interrupted":
            return "due"
        ended_at = max((entry.ended_at or 0 for entry in tail.entries), default=0)
        return "due" if abs(ended_at - self.unix_ms) <= OURS_WITHIN_MS else "theirs"
