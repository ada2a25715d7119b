"""After every change to a session: start what is due, and note when it next needs a look."""

from .decisions import Decision, Fault, Suspect
from .incidents import Incidents
from .orphans import Orphans
from .sessions import Session, Sessions
from .stalls import Stalls, suspect
from .timers import Timers


class Agenda:
    def __init__(
        self, sessions: Sessions, stalls: Stalls, incidents: Incidents, orphans: Orphans, out: list[Decision]
    ) -> None:
        self.watching = False
        self.timers = Timers()
        self._sessions = sessions
        self._stalls = stalls
        self._incidents = incidents
        self._orphans = orphans
        self._out = out

    def suspects(self, now: float) -> list[Suspect]:
        """Looks at each session whose time has come. Returns those that the server must be asked about."""
        found = []
        for session in self.timers.pop_due(now):
            self._sessions.touch(session)
            try:
                if (run := session.run) and (due := self._deadline(session, now)) is not None and due <= now:
                    run.probing = True
                    found.append(suspect(session, run))
            except Exception:
                continue  # the review meets the same fault, and reports it
        self.review(now)
        return found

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
        self.timers.arm(session, self._deadline(session, now))
        # An incident that a pause holds up must outlive the daemon too, unless a person knows of it.
        due = any(not each.told or self._incidents.handled(session, each, now) for each in session.incidents.values())
        needed = due or session.plan is not None or bool(session.awaited)
        if session.run and not session.parent:
            self._orphans.watch(session, now)
        elif self.watching and (session.parent or not needed):
            self._orphans.release(session.id)
        return needed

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
