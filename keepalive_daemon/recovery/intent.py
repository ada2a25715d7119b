"""Our promise to start a session again, written down before we abort it."""

from typing import Literal

from msgspec import Struct

from ..core.beats import Action, Reason
from ..core.endings import STOPPED_SHORT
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
    # The step that was under way, if one was.
    open_step: str | None = None

    def plan(self, session: str) -> Plan:
        return Plan(session, None, self.action, Finding("intent", self.reason, self.why), number=self.number)

    def standing(self, tail: Tail, busy: bool, *, fresh: bool) -> Literal["due", "wait", "overtaken", "void", "theirs"]:
        """What is left to do. `fresh` means that we aborted the session a moment ago and have done nothing since."""
        # A drop lets older entries into the tail, and a long run pushes all that we knew out of it.
        last_known = max((index for index, entry in enumerate(tail.entries) if entry.id in self.known), default=None)
        news = tail.entries if last_known is None else tail.entries[last_known + 1 :]
        messages = [index for index, entry in enumerate(news) if entry.kind in ("prompt", "wake", "note")]
        started = 0 if last_known is None and news else next(iter(messages), None)
        answered = started is not None and any(entry.step or entry.ended_at for entry in news[started:])
        # Two runs have ended: the one that we aborted, and then somebody else's.
        ends = sum(entry.kind == "marker" and entry.ended_at is not None for entry in news)
        ran_again = ends > 1 or (answered and not ends and self.open_step is not None)
        last = tail.last_step
        finished = tail.ending == "answered" and last is not None and (last in news or last.id == self.open_step)
        # It woke and then stopped by itself, so the rules for such a stop apply.
        stopped = tail.ending == "refused" or (not self.aborted and tail.ending in STOPPED_SHORT)
        if busy:
            if answered or (started is not None and not news[started].queued):
                return "overtaken"
            return "wait" if self.aborted else "void"
        if finished or stopped or ran_again or (answered and not fresh):
            return "overtaken"
        if self.aborted or tail.ending != "interrupted":
            return "due"
        ended_at = max((entry.ended_at or 0 for entry in tail.entries), default=0)
        return "due" if abs(ended_at - self.unix_ms) <= OURS_WITHIN_MS else "theirs"
