"""The runs that we are watching, remembered so that one which dies with its server can be told from any other."""

from msgspec import Struct

from .beats import Reason
from .decisions import Decision, Remember
from .events import Traits, View
from .findings import STOPPED, Finding
from .sessions import Session
from .tries import HOUR

KEY = "run/"
SEEN = "seen"
SEEN_EVERY_MS = 60_000
# After a longer gap, a run that we never saw may be one that a person has read and left, or another process's.
LONGEST_GAP_MS = 300_000


class Watched(Struct, frozen=True, omit_defaults=True):
    mark: str | None = None
    asking: bool = False
    # We are stopping it for this reason, and nobody has been told yet.
    stopping: tuple[Reason, str] | None = None


class Orphans:
    def __init__(self, out: list[Decision]) -> None:
        self.runs: dict[str, Watched] = {}
        # When the server was last known to be alive.
        self.seen = 0.0
        self._saved = 0.0
        self._out = out

    def watch(self, root: Session, now: float) -> None:
        assert root.run
        plan = root.plan  # it outlasts the run that it ends, and a subagent's end may start another
        stopping = (plan.finding.reason, plan.finding.why) if plan and plan.number and plan.action == "stop" else None
        watched = Watched(root.run.mark, bool(root.run.dialogs), stopping)
        if self.runs.get(root.id) != watched:
            self.runs[root.id] = watched
            self.alive(now)
            self._out.append(Remember(KEY + root.id, watched))

    def release(self, session: str) -> None:
        if self.runs.pop(session, None):
            self._out.append(Remember(KEY + session, None))

    def alive(self, now: float) -> None:
        self.seen = now
        if abs(now - self._saved) >= SEEN_EVERY_MS:
            self._saved = now
            self._out.append(Remember(SEEN, now))

    def gap_began(self, now: float) -> float | None:
        """From when on a whole run may have passed unseen. None after a long gap."""
        return self.seen if 0 <= now - self.seen <= LONGEST_GAP_MS else None

    def too_old(self, now: float) -> bool:
        return abs(now - self.seen) > HOUR

    def judge(self, view: View, traits: Traits, too_old: bool) -> Finding | None:
        """For a run that ended while we were not looking."""
        if not (watched := self.runs.get(view.about.session)):
            return None
        if watched.stopping and view.ending != "answered":
            return Finding(STOPPED, watched.stopping[0], f"stopped: {watched.stopping[1]}")
        if view.ending not in ("unfinished", "unclear"):
            return None
        doubts = {
            "it was a TUI, which a person may have quit": traits.kind == "tui",
            "the service resumes runs by itself": traits.kind == "service",
            "that was more than an hour ago": too_old,
            "it was asking something": watched.asking,
            "its transcript has changed since": watched.mark not in (view.mark, *view.passed),
            "a person may have stopped it": view.ending != "unfinished",
        }
        doubt = next((text for text, holds in doubts.items() if holds), None)
        why = "the server died under this run" + (f"; not resumed, as {doubt}" if doubt else "")
        return Finding(STOPPED, "orphaned", why, None if doubt else "continue")
