"""Replaces what we believe about sessions with what the server says when asked."""

from msgspec.structs import replace

from . import events as ev
from .decisions import Decision, Fault, Lookup
from .endings import STOPPED_SHORT
from .findings import STALL, STOPPED, WAIT, Finding, Incident
from .incidents import Incidents
from .lifecycle import Lifecycle
from .orphans import Orphans
from .run import Run
from .sessions import Session, Sessions

DISTRUST_MS = 1000
EVENT_LAG_MS = 250


class Resync:
    def __init__(
        self, sessions: Sessions, lifecycle: Lifecycle, incidents: Incidents, orphans: Orphans, out: list[Decision]
    ) -> None:
        self.traits = ev.Traits()
        self._sessions = sessions
        self._lifecycle = lifecycle
        self._incidents = incidents
        self._orphans = orphans
        self._out = out

    def expected(self) -> list[str]:
        return sorted(self._sessions.busy.keys() | self._orphans.runs.keys())

    def everything(self, views: list[ev.View], now: float) -> None:
        too_old, shown = self._orphans.too_old(now), {view.about.session for view in views}
        for session in self._sessions.by_id.values():
            session.costs_read = False
        for view in views:
            for about in (*view.relatives, view.about):
                self._sessions.describe(self._sessions.get(about.session), about)
        for view in views:
            try:
                self._restore(view, now, too_old)
            except Exception as error:
                self._out.append(Fault(view.about.session, error))
        for gone in self.expected():
            if gone not in shown:
                self._lose(self._sessions.get(gone), now)

    def one(self, view: ev.View, asked_at: float, now: float) -> None:
        for about in (*view.relatives, view.about):
            self._lifecycle.handle(self._sessions.get(about.session), about, now)
        session = self._sessions.get(view.about.session)
        session.root.costs_read = True
        if _still_in_doubt(session, asked_at):
            self._restore(view, now, too_old=False)

    def not_found(self, session: Session, asked_at: float, now: float) -> None:
        """The run is gone, though no event has said so. One that was only unreadable gets its budget first."""
        if (run := _still_in_doubt(session, asked_at)) and run.was_contradicted:
            self._lose(session, now)

    def distrust(self, session: Session, now: float) -> None:
        """The server does not confirm what we believe, so the silence proves nothing and the state is read again."""
        run = session.run or self._lifecycle.start(session, now)
        run.restart_clock(now)
        run.sample_at, run.distrusted, run.no_probe_before = None, True, now + DISTRUST_MS
        for incident in session.incidents.values():
            incident.not_before = max(incident.not_before, now + DISTRUST_MS)
        self._out.append(Lookup(session.id))

    def _lose(self, session: Session, now: float) -> None:
        """A session that could not be read may have been deleted, but it may also be dead, or running still."""
        self._lifecycle.end(session, "unclear", now)
        session.ending = None
        if session.id in self._orphans.runs:
            self._incidents.open(session, Finding(STOPPED, "orphaned", "the server no longer shows this run"), now)

    def _restore(self, view: ev.View, now: float, too_old: bool) -> None:
        session = self._sessions.get(view.about.session)
        if view.activity is not None:
            self._restore_run(session, view, view.activity, now)
        elif session.run or (session.id in self._orphans.runs and not session.incidents):
            self._end_run(session, view, now, too_old)
        elif view.ending in STOPPED_SHORT and not (session.incidents or session.plan):
            self._end_run(session, view, now, too_old=False)  # it began and stopped while we were away

    def _restore_run(self, session: Session, view: ev.View, activity: list[ev.Event], now: float) -> None:
        before, incidents = session.run, session.incidents.copy()
        run = self._lifecycle.start(session, now)
        for event in activity:
            run.apply(event, now)
        run.mark, run.catching_up_until = view.mark, now + EVENT_LAG_MS
        run.retry_until = run.retry_until or now  # it may be in a retry wait that is overdue
        # The run may have ended between the reading of its status and that of its transcript.
        run.last_seen_as = None if activity else view.ending
        if before and before.mark == run.mark:  # the same trouble is not reported twice
            session.incidents = {key: each for key, each in incidents.items() if _holds(each, before, run)}
            run.doomed = before.doomed and session.plan is not None
            run.tainted = before.tainted
        self._lifecycle.handle(session, view.about, now)
        if not (activity or view.mark or view.about.directory):
            run.unread = run.distrusted = True
            self._out.append(Lookup(session.id))

    def _end_run(self, session: Session, view: ev.View, now: float, too_old: bool) -> None:
        if view.ending == "interrupted" and session.awaited and view.passed == [view.mark]:
            view = replace(view, ending="unclear")  # no step follows our wake, so that may be our own abort
        plan = session.plan
        run = session.run = session.run or Run(now, doomed=plan is not None and plan.number > 0)
        self._lifecycle.end(session, view.ending, now, may_act=not too_old)
        if not run.doomed and (finding := self._orphans.judge(view, self.traits, too_old)):
            self._incidents.open(session, finding, now)


def _still_in_doubt(session: Session, asked_at: float) -> Run | None:
    """An answer replaces what we know of a run only if no event or plan has overtaken it."""
    run = session.run
    return run if run and run.distrusted and run.quiet_since <= asked_at and not session.plan else None


def _holds(incident: Incident, before: Run, run: Run) -> bool:
    """Whether an incident outlives a gap in which its step did not change."""
    if incident.finding.key in (STALL, WAIT):
        return _doing(before) == _doing(run)
    return incident.told


def _doing(run: Run) -> object:
    return {call: tool.arguments is None for call, tool in run.tools.items()}, run.dialogs.keys()
