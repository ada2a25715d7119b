"""The life of an incident: reported once, and then tried within the limits or left to a person."""

from .attempts import Attempts
from .beats import Beat, Outcome
from .decisions import Decision
from .findings import STALL, STOPPED, Finding, Incident, Plan, Result
from .policy import Policy
from .sessions import Session
from .tries import HOUR, Tries

# An idle session's incident stops calling for a person after this long.
LASTS_MS = 24 * HOUR
MISSES = 3
MISS_DELAY_MS = 1000
# After Esc a session is idle before its step is closed, and until then it looks like one that died with its server.
SETTLE_MS = 2000


class Incidents:
    def __init__(self, policy: Policy, tries: Tries, attempts: Attempts, out: list[Decision]) -> None:
        self._policy = policy
        self._tries = tries
        self._attempts = attempts
        self._out = out

    def open(self, session: Session, finding: Finding, now: float) -> None:
        # A detector repeats itself while we act on what it found, but a run ends only once.
        in_hand = session.plan and session.plan.number and session.plan.finding.key == finding.key != STOPPED
        if in_hand or finding.key in session.incidents:
            return
        if finding.reason != "waiting":
            self._attempts.settle(session, "failed")
        incident = session.incidents[finding.key] = Incident(finding, now, lasting=session.run is None)
        if finding.outage:
            incident.not_before = now + self._tries.delay(session)
        elif finding.reason == "orphaned":
            incident.not_before = now + SETTLE_MS
        incident.told = not self.handled(session, incident, now)
        self._announce(session, incident)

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
        if not session.run:
            self._expire(session, now)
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
        if not (incident := _still_open(session, plan)):
            return False
        ready_at = self._policy.ready_at(session, incident, now)
        if ready_at is None or ready_at > now or self._policy.action(session, plan.finding) != plan.action:
            return False
        if self._tries.refusal(session, plan.finding, now):
            return False  # a sibling has taken the tree's last try meanwhile
        del session.incidents[plan.finding.key]
        incident.told = False  # a pause may have left it to a person; a try that goes wrong is news again
        plan.number = self._tries.next_number(session, plan.finding)
        self._tries.count(session, plan.finding, now)
        self._attempts.start(session, plan)
        return True

    def not_begun(self, session: Session, plan: Plan, result: Result, now: float) -> None:
        if not (incident := _still_open(session, plan)):
            return
        incident.misses += bool(result.why)
        incident.not_before = now + (MISS_DELAY_MS << incident.misses - 1) if result.why else now
        if result.kind in ("cancelled", "unneeded"):
            del session.incidents[plan.finding.key]
        elif result.kind == "declined" or incident.misses >= MISSES:
            self._give_up(incident, plan, None, result.why)

    def _announce(self, session: Session, incident: Incident) -> None:
        finding = incident.finding
        beat = Beat("stall" if finding.key == STALL else "alert", session.id, session.parent_id)
        beat.reason, beat.stalled_for_ms, beat.detail = finding.reason, finding.stalled_for_ms, finding.why
        beat.needs_person = incident.told
        self._out.append(beat)

    def _expire(self, session: Session, now: float) -> None:
        """Ends the wait for an idle session. Only one that we ourselves woke should have started."""
        overdue = [plan for plan in session.awaited if plan.expires is not None and plan.expires <= now]
        self._attempts.settle(session, "failed", only=overdue)
        if any(plan.action in ("continue", "abort-continue") for plan in overdue):
            self.open(session, Finding(STOPPED, "stopped", "the session did not start again"), now)

    def _plan(self, session: Session, incident: Incident, now: float) -> None:
        finding = incident.finding
        members = tuple(each.id for each in session.tree() if finding.whole_tree and each.run and each is not session)
        plan = Plan(session.id, session.parent_id, self._policy.action(session, finding), finding, members)
        plan.incident = incident
        if limit := self._tries.refusal(session, finding, now):
            plan.number = self._tries.next_number(session, finding) - 1
            self._give_up(incident, plan, "gave-up", f"the limit on tries is reached: {limit}")
        else:
            session.plan = plan
            self._out.append(plan)

    def _give_up(self, incident: Incident, plan: Plan, outcome: Outcome | None, why: str) -> None:
        self._attempts.report(plan, outcome, why, error=outcome is None, needs_person=True)
        incident.final = True


def _still_open(session: Session, plan: Plan) -> Incident | None:
    """A later incident with the very same finding is not the one that this plan was rechecked for."""
    return plan.incident if session.incidents.get(plan.finding.key) is plan.incident else None
