"""The runs that we are watching, remembered so that one which dies with its server can be told from any other."""

from msgspec import Struct

from .decisions import Decision, Remember
from .events import Traits, View
from .findings import Finding
from .tries import HOUR

KEY = "run/"
SEEN = "seen"
SEEN_EVERY_MS = 60_000


class Watched(Struct, frozen=True, omit_defaults=True):
    mark: str | None = None
    asking: bool = False


class Orphans:
    def __init__(self, out: list[Decision]) -> None:
        self.runs: dict[str, Watched] = {}
        # When the server was last known to be alive.
        self.seen = 0.0
        self._saved = 0.0
        self._out = out

    def watch(self, session: str, watched: Watched | None, now: float) -> None:
        if self.runs.get(session) == watched:
            return
        if watched:
            self.runs[session] = watched
            self.alive(now)
        else:
            del self.runs[session]
        self._out.append(Remember(KEY + session, watched))

    def alive(self, now: float) -> None:
        self.seen = now
        if self.runs and abs(now - self._saved) >= SEEN_EVERY_MS:
            self._saved = now
            self._out.append(Remember(SEEN, now))

    def too_old(self, now: float) -> bool:
        return abs(now - self.seen) > HOUR

    def judge(self, view: View, traits: Traits, too_old: bool) -> Finding:
        """For a watched run that the server no longer runs, and whose transcript shows no end."""
        watched = self.runs[view.about.session]
        doubts = {
            "it was a TUI, which a person may have quit": traits.kind == "tui",
            "the service resumes runs by itself": traits.kind == "service",
            "that was more than an hour ago": too_old,
            "it was asking something": watched.asking,
            "its transcript has changed since": view.mark != watched.mark,
            "a person may have stopped it": view.ending != "unfinished",
        }
        doubt = next((text for text, holds in doubts.items() if holds), None)
        why = "the server died under this run" + (f"; not resumed, as {doubt}" if doubt else "")
        return Finding("stopped", "orphaned", why, None if doubt else "continue")
