"""What each event means for its session: a run starts, advances and ends, and incidents open and close with it."""

from msgspec.structs import replace

from ..config import Config
from . import events as ev
from .attempts import Attempts
from .beats import Beat, Outcome
from .decisions import Decision, Lookup
from .detectors import BY_EVENT, DETECTORS
from .endings import Ending
from .findings import STALL, STOPPED, WAIT, Cleared, Finding
from .incidents import Incidents
from .policy import Policy
from .run import Run
from .sessions import Session, Sessions
from .tries import Tries

# Only a busy session sends these, so they stand in for a start that we missed.
_ONLY_WHEN_BUSY = (
    ev.Delta,
    ev.StepStarted,
    ev.ToolPending,
    ev.ToolRunning,
    ev.ShellAttached,
    ev.Retrying,
    ev.DialogOpened,
)
_LIKE_AN_ABORT = ("interrupted", "unclear", "unfinished")
_OUTCOME: dict[Ending, Outcome] = {"answered": "recovered", "interrupted": "stopped"}


class Lifecycle:
    def __init__(
        self,
        config: Config,
        sessions: Sessions,
        incidents: Incidents,
        attempts: Attempts,
        tries: Tries,
        policy: Policy,
        out: list[Decision],
    ) -> None:
        self._config = config
        self._sessions = sessions
        self._incidents = incidents
        self._attempts = attempts
        self._tries = tries
        self._policy = policy
        self._out = out

    def handle(self, session: Session, event: ev.Event, now: float) -> Beat | None:
        """Returns the heartbeat for a tool's start or end."""
        run = session.run
        if type(event) is ev.Delta and run and not (session.incidents or session.awaited or run.retry_until):
            self._advance(session, run, event, now)  # most events; it can only move the deadline later
            return None
        self._sessions.touch(session)
        if isinstance(event, ev.Idle) and run and run.unread and not (run.step or run.failure):
            self._out.append(Lookup(session.id))  # only the server knows how it ended
            return None
        if isinstance(event, ev.Idle):
            self.end(session, run.ending if run else "unclear", now)
            return None
        if isinstance(event, ev.Deleted):
            self.end(session, "interrupted", now)
            self._attempts.settle(session, "stopped")
            session.incidents.clear()
            self._tries.forget(session.id)
            self._policy.forget(session.id)
            return None
        if isinstance(event, ev.Described):
            self._sessions.describe(session, event)
        elif isinstance(event, ev.Prompted):
            self._tries.person_wrote(session, now)
        elif not run and (isinstance(event, ev.Busy) or (isinstance(event, _ONLY_WHEN_BUSY) and not session.ending)):
            run = self.start(session, now)
            run.distrusted = not isinstance(event, ev.Busy)
            costs_unknown = self._config.max_cost_usd and not (session.parent or session.costs_read)
            if run.distrusted or not session.directory or costs_unknown:
                self._out.append(Lookup(session.id))
        beat = _tool_beat(session, event)
        if run:
            self._advance(session, run, event, now)
        return beat

    def start(self, session: Session, now: float) -> Run:
        # The start may be an old event that the reading of the state has overtaken; with no step, the end stands.
        stop = session.incidents.get(STOPPED)
        session.run = Run(now, last_seen_as=session.ending if stop and not stop.told else None)
        session.incidents.clear()
        self._touch(session)
        return session.run

    def end(self, session: Session, how: Ending, now: float, *, may_act: bool = True) -> None:
        run = session.run
        if run is None:
            session.ending = session.ending or "unclear"
            return
        if not session.plan and how not in _LIKE_AN_ABORT:
            run.doomed = False  # the end that we caused went unseen, and this is a later one
        session.run, session.ending = None, "interrupted" if run.doomed and how != "answered" else how
        session.incidents = {key: incident for key, incident in session.incidents.items() if incident.lasting}
        self._touch(session)
        if session.parent and session.parent.run:
            session.parent.run.restart_clock(now)
        if run.doomed:
            return
        if how == "answered":
            self._tries.good_step(session, now)
            if session.parent:
                self._tries.subagent_answered(session, now)
        if how not in ("unclear", "unfinished"):
            self._attempts.settle(session, _OUTCOME.get(how, "failed"))
        self._detect(session, run, ev.Ended(session.id, how), now, may_act)

    def _advance(self, session: Session, run: Run, event: ev.Event, now: float) -> None:
        step = run.step
        if type(event) is ev.StepEnded and (not step or step.over or event.message not in ("", step.id)):
            return  # OpenCode repeats itself, even about earlier steps
        if run.apply(event, now):
            if session.incidents:
                session.incidents.pop(STALL, None)
                if not run.dialogs and run.retry_since is None:
                    session.incidents.pop(WAIT, None)
        elif type(event) is ev.StepStarted:
            return
        if run.doomed:
            return
        if (type(event) is ev.Delta and event.text) or isinstance(event, ev.ToolPending | ev.ToolRunning):
            self._model_answered(session, run, event)
        elif isinstance(event, ev.StepEnded):
            session.counted_cost += event.cost
            self._sessions.has_spent(session, session.counted_cost)
            if run.calls and not run.tainted and run.failure is None and event.finish:
                self._tries.good_step(session, now)
        self._detect(session, run, event, now)

    def _model_answered(self, session: Session, run: Run, event: ev.Event) -> None:
        if run.silence > session.patience:
            session.patience = run.silence
        if session.awaited:
            # A note has worked only once the loop is broken, and an empty turn is not mended by more thinking.
            thinking = isinstance(event, ev.Delta) and (event.thinking or not event.text.strip())
            proven = [
                plan
                for plan in session.awaited
                if plan.action != "steer" and not (thinking and plan.finding.reason == "stopped")
            ]
            self._attempts.settle(session, "recovered", only=proven)

    def _detect(self, session: Session, run: Run, event: ev.Event, now: float, may_act: bool = True) -> None:
        if not run.detectors:
            run.detectors = tuple([kind() for kind in DETECTORS])
        for place in BY_EVENT[type(event)]:
            verdict = run.detectors[place].observe(event, session, self._config, now)
            if isinstance(verdict, Finding):
                subject = session.root if verdict.whole_tree else session
                self._incidents.open(subject, verdict if may_act else replace(verdict, cure=None), now)
                self._sessions.touch(subject)
            elif isinstance(verdict, Cleared):
                session.incidents.pop(verdict.key, None)
                notes = [plan for plan in session.awaited if plan.finding.key == verdict.key and plan.action == "steer"]
                self._attempts.settle(session, "recovered", only=notes)

    def _touch(self, session: Session) -> None:
        """A parent's budget depends on whether its subagents work."""
        self._sessions.touch(session, session.parent or session)


def _tool_beat(session: Session, event: ev.Event) -> Beat | None:
    if not isinstance(event, ev.ToolRunning | ev.ToolEnded):
        return None
    tool = session.run.tools.get(event.call) if session.run else None
    name = event.name or (tool.name if tool else None) or None
    if isinstance(event, ev.ToolEnded):
        return Beat("tool.execute.after", session.id, tool=name)
    return None if tool and tool.arguments is not None else Beat("tool.execute.before", session.id, tool=name)
