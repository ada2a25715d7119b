"""When the server is asked about a silence, and for how long its answer stands.

It is asked a moment before the budget ends, so that the report does not wait for a call. One answer lists every busy
session, so it also confirms the others as they fall due.
"""

from .decisions import Reading
from .run import Run
from .sessions import Session
from .streams import Streams

# An answer stands for this long, or for this share of the silence if that is less.
FRESH_MS, FRESH_SHARE = 2000, 1 / 3
# The share of that time by which the question comes before the deadline.
LEAD = 1 / 8


class Answers:
    def __init__(self, streams: Streams) -> None:
        self._streams = streams
        # By directory, or None for all: when the latest question was put, and the sessions that were working.
        self._latest: dict[str | None, tuple[float, set[str]]] = {}

    def note(self, reading: Reading, asked_at: float) -> None:
        standing = self._latest.items() if reading.directory else ()
        self._latest = {directory: answer for directory, answer in standing if asked_at - answer[0] <= FRESH_MS}
        self._latest[reading.directory] = asked_at, reading.busy - reading.retrying

    def confirm(self, session: Session, run: Run, now: float) -> bool:
        return self._is_listed(session, run, now) and self._is_plain(session, run)

    def ask_at(self, session: Session, run: Run, due: float) -> float:
        lead = LEAD * _fresh_for(run, due)
        return due if self._is_listed(session, run, due + lead) or not self._is_plain(session, run) else due - lead

    def _is_listed(self, session: Session, run: Run, at: float) -> bool:
        answer = self._latest.get(session.directory) or self._latest.get(None)
        return answer is not None and session.id in answer[1] and at - answer[0] <= _fresh_for(run, at)

    def _is_plain(self, session: Session, run: Run) -> bool:
        """A stream through the proxy is cut with no further question, and a command's output must be asked for."""
        in_doubt = session.incidents or run.doomed or run.was_contradicted
        return not (in_doubt or session.id in self._streams or run.shells)


def _fresh_for(run: Run, at: float) -> float:
    return min(FRESH_MS, (at - run.quiet_since) * FRESH_SHARE)
