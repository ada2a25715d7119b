"""The core's state, as `status` and `wrap` want to know it."""

from .endings import Ending
from .sessions import Session
from .status import IncidentStatus, SessionStatus
from .supervisor import Supervisor

_ENDINGS: dict[Ending | None, str] = {
    "interrupted": "the run was interrupted",
    "unfinished": "the run was cut off",
}


def sessions(core: Supervisor, now: float) -> list[SessionStatus]:
    """Every session that is busy or in trouble, with its ancestors."""
    notable = (each for each in core.sessions.by_id.values() if each.run or each.incidents or each.plan or each.awaited)
    shown = {member.id: member for session in notable for member in reversed(list(session.lineage()))}
    return [_status(core, session, now) for session in shown.values()]


def troubled(core: Supervisor, now: float) -> list[SessionStatus]:
    return [_status(core, session, now) for session in core.sessions.by_id.values() if session.incidents]


def _status(core: Supervisor, session: Session, now: float) -> SessionStatus:
    budget = core.budgets.of(session, session.run, now) if session.run else None
    counts = budget is not None and budget.ms is not None and budget.state != "retry" and core.watching
    return SessionStatus(
        id=session.id,
        parent=session.parent_id,
        title=session.title.encode(errors="replace").decode(),
        state=budget.state if budget else "idle",
        why=budget.why if budget else "",
        silent_ms=max(0, round(now - budget.since)) if budget else 0,
        budget_ms=round(budget.ms) if budget and budget.ms and counts else None,
        tries=core.tries.of(session).row,
        cost_usd=session.root.costs.get(session.id, 0.0) if session.parent else session.tree_cost,
        paused=core.policy.is_paused(session),
        incidents=[
            IncidentStatus(each.finding.reason, each.finding.why, not core.incidents.handled(session, each, now))
            for each in session.incidents.values()
        ],
    )


def verdict(core: Supervisor, root_id: str, now: float) -> tuple[bool, str | None]:
    """Whether the work of this tree is over, and if it did not end well, why."""
    root = core.sessions.by_id.get(root_id)
    if root is None:
        return True, None
    working = False
    for session in root.tree():
        working |= bool(session.run or session.plan or session.awaited)
        for incident in session.incidents.values():
            if incident.final and session.run and not session.plan and not incident.lasting:
                return True, f"recovery was given up: {incident.finding.why}"
            working |= core.incidents.handled(session, incident, now)
    if working:
        return False, None
    return True, next((each.finding.why for each in root.incidents.values()), _ENDINGS.get(root.ending))
