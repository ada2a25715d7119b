"""The life of an incident: reported once, tried within the limits, and each try given an outcome."""

from ..config import Config
from .beats import Beat, Outcome
from .decisions import Decision
from .findings import STALL, Finding, Incident, Plan, Result
from .policy import Policy
from .sessions import Session
from .tries import HOUR, Tries

# An idle session's incident stops calling for a person after this long.
LASTS_MS = 24 * HOUR
MISSES = 3
MISS_DELAY_MS = 1000


class Incidents:
    def __init__(self, config: Config, policy: Policy, tries: Tries, out: list[Decision]) -> None:
        self._config = config
        self._policy = policy
        self._tries = tries
        self._out = out

    def open(self, session: Session, finding: Finding, now: float) -> None:
        if finding.key in session.incidents or (session.plan and session.plan.finding.key == finding.key):
            return
        if finding.reason != "waiting":
            self.settle(session, "failed")
        incident = session.incidents[finding.key] = Incident(finding, now, lasting=session.run is None)
        if finding.outage:
            incident.not_before = now + self._tries.delay(session)
        incident.told = not self.handled(session, incident, now)
        beat = Beat("stall" if finding.key == STALL else "alert", session.id, session.parent_id)
        beat.reason, beat.stalled_for_ms, beat.detail = finding.reason, finding.stalled_for_ms, finding.why
        beat.needs_person = incident.told
        self._out.append(beat)

    def handled(self, session: Session, incident: Incident, now: float) -> bool:
        return self._policy.ready_at(session, incident, now) is not None

    def deadline(self, session: Session, now: float) -> float | None:
        if session.plan:
            return None
        times = [plan.expires for plan in session.awaited if not session.run]
        for incident in session.incidents.values():
            times.append(self._policy.ready_at(session, incident, now))
            times.append(incident.since + LASTS_MS if incident.lasting else None)
        return min((time for time in times if time is not None), default=None)

    def advance(self, session: Session, now: float, *, probed: bool = False) -> None:
        """Does what is due. A stall is acted on only straight after the server has confirmed it."""
        if session.plan:
            return
        if not session.run and any(plan.expires is not None and plan.expires <= now for plan in session.awaited):
            self.settle(session, "failed")
            self.open(session, Finding("stopped", "stopped", "the session did not start again"), now)
        for key, incident in list(session.incidents.items()):
            ready_at = self._policy.ready_at(session, incident, now)
            if incident.lasting and now >= incident.since + LASTS_MS:
                del session.incidents[key]
            elif ready_at is not None and ready_at <= now and (probed or key != STALL):
                self._plan(session, incident, now)
                if session.plan:
                    return

    def begin(self, session: Session, plan: Plan, now: float) -> bool:
        """The last word before acting: is the plan still the right one?"""
        incident = session.incidents.get(plan.finding.key)
        if incident is None or incident.finding is not plan.finding:
            return False
        ready_at = self._policy.ready_at(session, incident, now)
        if ready_at is None or ready_at > now or self._policy.action(session, plan.finding) != plan.action:
            return False
        del session.incidents[plan.finding.key]
        plan.number = self._tries.next_number(session, plan.finding)
        self._tries.count(session, plan.finding, now)
        self._report(plan, None, plan.finding.why)
        self.take_up(session, plan)
        return True

    def take_up(self, session: Session, plan: Plan) -> None:
        """Starts waiting for the outcome of a try that has begun."""
        session.plan = plan
        if plan.action in ("abort-continue", "abort-resume-parent", "stop"):
            for member in session.tree():
                if member.run and (member is session or member.id in plan.members):
                    member.run.doomed = True
            if session.parent and session.parent.run:
                session.parent.run.tainted = True
        if plan.action != "stop":
            self._judge_of(session, plan).awaited.append(plan)

    def stumble(self, session: Session, plan: Plan, error: str, now: float) -> None:
        """A call failed. The try is over as far as the log goes, though its caller may still be finishing it."""
        awaited = self._judge_of(session, plan).awaited
        if plan.action != "stop":
            if plan not in awaited:
                return
            awaited.remove(plan)
        self._report(plan, None, error, error=True, needs_person=True)
        if plan.action != "abort-resume-parent":
            self._leave(session, plan, error, now)

    def finish(self, session: Session, plan: Plan, result: Result, now: float) -> None:
        session.plan = None
        if not plan.number:
            self._not_begun(session, plan, result, now)
            return
        if session.run and plan.action != "steer":
            session.run.restart_clock(now)
        plan.expires = now + self._config.abort_wait_ms
        if result.kind != "done":
            for member in session.tree():
                if member.run:
                    member.run.doomed = False
        if result.kind in ("error", "declined"):
            self.stumble(session, plan, result.why, now)
        elif plan.action == "stop":
            self._report(plan, "stopped", plan.finding.why, needs_person=not session.parent)
            if not session.parent:
                self._leave(session, plan, f"stopped: {plan.finding.why}", now)
        elif result.kind != "done":
            outcome: Outcome = "stopped" if result.kind == "cancelled" else "recovered"
            self.settle(self._judge_of(session, plan), outcome, only=[plan])

    def settle(self, session: Session, outcome: Outcome, only: list[Plan] | None = None) -> None:
        """Gives their outcome to the tries that wait on this session."""
        for plan in [plan for plan in session.awaited if only is None or plan in only]:
            session.awaited.remove(plan)
            self._report(plan, outcome, _OUTCOMES[outcome])

    def _plan(self, session: Session, incident: Incident, now: float) -> None:
        finding = incident.finding
        members = tuple(each.id for each in session.tree() if finding.whole_tree and each.run and each is not session)
        plan = Plan(session.id, session.parent_id, self._policy.action(session, finding), finding, members)
        if limit := self._tries.refusal(session, finding, now):
            plan.number = self._tries.next_number(session, finding) - 1
            self._give_up(incident, plan, "gave-up", f"the limit is reached: {limit}")
        else:
            session.plan = plan
            self._out.append(plan)

    def _not_begun(self, session: Session, plan: Plan, result: Result, now: float) -> None:
        incident = session.incidents.get(plan.finding.key)
        if incident is None or incident.finding is not plan.finding:
            return
        incident.misses += bool(result.why)
        incident.not_before = now + MISS_DELAY_MS if result.why else now
        if result.kind in ("cancelled", "unneeded"):
            del session.incidents[plan.finding.key]
        elif result.kind == "declined" or incident.misses >= MISSES:
            self._give_up(incident, plan, None, result.why)

    def _give_up(self, incident: Incident, plan: Plan, outcome: Outcome | None, why: str) -> None:
        self._report(plan, outcome, why, error=outcome is None, needs_person=not incident.told)
        incident.final = incident.told = True

    def _leave(self, session: Session, plan: Plan, why: str, now: float) -> None:
        """Keeps a run that is not coming back in view."""
        left = Finding(plan.finding.key, plan.finding.reason, why)
        session.incidents[left.key] = Incident(left, now, final=True, told=True, lasting=True)

    @staticmethod
    def _judge_of(session: Session, plan: Plan) -> Session:
        return session.parent if session.parent and plan.action == "abort-resume-parent" else session

    def _report(
        self, plan: Plan, outcome: Outcome | None, why: str, *, error: bool = False, needs_person: bool = False
    ) -> None:
        beat = Beat("stall.recovery", plan.session, plan.parent, reason=plan.finding.reason, action=plan.action)
        beat.attempt, beat.outcome, beat.needs_person = plan.number, outcome, needs_person
        beat.detail, beat.error = why, why if error else None
        self._out.append(beat)


_OUTCOMES: dict[Outcome, str] = {
    "recovered": "the run is moving again",
    "failed": "the run did not get going",
    "stopped": "a person stopped the run",
}
