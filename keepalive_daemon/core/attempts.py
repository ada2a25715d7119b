"""A try from its start to its one outcome."""

from ..config import Config
from .beats import Beat, Outcome
from .decisions import Decision
from .findings import Finding, Incident, Plan, Result
from .sessions import Session

_ABORTS = ("abort-continue", "abort-resume-parent", "stop")
_OUTCOMES: dict[Outcome, str] = {
    "recovered": "the run is moving again",
    "failed": "the run did not get going",
    "stopped": "a person stopped the run",
}


class Attempts:
    def __init__(self, config: Config, out: list[Decision]) -> None:
        self._config = config
        self._out = out

    def start(self, session: Session, plan: Plan) -> None:
        self.report(plan, None, plan.finding.why)
        if plan.action in _ABORTS:
            for member in session.tree():
                if member.run and (member is session or member.id in plan.members):
                    member.run.doomed = True
            if session.parent and session.parent.run:
                session.parent.run.tainted = True
        if plan.action != "stop":
            _judge_of(session, plan).awaited += (plan,)

    def stumble(self, session: Session, plan: Plan, error: str, now: float) -> None:
        """A call failed. The try is over as far as the log goes, though its caller may still be finishing it."""
        judge = _judge_of(session, plan)
        if plan.action != "stop":
            if plan not in judge.awaited:
                return
            judge.stop_awaiting(plan)
        self.report(plan, None, error, error=True, needs_person=True)
        if plan.action != "abort-resume-parent":
            _keep_in_view(session, plan, error, now)

    def finish(self, session: Session, plan: Plan, result: Result, now: float) -> None:
        """Only what the session does next can make a try `recovered`."""
        plan.expires = now + self._config.abort_wait_ms
        ours = session.run is None or session.run.doomed
        if session.run and plan.action != "steer":
            session.run.restart_clock(now)
        for member in session.tree():
            if (run := member.run) and run.doomed and not member.plan:
                run.doomed, run.doomed_until = result.kind == "done", plan.expires
        if result.kind in ("error", "declined"):
            self.stumble(session, plan, result.why, now)
        elif plan.action == "stop":
            self.report(plan, "stopped", plan.finding.why, needs_person=not session.parent)
            if ours and not session.parent:
                _keep_in_view(session, plan, f"stopped: {plan.finding.why}", now)
        elif result.kind == "cancelled":
            self.settle(_judge_of(session, plan), "stopped", only=[plan])

    def settle(self, session: Session, outcome: Outcome, only: list[Plan] | None = None) -> None:
        """Gives their outcome to the tries that wait on this session."""
        for plan in [plan for plan in session.awaited if only is None or plan in only]:
            session.stop_awaiting(plan)
            self.report(plan, outcome, _OUTCOMES[outcome])

    def report(
        self, plan: Plan, outcome: Outcome | None, why: str, *, error: bool = False, needs_person: bool = False
    ) -> None:
        beat = Beat("stall.recovery", plan.session, plan.parent, reason=plan.finding.reason, action=plan.action)
        beat.attempt, beat.outcome = plan.number, outcome
        beat.detail, beat.error = (plan.finding.why, why) if error else (why, None)
        if needs_person and plan.incident:
            needs_person, plan.incident.told = not plan.incident.told, True
        beat.needs_person = needs_person
        self._out.append(beat)


def _keep_in_view(session: Session, plan: Plan, why: str, now: float) -> None:
    """For a run that is not coming back."""
    left = Finding(plan.finding.key, plan.finding.reason, why)
    session.incidents[left.key] = Incident(left, now, final=True, told=True, lasting=True)


def _judge_of(session: Session, plan: Plan) -> Session:
    return session.parent if session.parent and plan.action == "abort-resume-parent" else session
