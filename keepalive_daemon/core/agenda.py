"""After every change to a session: start what is due, and note when it next needs a look."""

from .answers import Answers
from .decisions import Decision, Fault, Probe
from .incidents import Incidents
from .orphans import Orphans
from .sessions import Session, Sessions
from .stalls import Stalls, suspect
from .timers import Timers


class Agenda:
    def __init__(
        self,
        sessions: Sessions,
        stalls: Stalls,
        answers: Answers,
        incidents: Incidents,
        orphans: Orphans,
        out: list[Decision],
    ) -> None:
        self.watching = False
        self.timers = Timers()
        self._sessions = sessions
        self._stalls = stalls
        self._answers = answers
        self._incidents = incidents
        self._orphans = orphans
        self._out = out

    def look(self, now: float, caught_up: bool) -> list[Session]:
        """Looks at each session whose time has come. Returns those whose silence the server has confirmed already."""
        confirmed, suspects = [], []
        for session in self.timers.pop_due(now):
            try:
                if not (run := session.run) or (due := self._deadline(session, now)) is None:
                    self._sessions.touch(session)
                elif due <= now and caught_up and self._answers.confirm(session, run, now):
                    confirmed.append(session)
                elif (ask_at := self._answers.ask_at(session, run, due)) <= now:
                    run.probing = True
                    suspects.append(suspect(session, run))
                    self._sessions.touch(session)  # only a stall's recovery waits for the answer
                else:
                    self.timers.arm(session, ask_at)
            except Exception:
                self._sessions.touch(session)  # the review meets the same fault, and reports it
        self.review(now)
        if suspects:
            self._out.append(Probe(suspects))
        return confirmed

    def review(self, now: float, *sessions: Session) -> None:
        self._sessions.touch(*sessions)
        while self._sessions.changed:
            _, session = self._sessions.changed.popitem()
            needed = True
            try:
                needed = self._review(session, now)
            except Exception as error:
                self._out.append(Fault(session.id, error))
            self._sessions.file(session, needed)
        self._sessions.trim()

    def _review(self, session: Session, now: float) -> bool:
        """Returns whether there is more to do for the session even if it is idle."""
        if self.watching and (session.incidents or session.awaited):
            self._incidents.advance(session, now)
        self.timers.arm(session, self._next_look(session, now))
        # An incident that a pause holds up must outlive the daemon too, unless a person knows of it.
        due = any(not each.told or self._incidents.handled(session, each, now) for each in session.incidents.values())
        needed = due or session.plan is not None or bool(session.awaited)
        if session.run and not session.parent:
            self._orphans.watch(session, now)
        elif self.watching and (session.parent or not needed):
            self._orphans.release(session.id)
        return needed

    def _next_look(self, session: Session, now: float) -> float | None:
        if (due := self._deadline(session, now)) is None or not session.run:
            return due
        ask_at = self._answers.ask_at(session, session.run, due)
        return ask_at if ask_at > now else due

    def _deadline(self, session: Session, now: float) -> float | None:
        run = session.run
        if run and run.probing:
            return None
        if run and run.doomed:
            return None if session.plan else run.doomed_until
        due = self._stalls.deadline(session, run, now) if run and not session.plan else None
        if (session.incidents or session.awaited) and (other := self._incidents.deadline(session, now)) is not None:
            due = other if due is None else min(due, other)
        return due if due is None or run is None else max(due, run.no_probe_before)
