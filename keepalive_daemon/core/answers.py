"""When the server is asked about a silence, and for how long its answer stands.

It is asked a moment before the budget ends, so that the report does not wait for a call. One answer lists every busy
session, so it also confirms the others as they fall due.
"""

from .decisions import Reading
from .run import Run
from .sessions import Session, Sessions
from .streams import Streams

# An answer stands for this long, or for this share of the silence if that is less.
FRESH_MS, FRESH_SHARE = 2000, 1 / 3
# The share of that time by which the question comes before the deadline.
LEAD = 1 / 8


class Answers:
    def __init__(self, sessions: Sessions, streams: Streams) -> None:
        self._sessions = sessions
        self._streams = streams

    def note(self, reading: Reading, asked_at: float) -> None:
        for listed in reading.busy - reading.retrying:
            if (session := self._sessions.busy.get(listed)) and session.run:
                session.run.listed_at = asked_at

    def confirm(self, session: Session, run: Run, now: float) -> bool:
        return _is_fresh(run, now) and self._is_plain(session, run)

    def ask_at(self, session: Session, run: Run, due: float) -> float:
        lead = LEAD * _fresh_for(run, due)
        return due if _is_fresh(run, due + lead) or not self._is_plain(session, run) else due - lead

    def _is_plain(self, session: Session, run: Run) -> bool:
        """A stream through the proxy is cut with no further question, and a command's output must be asked for."""
        in_doubt = session.incidents or run.doomed or run.was_contradicted
        return not (in_doubt or session.id in self._streams or run.shells)


def _fresh_for(run: Run, at: float) -> float:
    return min(FRESH_MS, (at - run.quiet_since) * FRESH_SHARE)


def _is_fresh(run: Run, at: float) -> bool:
    return at - run.listed_at <= _fresh_for(run, at)
